//! The folder of launchers: links to this command, named as IREE's tools.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use coralnpu_stats::settings::cache_folder;

use super::NAMES;
use crate::error::{AtPath, Error, Result};
use crate::toolchain::PLUGIN;

/// The command's own folder if an installation put them there. Otherwise they are made on first use: in a
/// build folder, or else in the user's cache, since an installation may be read-only.
pub fn find_or_make() -> Result<PathBuf> {
    let command = std::env::current_exe().at("the coralnpu command")?;
    let bin = command.parent().unwrap_or(&command);
    if NAMES.iter().all(|name| leads_to(&bin.join(name), &command)) {
        return Ok(bin.to_owned());
    }
    let in_build = bin.join(PLUGIN).exists().then(|| bin.join("launchers"));
    let own = format!("launchers-{:08x}", crc32fast::hash(command.as_os_str().as_bytes()));
    let mut made =
        Err(Error::Tool("no place for the launchers: neither XDG_CACHE_HOME nor HOME is set".into()));
    for folder in in_build.into_iter().chain(cache_folder().map(|cache| cache.join(own))) {
        made = made.or_else(|_| link_all(&folder, &command).at(&folder).map(|()| folder));
    }
    made
}

fn leads_to(link: &Path, command: &Path) -> bool {
    fs::canonicalize(link).is_ok_and(|target| target == command)
}

fn link_all(folder: &Path, command: &Path) -> io::Result<()> {
    for link in NAMES.map(|name| folder.join(name)).into_iter().filter(|link| !leads_to(link, command)) {
        fs::create_dir_all(folder)?;
        // A rename replaces the link of a build that has moved, and is safe when two start at once.
        let fresh = link.with_extension(std::process::id().to_string());
        symlink(command, &fresh)?;
        fs::rename(fresh, link)?;
    }
    Ok(())
}
