//! The layers of a model as linalg, written once for all importers.
//!
//! A [`Builder`] writes one function. Its [`Tensor`]s and scalar [`Value`]s are handles with the usual operators.
//! Two rules keep an importer short:
//!
//! - **What is known is computed here.** An operation on constants gives a constant, by running the same body that
//!   would else be written. So shape arithmetic, unpacked weights and tables need no code of their own.
//! - **Nothing invalid is written, and nothing panics.** An operation whose operands do not fit records a [`Fault`]
//!   and gives a stand-in of the shape that was asked for. The importer asks [`Builder::check`] after each layer.
#![forbid(unsafe_code)]

pub mod convolution;
pub mod divide;
pub mod fixed;
pub mod fourier;
pub mod gated;
pub mod gather;
mod ir;
pub mod matmul;
pub mod pool;
pub mod recurrent;
pub mod reduce;
pub mod resample;
pub mod resize;
pub mod scatter;
pub mod softmax;
pub mod suppression;
pub mod wide;
pub mod window;

pub use coralnpu_mlir_text::{Dtype, Subscript};

pub use crate::ir::{
    Builder, Checkpoint, Compare, Fault, Function, Global, Indexed, MAX_ELEMENTS, MAX_RANK, Op, Result, Run,
    Seen, Tensor, Value, broadcast, count, padded,
};
