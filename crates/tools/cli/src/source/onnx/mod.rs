//! ONNX models. `coralnpu_onnx` imports one in this process, and what that cannot take goes to [IREE's importer](iree).

mod iree;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use coralnpu_onnx::{ImportError, Model, Refusal};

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
        check: |source| read(source).map(drop),
        import: Some(import),
        blame: Some(blame),
    },
};

const INLINE: Script = Script { package: &ONNX_IMPORTER, text: include_str!("inline.py") };

const CUT: Script = Script { package: &ONNX_IMPORTER, text: include_str!("cut.py") };

/// The file without the nodes that the chosen outputs do not need.
pub(super) fn cut(source: &Source, outputs: &[String]) -> Result<Vec<u8>> {
    Model::read(source.bytes()).map_err(|cause| source.error(cause))?;
    let scratch = Scratch::new()?;
    let copy = write_copy(&source.path, &source.bytes, scratch.path())?;
    let arguments = [copy.as_os_str()].into_iter().chain(outputs.iter().map(AsRef::as_ref));
    CUT.run(&Tools::iree()?, arguments, "Importing", false)?.map_err(|cause| source.error(cause))
}

fn read(source: &Source) -> Result<Model> {
    let model = Model::read(source.bytes()).map_err(|cause| source.error(cause))?;
    coralnpu_onnx::refuse_unlisted(&model).map_err(|cause| source.error(cause))?;
    Ok(model)
}

fn imported(source: &Source, model: &Model) -> std::result::Result<String, ImportError> {
    coralnpu_onnx::import(model, source.bytes.len(), source.folder(), &source.sizes)
}

/// The file with the sizes that the user gave, and with nodes in the place of its functions and of `operators`.
fn inlined<'a>(
    source: &Source,
    model: &Model,
    operators: impl IntoIterator<Item = &'a str>,
    workspace: &Workspace,
) -> Result<Vec<u8>> {
    let graph = model.main_graph();
    let shapes = source.sizes.of_inputs(model).map_err(|cause| source.error(cause))?;
    let known =
        |shape: Option<Vec<_>>| Vec::from_iter(shape.into_iter().flatten().map(coralnpu_onnx::Extent::ok));
    let sizes: BTreeMap<_, _> =
        graph.arguments().map(|it| &it.name).zip(shapes.into_iter().map(known)).collect();
    let copy = write_copy(&source.path, &source.bytes, workspace.scratch)?;
    let arguments: [OsString; 2] = [copy.into(), serde_json::json!(sizes).to_string().into()];
    let arguments = arguments.into_iter().chain(operators.into_iter().map(Into::into));
    let outcome = INLINE.run(workspace.iree, arguments, "Importing", workspace.verbose)?;
    outcome.map_err(|cause| source.error(format!("cannot be imported: {cause}")))
}

/// What our own importer makes of the model.
fn ours(
    source: &Source,
    model: &Model,
    workspace: &Workspace,
) -> Result<std::result::Result<String, ImportError>> {
    if !coralnpu_onnx::needs_inlining(model) {
        return Ok(imported(source, model));
    }
    let mut flat =
        source.with_contents(inlined(source, model, coralnpu_onnx::functions(model, false), workspace)?);
    // They are in the file now.
    (flat.sizes.batch, flat.sizes.named) = (None, Vec::new());
    Ok(imported(&flat, &read(&flat)?))
}

/// Whether IREE's importer would not help. It knows no bounds, and firmware has no dynamic shapes.
fn is_final(source: &Source, cause: &ImportError) -> bool {
    let sizes = &source.sizes;
    cause.is_final()
        || !sizes.bounds.is_empty()
        || sizes.is_padded && matches!(cause, ImportError::Dynamic(_))
}

fn import(source: &Source, workspace: &Workspace) -> Result<PathBuf> {
    let model = read(source)?;
    match ours(source, &model, workspace)? {
        Ok(mlir) => write_copy(&source.path, mlir, workspace.scratch),
        Err(cause) if is_final(source, &cause) => Err(source.error(cause)),
        Err(cause) => iree::import(source, &model, &cause, workspace),
    }
}

/// Fails if neither importer takes the model, as far as that shows without Python and without external weights.
pub(super) fn try_import(source: &Source) -> Result<()> {
    let model = read(source)?;
    match (!coralnpu_onnx::needs_inlining(&model)).then(|| imported(source, &model)) {
        None | Some(Ok(_) | Err(ImportError::Weights(_))) => {}
        Some(Err(cause)) if is_final(source, &cause) => return Err(source.error(cause)),
        Some(Err(cause)) => match coralnpu_onnx::screen_iree(&model) {
            Some(obstacle) => return Err(source.error(iree::refusal(&cause, &obstacle))),
            None => iree::warn(source, &cause),
        },
    }
    Ok(())
}

/// IREE tells a node by its location, which is its name, or else that of its first result.
fn blame(source: &Source, workspace: &Workspace, cause: &str) -> Option<String> {
    let model = Model::read(source.bytes()).ok()?;
    let located = cause.strip_prefix("loc(").and_then(|it| it.split_once("): "));
    let node = located
        .and_then(|it| crate::mlir::generic::first_string(it.0))
        .and_then(|name| model.main_graph().all_nodes().into_iter().find(|node| node.layer_name() == name));
    let message = located.map_or(cause, |it| it.1);
    let is_internal = super::is_internal(message);
    let message = if is_internal { "IREE cannot compile it. --verbose shows why" } else { message };
    let refusal = node.map(|node| Refusal::new(model.main_graph(), node, message));
    match is_internal.then(|| ours(source, &model, workspace)) {
        Some(Ok(Err(why))) => Some(iree::refusal(&why, &refusal.map_or(message.into(), |it| it.cause()))),
        _ => refusal.map(|it| it.cause()),
    }
}
