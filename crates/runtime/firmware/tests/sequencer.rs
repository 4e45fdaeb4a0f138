//! Exported programs carry out seeded random commands as [`Image::turns`] says.
//!
//! Each kernel folds its own number and the start of DTCM into a digest in the state, and then spoils every register.

use coralnpu_firmware::Firmware;
use coralnpu_firmware::standalone::{self, DMA_FAILED, Program, Refusal, Summary, TRAPPED, UNFINISHED};
use coralnpu_image::{Access, Base, Binding, Codegen, Command, Image, Kernel, MAX_DEPTH, Pointer, Segment};
use coralnpu_isa::{
    AluOp, CsrOp, CsrSource, Inst, Lmul, LoadOp, Sew, StoreOp, SystemOp, VType, XReg as X, csr,
};
use coralnpu_link::encode;
use coralnpu_sim::{Cause, External, Fault, Machine, Run, fill_dirty};
use coralnpu_target::{Board, MemoryMap};
use fastrand::Rng;
use object::read::elf::ElfFile32;
use object::{LittleEndian, Object, ObjectSection};

const DTCM: u32 = MemoryMap::DEFAULT.dtcm.base;
/// The word at 0 points at the state. Commands and segments write these.
const WATCHED: [u32; 10] = [4, 8, 12, 16, 20, 24, 28, 32, 36, 0x1804];
const STATE: Base = Base::Binding(0);
const SEED: u32 = 0x1234_5678;

fn fold(digest: u32, word: u32) -> u32 {
    digest.rotate_right(5).wrapping_add(word)
}

fn kernel(number: u32, padding: usize, rng: &mut Rng) -> Kernel {
    let lw = |rd, base| Inst::Load { op: LoadOp::Lw, rd, base, offset: 0 };
    let fold_a2 = [
        Inst::AluImm { op: AluOp::Ror, rd: X::A1, rs1: X::A1, imm: 5 },
        Inst::Alu { op: AluOp::Add, rd: X::A1, rs1: X::A1, rs2: X::A2 },
    ];
    let mut code = vec![Inst::System(SystemOp::Ecall); rng.usize(..3)];
    let entry = 4 * code.len() as u32;
    code.extend([Inst::Jal { rd: X::T0, offset: 8 }, Inst::System(SystemOp::Ebreak)]);
    code.push(Inst::Csr { op: CsrOp::Write, rd: X::ZERO, csr: csr::MTVEC, src: CsrSource::X(X::T0) });
    code.extend((rng.u8(..4) == 0).then_some(Inst::vsetivli(X::ZERO, 1, VType::new(Sew::E32, Lmul::M1))));
    code.extend(Inst::li(X::A0, DTCM as i32).chain([lw(X::A0, X::A0), lw(X::A1, X::A0)]));
    code.extend(Inst::li(X::A2, number as i32).chain(fold_a2));
    for slot in WATCHED {
        code.extend(Inst::li(X::A2, (DTCM + slot) as i32).chain([lw(X::A2, X::A2)]).chain(fold_a2));
    }
    code.push(Inst::Store { op: StoreOp::Sw, src: X::A1, base: X::A0, offset: 0 });
    code.extend((1..32).map(|index| Inst::addi(X::new(index), X::ZERO, -1)));
    code.push(Inst::Jal { rd: X::ZERO, offset: 4 + 4 * padding as i32 });
    code.extend(vec![Inst::System(SystemOp::Ebreak); padding]);
    code.push(Inst::MPAUSE);

    let address = 4 * rng.u32(..8);
    let mut segments = vec![Segment { address, bytes: encode(&code) }];
    for _ in 0..rng.usize(..3) {
        let bytes = (0..rng.usize(..100)).map(|_| rng.u8(..)).collect();
        segments.push(Segment { address: DTCM + rng.u32(4..30), bytes });
    }
    Kernel {
        executable: String::new(),
        name: number.to_string(),
        layer: String::new(),
        id: None,
        codegen: Codegen::Rvv,
        entry: address + entry,
        segments,
        dtcm_used: 0x2000,
        stack: 0..0,
    }
}

fn point(slot: u32, base: Base) -> Command {
    Command::Point(Pointer { slot, base, offset: 0, strides: Vec::new() })
}

