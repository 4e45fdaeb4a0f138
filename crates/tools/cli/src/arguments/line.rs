//! The words after a command's name, sorted into its own flags, its files and the flags of IREE's tools.
//!
//! clap cannot pass on flags that it does not know, and IREE has hundreds, which change with its version. So the
//! command's declaration first says which words are its own, and clap sees only those.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use clap::{Arg, Args, Command, FromArgMatches};
use coralnpu_flags::{FLAGS, Kind};

use super::misuse::nearest;
use super::tool_flags::name_of;
use super::{ToolFlags, joined, misuse};
use crate::error::{Error, Result};

/// IREE's flags for optimisation remarks.
const REMARK_FLAGS: [&str; 2] = ["--remarks-filter", "--remarks-output-file"];

/// What a command hands to a tool, of the words that it does not declare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passes {
    Nothing,
    FlagsStarting(&'static [&'static str]),
    Flags,
    /// Files and `--help` too.
    Everything,
}

pub struct Line {
    declaration: Command,
    passes: Passes,
    files: Vec<OsString>,
    /// The flags that the command declares, each as one word with its value.
    pub own: ToolFlags,
    /// Those that it does not.
    pub others: ToolFlags,
}

impl Line {
    pub fn new(mut declaration: Command, passes: Passes, words: Vec<OsString>) -> Self {
        declaration.build();
        let (mut own, mut others, mut files) = (Vec::new(), Vec::new(), Vec::new());
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            let declared = declaration.get_arguments().find(|flag| is_spelling_of(flag, &word));
            let is_value = |next: &OsString| match declared {
                _ if next.as_bytes().starts_with(b"--") => false,
                Some(flag) => takes_as_value(flag, &word, next),
                None => next != "-o" && compiler_needs_value(&word),
            };
            let whole = match words.next_if(is_value) {
                Some(value) => joined(joined(&word, "="), value),
                None => word,
            };
            match whole.as_bytes() {
                _ if declared.is_some() => own.push(whole),
                _ if passes == Passes::Everything => others.push(whole),
                b"--" => files.extend(&mut words),
                [b'-', _, ..] => others.push(whole),
                _ => files.push(whole),
            }
        }
        Self { declaration, passes, files, own: ToolFlags::new(own), others: ToolFlags::new(others) }
    }

    /// The command's help, if the line asks for that.
    pub fn help(&self) -> Option<String> {
        let asks = self.own.words().iter().any(|word| word == "--help" || word == "-h");
        asks.then(|| self.declaration.clone().render_help().to_string())
    }

    /// The command's flags and files. It fails if there is a flag that the command neither has nor passes on.
    pub fn parse<T: FromArgMatches>(&self) -> Result<T> {
        let name = self.declaration.get_name();
        let mut refused = self.others.clone();
        match self.passes {
            Passes::Nothing => {}
            Passes::FlagsStarting(prefixes) => _ = refused.split_off(prefixes),
            Passes::Flags | Passes::Everything => refused = ToolFlags::default(),
        }
        if let Some(flag) = refused.words().first() {
            return Err(Error::Usage(format!("{name} does not take {}", flag.display())));
        }
        let words = [&[name.into()], self.own.words(), &["--".into()], &self.files].concat();
        let matches = self.declaration.clone().try_get_matches_from(words);
        matches.and_then(|it| T::from_arg_matches(&it)).map_err(|error| misuse(&self.declaration, &error))
    }

    /// The first flag that is not one of `names`, for a use of the command that takes only those.
    pub fn first_flag_outside(&self, names: &[String]) -> Option<&OsString> {
        let is_named = |flag: &&Arg| names.iter().any(|name| name.strip_prefix("--") == flag.get_long());
        let named = || self.declaration.get_arguments().filter(is_named);
        self.own.words().iter().find(|word| !named().any(|flag| is_spelling_of(flag, word)))
    }

    /// Adds the flag that may have been meant, if `error` can be due to a mistyped one.
    ///
    /// Only IREE knows that it lacks a flag, so this waits for a failure and never refuses one itself.
    pub fn with_suggestion(&self, mut error: Error) -> Error {
        let is_misuse = matches!(error, Error::Usage(_));
        let (Error::Usage(cause) | Error::Tool(cause) | Error::File { cause, .. }) = &mut error else {
            return error;
        };
        let mut known = long_names(&self.declaration);
        if self.passes != Passes::Nothing {
            known.extend(FLAGS.iter().map(|flag| format!("--{}", flag.name)));
        }
        let given = self.others.words().iter().map(|word| name_of(word));
        let mut suspects = given.filter(|name| is_misuse || cause.contains(name.trim_start_matches('-')));
        if let Some(meant) = suspects.find_map(|name| nearest(&name, &known)) {
            *cause = format!("{}; did you mean {meant}?", cause.trim_end_matches('.'));
        }
        error
    }
}

