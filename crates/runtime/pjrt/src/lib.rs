//! `libiree_pjrt_coralnpu_dylib.so`: the PJRT plugin that gives JAX a host device and the NPU.
//!
//! `ffi` speaks the C API. An `executable` is compiled by `compiler`, kept by `cache`, and run by the stock
//! runtime in the process's own Python, which `python` reaches. Every call ends before it returns.

mod array;
mod cache;
mod compiler;
mod device;
mod error;
mod executable;
mod ffi;
mod flags;
mod log;
mod options;
mod python;
mod shape;
mod toolchain;
