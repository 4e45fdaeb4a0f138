//! The run-time settings: each is a flag of the command and a variable of the runtime library.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;

use coralnpu_target::{Board, DEFAULT_EXTERNAL_LATENCY};

use crate::Simulator;

/// A kernel that retires this many instructions is taken to be a runaway.
pub const DEFAULT_INSTRUCTION_LIMIT: u64 = 4_000_000_000;

/// The two spellings of a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub flag: &'static str,
    pub variable: &'static str,
}

pub const SIMULATOR: Key = Key { flag: "--simulator", variable: "CORALNPU_SIMULATOR" };
pub const SYSTEM: Key = Key { flag: "--system", variable: "CORALNPU_SYSTEM" };
pub const STATS_FORMAT: Key = Key { flag: "--coralnpu_stats_format", variable: "CORALNPU_STATS_FORMAT" };
pub const STATS_FILE: Key = Key { flag: "--coralnpu_stats_file", variable: "CORALNPU_STATS_FILE" };
pub const STATS_COLLECT: Key = Key { flag: "--coralnpu_stats_collect", variable: "CORALNPU_STATS_COLLECT" };
pub const MEMORY_LATENCY: Key =
    Key { flag: "--coralnpu_memory_latency", variable: "CORALNPU_MEMORY_LATENCY" };
pub const INSTRUCTION_LIMIT: Key =
    Key { flag: "--coralnpu_instruction_limit", variable: "CORALNPU_INSTRUCTION_LIMIT" };

pub const KEYS: [Key; 7] =
    [SIMULATOR, SYSTEM, STATS_FORMAT, STATS_FILE, STATS_COLLECT, MEMORY_LATENCY, INSTRUCTION_LIMIT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    None,
    Pretty,
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub simulator: Simulator,
    /// The name or the file of the system to run on. Empty for the one that a module was compiled for.
    pub system: OsString,
    pub format: Format,
    /// Empty for standard error, `-` for standard output, or a file to append to.
    pub file: OsString,
    pub collect_stack: bool,
    pub collect_dma: bool,
    /// Replaces the latency of each of the system's memories.
    pub memory_latency: Option<u32>,
    pub instruction_limit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{name}: unknown value {value:?}; expected {expected}")]
    Invalid { name: &'static str, value: String, expected: String },
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            simulator: Simulator::Builtin,
            system: OsString::new(),
            format: Format::None,
            file: OsString::new(),
            collect_stack: false,
            collect_dma: false,
            memory_latency: None,
            instruction_limit: DEFAULT_INSTRUCTION_LIMIT,
        }
    }
}

