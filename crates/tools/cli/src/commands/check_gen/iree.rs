//! IREE's tools, as the generator of tests uses them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arguments::joined;
use crate::compiler::CPU_FLAGS;
use crate::error::{AtPath, Error, Result};
use crate::process::capture;
use crate::runner::DEVICE_FLAG;
use crate::scratch::Scratch;
use crate::tensor::{Dtype, Tensor, TensorType};
use crate::toolchain::{Tools, load_plugin_flag};

pub struct Iree {
    tools: Tools,
    scratch: Scratch,
    /// By the text that they were compiled from.
    modules: HashMap<String, PathBuf>,
}

impl Iree {
    pub fn new() -> Result<Self> {
        Ok(Self { tools: Tools::iree()?, scratch: Scratch::new()?, modules: HashMap::new() })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The file that holds the last program given to a tool, as errors name it.
    pub fn source(&self) -> PathBuf {
        self.scratch().join("program.mlir")
    }

    /// The message of `error` without its place in that file, which the user has not seen.
    pub fn without_place(&self, error: &Error) -> String {
        let message = error.to_string();
        let rest =
            message.strip_prefix(&*self.source().to_string_lossy()).and_then(|rest| rest.split_once(": "));
        rest.map_or(&*message, |(_, cause)| cause).to_owned()
    }

    /// Prints `program` after the passes of `flags`.
    pub fn optimise(&self, program: &str, flags: &[&str]) -> Result<String> {
        let mut command = self.tools.command("iree-opt");
        self.translate(command.arg(load_plugin_flag(None)?).args(flags), program)
    }

    /// Compiles for the host's CPU. The plugin is loaded only for its rule that bf16 accumulates in f32.
    pub fn compile(&mut self, program: &str) -> Result<PathBuf> {
        if let Some(module) = self.modules.get(program) {
            return Ok(module.clone());
        }
        let module = self.scratch().join(format!("module{}.vmfb", self.modules.len()));
        let mut command = self.tools.command("iree-compile");
        if program.contains("bf16") {
            command.arg(load_plugin_flag(None)?).arg("--coralnpu-fast-math=false");
        }
        self.translate(
            command.args(CPU_FLAGS).arg("--iree-input-demote-f64-to-f32=false").arg("-o").arg(&module),
            program,
        )?;
        self.modules.insert(program.to_owned(), module.clone());
        Ok(module)
    }

    fn translate(&self, command: &mut Command, program: &str) -> Result<String> {
        fs::write(self.source(), program).at(self.source())?;
        let finished = capture(command.arg(self.source()), "Generating", false)?;
        if !finished.status.success() {
            return Err(Error::Tool(finished.compiler_cause()));
        }
        Ok(String::from_utf8_lossy(&finished.stdout).into_owned())
    }

    /// The `--input` value that passes a tensor as argument `position`.
    pub fn pass(&self, position: usize, tensor: &Tensor) -> Result<OsString> {
        tensor.save(&self.scratch().join(format!("input{position}.bin")))
    }

    /// Calls a function whose results are tensors of `elements`.
    pub fn call(
        &self,
        module: &Path,
        function: &str,
        inputs: &[OsString],
        elements: &[Dtype],
    ) -> Result<Vec<Tensor>> {
        let invoke = |flags: &[OsString]| {
            let mut command = self.tools.command("iree-run-module");
            command.args([joined("--module=", module), joined("--function=", function), DEVICE_FLAG.into()]);
            command.args(inputs.iter().map(|input| joined("--input=", input))).args(flags);
            let finished = capture(&mut command, "Generating", false)?;
            if !finished.status.success() {
                return Err(Error::Tool(finished.runtime_cause()));
            }
            Ok(String::from_utf8_lossy(&finished.stdout).into_owned())
        };
        // NumPy's format has no bf16, so one run prints the shapes and another writes raw bytes.
        let printed = invoke(&["--output_max_element_count=0".into()])?;
        let mut types = printed.lines().filter_map(|line| TensorType::parse(line.split_once('=')?.0));
        let files: Vec<_> =
            (0..elements.len()).map(|it| self.scratch().join(format!("result{it}.bin"))).collect();
        invoke(&files.iter().map(|file| joined("--output=@", file)).collect::<Vec<_>>())?;
        let result = |(file, &element): (&PathBuf, &Dtype)| {
            let ty = types.next().ok_or_else(|| Error::Tool(format!("@{function} gave too few tensors")))?;
            Ok(Tensor {
                element,
                shape: ty.shape.into_iter().flatten().collect(),
                bytes: fs::read(file).at(file)?,
            })
        };
        files.iter().zip(elements).map(result).collect()
    }
}
