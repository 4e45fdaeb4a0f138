//! The directory that `--coralnpu-keep-linker-artifacts` leaves behind.

use std::io;
use std::path::PathBuf;

use coralnpu_mlir::{Attribute, Diagnostic, Module};

use super::{cannot_write, kernels, write_into};
use crate::record::Record;

/// The module attribute that names it, from its first use to its last.
const ATTRIBUTE: &str = "coralnpu.artifacts";

const WHAT: &str = "the linker's artifacts";

/// The first call makes the directory, and tells the user where.
fn directory<'m>(module: &'m Module<'_>) -> Result<PathBuf, Diagnostic<'m>> {
    if let Some(path) = module.operation().attribute(ATTRIBUTE).and_then(Attribute::as_string) {
        return Ok(path.into());
    }
    let failed = |error| cannot_write(module, WHAT, &std::env::temp_dir(), error);
    let made = tempfile::Builder::new().prefix("coralnpu-artifacts-").tempdir().map_err(failed)?;
    let text = made.path().to_str().ok_or_else(|| failed(io::Error::other("its name is not UTF-8")))?;
    module.operation().set_attribute(ATTRIBUTE, module.context().string(text));
    let path = made.keep();
    module
        .context()
        .unknown_location()
        .emit_remark(&format!("linker artifacts are kept in {}", path.display()));
    Ok(path)
}

/// Keeps files of one dispatch, each given with its extension.
pub fn keep<'m>(
    module: &'m Module<'_>,
    record: &Record,
    files: [(&str, Vec<u8>); 3],
) -> Result<(), Diagnostic<'m>> {
    let stem = kernels::stem(record.id, &record.name);
    let files = files.map(|(extension, contents)| (format!("{stem}.{extension}"), contents));
    write_into(module, WHAT, &directory(module)?, &files)
}

/// The directory, for its last use.
pub fn take_directory<'m>(module: &'m Module<'_>) -> Result<PathBuf, Diagnostic<'m>> {
    directory(module).inspect(|_| module.operation().remove_attribute(ATTRIBUTE))
}
