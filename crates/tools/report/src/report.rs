//! A whole run, layer by layer, and its JSON form.

use coralnpu_stats::Record;
use coralnpu_stats::simulator::basis;
use coralnpu_target::rates::CLOCK_MHZ;
use serde::Serialize;

use crate::layer::Layer;
use crate::placement::Placement;
use crate::units::time;

pub struct Report {
    pub(crate) model: String,
    /// Without its dispatches, which are in `layers`.
    pub(crate) placement: Placement,
    pub(crate) memory_latency: u32,
    pub(crate) layers: Vec<Layer>,
    /// Each kernel's run in order, with the position of its layer.
    pub(crate) runs: Vec<(Option<usize>, Record)>,
}

#[derive(Serialize)]
pub struct Totals {
    pub layers: usize,
    pub npu_layers: usize,
    pub macs: u64,
    pub npu_macs: u64,
    pub cycles: Option<u64>,
    pub cycles_basis: Option<String>,
    pub instructions: Option<u64>,
    pub npu_bytes_moved: Option<u64>,
    pub roofline_host_ns: f64,
    pub itcm_bytes: Option<u64>,
    pub dtcm_bytes: Option<u64>,
    pub peak_buffer_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Document<'a> {
    schema: &'a str,
    model: &'a str,
    simulator: Option<&'a str>,
    clock_mhz: u32,
    memory_latency: u32,
    threshold: f64,
    itcm_size: u64,
    dtcm_size: u64,
    totals: Totals,
    layers: &'a [Layer],
}

impl Report {
    pub fn new(model: String, mut placement: Placement, records: Vec<Record>, memory_latency: u32) -> Self {
        let runs: Vec<_> = placement.owners(&records).into_iter().zip(records).collect();
        let mut own = vec![Vec::new(); placement.dispatches.len()];
        for (owner, record) in &runs {
            owner.iter().for_each(|&owner| own[owner].push(record));
        }
        let layers = placement.dispatches.drain(..).zip(own).map(|(placed, own)| Layer::new(placed, &own));
        Self { model, layers: layers.collect(), placement, memory_latency, runs }
    }

    pub(crate) fn totals(&self) -> Totals {
        let on = |npu| self.layers.iter().filter(move |layer| layer.placed.is_on_npu() == npu);
        let macs = |npu| on(npu).filter_map(|layer| layer.macs).fold(0, u64::saturating_add);
        let sum = |field: fn(&Record) -> u64| {
            Some(self.runs.iter().map(|it| field(&it.1)).sum()).filter(|&it| it > 0)
        };
        let peak = self.placement.peak_buffers;
        Totals {
            layers: self.layers.len(),
            npu_layers: on(true).count(),
            macs: macs(true).saturating_add(macs(false)),
            npu_macs: macs(true),
            cycles: sum(|record| record.cycles.total),
            cycles_basis: self.runs.first().map(|_| self.basis().to_owned()),
            instructions: sum(|record| record.instret.kernel),
            npu_bytes_moved: sum(|record| record.external_bytes),
            roofline_host_ns: on(false).fold(0.0, |sum, layer| sum + layer.host_ns()),
            itcm_bytes: self.layers.iter().filter_map(|layer| layer.itcm_bytes).max(),
            dtcm_bytes: self.layers.iter().filter_map(|layer| layer.dtcm_bytes).max(),
            peak_buffer_bytes: (!peak.is_lower_bound).then_some(peak.bytes),
        }
    }

    pub(crate) fn basis(&self) -> &str {
        self.runs.first().map_or(basis::ESTIMATE, |(_, record)| &record.cycles.basis)
    }

    /// The sentence that goes with any figure in cycles.
    pub(crate) fn basis_note(&self) -> String {
        match self.basis() {
            basis::ESTIMATE => {
                format!(
                    "Cycles are the simulator's estimates, with a memory latency of {}.",
                    self.memory_latency
                )
            }
            other => basis::note(other).into(),
        }
    }

    /// How long the cycles take, unless they are only a count of instructions.
    pub(crate) fn duration(&self, cycles: u64) -> Option<String> {
        (self.basis() != basis::INSTRUCTIONS)
            .then(|| format!("{} at {CLOCK_MHZ} MHz", time(nanoseconds(cycles))))
    }

    /// What to do about layers that the NPU could run and does not.
    pub(crate) fn advice(&self) -> Option<&'static str> {
        self.layers.iter().any(|layer| layer.verdict == "not-worth-it").then_some(
            "To put the layers that are not worth it on the NPU too, leave out --coralnpu-roofline-speedup-threshold.",
        )
    }

    pub fn to_json(&self) -> String {
        let document = Document {
            schema: "coralnpu.report.v1",
            model: &self.model,
            simulator: self.runs.first().map(|(_, record)| record.backend.simulator.as_str()),
            clock_mhz: CLOCK_MHZ,
            memory_latency: self.memory_latency,
            threshold: self.placement.threshold,
            itcm_size: self.placement.itcm_bytes,
            dtcm_size: self.placement.dtcm_bytes,
            totals: self.totals(),
            layers: &self.layers,
        };
        serde_json::to_string_pretty(&document).expect("a report is plain data") + "\n"
    }
}

/// The length of `cycles` at the nominal clock.
pub fn nanoseconds(cycles: u64) -> f64 {
    cycles as f64 * 1000.0 / f64::from(CLOCK_MHZ)
}
