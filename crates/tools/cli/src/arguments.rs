//! The command line. Each command takes out the flags it knows, and hands the rest to a tool unchanged.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

use coralnpu_flags::{FLAGS, Kind};

use crate::error::{Error, Result};

/// IREE's flags for optimisation remarks.
const REMARK_FLAGS: [&str; 2] = ["remarks-filter", "remarks-output-file"];

#[derive(Clone, Debug, Default)]
pub struct Arguments(Vec<OsString>);

impl Arguments {
    pub fn new(words: Vec<OsString>) -> Self {
        Self(words)
    }

    pub fn words(&self) -> &[OsString] {
        &self.0
    }

    pub fn extend(&mut self, words: impl IntoIterator<Item = impl Into<OsString>>) {
        self.0.extend(words.into_iter().map(Into::into));
    }

    /// Adds `--flag=value`, unless that flag is there already.
    pub fn default_to(&mut self, flag: &str) {
        if !self.mentions(flag.split('=').next().unwrap_or(flag)) {
            self.0.push(flag.into());
        }
    }

    /// Puts `flag=value`, or nothing, in the place of every use of that flag.
    pub fn replace(&mut self, flag: &str, value: Option<impl AsRef<OsStr>>) -> Result<()> {
        self.values(flag)?;
        self.0.extend(value.map(|value| joined(format!("{flag}="), value)));
        Ok(())
    }

    /// Makes `--flag=value` of each `--flag value` of the plugin's or of remarks, so that no value is taken for a file.
    pub fn join_compiler_values(&mut self) {
        let valued =
            FLAGS.iter().filter(|flag| flag.kind != Kind::Bool).map(|flag| flag.name).chain(REMARK_FLAGS);
        let mut words = std::mem::take(&mut self.0).into_iter().peekable();
        while let Some(word) = words.next() {
            let name = word.to_str().and_then(|word| word.strip_prefix("--"));
            let takes_value = valued.clone().any(|flag| Some(flag) == name);
            let value =
                words.next_if(|next| takes_value && next != "-o" && !next.as_bytes().starts_with(b"--"));
            self.0.push(value.map_or_else(|| word.clone(), |value| joined(joined(&word, "="), value)));
        }
    }

    /// Whether any word starts with `prefix`.
    pub fn mentions(&self, prefix: &str) -> bool {
        self.0.iter().any(|word| word.as_bytes().starts_with(prefix.as_bytes()))
    }

    /// Takes out a flag that has no value.
    pub fn switch(&mut self, flag: &str) -> bool {
        self.0.extract_if(.., |word| word == flag).count() > 0
    }

    /// Takes out a flag that may have a value, if no value follows it.
    pub fn bare(&mut self, flag: &str) -> bool {
        let has_no_value =
            |at: usize| self.0.get(at + 1).is_none_or(|next| next.as_bytes().starts_with(b"-"));
        let found = (0..self.0.len()).find(|&at| self.0[at] == flag && has_no_value(at));
        found.map(|at| self.0.remove(at)).is_some()
    }

    /// Takes out each `flag=value` and `flag value`.
    pub fn values(&mut self, flag: &str) -> Result<Vec<OsString>> {
        let mut values = Vec::new();
        let mut words = std::mem::take(&mut self.0).into_iter();
        while let Some(word) = words.next() {
            match word.as_bytes().strip_prefix(flag.as_bytes()) {
                Some([]) => {
                    let value = words.next().filter(|value| !value.as_bytes().starts_with(b"--"));
                    values.push(value.ok_or_else(|| Error::Usage(format!("{flag} needs a value")))?);
                }
                Some([b'=', value @ ..]) => values.push(OsStr::from_bytes(value).to_owned()),
                _ => self.0.push(word),
            }
        }
        Ok(values)
    }

    /// Takes out a flag whose last value counts.
    pub fn value(&mut self, flag: &str) -> Result<Option<OsString>> {
        Ok(self.values(flag)?.pop())
    }

