//! `coralnpu list-ops`: the operations that the compiler knows.

use super::Command;
use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::process::{capture, print_err, print_out};
use crate::toolchain::{Tools, load_plugin_flag};

pub const COMMAND: Command = Command {
    name: "list-ops",
    summary: "List the operations of one dialect, or of all",
    help: Some(include_str!("../help/list-ops.txt")),
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    let plugin = load_plugin_flag(arguments.value("--plugin")?.as_ref())?;
    let dialect = match arguments.words() {
        [] => None,
        [name] if !arguments.mentions("-") => Some(name.to_string_lossy()),
        words => return Err(Error::Usage(format!("list-ops takes at most a dialect, and got {words:?}"))),
    };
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
