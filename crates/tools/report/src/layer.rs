//! One row of a report: a dispatch, with what its kernels cost.

use coralnpu_graph::facts::Demand;
use coralnpu_placement::record::{Device, Placed, Verdict};
use coralnpu_stats::Record;
use coralnpu_stats::simulator::basis;
use coralnpu_target::rates::{RVV_MACS_PER_CYCLE, ZVT_MACS_PER_CYCLE};
use serde::Serialize;

use crate::limits::{Bound, Limits};
use crate::operators::Operator;
use crate::units::time;

/// Its fields are those of `coralnpu.report.v1`. `None` is a figure that is not known.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Layer {
    #[serde(skip)]
    pub placed: Placed,
    pub layer: String,
    pub dispatch: String,
    /// Of its main operator, or else of the dispatch.
    pub kind: String,
    pub operators: Vec<Operator>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Whether other rows have the name of the same operator.
    #[serde(skip)]
    pub is_part: bool,
    pub device: Device,
    pub verdict: Verdict,
    pub reason: String,
    pub roofline_npu_ns: f64,
    pub roofline_host_ns: f64,
    pub codegen: Option<String>,
    pub runs: Option<u64>,
    pub macs: Option<u64>,
    pub cycles: Option<u64>,
    pub share: Option<f64>,
    pub limits: Option<Limits>,
    pub bound: Option<Bound>,
    pub floor_cycles: Option<u64>,
    /// The multiply-accumulates that are left to do, or without any the elements that it handles.
    #[serde(skip)]
    pub work: Option<f64>,
    pub cycles_basis: Option<String>,
    pub instructions: Option<u64>,
    pub peak_macs_per_cycle: Option<u32>,
    pub share_of_peak: Option<f64>,
    pub itcm_bytes: Option<u64>,
    pub dtcm_bytes: Option<u64>,
    pub bytes_moved: Option<u64>,
}

impl Layer {
    /// With a `threshold` of 0, the roofline model decided nothing.
    pub fn new(placed: Placed, records: &[&Record], threshold: f64) -> Self {
        // A back end gives zero for what it cannot count.
        let sum =
            |field: fn(&Record) -> u64| Some(records.iter().copied().map(field).sum()).filter(|&it| it > 0);
        // A cascade starts a layer's kernels many times for one run of it.
        let (kernel_runs, turns) =
            placed.work.map_or((placed.kernels.len() as u64, 1), |it| (it.kernel_runs, it.turns));
        let launches = records.len() as u64 / kernel_runs.max(1);
        let counted = launches * turns;
        let runs = if placed.is_on_npu() { Some(counted) } else { placed.repeats };
        let summed = |each: u64| each.saturating_mul(runs.unwrap_or(1));
        let cycles = sum(|record| record.cycles.total);
        let cycles_basis = cycles.and(records.first()).map(|record| record.cycles.basis.clone());
        let macs = placed.macs.map(summed);
        let peak = peak_macs_per_cycle(&placed);
        let timed = cycles.filter(|_| cycles_basis.as_deref() != Some(basis::INSTRUCTIONS));
        let planned = placed.work.filter(|it| it.demand.elements > 0.0);
        let general = Demand {
            elements: macs.unwrap_or(summed(placed.ops)) as f64,
            vector_cycles: macs.unwrap_or(summed(placed.ops)) as f64 / f64::from(RVV_MACS_PER_CYCLE),
            array_cycles: 0.0,
        };
        let demand = planned.map_or(general, |it| Demand::default().plus(launches as f64, it.demand));
        let limits = timed
            .and_then(|_| Limits::new(records, demand, planned.map_or(0, |it| launches * it.constant_bytes)));
        let work = timed.map(|_| macs.map_or(demand.elements, |macs| demand.elements.min(macs as f64)));
        let share = || Some(work? / timed? as f64 / f64::from(peak?));
        let contents = placed.contents.clone().unwrap_or_default();
        Self {
            layer: placed.layer.clone(),
            dispatch: placed.name.clone(),
            kind: placed.kind().into(),
            operators: Vec::new(),
            reads: contents.reads,
            writes: contents.writes,
            is_part: false,
            share: None,
            limits,
            bound: limits.map(Limits::bound),
            floor_cycles: limits.map(Limits::floor),
            work,
            device: placed.device,
            verdict: placed.verdict,
            reason: reason(&placed, threshold),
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

    /// As in `CONV_2D + ADD`.
    pub fn operator_kinds(&self) -> String {
        let mut kinds: Vec<_> = self.operators.iter().map(|it| &*it.kind).collect();
        kinds.dedup();
        match kinds[..] {
            [] => self.kind.clone(),
            _ if self.is_part && self.macs.is_none() => {
                format!("{} ({})", kinds.join(" + "), self.placed.kind())
            }
            _ => kinds.join(" + "),
        }
    }

    /// As in `1x8x8x1xi8 -> 1x8x8x16xi8`. They are the model's own, if it has them and the layer is all of its operators.
    pub fn tensors(&self) -> String {
        let ends = self
            .operators
            .first()
            .zip(self.operators.last())
            .map(|(first, last)| (&first.inputs, &last.outputs));
        let ends =
            ends.filter(|it| !it.0.is_empty() && !it.1.is_empty() && (!self.is_part || self.macs.is_some()));
        let (reads, writes) = ends.unwrap_or((&self.reads, &self.writes));
        let list = |types: &[String]| match types {
            [first, _, _, ..] => format!("{first} and {} more", types.len() - 1),
            _ => types.join(", "),
        };
        if writes.is_empty() { String::new() } else { format!("{} -> {}", list(reads), list(writes)) }
    }

    /// `rvv`, `zvt`, `general` or `host`.
    pub fn path(&self) -> &str {
        self.codegen.as_deref().unwrap_or(self.device.name())
    }
}

/// The nominal rate of the unit that runs the layer. Narrower factors pack more into a 32-bit lane.
fn peak_macs_per_cycle(placed: &Placed) -> Option<u32> {
    let packing = 32 / placed.factor_bits?.clamp(8, 32);
    Some(packing * if placed.codegen.as_deref()? == "zvt" { ZVT_MACS_PER_CYCLE } else { RVV_MACS_PER_CYCLE })
}

fn reason(placed: &Placed, threshold: f64) -> String {
    let verdict = placed.verdict_in_words();
    // The compiler's reason is the roofline's, and then what happened later.
    let (_, later) = placed.reason.split_once("; ").unwrap_or_default();
    match placed.verdict {
        Verdict::MeetsThreshold if placed.kernels.is_empty() => "folded into its neighbours".into(),
        Verdict::MeetsThreshold if threshold == 0.0 => later.into(),
        Verdict::MeetsThreshold | Verdict::NotWorthIt => {
            let later = if later.is_empty() { String::new() } else { format!("; {later}") };
            format!("{verdict}: NPU {}, host {}{later}", time(placed.npu_ns), time(placed.host_ns))
        }
        _ => match placed.reason.split_once("moved to the host: ") {
            Some((_, cause)) => format!("{verdict}: {cause}"),
            None => placed.reason.clone(),
        },
    }
}
