//! Computes the transposes and sums of weights that IREE has hoisted into initializers.
//!
//! IREE's own evaluator gives the same values, but compiles each with LLVM, which for a small model takes longer
//! than all the rest. It still gets every initializer of another form.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Module, Operation};

use super::{Pass, PassResult};
use crate::devices::Devices;
use crate::fold;
use crate::options::Options;
use crate::read::dispatch::read_constant_expression;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-fold-weights",
        description: "Computes hoisted transposes and sums of weights",
    },
    run,
};

/// How IREE names the globals of the expressions that it hoists.
const HOISTED: &str = "__hoisted";

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    if Devices::read(module).is_none() {
        return Ok(());
    }
    let symbols = module.symbols();
    for initializer in module.operation().children().into_iter().filter(|op| op.name() == "util.initializer")
    {
        let Some((name, value)) = evaluate(initializer) else { continue };
        if let Some(global) = symbols.get(&name) {
            global.set_attribute("initial_value", value);
            module.erase(initializer);
        }
    }
    Ok(())
}

/// The global that the initializer sets and its value, if that is all that it does.
fn evaluate(initializer: Operation<'_>) -> Option<(String, Attribute<'_>)> {
    let ops = initializer.children();
    let [ref computation @ .., store, _] = ops[..] else { return None };
    let is_pure = |op: &Operation| {
        matches!(op.name(), "arith.constant" | "tensor.empty") || op.indexing_maps().is_some()
    };
    if store.name() != "util.global.store" || !computation.iter().all(is_pure) {
        return None;
    }
    let name = store.attribute("global")?.as_flat_symbol().filter(|name| name.starts_with(HOISTED))?;
    let stored = store.operands()[0];
    let (graph, value) = read_constant_expression(stored).ok()?;
    Some((name, stored.ty().filled_with(&fold::evaluate(&graph, value)?)?))
}
