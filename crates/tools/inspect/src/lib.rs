//! Analyses kernels' machine code, and lays out the compiler's reports as Google's compiler does.
//!
//! [`code`] needs nothing but the instructions, so it treats tuned and general kernels alike.

#![forbid(unsafe_code)]

pub mod code;
pub mod report;
