//! Reads ONNX models, and imports them as MLIR.
//!
//! One [table](operators) says what is proven of each operator. [`import`] lowers a model whose shapes are known
//! through `coralnpu_layers`. Any other goes to IREE's importer, but only if it passes [`guard_iree`].
#![forbid(unsafe_code)]

mod element;
mod external;
mod file;
mod guard;
mod import;
mod limits;
mod operators;
mod proto;
mod refusal;
mod sizes;

pub use prost::bytes::Bytes;

pub use crate::file::{Error, Size, has_magic, with_outputs};
pub use crate::guard::{functions, guard_iree, needs_inlining, refuse_unlisted, screen_iree};
pub use crate::import::{ImportError, import};
pub use crate::operators::operators;
pub use crate::proto::*;
pub use crate::refusal::Refusal;
pub use crate::sizes::{Extent, Sizes, SizesError};
