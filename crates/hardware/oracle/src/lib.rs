//! Runs the same code on the built-in simulator and on one that we did not write, so that the compiler
//! and the simulator cannot share a mistake.

#![forbid(unsafe_code)]

mod error;
mod launch;
mod oracle;
mod spike;
mod state;

pub use error::Error;
pub use launch::{Launch, find_images};
pub use oracle::{Oracle, Outcome};
pub use state::State;
