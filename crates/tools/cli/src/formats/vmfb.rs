//! Checks a compiled module, whose damaged host code could otherwise crash the runtime.
//!
//! A module is by default a ZIP archive of stored entries with 64-bit sizes, each with a checksum.

use std::io::{self, BufReader, Cursor, Read, Seek};

use zip::ZipArchive;
use zip::result::ZipError;

const ARCHIVE_MAGIC: &[u8] = b"PK\x03\x04";
const FIRST_NAME_OFFSET: usize = 30;
const FIRST_NAME: &[u8] = b"module.fb";

#[derive(Debug, thiserror::Error)]
pub enum Damaged {
    #[error("is damaged or cut short: {0}")]
    Directory(#[from] ZipError),
    #[error("is damaged or cut short: its part {0} does not match its checksum")]
    Entry(usize),
}

/// It looks only at the start, so that a module that is cut short is still known for one.
pub fn has_magic(bytes: &[u8]) -> bool {
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    at(0, ARCHIVE_MAGIC) && at(FIRST_NAME_OFFSET, FIRST_NAME) || at(8, b"IREE")
}

pub fn verify(bytes: &[u8]) -> Result<(), Damaged> {
    if !bytes.starts_with(ARCHIVE_MAGIC) {
        return Ok(());
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    for index in 0..archive.len() {
        // Reading an entry to its end compares the checksum.
        io::copy(&mut archive.by_index(index)?, &mut io::sink()).map_err(|_| Damaged::Entry(index))?;
    }
    Ok(())
}

/// Where the flatbuffer starts, in a module that is an archive.
pub fn flatbuffer_offset(module: impl Read + Seek) -> Option<u64> {
    ZipArchive::new(BufReader::new(module)).ok()?.by_index_raw(0).ok()?.data_start()
}
