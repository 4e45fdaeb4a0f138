//! TFLite models, which `coralnpu_tflite` imports in this process.

use std::path::PathBuf;

use coralnpu_tflite::{Model, Request};

use super::{Format, Handler, Kind, Source, Workspace};
use crate::error::Result;
use crate::scratch::write_copy;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Tflite,
    extension: "tflite",
    kind: Kind::Binary {
        description: "a TFLite model",
        has_magic: coralnpu_tflite::has_magic,
        takes_batch: true,
        check: |source| request(source, &read(source)?).map(drop),
        import: Some(import),
        blame: Some(blame),
    },
};

/// What shows that a message is about MLIR, or about a crash, and not about the model.
const INTERNALS: [&str; 6] = ["' op ", "failed to ", "tensor<", "memref<", "SIGSEGV", "SIGABRT"];

fn read(source: &Source) -> Result<Model<'_>> {
    Model::read(&source.bytes).map_err(|cause| source.error(cause))
}

fn request(source: &Source, model: &Model) -> Result<Request> {
    let find = |name: &String| model.main().find_tensor(name).map_err(|cause| source.error(cause));
    let outputs: Vec<_> = source.outputs.iter().map(find).collect::<Result<_>>()?;
    Ok(Request { batch: source.batch, outputs: Some(outputs).filter(|it| !it.is_empty()) })
}

fn import(source: &Source, workspace: &Workspace) -> Result<PathBuf> {
    let model = read(source)?;
    let imported =
        coralnpu_tflite::import(&model, &request(source, &model)?).map_err(|it| source.error(it))?;
    write_copy(&source.path, imported.mlir, workspace.scratch)
}

/// Each op has its layer's name for a location, which leads back to the operator.
fn blame(source: &Source, _: &Workspace, cause: &str) -> Option<String> {
    let located = cause.strip_prefix("loc(").and_then(|rest| rest.split_once("): "));
    let (location, message) = located.or(cause.split_once(":0:0: ")).unwrap_or(("", cause));
    let message = match INTERNALS.iter().any(|it| message.contains(it)) {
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
