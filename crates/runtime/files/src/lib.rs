//! Writes files whole or not at all: each is drafted beside its target, and renamed over it when it is complete.
//!
//! No error names a draft, so a caller can put the user's own path before it.
#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

/// The name of a file in its directory, and its contents.
pub type Named = (String, Vec<u8>);

/// A file that has yet to replace its target. It is removed if it never does.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    /// It has the permissions of the file that it is to replace, or else those of any new file.
    pub fn new(path: &Path) -> io::Result<Self> {
        let target = target(path)?;
        let permissions = fs::metadata(&target).ok().map(|it| it.permissions());
        Self::beside(target, OsStr::new(""), permissions)
    }

    /// For a cache. Only its owner may read it, and it ends as `path` does, so that eviction finds one that a killed
    /// process has left.
    pub fn private(path: &Path) -> io::Result<Self> {
        let ending = Path::new("_").with_extension(path.extension().unwrap_or_default());
        Self::beside(path::absolute(path)?, ending.as_os_str(), Some(Permissions::from_mode(0o600)))
    }

    fn beside(target: PathBuf, ending: &OsStr, permissions: Option<Permissions>) -> io::Result<Self> {
        let mode = permissions.as_ref().map_or(0o666, Permissions::mode);
        let create = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let folder = target.parent().unwrap_or(&target);
        let file = tempfile::Builder::new().prefix(".coralnpu").suffix(ending).make_in(folder, create)?;
        if let Some(permissions) = permissions {
            // This restores what the umask took. A file system that has no permissions may refuse it.
            _ = file.as_file().set_permissions(permissions);
        }
        Ok(Self { file, target })
    }

    pub fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    pub fn commit(self) -> io::Result<()> {
        rename(self.close())
    }

    fn close(self) -> (TempPath, PathBuf) {
        (self.file.into_temp_path(), self.target)
    }
}

fn rename((draft, target): (TempPath, PathBuf)) -> io::Result<()> {
    draft.persist(target).map_err(|failure| failure.error)
}

/// The file that writing to `path` replaces: links are followed, and so they stay.
pub fn target(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| path::absolute(path))
}

/// Whether `path` must be appended to and not replaced. So must a device or a pipe, and the name of a descriptor,
/// which may lead to an ordinary file that whoever opened it is still writing to.
pub fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
        || fs::metadata(path).is_ok_and(|it| !it.is_file())
}

pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    stage(path, contents)?.map_or(Ok(()), rename)
}

/// Replaces no file before all are written. It makes the directory if need be, and takes it away again on failure.
pub fn write_into(directory: &Path, files: &[Named]) -> io::Result<()> {
    let missing: Vec<_> = directory.ancestors().take_while(|folder| !folder.exists()).collect();
    let written = fs::create_dir_all(directory).and_then(|()| {
        let staged: io::Result<Vec<_>> =
            files.iter().map(|(name, contents)| stage(&directory.join(name), contents)).collect();
        staged?.into_iter().flatten().try_for_each(rename)
    });
    if written.is_err() {
        missing.into_iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
    written
}

/// A stream is written to at once. A draft is closed, since there may be more of them than descriptors.
fn stage(path: &Path, contents: &[u8]) -> io::Result<Option<(TempPath, PathBuf)>> {
    if is_stream(path) {
        return File::options().append(true).open(path)?.write_all(contents).map(|()| None);
    }
    let mut draft = Draft::new(path)?;
    draft.file().write_all(contents)?;
    Ok(Some(draft.close()))
}
