//! KTIR, the tile IR of IBM's Spyre accelerator: MLIR with the `ktdp` dialect.
//!
//! [`read`] parses and verifies text into the [`ir`], [`run`] executes a function of it on a grid of cores, and
//! [`latency`] prices what ran. [`ops`] is the one table of operations. [`print`] gives MLIR that needs no custom
//! parser. Nothing here knows the NPU or IREE.

#![forbid(unsafe_code)]

mod error;
pub mod float;
pub mod ir;
pub mod latency;
pub mod limits;
pub mod ops;
pub mod print;
pub mod read;
pub mod run;
pub mod tensor;

pub use error::{Error, ErrorKind, Position, Result};
