//! The temporary files that IREE's LLVM and the linker work on.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use super::Failure;

/// Several times the files of the largest kernel that fits any ITCM.
const ROOM_BYTES: usize = 4 << 20;

/// A directory that is removed with its files.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self, Failure> {
        tempfile::Builder::new().prefix("coralnpu").tempdir().map(Self).map_err(failed)
    }

    pub fn directory(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory().join(name)
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<(), Failure> {
        fs::write(self.path(name), contents).map_err(failed)
    }
}

/// On a full disk LLVM ends the process, which leaves the files behind, or else fails without saying why. So this is
/// asked before it starts, and again before a failure is blamed on the dispatch.
pub fn check_room() -> Result<(), Failure> {
    tempfile::tempfile().and_then(|mut file| file.write_all(&vec![1; ROOM_BYTES])).map_err(failed)
}

fn failed(error: io::Error) -> Failure {
    Failure::Scratch(format!("'{}': {error}", env::temp_dir().display()))
}