    /// Takes out a flag whose value is a number for which `is_valid` holds, as `expected` puts it.
    pub fn number<T: FromStr>(
        &mut self,
        flag: &str,
        expected: &str,
        is_valid: fn(&T) -> bool,
    ) -> Result<Option<T>> {
        let Some(value) = self.value(flag)? else { return Ok(None) };
        let number = value.to_str().and_then(|text| text.parse().ok()).filter(is_valid);
        number.map(Some).ok_or_else(|| unknown_value(flag, &value, expected))
    }

    /// Takes out a flag whose value names one of `choices`. The first is the default.
    pub fn choice<T: Copy>(&mut self, flag: &str, choices: &[(&str, T)]) -> Result<T> {
        Ok(self.optional_choice(flag, choices)?.unwrap_or(choices[0].1))
    }

    /// The same with no default.
    pub fn optional_choice<T: Copy>(&mut self, flag: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.value(flag)? else { return Ok(None) };
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
        let chosen = choices.iter().find(|(name, _)| value == *name);
        chosen.map(|&(_, choice)| Some(choice)).ok_or_else(|| unknown_value(flag, &value, &names()))
    }

    /// Takes out the words that start with one of `prefixes`.
    pub fn split_off(&mut self, prefixes: &[&str]) -> Self {
        let matches =
            |word: &OsStr| prefixes.iter().any(|prefix| word.as_bytes().starts_with(prefix.as_bytes()));
        Self(self.0.extract_if(.., |word| matches(word)).collect())
    }

    /// Takes out the words that are not flags.
    pub fn files(&mut self) -> Vec<PathBuf> {
        let files = self.0.extract_if(.., |word| word == "-" || !word.as_bytes().starts_with(b"-"));
        files.map(|file| if file == "-" { "/dev/stdin".into() } else { file.into() }).collect()
    }

    /// Takes out the one word that is not a flag.
    pub fn file(&mut self) -> Result<Option<PathBuf>> {
        let mut files = self.files().into_iter();
        match (files.next(), files.next()) {
            (Some(first), Some(second)) => Err(Error::Usage(format!(
                "expected one file, and got {first:?} and {second:?}; write a flag's value as --flag=value"
            ))),
            (file, _) => Ok(file),
        }
    }
}

pub fn unknown_value(flag: &str, value: impl AsRef<OsStr>, expected: &str) -> Error {
    Error::Usage(format!("{flag}: unknown value {:?}; expected {expected}", value.as_ref()))
}

/// `prefix` followed by `value`, as one word.
pub fn joined(prefix: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsString {
    let mut word = prefix.as_ref().to_owned();
    word.push(value);
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(line: &str) -> Arguments {
        Arguments::new(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn known_flags_are_taken_and_the_rest_keep_their_order() {
        let mut line = arguments("--b --output - --output_max=3 m.mlir --output=@y=1 --layers --a");
        assert_eq!(line.values("--output").unwrap(), ["-", "@y=1"]);
        assert!(line.switch("--layers"));
        assert_eq!(line.file().unwrap(), Some("m.mlir".into()));
        assert_eq!(line.words(), ["--b", "--output_max=3", "--a"]);
    }

    #[test]
    fn only_a_flag_that_takes_a_value_takes_the_next_word() {
        let mut line = arguments("--coralnpu-stack-size-kb -8 --coralnpu-debug m.mlir --remarks-filter -o x");
        line.join_compiler_values();
        assert_eq!(
            line.words(),
            arguments("--coralnpu-stack-size-kb=-8 --coralnpu-debug m.mlir --remarks-filter -o x").words()
        );
    }

    #[test]
    fn a_missing_value_and_a_second_file_are_errors() {
        assert!(arguments("m.mlir -o").value("-o").is_err());
        assert!(arguments("-o --layers").value("-o").is_err());
        assert!(arguments("a b").file().is_err());
    }
}
