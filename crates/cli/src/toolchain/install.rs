//! Installs pinned wheels on first use, each set into a virtual environment in the user's cache.

use std::fmt::Write;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use coralnpu_stats::settings::cache_folder;

use super::{PYTHON, Package};
use crate::error::{AtPath, Error, Result};
use crate::process::{Finished, capture, with_progress};
use crate::scratch::Scratch;

/// Marks an installation that ran to its end. It lists the pins, and then each file as `BYTES<tab>PATH`.
const COMPLETE: &str = "complete";

/// Folders whose loss does no harm.
const UNLISTED: [&str; 3] = ["__pycache__", "pip", "setuptools"];

/// What pip prints when it cannot reach its index.
const OFFLINE: [&str; 2] = ["Retrying (Retry(", "Max retries exceeded"];

/// The `bin` folder of the package's environment. Whoever takes the lock second finds it complete.
pub fn find_or_make(package: &Package) -> Result<PathBuf> {
    let (name, version) = package.name_and_version();
    let title = format!("{name} {version}");
    let failed = |cause: String| Error::Install { package: title.clone(), cause };
    let cache = cache_folder().ok_or_else(|| failed("neither XDG_CACHE_HOME nor HOME is set".into()))?;
    let folder = cache.join(format!("{name}-{version}"));
    if !is_whole(package, &folder) {
        let lock = fs::create_dir_all(&cache)
            .and_then(|()| File::create(cache.join(format!("{name}-{version}.lock"))));
        let lock = lock
            .at(&cache)
            .map_err(|cause| failed(format!("{cause}; XDG_CACHE_HOME chooses another folder")))?;
        with_progress(&format!("Waiting for another installation of {title}"), || lock.lock()).at(&cache)?;
        if !is_whole(package, &folder) {
            install(package, &title, folder.clone()).map_err(|cause| failed(cause.to_string()))?;
        }
    }
    Ok(folder.join("bin"))
}

/// Whether an installation has ended and is as it was then: cleaners of caches remove single files.
fn is_whole(package: &Package, folder: &Path) -> bool {
    let Ok(list) = fs::read_to_string(folder.join(COMPLETE)) else { return false };
    let is_there = |(bytes, path): (&str, &str)| {
        fs::symlink_metadata(folder.join(path)).is_ok_and(|file| bytes.parse() == Ok(file.len()))
    };
    // The interpreter is a link, which an upgrade of Python can break.
    package.tools.iter().chain(&[PYTHON]).all(|tool| folder.join("bin").join(tool).exists())
        && package.pins().all(|pin| list.lines().any(|line| line == pin))
        && list.lines().filter_map(|line| line.split_once('\t')).all(is_there)
}

/// A failure or an interruption removes the folder.
fn install(package: &Package, title: &str, folder: PathBuf) -> Result<()> {
    let unfinished = Scratch::adopt(folder);
    let folder = unfinished.path();
    let step = |command: &mut Command| {
        let finished = capture(command, &format!("Installing {title} (first use only)"), false)?;
        if finished.status.success() { Ok(()) } else { Err(Error::Tool(cause(&finished, folder))) }
    };
    step(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
    let pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"];
    step(Command::new(folder.join("bin").join(PYTHON)).args(pip).args(package.pins()))?;

    let mut list: String = package.pins().flat_map(|pin| [pin, "\n"]).collect();
    list_files(folder, Path::new(""), &mut list).at(folder)?;
    let draft = folder.join(COMPLETE).with_extension("draft");
    fs::write(&draft, list).and_then(|()| fs::rename(&draft, folder.join(COMPLETE))).at(folder)?;
    unfinished.keep();
    Ok(())
}

fn list_files(root: &Path, folder: &Path, list: &mut String) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
        if !metadata.is_dir() {
            _ = writeln!(list, "{}\t{}", metadata.len(), path.display());
        } else if !UNLISTED.iter().any(|name| path.ends_with(name)) {
            list_files(root, &path, list)?;
        }
    }
    Ok(())
}

fn cause(finished: &Finished, folder: &Path) -> String {
    // These tools bury a full disk in a traceback, or do not tell of it.
    if let Err(error) =
        fs::create_dir_all(folder).and_then(|()| fs::write(folder.join("room"), [0; 4096])).at(folder)
    {
        return format!("{error}; XDG_CACHE_HOME chooses another folder");
    }
    if OFFLINE.iter().any(|sign| finished.stderr.contains(sign)) {
        return "pip cannot reach its index. Connect once, or put the wheels into a folder and set PIP_NO_INDEX=1 and \
                PIP_FIND_LINKS=FOLDER"
            .into();
    }
    // pip ends with its cause on standard error, and venv starts with its own on standard output.
    let last = finished.stderr.lines().rfind(|line| !line.is_empty() && !line.starts_with("[notice]"));
    let stdout = String::from_utf8_lossy(&finished.stdout);
    last.or(stdout.split("\n\n").next()).filter(|it| !it.is_empty()).map_or(finished.ending(), str::to_owned)
}
