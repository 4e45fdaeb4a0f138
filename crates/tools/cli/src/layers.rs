//! Reads the files that say where layers went and what they cost. `coralnpu_report` joins and shows them.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

pub use coralnpu_report::Placement;
use coralnpu_stats::Record;

use crate::error::{AtPath, Error, Result};

/// A plugin that compiled nothing has left no `facts`.
pub fn read_placement(path: &Path, facts: &Path) -> Result<Placement> {
    let mut placement: Placement =
        serde_json::from_slice(&fs::read(path).at(path)?).map_err(|cause| Error::file(path, cause))?;
    if facts.is_file() {
        let read = serde_json::from_slice(&fs::read(facts).at(facts)?);
        placement.learn(read.map_err(|cause| Error::file(facts, cause))?);
    }
    Ok(placement)
}

/// A run that started no kernel may have left no file.
pub fn read_records(path: &Path) -> Result<Vec<Record>> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text.at(path)?,
    };
    text.lines().map(|line| serde_json::from_str(line).map_err(|cause| Error::file(path, cause))).collect()
}
