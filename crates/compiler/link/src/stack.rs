//! An upper bound on the stack that compiled code uses, read from its prologues.

use coralnpu_isa::{AluOp, Inst, XReg, csr};

/// The sum of every frame in `code`, which holds for code that does not recurse.
///
/// Gives `None` if the stack pointer moves by an amount that is not a constant.
pub fn bound(code: &[Inst], vector_bytes: u32) -> Option<u64> {
    // A prologue is straight-line code, so one pass that tracks constants is enough.
    let mut constants = [None; 32];
    let mut total = 0;
    for &inst in code {
        constants[XReg::ZERO.index()] = Some(0);
        let value = |register: XReg| constants[register.index()];
        let writes = inst.scalar_registers().writes.x;
        if writes & 1 << XReg::SP.index() != 0 {
            total += u64::from(growth(inst, value)?);
        }
        let result = evaluate(inst, value, vector_bytes);
        for register in (0..32).filter(|register| writes & 1 << register != 0) {
            constants[register] = result;
        }
    }
    Some(total)
}

/// How many bytes an instruction that writes the stack pointer can add to the stack.
fn growth(inst: Inst, value: impl Fn(XReg) -> Option<i32>) -> Option<u32> {
    let (op, base, amount) = match inst {
        Inst::AluImm { op, rs1, imm, .. } => (op, rs1, Some(imm)),
        Inst::Alu { op, rs1, rs2, .. } => (op, rs1, value(rs2)),
        _ => return None,
    };
    match (op, base) {
        // An epilogue restores it from the frame pointer.
        (AluOp::Add | AluOp::Sub, XReg::S0) => Some(0),
        (AluOp::Add | AluOp::And, XReg::SP) => Some(amount?.min(0).unsigned_abs()),
        (AluOp::Sub, XReg::SP) => Some(amount?.max(0).unsigned_abs()),
        // Large alignments are two shifts.
        (AluOp::Sll, _) => 1u32.checked_shl(amount? as u32),
        _ => None,
    }
}

/// The result of the kinds of instruction that prologues compute sizes with.
fn evaluate(inst: Inst, value: impl Fn(XReg) -> Option<i32>, vector_bytes: u32) -> Option<i32> {
    let (op, left, right) = match inst {
        Inst::Lui { upper, .. } => return Some((upper << 12) as i32),
        Inst::Csr { csr: csr::VLENB, .. } => return Some(vector_bytes as i32),
        Inst::AluImm { op, rs1, imm, .. } => (op, value(rs1)?, imm),
        Inst::Alu { op, rs1, rs2, .. } => (op, value(rs1)?, value(rs2)?),
        _ => return None,
    };
    match op {
        AluOp::Add => Some(left.wrapping_add(right)),
        AluOp::Sub => Some(left.wrapping_sub(right)),
        AluOp::Mul => Some(left.wrapping_mul(right)),
        AluOp::Sll => Some(left.wrapping_shl(right as u32)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use coralnpu_isa::{CsrOp, CsrSource, LoadOp};

    use super::*;

    const SP: XReg = XReg::SP;
    const A0: XReg = XReg::A0;
    const GROW_BY_A0: Inst = Inst::Alu { op: AluOp::Sub, rd: SP, rs1: SP, rs2: A0 };

    #[test]
    fn every_part_of_a_frame_counts() {
        let mut code = vec![Inst::addi(SP, SP, -256)];
        code.extend(Inst::li(A0, 10_000));
        code.extend([
            GROW_BY_A0,
            Inst::Csr { op: CsrOp::Set, rd: A0, csr: csr::VLENB, src: CsrSource::X(XReg::ZERO) },
            Inst::AluImm { op: AluOp::Sll, rd: A0, rs1: A0, imm: 3 },
            GROW_BY_A0,
            Inst::AluImm { op: AluOp::And, rd: SP, rs1: SP, imm: -64 },
            Inst::addi(SP, XReg::S0, -256),
            Inst::addi(SP, SP, 256),
        ]);
        assert_eq!(bound(&code, 16), Some(256 + 10_000 + 8 * 16 + 64));
    }

    #[test]
    fn a_size_from_memory_has_no_bound() {
        let load = Inst::Load { op: LoadOp::Lw, rd: A0, base: XReg::A1, offset: 0 };
        assert_eq!(bound(&[Inst::addi(A0, XReg::ZERO, 16), load, GROW_BY_A0], 16), None);
        assert_eq!(bound(&[Inst::addi(SP, A0, 0)], 16), None);
    }
}
