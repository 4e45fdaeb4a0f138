//! Writes MLIR as text, for the front ends, which have no IREE to build it in.
//!
//! A [`Builder`] has a method for each standard op that several of them need. Its [`Value`]s carry their types, so no
//! caller spells one.
#![forbid(unsafe_code)]

mod builder;
mod scalar;
pub mod syntax;
mod tensor;
mod types;

pub use builder::{Builder, Mark, Region};
pub use coralnpu_dtype::Dtype;
pub use tensor::{Indexed, Subscript};
pub use types::{DYNAMIC, Name, Type, Value};
