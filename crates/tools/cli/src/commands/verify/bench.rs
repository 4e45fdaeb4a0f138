//! Runs a compiled module on the cases of a verification, each in a context of its own or all in one.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::inputs::Sample;
use crate::arguments::joined;
use crate::error::{AtPath, Error, Result};
use crate::files::read_file;
use crate::formats::npy;
use crate::runner::DEVICE_FLAG;
use crate::runner::function::Function;
use crate::runner::stream::{Feed, Stream, Streams};
use crate::scratch::Scratch;
use crate::tensor::{Dtype, Tensor, TensorType};
use crate::toolchain::Tools;

/// What both sides run with.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub iree: &'a Tools,
    pub samples: &'a [Sample],
    /// Whether the samples are successive calls.
    pub is_stream: bool,
    pub streams: &'a Streams,
    pub verbose: bool,
}

impl Bench<'_> {
    /// What the output calls a sample.
    pub fn noun(&self) -> &'static str {
        if self.is_stream { "call" } else { "case" }
    }

    /// Each input of `model`, with a row for each sample.
    pub fn stacks(&self, model: &Path) -> Result<Vec<Tensor>> {
        let stack = |index: usize| Tensor::stack(self.samples.iter().map(|it| &it[index]));
        let stacks: Option<_> = (0..self.samples[0].len()).map(stack).collect();
        stacks.ok_or_else(|| Error::file(model, "its inputs change their shape between calls"))
    }

    /// What makes the samples successive calls. The first use compiles it.
    pub fn stream(&self, function: &Function, scratch: &Scratch) -> Result<Stream> {
        let feeds: Vec<_> = self.stacks(&function.file)?.into_iter().map(Feed::Stack).collect();
        self.streams.stream(function, &feeds, self.samples.len(), self.iree, scratch.path())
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
                    .join(format!("{index}.{}", if spec.element == Dtype::Bf16 { "bin" } else { "npy" }))
            };
            let files: Vec<_> = specs.iter().enumerate().map(file).collect();
            flags.extend(files.iter().map(|file| joined("--output=@", file)));
            flags.extend([DEVICE_FLAG.into(), joined("--function=", &function.name)]);
            start(modules, &flags)?;
            files.iter().zip(specs).map(|(file, spec)| read_result(file, spec)).collect::<Result<Vec<_>>>()
        };
        if !self.is_stream {
            let flag = |(index, tensor): (usize, &Tensor)| {
                Ok(joined("--input=", tensor.save(&scratch.path().join(format!("input{index}.bin")))?))
            };
            let flags = |sample: &Sample| sample.iter().enumerate().map(flag).collect::<Result<_>>();
            return self.samples.iter().map(|it| run(&[module.to_owned()], flags(it)?, specs)).collect();
        }
        let calls = self.samples.len();
        let stream = self.stream(function, &scratch)?;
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
    if element != Dtype::Bf16 {
        return npy::read_tensor(&read_file(path)?).map_err(|cause| Error::file(path, cause));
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
