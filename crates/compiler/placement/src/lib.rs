//! The roofline model that decides which dispatches run on the NPU, as `docs/flags.md` describes it.
//!
//! The plugin sums up each dispatch as a [`Workload`]; [`place`] is a pure function of those.

#![forbid(unsafe_code)]

mod assign;
pub mod macs;
pub mod record;
mod roofline;
mod support;
mod workload;

pub use assign::{Decision, Node, Policy, Reason, place};
pub use coralnpu_dtype::Dtype;
pub use record::Device;
pub use roofline::{Estimate, Hops, estimate};
pub use support::{Unsupported, check_support, is_supported};
pub use workload::{Contraction, OperandType, RootKind, Workload};
