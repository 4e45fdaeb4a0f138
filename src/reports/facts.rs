//! Tells the command what is fused in each dispatch and how it was planned, for its report.

use std::collections::HashMap;

use coralnpu_flags::private;
use coralnpu_graph::facts::{Contents, Facts};
use coralnpu_mlir::{Diagnostic, Module, Operation, Value};

use super::send;
use crate::options::Destination;
use crate::read::site::{Site, before_aliases};
use crate::record::Record;

/// Nothing unless the command asks. The plans are still to be added.
pub fn begin(module: &Module<'_>) -> Option<Facts> {
    std::env::var_os(private::FACTS)?;
    let mut shared = HashMap::new();
    let mut contents = |site: &Site<'_>| {
        let key = (site.executable.clone(), site.export.clone());
        let (first, names) =
            shared.entry(key).or_insert_with(|| (site.layer(), names(site.function))).clone();
        let reads = types(site.arguments().into_iter().filter(|&it| !is_constant(it)));
        let layer = Record::read_all(site.op).first()?.id;
        Some(Contents { layer, names, first, reads, writes: types(site.op.results().into_iter()) })
    };
    Some(Facts { contents: Site::all(module).iter().filter_map(&mut contents).collect(), ..Facts::default() })
}

pub fn write<'m>(module: &'m Module<'_>, facts: &Facts) -> Result<(), Diagnostic<'m>> {
    let path = std::env::var_os(private::FACTS).unwrap_or_default().into();
    send(
        module,
        "the plans",
        &serde_json::to_vec(facts).expect("they are plain data"),
        &Destination::Path(path),
    )
}

/// Fills and constants are left out, since layers share them.
fn names(function: Operation<'_>) -> Vec<String> {
    let computes = |op: &Operation<'_>| op.name().contains("linalg") && op.name() != "linalg.fill";
    let ops = function.children().into_iter().filter(computes).flat_map(Operation::walk);
    let mut names: Vec<_> =
        ops.filter(|op| op.name() != "arith.constant").flat_map(|op| op.location().names()).collect();
    names.sort();
    names.dedup();
    names
}

fn is_constant(value: Value<'_>) -> bool {
    before_aliases(value).producer().is_some_and(|op| {
        op.name().ends_with(".constant")
            || ["flow.tensor.splat", "flow.tensor.empty"].contains(&op.name())
            || op.name() == "util.global.load" && op.attribute("is_immutable").is_some()
    })
}

/// As in `2x3xf32`.
fn types<'m>(values: impl Iterator<Item = Value<'m>>) -> Vec<String> {
    let inner = |value: Value<'m>| {
        Some(value.ty().to_string().strip_prefix("tensor<")?.strip_suffix('>')?.to_owned())
    };
    values.filter_map(inner).collect()
}
