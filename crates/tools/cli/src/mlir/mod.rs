//! Reads and edits MLIR as text, where IREE cannot be asked to.

pub mod old_linalg;

use std::path::Path;
use std::process::Command;

use coralnpu_flags::private;
pub use coralnpu_tokens::{self as tokens, generic, nesting};

/// Has the plugin in `compiler` put the name of `original` into the locations that it reads from `copy`.
pub fn name_original(compiler: &mut Command, copy: &Path, original: &Path) {
    compiler.env(private::COPY, copy).env(private::ORIGINAL, original);
}
