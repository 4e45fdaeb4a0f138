//! What a reference computed, and the way to those that are Python libraries.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::inputs::{Sample, read_array};
use crate::arguments::joined;
use crate::error::{AtPath, Error, Result};
use crate::python::Script;
use crate::scratch::{Scratch, write_copy};
use crate::source::Source;
use crate::tensor::{Element, Tensor, TensorType};
use crate::toolchain::Tools;

/// What both sides run with.
pub struct Bench<'a> {
    pub host: &'a Tools,
    pub samples: &'a [Sample],
    pub function: Option<&'a OsStr>,
    pub verbose: bool,
}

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
    let arguments = arguments.into_iter().chain(bench.samples.iter().flat_map(|sample| sample.0.clone()));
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

/// The files into which the host's runtime writes a run's results.
pub struct ResultFiles(Vec<(PathBuf, TensorType)>);

impl ResultFiles {
    pub fn new(specs: impl Iterator<Item = TensorType>, folder: &Path) -> Self {
        // The runtime cannot write bf16 for NumPy.
        let extension = |spec: &TensorType| if spec.element == Element::Bf16 { "bin" } else { "npy" };
        Self(
            specs
                .enumerate()
                .map(|(index, spec)| (folder.join(format!("{index}.{}", extension(&spec))), spec))
                .collect(),
        )
    }

    pub fn flags(&self) -> impl Iterator<Item = OsString> {
        self.0.iter().map(|(path, _)| joined("--output=@", path))
    }

    pub fn read(&self) -> Result<Vec<Tensor>> {
        let read = |(path, TensorType { shape, element }): &(PathBuf, TensorType)| {
            if *element != Element::Bf16 {
                return read_array(path);
            }
            let bytes = std::fs::read(path).at(path)?;
            let shape = shape.iter().copied().collect::<Option<Vec<_>>>();
            let shape =
                shape.filter(|shape| shape.iter().product::<usize>() * element.bytes() == bytes.len());
            Ok(Tensor {
                element: *element,
                shape: shape.unwrap_or(vec![bytes.len() / element.bytes()]),
                bytes,
            })
        };
        self.0.iter().map(read).collect()
    }
}
