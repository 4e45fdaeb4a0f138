//! The latency model. It estimates IBM's Spyre from guessed parameters, and says nothing about the Coral NPU.

mod meter;
mod report;
mod text;

pub use meter::{Counters, Event, Tally};
pub(crate) use meter::{Meter, Traffic, Work};
pub use report::{Pipeline, Report};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hardware {
    pub num_cores: u32,
    pub clock_ghz: f64,
    /// Of the whole chip. The cores of the grid share it equally.
    pub hbm_bandwidth_tb_s: f64,
    pub ring_bandwidth_tb_s: f64,
    pub simd_elements_per_cycle: f64,
    pub systolic_rows: f64,
    pub transcendental_penalty: f64,
    pub lx_size_mb: f64,
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            num_cores: 32,
            clock_ghz: 1.0,
            hbm_bandwidth_tb_s: 0.128,
            ring_bandwidth_tb_s: 0.064,
            simd_elements_per_cycle: 64.0,
            systolic_rows: 8.0,
            transcendental_penalty: 4.0,
            lx_size_mb: 2.0,
        }
    }
}

impl Hardware {
    pub fn validate(&self) -> Result<(), String> {
        let parameters = [
            ("num_cores", self.num_cores.into(), 1e6),
            ("clock_ghz", self.clock_ghz, 1e6),
            ("hbm_bandwidth_tb_s", self.hbm_bandwidth_tb_s, 1e12),
            ("ring_bandwidth_tb_s", self.ring_bandwidth_tb_s, 1e12),
            ("simd_elements_per_cycle", self.simd_elements_per_cycle, 1e12),
            ("systolic_rows", self.systolic_rows, 1e12),
            ("transcendental_penalty", self.transcendental_penalty, 1e12),
            ("lx_size_mb", self.lx_size_mb, 4096.0),
        ];
        match parameters.into_iter().find(|(_, value, most)| !(1e-9..=*most).contains(value)) {
            Some((name, value, most)) => {
                Err(format!("{name} is {value}, and must be positive and at most {most}"))
            }
            None => Ok(()),
        }
    }

    pub fn lx_bytes(&self) -> usize {
        (self.lx_size_mb * f64::from(1 << 20)) as usize
    }

    fn clock_hz(&self) -> f64 {
        self.clock_ghz * 1e9
    }

    fn hbm_bytes_per_second(&self) -> f64 {
        self.hbm_bandwidth_tb_s * 1e12
    }

    fn systolic_flops_per_cycle(&self) -> f64 {
        2.0 * self.simd_elements_per_cycle * self.systolic_rows
    }
}
