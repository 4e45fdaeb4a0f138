//! Operations on masks, and moves from the vector unit to an integer register.

use coralnpu_isa::{Operand, VOp, VReg, VectorInst, VectorToXOp};

use super::{Kernel, VectorUnit, sign_extend};

pub fn kernel(op: VOp) -> Kernel {
    match op {
        VOp::Msbf | VOp::Msif | VOp::Msof => scan,
        VOp::Iota => iota,
        VOp::Id => index,
        _ => logic,
    }
}

fn logic(unit: &mut VectorUnit, inst: &VectorInst, _: u32) {
    let Operand::V(vs1) = inst.src else { unreachable!("mask logic has two vector operands") };
    let (a, b) = (unit.mask(inst.vs2), unit.mask(vs1));
    let result = match inst.op {
        VOp::Mandn => a & !b,
        VOp::Mand => a & b,
        VOp::Mor => a | b,
        VOp::Mxor => a ^ b,
        VOp::Morn => a | !b,
        VOp::Mnand => !(a & b),
        VOp::Mnor => !(a | b),
        _ => !(a ^ b),
    };
    unit.update_mask(inst.vd, unit.active(false), result);
}

fn scan(unit: &mut VectorUnit, inst: &VectorInst, _: u32) {
    let active = unit.active(inst.masked);
    let set = unit.mask(inst.vs2) & active;
    let first = set & set.wrapping_neg();
    let before = first.wrapping_sub(1);
    let result = match inst.op {
        VOp::Msbf => before,
        VOp::Msif => before | first,
        _ => first,
    };
    unit.update_mask(inst.vd, active, result);
}

fn iota(unit: &mut VectorUnit, inst: &VectorInst, _: u32) {
    let (width, _) = unit.geometry();
    let mut count = 0;
    for index in unit.active_elements(inst.masked) {
        unit.set(inst.vd, index, width, count);
        count += u32::from(unit.bit(inst.vs2, index));
    }
}

fn index(unit: &mut VectorUnit, inst: &VectorInst, _: u32) {
    let (width, _) = unit.geometry();
    for index in unit.active_elements(inst.masked) {
        unit.set(inst.vd, index, width, index as u32);
    }
}

impl VectorUnit {
    pub fn to_scalar(&self, op: VectorToXOp, vs2: VReg, masked: bool) -> u32 {
        let (width, _) = self.geometry();
        match (op, self.mask(vs2) & self.active(masked)) {
            (VectorToXOp::Move, _) => sign_extend(self.get(vs2, 0, width), width) as u32,
            (VectorToXOp::Cpop, set) => set.count_ones(),
            (VectorToXOp::First, 0) => u32::MAX,
            (VectorToXOp::First, set) => set.trailing_zeros(),
        }
    }
}
