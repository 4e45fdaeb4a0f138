//! ONNX models, for which the host has an importer in Python.

use std::collections::HashSet;
use std::path::PathBuf;

use coralnpu_check::{Table, operators};
use coralnpu_onnx::{Model, Node};

use super::{Format, Handler, Kind, Source, Workspace};
use crate::error::Result;
use crate::python::{ONNX_IMPORTER, Script};
use crate::scratch::{Scratch, write_copy};
use crate::toolchain::Tools;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Onnx,
    extension: "onnx",
    kind: Kind::Binary {
        description: "an ONNX model",
        has_magic: coralnpu_onnx::has_magic,
        takes_batch: true,
        check,
        import: Some(import),
        blame: Some(blame),
    },
};

const IMPORT: Script = Script { package: &ONNX_IMPORTER, text: include_str!("import_onnx.py") };

const CUT: Script = Script { package: &ONNX_IMPORTER, text: include_str!("cut_onnx.py") };

/// The file without the nodes that the chosen outputs do not need.
pub(super) fn cut(source: &Source, outputs: &[String]) -> Result<Vec<u8>> {
    Model::read(source.bytes()).map_err(|cause| source.error(cause))?;
    let scratch = Scratch::new()?;
    let copy = write_copy(&source.path, &source.bytes, scratch.path())?;
    let arguments = [copy.as_os_str()].into_iter().chain(outputs.iter().map(AsRef::as_ref));
    CUT.run(&Tools::host()?, arguments, "Importing", false)?.map_err(|cause| source.error(cause))
}

/// The host ignores a node's domain, and would take anyone's `Relu` for the standard one.
fn check(source: &Source) -> Result<()> {
    let model = Model::read(source.bytes()).map_err(|cause| source.error(cause))?;
    let tables = Table::built_in();
    let own: HashSet<_> = model.functions.iter().map(|it| (&it.domain, &it.name)).collect();
    let is_known = |node: &Node| {
        let lists = |table: &Table| table.format == operators::Format::Onnx && table.lists(&node.operator());
        node.is_standard() || tables.iter().any(lists) || own.contains(&(&node.domain, &node.op_type))
    };
    let nodes = model.main_graph().all_nodes();
    let nodes = nodes.into_iter().chain(model.functions.iter().flat_map(|function| &function.node));
    match nodes.enumerate().find(|(_, node)| !is_known(node)) {
        Some((index, node)) => Err(source.error(refusal(
            index,
            node,
            "the host does not have it; --output-tensors can end the model before it",
        ))),
        None => Ok(()),
    }
}

fn refusal(index: usize, node: &Node, cause: &str) -> String {
    let (operator, name) = (node.operator(), node.layer_name());
    format!(
        "has operators that cannot be imported: {} (node {index}, layer {name:?}): {cause}",
        operator.escape_debug()
    )
}

fn import(source: &Source, &Workspace { host, scratch, verbose }: &Workspace) -> Result<PathBuf> {
    let (copy, imported) =
        (write_copy(&source.path, &source.bytes, scratch)?, scratch.join("imported.mlirbc"));
    let batch = source.batch.map(|batch| batch.to_string().into());
    let arguments = [copy, source.folder().into(), imported.clone()].into_iter().chain(batch);
    let outcome = IMPORT.run(host, arguments, "Importing", verbose)?;
    outcome.map(|_| imported).map_err(|cause| source.error(format!("cannot be imported: {cause}")))
}

/// The host tells a node by its location, which is its name, or else that of its first result.
fn blame(source: &Source, _: &Workspace, cause: &str) -> Option<String> {
    let (name, cause) = cause.strip_prefix("loc(")?.split_once("): ")?;
    let name = crate::mlir::generic::first_string(name)?;
    let model = Model::read(source.bytes()).ok()?;
    let nodes = model.main_graph().all_nodes();
    let index = nodes.iter().position(|node| node.layer_name() == name)?;
    let cause = match cause.split_once(": %").map_or(cause, |(cause, _)| cause) {
        cause if cause.starts_with("failed to legalize") => {
            "the host does not have it for these types and attributes"
        }
        cause => cause,
    };
    Some(refusal(index, nodes[index], cause))
}
