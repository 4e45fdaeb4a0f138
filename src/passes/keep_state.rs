//! Hides from IREE what a call stores to a global.
//!
//! IREE simplifies globals as if each were stored before it is read. One that only gets another's value becomes
//! that other, which loses a step of a delay line, and one that only gets a constant starts as that constant.

use std::collections::HashSet;

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Value};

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
            // Behind a barrier alone, a constant gets a lifetime that no global can have.
            let is_plain = value.ty().element().scalar().is_none() || comes_from_arguments(value);
            let stored = if is_plain { value } else { Before(store).lasting_copy(value) };
            store.set_operand(0, Before(store).barrier(stored));
        }
    }
    Ok(())
}

/// Whether an argument of the call goes into the value, by a way without loops or branches.
fn comes_from_arguments(value: Value<'_>) -> bool {
    let (mut open, mut seen) = (vec![value], HashSet::new());
    while let Some(value) = open.pop() {
        match value.producer() {
            Some(op) if op.name() == "hal.tensor.import" => return true,
            Some(op) if !op.name().starts_with("scf.") && seen.insert(op) => open.extend(op.operands()),
            _ => {}
        }
    }
    false
}
