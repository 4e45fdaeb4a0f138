//! Several models or systems side by side.

use serde_json::{Value, json};

use crate::grid::{Align, grid};
use crate::report::Report;
use crate::units::{NONE, count, milliseconds, printable, size};

pub struct Comparison(pub Vec<Entry>);

/// One model on one system.
pub struct Entry {
    pub model: String,
    pub system: String,
    /// Or why the model does not fit the system.
    pub report: Result<Report, String>,
}

/// The first two are names, and the others figures.
pub(crate) const NAME_COLUMNS: usize = 2;

impl Comparison {
    pub(crate) fn reports(&self) -> impl Iterator<Item = &Report> {
        self.0.iter().flat_map(|entry| &entry.report)
    }

    /// The titles, then a row for each entry.
    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        let basis = self.reports().next().map_or("", Report::basis);
        let cycles = crate::table::Column::Cycles.title(basis);
        let titles = [
            "model",
            "system",
            "DTCM",
            "MHz",
            "MACs",
            cycles,
            "time",
            "relative",
            "flash",
            "RAM",
            "on the NPU",
        ];
        let first = self.reports().find_map(|report| report.totals().milliseconds);
        let row = |Entry { model, system, report }: &Entry| {
            let figures = report.as_ref().ok().map(|report| {
                let totals = report.totals();
                let relative =
                    totals.milliseconds.zip(first).map(|(own, first)| format!("{:.2}", own / first));
                vec![
                    size(report.placement.dtcm_bytes),
                    totals.cycles.map_or(NONE.into(), |_| report.clock_mhz().to_string()),
                    count(totals.macs),
                    count(totals.cycles),
                    totals.milliseconds.map_or(NONE.into(), milliseconds),
                    relative.unwrap_or(NONE.into()),
                    count(totals.flash_bytes),
                    count(totals.ram_bytes),
                    format!("{} of {}", totals.npu_layers, totals.layers),
                ]
            });
            let figures = figures.unwrap_or_else(|| vec![NONE.into(); titles.len() - NAME_COLUMNS]);
            [vec![printable(model), printable(system)], figures].concat()
        };
        [titles.map(String::from).into()].into_iter().chain(self.0.iter().map(row)).collect()
    }

    /// Sentences that go with the table.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = vec![
            "Flash and RAM are bytes. \"relative\" is the time over that of the first row that ran."
                .to_owned(),
        ];
        notes.extend(
            self.reports().next().map(|it| coralnpu_stats::simulator::basis::note(it.basis()).into()),
        );
        for Entry { model, system, report } in &self.0 {
            let own = match report {
                Ok(report) => [report.system.warning(), report.omission_note()],
                Err(cause) => [Some(format!("{cause}.")), None],
            };
            notes.extend(
                own.into_iter().flatten().map(|note| printable(&format!("{model} on {system}: {note}"))),
            );
        }
        notes
    }

    pub fn to_text(&self) -> String {
        let rows = self.rows();
        let aligns = (0..rows[0].len()).map(|at| if at < NAME_COLUMNS { Align::Left } else { Align::Right });
        format!("{}\n{}\n", grid(&aligns.collect::<Vec<_>>(), &rows), self.notes().join("\n"))
    }

    pub fn to_json(&self) -> String {
        let entry = |Entry { model, system, report }: &Entry| {
            let (document, failure) = (report.as_ref().ok().map(Report::document), report.as_ref().err());
            json!({"model": model, "system": system, "report": document, "failure": failure})
        };
        format!(
            "{:#}\n",
            json!({"schema": "coralnpu.comparison.v1", "entries": Value::from_iter(self.0.iter().map(entry))})
        )
    }
}
