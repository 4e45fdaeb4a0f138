//! One row of a report: a dispatch, with what its kernels cost.

use coralnpu_stats::Record;
use coralnpu_stats::simulator::basis;
use coralnpu_target::rates::{RVV_MACS_PER_CYCLE, ZVT_MACS_PER_CYCLE};
use serde::Serialize;

use crate::placement::Placed;
use crate::units::time;

/// Its fields are those of `coralnpu.report.v1`. `None` is a figure that is not known.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Layer {
    #[serde(skip)]
    pub placed: Placed,
    pub layer: String,
    pub dispatch: String,
    pub device: String,
    pub verdict: String,
    pub reason: String,
    pub roofline_npu_ns: f64,
    pub roofline_host_ns: f64,
    pub codegen: Option<String>,
    pub runs: Option<u64>,
    pub macs: Option<u64>,
    pub cycles: Option<u64>,
    pub cycles_basis: Option<String>,
    pub instructions: Option<u64>,
    pub peak_macs_per_cycle: Option<u32>,
    pub share_of_peak: Option<f64>,
    pub itcm_bytes: Option<u64>,
    pub dtcm_bytes: Option<u64>,
    pub bytes_moved: Option<u64>,
}

impl Layer {
    pub fn new(placed: Placed, records: &[&Record]) -> Self {
        // A back end gives zero for what it cannot count.
        let sum =
            |field: fn(&Record) -> u64| Some(records.iter().copied().map(field).sum()).filter(|&it| it > 0);
        let counted = (records.len() / placed.kernels.len().max(1)) as u64;
        let runs = if placed.is_on_npu() { Some(counted) } else { placed.repeats };
        let summed = |each: u64| each.saturating_mul(runs.unwrap_or(1));
        let cycles = sum(|record| record.cycles.total);
        let cycles_basis = cycles.and(records.first()).map(|record| record.cycles.basis.clone());
        let macs = placed.macs.map(summed);
        let peak = peak_macs_per_cycle(&placed);
        let timed = cycles.filter(|_| cycles_basis.as_deref() != Some(basis::INSTRUCTIONS));
        let share = || Some(macs? as f64 / timed? as f64 / f64::from(peak?));
        Self {
            layer: placed.layer.clone(),
            dispatch: placed.name.clone(),
            device: placed.device.clone(),
            verdict: placed.verdict.clone(),
            reason: reason(&placed),
            roofline_npu_ns: placed.npu_ns,
            roofline_host_ns: placed.host_ns,
            codegen: placed.codegen.clone(),
            runs,
            macs,
            cycles,
            instructions: sum(|record| record.instret.kernel),
            peak_macs_per_cycle: peak,
            share_of_peak: share(),
            cycles_basis,
            itcm_bytes: placed.itcm_bytes(),
            dtcm_bytes: placed.dtcm_bytes(),
            bytes_moved: if placed.is_on_npu() {
                records.iter().filter_map(|record| record.external_bytes).reduce(u64::saturating_add)
            } else {
                Some(summed(placed.bytes)).filter(|&bytes| bytes > 0)
            },
            placed,
        }
    }

    /// The estimate for all its runs on the host.
    pub fn host_ns(&self) -> f64 {
        self.roofline_host_ns * self.runs.unwrap_or(1) as f64
    }

    /// `rvv`, `zvt`, `general` or `host`.
    pub fn path(&self) -> &str {
        self.codegen.as_deref().unwrap_or(&self.device)
    }
}

/// The nominal rate of the unit that runs the layer. Narrower factors pack more into a 32-bit lane.
fn peak_macs_per_cycle(placed: &Placed) -> Option<u32> {
    let packing = 32 / placed.factor_bits?.clamp(8, 32);
    Some(packing * if placed.codegen.as_deref()? == "zvt" { ZVT_MACS_PER_CYCLE } else { RVV_MACS_PER_CYCLE })
}

fn reason(placed: &Placed) -> String {
    let verdict = placed.verdict_in_words();
    // The compiler's reason is the roofline's, and then what happened later.
    let (_, later) = placed.reason.split_once("; ").unwrap_or_default();
    match placed.verdict.as_str() {
        "meets-threshold" if placed.kernels.is_empty() => "folded into its neighbours".into(),
        "meets-threshold" | "not-worth-it" => {
            let later = if later.is_empty() { String::new() } else { format!("; {later}") };
            format!("{verdict}: NPU {}, host {}{later}", time(placed.npu_ns), time(placed.host_ns))
        }
        _ => match placed.reason.split_once("moved to the host: ") {
            Some((_, cause)) => format!("{verdict}: {cause}"),
            None => placed.reason.clone(),
        },
    }
}
