//! A whole run, layer by layer, and its JSON form.

use std::collections::HashMap;

use coralnpu_graph::facts::Role;
use coralnpu_placement::record::{Placement, Verdict};
use coralnpu_stats::Record;
use coralnpu_stats::record::{LayerId, System};
use coralnpu_stats::simulator::basis;
use serde::Serialize;

use crate::advice::Advice;
use crate::layer::Layer;
use crate::operators::{Operator, Operators};
use crate::owners::owners;
use crate::summary::Kind;
use crate::units::{count, milliseconds, printable};

pub struct Report {
    pub(crate) model: String,
    /// Without its dispatches, which are in `layers`.
    pub(crate) placement: Placement,
    /// The default if no kernel ran.
    pub(crate) system: System,
    pub(crate) layers: Vec<Layer>,
    /// Each kernel's run in order, with the position of its layer.
    pub(crate) runs: Vec<(usize, Record)>,
    /// The changes that are worth making, the best first, and the others.
    pub(crate) advice: Vec<Advice>,
    pub(crate) tried: Vec<Advice>,
}

/// Here and in a block, a layer is its position in the report.
#[derive(Serialize)]
pub struct Cascade {
    pub layers: Vec<usize>,
    pub pieces: u64,
}

/// A tensor in the arena.
#[derive(Serialize)]
pub struct Block {
    pub role: Role,
    pub offset: u64,
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

#[derive(Serialize)]
pub struct Totals {
    pub layers: usize,
    pub npu_layers: usize,
    pub macs: u64,
    pub npu_macs: u64,
    pub cycles: Option<u64>,
    pub cycles_basis: Option<String>,
    pub milliseconds: Option<f64>,
    pub instructions: Option<u64>,
    pub npu_bytes_moved: Option<u64>,
    pub roofline_host_ns: f64,
    pub itcm_bytes: Option<u64>,
    pub dtcm_bytes: Option<u64>,
    pub peak_buffer_bytes: Option<u64>,
    pub flash_bytes: Option<u64>,
    pub ram_bytes: Option<u64>,
    pub uncounted: Omitted,
}

/// What runs and is not in the total of cycles.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Omitted {
    pub host_layers: usize,
    /// Those that IREE does.
    pub copies: usize,
    pub fills: usize,
}

#[derive(Serialize)]
pub struct Document<'a> {
    schema: &'a str,
    model: &'a str,
    simulator: Option<&'a str>,
    system: Option<&'a System>,
    clock_mhz: Option<serde_json::Number>,
    memory_latency: Option<u32>,
    threshold: f64,
    itcm_size: u64,
    dtcm_size: u64,
    totals: Totals,
    costliest: Vec<usize>,
    kinds: Vec<Kind>,
    advice: &'a [Advice],
    tried: &'a [Advice],
    cascades: Vec<Cascade>,
    arena: Vec<Block>,
    layers: &'a [Layer],
}

impl Report {
    pub fn new(model: String, mut placement: Placement, records: Vec<Record>) -> Self {
        let system = records.first().map(|record| record.system.clone()).unwrap_or_default();
        let runs: Vec<_> = owners(&mut placement, &records).into_iter().zip(records).collect();
        let mut own = vec![Vec::new(); placement.dispatches.len()];
        for (owner, record) in &runs {
            own[*owner].push(record);
        }
        let dispatches = placement.dispatches.drain(..).zip(own);
        let mut layers: Vec<_> =
            dispatches.map(|(placed, own)| Layer::new(placed, &own, placement.threshold)).collect();
        let all: u64 = layers.iter().filter_map(|layer| layer.cycles).sum();
        layers.iter_mut().for_each(|layer| layer.share = layer.cycles.map(|own| own as f64 / all as f64));
        Self { model, layers, placement, system, runs, advice: Vec::new(), tried: Vec::new() }
    }

