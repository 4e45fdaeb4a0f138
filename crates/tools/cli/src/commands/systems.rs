//! `coralnpu systems`: lists the built-in systems, or prints one as a file to start from.

use coralnpu_system::{BUILT_IN, BuiltIn};

use super::Command;
use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::process::print_out;

pub const COMMAND: Command = Command {
    name: "systems",
    summary: "List the built-in systems, or print one as a TOML file",
    help: Some(include_str!("../help/systems.txt")),
    run,
};

fn run(arguments: Arguments) -> Result<()> {
    let row = |system: &BuiltIn| format!("{:<12}{}\n", system.name, system.summary());
    match arguments.words() {
        [] => print_out(BUILT_IN.iter().map(row).collect::<String>()),
        [name] if !arguments.mentions("-") => {
            let unknown = |_| {
                Error::Usage(format!("no built-in system is called {name:?}; `coralnpu systems` lists them"))
            };
            print_out(BuiltIn::find(&name.to_string_lossy()).map_err(unknown)?.text)
        }
        words => Err(Error::Usage(format!("systems takes at most a name, and got {words:?}"))),
    }
}
