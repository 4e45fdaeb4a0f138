//! Why a comparison could not be made, or failed.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was being done, and the cause.
    #[error("cannot {0}: {1}")]
    Io(String, io::Error),
    /// Spike is not installed, or its driver does not build.
    #[error("the Spike from PyPI is not usable: {0}")]
    Spike(String),
    #[error(transparent)]
    Image(coralnpu_image::Error),
    #[error("it holds no NPU kernel")]
    NoKernels,
    #[error("a launch has buffers of dynamic shape, or more than DDR holds")]
    Unsized,
    #[error("the simulator faulted at {0}")]
    Fault(coralnpu_sim::Fault),
    /// The oracle's answer, which is not `halted`.
    #[error("the oracle did not reach mpause: {0}")]
    Stopped(String),
    #[error("the byte at {address:#x} is {ours:#04x} on the simulator and {theirs:#04x} on the oracle")]
    Memory { address: u32, ours: u8, theirs: u8 },
    #[error("the simulator retired {ours} instructions and the oracle {theirs}")]
    Instructions { ours: u64, theirs: u64 },
}
