//! Operations that move elements between lanes.

use coralnpu_isa::{Operand, Shape, VOp, VectorInst};

use super::{Kernel, REGISTER_BYTES, VectorUnit};

pub fn kernel(op: VOp) -> Kernel {
    match op.shape() {
        Shape::Gather | Shape::Gather16 => gather,
        Shape::SlideUp | Shape::SlideDown => slide,
        Shape::Compress => compress,
        Shape::FromScalar => set_first,
        _ => move_whole,
    }
}

fn gather(unit: &mut VectorUnit, inst: &VectorInst, scalar: u32) {
    let (width, vlmax) = unit.geometry();
    let index_width = if inst.op == VOp::Rgatherei16 { 2 } else { width };
    for index in unit.active_elements(inst.masked) {
        let from = match inst.src {
            Operand::V(vs1) => unit.get(vs1, index, index_width),
            _ => scalar,
        } as usize;
        let value = if from < vlmax { unit.get(inst.vs2, from, width) } else { 0 };
        unit.set(inst.vd, index, width, value);
    }
}

fn slide(unit: &mut VectorUnit, inst: &VectorInst, scalar: u32) {
    let (width, vlmax) = unit.geometry();
    let (vl, offset) = (unit.vl as usize, (scalar as usize).min(vlmax));
    for index in unit.active_elements(inst.masked) {
        let source = |from| unit.get(inst.vs2, from, width);
        let value = match inst.op {
            VOp::Slideup if index < offset => continue,
            VOp::Slideup => source(index - offset),
            VOp::Slidedown if index + offset < vlmax => source(index + offset),
            VOp::Slidedown => 0,
            VOp::Slide1up | VOp::Fslide1up if index > 0 => source(index - 1),
            VOp::Slide1down | VOp::Fslide1down if index + 1 < vl => source(index + 1),
            _ => scalar,
        };
        unit.set(inst.vd, index, width, value);
    }
}

fn compress(unit: &mut VectorUnit, inst: &VectorInst, _: u32) {
    let Operand::V(vs1) = inst.src else { unreachable!("vcompress has two vector operands") };
    let (width, _) = unit.geometry();
    let selected = unit.mask(vs1);
    for (to, from) in unit.active_elements(false).filter(|&index| selected >> index & 1 != 0).enumerate() {
        unit.set(inst.vd, to, width, unit.get(inst.vs2, from, width));
    }
}

fn set_first(unit: &mut VectorUnit, inst: &VectorInst, scalar: u32) {
    if unit.vl > 0 {
        unit.set(inst.vd, 0, unit.geometry().0, scalar);
    }
}

fn move_whole(unit: &mut VectorUnit, inst: &VectorInst, _: u32) {
    let Shape::WholeMove(registers) = inst.op.shape() else { unreachable!("not a whole-register move") };
    let from = inst.vs2.index();
    let file = unit.bytes.as_chunks_mut::<REGISTER_BYTES>().0;
    file.copy_within(from..from + usize::from(registers), inst.vd.index());
}
