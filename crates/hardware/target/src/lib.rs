//! The one description of the Coral NPU, shared by the roofline, the planner and the simulator.

#![forbid(unsafe_code)]

mod board;
pub mod dma;
mod features;
pub mod latency;
mod layout;
mod limits;
mod memory;
pub mod rates;

pub use board::{Board, BusTiming, Memory, Name, Place};
pub use features::{FeatureError, Features};
pub use layout::{BUFFER_ALIGNMENT, DoesNotFit, Footprint, Layout};
pub use limits::{Limits, Partition};
pub use memory::{
    DDR, DMA_REGISTERS, DtcmSizeError, EXTERNAL, EXTMEM, MemoryMap, ROW_BYTES, Region, rows_touched,
};

/// Bytes in one vector register of the core that the simulator and tuned code assume.
pub const VLEN_BYTES: u32 = 16;

/// The external latency of the reference SoC's on-chip SRAM, in cycles. DDR is about 100.
pub const DEFAULT_EXTERNAL_LATENCY: u32 = 10;

/// One configuration of the NPU and the system around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub memory: MemoryMap,
    pub features: Features,
    pub board: Board,
    /// Whether kernels fetch tiles with the board's DMA engine.
    pub fetches_by_dma: bool,
    pub limits: Limits,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            memory: MemoryMap::DEFAULT,
            features: Features::default(),
            board: Board::default(),
            fetches_by_dma: false,
            limits: Limits::default(),
        }
    }
}

impl Target {
    /// The share of ITCM that kernels keep to. The rest is for firmware that runs on the core.
    pub fn kernel_bytes(&self) -> u32 {
        self.limits.kernel_bytes.unwrap_or(self.memory.itcm.size / 4 * 3)
    }

    /// Cycles to load `rows` rows of code from the memory of the weights, one row at a time.
    pub fn external_cycles(&self, rows: u64) -> u64 {
        rows * latency::external_row_cycles(self.board.weights.latency)
    }
}
