//! IREE's importer, for a model with dynamic shapes or with an operator that only it has.

use std::fs;
use std::path::PathBuf;

use coralnpu_onnx::{ImportError, Model};

use super::{Source, Workspace, inlined};
use crate::error::Result;
use crate::process::print_err;
use crate::python::{ONNX_IMPORTER, Script};
use crate::scratch::write_copy;

const IMPORT: Script = Script { package: &ONNX_IMPORTER, text: include_str!("for_iree.py") };

/// `why` is the cause for which our own importer does not take the model.
pub fn import(source: &Source, model: &Model, why: &ImportError, workspace: &Workspace) -> Result<PathBuf> {
    let &Workspace { iree, scratch, verbose } = workspace;
    let flat = inlined(source, model, coralnpu_onnx::functions(model, true), workspace)?;
    let copy = write_copy(&source.path, flat, scratch)?;
    let (prepared, imported) = (scratch.join("prepared"), scratch.join("imported.mlirbc"));
    let outcome = IMPORT.run(iree, [&copy, source.folder(), &prepared, &imported], "Importing", verbose)?;
    let prepared = fs::read(&prepared).ok().and_then(|bytes| Model::read(&bytes[..]).ok());
    let obstacle = match &prepared {
        Some(prepared) => coralnpu_onnx::guard_iree(prepared).or(outcome.err()),
        None => Some(outcome.err().unwrap_or_else(|| "the model cannot be prepared for it".into())),
    };
    if let Some(obstacle) = obstacle {
        return Err(source.error(refusal(why, &obstacle)));
    }
    warn(source, why);
    Ok(imported)
}

pub fn refusal(why: &ImportError, obstacle: &str) -> String {
    format!("{why}. IREE's importer cannot take it either: {obstacle}")
}

pub fn warn(source: &Source, why: &ImportError) {
    let warning = match why {
        ImportError::Dynamic(_) => {
            format!("{why}. Until then its layers take general code, about ten times slower")
        }
        _ => format!("goes through IREE's importer, whose code is slower, because of {}", why.cause()),
    };
    print_err(format!("coralnpu: warning: {}: {warning}\n", source.path.display()));
}
