//! Run-time settings and statistics, shared by the runtime library and the command.
#![forbid(unsafe_code)]

mod pretty;
pub mod record;
pub mod settings;
pub mod simulator;
mod sink;

pub use record::Record;
pub use settings::{Format, Settings};
pub use simulator::Simulator;
pub use sink::{Sink, SinkError};

/// Starts the line on which the runtime library reports a failure, since IREE can only carry a number.
pub const ERROR_PREFIX: &str = "coralnpu: error: ";
