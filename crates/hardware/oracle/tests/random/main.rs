//! Seeded random programs, on the simulator and on Spike. Run with `cargo test -- --include-ignored`.

mod generator;

use std::collections::BTreeSet;
use std::ops::Range;

use coralnpu_isa::{Inst, Lmul, Sew, VOp, VReg, VType, XReg, disassemble};
use coralnpu_oracle::{Oracle, State};
use coralnpu_sim::{Cause, Fault, Machine, Run};
use generator::{Generator, MAP, mnemonic, templates};

struct Pair {
    machine: Machine,
    spike: Oracle,
}

impl Pair {
    fn new() -> Self {
        let mut machine = Machine::new(MAP, Default::default());
        machine.tolerate_errata();
        Self { machine, spike: Oracle::spike().unwrap_or_else(|error| panic!("{error}")) }
    }

    /// Checks that both halt with the same registers and memory, or fault at the same instruction.
    /// Returns whether they halted. `shown` are the words to list if they differ.
    fn agree(&mut self, mut ours: State, shown: Range<usize>, seed: u64) -> bool {
        let mut theirs = ours.clone();
        let result = ours.run(&mut self.machine, &Run { entry: 0, stack: None, instruction_limit: 10_000 });
        let outcome = self.spike.run(&mut theirs, 0, 10, 10_000).unwrap();
        let (instructions, difference) = match result {
            // Spike lets a store to ITCM through.
            Err(Fault { cause: Cause::ReadOnly { address }, .. }) if MAP.itcm.contains(address, 1) => {
                return false;
            }
            Ok(counters) if outcome.halted() => {
                (counters.instructions, ours.compare(&mut theirs).err().map(|it| it.to_string()))
            }
            Err(fault) if !outcome.halted() && outcome.figure("pc") == Some(fault.pc.into()) => {
                (fault.counters.instructions, None)
            }
            Ok(_) => (0, Some("the simulator halted".to_owned())),
            Err(fault) => (0, Some(fault.to_string())),
        };
        assert!(
            difference.is_none() && outcome.figure("instructions") == Some(instructions),
            "seed {seed}: {difference:?} after {instructions} instructions; Spike: {}\n{}",
            outcome.0,
            disassemble(&ours.itcm[4 * shown.start..4 * shown.end], 4 * shown.start as u32),
        );
        result.is_ok()
    }
}

/// `CORALNPU_TEST_ROUNDS` times `count` seeds.
fn seeds(count: u64) -> Range<u64> {
    0..count * std::env::var("CORALNPU_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

#[test]
#[ignore = "needs Spike"]
fn legal_sequences_give_the_same_registers_and_memory() {
    let (mut pair, templates) = (Pair::new(), templates());
    let mut completed = BTreeSet::new();
    for seed in seeds(12_000) {
        let mut generator = Generator::new(seed);
        let start = generator.words.len();
        let mut body = Vec::new();
        // Sequences are short, so that a wrong result is seldom overwritten before it is stored.
        for _ in 0..1 + seed % 8 {
            let template = generator.pick(&templates);
            let attempts = std::iter::repeat_with(|| (generator.vary(template), generator.vtype()));
            let (inst, vtype) =
                attempts.take(10_000).find(|&(inst, vtype)| inst.groups(vtype).is_ok()).unwrap();
            generator.configure(vtype);
            generator.emit_tamed(inst);
            body.push(mnemonic(inst));
        }
        let shown = start..generator.words.len();
        if pair.agree(generator.finish(), shown, seed) {
            completed.extend(body);
        }
    }
    assert_eq!(completed.len(), templates.len());
}

#[test]
#[ignore = "needs Spike"]
fn the_same_words_are_illegal() {
    const SYSTEM: u32 = 0x73;
    const FENCE: u32 = 0x0f;
    let (mut pair, templates) = (Pair::new(), templates());
    let mut counts = [0; 2];
    for seed in seeds(20_000) {
        let mut generator = Generator::new(seed);
        let start = generator.words.len();
        let (template, vtype) = (generator.pick(&templates), generator.vtype());
        generator.configure(vtype);
        let flipped = if seed % 2 == 0 { 0 } else { 1 << (7 + generator.random.u32(..25)) };
        let word = generator.vary(template).encode().unwrap() ^ flipped;
        match Inst::decode(word) {
            // Spike has no matrix unit, has more CSRs and privileged instructions, and ignores
            // the reserved fields of `fence.i`.
            Some(Inst::Matrix(_)) => continue,
            _ if matches!(word & 0x7f, SYSTEM | FENCE) => continue,
            Some(inst) => generator.emit_tamed(inst),
            None => generator.words.push(word),
        }
        let shown = start..generator.words.len();
        counts[usize::from(pair.agree(generator.finish(), shown, seed))] += 1;
    }
    assert!(counts.iter().all(|&count| count > 2_000), "{counts:?}");
}

#[test]
#[ignore = "needs Spike"]
fn every_entry_of_the_estimate_tables_is_the_same() {
    let mut pair = Pair::new();
    let [inputs, reciprocals, roots] = [8, 16, 24].map(VReg::new);
    for first in (0..256).step_by(32) {
        let mut generator = Generator::new(0);
        let start = generator.words.len();
        generator.emit(Inst::li(XReg::A0, 0x3f00 + first));
        generator.emit([
            Inst::vsetvli(XReg::T0, XReg::ZERO, VType::new(Sew::E32, Lmul::M8)),
            Inst::vector_unary(VOp::Id, inputs, VReg::V0),
            Inst::vector(VOp::Add, inputs, inputs, XReg::A0),
            Inst::vector(VOp::Sll, inputs, inputs, 16),
            Inst::vector_unary(VOp::Frec7, reciprocals, inputs),
            Inst::vector_unary(VOp::Frsqrt7, roots, inputs),
        ]);
        let shown = start..generator.words.len();
        assert!(pair.agree(generator.finish(), shown, 0));
    }
}
