//! Replays programs whose cycles were measured on the RTL. Without the measurements it says that it skipped.

use std::io::{self, Write};
use std::path::Path;

use coralnpu_isa::{Inst, Lmul, Sew, VReg, VType, XReg};
use coralnpu_sim::{External, Machine, Run};
use coralnpu_target::{Board, DDR, MemoryMap};

/// Runs one program from zeroed memory and vector registers. Returns its two timings and instruction count.
fn replay(words_hex: &str, external_latency: u32) -> ([u32; 2], u64) {
    let map = MemoryMap::DEFAULT;
    let word = |hex| u32::from_str_radix(str::from_utf8(hex).unwrap(), 16).unwrap();
    let mut words: Vec<u32> = words_hex.as_bytes().chunks(8).map(word).collect();
    let entry = 4 * words.len() as u32;
    let mut prelude = vec![Inst::vsetvli(XReg::T0, XReg::ZERO, VType::new(Sew::E8, Lmul::M8))];
    prelude.extend([0, 8, 16, 24].map(|group| Inst::vmv(VReg::new(group), 0)));
    prelude.extend((1..32).map(|x| Inst::addi(XReg::new(x), XReg::ZERO, 0)));
    prelude.push(Inst::Jalr { rd: XReg::ZERO, base: XReg::ZERO, offset: 0 });
    words.extend(prelude.iter().map(|inst| inst.encode().unwrap()));

    let mut machine = Machine::new(map, Board::default().with_latency(external_latency));
    // The programs use `vmv.x.s` at every width, only to wait for the vector unit.
    machine.tolerate_errata();
    let mut itcm: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    itcm.resize(map.itcm.size as usize, 0);
    machine.write_tcm(map.itcm.base, &itcm).unwrap();
    machine.write_tcm(map.dtcm.base, &vec![0; map.dtcm.size as usize]).unwrap();
    let mut ddr = vec![0; 1 << 16];
    let mut external = External::new();
    external.map_writable(DDR.base, &mut ddr).unwrap();
    let counters =
        machine.run(&Run { entry, stack: None, instruction_limit: 1 << 20 }, &mut external).unwrap();
    let (timings, _) = machine.read_tcm(map.dtcm.base, 8).unwrap().as_chunks();
    ([timings[0], timings[1]].map(u32::from_le_bytes), counters.instructions - prelude.len() as u64)
}

/// Checks and prints the median error and the share within 10%.
fn assert_accurate(name: &str, mut errors: Vec<f64>) {
    errors.sort_by(f64::total_cmp);
    let median = errors[errors.len() / 2];
    let [exact, close] = [0.0, 0.1].map(|bound| errors.partition_point(|&error| error <= bound));
    let (count, worst) = (errors.len(), errors[errors.len() - 1]);
    println!(
        "{name}: {count} programs, {exact} exact, {close} within 10%, median error {:.1}%, worst {:.1}%",
        100.0 * median,
        100.0 * worst
    );
    assert!(median <= 0.02 && 100 * close >= 95 * count);
}

#[test]
fn the_model_agrees_with_the_rtl() {
    let spec = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/spec");
    let [Ok(programs), Ok(descriptions)] =
        ["rtl_timing_programs.csv", "rtl_timing.csv"].map(|name| std::fs::read_to_string(spec.join(name)))
    else {
        // The harness would hide what `eprintln!` says in a test that passes.
        let note = format!("SKIPPED the_model_agrees_with_the_rtl: no measurements in {}\n", spec.display());
        return io::stderr().write_all(note.as_bytes()).unwrap();
    };
    let (mut all, mut loops) = (Vec::new(), Vec::new());
    for (program, description) in programs.lines().zip(descriptions.lines()).skip(1) {
        let [id, latency, short, long, instructions, words] = program.split(',').collect::<Vec<_>>()[..]
        else {
            panic!("not six columns: {program}");
        };
        let (model, count) = replay(words, latency.parse().unwrap_or(0));
        assert_eq!(count.to_string(), instructions, "program {id}");
        let rtl = [short, long].map(|cycles| cycles.parse::<f64>().unwrap());
        // A program's error is the worse of its two timings.
        let error = (0..2).map(|run| (f64::from(model[run]) / rtl[run] - 1.0).abs()).fold(0.0, f64::max);
        if error > 0.0 {
            println!("{:<60.60} RTL {rtl:?}, model {model:?}", description);
        }
        all.push(error);
        loops.extend(description.contains(",loop,").then_some(error));
    }
    assert_accurate("all", all);
    assert_accurate("loops", loops);
}
