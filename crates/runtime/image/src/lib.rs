//! The versioned container that carries a program from the compiler to the runtime and to firmware.
//!
//! One [`Image`] is one launch: kernels, constants, an arena, and the [`Command`]s that load and run the kernels.
//! DTCM and the arena persist from one kernel to the next; nothing but the bindings outlives the launch.
//!
//! Compiled modules embed images, so every version of the format stays readable. It is little-endian:
//!
//! ```text
//! header     "CORALNPU"  version:u32  length:u32  crc32:u32      the CRC covers every byte after it
//! memory     itcm_bytes:u32  dtcm_base:u32  dtcm_bytes:u32  arena_bytes:u32
//! board      name:blob  clock_khz:u32  requests_in_flight:u32  has_dma_engine:u32
//!            2 × { base:u32  bytes:u32  latency:u32 }            the memories of the weights and of the arena
//!            base:u32  bytes:u32                                 the overflow, or zeros
//! bindings   count:u32  { bytes:u32  access:u32  arena_offset:maybe }
//! kernels    count:u32  { executable:blob  name:blob  layer:blob  id:maybe  codegen:u32  entry:u32
//!                         dtcm_used:u32  stack_start:u32  stack_end:u32
//!                         count:u32 { address:u32  bytes:blob } }
//! commands   count:u32  { 1 slot:u32 base:u32 offset:u32 count:u32 { stride:i32 }
//!                       | 2 kernel:u32 | 3 kernel:u32 | 4 count:u32 | 5 }     point, load, run, repeat, end
//! constants  length:u32, zeros up to a multiple of 64, the bytes
//! blob       length:u32, the bytes
//! maybe      u32, all ones for none
//! ```
//!
//! That is version 3, the only one that is written. Version 2 has no board, `arena_offset`, `id` or commands: it runs
//! [`Command::in_order`] on the default board. Version 1 also lacks [`Binding::ANY_SIZE`].
#![forbid(unsafe_code)]

mod addresses;
mod command;
mod error;
mod read;
pub mod table;
mod units;
mod validate;
mod write;

use std::ops::Range;

pub use command::{Base, Command, MAX_COMMANDS_DONE, MAX_DEPTH, Pointer, Turn};
pub use coralnpu_graph::LayerId;
pub use coralnpu_target::BUFFER_ALIGNMENT;
use coralnpu_target::Board;
pub use error::Error;
pub use units::Unit;

/// The function that a module's launch stub imports from the runtime library.
///
/// Its parameters are pointer-sized words: the number of buffers, then a base pointer, a byte offset and a
/// byte length for each. The first buffer is the image and the rest are its bindings, in order.
pub const LAUNCH_IMPORT: &str = "coralnpu_launch_v1";

const MAGIC: &[u8; 8] = b"CORALNPU";
const NEWEST_VERSION: u32 = 3;
const NONE: u32 = u32::MAX;
const HEADER_BYTES: usize = 20;

/// Everything the runtime needs for one launch. [`Image::parse`] borrows the constants from its input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image<Constants = Vec<u8>> {
    pub memory: MemoryMap,
    /// What it was planned for.
    pub board: Board,
    pub bindings: Vec<Binding>,
    /// Read-only data in external memory, such as packed weights.
    pub constants: Constants,
    /// External memory that the kernels of the launch share. It starts dirty.
    pub arena_bytes: u32,
    pub kernels: Vec<Kernel>,
    pub commands: Vec<Command>,
}

/// The tightly coupled memories that the kernels were linked for. ITCM starts at address 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryMap {
    pub itcm_bytes: u32,
    pub dtcm_base: u32,
    pub dtcm_bytes: u32,
}

/// A buffer that the host passes to the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub bytes: u32,
    pub access: Access,
    /// Room that the arena keeps for it, from its first use to its last. Firmware puts it there, so an input does not
    /// outlast the launch. State has none.
    pub arena_offset: Option<u32>,
}

impl Binding {
    /// One that has no room in the arena.
    pub fn new(bytes: u32, access: Access) -> Self {
        Self { bytes, access, arena_offset: None }
    }

    /// The `bytes` of a tensor of dynamic shape. Such a binding is all that the host passes.
    pub const ANY_SIZE: u32 = u32::MAX;
}

impl<Constants> Image<Constants> {
    /// Gives each binding of [`Binding::ANY_SIZE`] the length that it has in this launch.
    pub fn size_bindings(&mut self, lengths: impl IntoIterator<Item = usize>) {
        for (binding, length) in self.bindings.iter_mut().zip(lengths) {
            if binding.bytes == Binding::ANY_SIZE {
                binding.bytes = length.try_into().unwrap_or(u32::MAX);
            }
        }
    }
}

/// What the kernels may do to a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read = 1,
    Write = 2,
    ReadWrite = 3,
}

/// One layer's program: it runs from `entry` to `mpause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The executable and export that the dispatch had in IREE's compiler.
    pub executable: String,
    pub name: String,
    /// The layer of the user's model, or empty.
    pub layer: String,
    /// None in versions 1 and 2, and in a program that only copies.
    pub id: Option<LayerId>,
    pub codegen: Codegen,
    pub entry: u32,
    pub segments: Vec<Segment>,
    /// Bytes of DTCM in use, the address table included and the stack left out. Those of a general kernel start at its
    /// base; those of a tuned one may lie anywhere.
    pub dtcm_used: u32,
    /// The addresses of the stack; empty for a kernel that has none.
    pub stack: Range<u32>,
}

/// Bytes that the runtime copies into ITCM or DTCM before a kernel starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub address: u32,
    pub bytes: Vec<u8>,
}

/// The code generator that made a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Codegen {
    Rvv = 1,
    Zvt = 2,
    General = 3,
}

impl Codegen {
    /// The name that statistics and reports use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rvv => "rvv",
            Self::Zvt => "zvt",
            Self::General => "general",
        }
    }
}

impl Kernel {
    /// The bytes that the kernel puts in ITCM.
    pub fn code_bytes(&self, memory: &MemoryMap) -> usize {
        let code = self.segments.iter().filter(|segment| segment.address < memory.itcm_bytes);
        code.map(|segment| segment.bytes.len()).sum()
    }
}
