//! `coralnpu opt`: `iree-opt` with the plugin's passes and dialect. Its output is left as it is.

use std::ffi::OsString;

use clap::Args;

use super::Command;
use crate::arguments::{Line, Passes};
use crate::error::Result;
use crate::{launchers, system};

pub const COMMAND: Command = Command {
    name: "opt",
    summary: "iree-opt with the plugin's passes and dialects",
    declare: Flags::augment_args,
    passes: Passes::Everything,
    run,
};

#[derive(Args)]
struct Flags {
    /// The chip and board; `coralnpu systems` lists the names
    #[arg(long, value_name = "NAME|FILE.toml")]
    system: Vec<OsString>,
}

fn run(line: &Line) -> Result<()> {
    let mut words = line.others.clone();
    words.extend(system::respelled(&line.parse::<Flags>()?.system));
    launchers::run("iree-opt", words)
}
