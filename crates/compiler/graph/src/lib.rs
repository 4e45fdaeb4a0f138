//! Models and their dispatches as plain data.
//!
//! The plugin reads IREE's IR into these types once. Code generation is a pure function of
//! them, so it is tested without IREE. Every shape here is static.

#![forbid(unsafe_code)]

mod body;
mod dispatch;
pub mod facts;
mod id;
mod layer;
mod model;
mod types;

pub use body::{Binary, Body, Cast, FloatPredicate, IntPredicate, Scalar, ScalarId, ScalarOp, Unary};
pub use dispatch::{AffineExpr, Dispatch, Indexed, Loop, Slice, Store, Structured, Value, ValueId, ValueOp};
pub use layer::{Layer, LayerId};
pub use model::{LayerOperand, Model, Offset, Source, Splat, State, Step, Tensor, TensorId};
pub use types::{Element, TensorType};
