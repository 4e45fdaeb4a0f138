//! Flags on their way to one of IREE's tools, which the command looks into, completes and edits.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct ToolFlags(Vec<OsString>);

impl ToolFlags {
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

    /// Whether any word starts with `prefix`.
    pub fn mentions(&self, prefix: &str) -> bool {
        self.0.iter().any(|word| word.as_bytes().starts_with(prefix.as_bytes()))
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

    /// Takes out the words that start with one of `prefixes`.
    pub fn split_off(&mut self, prefixes: &[&str]) -> Self {
        let matches =
            |word: &OsStr| prefixes.iter().any(|prefix| word.as_bytes().starts_with(prefix.as_bytes()));
        Self(self.0.extract_if(.., |word| matches(word)).collect())
    }
}

/// A flag without its value.
pub(super) fn name_of(word: &OsStr) -> Cow<'_, str> {
    String::from_utf8_lossy(word.as_bytes().split(|&byte| byte == b'=').next().unwrap_or_default())
}

/// `prefix` followed by `value`, as one word.
pub fn joined(prefix: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsString {
    let mut word = prefix.as_ref().to_owned();
    word.push(value);
    word
}
