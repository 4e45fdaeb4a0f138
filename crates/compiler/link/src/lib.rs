//! Turns code from IREE's LLVM into NPU kernels, and kernels into ELF files.
//!
//! On the general path IREE compiles a dispatch to an object file, and its linker places that by
//! [`Layout::linker_script`]. [`Layout::finish`] then removes faulty instructions, adds start-up code and checks
//! that the result fits. The code then runs at any address.
//! If it does not fit, [`shrink_tiles`] prepares the next attempt.

#![forbid(unsafe_code)]

pub mod crt;
pub mod elf;
mod errata;
pub mod executable;
mod expression;
mod join;
mod layout;
mod linked;
mod memory_script;
mod stack;
mod startup;
mod tiles;

use coralnpu_isa::Inst;
pub use join::{JoinError, join};
pub use layout::{ENTRY_SYMBOL, Layout, Program, Workgroups};
pub use memory_script::{ScriptError, builtin_memory_map, read_memory_map};
pub use tiles::{TileLimits, limit_unrolling, shrink_tiles, step_singly};

/// Why linked code cannot be a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("its code takes {bytes} bytes and ITCM holds {capacity}")]
    Itcm { bytes: u64, capacity: u32 },
    #[error("its data and stack take {bytes} bytes and DTCM holds {capacity}")]
    Dtcm { bytes: u64, capacity: u32 },
    #[error("the size of its stack is not known at compile time")]
    UnboundedStack,
    #[error("it uses '{0}', which the core gets wrong")]
    Erratum(Inst),
    #[error("it uses the instruction {0:#010x}, which the core does not have")]
    UnknownInstruction(u32),
    #[error("it holds an address of its own code, so it cannot be moved in ITCM")]
    Immovable,
    #[error("the linker's output is not an RV32 program with the kernel in it")]
    MalformedElf,
}

/// # Panics
/// If an operand is out of range.
pub fn encode(code: &[Inst]) -> Vec<u8> {
    code.iter().flat_map(|inst| inst.encode().expect("operands are in range").to_le_bytes()).collect()
}
