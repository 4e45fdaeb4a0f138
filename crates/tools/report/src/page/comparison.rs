//! The page of a comparison.

use std::collections::BTreeMap;

use super::chart::{canvas, label, rectangle};
use super::markup::{Element, element};
use super::{card, document, legend, meter, simple_table};
use crate::comparison::{Comparison, NAME_COLUMNS};
use crate::report::Report;
use crate::units::{count, milliseconds, printable, short_name};

const WIDTH: f64 = 1160.0;
const ROW: f64 = 46.0;
const BAR: f64 = 22.0;

/// The colours of the costliest kinds of operator. The last is for all others.
const COLOURS: [&str; 6] = ["zvt", "rvv", "dma", "load", "general", "host"];

impl Comparison {
    pub fn to_page(&self) -> String {
        let rows = self.rows();
        let titles: Vec<_> =
            rows[0].iter().enumerate().map(|(at, title)| (&**title, at >= NAME_COLUMNS)).collect();
        let cell = |(at, text): (usize, &String)| {
            element(if at < NAME_COLUMNS { "td name" } else { "td number" }).text(text)
        };
        let table =
            simple_table("comparison", &titles, rows[1..].iter().map(|row| row.iter().enumerate().map(cell)));
        let notes = self.notes();
        let table = card("Side by side", &notes[0], table)
            .children(notes[1..].iter().map(|it| element("p tried").text(it)));
        let mut models: Vec<_> = self.0.iter().map(|entry| printable(&entry.model)).collect();
        models.dedup();
        let layers = (models.len() == 1).then(|| self.layers());
        document(&models.join(", "), Vec::new(), [table, self.bars()].into_iter().chain(layers))
    }

    /// Each entry's time, divided among the kinds of operator.
    fn bars(&self) -> Element {
        let mut shares = BTreeMap::new();
        self.reports()
            .flat_map(Report::kinds)
            .for_each(|it| *shares.entry(it.kind).or_insert(0.0) += it.share);
        let mut kinds: Vec<_> = shares.keys().collect();
        kinds.sort_by(|a, b| shares[*b].total_cmp(&shares[*a]));
        let others = COLOURS.len() - 1;
        let rank = |kind: &String| kinds.iter().position(|it| *it == kind).unwrap_or(others);

        let longest = self.reports().filter_map(|it| it.totals().milliseconds).fold(0.0, f64::max);
        let mut marks = Vec::new();
        for (row, entry) in self.0.iter().enumerate() {
            let (top, mut left) = (ROW * row as f64, 0.0);
            let name = format!("{} on {}", short_name(&entry.model), short_name(&entry.system));
            marks.push(label("text strong", [0.0, top + 9.0], name));
            let Some((report, ms)) =
                entry.report.as_ref().ok().and_then(|it| Some((it, it.totals().milliseconds?)))
            else {
                marks.push(label("text", [0.0, top + 18.0 + BAR / 2.0], "not timed"));
                continue;
            };
            let mut own = report.kinds();
            own.sort_by_key(|it| rank(&it.kind));
            for kind in own {
                let width = (WIDTH - 90.0) * ms * kind.share / longest;
                let tip = element("title").text(format_args!(
                    "{}: {}",
                    printable(&kind.kind),
                    milliseconds(ms * kind.share)
                ));
                marks.push(
                    rectangle(COLOURS[rank(&kind.kind).min(others)], [left, top + 18.0], [width, BAR])
                        .child(tip),
                );
                left += width;
            }
            marks.push(label("text strong", [left + 8.0, top + 18.0 + BAR / 2.0], milliseconds(ms)));
        }
        let name = |(at, kind): (usize, &&String)| {
            (
                COLOURS[at],
                if at == others && kinds.len() > COLOURS.len() { "others".into() } else { short_name(kind) },
            )
        };
        let chart =
            canvas("times", "The time of each, by kind of operator", WIDTH, ROW * self.0.len() as f64)
                .children(marks);
        card(
            "Where the time goes",
            "By kind of operator, from the cycles above.",
            element("div scroll").child(chart),
        )
        .child(legend(kinds.iter().take(COLOURS.len()).enumerate().map(name)))
    }

    /// The cycles of one model's layers on each system.
    fn layers(&self) -> Element {
        let (mut order, mut cycles) = (Vec::new(), BTreeMap::new());
        for (column, report) in
            self.0.iter().enumerate().filter_map(|(at, it)| Some((at, it.report.as_ref().ok()?)))
        {
            for (layer, own) in report.layers.iter().filter_map(|layer| Some((layer, layer.cycles?))) {
                let row = cycles.entry(&layer.layer).or_insert_with(|| {
                    order.push(layer);
                    vec![0; self.0.len()]
                });
                row[column] += own;
            }
        }
        let most = cycles.values().flatten().copied().max().unwrap_or(1);
        let systems: Vec<_> = self.0.iter().map(|entry| short_name(&entry.system)).collect();
        let titles: Vec<_> = [("layer", false), ("kind", false)]
            .into_iter()
            .chain(systems.iter().map(|it| (&**it, true)))
            .collect();
        let rows = order.iter().map(|layer| {
            let figures = cycles[&layer.layer]
                .iter()
                .map(|&it| meter(it as f64 / most as f64).text(count((it > 0).then_some(it))));
            [element("td name").text(printable(&layer.layer)), element("td").text(short_name(&layer.kind))]
                .into_iter()
                .chain(figures)
        });
        card(
            "Layer by layer",
            "The same cycles, for each of the model's layers.",
            simple_table("by-layer", &titles, rows),
        )
    }
}
