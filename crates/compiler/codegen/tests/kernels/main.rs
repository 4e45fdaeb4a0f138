//! Compiles dispatches that are built here, with no IREE, and runs them on the simulator.
//!
//! Expected values are Rust's own integer and float arithmetic. Whole layers are compared with NumPy,
//! stock IREE and tflite-micro in the top-level `tests/kernels`.

mod harness;
mod integers;
mod layers;
mod math;
mod models;
