//! Why a launch, or loading the library, fails.

use coralnpu_stats::{Simulator, SinkError, settings};
use coralnpu_target::{DoesNotFit, Name};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] settings::Error),
    #[error(transparent)]
    Statistics(#[from] SinkError),
    #[error(transparent)]
    System(#[from] coralnpu_system::Error),
    #[error(transparent)]
    DoesNotFit(#[from] DoesNotFit),
    #[error(
        "the module was compiled for the system '{compiled}' and needs {part}, which '{chosen}' lacks; compile it for that"
    )]
    OtherSystem { compiled: Name, chosen: Name, part: String },
    #[error(transparent)]
    Image(#[from] coralnpu_image::Error),
    #[error("the launch passes {passed} bindings, and its kernel image has {expected}")]
    BindingCount { passed: usize, expected: usize },
    #[error("binding {index} of the launch has {passed} bytes, and its kernel image needs {expected}")]
    BindingSize { index: usize, passed: usize, expected: u32 },
    #[error("binding {0} of the launch is writable and overlaps another that is, or the kernel image")]
    Overlap(usize),
    #[error("the buffers of the launch exceed the NPU's {} MiB of external memory", coralnpu_target::DDR.size >> 20)]
    ExternalMemoryFull,
    #[error("the host has no memory for {0} bytes of the launch's buffers")]
    HostMemoryFull(usize),
    #[error("the simulator refused the launch: {0}")]
    Refused(String),
    #[error("kernel {kernel} faulted: {fault}")]
    Fault { kernel: String, fault: String },
    #[error("the kernel did not reach its end: {0}")]
    Stopped(String),
    #[error("a buffer of the firmware {0}")]
    Buffer(&'static str),
    #[error("the {simulator} back end is unavailable: {cause}")]
    Unavailable { simulator: &'static str, cause: String },
    #[error(
        "the launch of kernel {kernel} needs {parts}, which this {simulator} lacks; compile with {flags}"
    )]
    Lacking { kernel: String, simulator: &'static str, parts: String, flags: String },
    #[error("internal error in the runtime library")]
    Panic,
}

impl Error {
    pub fn unavailable(simulator: Simulator, cause: String) -> Self {
        Self::Unavailable { simulator: simulator.name(), cause }
    }

    /// IREE's `iree_status_code_t`.
    pub fn status_code(&self) -> usize {
        const INVALID_ARGUMENT: usize = 3;
        const FAILED_PRECONDITION: usize = 9;
        const INTERNAL: usize = 13;
        const UNAVAILABLE: usize = 14;
        match self {
            Self::Unavailable { .. } => UNAVAILABLE,
            Self::DoesNotFit(_) | Self::OtherSystem { .. } | Self::Lacking { .. } => FAILED_PRECONDITION,
            Self::Settings(_) | Self::Statistics(_) | Self::System(_) => INVALID_ARGUMENT,
            _ => INTERNAL,
        }
    }
}
