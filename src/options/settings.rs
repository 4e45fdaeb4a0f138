//! The text that each flag was given, and its conversion to a value.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::{FLAGS, Flag};

#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid value '{}' for --{flag}: {cause}", value.escape_debug())]
pub struct OptionError {
    flag: &'static str,
    value: String,
    cause: String,
}

pub struct Settings(Vec<Setting>);

impl Settings {
    /// Takes what was given for each of [`FLAGS`].
    pub fn new(given: impl Iterator<Item = Option<String>>) -> Self {
        Self(FLAGS.iter().zip(given).map(|(flag, given)| Setting { flag, given }).collect())
    }

    /// The setting of `--coralnpu-NAME`.
    pub fn get(&self, name: &str) -> &Setting {
        let found = self.0.iter().find(|setting| setting.flag.name.strip_prefix("coralnpu-") == Some(name));
        found.expect("the table has the flag")
    }
}

pub struct Setting {
    flag: &'static Flag,
    given: Option<String>,
}

impl Setting {
    pub fn text(&self) -> &str {
        self.given.as_deref().unwrap_or(self.flag.default)
    }

    /// Whether the user gave a value that is not empty, be it the default.
    pub fn is_given(&self) -> bool {
        self.given.as_ref().is_some_and(|text| !text.is_empty())
    }

    /// Whether the user gave a value that is neither empty nor the default.
    pub fn is_changed(&self) -> bool {
        self.is_given() && self.text() != self.flag.default
    }

    /// Whether the user gave any value, be it empty.
    pub fn is_present(&self) -> bool {
        self.given.is_some()
    }

    pub fn error(&self, cause: impl ToString) -> OptionError {
        OptionError { flag: self.flag.name, value: self.text().to_owned(), cause: cause.to_string() }
    }

    pub fn is_on(&self) -> bool {
        self.text() == "true"
    }

    pub fn path(&self) -> Option<PathBuf> {
        (!self.text().is_empty()).then(|| self.text().into())
    }

    /// A decimal or `0x` number that fits LLVM's `int`.
    pub fn count(&self) -> Result<u32, OptionError> {
        let text = self.text().trim();
        let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i32::from_str_radix(hex, 16));
        let count = number.ok().and_then(|number| u32::try_from(number).ok());
        count.ok_or_else(|| self.error("expected a whole number that is 0 or more"))
    }

    pub fn positive(&self) -> Result<u32, OptionError> {
        self.count()
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| self.error("expected a positive whole number"))
    }

    pub fn within(&self, range: RangeInclusive<u32>, unit: &str) -> Result<u32, OptionError> {
        let number = self.count().or_else(|_| self.positive())?;
        let cause = || format!("it must be {} to {} {unit}", range.start(), range.end());
        range.contains(&number).then_some(number).ok_or_else(|| self.error(cause()))
    }

    /// The number, unless it is the default.
    pub fn unless_default(&self, number: u32) -> Option<u32> {
        (self.flag.default.parse() != Ok(number)).then_some(number)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, OptionError> {
        choices.iter().find(|(name, _)| *name == self.text()).map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            let (last, others) = names.split_last().expect("there is a choice");
            self.error(format!("expected {} or {last}", others.join(", ")))
        })
    }
}
