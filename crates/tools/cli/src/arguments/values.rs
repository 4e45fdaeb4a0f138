//! Parsers of flags' values. The error of each says what was expected.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};

use crate::error::Error;

/// How a command prints its answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Style {
    #[default]
    Text,
    Json,
}

/// A number for which `is_valid` holds, as `expected` puts it.
pub fn number<T: FromStr + Clone + Send + Sync + 'static>(
    expected: &'static str,
    is_valid: fn(&T) -> bool,
) -> impl TypedValueParser<Value = T> {
    move |text: &str| text.parse().ok().filter(is_valid).ok_or(expected)
}

/// The name of one of `choices`.
pub fn choice<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.map(|(name, _)| name))
        .map(move |given| choices.iter().find(|(name, _)| *name == given).expect("clap has checked it").1)
}

/// A file to read, which is standard input for `-`.
pub fn input_file() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(|file| if file == "-" { "/dev/stdin".into() } else { file.into() })
}

pub fn unknown_value(flag: &str, value: impl AsRef<OsStr>, expected: &str) -> Error {
    Error::Usage(format!("{flag}: unknown value {:?}; expected {expected}", value.as_ref()))
}
