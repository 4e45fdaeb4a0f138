//! Changes to the chip or the model, each with what it gave when it was compiled and simulated.

use serde::Serialize;

use crate::report::Report;
use crate::units::{count, percent, printable};

/// A smaller saving is not worth a change.
const LEAST_SHARE: f64 = 0.01;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// `dtcm`, `dma`, `weights`, `boundary` or `channels`.
    pub kind: &'static str,
    /// A sentence.
    pub change: String,
    /// How to make it.
    pub how: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    #[serde(flatten)]
    pub change: Change,
    pub cycles: Option<u64>,
    pub saved_cycles: Option<i64>,
    pub saved_share: Option<f64>,
    pub flash_bytes: Option<u64>,
    pub ram_bytes: Option<u64>,
    /// Why it has no figures.
    pub failure: Option<String>,
}

impl Report {
    /// Takes the report of each changed model, or why there is none. Within a kind of chip, small changes come first.
    pub fn consider(&mut self, outcomes: Vec<(Change, Result<Report, String>)>) {
        let own = self.totals();
        for (change, outcome) in outcomes {
            let totals = outcome.map(|report| report.totals()).and_then(|totals| {
                let is_comparable = totals.uncounted.host_layers <= own.uncounted.host_layers;
                is_comparable.then_some(totals).ok_or("it leaves more layers on the host".into())
            });
            let (failure, totals) = (totals.as_ref().err().cloned(), totals.ok());
            let cycles = totals.as_ref().and_then(|it| it.cycles);
            let saved_cycles = own.cycles.zip(cycles).map(|(before, after)| before as i64 - after as i64);
            let saved_share = saved_cycles.zip(own.cycles).map(|(saved, all)| saved as f64 / all as f64);
            let (flash_bytes, ram_bytes) = totals.map_or((None, None), |it| (it.flash_bytes, it.ram_bytes));
            // A still larger DTCM must gain on the one before.
            let lesser =
                self.advice.iter().filter(|it| it.change.kind == change.kind && change.kind == "dtcm");
            let least = LEAST_SHARE + lesser.filter_map(|it| it.saved_share).fold(0.0, f64::max);
            let list = if saved_share >= Some(least) { &mut self.advice } else { &mut self.tried };
            list.push(Advice { change, cycles, saved_cycles, saved_share, flash_bytes, ram_bytes, failure });
        }
        self.advice.sort_by_key(|it| std::cmp::Reverse(it.saved_cycles));
    }

    /// The sentence that says where the savings come from, if any change was tried.
    pub(crate) fn advice_note(&self) -> Option<&'static str> {
        match (self.advice.len(), self.tried.len()) {
            (0, 0) => None,
            (0, _) => Some("No change that was compiled and simulated saves 1% of the estimated cycles."),
            _ => {
                Some("Each change was compiled and simulated alone, so the estimated savings do not add up.")
            }
        }
    }
}

impl Advice {
    /// As in `saves 1,200 cycles (3.1%)`.
    pub(crate) fn effect(&self) -> String {
        let share = percent(self.saved_share.map(f64::abs));
        match (self.saved_cycles, &self.failure) {
            (Some(0), _) => "changes nothing".into(),
            (Some(saved @ 1..), _) => format!("saves {} cycles ({share})", count(saved as u64)),
            (Some(lost), _) => format!("costs {} cycles ({share})", count(lost.unsigned_abs())),
            (None, cause) => {
                format!("fails: {}", printable(cause.as_deref().unwrap_or("nothing ran on the NPU")))
            }
        }
    }
}
