//! What a reference computed, and the way to those that are Python libraries.

use std::ffi::OsStr;

use serde::Deserialize;

use super::bench::Bench;
use super::inputs::read_array;
use crate::error::{Error, Result};
use crate::python::Script;
use crate::scratch::{Scratch, write_copy};
use crate::source::Source;
use crate::tensor::Tensor;

/// A script prints this, but for the results.
#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    pub note: Option<String>,
    /// For each result, the step of quantisation by which two right implementations can differ, or 0.
    pub steps: Vec<f64>,
    /// For each case.
    #[serde(skip)]
    pub results: Vec<Vec<Tensor>>,
}

/// Runs `script` with `first`, the model, a folder for `CASE-RESULT.npy`, the number of cases, and their inputs.
/// The inner error is the cause for which the library could not.
pub fn run_script(
    script: &Script,
    first: &OsStr,
    source: &Source,
    bench: &Bench,
) -> Result<std::result::Result<Reference, String>> {
    let scratch = Scratch::new()?;
    let (folder, cases) = (scratch.path(), bench.samples.len());
    let model = write_copy(&source.path, source.bytes(), folder)?;
    let arguments = [first.into(), model.into(), folder.into(), cases.to_string().into()];
    let arguments =
        arguments.into_iter().chain(bench.samples.iter().flat_map(|sample| sample.values.clone()));
    let printed = match script.run(bench.host, arguments, "Running the reference", bench.verbose)? {
        Ok(printed) => printed,
        Err(cause) => return Ok(Err(cause)),
    };
    let last_line = printed.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut reference: Reference =
        serde_json::from_slice(last_line).map_err(|cause| Error::Tool(cause.to_string()))?;
    let results = |case| {
        (0..reference.steps.len()).map(move |index| read_array(&folder.join(format!("{case}-{index}.npy"))))
    };
    reference.results = (0..cases).map(|case| results(case).collect()).collect::<Result<_>>()?;
    Ok(Ok(reference))
}
