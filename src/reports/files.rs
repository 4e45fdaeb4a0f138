//! Writes files whole or not at all: each is made beside its target, and renamed over it when all are ready.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// The name of a file in its directory, and its contents.
pub type Named = (String, Vec<u8>);

/// A complete file that has yet to replace its target. It is removed if it never does.
struct Staged {
    file: TempPath,
    target: PathBuf,
}

pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    stage(path, contents)?.map_or(Ok(()), Staged::commit)
}

/// Makes the directory if need be, and takes it away again if the files cannot be written.
pub fn write_into(directory: &Path, files: &[Named]) -> io::Result<()> {
    let missing: Vec<_> = directory.ancestors().take_while(|folder| !folder.exists()).collect();
    let written = fs::create_dir_all(directory).and_then(|()| {
        let staged: io::Result<Vec<_>> =
            files.iter().map(|(name, contents)| stage(&directory.join(name), contents)).collect();
        staged?.into_iter().flatten().try_for_each(Staged::commit)
    });
    if written.is_err() {
        missing.into_iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
    written
}

/// A device or a pipe cannot be replaced, so it is written to at once.
fn stage(path: &Path, contents: &[u8]) -> io::Result<Option<Staged>> {
    let existing = fs::metadata(path).ok();
    if names_descriptor(path) || existing.as_ref().is_some_and(|it| !it.is_file()) {
        return File::options().append(true).open(path)?.write_all(contents).map(|()| None);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    // Unlike `tempfile_in`, this gives the usual permissions, and errors that do not name the temporary file.
    let mut file =
        tempfile::Builder::new().prefix(".coralnpu").make_in(folder, |path| File::create_new(path))?;
    file.as_file_mut().write_all(contents)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    Ok(Some(Staged { file: file.into_temp_path(), target }))
}

/// Such a path may lead to an ordinary file, which whoever opened it is still writing to.
fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}

impl Staged {
    fn commit(self) -> io::Result<()> {
        self.file.persist(self.target).map_err(|failure| failure.error)
    }
}
