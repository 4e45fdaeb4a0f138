//! The DMA engine: chains of descriptors, the time that they take, and what it refuses.

use coralnpu_isa::*;
use coralnpu_sim::Cause;
use coralnpu_target::DMA_REGISTERS;

use crate::*;

const DESCRIPTORS: u32 = DTCM + 0x4000;
const ROWS: u32 = 4 << 24;
const FIXED_SOURCE: u32 = 1 << 27;
const POLL: u32 = 1 << 29;
const A0: XReg = XReg::A0;

impl Program {
    /// Starts a chain, given each descriptor's source, destination and control word.
    fn start(&mut self, chain: &[[u32; 3]]) -> &mut Self {
        for (index, &[source, destination, control]) in (0..).zip(chain) {
            let address = DESCRIPTORS + 32 * index;
            let next = if index + 1 == chain.len() as u32 { 0 } else { address + 32 };
            let words = [source, destination, control, next, BUFFER, 1, 1, 0];
            self.with(address, words.into_iter().flat_map(u32::to_le_bytes));
        }
        self.store(DMA_REGISTERS.base + 8, DESCRIPTORS).store(DMA_REGISTERS.base, 3)
    }

    fn load(&mut self, address: u32) -> &mut Self {
        self.set(A0, address).then([Inst::Load { op: LoadOp::Lw, rd: A0, base: A0, offset: 0 }])
    }

    fn wait(&mut self) -> &mut Self {
        self.set(XReg::T6, DMA_REGISTERS.base).then([
            Inst::Load { op: LoadOp::Lw, rd: A0, base: XReg::T6, offset: 4 },
            Inst::AluImm { op: AluOp::And, rd: A0, rs1: A0, imm: 2 },
            Inst::Branch { condition: Condition::Eq, rs1: A0, rs2: XReg::ZERO, offset: -8 },
        ])
    }

    /// Spends two cycles in each of `iterations`.
    fn spin(&mut self, iterations: u32) -> &mut Self {
        let again = Inst::Branch { condition: Condition::Ne, rs1: A0, rs2: XReg::ZERO, offset: -4 };
        self.set(A0, iterations).then([Inst::addi(A0, A0, -1), again])
    }
}

#[test]
fn a_chain_moves_each_descriptor_in_turn() {
    let chain = [
        [CONSTANTS + 16, DTCM, ROWS | 32],
        [DTCM, BUFFER, 2 << 24 | 8],
        [CONSTANTS + 7, BUFFER + 8, FIXED_SOURCE | 3],
    ];
    let finished = program().start(&chain).wait().run();
    assert_eq!(finished.buffer[..12], [16, 17, 18, 19, 20, 21, 22, 23, 7, 7, 7, 0]);
    assert_eq!(finished.result.unwrap().external_rows, 2 + 2 + 6);
}

#[test]
fn a_transfer_takes_its_time_and_overlaps_work() {
    let cycles = |spins| {
        program().start(&[[CONSTANTS, DTCM, ROWS | 1024]]).spin(spins).wait().run().result.unwrap().cycles
    };
    let transfer = 64 * u64::from(LATENCY + 10);
    for spins in [1, 400] {
        assert!((transfer..transfer + 90).contains(&cycles(spins)), "{}", cycles(spins));
    }
}

#[test]
fn an_interval_ends_with_its_transfer_and_not_with_the_wait() {
    let chain = [[CONSTANTS, DTCM, ROWS | 1024]];
    let finished = program().start(&chain).spin(2000).wait().start(&chain).wait().run();
    let [first, second] = finished.machine.dma_intervals() else { panic!("two transfers ran") };
    for interval in [first, second] {
        // Two rows of descriptor at six cycles, then 64 rows that each cross the bus and enter DTCM.
        assert_eq!(
            (interval.end - interval.start, interval.bytes),
            (12 + 64 * u64::from(LATENCY + 10), 1024)
        );
    }
    assert!(second.start > first.start + 4000 && second.end <= finished.result.unwrap().cycles);
}

