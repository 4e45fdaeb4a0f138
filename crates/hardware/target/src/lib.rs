//! The one description of the Coral NPU, shared by the roofline, the planner and the simulator.

#![forbid(unsafe_code)]

mod board;
pub mod dma;
mod features;
pub mod latency;
mod limits;
mod memory;
pub mod rates;

pub use board::{Board, Memory};
pub use features::{FeatureError, Features};
pub use limits::{Limits, Partition};
pub use memory::{DDR, DMA_REGISTERS, DtcmSizeError, EXTMEM, MemoryMap, ROW_BYTES, Region, rows_touched};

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
    /// Cycles from address to response for one row outside the TCMs.
    pub external_latency: u32,
    /// Whether the system has the reference SoC's DMA engine.
    pub has_dma: bool,
    pub limits: Limits,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            memory: MemoryMap::DEFAULT,
            features: Features::default(),
            board: Board::default(),
            external_latency: DEFAULT_EXTERNAL_LATENCY,
            has_dma: false,
            limits: Limits::default(),
        }
    }
}

impl Target {
    /// The share of ITCM that kernels keep to. The rest is for firmware that runs on the core.
    pub fn kernel_bytes(&self) -> u32 {
        self.limits.kernel_bytes.unwrap_or(self.memory.itcm.size / 4 * 3)
    }

    /// Cycles to move `rows` rows across the external bus, which carries one row at a time.
    pub fn external_cycles(&self, rows: u64) -> u64 {
        rows * latency::external_row_cycles(self.external_latency)
    }
}
