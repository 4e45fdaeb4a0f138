//! What surrounds the core: its clock, its bus and the memories on it.

use crate::rates::CLOCK_MHZ;
use crate::{DDR, DEFAULT_EXTERNAL_LATENCY, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Board {
    pub clock_khz: u32,
    /// How many rows the load/store unit may have asked for at one time.
    pub requests_in_flight: u32,
    /// Whether there is the reference SoC's DMA engine.
    pub has_dma_engine: bool,
    /// Holds a program's constants, and its code until that is loaded.
    pub weights: Memory,
    /// Holds inputs, results, state, and the tensors that do not stay in DTCM.
    pub arena: Memory,
}

/// A memory on the external bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub region: Region,
    /// Cycles from address to response for one row.
    pub latency: u32,
}

impl Default for Board {
    fn default() -> Self {
        let memory = Memory { region: DDR, latency: DEFAULT_EXTERNAL_LATENCY };
        Self {
            clock_khz: 1000 * CLOCK_MHZ,
            requests_in_flight: 1,
            has_dma_engine: true,
            weights: memory,
            arena: memory,
        }
    }
}