fn commands(kernels: usize, depth: usize, rng: &mut Rng, all: &mut Vec<Command>) {
    for _ in 0..rng.usize(1..6) {
        match rng.u8(..6) {
            0 | 1 if depth < MAX_DEPTH => {
                all.push(Command::Repeat(rng.u32(1..6 - depth as u32)));
                commands(kernels, depth + 1, rng, all);
                all.push(Command::End);
            }
            2 | 3 => all.extend((0..rng.usize(1..11)).map(|_| {
                Command::Point(Pointer {
                    slot: rng.choice(WATCHED).unwrap(),
                    base: Base::from_index(rng.usize(..4)),
                    offset: rng.u32(..) >> rng.u32(..32),
                    strides: (0..rng.usize(..=depth)).map(|_| rng.i32(..) >> rng.u32(..32)).collect(),
                })
            })),
            _ => all.extend([Command::Load, Command::Run].map(|command| command(rng.usize(..kernels)))),
        }
    }
}

/// Its kernels have up to `padding` more instructions.
fn image(seed: u64, padding: usize) -> Image<&'static [u8]> {
    let rng = &mut Rng::with_seed(seed);
    let kernels: Vec<_> =
        (0..6).map(|number| kernel(number, rng.usize(padding / 4..=padding), rng)).collect();
    let mut all = vec![point(0, STATE)];
    all.extend(WATCHED.map(|slot| point(slot, Base::Arena)));
    commands(kernels.len(), 0, rng, &mut all);
    all.extend((0..kernels.len()).map(Command::Run));
    let in_arena = Binding { bytes: 4, access: Access::Read, arena_offset: Some(48) };
    Image {
        memory: MemoryMap::DEFAULT.into(),
        board: Board::default(),
        bindings: vec![Binding::new(4, Access::ReadWrite), in_arena],
        constants: &[7; 21],
        arena_bytes: 64,
        kernels,
        commands: all,
    }
}

fn export(image: &Image<&[u8]>) -> Result<(Vec<u8>, Summary), Refusal> {
    let firmware =
        Firmware { name: "m", image, inputs: Vec::new(), outputs: Vec::new(), state: &SEED.to_le_bytes() };
    let (files, summary) = standalone::files(&firmware)?;
    Ok((files.into_iter().find(|(name, _)| name == "m.elf").unwrap().1, summary))
}

fn section(file: &[u8], name: &str) -> u32 {
    ElfFile32::<LittleEndian>::parse(file).unwrap().section_by_name(name).unwrap().address() as u32
}

fn expected(image: &Image<&[u8]>, file: &[u8], mut digest: u32) -> u32 {
    let [constants, arena, state] = [".weights", ".arena", ".state"].map(|name| section(file, name));
    let mut dtcm = vec![0; 0x2000];
    for turn in image.turns(&[constants, arena, state, arena + 48]) {
        // A turn does not keep the order of its table and its loads, and no load here is followed by a point.
        let segments = turn.loads.iter().flat_map(|it| &it.segments).map(|it| (it.address, &it.bytes));
        for (address, bytes) in turn.table.iter().map(|(address, bytes)| (*address, bytes)).chain(segments) {
            address
                .checked_sub(DTCM)
                .inspect(|&at| dtcm[at as usize..][..bytes.len()].copy_from_slice(bytes));
        }
        let words = WATCHED.map(|slot| u32::from_le_bytes(*dtcm[slot as usize..].first_chunk().unwrap()));
        digest = words.into_iter().fold(fold(digest, turn.kernel.name.parse().unwrap()), fold);
    }
    digest
}

/// A loaded file, with all of it that is outside the TCMs in SRAM.
struct Loaded<'a> {
    program: Program<'a>,
    machine: Machine,
    sram: Vec<u8>,
}

impl<'a> Loaded<'a> {
    fn new(file: &'a [u8]) -> Self {
        let program = Program::parse(file, None).unwrap();
        let (mut machine, mut sram) = (Machine::new(program.memory, program.board), vec![0; 1 << 20]);
        fill_dirty(&mut sram);
        for &(address, bytes) in &program.segments {
            match address.checked_sub(program.external[0].base) {
                Some(offset) => sram[offset as usize..][..bytes.len()].copy_from_slice(bytes),
                None => machine.write_tcm(address, bytes).unwrap(),
            }
        }
        Self { program, machine, sram }
    }

