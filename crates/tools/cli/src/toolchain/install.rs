//! Installs pinned wheels on first use, each set into a virtual environment in the user's cache.

use std::fmt::Write;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use coralnpu_stats::settings::cache_folder;

use super::{PYTHON, Package};
use crate::arguments::joined;
use crate::error::{AtPath, Error, Result};
use crate::process::{Finished, capture, print_err, with_progress};
use crate::scratch::{Scratch, check_room};

/// Marks an installation that ran to its end. It lists the pins, and then each file as `BYTES<tab>PATH`.
const COMPLETE: &str = "complete";

/// Folders whose loss does no harm.
const UNLISTED: [&str; 3] = ["__pycache__", "pip", "setuptools"];

const REMEDY: &str = "XDG_CACHE_HOME chooses another folder";

/// What pip prints when it cannot reach its index.
const OFFLINE: [&str; 2] = ["Retrying (Retry(", "Max retries exceeded"];

/// The installations that this run has accepted. A check visits thousands of files, and a command asks many times.
static ACCEPTED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
enum State {
    /// Or never finished, or without a tool.
    Absent,
    /// A file is lost or cut short. Cleaners of caches remove single files.
    Damaged,
    Whole,
}

struct Installation<'a> {
    package: &'a Package,
    /// As in `onnx 1.24.0`.
    title: String,
    cache: PathBuf,
    folder: PathBuf,
}

/// The `bin` folder of the package's environment.
pub fn find_or_make(package: &Package) -> Result<PathBuf> {
    let (name, version) = package.name_and_version();
    let title = format!("{name} {version}");
    let failed = |cause: String| Error::Install { package: title.clone(), cause };
    let cache = cache_folder().ok_or_else(|| failed("neither XDG_CACHE_HOME nor HOME is set".into()))?;
    let folder = cache.join(format!("{name}-{version}"));
    let (bin, mut accepted) = (folder.join("bin"), ACCEPTED.lock().unwrap_or_else(PoisonError::into_inner));
    if accepted.contains(&bin) {
        return Ok(bin);
    }
    let installation = Installation { package, title: title.clone(), cache, folder };
    if installation.state() != State::Whole
        && let Err(cause) = installation.make_whole()
    {
        if installation.state() == State::Absent {
            return Err(failed(cause.to_string()));
        }
        // What is lost may not be needed.
        let folder = installation.folder.display();
        print_err(format!("coralnpu: warning: {folder} is damaged, and cannot be repaired: {cause}\n"));
    }
    accepted.push(bin.clone());
    Ok(bin)
}

impl Installation<'_> {
    fn state(&self) -> State {
        let Ok(list) = fs::read_to_string(self.folder.join(COMPLETE)) else { return State::Absent };
        // The interpreter is a link, which an upgrade of Python can break.
        if !self.package.tools.iter().chain(&[PYTHON]).all(|tool| self.folder.join("bin").join(tool).exists())
        {
            return State::Absent;
        }
        let is_there = |(bytes, path): (&str, &str)| {
            fs::symlink_metadata(self.folder.join(path)).is_ok_and(|file| bytes.parse() == Ok(file.len()))
        };
        let has_pins = self.package.pins().all(|pin| list.lines().any(|line| line == pin));
        let has_files = list.lines().filter_map(|line| line.split_once('\t')).all(is_there);
        if has_pins && has_files { State::Whole } else { State::Damaged }
    }

    /// Whoever takes the lock second finds the work done.
    fn make_whole(&self) -> Result<()> {
        let lock_path = joined(&self.folder, ".lock");
        let lock = fs::create_dir_all(&self.cache).and_then(|()| File::create(lock_path));
        let lock = lock.at(&self.cache).map_err(|cause| Error::Tool(format!("{cause}; {REMEDY}")))?;
        with_progress(&format!("Waiting for another installation of {}", self.title), || lock.lock())
            .at(&self.cache)?;
        match self.state() {
            State::Whole => Ok(()),
            // In place, so that a failure leaves what still works.
            State::Damaged => self.fill(&["--ignore-installed"]),
            State::Absent => {
                let unfinished = Scratch::adopt(self.folder.clone());
                self.step(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&self.folder))?;
                self.fill(&[]).map(|()| unfinished.keep())
            }
        }
    }

    /// Installs the wheels, and lists their files.
    fn fill(&self, flags: &[&str]) -> Result<()> {
        let mut pip = Command::new(self.folder.join("bin").join(PYTHON));
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"]);
        self.step(pip.args(flags).args(self.package.pins()))?;

        let mut list: String = self.package.pins().flat_map(|pin| [pin, "\n"]).collect();
        list_files(&self.folder, Path::new("lib"), &mut list).at(&self.folder)?;
        let (complete, draft) = (self.folder.join(COMPLETE), self.folder.join("draft"));
        fs::write(&draft, list).and_then(|()| fs::rename(&draft, complete)).at(&self.folder)
    }

    fn step(&self, command: &mut Command) -> Result<()> {
        let finished = capture(command, &format!("Installing {} (first use only)", self.title), false)?;
        if finished.status.success() { Ok(()) } else { Err(Error::Tool(cause(&finished, &self.cache))) }
    }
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

fn cause(finished: &Finished, cache: &Path) -> String {
    // These tools bury a full disk in a traceback, or do not tell of it.
    if let Err(error) = check_room(cache).at(cache) {
        return format!("{error}; {REMEDY}");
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
