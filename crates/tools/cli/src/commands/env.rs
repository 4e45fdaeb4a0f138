//! `coralnpu env`: the paths and versions in use, for scripts that call the stock tools themselves.

use std::os::unix::ffi::OsStrExt;

use clap::Args;

use super::Command;
use crate::arguments::{Line, Passes, joined};
use crate::error::Result;
use crate::launchers;
use crate::process::print_out;
use crate::toolchain::{IREE, PLUGIN, RUNTIME, Tools, library};

pub const COMMAND: Command = Command {
    name: "env",
    summary: "Print the paths and versions in use",
    declare: Flags::augment_args,
    passes: Passes::Nothing,
    run,
};

#[derive(Args)]
#[command(about = "Prints the paths and versions in use, as KEY=value lines.")]
struct Flags {}

fn run(line: &Line) -> Result<()> {
    let Flags {} = line.parse()?;
    let lines = [
        joined("IREE_BIN=", Tools::iree()?.bin),
        joined("CORALNPU_PLUGIN=", library(PLUGIN)?),
        joined("CORALNPU_RUNTIME=", library(RUNTIME)?),
        joined("CORALNPU_LAUNCHERS=", launchers::folder::find_or_make()?),
        joined("CORALNPU_VERSION=", env!("CARGO_PKG_VERSION")),
        joined("IREE_VERSION=", IREE.version()),
    ];
    print_out(lines.map(|line| [line.as_bytes(), b"\n"].concat()).concat())
}