/// The long flags of a group.
pub fn flags_of<T: Args>() -> Vec<String> {
    long_names(&T::augment_args(Command::new("group")))
}

/// The plugin's flags, as a shell should offer them.
pub fn plugin_flags() -> impl Iterator<Item = Arg> {
    FLAGS.iter().map(|flag| {
        let action = if flag.kind == Kind::Bool { clap::ArgAction::SetTrue } else { clap::ArgAction::Set };
        Arg::new(flag.name).long(flag.name).help(flag.description()).action(action)
    })
}

fn long_names(command: &Command) -> Vec<String> {
    command.get_arguments().filter_map(Arg::get_long).map(|long| format!("--{long}")).collect()
}

/// A short flag has only a digit attached, as in `-O2`: LLVM takes its long flags with one dash too.
fn is_spelling_of(flag: &Arg, word: &OsStr) -> bool {
    match name_of(word).as_bytes() {
        [b'-', b'-', name @ ..] => flag.get_long().is_some_and(|long| long.as_bytes() == name),
        [b'-', letter] | [b'-', letter, b'0'..=b'9'] => flag.get_short() == Some(char::from(*letter)),
        _ => false,
    }
}

/// Whether `next` is the value of `word`, which spells `flag`. It may start with a dash, as in `--range -1,1`.
fn takes_as_value(flag: &Arg, word: &OsStr, next: &OsStr) -> bool {
    let counts = flag.get_num_args().unwrap_or_default();
    let is_bare = !word.as_bytes().contains(&b'=') && (word.len() == 2 || word.as_bytes().starts_with(b"--"));
    is_bare && counts.takes_values() && (counts.min_values() > 0 || !next.as_bytes().starts_with(b"-"))
}

/// Whether it is a flag of the plugin's, or of remarks, whose value would otherwise be taken for a file.
fn compiler_needs_value(word: &OsStr) -> bool {
    let name = word.to_str().and_then(|word| word.strip_prefix("--"));
    REMARK_FLAGS.iter().any(|flag| word == *flag)
        || FLAGS.iter().any(|flag| flag.kind != Kind::Bool && Some(flag.name) == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Args, Debug)]
    struct Flags {
        file: String,
        #[arg(short)]
        o: Option<String>,
        #[arg(long)]
        output: Vec<String>,
        #[arg(long)]
        labels: Option<Option<String>>,
        #[arg(long)]
        layers: bool,
    }

    fn line(passes: Passes, words: &str) -> Line {
        let words = words.split(' ').map(OsString::from).collect();
        Line::new(Flags::augment_args(Command::new("try")), passes, words)
    }

    #[test]
    fn declared_flags_are_parsed_and_the_rest_keep_their_order() {
        let line =
            line(Passes::Flags, "--b --output - --output_max=3 --labels -opt m --output=@y=1 --layers");
        let flags: Flags = line.parse().unwrap();
        assert_eq!(flags.output, ["-", "@y=1"]);
        assert_eq!((&*flags.file, flags.o, flags.labels, flags.layers), ("m", None, Some(None), true));
        assert_eq!(line.others.words(), ["--b", "--output_max=3", "-opt"]);
    }

    #[test]
    fn only_a_flag_that_takes_a_value_takes_the_next_word() {
        let line =
            line(Passes::Flags, "--coralnpu-stack-size-kb -8 --coralnpu-debug m --remarks-filter -o x");
        assert_eq!(
            line.others.words(),
            ["--coralnpu-stack-size-kb=-8", "--coralnpu-debug", "--remarks-filter"]
        );
        assert_eq!(line.own.words(), ["-o=x"]);
    }

    #[test]
    fn each_misuse_names_its_word() {
        for (words, start) in [
            ("m -o", "-o needs a value"),
            ("-o --iree-x m", "-o needs a value"),
            ("m --layers=1", "--layers takes no value"),
            ("--layers", "try needs a file"),
            ("a b", "\"b\" is a word too many"),
            ("m --layer", "try does not take --layer; did you mean --layers?"),
            ("m --frobnicate", "try does not take --frobnicate ("),
        ] {
            let line = line(Passes::FlagsStarting(&["--iree-"]), words);
            let message = line.with_suggestion(line.parse::<Flags>().unwrap_err()).to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
