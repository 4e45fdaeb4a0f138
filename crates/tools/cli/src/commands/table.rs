//! The list of commands, from which clap makes the help and the completions.

use std::ffi::OsString;

use clap::Arg;

use crate::arguments::{Line, Passes, misuse};
use crate::error::Result;
use crate::process::print_out;
use crate::runner::flags::expand_flagfiles;

pub struct Command {
    pub name: &'static str,
    /// Its line in the overview.
    pub summary: &'static str,
    /// Adds its flags and the text of its help: the `augment_args` of what `run` parses.
    pub declare: fn(clap::Command) -> clap::Command,
    pub passes: Passes,
    pub run: fn(&Line) -> Result<()>,
}

/// In the order of the overview.
pub static COMMANDS: &[Command] = &[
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
    super::completions::COMMAND,
];

const EPILOGUE: &str = "\
Example:
  coralnpu run model.tflite --input=@x.npy --output=@y.npy --layers

`coralnpu COMMAND --help` lists a command's flags.
IREE is the one in CORALNPU_IREE_BIN, else a matching one on PATH, else it is installed on first use.";

const HELP_COLUMNS: usize = 120;

impl Command {
    fn declaration(&self) -> clap::Command {
        // The help then spells values as the manual does. `Line` has joined any that came as a word of its own.
        let with_equals = |flag: Arg| {
            let is_long = flag.get_long().is_some() && flag.get_short().is_none();
            let has_value = flag.get_action().takes_values();
            flag.require_equals(is_long && has_value)
        };
        (self.declare)(clap::Command::new(self.name))
            .bin_name(format!("coralnpu {}", self.name))
            .mut_args(with_equals)
            .args_override_self(true)
            .disable_help_flag(self.passes == Passes::Everything)
            .long_about(None)
            .max_term_width(HELP_COLUMNS)
    }
}

/// The whole command.
pub fn overview() -> clap::Command {
    clap::Command::new("coralnpu")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Compiles models for the Coral NPU with stock IREE, and runs them on a simulator.")
        .after_help(EPILOGUE)
        .subcommands(COMMANDS.iter().map(|command| command.declaration().about(command.summary)))
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .max_term_width(HELP_COLUMNS)
}

/// Runs the command that the first word names, or prints help.
pub fn run(mut words: Vec<OsString>) -> Result<()> {
    if words.first().is_some_and(|word| word == "help") {
        words.remove(0);
        words.push("--help".into());
    }
    let Some(command) = COMMANDS.iter().find(|it| words.first().is_some_and(|word| word == it.name)) else {
        let first = ["coralnpu".into()].into_iter().chain(words.into_iter().take(1));
        let error = overview().try_get_matches_from(first).expect_err("it names no command");
        return if error.use_stderr() {
            Err(misuse(&overview(), &error))
        } else {
            print_out(error.to_string())
        };
    };
    words.remove(0);
    // A flag file of `iree-run-module` may hold flags that `run` has to see.
    if command.name == super::run::COMMAND.name {
        words = expand_flagfiles(&words)?;
    }
    let line = Line::new(command.declaration(), command.passes, words);
    match line.help() {
        Some(help) => print_out(help),
        None => (command.run)(&line).map_err(|error| line.with_suggestion(error)),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_two_groups_of_a_command_declare_one_name() {
        overview().debug_assert();
        // clap checks nothing in a release build.
        for command in overview().get_subcommands() {
            let (mut ids, mut longs) = (HashSet::new(), HashSet::new());
            for flag in command.get_arguments() {
                let is_new = ids.insert(flag.get_id()) && flag.get_long().is_none_or(|it| longs.insert(it));
                assert!(is_new, "{}: {}", command.get_name(), flag.get_id());
            }
        }
    }
}
