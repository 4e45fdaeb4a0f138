//! `libcoralnpu_runtime.so`: an executable plugin that runs NPU launches for the stock IREE runtime.
//!
//! `ffi` speaks IREE's plugin ABI, `buffers` checks what it passes, `device` holds what outlives a launch,
//! and `launch` runs one image on the `builtin` simulator or an `external` one. `port` offers the built-in one to exported
//! firmware.

mod buffers;
mod builtin;
mod device;
mod embedding;
mod error;
mod external;
mod ffi;
mod float_environment;
mod launch;
mod port;
mod record;
mod system;
#[cfg(test)]
#[path = "../tests/support/mod.rs"]
mod test_support;

pub use buffers::launch_within;
pub use error::Error;