    /// With no memory below the address `mapped`.
    fn run(&mut self, entry: u32, mapped: u32) -> Result<(), Fault> {
        let (mut external, base) = (External::new(), self.program.external[0].base);
        let start = mapped.max(base);
        external.map_writable(start, &mut self.sram[(start - base) as usize..]).unwrap();
        self.machine.run(&Run { entry, stack: None, instruction_limit: 1 << 26 }, &mut external).map(drop)
    }

    fn word(&self, address: u32) -> u32 {
        u32::from_le_bytes(
            *self.sram[(address - self.program.external[0].base) as usize..].first_chunk().unwrap(),
        )
    }

    fn status(&self) -> i32 {
        self.word(self.program.status.unwrap().base) as i32
    }
}

#[test]
fn random_commands_are_carried_out_resident_and_overlaid() {
    let mut resident = 0;
    for seed in 0..120 {
        let image = image(seed, [0, 600, 1800][seed as usize % 3]);
        let (file, summary) = export(&image).unwrap();
        resident += u32::from(summary.executable.is_resident);
        let (mut loaded, mut digest) = (Loaded::new(&file), SEED);
        for _ in 0..2 {
            loaded.run(loaded.program.entry, 0).unwrap();
            digest = expected(&image, &file, digest);
            assert_eq!((loaded.word(section(&file, ".state")), loaded.status()), (digest, 0), "seed {seed}");
        }
    }
    assert!((20..80).contains(&resident), "{resident}");
}

#[test]
fn a_repeat_that_fits_is_loaded_once() {
    let mut image = image(1, 600);
    image.kernels.iter_mut().for_each(|kernel| kernel.segments.truncate(1));
    image.commands = vec![point(0, STATE)];
    image.commands.extend([0, 1, 2, 3].map(Command::Run));
    image.commands.extend([Command::Repeat(1000), Command::Run(4), Command::Run(5), Command::End]);
    let (file, summary) = export(&image).unwrap();
    let mut loaded = Loaded::new(&file);
    loaded.run(0, 0).unwrap();
    assert!(!summary.executable.is_resident && loaded.machine.dma_intervals().len() <= 3);
}

#[test]
fn a_failure_never_leaves_the_status_of_success() {
    let mut image = image(2, 1800);
    let (file, _) = export(&image).unwrap();
    let mut loaded = Loaded::new(&file);
    loaded.run(0, 0).unwrap();
    let without_pages = loaded.run(0, section(&file, ".arena"));
    assert_eq!((without_pages.unwrap_err().cause, loaded.status()), (Cause::Ebreak, DMA_FAILED));

    // The simulator stops at a trap. The core would go on at `mtvec`, which follows the first jump.
    image.commands.insert(1, point(0, Base::Constants));
    let (file, _) = export(&image).unwrap();
    let mut loaded = Loaded::new(&file);
    let fault = loaded.run(0, section(&file, ".weights") + 64).unwrap_err();
    assert!(matches!(fault.cause, Cause::Load { .. }) && loaded.status() == UNFINISHED, "{fault}");
    assert_eq!((loaded.run(4, 0).unwrap_err().cause, loaded.status()), (Cause::Ebreak, TRAPPED));
}

#[test]
fn code_that_cannot_be_resident_or_overlaid_is_refused() {
    let mut image = image(2, 1800);
    image.board.has_dma_engine = false;
    assert!(matches!(export(&image), Err(Refusal::NoEngine { bytes: 8193.., capacity: 8192, .. })));
    image.board.has_dma_engine = true;
    image.kernels[0] = kernel(0, 1930, &mut Rng::with_seed(0));
    assert!(matches!(export(&image), Err(Refusal::KernelTooLarge { bytes: 8193.., capacity: 8192 })));
}

#[test]
fn damaged_files_are_refused_or_stay_within_the_system() {
    let (file, _) = export(&image(0, 0)).unwrap();
    assert!((0..file.len()).all(|length| Program::parse(&file[..length], None).is_err()));
    let mut rng = Rng::with_seed(0);
    for _ in 0..20_000 {
        let mut bytes = file.clone();
        bytes[rng.usize(..file.len())] = rng.u8(..);
        if let Ok(program) = Program::parse(&bytes, None) {
            assert_eq!(program.segments, Program::parse(&file, None).unwrap().segments);
        }
    }
}
