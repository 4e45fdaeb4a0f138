//! Tells the files of earlier exports in a folder from the user's own.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Error, File, Manifest};

/// In the first line of each source.
const MARK: &str = "Written by coralnpu export.";

/// Fails if one of `files` would replace a file of the user's. Gives what an earlier export of the same name leaves
/// behind, which would no longer match the rest.
pub fn make_way(folder: &Path, name: &str, files: &[File]) -> Result<Vec<PathBuf>, Error> {
    let earlier = Manifest::read(folder, name).map(|it| [it.files, vec![Manifest::file_name(name)]].concat());
    let is_own = |file: &String| {
        file.strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '_']) && !rest.contains('/'))
    };
    let earlier: Vec<_> = earlier.into_iter().flatten().filter(is_own).collect();
    for (file, _) in files {
        let path = folder.join(file);
        if path.exists() && !(path.is_file() && (earlier.contains(file) || is_marked(&path))) {
            return Err(Error::InTheWay(path));
        }
    }
    let stale = earlier.iter().filter(|old| files.iter().all(|(new, _)| new != *old));
    Ok(stale.map(|file| folder.join(file)).collect())
}

fn is_marked(path: &Path) -> bool {
    let mut start = [0; MARK.len() + 3];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && String::from_utf8_lossy(&start).contains(MARK)
}
