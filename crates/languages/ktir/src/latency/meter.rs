//! Prices each executed op by its cost class.

use serde::{Deserialize, Serialize};

use super::Hardware;
use crate::ops::{Cost, Definition};

/// What one load or store moves.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// In whole sticks.
    pub hbm_bytes: u64,
    pub lx_bytes: u64,
    /// Whether the tile spans HBM and LX, the one case in which LX bytes cost time.
    pub crosses_ring: bool,
}

/// The size of one execution of an op.
pub enum Work {
    Elements(usize),
    Products(usize),
    Transfer(Traffic),
    RingBytes(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub cycles: f64,
    /// Flops, or for memory and the ring, bytes.
    pub amount: f64,
}

/// What one core did, by category.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub compute_float: Tally,
    pub compute_transcendental: Tally,
    pub compute_int: Tally,
    pub compute_matmul: Tally,
    pub memory: Tally,
    pub comm: Tally,
    #[serde(skip_deserializing)]
    pub trace: Option<Vec<Event>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Event {
    pub op_type: &'static str,
    pub category: &'static str,
    pub cycles: f64,
}

#[derive(Clone)]
pub struct Meter {
    pub counters: Counters,
    /// Roughly how many elements the interpreter has touched.
    pub elements: u64,
    hardware: Hardware,
    hbm_bytes_per_cycle: f64,
    ring_bytes_per_cycle: f64,
}

impl Meter {
    pub fn new(hardware: &Hardware, cores: usize, trace: bool) -> Self {
        Self {
            counters: Counters { trace: trace.then(Vec::new), ..Counters::default() },
            elements: 0,
            hardware: *hardware,
            hbm_bytes_per_cycle: hardware.hbm_bytes_per_second() / hardware.clock_hz() / cores as f64,
            ring_bytes_per_cycle: hardware.ring_bandwidth_tb_s * 1e12 / hardware.clock_hz(),
        }
    }

    pub fn charge(&mut self, op: &Definition, work: Work) {
        let Self { counters, hardware, .. } = self;
        let (cycles, amount) = match work {
            Work::Elements(count) => (count as f64 / hardware.simd_elements_per_cycle, count as f64),
            Work::Products(count) => {
                (2.0 * count as f64 / hardware.systolic_flops_per_cycle(), 2.0 * count as f64)
            }
            Work::RingBytes(bytes) => (bytes as f64 / self.ring_bytes_per_cycle, bytes as f64),
            Work::Transfer(Traffic { hbm_bytes, lx_bytes, crosses_ring }) => {
                let (hbm, lx) = (hbm_bytes as f64, if crosses_ring { lx_bytes as f64 } else { 0.0 });
                ((hbm / self.hbm_bytes_per_cycle).max(lx / self.ring_bytes_per_cycle), hbm + lx)
            }
        };
        self.elements += amount as u64;
        let (category, tally, factor) = match op.cost {
            Cost::Free => ("zero", None, 0.0),
            // Scalar integers are address arithmetic.
            Cost::Integer if amount <= 1.0 => ("compute_int", None, 0.0),
            Cost::Integer => ("compute_int", Some(&mut counters.compute_int), 1.0),
            Cost::Float => ("compute_float", Some(&mut counters.compute_float), 1.0),
            Cost::Transcendental => (
                "compute_transcendental",
                Some(&mut counters.compute_transcendental),
                hardware.transcendental_penalty,
            ),
            Cost::Matmul => ("compute_matmul", Some(&mut counters.compute_matmul), 1.0),
            Cost::Memory => ("memory", Some(&mut counters.memory), 1.0),
            Cost::Communication => ("comm", Some(&mut counters.comm), 1.0),
        };
        let cycles = cycles * factor;
        if let Some(tally) = tally {
            *tally = Tally { cycles: tally.cycles + cycles, amount: tally.amount + amount };
        }
        if let Some(trace) = &mut counters.trace {
            trace.push(Event { op_type: op.name, category, cycles });
        }
    }
}

impl Counters {
    pub(super) fn simd(&self) -> Tally {
        let parts = [self.compute_float, self.compute_transcendental, self.compute_int];
        Tally {
            cycles: parts.iter().map(|it| it.cycles).sum(),
            amount: parts.iter().map(|it| it.amount).sum(),
        }
    }
}
