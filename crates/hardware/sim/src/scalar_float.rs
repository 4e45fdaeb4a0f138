//! The scalar float instructions: F and Zfbfmin.

use coralnpu_isa::{
    FReg, FloatCompareOp, FloatFromXOp, FloatOp, FloatToXOp, FloatUnaryOp, FloatWidth, FmaOp, Inst, Rounding,
};
use coralnpu_timing::Facts;

use crate::Cause;
use crate::cpu::Cpu;
use crate::csr::BAD_ROUNDING;
use crate::float::{CANONICAL_NAN, Fpu, SIGN, classify};

/// A 16-bit value sits in a float register under this.
const NAN_BOX: u32 = 0xffff_0000;

/// The bf16 in a float register; a NaN if it is not boxed.
pub fn unbox(register: u32) -> u32 {
    if register & NAN_BOX == NAN_BOX { register & !NAN_BOX } else { CANONICAL_NAN >> 16 }
}

#[inline(always)]
pub fn binary(fpu: &mut Fpu, op: FloatOp, a: u32, b: u32) -> u32 {
    match op {
        FloatOp::Add => fpu.add(a, b),
        FloatOp::Sub => fpu.add(a, b ^ SIGN),
        FloatOp::Mul => fpu.mul(a, b),
        FloatOp::Div => fpu.div(a, b),
        FloatOp::Sgnj => (a & !SIGN) | (b & SIGN),
        FloatOp::Sgnjn => (a & !SIGN) | (!b & SIGN),
        FloatOp::Sgnjx => a ^ (b & SIGN),
        FloatOp::Min => fpu.min(a, b),
        FloatOp::Max => fpu.max(a, b),
    }
}

impl Cpu<'_, '_> {
    fn float(&self, register: FReg) -> u32 {
        self.f[register.index()]
    }

    /// Runs `operation` in the instruction's rounding mode, or in `frm`'s, and keeps its flags.
    fn with_fpu(
        &mut self,
        rounding: Rounding,
        operation: impl FnOnce(&mut Fpu) -> u32,
    ) -> Result<u32, Cause> {
        let state = &mut self.vector.float;
        let mode =
            if rounding == Rounding::Dynamic { state.rounding().ok_or(BAD_ROUNDING)? } else { rounding };
        let mut fpu = Fpu { mode, flags: state.flags };
        let result = operation(&mut fpu);
        state.flags = fpu.flags;
        Ok(result)
    }

    pub fn execute_float(&mut self, inst: &Inst, facts: &mut Facts) -> Result<(), Cause> {
        // An instruction that does not round is legal whatever `frm` holds.
        const UNROUNDED: Rounding = Rounding::NearestEven;
        match *inst {
            Inst::FloatLoad { width, rd, base, offset } => {
                let value = self.load(self.address(base, offset), width.bytes(), facts)?;
                self.f[rd.index()] = if width == FloatWidth::Half { NAN_BOX | value } else { value };
            }
            Inst::FloatStore { width, src, base, offset } => {
                self.store(self.address(base, offset), width.bytes(), self.float(src), facts)?;
            }
            Inst::Float { op, rd, rs1, rs2, rounding } => {
                let rounds = matches!(op, FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div);
                let (a, b) = (self.float(rs1), self.float(rs2));
                self.f[rd.index()] =
                    self.with_fpu(if rounds { rounding } else { UNROUNDED }, |fpu| binary(fpu, op, a, b))?;
            }
            Inst::Fma { op, rd, rs1, rs2, rs3, rounding } => {
                let (product_sign, addend_sign) = match op {
                    FmaOp::Madd => (0, 0),
                    FmaOp::Msub => (0, SIGN),
                    FmaOp::Nmsub => (SIGN, 0),
                    FmaOp::Nmadd => (SIGN, SIGN),
                };
                let (a, b, c) =
                    (self.float(rs1) ^ product_sign, self.float(rs2), self.float(rs3) ^ addend_sign);
                self.f[rd.index()] = self.with_fpu(rounding, |fpu| fpu.fma(a, b, c))?;
            }
            Inst::FloatUnary { op, rd, rs1, rounding } => {
                let a = self.float(rs1);
                self.f[rd.index()] = self.with_fpu(rounding, |fpu| match op {
                    FloatUnaryOp::Sqrt => fpu.sqrt(a),
                    FloatUnaryOp::FromBf16 => fpu.widen_bf16(unbox(a)),
                    FloatUnaryOp::ToBf16 => NAN_BOX | fpu.round_to_bf16(a),
                })?;
            }
            Inst::FloatCompare { op, rd, rs1, rs2 } => {
                let (a, b) = (self.float(rs1), self.float(rs2));
                let value = self.with_fpu(UNROUNDED, |fpu| match op {
                    FloatCompareOp::Le => fpu.less_or_equal(a, b).into(),
                    FloatCompareOp::Lt => fpu.less(a, b).into(),
                    FloatCompareOp::Eq => fpu.equal(a, b).into(),
                })?;
                self.set_x(rd, value);
            }
            Inst::FloatToX { op, rd, rs1, rounding } => {
                let a = self.float(rs1);
                let mut convert =
                    |min, max| self.with_fpu(rounding, |fpu| fpu.round_to_integer(a, fpu.mode, min, max));
                let value = match op {
                    FloatToXOp::Convert => convert(i32::MIN, i32::MAX as u32)?,
                    FloatToXOp::ConvertUnsigned => convert(0, u32::MAX)?,
                    FloatToXOp::Move => a,
                    FloatToXOp::MoveHalf => a as i16 as u32,
                    FloatToXOp::Class => classify(a),
                };
                self.set_x(rd, value);
            }
            Inst::FloatFromX { op, rd, rs1, rounding } => {
                let a = self.x(rs1);
                self.f[rd.index()] = match op {
                    FloatFromXOp::Convert => self.with_fpu(rounding, |fpu| fpu.convert_integer(a as i32))?,
                    FloatFromXOp::ConvertUnsigned => self.with_fpu(rounding, |fpu| fpu.convert_integer(a))?,
                    FloatFromXOp::Move => a,
                    FloatFromXOp::MoveHalf => NAN_BOX | a,
                };
            }
            _ => unreachable!("`{inst}` is not a scalar float instruction"),
        }
        Ok(())
    }
}
