//! What a reference computed, and the way to those that are Python libraries.

use std::ffi::OsStr;

use serde::Deserialize;

use super::bench::Bench;
use crate::error::{Error, Result};
use crate::files::read_file;
use crate::formats::npy;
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

/// Runs `script` with `first`, the model, a folder, the number of cases, and a stack of them for each input. It
/// saves its results in the folder, as `results.py` does.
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
    let save = |(index, stack): (usize, Tensor)| stack.save(&folder.join(format!("input{index}.bin")));
    let stacks: Vec<_> =
        bench.stacks(&source.path)?.into_iter().enumerate().map(save).collect::<Result<_>>()?;
    let arguments = arguments.into_iter().chain(stacks);
    let printed = match script.run(bench.iree, arguments, "Running the reference", bench.verbose)? {
        Ok(printed) => printed,
        Err(cause) => return Ok(Err(cause)),
    };
    let last_line = printed.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut reference: Reference =
        serde_json::from_slice(last_line).map_err(|cause| Error::Tool(cause.to_string()))?;
    reference.results = vec![Vec::new(); cases];
    for path in (0..reference.steps.len()).map(|index| folder.join(format!("{index}.npy"))) {
        let stacks = npy::read_tensors(&read_file(&path)?).map_err(|cause| Error::file(&path, cause))?;
        let column = stacks.iter().flat_map(Tensor::rows);
        reference.results.iter_mut().zip(column).for_each(|(results, tensor)| results.push(tensor));
    }
    Ok(Ok(reference))
}
