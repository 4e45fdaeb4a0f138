//! The code that stays in ITCM beside the pages. It starts a call, loads pages, and ends the call.
//!
//! `mtvec` points at it, which is how pages find it: a trap enters at its start, and [`LEAVE`] and [`LOAD`] follow.

use coralnpu_isa::{AluOp, Condition, CsrOp, CsrSource, FReg, FloatWidth, Inst, SystemOp, XReg as X, csr};
use coralnpu_target::{DMA_REGISTERS, ROW_BYTES, dma};

use super::code::{Code, Label, NOP, set};
use super::frame::{self, Addresses, FRAME_CSR, Field, RETURN_CSR, TURNS_CSR};
use super::steps::Units;
use super::{DMA_FAILED, TRAPPED, UNFINISHED};

/// Ends the call with the status in `a0`.
pub const LEAVE: Label = Label(1);
/// Loads the `a1` bytes at the offset `a0` in the pages, and runs them.
pub const LOAD: Label = Label(2);

/// After so many looks at its status, the DMA engine is taken to be stuck.
const MAX_POLLS: u32 = 1 << 24;
/// In a descriptor's third word: each beat is a row.
const ROW_BEATS: u32 = ROW_BYTES.ilog2() << 24;
/// The bit of `mstatus` that lets interrupts in.
const INTERRUPTS_ON: u8 = 8;

/// The numbers of `s0` to `s11`, and of `fs0` to `fs11`.
const CALLEE_SAVED: [u8; 12] = [8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];

/// The start of every monitor, up to where [`LEAVE`] leads.
fn head(addresses: Addresses, loads: bool) -> Code {
    let mut code = Code::default();
    code.addi(X::A0, X::ZERO, TRAPPED).jal(X::ZERO, LEAVE);
    if loads {
        load(&mut code, addresses);
    }
    code.aim(LEAVE, code.here());
    code
}

fn load(code: &mut Code, addresses: Addresses) {
    let (engine, descriptor, word, window) = (X::T0, X::T1, X::T2, X::A2);
    addresses.frame(code, descriptor);
    addresses.get(code, word, Field::Pages);
    addresses.get(code, window, Field::Window);
    code.alu(AluOp::Add, X::A0, X::A0, word).li(word, ROW_BEATS).alu(AluOp::Or, X::A1, X::A1, word);
    for (index, src) in (0..).zip([X::A0, window, X::A1, X::ZERO]) {
        code.sw(src, descriptor, 4 * index);
    }
    // The status of a transfer of the user's would be taken for this one's.
    code.addi(X::A0, X::ZERO, DMA_FAILED).li(engine, DMA_REGISTERS.base).lw(word, engine, dma::STATUS);
    code.alu_imm(AluOp::And, word, word, dma::BUSY).branch(Condition::Ne, word, X::ZERO, LEAVE);
    code.add([Inst::Fence { before: 15, after: 15 }]).sw(descriptor, engine, dma::FIRST_DESCRIPTOR);
    code.li(word, dma::ENABLE | dma::START).sw(word, engine, dma::CONTROL).li(X::A1, MAX_POLLS);
    let (poll, expected) = (code.here(), X::T1);
    code.lw(word, engine, dma::STATUS).addi(X::A1, X::A1, -1).alu_imm(AluOp::And, expected, word, dma::BUSY);
    code.unless(Condition::Eq, X::A1, X::ZERO, |code| {
        _ = code.branch(Condition::Ne, expected, X::ZERO, poll)
    });
    code.li(expected, dma::DONE);
    code.unless(Condition::Ne, word, expected, |code| {
        _ = code.add([Inst::System(SystemOp::FenceI)]).jr(window, 0)
    });
}

/// Puts the monitor's address in `mtvec`.
fn take_traps(code: &mut Code) {
    let back = -(code.here().bytes() as i32);
    code.add([Inst::Auipc { rd: X::T0, upper: 0 }]).addi(X::T0, X::T0, back).csrw(csr::MTVEC, X::T0);
}

