//! The roofline chart: each layer's speed against its work for each byte, under the limits of the bus and the units.

use std::collections::BTreeSet;

use coralnpu_target::ROW_BYTES;
use coralnpu_target::latency::external_row_cycles;
use coralnpu_target::rates::RVV_MACS_PER_CYCLE;

use super::chart::{canvas, label, line, linked};
use super::markup::{Element, element};
use crate::layer::Layer;
use crate::report::Report;
use crate::units::percent;

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 300.0;

/// A logarithmic axis between two powers of ten.
struct Axis {
    decades: [f64; 2],
    ends: [f64; 2],
}

struct Point<'a> {
    index: usize,
    layer: &'a Layer,
    cycles: f64,
    macs_per_byte: f64,
    macs_per_cycle: f64,
}

impl Axis {
    fn holding(values: impl Iterator<Item = f64>, ends: [f64; 2]) -> Self {
        let widen =
            |[low, high]: [f64; 2], it: f64| [low.min((it - 0.05).floor()), high.max((it + 0.1).ceil())];
        Self { decades: values.map(f64::log10).fold([0.0, 1.0], widen), ends }
    }

    fn range(&self) -> [f64; 2] {
        self.decades.map(|decade| 10f64.powf(decade))
    }

    fn at(&self, value: f64) -> f64 {
        let ([low, high], [first, last]) = (self.decades, self.ends);
        first + (last - first) * (value.log10() - low) / (high - low)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.decades[0] as i32..=self.decades[1] as i32).map(|decade| 10f64.powi(decade))
    }
}

fn point((index, layer): (usize, &Layer)) -> Option<Point<'_>> {
    let (macs, cycles) = (layer.work.filter(|&work| work > 0.0)?, layer.cycles? as f64);
    let bytes = layer.bytes_moved.filter(|&bytes| bytes > 0)? as f64;
    Some(Point { index, layer, cycles, macs_per_byte: macs / bytes, macs_per_cycle: macs / cycles })
}

pub fn draw(report: &Report) -> Element {
    let mut points: Vec<_> = report.layers.iter().enumerate().filter_map(point).collect();
    // Small marks go on top.
    points.sort_by(|a, b| b.cycles.total_cmp(&a.cycles));
    let mut roofs: BTreeSet<_> = points
        .iter()
        .filter_map(|it| Some((it.layer.peak_macs_per_cycle?, it.layer.path() == "zvt")))
        .collect();
    if roofs.is_empty() {
        roofs.insert((RVV_MACS_PER_CYCLE, false));
    }
    // No layer can beat the quicker memory, with all the requests in flight that there may be.
    let round_trip = external_row_cycles(report.system.arena_latency.min(report.system.weights_latency));
    let bus =
        f64::from(ROW_BYTES) * (f64::from(report.system.requests_in_flight) / round_trip as f64).min(1.0);
    let peaks = || roofs.iter().map(|&(peak, _)| f64::from(peak));
    let intensities = points.iter().map(|point| point.macs_per_byte).chain(peaks().map(|peak| peak / bus));
    let x = Axis::holding(intensities, [52.0, WIDTH - 20.0]);
    let y =
        Axis::holding(points.iter().map(|point| point.macs_per_cycle).chain(peaks()), [HEIGHT - 42.0, 10.0]);
    let ([left, right], [bottom, top]) = (x.ends, y.ends);

    let mut marks = Vec::new();
    for tick in x.ticks() {
        marks.push(line("line grid", [x.at(tick), top], [x.at(tick), bottom]));
        marks.push(label("text middle", [x.at(tick), bottom + 13.0], tick));
    }
    for tick in y.ticks() {
        marks.push(line("line grid", [left, y.at(tick)], [right, y.at(tick)]));
        marks.push(label("text end", [left - 6.0, y.at(tick)], tick));
    }
    marks.push(label("text middle", [(left + right) / 2.0, HEIGHT - 8.0], "MACs for each byte moved"));
    let side = label("text middle", [-(top + bottom) / 2.0, 8.0], "MACs a cycle");
    marks.push(side.with("transform", "rotate(-90)"));

    let under_bus = |macs_per_cycle: f64| [x.at(macs_per_cycle / bus), y.at(macs_per_cycle)];
    let lowest = y.range()[0].max(x.range()[0] * bus);
    marks.push(line("line roof", under_bus(lowest), under_bus(peaks().fold(lowest, f64::max))));
    marks.push(label(
        "text strong",
        [left + 8.0, top + 12.0],
        format_args!("slope: the bus, {bus:.2} bytes a cycle"),
    ));
    for &(peak, is_matrix) in &roofs {
        let [knee, height] = under_bus(f64::from(peak).max(lowest));
        let unit = if is_matrix { "matrix" } else { "vector" };
        marks.push(line("line roof", [knee, height], [right, height]));
        marks.push(label(
            "text end strong",
            [right - 4.0, height - 9.0],
            format_args!("{unit} unit: {peak}"),
        ));
    }

    for Point { index, layer, cycles, macs_per_byte, macs_per_cycle } in &points {
        let radius = 3.5 + 5.5 * (cycles / points[0].cycles).sqrt();
        let mark = element("circle").with(
            "class",
            format_args!("{}{}", layer.path(), if layer.macs.is_some() { "" } else { " ring" }),
        );
        let mark = mark.at([("cx", x.at(*macs_per_byte)), ("cy", y.at(*macs_per_cycle)), ("r", radius)]);
        let rate = match layer.share_of_peak {
            None => "elements a cycle".into(),
            share => format!("MACs a cycle ({} of peak)", percent(share)),
        };
        let detail = format!("{macs_per_cycle:.1} {rate}, {macs_per_byte:.1} a byte");
        marks.push(linked(*index, layer, detail, mark));
    }
    if points.is_empty() {
        let place = [(left + right) / 2.0, bottom - 20.0];
        marks.push(label("text middle strong", place, "No layer was timed on the NPU"));
    }
    canvas("roofline", "Roofline plot of the NPU's layers", WIDTH, HEIGHT).children(marks)
}
