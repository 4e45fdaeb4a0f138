//! Reads the archives of `numpy.savez` and `numpy.savez_compressed`.

use std::io::{Cursor, Read};

use zip::ZipArchive;

use super::npy;
use crate::files::MAX_FILE_BYTES;
use crate::tensor::Tensor;

pub const MAGIC: &[u8] = b"PK";

/// Each array with its name, in the order in which they were saved. The error is the cause.
pub fn read(bytes: &[u8]) -> Result<Vec<(String, Tensor)>, String> {
    let damaged = |cause: &dyn std::fmt::Display| format!("is damaged, or is not a NumPy archive: {cause}");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(&cause))?;
    if archive.decompressed_size().is_none_or(|size| size > MAX_FILE_BYTES.into()) {
        return Err(format!("unpacks to more than the limit of {} GiB", MAX_FILE_BYTES >> 30));
    }
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|cause| damaged(&cause))?;
        let (name, size) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
        let Some(name) = name.strip_suffix(".npy") else { continue };
        let mut contents = Vec::new();
        entry.take(size + 1).read_to_end(&mut contents).map_err(|cause| damaged(&cause))?;
        let tensor = npy::read_tensor(&contents).map_err(|cause| format!("its array {name:?} {cause}"))?;
        arrays.push((name.to_owned(), tensor));
    }
    if arrays.is_empty() { Err("is an archive that holds no .npy array".into()) } else { Ok(arrays) }
}

/// For a message about what an archive lacks.
pub fn names(arrays: &[(String, Tensor)]) -> String {
    arrays.iter().take(10).map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}