    /// Tells each layer which of the model's `operators` it holds.
    pub fn with_operators(mut self, operators: &[Operator]) -> Self {
        let (operators, mut rows) = (Operators::new(operators), HashMap::new());
        self.layers.iter().for_each(|layer| *rows.entry(layer.layer.clone()).or_insert(0) += 1);
        for layer in &mut self.layers {
            layer.operators = operators.fused(&layer.layer, layer.placed.contents.as_ref());
            layer.is_part = rows[&layer.layer] > 1;
            // A dispatch may be named after the conversion that ends it.
            let rank = |it: &&Operator| (it.kind.to_lowercase().contains("quantize"), it.name != layer.layer);
            if let Some(own) = layer.operators.iter().min_by_key(rank) {
                layer.kind = own.kind.clone();
            }
        }
        self
    }

    /// Whether it has cycles from the built-in simulator, which changes can be held against.
    pub fn is_estimated(&self) -> bool {
        !self.runs.is_empty() && self.basis() == basis::ESTIMATE
    }

    pub fn dtcm_bytes(&self) -> u64 {
        self.placement.dtcm_bytes
    }

    fn positions(&self) -> HashMap<LayerId, usize> {
        self.layers.iter().enumerate().filter_map(|(at, layer)| Some((layer.placed.id?, at))).collect()
    }

    pub(crate) fn cascades(&self) -> Vec<Cascade> {
        let positions = self.positions();
        let cascades = self.placement.facts.cascades.iter().filter_map(|cascade| {
            let mut layers: Vec<_> =
                cascade.layers.iter().map(|it| positions.get(it).copied()).collect::<Option<_>>()?;
            layers.sort_unstable();
            Some(Cascade { layers, pieces: cascade.pieces })
        });
        cascades.collect()
    }

    pub(crate) fn arena(&self) -> Vec<Block> {
        let positions = self.positions();
        let blocks = self.placement.facts.arena.iter().filter_map(|it| {
            let [first, last] = it.layers.map(|layer| positions.get(&layer).copied());
            Some(Block { role: it.role, offset: it.offset, bytes: it.bytes, first: first?, last: last? })
        });
        blocks.collect()
    }

    pub(crate) fn totals(&self) -> Totals {
        let layers = || self.layers.iter().filter(|layer| layer.placed.is_layer());
        let on = |npu| layers().filter(move |layer| layer.placed.is_on_npu() == npu);
        let macs = |npu| on(npu).filter_map(|layer| layer.macs).fold(0, u64::saturating_add);
        let sum = |field: fn(&Record) -> u64| {
            Some(self.runs.iter().map(|it| field(&it.1)).sum()).filter(|&it| it > 0)
        };
        let peak = self.placement.peak_buffers;
        let launches: HashMap<_, _> =
            self.runs.iter().map(|(_, it)| (it.launch.ordinal, it.launch)).collect();
        let cycles = sum(|record| record.cycles.total);
        Totals {
            layers: layers().count(),
            npu_layers: on(true).count(),
            macs: macs(true).saturating_add(macs(false)),
            npu_macs: macs(true),
            cycles,
            cycles_basis: self.runs.first().map(|_| self.basis().to_owned()),
            milliseconds: cycles.filter(|_| self.is_timed()).map(|cycles| self.nanoseconds(cycles) / 1e6),
            instructions: sum(|record| record.instret.kernel),
            npu_bytes_moved: self
                .runs
                .iter()
                .filter_map(|it| it.1.external_bytes)
                .reduce(u64::saturating_add),
            roofline_host_ns: on(false).fold(0.0, |sum, layer| sum + layer.host_ns()),
            itcm_bytes: self.layers.iter().filter_map(|layer| layer.itcm_bytes).max(),
            dtcm_bytes: self.layers.iter().filter_map(|layer| layer.dtcm_bytes).max(),
            peak_buffer_bytes: (!peak.is_lower_bound).then_some(peak.bytes),
            flash_bytes: launches.values().map(|it| it.flash_bytes).reduce(u64::saturating_add),
            ram_bytes: launches.values().map(|it| it.ram_bytes).max(),
            uncounted: Omitted {
                host_layers: on(false).count(),
                copies: self.placement.uncounted.iter().map(|it| it.copies).sum(),
                fills: self.placement.uncounted.iter().map(|it| it.fills).sum(),
            },
        }
    }

