//! Runs `iree-run-module` with the runtime library loaded, and passes on its statistics.

pub mod calls;
pub mod checks;
pub mod fit;
pub mod flags;
pub mod function;
mod literal;
pub mod stream;
pub mod values;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_stats::{Record, Settings, Sink};

use self::values::Value;
use crate::arguments::joined;
use crate::error::{AtPath, Error, Result};
use crate::process::{Finished, capture};
use crate::toolchain::{RUNTIME, Tools, library};

/// The device that launches the NPU's kernels, unless the user names another.
pub const DEVICE_FLAG: &str = "--device=local-sync";

/// Runs the last of `modules`.
pub fn invoke<'a>(
    iree: &Tools,
    modules: impl IntoIterator<Item = &'a PathBuf>,
    flags: &[OsString],
    settings: &Settings,
    verbose: bool,
) -> Result<Finished> {
    let mut command = iree.command("iree-run-module");
    command.envs(settings.variables()).arg(joined("--executable_plugin=", library(RUNTIME)?));
    command.args(modules.into_iter().map(|module| joined("--module=", module)));
    capture(command.args(flags), "Running", verbose)
}

/// Compiles a program of the VM's own dialect.
fn assemble(program: &str, iree: &Tools, module: &Path) -> Result<()> {
    let source = module.with_extension("mlir");
    fs::write(&source, program).at(&source)?;
    let mut command = iree.command("iree-compile");
    let finished =
        capture(command.arg("--compile-mode=vm").arg(&source).arg("-o").arg(module), "Compiling", false)?;
    if finished.status.success() { Ok(()) } else { Err(Error::Tool(finished.compiler_cause())) }
}

pub fn write_records(mut sink: Sink, records: &[Record], settings: &Settings) -> Result<()> {
    for mut batch in records.chunks(Sink::BATCH).map(<[_]>::to_vec) {
        // They may have been collected for --profile alone.
        batch.iter_mut().for_each(|record| record.dma.retain(|_| settings.collect_dma));
        sink.add(&batch)?;
    }
    Ok(sink.finish()?)
}

/// The cause of a failed run, with the flag of the input that it is about.
pub fn explain(finished: &Finished, inputs: &[Value]) -> String {
    let cause = finished.runtime_cause();
    let index = cause.strip_prefix("input").and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
    match index.and_then(|index| inputs.get(index)) {
        Some(input) => format!("{}: {cause}", input.origin),
        None => cause,
    }
}
