//! Gives an op a copy of the tensor that it starts from, if that tensor is also read by index.
//!
//! IREE would update it in place, and the dispatch would read elements that it has already overwritten.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::linalg::Linalg;
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-separate-starts",
        description: "Stops IREE from updating in place a tensor that is also read by index",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for linalg in program(module).into_iter().filter_map(Linalg::new) {
        let operands = linalg.op.operands().into_iter().zip(linalg.body.arguments());
        for (position, (start, element)) in operands.enumerate().skip(linalg.inputs.len()) {
            let is_used = !element.users().is_empty() && element.ty().scalar().is_some();
            if is_used && start.users().iter().any(|op| op.name() == "tensor.extract") {
                linalg.op.set_operand(position, Before(linalg.op).lasting_copy(start));
            }
        }
    }
    Ok(())
}
