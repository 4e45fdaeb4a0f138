//! `coralnpu completions`: a script with which a shell completes commands, flags and their values.

use clap::Args;
use clap_complete::Shell;

use super::Command;
use super::table::{COMMANDS, overview};
use crate::arguments::{Line, Passes, choice, plugin_flags};
use crate::error::Result;
use crate::process::print_out;

pub const COMMAND: Command = Command {
    name: "completions",
    summary: "Print the completion script of a shell",
    declare: Flags::augment_args,
    passes: Passes::Nothing,
    run,
};

#[derive(Args)]
#[command(
    about = "Prints a script with which a shell completes commands, flags and their values.",
    after_help = "\
Load it from the shell's start-up file:
  bash:  source <(coralnpu completions bash)
  zsh:   source <(coralnpu completions zsh)
  fish:  coralnpu completions fish | source"
)]
struct Flags {
    #[arg(value_parser = choice([("bash", Shell::Bash), ("zsh", Shell::Zsh), ("fish", Shell::Fish)]))]
    shell: Shell,
}

fn run(line: &Line) -> Result<()> {
    let Flags { shell } = line.parse()?;
    let compiling = COMMANDS.iter().filter(|command| command.passes != Passes::Nothing);
    let mut all =
        compiling.fold(overview(), |all, it| all.mut_subcommand(it.name, |own| own.args(plugin_flags())));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut all, "coralnpu", &mut script);
    print_out(script)
}
