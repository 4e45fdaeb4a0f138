//! Integer and fixed-point vector arithmetic. `W` is the bytes in an element, and `WIDE` twice that.

use coralnpu_isa::{AluOp, Sew, Shape, VOp, VReg, VectorInst};

use super::lanes::{signed, unsigned};
use super::{Kernel, VectorUnit};
use crate::scalar::alu;

pub fn kernel(op: VOp, sew: Sew) -> Kernel {
    use Shape::*;
    match (op.shape(), sew) {
        (Extend(4), _) => extend::<4, 1>(op),
        (Extend(_), Sew::E16) => extend::<2, 1>(op),
        (Extend(_), _) => extend::<4, 2>(op),
        (Widen | WidenAccumulate | Wide | Narrow | WidenReduce, Sew::E8) => mixed_width::<1, 2>(op),
        (Widen | WidenAccumulate | Wide | Narrow | WidenReduce, _) => mixed_width::<2, 4>(op),
        (_, Sew::E8) => same_width::<1>(op),
        (_, Sew::E16) => same_width::<2>(op),
        (_, Sew::E32) => same_width::<4>(op),
    }
}

/// The rounding and saturation of the fixed-point instructions.
struct FixedPoint {
    vxrm: u32,
    saturated: bool,
}

impl FixedPoint {
    #[inline(always)]
    fn shift(&self, value: i64, amount: u32) -> i64 {
        let (kept, dropped) = (value >> amount, (1 << amount) - 1);
        match self.vxrm {
            0 => (value + ((dropped + 1) >> 1)) >> amount,
            1 => (value + (dropped >> 1) + (kept & dropped & 1)) >> amount,
            2 => kept,
            _ => kept | i64::from(value & dropped != 0),
        }
    }

    #[inline(always)]
    fn clamp(&mut self, value: i64, min: i64, max: i64) -> u32 {
        let clamped = value.max(min).min(max);
        self.saturated |= clamped != value;
        clamped as u32
    }

    #[inline(always)]
    fn clamp_signed<const W: usize>(&mut self, value: i64) -> u32 {
        self.clamp(value, -1 << (8 * W - 1), (1 << (8 * W - 1)) - 1)
    }

    #[inline(always)]
    fn clamp_unsigned<const W: usize>(&mut self, value: i64) -> u32 {
        self.clamp(value, 0, (1 << (8 * W)) - 1)
    }
}

/// A kernel for `vd = body`, where the patterns bind the elements of `vs2`, the last operand and `vd`.
macro_rules! map {
    ($d:tt $a:tt $b:tt, |$x:pat_param, $y:pat_param $(, $z:pat_param)?| $body:expr) => {
        |unit, inst, scalar| unit.map::<$d, $a, $b>(inst, scalar, |$x, $y, _old| { $(let $z = _old;)? $body })
    };
}

/// As `map`, with a [`FixedPoint`] in place of the element of `vd`.
macro_rules! fixed {
    ($d:tt $a:tt $b:tt, |$x:ident, $y:ident, $fixed:ident| $body:expr) => {
        |unit, inst, scalar| {
            let $fixed = &mut FixedPoint { vxrm: unit.vxrm, saturated: false };
            unit.map::<$d, $a, $b>(inst, scalar, |$x, $y, _| $body);
            unit.vxsat |= $fixed.saturated;
        }
    };
}

macro_rules! compare {
    (|$x:ident, $y:ident| $body:expr) => {
        |unit, inst, scalar| unit.compare::<W>(inst, scalar, inst.masked, &mut |$x, $y, _| $body)
    };
}

macro_rules! reduce {
    ($d:tt $a:tt, $fold:expr) => {
        |unit, inst, _| unit.reduce::<$d, $a>(inst, $fold)
    };
}

/// Sign-extended, as the bits of a 32-bit value.
#[inline(always)]
fn extended<const W: usize>(value: u32) -> u32 {
    signed::<W>(value) as u32
}

#[inline(always)]
fn long<const W: usize>(value: u32) -> i64 {
    signed::<W>(value).into()
}

#[inline(always)]
fn amount<const W: usize>(value: u32) -> u32 {
    value % (8 * W as u32)
}

/// A scalar operation on sign-extended elements.
#[inline(always)]
fn signed_alu<const W: usize>(op: AluOp, a: u32, b: u32) -> u32 {
    alu(op, extended::<W>(a), extended::<W>(b))
}

