//! TFLite models, which `coralnpu_tflite` imports in this process.

use std::path::PathBuf;

use coralnpu_tflite::{Ending, Imported, Model, Request};

use super::{Format, Handler, INTERNALS, Kind, LIMITS, Source, Workspace};
use crate::error::Result;
use crate::process::print_err;
use crate::scratch::write_copy;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Tflite,
    extension: "tflite",
    kind: Kind::Binary {
        description: "a TFLite model",
        has_magic: coralnpu_tflite::has_magic,
        takes_batch: true,
        check: |source| read(source).map(drop),
        import: Some(import),
        blame: Some(blame),
    },
};

fn read(source: &Source) -> Result<Model<'_>> {
    Model::read(&source.bytes).map_err(|cause| source.error(cause))
}

/// Finds the tensors of the main subgraph that have these names.
pub(super) fn ending(source: &Source, names: &[String]) -> Result<Ending> {
    let model = read(source)?;
    let find = |name: &String| model.main().find_tensor(name).map_err(|cause| source.error(cause));
    Ok(Ending { subgraph: 0, tensors: names.iter().map(find).collect::<Result<_>>()? })
}

fn import(source: &Source, workspace: &Workspace) -> Result<PathBuf> {
    let imported = imported(source)?;
    for (key, cause) in &imported.left_out {
        print_err(format!(
            "coralnpu: warning: {}: the signature {key:?} is left out: it {cause}\n",
            source.path.display()
        ));
    }
    write_copy(&source.path, imported.mlir, workspace.scratch)
}

pub(super) fn imported(source: &Source) -> Result<Imported> {
    let (model, request) = (read(source)?, Request { batch: source.batch(), ending: source.ending.clone() });
    coralnpu_tflite::import(&model, &request).map_err(|cause| source.error(cause))
}

/// Each op has its layer's name for a location, which leads back to the operator.
fn blame(source: &Source, _: &Workspace, cause: &str) -> Option<String> {
    let located = cause.strip_prefix("loc(").and_then(|rest| rest.split_once("): "));
    let (location, message) = located.or(cause.split_once(":0:0: ")).unwrap_or(("", cause));
    let is_limit = LIMITS.iter().any(|it| message.contains(it));
    let message = match INTERNALS.iter().any(|it| message.contains(it)) {
        true if is_limit => message.rsplit(": ").next().unwrap_or(message),
        true => "IREE cannot compile it. --verbose shows why, and --output-tensors ends the model sooner",
        false => message,
    };
    let model = read(source).ok()?;
    let graph = model.main();
    let is_named = |it| location.contains(&format!("\"{}\"", graph.layer_name(it)));
    Some(match graph.operators.iter().enumerate().find(|(_, it)| is_named(it)) {
        Some((index, it)) => {
            format!("{} (operator {index}, layer {:?}): {message}", it.name(), graph.layer_name(it))
        }
        None => message.to_owned(),
    })
}
