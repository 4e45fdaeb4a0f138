//! Float vector arithmetic: f32, and the conversions and multiply-add of 16-bit elements.

use coralnpu_isa::{FloatOp, Operand, Rounding, VOp};

use super::{Kernel, VectorUnit, estimate, integer};
use crate::float::{Fpu, SIGN, classify, is_nan};
use crate::scalar_float::{binary, unbox};

impl VectorUnit {
    /// Runs `operation` in the mode of `frm`, which is known to be legal, and keeps its flags.
    #[inline(always)]
    fn with_fpu(&mut self, operation: impl FnOnce(&mut Self, &mut Fpu)) {
        let mut fpu =
            Fpu { mode: self.float.rounding().unwrap_or(Rounding::NearestEven), flags: self.float.flags };
        operation(self, &mut fpu);
        self.float.flags = fpu.flags;
    }
}

/// A kernel for `vd = body`, given the widths of `vd` and `vs2`. The patterns bind an [`Fpu`] and the
/// elements of `vs2`, the last operand and `vd`.
macro_rules! map {
    ($d:tt $a:tt, |$fpu:pat_param, $x:pat_param, $y:pat_param, $z:pat_param| $body:expr) => {
        |unit, inst, scalar| {
            unit.with_fpu(|unit, $fpu| unit.map::<$d, $a, $d>(inst, scalar, |$x, $y, $z| $body))
        }
    };
}

macro_rules! binary {
    ($op:ident) => {
        map!(4 4, |fpu, a, b, _| binary(fpu, FloatOp::$op, a, b))
    };
}

macro_rules! compare {
    (|$fpu:ident, $x:ident, $y:ident| $body:expr) => {
        |unit, inst, scalar| {
            unit.with_fpu(|unit, $fpu| unit.compare::<4>(inst, scalar, inst.masked, &mut |$x, $y, _| $body))
        }
    };
}

macro_rules! reduce {
    ($fold:ident) => {
        |unit, inst, _| unit.with_fpu(|unit, fpu| unit.reduce::<4, 4>(inst, |total, a| fpu.$fold(total, a)))
    };
}

pub fn kernel(op: VOp) -> Kernel {
    use Rounding::TowardZero;
    use VOp::*;
    match op {
        Fadd => binary!(Add),
        Fsub => binary!(Sub),
        Fmul => binary!(Mul),
        Fdiv => binary!(Div),
        Fmin => binary!(Min),
        Fmax => binary!(Max),
        Fsgnj => binary!(Sgnj),
        Fsgnjn => binary!(Sgnjn),
        Fsgnjx => binary!(Sgnjx),
        Frsub => map!(4 4, |fpu, a, b, _| fpu.add(b, a ^ SIGN)),
        Frdiv => map!(4 4, |fpu, a, b, _| fpu.div(b, a)),
        Fmacc => map!(4 4, |fpu, a, b, d| fpu.fma(a, b, d)),
        Fnmacc => map!(4 4, |fpu, a, b, d| fpu.fma(a ^ SIGN, b, d ^ SIGN)),
        Fmsac => map!(4 4, |fpu, a, b, d| fpu.fma(a, b, d ^ SIGN)),
        Fnmsac => map!(4 4, |fpu, a, b, d| fpu.fma(a ^ SIGN, b, d)),
        Fmadd => map!(4 4, |fpu, a, b, d| fpu.fma(d, b, a)),
        Fnmadd => map!(4 4, |fpu, a, b, d| fpu.fma(d ^ SIGN, b, a ^ SIGN)),
        Fmsub => map!(4 4, |fpu, a, b, d| fpu.fma(d, b, a ^ SIGN)),
        Fnmsub => map!(4 4, |fpu, a, b, d| fpu.fma(d ^ SIGN, b, a)),
        Fsqrt => map!(4 4, |fpu, a, _, _| fpu.sqrt(a)),
        Frsqrt7 => map!(4 4, |fpu, a, _, _| estimate::reciprocal_sqrt(fpu, a)),
        Frec7 => map!(4 4, |fpu, a, _, _| estimate::reciprocal(fpu, a)),
        Fclass => map!(4 4, |_, a, _, _| classify(a)),
        Fmv => map!(4 4, |_, _, b, _| b),
        Fmerge => integer::merge::<4>,
        FcvtXuF => map!(4 4, |fpu, a, _, _| fpu.round_to_integer(a, fpu.mode, 0, u32::MAX)),
        FcvtXF => map!(4 4, |fpu, a, _, _| fpu.round_to_integer(a, fpu.mode, i32::MIN, 0x7fff_ffff)),
        FcvtRtzXuF => map!(4 4, |fpu, a, _, _| fpu.round_to_integer(a, TowardZero, 0, u32::MAX)),
        FcvtRtzXF => map!(4 4, |fpu, a, _, _| fpu.round_to_integer(a, TowardZero, i32::MIN, 0x7fff_ffff)),
        FcvtFXu => map!(4 4, |fpu, a, _, _| fpu.convert_integer(a)),
        FcvtFX => map!(4 4, |fpu, a, _, _| fpu.convert_integer(a as i32)),
        FwcvtFXu => map!(4 2, |fpu, a, _, _| fpu.convert_integer(a)),
        FwcvtFX => map!(4 2, |fpu, a, _, _| fpu.convert_integer(a as i16)),
        FwcvtBf16 => map!(4 2, |fpu, a, _, _| fpu.widen_bf16(a)),
        FncvtXuF => map!(2 4, |fpu, a, _, _| fpu.round_to_integer(a, fpu.mode, 0, 0xffff)),
        FncvtXF => map!(2 4, |fpu, a, _, _| fpu.round_to_integer(a, fpu.mode, -0x8000, 0x7fff)),
        FncvtRtzXuF => map!(2 4, |fpu, a, _, _| fpu.round_to_integer(a, TowardZero, 0, 0xffff)),
        FncvtRtzXF => map!(2 4, |fpu, a, _, _| fpu.round_to_integer(a, TowardZero, -0x8000, 0x7fff)),
        FncvtBf16 => map!(2 4, |fpu, a, _, _| fpu.round_to_bf16(a)),
        FwmaccBf16 => |unit, inst, scalar| {
            let scalar = if matches!(inst.src, Operand::F(_)) { unbox(scalar) } else { scalar };
            unit.with_fpu(|unit, fpu| {
                unit.map::<4, 2, 2>(inst, scalar, |a, b, d| fpu.fma(a << 16, b << 16, d))
            });
        },
        Mfeq => compare!(|fpu, a, b| fpu.equal(a, b)),
        Mfne => compare!(|fpu, a, b| !fpu.equal(a, b)),
        Mfle => compare!(|fpu, a, b| fpu.less_or_equal(a, b)),
        Mflt => compare!(|fpu, a, b| fpu.less(a, b)),
        Mfgt => compare!(|fpu, a, b| fpu.less(b, a)),
        Mfge => compare!(|fpu, a, b| fpu.less_or_equal(b, a)),
        Fredosum => reduce!(add),
        // The unordered sum may add the identity, which only shows on a NaN with every element masked off.
        Fredusum => |unit, inst, _| {
            unit.with_fpu(|unit, fpu| {
                unit.reduce::<4, 4>(inst, |total, a| fpu.add(total, a));
                let total = unit.get(inst.vd, 0, 4);
                if unit.vl > 0 && is_nan(total) {
                    unit.set(inst.vd, 0, 4, fpu.add(total, SIGN));
                }
            })
        },
        Fredmin => reduce!(min),
        Fredmax => reduce!(max),
        _ => unreachable!("{op:?} is not float arithmetic"),
    }
}
