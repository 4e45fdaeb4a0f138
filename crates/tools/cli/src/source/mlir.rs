//! MLIR, which IREE reads itself.

use std::path::Path;

use super::{Format, Handler, Kind};
use crate::error::{Error, Result};
use crate::files::MAX_FILE_BYTES;
use crate::mlir::nesting;

pub const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

pub(super) static TEXT: Handler = Handler {
    format: Format::MlirText,
    extension: "mlir",
    kind: Kind::Text { max_bytes: MAX_FILE_BYTES, to_mlir, stages: &[], flags: &[] },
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
pub fn to_mlir(path: &Path, text: String) -> Result<String> {
    let text = crate::ktir::to_mlir(path, text)?;
    nesting::check(&text).map_err(|error| Error::located(path, error))?;
    Ok(text)
}
