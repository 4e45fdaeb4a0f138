//! The form that runs on the core alone: `NAME.elf`, and an object for a user's own `main`.
//!
//! No host carries out the image's commands here, so they are compiled. [`steps`] makes machine code of them,
//! [`pages`] cuts that into pieces that fit ITCM, and the [`monitor`] runs the pieces. If one page holds all, it is
//! resident. Otherwise the SoC's DMA engine loads each in turn, since the core cannot write ITCM.

mod code;
mod executable;
mod frame;
mod loader;
mod monitor;
mod note;
mod object;
mod pages;
mod steps;

use coralnpu_target::{DoesNotFit, Name};
pub use loader::{Buffer, LoadError, Program};
use serde::{Deserialize, Serialize};

use crate::{File, Firmware};

// Google's symbols.
const INPUT: &str = "inference_input";
const OUTPUT: &str = "inference_output";
const STATUS: &str = "inference_status";
const RESULT: &str = "_ret";

// How a call went, if not well. The first two are of C's `coralnpu_status`, and the last is Google's.
pub const TRAPPED: i32 = -3;
pub const DMA_FAILED: i32 = -5;
pub const UNFINISHED: i32 = 0x0bad_d00d;

/// Why a program cannot run on the core alone.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "its code takes {bytes} bytes, ITCM holds {capacity}, and the system '{system}' has no DMA engine to overlay it"
    )]
    NoEngine { bytes: usize, capacity: usize, system: Name },
    #[error("its largest kernel and the code that loads it take {bytes} bytes, and ITCM holds {capacity}")]
    KernelTooLarge { bytes: usize, capacity: usize },
    #[error("the code of its kernel {0} is not in one piece")]
    Scattered(String),
    #[error(transparent)]
    Memory(#[from] DoesNotFit),
    #[error(transparent)]
    Image(#[from] coralnpu_image::Error),
}

/// Where the kernels are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Code {
    pub is_resident: bool,
    /// With the monitor, and the window if there is one.
    pub itcm_bytes: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub executable: Code,
    pub object: Code,
    /// A call of the object also saves DTCM there.
    pub object_arena_bytes: u32,
}

pub fn files(firmware: &Firmware) -> Result<(Vec<File>, Summary), Refusal> {
    let executable = executable::write(firmware)?;
    let (mut files, object) = object::write(firmware, &executable.layout)?;
    files.push((format!("{}.elf", firmware.name), executable.bytes));
    Ok((
        files,
        Summary { executable: executable.code, object, object_arena_bytes: object::arena_bytes(firmware) },
    ))
}
