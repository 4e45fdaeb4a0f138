//! Gives a reduction that starts from a constant tensor a copy of it, since IREE's code generator cannot
//! distribute one that would write to the constant.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::linalg::Linalg;
use crate::read::site::dispatched_functions;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-copy-constant-starts",
        description: "Copies the constant that a reduction starts from, for IREE's code generator",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    dispatched_functions(module).into_iter().for_each(copy_starts);
    Ok(())
}

pub fn copy_starts(function: Operation<'_>) {
    for linalg in function.children().into_iter().filter_map(Linalg::new).filter(Linalg::is_reduction) {
        for (index, &start) in linalg.outputs.iter().enumerate() {
            if start.produced_by("arith.constant").is_some() {
                linalg.op.set_operand(linalg.inputs.len() + index, copy(Before(linalg.op), start));
            }
        }
    }
}

/// It reads by index, since IREE folds a plain copy away.
fn copy<'m>(before: Before<'m>, constant: Value<'m>) -> Value<'m> {
    before.tabulate(constant.ty().element(), &before.shape(constant), |body, indices| {
        body.extract(constant, indices)
    })
}
