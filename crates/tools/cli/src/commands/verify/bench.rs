//! Runs a compiled module on the cases of a verification, each in a context of its own or all in one.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::inputs::{Sample, read_array};
use crate::arguments::joined;
use crate::error::{AtPath, Error, Result};
use crate::runner::DEVICE_FLAG;
use crate::runner::function::Function;
use crate::runner::stream::{Feed, Stream};
use crate::scratch::Scratch;
use crate::tensor::{Element, Tensor, TensorType};
use crate::toolchain::Tools;

/// What both sides run with.
pub struct Bench<'a> {
    pub host: &'a Tools,
    pub samples: &'a [Sample],
    /// Whether the samples are successive calls.
    pub is_stream: bool,
    pub verbose: bool,
}

impl Bench<'_> {
    /// What the output calls a sample.
    pub fn noun(&self) -> &'static str {
        if self.is_stream { "call" } else { "case" }
    }

    /// The results of each sample, whose types are `specs`. `start` runs `iree-run-module` on modules and flags.
    pub fn run(
        &self,
        module: &Path,
        function: &Function,
        specs: &[TensorType],
        start: impl Fn(&[PathBuf], &[OsString]) -> Result<()>,
    ) -> Result<Vec<Vec<Tensor>>> {
        let scratch = Scratch::new()?;
        let run = |modules: &[PathBuf], mut flags: Vec<OsString>, specs: &[TensorType]| {
            // The runtime cannot write bf16 for NumPy.
            let file = |(index, spec): (usize, &TensorType)| {
                scratch
                    .path()
                    .join(format!("{index}.{}", if spec.element == Element::Bf16 { "bin" } else { "npy" }))
            };
            let files: Vec<_> = specs.iter().enumerate().map(file).collect();
            flags.extend(files.iter().map(|file| joined("--output=@", file)));
            flags.extend([DEVICE_FLAG.into(), joined("--function=", &function.name)]);
            start(modules, &flags)?;
            files.iter().zip(specs).map(|(file, spec)| read_result(file, spec)).collect::<Result<Vec<_>>>()
        };
        if !self.is_stream {
            return self
                .samples
                .iter()
                .map(|it| run(&[module.to_owned()], it.flags().collect(), specs))
                .collect();
        }
        let feed =
            |index: usize| Tensor::stack(self.samples.iter().map(|it| &it.tensors[index])).map(Feed::Stack);
        let feeds: Option<Vec<_>> = (0..self.samples[0].tensors.len()).map(feed).collect();
        let feeds = feeds
            .ok_or_else(|| Error::file(&function.file, "its inputs change their shape between calls"))?;
        let calls = self.samples.len();
        let stream = Stream::new(function, &feeds, calls, self.host, scratch.path())?;
        let stacked =
            |spec: &TensorType| TensorType { shape: [&[Some(calls)], &spec.shape[..]].concat(), ..*spec };
        let specs: Vec<_> = specs.iter().map(stacked).collect();
        let mut results = vec![Vec::new(); calls];
        for stack in run(&[module.to_owned(), stream.module], stream.inputs, &specs)? {
            results.iter_mut().zip(stack.rows()).for_each(|(results, row)| results.push(row));
        }
        Ok(results)
    }
}

fn read_result(path: &Path, spec: &TensorType) -> Result<Tensor> {
    let element = spec.element;
    if element != Element::Bf16 {
        return read_array(path);
    }
    let bytes = fs::read(path).at(path)?;
    let count = bytes.len() / element.bytes();
    let mut shape: Vec<_> = spec.shape.iter().map(|size| size.unwrap_or(1)).collect();
    // The file has no shape. A dynamic one shows as its first axis and the rest.
    if shape.iter().product::<usize>() != count {
        let rows = shape.first().copied().filter(|&rows| rows > 0 && count.is_multiple_of(rows)).unwrap_or(1);
        shape = vec![rows, count / rows];
    }
    Ok(Tensor { element, shape, bytes })
}