/// A whole program from address 0, in whole rows. The window follows it.
///
/// `first_page_bytes` is none if that holds a resident page. The word at `status` tells how the call went.
pub fn program(addresses: Addresses, status: u32, first_page_bytes: Option<u32>) -> Code {
    let mut code = head(addresses, first_page_bytes.is_some());
    // If the status cannot be written, the core still halts.
    let fault = Label(code.here().0 + 1);
    code.add([Inst::Jal { rd: X::T0, offset: 8 }, Inst::System(SystemOp::Ebreak)]).csrw(csr::MTVEC, X::T0);
    code.add(set(X::T0, status)).sw(X::A0, X::T0, 0);
    // The core would trap on an illegal word after `mpause`.
    code.unless(Condition::Ne, X::A0, X::ZERO, |code| _ = code.add([Inst::MPAUSE, NOP]));
    code.jal(X::ZERO, fault);

    let start = code.here();
    take_traps(&mut code);
    code.add(set(X::T0, status)).li(X::T1, UNFINISHED as u32).sw(X::T1, X::T0, 0);
    code.turn_units_on().csrw(TURNS_CSR, X::ZERO);
    if let Some(bytes) = first_page_bytes {
        code.li(X::A0, 0).add(set(X::A1, bytes)).jal(X::ZERO, LOAD);
    }
    let mut whole = Code::default();
    whole.jal(X::ZERO, Label(start.0 + 1)).add(code.0).fill_row();
    whole
}

/// The function `coralnpu_status run(const coralnpu_core_model*)` and its entry. It gives back all that its caller had.
pub fn function(units: Units, loads: bool, passes_floats: bool) -> (Code, Label) {
    let (base, model, status) = (X::T1, X::A4, X::A4);
    let integers = || [X::RA, X::SP, X::GP, X::TP].into_iter().chain(CALLEE_SAVED.map(X::new));
    let floats = || CALLEE_SAVED.map(FReg::new).into_iter().filter(|_| passes_floats);
    let modes = [units.floats.then_some(csr::FCSR), units.vectors.then_some(csr::VXRM)];
    let csrs = || [csr::MTVEC, RETURN_CSR, FRAME_CSR].into_iter().chain(modes.into_iter().flatten());
    let slots = |first: u32| (first..).map(|index| frame::REGISTERS + 4 * index);
    let (mstatus_slot, integer_slots, float_slots, csr_slots) = (frame::REGISTERS, 1, 17, 29);
    let stretches = [0, 8].map(|index| frame::MODEL + Field::Saved.offset() + index);
    let width = FloatWidth::Word;

    let mut code = head(Addresses::InFrame, loads);
    code.csrr(base, FRAME_CSR).addi(status, X::A0, 0);
    for (csr, slot) in csrs().zip(slots(csr_slots)) {
        code.lw(X::T0, base, slot).csrw(csr, X::T0);
    }
    let mut copies = Vec::new();
    let mut copy = |code: &mut Code| {
        copies.push(code.here());
        code.jal(X::T0, LEAVE);
    };
    code.addi(X::A1, base, frame::BYTES as i32);
    for stretch in stretches {
        copy(code.lw(X::A0, base, stretch).lw(X::A2, base, stretch + 4));
    }
    integers().zip(slots(integer_slots)).for_each(|(rd, slot)| _ = code.lw(rd, base, slot));
    code.add(floats().zip(slots(float_slots)).map(|(rd, slot)| Inst::FloatLoad {
        width,
        rd,
        base,
        offset: slot as i32,
    }));
    code.lw(X::T0, base, mstatus_slot).csrw(csr::MSTATUS, X::T0).addi(X::A0, status, 0).jr(X::RA, 0);

    let entry = code.here();
    code.add([Inst::Csr {
        op: CsrOp::Clear,
        rd: X::T2,
        csr: csr::MSTATUS,
        src: CsrSource::Imm(INTERRUPTS_ON),
    }]);
    code.addi(model, X::A0, 0)
        .lw(base, model, Field::Frame.offset())
        .sw(X::T2, base, mstatus_slot)
        .turn_units_on();
    for (csr, slot) in csrs().zip(slots(csr_slots)) {
        code.csrr(X::T0, csr).sw(X::T0, base, slot);
    }
    integers().zip(slots(integer_slots)).for_each(|(src, slot)| _ = code.sw(src, base, slot));
    code.add(floats().zip(slots(float_slots)).map(|(src, slot)| Inst::FloatStore {
        width,
        src,
        base,
        offset: slot as i32,
    }));
    copy(code.addi(X::A0, base, frame::MODEL as i32).addi(X::A1, model, 0).li(X::A2, frame::MODEL_BYTES));
    code.addi(X::A0, base, frame::BYTES as i32);
    for stretch in stretches {
        copy(code.lw(X::A1, base, stretch).lw(X::A2, base, stretch + 4));
    }
    take_traps(code.csrw(FRAME_CSR, base).csrw(TURNS_CSR, X::ZERO));
    if loads {
        code.li(X::A0, 0).lw(X::A1, model, Field::FirstPageBytes.offset());
        code.branch(Condition::Ne, X::A1, X::ZERO, LOAD);
    }
    code.lw(X::T0, model, Field::Window.offset()).jr(X::T0, 0);

    let routine = code.copy_routine(units.vectors);
    copies.into_iter().for_each(|call| code.aim(call, routine));
    (code, entry)
}
