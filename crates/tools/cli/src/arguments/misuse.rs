//! Words clap's errors as the command's others are: in one line that starts with the flag at fault.

use std::error::Error as _;

use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::unknown_value;
use crate::error::Error;

/// `error` came from parsing the words of `command`.
pub fn misuse(command: &clap::Command, error: &clap::Error) -> Error {
    let all = |kind| match error.get(kind) {
        Some(ContextValue::String(one)) => vec![one.as_str()],
        Some(ContextValue::Strings(all)) => all.iter().map(String::as_str).collect(),
        _ => Vec::new(),
    };
    let one = |kind| all(kind).pop().unwrap_or_default();
    let (name, argument, value) =
        (command.get_name(), one(ContextKind::InvalidArg), one(ContextKind::InvalidValue));
    let flag = argument.split(['=', ' ']).next().unwrap_or_default().trim_matches(['<', '>', '[', ']']);
    let choices = all(ContextKind::ValidValue);
    let names: Vec<_> = command.get_subcommands().map(|it| it.get_name().to_owned()).collect();
    let commands = names.join(", ");
    Error::Usage(match (error.kind(), error.source()) {
        (ErrorKind::ValueValidation, Some(expected)) => {
            return unknown_value(flag, value, &expected.to_string());
        }
        (ErrorKind::InvalidValue, _) if !choices.is_empty() => {
            return unknown_value(flag, value, &choices.join(" or "));
        }
        (ErrorKind::InvalidValue | ErrorKind::NoEquals, _) => format!("{flag} needs a value"),
        (ErrorKind::TooManyValues, _) if flag.starts_with('-') => format!("{flag} takes no value"),
        (ErrorKind::MissingRequiredArgument, _) => {
            let mut missing = all(ContextKind::InvalidArg);
            missing.sort_by_key(|it| it.starts_with('-'));
            format!("{name} needs {}", missing.into_iter().map(noun).collect::<Vec<_>>().join(" and "))
        }
        (ErrorKind::MissingSubcommand, _) => format!("expected a command: {commands}"),
        (ErrorKind::InvalidSubcommand, _) => {
            let given = one(ContextKind::InvalidSubcommand);
            match nearest(given, &names) {
                None => format!("unknown command {given:?}; expected one of {commands}"),
                Some(meant) => format!("unknown command {given:?}; did you mean {meant}?"),
            }
        }
        (ErrorKind::UnknownArgument, _) if command.has_subcommands() => {
            format!("expected a command before {argument}: {commands}")
        }
        (ErrorKind::UnknownArgument, _) => {
            format!("{argument:?} is a word too many for {name}; write a flag's value as --flag=value")
        }
        _ => error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned(),
    })
}

/// `<MODEL>...` as "a model", and `-o <DIR>` as "-o DIR".
fn noun(argument: &str) -> String {
    let plain = argument.trim_end_matches("...").replace(['<', '>'], "");
    if plain.starts_with('-') { plain } else { format!("a {}", plain.to_lowercase()) }
}

/// The one of `known` that is a slip or two away from `name`, unless `name` is known itself. A looser measure, such as
/// clap's own, finds all of the plugin's flags alike.
pub(super) fn nearest<'k>(name: &str, known: &'k [String]) -> Option<&'k String> {
    let most_slips = if name.trim_start_matches('-').len() > 4 { 2 } else { 1 };
    let slips = known.iter().map(|it| (strsim::damerau_levenshtein(name, it), it));
    slips.min().filter(|(slips, _)| (1..=most_slips).contains(slips)).map(|(_, meant)| meant)
}
