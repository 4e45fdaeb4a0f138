//! `coralnpu list-ops`: the operations that the compiler knows.

use std::ffi::OsString;

use clap::Args;

use super::Command;
use crate::arguments::{Line, Passes};
use crate::error::{Error, Result};
use crate::process::{capture, print_err, print_out};
use crate::toolchain::{Tools, load_plugin_flag};

pub const COMMAND: Command = Command {
    name: "list-ops",
    summary: "List the operations of one dialect, or of all",
    declare: Flags::augment_args,
    passes: Passes::Nothing,
    run,
};

#[derive(Args)]
#[command(
    about = "Prints the full name of each operation of a dialect, or of every dialect: MLIR's, StableHLO, IREE's and \
             the plugin's."
)]
struct Flags {
    dialect: Option<String>,
    /// Load this compiler plugin instead of the one beside the command
    #[arg(long, value_name = "PATH")]
    plugin: Option<OsString>,
}

fn run(line: &Line) -> Result<()> {
    let Flags { dialect, plugin } = line.parse()?;
    let plugin = load_plugin_flag(plugin.as_ref())?;
    let mut command = Tools::iree()?.command("iree-opt");
    command.arg(plugin).args(["--coralnpu-list-ops", "--mlir-disable-threading", "-o", "/dev/null"]);
    let finished = capture(&mut command, "Listing", false)?;
    if !finished.status.success() {
        return Err(Error::Tool(finished.compiler_cause()));
    }
    let prefix = dialect.as_ref().map(|name| format!("{name}.")).unwrap_or_default();
    let all = String::from_utf8_lossy(&finished.stdout);
    let names: String = all.split_inclusive('\n').filter(|name| name.starts_with(&prefix)).collect();
    if names.is_empty() {
        // In the words of Google's `list-mlir-ops`.
        print_err(format!("No operations found for dialect: {}\n", dialect.unwrap_or_default()));
        return Err(Error::Exit(1));
    }
    print_out(names)
}
