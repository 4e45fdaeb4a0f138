//! Why a run stopped early.

use std::fmt;

use coralnpu_isa::{GroupError, Inst};

use crate::{Counters, Erratum};

/// A run that did not reach `mpause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub pc: u32,
    /// The instruction at `pc`, if there is one.
    pub inst: Option<Inst>,
    pub cause: Cause,
    /// What the run had cost by then.
    pub counters: Counters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The pc is outside ITCM.
    Fetch,
    MisalignedJump {
        target: u32,
    },
    IllegalWord(u32),
    IllegalGroups(GroupError),
    /// An instruction that is illegal in the core's present state, and why.
    IllegalState(&'static str),
    UnknownCsr(u16),
    ReadOnlyCsr(u16),
    Load {
        address: u32,
    },
    Store {
        address: u32,
    },
    ReadOnly {
        address: u32,
    },
    StackOverflow {
        sp: u32,
        stack_size: u32,
    },
    InstructionLimit(u64),
    Ecall,
    Ebreak,
    /// `wfi`, with no interrupt that could end it.
    Sleep,
    /// A use of the DMA engine that the hardware would not report, and what is wrong with it.
    Dma(&'static str),
    Erratum(Erratum),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetch => f.write_str("instruction fetch outside ITCM"),
            Self::MisalignedJump { target } => write!(f, "jump to the misaligned address {target:#x}"),
            Self::IllegalWord(word) => write!(f, "illegal instruction {word:#010x}"),
            Self::IllegalGroups(error) => write!(f, "illegal instruction: {error}"),
            Self::IllegalState(reason) => write!(f, "illegal instruction: {reason}"),
            Self::UnknownCsr(csr) => write!(f, "illegal instruction: the core has no CSR {csr:#x}"),
            Self::ReadOnlyCsr(csr) => write!(f, "illegal instruction: CSR {csr:#x} is read-only"),
            Self::Load { address } => write!(f, "load from unmapped memory at {address:#x}"),
            Self::Store { address } => write!(f, "store to unmapped memory at {address:#x}"),
            Self::ReadOnly { address } => write!(f, "store to read-only memory at {address:#x}"),
            Self::StackOverflow { sp, stack_size } => {
                write!(f, "stack overflow: sp {sp:#x} is below the stack of {stack_size} bytes")
            }
            Self::InstructionLimit(limit) => write!(f, "no mpause within the limit of {limit} instructions"),
            Self::Ecall => f.write_str("environment call"),
            Self::Ebreak => f.write_str("breakpoint"),
            Self::Sleep => f.write_str("waiting for an interrupt that cannot come"),
            Self::Dma(reason) => write!(f, "DMA misuse: {reason}"),
            Self::Erratum(erratum) => write!(f, "hardware erratum: the core {erratum}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pc {:#x}: {}", self.pc, self.cause)?;
        self.inst.map_or(Ok(()), |inst| write!(f, " (`{inst}`)"))
    }
}

impl std::error::Error for Fault {}
