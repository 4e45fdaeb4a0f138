//! The front end of MIND Core IR, a flat list of tensor instructions. It knows nothing of the NPU.
//!
//! [`Module::parse`] reads and verifies the text, [`Module::canonicalize`] simplifies it, and [`Module::to_mlir`]
//! lowers it to `linalg`. `docs/languages.md` describes the language.

#![forbid(unsafe_code)]

mod canonicalize;
mod error;
mod ir;
mod lex;
mod lower;
mod parse;
mod print;
mod verify;

pub use error::{Code, Error};
pub use ir::Module;
pub use parse::MAX_TEXT_BYTES;

/// The MLIR text of a program's canonical form.
pub fn compile(text: &str) -> Result<String, Error> {
    Ok(Module::parse(text)?.canonicalize().to_mlir())
}
