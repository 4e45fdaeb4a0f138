//! Hides from IREE what a call stores to a global.
//!
//! IREE simplifies globals as if each were stored before it is read. One that only gets another's value becomes
//! that other, which loses a step of a delay line, and one that only gets a constant starts as that constant.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-keep-state",
        description: "Stops IREE from merging or folding the globals that hold a model's state",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for store in program(module).into_iter().filter(|op| op.name() == "util.global.store") {
        let value = store.operands()[0];
        if value.ty().is_tensor() && store.ancestors().all(|op| op.name() != "util.initializer") {
            store.set_operand(0, Before(store).barrier(value));
        }
    }
    Ok(())
}
