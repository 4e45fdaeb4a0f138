//! The folds that change no byte of any result. Checks are ops of their own, and stay.
//!
//! Two that look sound are not: brightnesses of opposite signs do not add, since the first may saturate, and
//! `edge_detect` does not absorb `invert`, which negates the sum before it is clamped.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, Value};

use super::users;
use crate::dialect::pic::ops::{self, *};
use crate::dialect::pic::{Kernel, PADDED, constant_of, image_op_name, integer_of};
use crate::options::Options;
use crate::passes::{Pass, PassResult};
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "pic-canonicalize",
        description: "Folds image ops, and drops the unused ones",
    },
    run,
};

const WITHOUT_EFFECTS: [&str; 6] = [LITERAL, SIZE_OF, TURN, WEIGHTS, "arith.constant", "arith.addi"];

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for function in users(module) {
        while simplify(module, function) {}
    }
    Ok(())
}

/// Gives whether anything was folded.
fn simplify<'m>(module: &'m Module<'_>, function: Operation<'m>) -> bool {
    let mut changed = false;
    for op in function.walk().into_iter().filter(|&op| image_op_name(op).is_some()) {
        if let Some(simpler) = identity(op).filter(|it| it.ty() == op.result().ty()).or_else(|| merged(op)) {
            op.result().replace_uses_with(simpler);
            module.erase(op);
            changed = true;
        }
    }
    for op in function.walk().into_iter().rev() {
        if (image_op_name(op).is_some() || WITHOUT_EFFECTS.contains(&op.name())) && op.is_unused() {
            module.erase(op);
        }
    }
    changed
}

/// The existing image that an op gives.
fn identity(op: Operation<'_>) -> Option<Value<'_>> {
    let operands = op.operands();
    let image = operands[0];
    match op.name() {
        _ if op.attribute(PADDED).is_some() => None,
        BRIGHTNESS | SHARPEN | BOX_BLUR | GAUSSIAN_BLUR | DILATE | ERODE => {
            (integer_of(operands[1])? == 0).then_some(image)
        }
        ROTATE => (integer_of(operands[1])? % 360 == 0).then_some(image),
        CONVOLUTION => {
            let Kernel::Grid { shape: [rows, columns], weights } = Kernel::of(operands[1])? else {
                return None;
            };
            let centre = rows / 2 * columns + columns / 2;
            weights
                .iter()
                .enumerate()
                .all(|(index, &weight)| weight == f64::from(index == centre))
                .then_some(image)
        }
        INVERT => Some(image.produced_by(INVERT)?.operands()[0]),
        BLEND => match constant_of(operands[2]).and_then(|weight| weight.as_float()) {
            Some(0.0) => Some(operands[1]),
            weight => (weight == Some(1.0) || operands[1] == image).then_some(image),
        },
        _ => None,
    }
}

/// One new op that does the work of `op` and of the same op before it.
fn merged(op: Operation<'_>) -> Option<Value<'_>> {
    let outer = op.operands();
    let inner = outer[0].produced_by(op.name())?.operands();
    let (at, location, ty) = (Before(op), op.location(), op.result().ty());
    let integer = |value: i64| at.number(value, op.context().integer_type(32));
    let builder = match op.name() {
        BRIGHTNESS => {
            let (first, second) = (integer_of(inner[1])?, integer_of(outer[1])?);
            (first * second >= 0).then_some(())?;
            ops::brightness(location, inner[0], integer((first + second).clamp(-255, 255)), ty)
        }
        ROTATE => {
            let degrees = match integer_of(inner[1]).zip(integer_of(outer[1])) {
                Some((first, second)) => integer((first + second).rem_euclid(360)),
                None => at.op("arith.addi", &[inner[1], outer[1]], outer[1].ty()),
            };
            ops::rotate(location, inner[0], degrees, ty)
        }
        CROP => {
            let origin = |axis: usize| {
                let (start, offset) = (integer_of(inner[axis])?, integer_of(outer[axis])?);
                let is_inside = offset + integer_of(outer[axis + 2])? <= integer_of(inner[axis + 2])?;
                (is_inside && i32::try_from(start + offset).is_ok()).then_some(start + offset)
            };
            let (x, y) = (origin(1)?, origin(2)?);
            ops::crop(location, inner[0], integer(x), integer(y), outer[3], outer[4], ty)
        }
        _ => return None,
    };
    Some(builder.insert_before(op).result())
}
