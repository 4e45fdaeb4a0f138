//! The versioned container that carries kernels from the compiler to the runtime.
//!
//! One [`Image`] is one launch. The runtime maps its constants, its scratch and the launch's bindings into
//! external memory, writes their addresses to the [`table`] at the first byte of DTCM, and then runs each
//! [`Kernel`] in turn. DTCM and scratch persist from one kernel to the next; nothing outlives the launch.
//!
//! Compiled modules embed images, so every version of the format stays readable. It is little-endian:
//!
//! ```text
//! header     "CORALNPU"  version:u32  length:u32  crc32:u32      the CRC covers every byte after it
//! memory     itcm_bytes:u32  dtcm_base:u32  dtcm_bytes:u32  scratch_bytes:u32
//! bindings   count:u32  { bytes:u32  access:u32 }
//! kernels    count:u32  { executable:blob  name:blob  layer:blob  codegen:u32  entry:u32
//!                         dtcm_used:u32  stack_start:u32  stack_end:u32
//!                         count:u32 { address:u32  bytes:blob } }
//! constants  length:u32, zeros up to a multiple of 64, the bytes
//! blob       length:u32, the bytes
//! ```
//!
//! Version 2 adds [`Binding::ANY_SIZE`]. An image is written in the first version that can hold it.
#![forbid(unsafe_code)]

mod addresses;
mod error;
mod read;
pub mod table;
mod validate;
mod write;

use std::ops::Range;

pub use error::Error;

/// The function that a module's launch stub imports from the runtime library.
///
/// Its parameters are pointer-sized words: the number of buffers, then a base pointer, a byte offset and a
/// byte length for each. The first buffer is the image and the rest are its bindings, in order.
pub const LAUNCH_IMPORT: &str = "coralnpu_launch_v1";

/// Constants, scratch and each binding start at a multiple of this in the NPU's address space.
pub const BUFFER_ALIGNMENT: u32 = 64;

const MAGIC: &[u8; 8] = b"CORALNPU";
const NEWEST_VERSION: u32 = 2;
const HEADER_BYTES: usize = 20;

/// Everything the runtime needs for one launch. [`Image::parse`] borrows the constants from its input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image<Constants = Vec<u8>> {
    pub memory: MemoryMap,
    pub bindings: Vec<Binding>,
    /// Read-only data in external memory, such as packed weights.
    pub constants: Constants,
    /// External memory that the kernels of the launch share. It starts dirty.
    pub scratch_bytes: u32,
    pub kernels: Vec<Kernel>,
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
}

impl Binding {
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

    fn version(&self) -> u32 {
        if self.bindings.iter().any(|binding| binding.bytes == Binding::ANY_SIZE) { 2 } else { 1 }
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
    /// The executable and export that the dispatch had in the host compiler.
    pub executable: String,
    pub name: String,
    /// The layer of the user's model, or empty.
    pub layer: String,
    pub codegen: Codegen,
    pub entry: u32,
    pub segments: Vec<Segment>,
    /// Bytes of DTCM in use from its base, the address table included and the stack left out.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
