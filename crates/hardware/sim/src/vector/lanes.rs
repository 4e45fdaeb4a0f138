//! The loops that apply one function to each element. Their widths, in bytes, are constants.

use coralnpu_isa::{Operand, VReg, VectorInst};

use super::{REGISTER_BYTES, VectorUnit};
use crate::bus::{get_le, put_le};

/// The low `BYTES` bytes of `value`, sign-extended.
#[inline(always)]
pub fn signed<const BYTES: usize>(value: u32) -> i32 {
    super::sign_extend(value, BYTES)
}

/// The low `BYTES` bytes of `value`.
#[inline(always)]
pub fn unsigned<const BYTES: usize>(value: u32) -> u32 {
    value & (u32::MAX >> (32 - 8 * BYTES))
}

impl VectorUnit {
    /// Element `index` of the last operand, which is `scalar` unless it is a vector.
    #[inline(always)]
    pub(super) fn operand<const B: usize>(&self, inst: &VectorInst, index: usize, scalar: u32) -> u32 {
        match inst.src {
            Operand::V(vs1) => self.get(vs1, index, B),
            _ => unsigned::<B>(scalar),
        }
    }

    /// `vd[i] = f(vs2[i], src[i], vd[i])`, on zero-extended elements of `D`, `A` and `B` bytes.
    ///
    /// It works on a whole register at a time where it can, which the host's compiler vectorises.
    /// The overlaps that are legal give the same result as long as the work goes upward.
    #[inline(always)]
    pub(super) fn map<const D: usize, const A: usize, const B: usize>(
        &mut self,
        inst: &VectorInst,
        scalar: u32,
        mut f: impl FnMut(u32, u32, u32) -> u32,
    ) {
        let lanes = REGISTER_BYTES / D;
        let whole = if inst.masked { 0 } else { self.vl as usize / lanes };
        let start = |first: VReg, register: usize, width: usize| {
            first.index() * REGISTER_BYTES + register * lanes * width
        };
        let mut splat = [0; REGISTER_BYTES];
        splat.chunks_exact_mut(B).for_each(|lane| put_le(lane, scalar));
        for register in 0..whole {
            let a = &self.bytes[start(inst.vs2, register, A)..][..lanes * A];
            let b = match inst.src {
                Operand::V(vs1) => &self.bytes[start(vs1, register, B)..][..lanes * B],
                _ => &splat[..lanes * B],
            };
            let vd = (inst.vd.index() + register) % 32;
            let mut d: [u8; REGISTER_BYTES] = self.bytes.as_chunks().0[vd];
            for lane in 0..lanes {
                let place = &mut d[lane * D..][..D];
                put_le(place, f(get_le(&a[lane * A..][..A]), get_le(&b[lane * B..][..B]), get_le(place)));
            }
            self.bytes.as_chunks_mut().0[vd] = d;
        }
        if whole * lanes < self.vl as usize {
            self.map_rest::<D, A, B>(inst, scalar, whole * lanes, &mut f);
        }
    }

    /// As `map`, one element at a time, from element `first`.
    #[inline(never)]
    fn map_rest<const D: usize, const A: usize, const B: usize>(
        &mut self,
        inst: &VectorInst,
        scalar: u32,
        first: usize,
        f: &mut dyn FnMut(u32, u32, u32) -> u32,
    ) {
        for index in first..self.vl as usize {
            if !inst.masked || self.bit(VReg::V0, index) {
                let (a, b) = (self.get(inst.vs2, index, A), self.operand::<B>(inst, index, scalar));
                self.set(inst.vd, index, D, f(a, b, self.get(inst.vd, index, D)));
            }
        }
    }

    /// `vd[i] = f(vs2[i], src[i], v0[i])`, for every element.
    pub(super) fn map_with_carry<const W: usize>(
        &mut self,
        inst: &VectorInst,
        scalar: u32,
        f: fn(u32, u32, bool) -> u32,
    ) {
        for index in 0..self.vl as usize {
            let (a, b) = (self.get(inst.vs2, index, W), self.operand::<W>(inst, index, scalar));
            self.set(inst.vd, index, W, f(a, b, self.bit(VReg::V0, index)));
        }
    }

    /// Bit `i` of `vd` becomes `f(vs2[i], src[i], i)`, for the elements that `masked` leaves active.
    pub(super) fn compare<const W: usize>(
        &mut self,
        inst: &VectorInst,
        scalar: u32,
        masked: bool,
        f: &mut dyn FnMut(u32, u32, usize) -> bool,
    ) {
        let result = self.active_elements(masked).fold(0, |result, index| {
            let (a, b) = (self.get(inst.vs2, index, W), self.operand::<W>(inst, index, scalar));
            result | u128::from(f(a, b, index)) << index
        });
        self.update_mask(inst.vd, self.active(masked), result);
    }

    /// `vd[0]` becomes the fold of `vs2`, in order, starting from `vs1[0]`.
    #[inline(always)]
    pub(super) fn reduce<const D: usize, const A: usize>(
        &mut self,
        inst: &VectorInst,
        mut f: impl FnMut(u32, u32) -> u32,
    ) {
        if self.vl > 0 {
            let start = self.operand::<D>(inst, 0, 0);
            let total = self
                .active_elements(inst.masked)
                .fold(start, |total, index| f(total, self.get(inst.vs2, index, A)));
            self.set(inst.vd, 0, D, total);
        }
    }
}
