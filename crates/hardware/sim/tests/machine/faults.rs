//! Each way in which a run can go wrong, and the state in which it starts.

use coralnpu_isa::*;
use coralnpu_sim::{Cause, Erratum, MapError, OutsideTcm};

use crate::*;

const A0: XReg = XReg::A0;
const V8: VReg = VReg::new(8);

fn configured(sew: Sew, lmul: Lmul) -> Program {
    program().then([Inst::vsetvli(XReg::T0, XReg::ZERO, VType::new(sew, lmul))]).clone()
}

#[test]
fn a_fault_names_its_pc_cause_and_instruction() {
    let fault = program().store(CONSTANTS + 0x40, 1).fault();
    assert_eq!(fault.to_string(), "pc 0xc: store to read-only memory at 0x80000040 (`sw t5, 0(t6)`)");
    assert_eq!(fault.counters.instructions, 3);
}

#[test]
fn accesses_are_checked_to_the_byte() {
    let store = |address| program().store(address, 0).run().result.err().map(|fault| fault.cause);
    assert_eq!(store(0x100), Some(Cause::ReadOnly { address: 0x100 }));
    for end in [DTCM + 0x8000, BUFFER + 1024] {
        assert_eq!(store(end - 4), None);
        assert_eq!(store(end - 3), Some(Cause::Store { address: end - 3 }));
    }
    assert_eq!(store(u32::MAX), Some(Cause::Store { address: u32::MAX }));
    let load =
        configured(Sew::E8, Lmul::M2).set(A0, CONSTANTS + 1000).then([Inst::vle(Sew::E8, V8, A0)]).fault();
    assert_eq!(load.cause, Cause::Load { address: CONSTANTS + 1024 });
}

#[test]
fn control_flow_cannot_leave_the_program() {
    let jump =
        |target| program().set(A0, target).then([Inst::Jalr { rd: XReg::ZERO, base: A0, offset: 0 }]).fault();
    assert_eq!((jump(DTCM).pc, jump(DTCM).cause), (DTCM, Cause::Fetch));
    assert_eq!(jump(6).cause, Cause::MisalignedJump { target: 6 });
    assert!(matches!(jump(0x100).cause, Cause::IllegalWord(_)), "dirty ITCM is not code");
    for (op, cause) in
        [(SystemOp::Ebreak, Cause::Ebreak), (SystemOp::Ecall, Cause::Ecall), (SystemOp::Wfi, Cause::Sleep)]
    {
        assert_eq!(program().then([Inst::System(op)]).fault().cause, cause);
    }
}

#[test]
fn a_runaway_kernel_stops_at_the_limit() {
    let fault = program().then([Inst::Jal { rd: XReg::ZERO, offset: 0 }]).fault();
    assert_eq!((fault.cause, fault.counters.instructions), (Cause::InstructionLimit(LIMIT), LIMIT));
}

#[test]
fn the_stack_may_be_filled_but_not_overflowed() {
    let push = Inst::addi(XReg::SP, XReg::SP, -2048);
    let mut full = program();
    full.set(XReg::SP, STACK.end()).then([push, push]);
    assert_eq!(full.run().result.unwrap().stack_bytes, 4096);
    let fault = full.then([Inst::addi(XReg::SP, XReg::SP, -16)]).fault();
    assert_eq!((fault.pc, fault.cause), (12, Cause::StackOverflow { sp: STACK.base - 16, stack_size: 4096 }));
}

#[test]
fn legality_is_checked_again_when_the_configuration_changes() {
    let add = Inst::vector(VOp::Add, VReg::new(1), V8, V8);
    let widen = Inst::vsetvli(XReg::T0, XReg::ZERO, VType::new(Sew::E8, Lmul::M2));
    let fault =
        configured(Sew::E8, Lmul::M1).then([add, widen, Inst::Jal { rd: XReg::ZERO, offset: -8 }]).fault();
    assert_eq!((fault.pc, fault.counters.instructions), (4, 4));
    assert_eq!(fault.cause, Cause::IllegalGroups(GroupError::Misaligned(VReg::new(1))));
    assert!(matches!(program().then([add]).fault().cause, Cause::IllegalState(_)));
}