fn same_width<const W: usize>(op: VOp) -> Kernel {
    use VOp::*;
    match op {
        Add => map!(W W W, |a, b| a.wrapping_add(b)),
        Sub => map!(W W W, |a, b| a.wrapping_sub(b)),
        Rsub => map!(W W W, |a, b| b.wrapping_sub(a)),
        Minu => map!(W W W, |a, b| a.min(b)),
        Min => map!(W W W, |a, b| signed_alu::<W>(AluOp::Min, a, b)),
        Maxu => map!(W W W, |a, b| a.max(b)),
        Max => map!(W W W, |a, b| signed_alu::<W>(AluOp::Max, a, b)),
        And => map!(W W W, |a, b| a & b),
        Or => map!(W W W, |a, b| a | b),
        Xor => map!(W W W, |a, b| a ^ b),
        Mv => map!(W W W, |_, b| b),
        Sll => map!(W W W, |a, b| a << amount::<W>(b)),
        Srl => map!(W W W, |a, b| a >> amount::<W>(b)),
        Sra => map!(W W W, |a, b| (signed::<W>(a) >> amount::<W>(b)) as u32),
        Mul => map!(W W W, |a, b| a.wrapping_mul(b)),
        Mulh => map!(W W W, |a, b| ((long::<W>(a) * long::<W>(b)) >> (8 * W)) as u32),
        Mulhu => map!(W W W, |a, b| ((u64::from(a) * u64::from(b)) >> (8 * W)) as u32),
        Mulhsu => map!(W W W, |a, b| ((long::<W>(a) * i64::from(b)) >> (8 * W)) as u32),
        Divu => map!(W W W, |a, b| alu(AluOp::Divu, a, b)),
        Div => map!(W W W, |a, b| signed_alu::<W>(AluOp::Div, a, b)),
        Remu => map!(W W W, |a, b| alu(AluOp::Remu, a, b)),
        Rem => map!(W W W, |a, b| signed_alu::<W>(AluOp::Rem, a, b)),
        Macc => map!(W W W, |a, b, d| d.wrapping_add(a.wrapping_mul(b))),
        Nmsac => map!(W W W, |a, b, d| d.wrapping_sub(a.wrapping_mul(b))),
        Madd => map!(W W W, |a, b, d| a.wrapping_add(d.wrapping_mul(b))),
        Nmsub => map!(W W W, |a, b, d| a.wrapping_sub(d.wrapping_mul(b))),
        Saddu => fixed!(W W W, |a, b, q| q.clamp_unsigned::<W>(i64::from(a) + i64::from(b))),
        Sadd => fixed!(W W W, |a, b, q| q.clamp_signed::<W>(long::<W>(a) + long::<W>(b))),
        Ssubu => fixed!(W W W, |a, b, q| q.clamp_unsigned::<W>(i64::from(a) - i64::from(b))),
        Ssub => fixed!(W W W, |a, b, q| q.clamp_signed::<W>(long::<W>(a) - long::<W>(b))),
        Aaddu => fixed!(W W W, |a, b, q| q.shift(i64::from(a) + i64::from(b), 1) as u32),
        Aadd => fixed!(W W W, |a, b, q| q.shift(long::<W>(a) + long::<W>(b), 1) as u32),
        Asubu => fixed!(W W W, |a, b, q| q.shift(i64::from(a) - i64::from(b), 1) as u32),
        Asub => fixed!(W W W, |a, b, q| q.shift(long::<W>(a) - long::<W>(b), 1) as u32),
        Smul => {
            fixed!(W W W, |a, b, q| q.clamp_signed::<W>(q.shift(long::<W>(a) * long::<W>(b), 8 * W as u32 - 1)))
        }
        Ssrl => fixed!(W W W, |a, b, q| q.shift(a.into(), amount::<W>(b)) as u32),
        Ssra => fixed!(W W W, |a, b, q| q.shift(long::<W>(a), amount::<W>(b)) as u32),
        Merge => merge::<W>,
        Adc => |unit, inst, x| {
            unit.map_with_carry::<W>(inst, x, |a, b, c| a.wrapping_add(b).wrapping_add(c.into()))
        },
        Sbc => |unit, inst, x| {
            unit.map_with_carry::<W>(inst, x, |a, b, c| a.wrapping_sub(b).wrapping_sub(c.into()))
        },
        Madc => |unit, inst, x| carry_out::<W>(unit, inst, x, |a, b, carry| a + b + carry),
        Msbc => |unit, inst, x| carry_out::<W>(unit, inst, x, |a, b, borrow| a - b - borrow),
        Mseq => compare!(|a, b| a == b),
        Msne => compare!(|a, b| a != b),
        Msltu => compare!(|a, b| a < b),
        Mslt => compare!(|a, b| signed::<W>(a) < signed::<W>(b)),
        Msleu => compare!(|a, b| a <= b),
        Msle => compare!(|a, b| signed::<W>(a) <= signed::<W>(b)),
        Msgtu => compare!(|a, b| a > b),
        Msgt => compare!(|a, b| signed::<W>(a) > signed::<W>(b)),
        Redsum => reduce!(W W, u32::wrapping_add),
        Redand => reduce!(W W, |total, a| total & a),
        Redor => reduce!(W W, |total, a| total | a),
        Redxor => reduce!(W W, |total, a| total ^ a),
        Redminu => reduce!(W W, u32::min),
        Redmin => reduce!(W W, |total, a| signed_alu::<W>(AluOp::Min, total, a)),
        Redmaxu => reduce!(W W, u32::max),
        Redmax => reduce!(W W, |total, a| signed_alu::<W>(AluOp::Max, total, a)),
        _ => unreachable!("{op:?} is not an integer operation of one width"),
    }
}

