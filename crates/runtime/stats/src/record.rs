//! `coralnpu.stats.v1`: what one kernel cost. Fields are in the order in which they are written.
//!
//! A count that an external back end cannot give is zero or `None` here, and is left out of the JSON.

pub use coralnpu_graph::{Layer, LayerId};
use coralnpu_target::Board;
use serde::{Deserialize, Serialize};

pub const SCHEMA: &str = "coralnpu.stats.v1";

/// The status code of a kernel that ran to its end.
pub const OK: &str = "OK";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Record {
    pub schema: String,
    pub dispatch: Dispatch,
    pub backend: Backend,
    pub status: Status,
    pub codegen: String,
    pub cycles: Cycles,
    pub instret: Instret,
    /// 16 for each row that the core touches outside the TCMs, or that the host copies into them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_bytes: Option<u64>,
    pub memory: Memory,
    pub system: System,
    pub launch: Launch,
    /// Empty unless it was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dma: Vec<Transfer>,
}

/// What the kernel ran on.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct System {
    pub name: String,
    pub clock_khz: u32,
    pub weights_latency: u32,
    pub arena_latency: u32,
    pub requests_in_flight: u32,
    /// Whether the model of its bus has never been compared with the RTL.
    pub unmeasured: bool,
}

impl From<&Board> for System {
    fn from(board: &Board) -> Self {
        Self {
            name: board.name.to_string(),
            clock_khz: board.clock_khz,
            weights_latency: board.weights.latency,
            arena_latency: board.arena.latency,
            requests_in_flight: board.requests_in_flight,
            unmeasured: !board.is_measured(),
        }
    }
}

impl Default for System {
    fn default() -> Self {
        Self::from(&Board::default())
    }
}

impl System {
    /// The sentence that goes with estimated cycles, if it is unmeasured.
    pub fn warning(&self) -> Option<String> {
        let requests = self.requests_in_flight;
        let warning = format!(
            "A bus with {requests} requests in flight is unmeasured: no RTL has confirmed its timing."
        );
        self.unmeasured.then_some(warning)
    }
}

/// The launch that the kernel is part of, and what all of that takes outside the TCMs.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Launch {
    /// Launches are numbered as they first run. One that runs again keeps its number.
    pub ordinal: u32,
    /// Constants and code.
    pub flash_bytes: u64,
    /// The arena and state.
    pub ram_bytes: u64,
}

/// A time in which the DMA engine was busy, in cycles from the kernel's entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Transfer {
    pub start: u64,
    pub end: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Dispatch {
    pub executable: String,
    pub name: String,
    pub ordinal: u32,
    pub layer: String,
    /// As in the placement. A kernel that only copies has none, and nor has one of a module from before ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<LayerId>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Backend {
    pub simulator: String,
    /// The simulator that was asked for, if the built-in one stood in for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Status {
    pub code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Cycles {
    /// `kernel`, the host's copies into the TCMs, and its starting of the core.
    #[serde(default, skip_serializing_if = "is_unmeasured")]
    pub total: u64,
    #[serde(default, skip_serializing_if = "is_unmeasured")]
    pub kernel: u64,
    pub basis: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Instret {
    #[serde(default, skip_serializing_if = "is_unmeasured")]
    pub kernel: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Memory {
    pub itcm: Area,
    pub dtcm: Area,
    /// The DTCM between the data and the stack. Kernels allocate nothing, so none of it is used.
    pub heap: Area,
    pub stack: Stack,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Area {
    pub start: u32,
    pub size: u32,
    pub used: u32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Stack {
    pub start: u32,
    pub size: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overflow: Option<bool>,
}

fn is_unmeasured(count: &u64) -> bool {
    *count == 0
}
