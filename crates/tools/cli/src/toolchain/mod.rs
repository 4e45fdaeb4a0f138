//! Finds IREE, the importer and our own libraries.

mod install;

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use crate::arguments::joined;
use crate::error::{AtPath, Error, Result};

const IREE_VARIABLE: &str = "CORALNPU_IREE_BIN";

/// Set for a program that is asked its version, in case it is one of our launchers.
pub const PROBE_VARIABLE: &str = "CORALNPU_PROBING_IREE";

const PYTHON: &str = "python";

/// Wheels that are installed together.
pub struct Package {
    /// A requirements file. Its first pin is the wheel that holds the first tool.
    pins: &'static str,
    tools: &'static [&'static str],
}

pub const IREE: Package = Package {
    pins: include_str!("../../../../../third_party/iree.txt"),
    tools: &["iree-compile", "iree-opt", "iree-run-module"],
};

/// A folder that holds a package's tools.
pub struct Tools {
    pub bin: PathBuf,
}

impl Tools {
    /// The IREE in `CORALNPU_IREE_BIN`, else a matching one in our own Python environment or on `PATH`, else
    /// the pinned wheels.
    pub fn iree() -> Result<Self> {
        let Some(chosen) = chosen_iree() else { return IREE.find_or_install(own_environment().as_deref()) };
        if IREE.is_in(&chosen) {
            return Ok(Self { bin: path::absolute(&chosen).at(&chosen)? });
        }
        let (version, tools) = (IREE.version(), IREE.tools.join(", "));
        let cause =
            format!("{IREE_VARIABLE} must hold IREE {version}'s {tools}; unset it to have them installed");
        Err(Error::file(chosen, cause))
    }

    /// Starts the native program behind a wheel's Python wrapper, which would add a tenth of a second.
    pub fn command(&self, tool: &str) -> Command {
        let folders = ["iree/compiler/_mlir_libs", "iree/_runtime_libs"];
        let native =
            folders.iter().find_map(|folder| in_site_packages(&self.bin, &format!("{folder}/{tool}")));
        Command::new(native.unwrap_or_else(|| self.bin.join(tool)))
    }
}

/// One of our libraries: beside the command in a build, or in `../lib` once it is installed.
pub fn library(file: &str) -> Result<PathBuf> {
    let command = env::current_exe().at("the coralnpu command")?;
    let beside = command.with_file_name(file);
    let installed = command.parent().map(|bin| bin.with_file_name("lib").join(file));
    let cause = "not found, nor in ../lib; `cargo build --release` leaves it beside the command";
    [beside.clone()]
        .into_iter()
        .chain(installed)
        .find(|path| path.is_file())
        .ok_or_else(|| Error::file(beside, cause))
}

/// The flag that loads the plugin at `chosen`, or else our own, for which its bare name also stands.
pub fn load_plugin_flag(chosen: Option<&OsString>) -> Result<OsString> {
    let plugin = match chosen.map(PathBuf::from) {
        Some(path) if path.as_os_str() == PLUGIN && !path.exists() => library(PLUGIN)?,
        Some(path) => path.metadata().and_then(|_| path::absolute(&path)).at(&path)?,
        None => library(PLUGIN)?,
    };
    Ok(joined("--iree-load-plugin=", plugin))
}

pub const PLUGIN: &str = "libcoralnpu.so";
pub const RUNTIME: &str = "libcoralnpu_runtime.so";

impl Package {
    /// Wheels that have no tool, and are used from Python.
    pub const fn libraries(pins: &'static str) -> Self {
        Self { pins, tools: &[PYTHON] }
    }

    /// An interpreter that has the libraries: IREE's, else one on `PATH`, else one that is installed for them.
    pub fn python(&self, iree: &Tools) -> Result<Command> {
        Ok(self.find_or_install(Some(&iree.bin))?.command(PYTHON))
    }

    fn pins(&self) -> impl Iterator<Item = &'static str> {
        let lines =
            self.pins.lines().flat_map(|line| if line == "-r iree.txt" { IREE.pins } else { line }.lines());
        lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
    }

    fn name_and_version(&self) -> (&'static str, &'static str) {
        self.pins()
            .next()
            .and_then(|pin| pin.split_once("=="))
            .expect("a requirements file starts with a pin")
    }

    pub fn version(&self) -> &'static str {
        self.name_and_version().1
    }

    /// Whether `bin` holds the tools at the pinned version.
    fn is_in(&self, bin: &Path) -> bool {
        let (name, version) = self.name_and_version();
        let has = |(name, version): (&str, &str)| {
            in_site_packages(bin, &format!("{}-{version}.dist-info", name.replace('-', "_"))).is_some()
        };
        if self.tools == [PYTHON] {
            return bin.join(PYTHON).is_file()
                && self.pins().all(|pin| pin.split_once("==").is_some_and(has));
        }
        let reports_version = || {
            let mut tool = Command::new(bin.join(self.tools[0]));
            let output = tool.arg("--version").env(PROBE_VARIABLE, "1").stdin(Stdio::null()).output();
            output.is_ok_and(|output| names_version(&String::from_utf8_lossy(&output.stdout), version))
        };
        self.tools.iter().all(|tool| bin.join(tool).is_file()) && (has((name, version)) || reports_version())
    }

    fn find_or_install(&self, first_choice: Option<&Path>) -> Result<Tools> {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut folders = first_choice.map(Path::to_owned).into_iter().chain(env::split_paths(&path));
        match folders.find(|bin| bin.is_absolute() && self.is_in(bin)) {
            Some(bin) => Ok(Tools { bin }),
            None => install::find_or_make(self).map(|bin| Tools { bin }),
        }
    }
}

/// `PREFIX/bin`, if pip put this command in `PREFIX/lib/pythonX.Y/site-packages`.
fn own_environment() -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    let package = command.ancestors().find(|folder| folder.ends_with("coralnpu/_prefix"))?;
    Some(package.ancestors().nth(5)?.join("bin"))
}

fn chosen_iree() -> Option<PathBuf> {
    env::var_os(IREE_VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A file of the virtual environment whose programs are in `bin`.
fn in_site_packages(bin: &Path, file: &str) -> Option<PathBuf> {
    let root = bin.parent().filter(|root| bin.ends_with("bin") && root.join("pyvenv.cfg").exists())?;
    let pythons = fs::read_dir(root.join("lib")).ok()?.flatten();
    pythons.map(|python| python.path().join("site-packages").join(file)).find(|path| path.exists())
}

/// Whether a word of `text` is `version`, as in `3.14.0rc1`.
fn names_version(text: &str, version: &str) -> bool {
    let numbers = |word: &str| -> Vec<_> {
        word.split(|c: char| !c.is_ascii_digit()).take(3).map(|part| part.parse::<u32>().ok()).collect()
    };
    text.split_whitespace().any(|word| numbers(word) == numbers(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert!(names_version("IREE compiler version 3.14.0rc20261115 @ 5332c", IREE.version()));
        assert!(!names_version("IREE compiler version 13.14.0 or 3.14.01", "3.14.0"));
    }
}
