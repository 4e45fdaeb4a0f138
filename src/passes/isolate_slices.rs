//! Keeps slices at run-time offsets out of the dispatches that compute, which can then have tuned code.
//!
//! The slice becomes a copy. That costs far less than arithmetic on the general path, as in the body of a scan.
//! One element that is reshaped is kept apart too, since IREE can fold the two into an invalid slice.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, Value};

use super::{Pass, PassResult};
use crate::devices::Devices;
use crate::options::Options;
use crate::read::constant;
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-isolate-slices",
        description: "Stops IREE from fusing slices at run-time offsets into other dispatches",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let is_tuned = options.tuned && Devices::read(module).is_some();
    for op in program(module).into_iter().filter(|&op| !is_in_dispatch(op)) {
        match op.name() {
            "tensor.extract_slice" if is_tuned && moves(op, 1, op.result()) || is_expanded_element(op) => {
                let (slice, users) = (op.result(), op.result().users());
                let copy = Before(op).barrier(slice);
                copy.producer().expect("it is a result").move_after(op);
                users.into_iter().for_each(|user| user.replace_operand(slice, copy));
            }
            "tensor.insert_slice" if is_tuned && moves(op, 2, op.operands()[0]) => {
                let slice = op.operands()[0];
                op.replace_operand(slice, Before(op).barrier(slice));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether a `slice` of static shape has an offset, in the operand group `offsets`, that is not a constant.
fn moves(op: Operation<'_>, offsets: usize, slice: Value<'_>) -> bool {
    slice.ty().shape().is_some()
        && op.operand_group(offsets).into_iter().any(|it| constant::scalar(it).is_none())
}

/// Whether a slice of one element is given more axes than its source has.
fn is_expanded_element(op: Operation<'_>) -> bool {
    let rank = |value: Value| value.ty().dimensions().len();
    let outgrows = |user: &Operation| {
        user.name() == "tensor.expand_shape" && rank(user.result()) > rank(op.operands()[0])
    };
    op.result().ty().dimensions().iter().all(|&size| size == Some(1))
        && op.result().users().iter().any(outgrows)
}

/// Only IREE's control flow runs outside dispatches.
fn is_in_dispatch(op: Operation<'_>) -> bool {
    let is_control_flow = |parent: Operation| {
        matches!(parent.name(), "scf.for" | "scf.while" | "scf.if" | "scf.index_switch" | "builtin.module")
            || parent.name().ends_with(".func")
    };
    !op.ancestors().all(is_control_flow)
}
