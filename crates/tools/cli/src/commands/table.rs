//! The list of commands, and the help that is made from it.

use crate::arguments::Arguments;
use crate::error::{Error, Result};
use crate::process::print_out;

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    /// What `--help` prints, unless the command hands that flag to a tool.
    pub help: Option<&'static str>,
    pub run: fn(Arguments) -> Result<()>,
}

/// In the order of the overview.
static COMMANDS: &[Command] = &[
    super::compile::COMMAND,
    super::run::COMMAND,
    super::export::COMMAND,
    super::check::COMMAND,
    super::verify::COMMAND,
    super::eval::COMMAND,
    super::report::COMMAND,
    super::prepare::COMMAND,
    super::systems::COMMAND,
    super::ktir::COMMAND,
    // IREE's tools and the installation:
    super::opt::COMMAND,
    super::list_ops::COMMAND,
    super::check_gen::COMMAND,
    super::env::COMMAND,
];

pub fn overview() -> String {
    let rows: String = COMMANDS.iter().map(|it| format!("  {:<11}{}\n", it.name, it.summary)).collect();
    include_str!("../help/overview.txt").replace("{commands}", &rows)
}

/// Runs the command called `name`, or prints its help.
pub fn run(name: &str, mut arguments: Arguments) -> Result<()> {
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        let names = COMMANDS.iter().map(|command| command.name).collect::<Vec<_>>().join(", ");
        return Err(Error::Usage(match name {
            "" => format!("expected a command: {names}"),
            _ => format!("unknown command {name:?}; expected one of {names}"),
        }));
    };
    arguments.join_compiler_values();
    match command.help {
        Some(help) if arguments.switch("--help") || arguments.switch("-h") => print_out(help),
        _ => crate::system::respell(&mut arguments).and_then(|()| (command.run)(arguments)),
    }
}
