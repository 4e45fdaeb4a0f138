//! What a kernel inside a repeat does with the number of the turn: it moves its views, and may sit the turn out.
//!
//! A command cannot write a bare number, so the address table has each open repeat's turn added to the arena's address.

use std::ops::Range;

use coralnpu_image::{Base, Pointer};
use coralnpu_isa::{AluOp, Condition, Inst, LoadOp, XReg};

use super::Surroundings;
use crate::asm::{Asm, File, Op, Opcode, Reg};

/// What tells kernels the turn of the repeat at `depth`, where the table has those from the slot `first` on.
pub fn pointer(first: u32, depth: usize) -> Pointer {
    let strides = (0..=depth).map(|it| i32::from(it == depth)).collect();
    Pointer { slot: first + 4 * depth as u32, base: Base::Arena, offset: 0, strides }
}

/// The word at `slot` of the address table.
pub fn table_word(asm: &mut Asm, site: &Surroundings, slot: u32) -> Reg {
    let table = asm.constant(site.target.memory.dtcm.base as i32);
    asm.value(File::X, 1, Op::new(Opcode::Load(LoadOp::Lw), table, slot as i32))
}

/// `base`, or 0, plus each of `strides` times the turn at its depth.
pub fn moved(asm: &mut Asm, site: &Surroundings, mut base: Option<Reg>, strides: &[i64]) -> Option<Reg> {
    for (depth, &stride) in strides.iter().enumerate().filter(|(_, stride)| **stride != 0) {
        let [word, arena] =
            [pointer(site.turns_slot, depth).slot, Base::Arena.slot()].map(|it| table_word(asm, site, it));
        let (turn, stride) = (asm.alu(AluOp::Sub, word, arena), asm.constant(stride as i32));
        let bytes = asm.alu(AluOp::Mul, turn, stride);
        base = Some(base.map_or(bytes, |base| asm.alu(AluOp::Add, base, bytes)));
    }
    base
}

/// Leaves the turn at `depth` in `t0`, and spoils `t1`.
pub fn load(site: &Surroundings, depth: usize) -> impl Iterator<Item = Inst> {
    let word = |rd, slot: u32| Inst::Load { op: LoadOp::Lw, rd, base: XReg::T1, offset: slot as i32 };
    Inst::li(XReg::T1, site.target.memory.dtcm.base as i32).chain([
        word(XReg::T0, pointer(site.turns_slot, depth).slot),
        word(XReg::T1, Base::Arena.slot()),
        Inst::Alu { op: AluOp::Sub, rd: XReg::T0, rs1: XReg::T0, rs2: XReg::T1 },
    ])
}

/// The most instructions that [`guarded`] adds.
pub const GUARD_INSTRUCTIONS: usize = 12;

/// `code`, skipped in all but `turns` of the repeat at `depth`.
pub fn guarded(code: Vec<Inst>, site: &Surroundings, depth: usize, turns: &Range<u32>) -> Vec<Inst> {
    let mut guard: Vec<Inst> = load(site, depth).collect();
    if turns.start > 0 {
        guard.extend(Inst::li(XReg::T1, turns.start as i32));
        guard.push(Inst::Alu { op: AluOp::Sub, rd: XReg::T0, rs1: XReg::T0, rs2: XReg::T1 });
    }
    guard.extend(Inst::li(XReg::T1, turns.len() as i32));
    let (branch, past) = (
        |condition, offset| Inst::Branch { condition, rs1: XReg::T0, rs2: XReg::T1, offset },
        4 * code.len() as i32 + 4,
    );
    match branch(Condition::Geu, past) {
        near if near.encode().is_ok() => guard.push(near),
        _ => guard.extend([branch(Condition::Ltu, 8), Inst::Jal { rd: XReg::ZERO, offset: past }]),
    }
    [guard, code].concat()
}
