//! The Coral NPU plugin for stock IREE.
//!
//! [`pipeline`] lists the passes in order. They [`read`] dispatches into plain data for placement and code
//! generation, and write the results back as the [`dialect`]. Only [`iree`] talks to C++.

#![deny(unsafe_code)]

mod arith;
mod devices;
mod dialect;
mod fold;
mod general;
#[allow(unsafe_code)]
mod iree;
mod options;
mod parallel;
mod passes;
mod pipeline;
mod read;
mod record;
mod remarks;
mod reports;
mod scalars;
mod tensors;
