//! The vector unit's state, its configuration, and the choice of a loop for each operation.
//!
//! Tail and masked-off elements are left as they were, as on the core, whatever the policy says.

mod access;
mod estimate;
mod float;
mod integer;
mod lanes;
mod mask;
mod permute;

use coralnpu_isa::{Operand, Sew, Shape, VOp, VReg, VType, VectorInst, XReg};
use coralnpu_target::VLEN_BYTES;
use coralnpu_timing::Facts;

use crate::bus::{get_le, put_le};
use crate::cpu::Cpu;
use crate::fill_dirty;
use crate::float::FloatState;
use crate::scalar::significant_bits;

const REGISTER_BYTES: usize = VLEN_BYTES as usize;

/// Runs an instruction that is known to be legal. The last argument is its scalar or immediate operand.
pub type Kernel = fn(&mut VectorUnit, &VectorInst, u32);

pub struct VectorUnit {
    bytes: [u8; 32 * REGISTER_BYTES],
    /// `None` while `vill` is set.
    pub vtype: Option<VType>,
    pub vl: u32,
    pub vstart: u32,
    pub vxrm: u32,
    pub vxsat: bool,
    /// Shared with the scalar float unit.
    pub float: FloatState,
    /// The rows of the latest access by elements, kept to reuse the allocation.
    rows: Vec<u32>,
}

/// The loop for `op` on elements of `sew`.
pub fn kernel(op: VOp, sew: Sew) -> Kernel {
    use Shape::*;
    match op.shape() {
        MaskLogic | MaskScan | Iota | Index => mask::kernel(op),
        Gather | Gather16 | SlideUp | SlideDown | Compress | WholeMove(_) | FromScalar => permute::kernel(op),
        _ if op.is_float() => float::kernel(op),
        _ => integer::kernel(op, sew),
    }
}

impl VectorUnit {
    pub fn new() -> Self {
        let mut bytes = [0; _];
        fill_dirty(&mut bytes);
        Self {
            bytes,
            vtype: None,
            vl: 0,
            vstart: 0,
            vxrm: 0,
            vxsat: false,
            float: FloatState::default(),
            rows: Vec::new(),
        }
    }

    /// The `len` bytes from the start of register `first`.
    #[inline]
    pub fn group(&self, first: VReg, len: usize) -> &[u8] {
        &self.bytes[first.index() * REGISTER_BYTES..][..len]
    }

    #[inline]
    pub fn group_mut(&mut self, first: VReg, len: usize) -> &mut [u8] {
        &mut self.bytes[first.index() * REGISTER_BYTES..][..len]
    }

    /// Element `index`, of `width` bytes, of the group at `first`, zero-extended.
    #[inline]
    pub fn get(&self, first: VReg, index: usize, width: usize) -> u32 {
        get_le(&self.bytes[first.index() * REGISTER_BYTES + index * width..][..width])
    }

    #[inline]
    fn set(&mut self, first: VReg, index: usize, width: usize, value: u32) {
        put_le(&mut self.bytes[first.index() * REGISTER_BYTES + index * width..][..width], value);
    }

    /// Bit `index` of a mask.
    #[inline]
    fn bit(&self, register: VReg, index: usize) -> bool {
        self.get(register, index / 8, 1) >> (index % 8) & 1 != 0
    }

    fn mask(&self, register: VReg) -> u128 {
        u128::from_le_bytes(self.bytes.as_chunks().0[register.index()])
    }

    /// Replaces the bits of a mask register that are set in `which`.
    fn update_mask(&mut self, register: VReg, which: u128, value: u128) {
        let updated = (self.mask(register) & !which) | (value & which);
        self.bytes.as_chunks_mut().0[register.index()] = updated.to_le_bytes();
    }

    /// One bit for each element below `vl` that is not masked off.
    fn active(&self, masked: bool) -> u128 {
        let body = u128::MAX.checked_shr(128 - self.vl).unwrap_or(0);
        if masked { body & self.mask(VReg::V0) } else { body }
    }

    /// The indices of the elements below `vl` that are not masked off.
    fn active_elements(&self, masked: bool) -> impl Iterator<Item = usize> + use<> {
        let mask = self.mask(VReg::V0);
        (0..self.vl as usize).filter(move |&index| !masked || mask >> index & 1 != 0)
    }

    /// Bytes in an element, and VLMAX.
    fn geometry(&self) -> (usize, usize) {
        self.vtype.map_or((1, 0), |vtype| (vtype.sew.bytes() as usize, vtype.vlmax() as usize))
    }
}

impl Cpu<'_, '_> {
    /// `vsetvli` or `vsetvl`.
    #[inline]
    pub fn set_vtype_from(&mut self, rd: XReg, avl: XReg, bits: u32) {
        let keeps_vlmax = || VType::from_bits(bits).map(VType::vlmax) == self.vector.vtype.map(VType::vlmax);
        let (length, bits) = match (avl, rd) {
            (XReg::ZERO, XReg::ZERO) if keeps_vlmax() => (self.vector.vl, bits),
            // The specification reserves keeping `vl` across a change of VLMAX, and allows `vill`.
            (XReg::ZERO, XReg::ZERO) => (0, u32::MAX),
            (XReg::ZERO, _) => (u32::MAX, bits),
            _ => (self.x(avl), bits),
        };
        self.set_vtype(rd, length, bits);
    }

    #[inline(always)]
    pub fn set_vtype(&mut self, rd: XReg, length: u32, bits: u32) {
        let vtype = VType::from_bits(bits);
        self.vector.vtype = vtype;
        self.vector.vl = vtype.map_or(0, |vtype| length.min(vtype.vlmax()));
        self.vector.vstart = 0;
        self.matrix.unconfigure();
        self.set_x(rd, self.vector.vl);
        self.update_context();
    }

    #[inline]
    pub fn vector_arithmetic(&mut self, inst: &VectorInst, kernel: Kernel, facts: &mut Facts) {
        let scalar = match inst.src {
            Operand::X(rs1) => self.x(rs1),
            Operand::F(rs1) => self.f[rs1.index()],
            Operand::Imm(imm) => imm as u32,
            Operand::V(_) | Operand::None => 0,
        };
        if matches!(inst.op, VOp::Div | VOp::Divu | VOp::Rem | VOp::Remu) {
            facts.dividend_bits = significant_bits(self.vector.largest_dividend(inst));
        }
        kernel(&mut self.vector, inst, scalar);
    }
}

/// Sign-extends an element of `width` bytes.
#[inline(always)]
pub fn sign_extend(value: u32, width: usize) -> i32 {
    let unused = 32 - 8 * width;
    (value << unused) as i32 >> unused
}