fn mixed_width<const W: usize, const WIDE: usize>(op: VOp) -> Kernel {
    use VOp::*;
    match op {
        Waddu => map!(WIDE W W, |a, b| a + b),
        Wadd => map!(WIDE W W, |a, b| signed_alu::<W>(AluOp::Add, a, b)),
        Wsubu => map!(WIDE W W, |a, b| a.wrapping_sub(b)),
        Wsub => map!(WIDE W W, |a, b| signed_alu::<W>(AluOp::Sub, a, b)),
        WadduW => map!(WIDE WIDE W, |a, b| a.wrapping_add(b)),
        WaddW => map!(WIDE WIDE W, |a, b| a.wrapping_add(extended::<W>(b))),
        WsubuW => map!(WIDE WIDE W, |a, b| a.wrapping_sub(b)),
        WsubW => map!(WIDE WIDE W, |a, b| a.wrapping_sub(extended::<W>(b))),
        Wmulu => map!(WIDE W W, |a, b| a * b),
        Wmulsu => map!(WIDE W W, |a, b| extended::<W>(a).wrapping_mul(b)),
        Wmul => map!(WIDE W W, |a, b| signed_alu::<W>(AluOp::Mul, a, b)),
        Wmaccu => map!(WIDE W W, |a, b, d| d.wrapping_add(a * b)),
        Wmacc => map!(WIDE W W, |a, b, d| d.wrapping_add(signed_alu::<W>(AluOp::Mul, a, b))),
        Wmaccus => map!(WIDE W W, |a, b, d| d.wrapping_add(extended::<W>(a).wrapping_mul(b))),
        Wmaccsu => map!(WIDE W W, |a, b, d| d.wrapping_add(a.wrapping_mul(extended::<W>(b)))),
        Nsrl => map!(W WIDE W, |a, b| a >> amount::<WIDE>(b)),
        Nsra => map!(W WIDE W, |a, b| (signed::<WIDE>(a) >> amount::<WIDE>(b)) as u32),
        Nclipu => fixed!(W WIDE W, |a, b, q| q.clamp_unsigned::<W>(q.shift(a.into(), amount::<WIDE>(b)))),
        Nclip => fixed!(W WIDE W, |a, b, q| q.clamp_signed::<W>(q.shift(long::<WIDE>(a), amount::<WIDE>(b)))),
        Wredsumu => reduce!(WIDE W, u32::wrapping_add),
        Wredsum => reduce!(WIDE W, |total, a| total.wrapping_add(extended::<W>(a))),
        _ => unreachable!("{op:?} is not a widening or narrowing integer operation"),
    }
}

fn extend<const W: usize, const NARROW: usize>(op: VOp) -> Kernel {
    match op {
        VOp::Sext2 | VOp::Sext4 => map!(W NARROW W, |a, _| extended::<NARROW>(a)),
        _ => map!(W NARROW W, |a, _| a),
    }
}

pub fn merge<const W: usize>(unit: &mut VectorUnit, inst: &VectorInst, scalar: u32) {
    unit.map_with_carry::<W>(inst, scalar, |a, b, selected| if selected { b } else { a });
}

/// Sets each bit of `vd` to whether `exact`, given the carry in, leaves the range of an element.
fn carry_out<const W: usize>(
    unit: &mut VectorUnit,
    inst: &VectorInst,
    scalar: u32,
    exact: fn(i64, i64, i64) -> i64,
) {
    let carries = if inst.masked { unit.mask(VReg::V0) } else { 0 };
    unit.compare::<W>(inst, scalar, false, &mut |a, b, index| {
        let result = exact(a.into(), b.into(), (carries >> index & 1) as i64);
        result != unsigned::<W>(result as u32).into()
    });
}

impl VectorUnit {
    /// The dividend of greatest magnitude, which decides how long a division takes.
    #[cold]
    pub fn largest_dividend(&self, inst: &VectorInst) -> u32 {
        let (width, _) = self.geometry();
        let magnitude = |index| match (inst.op, self.get(inst.vs2, index, width)) {
            (VOp::Div | VOp::Rem, value) => super::sign_extend(value, width).unsigned_abs(),
            (_, value) => value,
        };
        self.active_elements(false).map(magnitude).max().unwrap_or(0)
    }
}
