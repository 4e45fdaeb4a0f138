//! A safe wrapper of the MLIR and IREE C APIs that IREE's compiler exports.
//!
//! Nothing is linked here: the symbols resolve when IREE loads the plugin.
//!
//! Every handle borrows from a [`Module`]. Erased operations are kept until that borrow ends, and IREE's passes
//! need the module mutably, so a handle never dangles. Accessors check kinds and indices before they call C.

mod affine;
mod attribute;
mod builder;
mod context;
mod dialect;
mod function;
pub mod hidden;
mod location;
mod module;
mod operation;
pub mod pass;
mod registry;
mod relocate;
mod remark;
mod session;
mod support;
pub mod sys;
mod text;
mod types;
mod value;
mod verify;

pub use affine::{AffineExpr, AffineKind, AffineMap};
pub use attribute::{Attribute, Elements};
pub use builder::OperationBuilder;
pub use context::Context;
pub use coralnpu_dtype::Dtype;
pub use dialect::{DialectDefinition, Trait};
pub use location::{Diagnostic, Location, Position};
pub use module::Module;
pub use operation::{Block, Operation};
pub use remark::{Remark, RemarkKind};
pub use session::{IreeError, Session};
pub use support::{catch_panic, silence_panics};
pub use types::Type;
pub use value::Value;
