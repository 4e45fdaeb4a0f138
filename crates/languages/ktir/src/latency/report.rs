//! The totals, the bottleneck and the rooflines. The names of the fields are those of the JSON.

use serde::{Deserialize, Serialize};

use super::{Counters, Event, Hardware, Tally};

/// Which of a core's activities can go on at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pipeline {
    #[default]
    Serial,
    /// Compute, beside memory and the ring.
    Overlapped,
    #[serde(rename = "overlapped_3way")]
    Overlapped3Way,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub schema: &'static str,
    pub models: &'static str,
    pub kernel_cycles: f64,
    pub kernel_time_us: f64,
    pub bottleneck: &'static str,
    pub critical_core: usize,
    pub grid_cores: usize,
    pub num_cores: u32,
    pub pipeline: Pipeline,
    pub hardware: Hardware,
    pub per_core: Vec<CoreRow>,
    pub chip_roofline: ChipRoofline,
    pub core_roofline: CoreRoofline,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub critical_core_trace: Option<Vec<Event>>,
}

#[derive(Debug, Serialize)]
pub struct CoreRow {
    pub core_id: usize,
    pub compute_cycles: f64,
    pub memory_cycles: f64,
    pub comm_cycles: f64,
    pub total_cycles: f64,
    pub flops: f64,
    pub hbm_bytes: u64,
    pub comm_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Roofline {
    /// Flops for each byte of HBM traffic; infinite, and `null` in JSON, if there is none.
    #[serde(rename = "AI")]
    pub intensity: f64,
    pub compute_throughput: f64,
    pub dram_throughput: f64,
    pub achieved_gflops: f64,
    pub ceiling_gflops: f64,
    pub attainment: f64,
    pub ridge: f64,
    pub peak_gflops: f64,
}

#[derive(Debug, Serialize)]
pub struct ChipRoofline {
    #[serde(flatten)]
    pub roofline: Roofline,
    pub mean_core_active_frac: f64,
    pub grid_coverage: f64,
    pub dominant_unit: &'static str,
    pub num_cores: u32,
    pub cores_active: usize,
}

#[derive(Debug, Serialize)]
pub struct CoreRoofline {
    #[serde(rename = "core_AI")]
    pub core_intensity: f64,
    pub core_attainment: f64,
    pub core_dominant_unit: &'static str,
    pub peak_bw_gb_s: f64,
    pub ridge: f64,
    pub units: Units,
}

#[derive(Debug, Serialize)]
pub struct Units {
    pub systolic: Roofline,
    pub simd: Roofline,
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Roofline {
    /// The peaks are for each second.
    fn new(flops: f64, bytes: f64, peak_flops: f64, peak_bytes: f64, seconds: f64) -> Self {
        let intensity = if bytes > 0.0 { flops / bytes } else { f64::INFINITY };
        let (achieved, ceiling) = (share(flops, seconds), peak_flops.min(peak_bytes * intensity));
        Self {
            intensity,
            compute_throughput: achieved / peak_flops,
            dram_throughput: share(bytes, peak_bytes * seconds),
            achieved_gflops: achieved / 1e9,
            ceiling_gflops: ceiling / 1e9,
            attainment: share(achieved, ceiling),
            ridge: peak_flops / peak_bytes,
            peak_gflops: peak_flops / 1e9,
        }
    }
}

impl CoreRow {
    fn new(core_id: usize, counters: &Counters, pipeline: Pipeline) -> Self {
        let (simd, systolic) = (counters.simd(), counters.compute_matmul);
        let (compute, memory, comm) =
            (simd.cycles + systolic.cycles, counters.memory.cycles, counters.comm.cycles);
        Self {
            core_id,
            compute_cycles: compute,
            memory_cycles: memory,
            comm_cycles: comm,
            total_cycles: match pipeline {
                Pipeline::Serial => compute + memory + comm,
                Pipeline::Overlapped => compute.max(memory + comm),
                Pipeline::Overlapped3Way => compute.max(memory).max(comm),
            },
            flops: simd.amount + systolic.amount,
            hbm_bytes: counters.memory.amount as u64,
            comm_bytes: counters.comm.amount as u64,
        }
    }
}

impl Report {
    /// `counters` has an entry for each core, and there is at least one.
    pub fn new(hardware: &Hardware, counters: &[Counters], pipeline: Pipeline) -> Self {
        let rows: Vec<_> =
            counters.iter().enumerate().map(|(id, it)| CoreRow::new(id, it, pipeline)).collect();
        let critical = rows
            .iter()
            .fold(&rows[0], |best, row| if row.total_cycles > best.total_cycles { row } else { best });
        let parts = [("memory", critical.memory_cycles), ("comm", critical.comm_cycles)].into_iter();
        let (bottleneck, _) = parts
            .fold(("compute", critical.compute_cycles), |best, it| if it.1 > best.1 { it } else { best });
        let (cycles, own) = (critical.total_cycles, &counters[critical.core_id]);
        let seconds = cycles / hardware.clock_hz();

        let sum = |of: fn(&Counters) -> Tally| {
            counters.iter().map(of).fold(Tally::default(), |a, b| Tally {
                cycles: a.cycles + b.cycles,
                amount: a.amount + b.amount,
            })
        };
        let (systolic, simd) = (sum(|it| it.compute_matmul), sum(Counters::simd));
        let systolic_peak = hardware.systolic_flops_per_cycle() * hardware.clock_hz();
        let simd_peak = hardware.simd_elements_per_cycle * hardware.clock_hz();
        let is_systolic = systolic.cycles > 0.0 && systolic.cycles >= simd.cycles;
        let (unit, flops, peak) = if is_systolic {
            ("systolic", systolic.amount, systolic_peak)
        } else {
            ("simd", simd.amount, simd_peak)
        };
        let (chip_cores, bandwidth) = (f64::from(hardware.num_cores), hardware.hbm_bytes_per_second());
        let cores_active = rows.iter().filter(|row| row.total_cycles > 0.0).count();
        let chip_roofline = ChipRoofline {
            roofline: Roofline::new(flops, sum(|it| it.memory).amount, peak * chip_cores, bandwidth, seconds),
            mean_core_active_frac: share(rows.iter().map(|row| row.total_cycles).sum(), chip_cores * cycles),
            grid_coverage: cores_active as f64 / chip_cores,
            dominant_unit: unit,
            num_cores: hardware.num_cores,
            cores_active,
        };

        let bandwidth = bandwidth / cores_active.max(1) as f64;
        let of_unit =
            |tally: Tally, peak| Roofline::new(tally.amount, own.memory.amount, peak, bandwidth, seconds);
        let units = Units {
            systolic: of_unit(own.compute_matmul, systolic_peak),
            simd: of_unit(own.simd(), simd_peak),
        };
        let dominant = if is_systolic { &units.systolic } else { &units.simd };
        Self {
            schema: "coralnpu.ktir.latency.v1",
            models: "IBM Spyre, not the Coral NPU",
            kernel_cycles: cycles,
            kernel_time_us: cycles / (hardware.clock_hz() / 1e6),
            bottleneck,
            critical_core: critical.core_id,
            grid_cores: rows.len(),
            num_cores: hardware.num_cores,
            pipeline,
            hardware: *hardware,
            per_core: rows,
            chip_roofline,
            core_roofline: CoreRoofline {
                core_intensity: dominant.intensity,
                core_attainment: dominant.attainment,
                core_dominant_unit: unit,
                peak_bw_gb_s: bandwidth / 1e9,
                ridge: dominant.ridge,
                units,
            },
            critical_core_trace: own
                .trace
                .as_ref()
                .map(|trace| trace.iter().filter(|it| it.cycles > 0.0).copied().collect()),
        }
    }
}
