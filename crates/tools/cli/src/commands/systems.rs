//! `coralnpu systems`: lists the built-in systems, or prints one as a file to start from.

use clap::Args;
use coralnpu_system::{BUILT_IN, BuiltIn};

use super::Command;
use crate::arguments::{Line, Passes};
use crate::error::{Error, Result};
use crate::process::print_out;

pub const COMMAND: Command = Command {
    name: "systems",
    summary: "List the built-in systems, or print one as a TOML file",
    declare: Flags::augment_args,
    passes: Passes::Nothing,
    run,
};

#[derive(Args)]
#[command(about = "Lists the chips and boards that --system=NAME can choose. The first is the default.")]
struct Flags {
    /// Print this system's TOML file. Save it, change it, and pass it as --system=FILE.toml
    name: Option<String>,
}

fn run(line: &Line) -> Result<()> {
    let row = |system: &BuiltIn| format!("{:<12}{}\n", system.name, system.summary());
    let Flags { name: Some(name) } = line.parse()? else {
        return print_out(BUILT_IN.iter().map(row).collect::<String>());
    };
    let unknown =
        |_| Error::Usage(format!("no built-in system is called {name:?}; `coralnpu systems` lists them"));
    print_out(BuiltIn::find(&name).map_err(unknown)?.text)
}
