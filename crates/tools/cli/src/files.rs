//! Reads the user's files, up to a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{AtPath, Error, Result};
use crate::formats::text;

/// Flatbuffers, which hold models and modules, cannot be larger.
pub const MAX_FILE_BYTES: u64 = 2 << 30;

/// Of what people write by hand: `.pic` and KTIR programs, tables and manifests.
pub const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The contents of a file that is neither empty nor past the limit.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_some(path, MAX_FILE_BYTES)
}

/// A text file, however it was saved.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    text::decode(&read_some(path, limit)?).map_err(|cause| Error::file(path, cause))
}

/// The contents of a file that is not empty.
pub fn read_some(path: &Path, limit: u64) -> Result<Vec<u8>> {
    Some(read_up_to(path, limit)?)
        .filter(|bytes| !bytes.is_empty())
        .ok_or_else(|| Error::file(path, "is empty"))
}

/// A file that is too large is refused unread, and a pipe once it has given too much.
pub fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    // It cannot be opened by that name if it is a socket.
    if path == "/dev/stdin" {
        return read_stream(io::stdin(), path, limit, Vec::new());
    }
    let file = File::open(path).at(path)?;
    let size = file.metadata().at(path)?.len();
    if size > limit {
        return Err(too_large(path, limit));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|_| Error::file(path, "out of memory"))?;
    read_stream(file, path, limit, bytes)
}

fn read_stream(stream: impl Read, name: &Path, limit: u64, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    stream.take(limit + 1).read_to_end(&mut bytes).at(name)?;
    if bytes.len() as u64 > limit { Err(too_large(name, limit)) } else { Ok(bytes) }
}

fn too_large(path: &Path, limit: u64) -> Error {
    let (size, unit) = if limit >= 1 << 30 { (limit >> 30, "GiB") } else { (limit >> 20, "MiB") };
    Error::file(path, format!("is larger than the limit of {size} {unit}"))
}