#[test]
fn units_that_are_off_and_absent_csrs_are_illegal() {
    let off = Inst::csrwi(csr::MSTATUS, 0);
    let float =
        Inst::FloatFromX { op: FloatFromXOp::Move, rd: FReg::new(0), rs1: A0, rounding: Rounding::Dynamic };
    assert_eq!(program().then([off, float]).fault().cause, Cause::IllegalState("mstatus.FS is off"));
    let vector = configured(Sew::E8, Lmul::M1).then([off, Inst::vmv(V8, 0)]).fault();
    assert_eq!(vector.cause, Cause::IllegalState("mstatus.VS is off"));
    // vcsr and cycle
    for absent in [0x00f, 0xc00] {
        assert_eq!(program().report_csr(absent).fault().cause, Cause::UnknownCsr(absent));
    }
    assert_eq!(program().then([Inst::csrwi(csr::VL, 1)]).fault().cause, Cause::ReadOnlyCsr(csr::VL));
}

#[test]
fn instructions_that_the_rtl_gets_wrong_are_faults() {
    let cause =
        |sew, inst| configured(sew, Lmul::M1).then([inst]).run().result.err().map(|fault| fault.cause);
    let to_scalar = Inst::VectorToX { op: VectorToXOp::Move, rd: A0, vs2: V8, masked: false };
    assert_eq!(cause(Sew::E32, to_scalar), None);
    assert_eq!(cause(Sew::E16, to_scalar), Some(Cause::Erratum(Erratum::NarrowMoveToScalar)));
    let convert = |op| cause(Sew::E16, Inst::vector_unary(op, V8, VReg::new(16)));
    for op in [VOp::FwcvtFX, VOp::FwcvtFXu, VOp::FncvtXF, VOp::FncvtXuF, VOp::FncvtRtzXF, VOp::FncvtRtzXuF] {
        assert_eq!(convert(op), Some(Cause::Erratum(Erratum::HalfWidthConversion)));
    }
    assert_eq!(convert(VOp::FwcvtBf16), None);
    let indexed =
        VectorAccess::new(Addressing::Indexed { offsets: VReg::new(16), ordered: false }, Sew::E8, V8, A0);
    let segments = Inst::VectorLoad(VectorAccess { fields: 2, ..indexed });
    assert_eq!(cause(Sew::E8, segments), Some(Cause::Erratum(Erratum::IrregularSegment)));
    let pair = Inst::vsetivli(XReg::ZERO, 2, VType::new(Sew::E16, Lmul::M1));
    assert_eq!(
        program().then([pair, Inst::VectorLoad(indexed)]).fault().cause,
        Cause::Erratum(Erratum::ShortIndexedAccess)
    );
    let empty = Inst::vsetivli(XReg::ZERO, 0, VType::new(Sew::E8, Lmul::M1));
    assert_eq!(program().then([empty, Inst::vmv(V8, 0)]).fault().cause, Cause::Erratum(Erratum::ZeroLength));
    let early = program().set(A0, DTCM).then([Inst::store_whole(1, V8, A0)]).fault();
    assert_eq!(early.cause, Cause::Erratum(Erratum::WholeRegisterWithoutVtype));
}

#[test]
fn registers_and_memory_start_dirty() {
    let mut program = configured(Sew::E8, Lmul::M8);
    let finished = program.set(A0, BUFFER).then([Inst::vse(Sew::E8, V8, A0)]).report(XReg::S3).run();
    assert!(!finished.buffer[..128].contains(&0) && finished.reports[0] != 0);
    assert!(!finished.machine.read_tcm(DTCM, 0x6000).unwrap().contains(&0));
    assert_eq!(finished.result.unwrap().external_rows, 8);
}

#[test]
fn counters_count_from_what_is_written() {
    let mut program = program();
    program.then([Inst::csrwi(csr::MINSTRET, 7), Inst::addi(A0, A0, 1)]).report_csr(csr::MINSTRET);
    assert_eq!(program.report_csr(csr::MINSTRETH).report_csr(csr::MISA).reported(), [8, 0, 0x4020_1120]);
}

#[test]
fn the_host_cannot_place_bytes_outside_the_map() {
    let mut external = External::new();
    external.map_read_only(DDR.base, &[0; 64]).unwrap();
    assert_eq!(
        external.map_read_only(DDR.base + 63, &[0]),
        Err(MapError::Overlap { address: DDR.base + 63, other: DDR.base })
    );
    assert_eq!(external.map_read_only(DTCM, &[0]), Err(MapError::Outside { address: DTCM, len: 1 }));
    let mut machine = Machine::new(MemoryMap::DEFAULT, Board::default());
    assert_eq!(machine.write_tcm(0x1fff, &[0; 2]), Err(OutsideTcm { address: 0x1fff, len: 2 }));
}
