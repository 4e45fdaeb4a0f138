//! The copies and fills that IREE does itself, for which no cycles are counted.

use coralnpu_mlir::{Module, Operation, Value};
use coralnpu_placement::record::Uncounted;

use super::model::COPIES;
use super::site::is_alias;

/// For each function that has any. They are operations of the program, however often each runs.
pub fn read(module: &Module<'_>) -> Vec<Uncounted> {
    let count = |function: Operation<'_>| {
        let ops = Some(function).filter(|op| op.name().ends_with(".func"))?.walk();
        let used = |names: &[&str]| {
            ops.iter().filter(|op| names.contains(&op.name()) && is_needed(op.result())).count()
        };
        let (copies, fills) = (used(&COPIES), used(&["flow.tensor.splat"]));
        (copies + fills > 0).then_some(Uncounted { function: function.symbol_name()?, copies, fills })
    };
    module.operation().children().into_iter().filter_map(count).collect()
}

fn is_needed(tensor: Value<'_>) -> bool {
    tensor.users().into_iter().any(|user| !is_alias(user) || is_needed(user.result()))
}
