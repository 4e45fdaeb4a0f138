//! `coralnpu opt`: `iree-opt` with the plugin's passes and dialect. Its output is left as it is.

use super::Command;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::launchers;

pub const COMMAND: Command =
    Command { name: "opt", summary: "iree-opt with the plugin's passes and dialects", help: None, run };

fn run(arguments: Arguments) -> Result<()> {
    launchers::run("iree-opt", arguments)
}
