//! Which part of a model might go to the NPU, and which surely stays on the host, as `docs/measure.md` describes.
//!
//! Nothing here needs IREE's compiler: a compile is a function that the caller supplies.
#![forbid(unsafe_code)]

pub mod bench;
mod coverage;
mod envelope;
mod exact;
mod finding;
mod fit;
pub mod operators;
mod screen;
mod table;
mod targets;
mod text;
mod words;

pub use envelope::{Code, Envelope};
pub use exact::Failure;
pub use finding::Finding;
pub use fit::{Compilation, Limits};
pub use screen::Screen;
pub use table::{Table, TableError};
pub use targets::{Target, UnknownTarget};