    pub(crate) fn basis(&self) -> &str {
        self.runs.first().map_or(basis::ESTIMATE, |(_, record)| &record.cycles.basis)
    }

    /// The sentence that goes with any figure in cycles.
    pub(crate) fn basis_note(&self) -> String {
        if self.basis() != basis::ESTIMATE || self.runs.is_empty() {
            return basis::note(self.basis()).into();
        }
        let System { weights_latency: weights, arena_latency: arena, .. } = self.system;
        let latency = if weights == arena {
            arena.to_string()
        } else {
            format!("{weights} for weights and {arena} for the arena")
        };
        let warning = self.system.warning().map(|it| format!(" {it}")).unwrap_or_default();
        format!("Cycles are the simulator's estimates, with a memory latency of {latency}.{warning}")
    }

    /// Whether the cycles are more than a count of instructions.
    fn is_timed(&self) -> bool {
        self.basis() != basis::INSTRUCTIONS
    }

    pub(crate) fn clock_mhz(&self) -> f64 {
        f64::from(self.system.clock_khz) / 1000.0
    }

    /// The length of `cycles` at the system's clock.
    pub(crate) fn nanoseconds(&self, cycles: u64) -> f64 {
        cycles as f64 * 1000.0 / self.clock_mhz()
    }

    /// How long all the cycles take.
    pub(crate) fn duration(&self, totals: &Totals) -> Option<String> {
        Some(format!("{} at {} MHz", milliseconds(totals.milliseconds?), self.clock_mhz()))
    }

    /// The sentence that names the system, and says what the kernels take of its time and its memories.
    pub(crate) fn system_note(&self, totals: &Totals) -> Option<String> {
        let (name, flash, ram) = (printable(&self.system.name), totals.flash_bytes?, totals.ram_bytes?);
        let duration = self.duration(totals).map(|it| format!("{it}, ")).unwrap_or_default();
        Some(format!(
            "On the system '{name}': {duration}{} bytes of flash and {} of RAM.",
            count(flash),
            count(ram)
        ))
    }

    /// The sentence that says what the total leaves out, if anything.
    pub(crate) fn omission_note(&self) -> Option<String> {
        let Omitted { host_layers, copies, fills } = self.totals().uncounted;
        let parts =
            [(host_layers, "layers on the host"), (copies, "copies by IREE"), (fills, "fills by IREE")];
        let parts: Vec<_> =
            parts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{what}: {count}")).collect();
        (!parts.is_empty()).then(|| format!("Not counted in the cycles are {}.", parts.join("; ")))
    }

    /// What to do about layers that the NPU could run and does not.
    pub(crate) fn threshold_note(&self) -> Option<&'static str> {
        self.layers.iter().any(|layer| layer.verdict == Verdict::NotWorthIt).then_some(
            "To put the layers that are not worth it on the NPU too, leave out --coralnpu-roofline-speedup-threshold.",
        )
    }

    /// The sentence that goes with the roofline model's times, if they decided anything.
    pub(crate) fn roofline_note(&self) -> Option<String> {
        let threshold = self.placement.threshold;
        (threshold > 0.0).then(|| {
            format!("The times in the reasons are the roofline model's coarse estimates, which decided placement at a threshold of {threshold}.")
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.document()).expect("a report is plain data") + "\n"
    }

    pub(crate) fn document(&self) -> Document<'_> {
        let system = self.runs.first().map(|_| &self.system);
        Document {
            schema: "coralnpu.report.v1",
            model: &self.model,
            simulator: self.runs.first().map(|(_, record)| record.backend.simulator.as_str()),
            system,
            clock_mhz: system.and_then(|_| self.clock_mhz().to_string().parse().ok()),
            memory_latency: system.map(|it| it.arena_latency),
            threshold: self.placement.threshold,
            itcm_size: self.placement.itcm_bytes,
            dtcm_size: self.placement.dtcm_bytes,
            totals: self.totals(),
            costliest: self.costliest().into_iter().map(|(at, _)| at).collect(),
            kinds: self.kinds(),
            advice: &self.advice,
            tried: &self.tried,
            cascades: self.cascades(),
            arena: self.arena(),
            layers: &self.layers,
        }
    }
}
