//! The flags that say how kernels are linked.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::OptionError;
use super::settings::{Setting, Settings};

#[derive(Clone, Debug)]
pub struct Linking {
    /// Whether the kernels of all dispatches make one program.
    pub together: bool,
    /// The user's linker, in place of IREE's.
    pub linker: Option<PathBuf>,
    pub debug_symbols: bool,
    pub keep_artifacts: bool,
}

impl Linking {
    pub fn parse(settings: &Settings) -> Result<Self, OptionError> {
        Ok(Self {
            together: settings.get("link-executables").is_on(),
            linker: program(settings.get("embedded-linker-path"))?,
            debug_symbols: settings.get("debug-symbols").is_on(),
            keep_artifacts: settings.get("keep-linker-artifacts").is_on(),
        })
    }
}

/// A name with no slash is looked for on `PATH`, as a shell would.
fn program(setting: &Setting) -> Result<Option<PathBuf>, OptionError> {
    let Some(path) = setting.path() else { return Ok(None) };
    let runs =
        |path: &Path| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let found = if setting.text().contains('/') {
        runs(&path).then_some(path)
    } else {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&folders).map(|folder| folder.join(&path)).find(|path| runs(path))
    };
    // It will run in another directory.
    found
        .and_then(|path| std::path::absolute(path).ok())
        .map(Some)
        .ok_or_else(|| setting.error("there is no such program"))
}
