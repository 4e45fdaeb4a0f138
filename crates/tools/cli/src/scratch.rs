//! Folders that are removed when they are dropped, or when the command is interrupted.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use crate::error::{AtPath, Error, Result, cause_of};
use crate::interrupt;

const REMEDY: &str = "TMPDIR chooses another folder for temporary files";

const LITTLE_ROOM_BYTES: u64 = 16 << 20;

pub struct Scratch {
    path: PathBuf,
    is_kept: bool,
}

/// The `TMPDIR` of one run of a tool. A tool that fails leaves its files there.
pub struct ToolFolder {
    /// A name that needs no quotes: IREE hands its temporary files to a shell as they are.
    pub name: PathBuf,
    /// That name may be this handle's, in `/proc`.
    _handle: File,
    scratch: Scratch,
}

impl Scratch {
    /// A new folder for intermediate files.
    pub fn new() -> Result<Self> {
        let mut unfinished = interrupt::defer();
        let folder = tempfile::Builder::new().prefix("coralnpu-").tempdir().map_err(|it| unusable(&it))?;
        let path = folder.keep();
        unfinished.folders.push(path.clone());
        Ok(Self { path, is_kept: false })
    }

    /// Takes charge of a folder that is about to be filled.
    pub fn adopt(path: PathBuf) -> Self {
        interrupt::defer().folders.push(path.clone());
        Self { path, is_kept: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut unfinished = interrupt::defer();
        unfinished.folders.retain(|folder| *folder != self.path);
        if !self.is_kept {
            _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl ToolFolder {
    pub fn new() -> Result<Self> {
        let scratch = Scratch::new()?;
        let handle = File::open(scratch.path()).at(scratch.path())?;
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
        let alias = PathBuf::from(format!("/proc/{}/fd/{}", process::id(), handle.as_raw_fd()));
        let takes_alias = !scratch.path().as_os_str().as_bytes().iter().all(is_plain) && alias.is_dir();
        Ok(Self {
            name: if takes_alias { alias } else { scratch.path().to_owned() },
            _handle: handle,
            scratch,
        })
    }

    /// Fails if the disk is full. Some tools then cut a file short and still succeed, and others crash.
    pub fn check_room(&self) -> Result<()> {
        check_room(self.scratch.path()).map_err(|error| unusable(&error))
    }
}

/// Tries to write a block into `folder`, and leaves nothing there.
pub fn check_room(folder: &Path) -> io::Result<()> {
    tempfile::tempfile_in(folder)?.write_all(&[0; 4096])
}

fn unusable(error: &io::Error) -> Error {
    Error::file(env::temp_dir(), format!("{}; {REMEDY}", cause_of(error)))
}

/// Adds to the message of a failure that the temporary folder is nearly full, if it is. IREE does not check
/// what it writes there, and tells of a bad object file instead.
pub fn note_lack_of_room(message: &mut String) {
    let folder = env::temp_dir();
    let disk = rustix::fs::statvfs(&folder).ok().filter(|disk| disk.f_blocks > 0);
    let free = disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    if let Some(free) = free.filter(|&free| free < LITTLE_ROOM_BYTES && !message.contains(REMEDY)) {
        *message += &format!(" ({} has only {} KiB free; {REMEDY})", folder.display(), free >> 10);
    }
}

/// Writes an edited `original` into `scratch`. It keeps its name, which shows in source locations.
pub fn write_copy(original: &Path, contents: impl AsRef<[u8]>, scratch: &Path) -> Result<PathBuf> {
    let folder = scratch.join("source");
    // Not `create_dir_all`, which would bring back a folder that an interruption has removed.
    _ = fs::create_dir(&folder);
    let copy = folder.join(original.file_name().unwrap_or_default());
    fs::write(&copy, contents).at(&copy)?;
    Ok(copy)
}
