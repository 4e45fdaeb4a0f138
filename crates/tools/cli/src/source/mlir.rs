//! MLIR, which IREE reads itself.

use std::path::Path;

use super::{Format, Handler, Kind, Language, Stage, Translation};
use crate::error::{Error, Result};
use crate::files::MAX_FILE_BYTES;
use crate::mlir::nesting;

pub const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

pub(super) static TEXT: Handler =
    Handler { format: Format::MlirText, extension: "mlir", kind: Kind::Text(LANGUAGE) };

/// What the rows of other languages differ from.
pub(super) const LANGUAGE: Language = Language {
    max_bytes: MAX_FILE_BYTES,
    claims: None,
    to_mlir,
    stages: &[("mlir", Stage::Translated(to_mlir))],
    flags: &[],
    has_translations: false,
    specialise: None,
};

pub(super) static BYTECODE: Handler = Handler {
    format: Format::MlirBytecode,
    extension: "mlirbc",
    kind: Kind::Binary {
        description: "MLIR bytecode",
        has_magic: |bytes| bytes.starts_with(BYTECODE_MAGIC),
        takes_batch: false,
        check: |_| Ok(()),
        import: None,
        blame: None,
    },
};

/// Text that IREE can parse.
pub(super) fn to_mlir(path: &Path, text: String, _: Translation) -> Result<String> {
    nesting::check(&text).map_err(|error| Error::located(path, error))?;
    Ok(text)
}