#[test]
fn data_is_stale_until_the_core_has_waited() {
    let mut program = program();
    program.with(DTCM, [0; 4]).start(&[[CONSTANTS, DTCM, ROWS | 16]]).spin(100).load(DTCM).report(A0);
    assert_eq!(program.fault().cause, Cause::Dma("the core halted without waiting for a transfer"));
    assert_eq!(program.wait().load(DTCM).report(A0).reported(), [0, 0x0302_0100]);
}

#[test]
fn a_polled_transfer_waits_for_its_flag() {
    let mut program = program();
    program
        .start(&[[CONSTANTS, DTCM, POLL | ROWS | 48]])
        .spin(100)
        .load(DMA_REGISTERS.base + 0x10)
        .report(A0);
    assert_eq!(program.store(BUFFER, 1).wait().load(DTCM + 44).report(A0).reported(), [48, 0x2f2e_2d2c]);
}

#[test]
fn an_abort_is_reported_and_cannot_be_restarted() {
    let mut program = program();
    program
        .start(&[[CONSTANTS, DTCM, ROWS | 1024]])
        .store(DMA_REGISTERS.base, 4)
        .load(DMA_REGISTERS.base + 4);
    assert_eq!(program.report(A0).reported(), [0x54]);
    assert!(matches!(program.store(DMA_REGISTERS.base, 3).fault().cause, Cause::Dma(_)));
}

#[test]
fn descriptors_that_would_overrun_are_faults() {
    let cause = |descriptor| program().start(&[descriptor]).wait().fault().cause;
    for descriptor in
        [[CONSTANTS, DTCM, ROWS], [CONSTANTS, DTCM, ROWS | 24], [CONSTANTS + 4, DTCM, ROWS | 16]]
    {
        assert!(matches!(cause(descriptor), Cause::Dma(_)));
    }
}

#[test]
fn errors_on_the_bus_show_in_the_status() {
    let status = |program: &mut Program| program.spin(100).load(DMA_REGISTERS.base + 4).report(A0).reported();
    assert_eq!(
        status(program().store(DMA_REGISTERS.base + 8, 0x7000_0000).store(DMA_REGISTERS.base, 3)),
        [0x14]
    );
    assert_eq!(status(program().start(&[[0x7000_0000, DTCM, ROWS | 16]])), [0x34]);
    assert_eq!(status(program().start(&[[DTCM, CONSTANTS, ROWS | 16]])), [0x44]);
}

#[test]
fn a_board_with_no_engine_has_no_registers() {
    let mut program = Program { board: Board { has_dma_engine: false, ..Board::default() }, ..program() };
    assert_eq!(program.load(DMA_REGISTERS.base).fault().cause, Cause::Load { address: DMA_REGISTERS.base });
}

#[test]
fn code_that_the_engine_loads_runs_only_after_a_fence() {
    const WINDOW: u32 = 0x1000;
    let routine = |value| {
        let code = [
            Inst::addi(XReg::A1, XReg::ZERO, value),
            Inst::Jalr { rd: XReg::ZERO, base: XReg::RA, offset: 0 },
        ];
        code.repeat(2).into_iter().flat_map(|inst| inst.encode().unwrap().to_le_bytes())
    };
    let call = |program: &mut Program| {
        program.set(A0, WINDOW).then([Inst::Jalr { rd: XReg::RA, base: A0, offset: 0 }]).report(XReg::A1);
    };
    let mut unfenced = program();
    call(unfenced.with(WINDOW, routine(1)).with(DTCM, routine(2)));
    let mut fenced = unfenced.start(&[[DTCM, WINDOW, ROWS | 16]]).wait().clone();
    call(fenced.then([Inst::System(SystemOp::FenceI)]));
    assert_eq!(fenced.reported(), [1, 2]);
    call(&mut unfenced);
    assert!(matches!(unfenced.fault(), Fault { pc: WINDOW, cause: Cause::Dma(_), .. }));
}
