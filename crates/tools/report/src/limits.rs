//! What bounds a layer: the cycles that its work takes of each part of the chip, at that part's peak rate.

use coralnpu_graph::facts::Demand;
use coralnpu_stats::Record;
use coralnpu_stats::record::System;
use coralnpu_target::ROW_BYTES;
use coralnpu_target::latency::{KERNEL_START, external_row_cycles};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Bus,
    Array,
    Vector,
    Loading,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limits {
    bus: u64,
    array: u64,
    vector: u64,
    /// Copying its kernels into ITCM, and starting them.
    loading: u64,
}

impl Bound {
    pub const ALL: [Self; 4] = [Self::Array, Self::Vector, Self::Bus, Self::Loading];

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Bus => "bus",
            Self::Array => "array",
            Self::Vector => "vector unit",
            Self::Loading => "loading code",
        }
    }
}

impl Limits {
    /// `demand` and `constant_bytes` are those of all the `records`. `None` unless the bus's traffic was counted.
    pub fn new(records: &[&Record], demand: Demand, constant_bytes: u64) -> Option<Self> {
        let System { weights_latency, arena_latency, requests_in_flight, .. } = records.first()?.system;
        let [weights, arena] = [weights_latency, arena_latency].map(|it| external_row_cycles(it) as f64);
        let loading: u64 = records.iter().map(|it| it.cycles.total.saturating_sub(it.cycles.kernel)).sum();
        let code_rows = loading.saturating_sub(KERNEL_START * records.len() as u64) as f64 / weights;
        let moved = |record: &&Record| {
            Some(record.external_bytes? + record.dma.iter().map(|it| it.bytes).sum::<u64>())
        };
        let rows = (records.iter().map(moved).sum::<Option<u64>>()? as f64 / f64::from(ROW_BYTES)
            - code_rows)
            .max(0.0);
        // Weights are read at least once. What the other rows are is not known, so they count as the quicker kind.
        let weight_rows = rows.min(constant_bytes as f64 / f64::from(ROW_BYTES));
        let each = |round_trip: f64| (round_trip / f64::from(requests_in_flight)).max(1.0);
        let bus = weight_rows * each(weights) + (rows - weight_rows) * each(weights.min(arena));
        Some(Self {
            bus: bus as u64,
            array: demand.array_cycles as u64,
            vector: demand.vector_cycles as u64,
            loading,
        })
    }

    pub fn bound(self) -> Bound {
        let cycles = |bound: &Bound| match bound {
            Bound::Bus => self.bus,
            Bound::Array => self.array,
            Bound::Vector => self.vector,
            Bound::Loading => self.loading,
        };
        Bound::ALL.into_iter().max_by_key(cycles).expect("there are bounds")
    }

    /// The bus and the units can work at once, but not before the code is loaded.
    pub fn floor(self) -> u64 {
        self.loading + self.bus.max(self.array).max(self.vector)
    }
}