impl Settings {
    /// Applies `flags`. As in Google's runtime, a variable wins wherever that leaves the default value.
    pub fn resolve(
        flags: &[(Key, OsString)],
        variable: impl Fn(&'static str) -> Option<OsString>,
    ) -> Result<Self, Error> {
        let mut settings = Self::default();
        for key in KEYS {
            let before = settings.clone();
            if let Some((_, value)) = flags.iter().rfind(|(flag, _)| *flag == key) {
                settings.set(key, key.flag, value)?;
            }
            // `mpact` is the default of Google's runtime.
            let is_default = settings == before
                || key == SIMULATOR && settings.simulator == Simulator::Mpact
                || key == MEMORY_LATENCY && settings.memory_latency == Some(DEFAULT_EXTERNAL_LATENCY);
            if is_default && let Some(value) = variable(key.variable) {
                settings.set(key, key.variable, &value)?;
            }
        }
        Ok(settings)
    }

    /// The variables from which `resolve` gives these settings again.
    pub fn variables(&self) -> [(&'static str, OsString); KEYS.len()] {
        let format = match self.format {
            Format::None => "none",
            Format::Pretty => "pretty",
            Format::Json => "json",
        };
        let collected = [self.collect_stack.then_some("stack"), self.collect_dma.then_some("dma")];
        [
            (SIMULATOR.variable, self.simulator.name().into()),
            (SYSTEM.variable, self.system.clone()),
            (STATS_FORMAT.variable, format.into()),
            (STATS_FILE.variable, self.file.clone()),
            (STATS_COLLECT.variable, collected.into_iter().flatten().collect::<Vec<_>>().join(",").into()),
            (
                MEMORY_LATENCY.variable,
                self.memory_latency.map(|it| it.to_string()).unwrap_or_default().into(),
            ),
            (INSTRUCTION_LIMIT.variable, self.instruction_limit.to_string().into()),
        ]
    }

    fn set(&mut self, key: Key, name: &'static str, raw: &OsStr) -> Result<(), Error> {
        let text = raw.to_string_lossy();
        let value = text.trim();
        let invalid =
            |expected: &str| Error::Invalid { name, value: value.into(), expected: expected.into() };
        match (key, value) {
            (_, "") => {}
            (SIMULATOR, _) => {
                self.simulator = Simulator::from_name(value).ok_or_else(|| invalid(Simulator::NAMES))?;
            }
            (SYSTEM, _) => self.system = raw.to_owned(),
            (STATS_FORMAT, "none") => self.format = Format::None,
            (STATS_FORMAT, "pretty") => self.format = Format::Pretty,
            (STATS_FORMAT, "json") => self.format = Format::Json,
            (STATS_FORMAT, _) => return Err(invalid("none, pretty or json")),
            (STATS_FILE, _) => self.file = raw.to_owned(),
            (STATS_COLLECT, _) => {
                for item in value.split(',') {
                    match item.trim() {
                        "stack" => self.collect_stack = true,
                        "dma" => self.collect_dma = true,
                        _ => return Err(invalid("stack, dma or stack,dma")),
                    }
                }
            }
            (MEMORY_LATENCY, _) => {
                let (least, most) = Board::LATENCIES.into_inner();
                let expected = || invalid(&format!("a number of cycles from {least} to {most}"));
                self.memory_latency = Some(number(value, least, most).ok_or_else(expected)?);
            }
            _ => {
                self.instruction_limit =
                    number(value, 1, u64::MAX).ok_or_else(|| invalid("a positive number of instructions"))?;
            }
        }
        Ok(())
    }
}

/// Where tools that are installed or built on first use are kept.
pub fn cache_folder() -> Option<PathBuf> {
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("coralnpu"))
}

fn number<T: FromStr + PartialOrd>(text: &str, least: T, most: T) -> Option<T> {
    text.parse().ok().filter(|value| (least..=most).contains(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(flags: &[(Key, &str)], variables: &[(Key, &str)]) -> Result<Settings, Error> {
        let flags: Vec<_> = flags.iter().map(|&(key, value)| (key, value.into())).collect();
        Settings::resolve(&flags, |name| {
            variables.iter().find(|it| it.0.variable == name).map(|it| it.1.into())
        })
    }

    #[test]
    fn a_variable_wins_only_over_a_default_value() {
        let format = |flag| resolve(&[(STATS_FORMAT, flag)], &[(STATS_FORMAT, "json")]).unwrap().format;
        assert_eq!(format("pretty"), Format::Pretty);
        assert_eq!(format("none"), Format::Json);
        let simulator =
            |flag, variable| resolve(&[(SIMULATOR, flag)], &[(SIMULATOR, variable)]).unwrap().simulator;
        assert_eq!(simulator("builtin", "hw"), Simulator::Fpga);
        assert_eq!(simulator("mpact", "spike"), Simulator::Spike);
        assert_eq!(simulator("mpact", ""), Simulator::Mpact);
        assert_eq!(simulator("spike", "fpga"), Simulator::Spike);
        assert_eq!(resolve(&[], &[(STATS_FORMAT, "")]), Ok(Settings::default()));
    }

    #[test]
    fn settings_survive_the_trip_through_variables() {
        let settings = Settings {
            simulator: Simulator::Verilator,
            system: "a board.toml".into(),
            format: Format::Pretty,
            file: "a file".into(),
            collect_stack: true,
            collect_dma: true,
            memory_latency: Some(100),
            instruction_limit: 7,
        };
        let variables = settings.variables();
        let read = |name| variables.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        assert_eq!(Settings::resolve(&[], read), Ok(settings));
    }

    #[test]
    fn an_error_names_the_spelling_that_was_used() {
        let flag = resolve(&[(MEMORY_LATENCY, "-1")], &[]).unwrap_err().to_string();
        assert!(flag.starts_with("--coralnpu_memory_latency: unknown value \"-1\""), "{flag}");
        let variable = resolve(&[], &[(STATS_COLLECT, "stack,heap")]).unwrap_err().to_string();
        assert!(variable.starts_with("CORALNPU_STATS_COLLECT: "), "{variable}");
    }
}
