//! Stand-ins for IREE's tools, which behave as those do with our libraries loaded.
//!
//! The command is a launcher when it is started under a tool's name.

mod compiler;
pub mod folder;
mod runtime;

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use crate::arguments::ToolFlags;
use crate::error::{AtPath, Error, Result};
use crate::toolchain::{PLUGIN, PROBE_VARIABLE, Tools, load_plugin_flag};

const NAMES: [&str; 3] = ["iree-compile", "iree-opt", "iree-run-module"];

/// The tool that a program started as `program` stands in for.
pub fn named(program: &OsStr) -> Option<&'static str> {
    NAMES.into_iter().find(|name| Path::new(program).ends_with(name))
}

pub fn run(name: &str, mut arguments: ToolFlags) -> Result<()> {
    // A search for IREE has found a launcher, which must not start a search of its own.
    if env::var_os(PROBE_VARIABLE).is_some() {
        return Err(Error::Exit(1));
    }
    let mut tool = Tools::iree()?.command(name);
    if name == "iree-run-module" {
        return runtime::run(tool, &arguments);
    }
    // LLVM's flags take one dash or two.
    let chosen = arguments.value("--plugin")?.or(arguments.value("-plugin")?);
    let names_plugin = |text: &OsStr| text.to_string_lossy().contains(PLUGIN);
    let is_loaded =
        arguments.words().iter().chain(&env::var_os("IREE_LOAD_PLUGINS")).any(|it| names_plugin(it));
    if !is_loaded {
        tool.arg(load_plugin_flag(chosen.as_ref())?);
    }
    compiler::run(tool, arguments.words())
}

/// Replaces this process, so that streams, signals and the exit status are the tool's own.
fn become_tool(mut tool: Command) -> Result<()> {
    Err(tool.exec()).at(tool.get_program())
}

/// A tool's exit status as ours, with a signal numbered as shells do.
fn ending(status: ExitStatus) -> Result<()> {
    match status.code().or(status.signal().map(|signal| 128 + signal)) {
        Some(0) => Ok(()),
        code => Err(Error::Exit(code.unwrap_or(1) as u8)),
    }
}
