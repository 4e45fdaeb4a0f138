//! What no oracle can check: faults, dirty state, the matrix unit and the DMA engine.

mod dma;
mod faults;
mod matrix;

use coralnpu_isa::{CsrOp, CsrSource, Inst, StoreOp, XReg};
use coralnpu_sim::{Counters, External, Fault, Machine, Run};
use coralnpu_target::{Board, DDR, MemoryMap, Region};

const DTCM: u32 = MemoryMap::DEFAULT.dtcm.base;
const STACK: Region = Region { base: DTCM + 0x7000, size: 0x1000 };
/// 1 KiB that is read-only, where each byte is the low byte of its address.
const CONSTANTS: u32 = DDR.base;
/// 1 KiB that is writable.
const BUFFER: u32 = DDR.base + 0x1000;
/// Where [`Program::report`] puts its words.
const REPORTS: u32 = DTCM + 0x6000;
const LATENCY: u32 = 10;
const LIMIT: u64 = 100_000;

#[derive(Clone, Default)]
struct Program {
    board: Board,
    code: Vec<Inst>,
    data: Vec<(u32, Vec<u8>)>,
    reports: u32,
}

struct Finished {
    result: Result<Counters, Fault>,
    machine: Machine,
    buffer: Vec<u8>,
    reports: Vec<u32>,
}

impl Program {
    fn then(&mut self, code: impl IntoIterator<Item = Inst>) -> &mut Self {
        self.code.extend(code);
        self
    }

    fn set(&mut self, register: XReg, value: u32) -> &mut Self {
        self.then(Inst::li(register, value as i32))
    }

    /// Stores a word, through t5 and t6.
    fn store(&mut self, address: u32, value: u32) -> &mut Self {
        let store = Inst::Store { op: StoreOp::Sw, src: XReg::T5, base: XReg::T6, offset: 0 };
        self.set(XReg::T5, value).set(XReg::T6, address).then([store])
    }

    /// Has the host put `bytes` in a TCM first.
    fn with(&mut self, address: u32, bytes: impl IntoIterator<Item = u8>) -> &mut Self {
        self.data.push((address, bytes.into_iter().collect()));
        self
    }

    fn report(&mut self, src: XReg) -> &mut Self {
        self.reports += 1;
        let offset = 4 * self.reports as i32 - 4;
        self.set(XReg::T6, REPORTS).then([Inst::Store { op: StoreOp::Sw, src, base: XReg::T6, offset }])
    }

    fn report_csr(&mut self, csr: u16) -> &mut Self {
        self.then([Inst::Csr { op: CsrOp::Set, rd: XReg::T5, csr, src: CsrSource::X(XReg::ZERO) }])
            .report(XReg::T5)
    }

    fn run(&self) -> Finished {
        let mut machine = Machine::new(MemoryMap::DEFAULT, self.board);
        let words =
            self.code.iter().chain([&Inst::MPAUSE]).flat_map(|inst| inst.encode().unwrap().to_le_bytes());
        machine.write_tcm(0, &words.collect::<Vec<_>>()).unwrap();
        self.data.iter().for_each(|(address, bytes)| machine.write_tcm(*address, bytes).unwrap());
        let (constants, mut buffer): (Vec<u8>, _) = ((0..1024).map(|at| at as u8).collect(), vec![0; 1024]);
        let mut external = External::new();
        external.map_read_only(CONSTANTS, &constants).unwrap();
        external.map_writable(BUFFER, &mut buffer).unwrap();
        let result =
            machine.run(&Run { entry: 0, stack: Some(STACK), instruction_limit: LIMIT }, &mut external);
        let reports = words_at(&machine, REPORTS, self.reports);
        Finished { result, machine, buffer, reports }
    }

    /// The reports of a run that must halt.
    fn reported(&self) -> Vec<u32> {
        let finished = self.run();
        finished.result.unwrap();
        finished.reports
    }

    /// The fault of a run that must not halt.
    fn fault(&self) -> Fault {
        self.run().result.unwrap_err()
    }
}

fn program() -> Program {
    Program { board: Board::default().with_latency(LATENCY), ..Program::default() }
}

fn words_at(machine: &Machine, address: u32, count: u32) -> Vec<u32> {
    machine
        .read_tcm(address, 4 * count)
        .unwrap()
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word))
        .collect()
}

#[test]
fn earlier_runs_change_neither_results_nor_cycles() {
    let run = |machine: &mut Machine, value: u32| {
        let mut program = Program::default();
        for index in 0..value % 40 + 1 {
            program.store(REPORTS + 4 * index, value);
        }
        let code =
            program.code.iter().chain([&Inst::MPAUSE]).flat_map(|it| it.encode().unwrap().to_le_bytes());
        machine.write_tcm(0, &Vec::from_iter(code)).unwrap();
        let counters =
            machine.run(&Run { entry: 0, stack: None, instruction_limit: LIMIT }, &mut External::new());
        assert_eq!(machine.read_tcm(REPORTS, 4).unwrap(), value.to_le_bytes());
        counters.unwrap()
    };
    let new = || Machine::new(MemoryMap::DEFAULT, Board::default());
    let mut used = new();
    for value in [7, 39, 7, 123_456, 39, 7] {
        assert_eq!(run(&mut used, value), run(&mut new(), value));
    }
}
