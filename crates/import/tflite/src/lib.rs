//! Reads a TFLite model into plain data, and imports it as MLIR.
//!
//! `file` verifies the model and every index in it, so indexing one that [`Model::read`] returns cannot fail. `import`
//! walks its subgraphs, and `operators` is the table from each operator to a small function over `coralnpu_layers`.

mod file;
mod import;
mod operators;

pub use file::{
    Activation, Code, Element, Error, Masks, Meaning, Metadata, Model, Operator, Options, Quantization,
    Signature, Sparsity, Subgraph, Tensor, Window, builtin_names, has_magic,
};
pub use import::{Ending, ImportError, Imported, Refusal, Refusals, Request, import};
pub use operators::operators;
