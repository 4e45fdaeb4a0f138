//! The file format.

mod metadata;
mod model;
mod options;
mod read;
mod schema;
mod sparse;
mod tensor;

pub use metadata::{Meaning, Metadata};
pub use model::{Code, Model, Operator, Signature, Subgraph, builtin_names};
pub use options::{Activation, Masks, Options, Window};
pub use read::{Error, has_magic};
pub use sparse::Sparsity;
pub use tensor::{Element, Quantization, Tensor};
