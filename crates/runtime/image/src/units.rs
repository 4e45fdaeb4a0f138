//! The optional units of a chip, and which of them a program needs.

use coralnpu_isa::Inst;
use coralnpu_target::{DMA_REGISTERS, Target};

use crate::{Codegen, Kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Matrix,
    Vector,
    Dma,
}

impl Unit {
    pub const ALL: [Self; 3] = [Self::Matrix, Self::Vector, Self::Dma];

    /// Exported files store it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Matrix => "zvt",
            Self::Vector => "rvv",
            Self::Dma => "dma",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Matrix => "the matrix unit (Zvt)",
            Self::Vector => "the vector unit",
            Self::Dma => "the DMA engine",
        }
    }

    pub fn is_in(self, system: &Target) -> bool {
        match self {
            Self::Matrix => system.features.zvtbase,
            Self::Vector => system.features.zve32x,
            Self::Dma => system.board.has_dma_engine,
        }
    }

    pub fn is_used_by(self, kernel: &Kernel) -> bool {
        match self {
            Self::Matrix => kernel.codegen == Codegen::Zvt,
            Self::Vector => kernel.codegen == Codegen::Rvv,
            Self::Dma => uses_dma(kernel),
        }
    }
}

/// An image does not record it. The code loads the address of the engine's registers just before each access.
fn uses_dma(kernel: &Kernel) -> bool {
    let words = kernel.segments.iter().flat_map(|segment| segment.bytes.as_chunks().0);
    let code: Vec<_> = words.map(|word| Inst::decode(u32::from_le_bytes(*word))).collect();
    code.windows(2).any(|pair| match *pair {
        [Some(Inst::Lui { rd, upper }), Some(Inst::Load { base, .. } | Inst::Store { base, .. })] => {
            rd == base && upper << 12 == DMA_REGISTERS.base
        }
        _ => false,
    })
}
