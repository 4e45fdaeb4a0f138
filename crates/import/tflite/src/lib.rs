//! Reads a TFLite model into plain data, and writes it back after edits.
//!
//! [`Model::read`] verifies the file and every index in it, so indexing a model that it returns cannot fail.

mod batch;
mod model;
mod options;
mod read;
mod schema;
mod tensor;
mod write;

pub use batch::BatchError;
pub use model::{Code, Model, Operator, Subgraph, builtin_names};
pub use options::{Activation, Masks, Options, Window};
pub use read::{Error, has_magic};
pub use tensor::{Element, Quantization, Tensor};
pub use write::TooLarge;
