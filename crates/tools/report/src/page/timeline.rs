//! The timeline chart.

use super::chart::{canvas, label, line, linked, rectangle, round_step};
use super::markup::Element;
use crate::report::Report;
use crate::timeline::{Activity, TRACKS};
use crate::units::{size, time};

const WIDTH: f64 = 1160.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = 24.0;
const ROW: f64 = 34.0;
const BAR: f64 = 26.0;

/// Events are left out if they end within this of the last one drawn, so a long run gives a small page.
const FINEST: f64 = 0.4;

pub fn draw(report: &Report) -> Element {
    let events = report.timeline();
    let end_ns = events.iter().map(|event| event.start_ns + event.duration_ns).fold(1.0, f64::max);
    let x = |ns: f64| LEFT + (WIDTH - LEFT - RIGHT) * ns / end_ns;
    let bottom = ROW * TRACKS.len() as f64;
    let mut marks = Vec::new();
    for (row, name) in TRACKS.into_iter().enumerate() {
        let top = row as f64 * ROW;
        marks.push(rectangle("lane", [LEFT, top], [x(end_ns) - LEFT, BAR]));
        marks.push(label("text strong", [0.0, top + BAR / 2.0], name));
        if !events.iter().any(|event| event.activity.track() == row) {
            let idle =
                if name == "DMA" { "idle (kernels use it only with --coralnpu-dma=on)" } else { "idle" };
            marks.push(label("text", [LEFT + 8.0, top + BAR / 2.0], idle));
        }
    }
    let step = round_step(end_ns / 10.0);
    for tick in (0..).map(|index| f64::from(index) * step).take_while(|&tick| tick <= end_ns) {
        marks.push(line("line axis", [x(tick), bottom - 6.0], [x(tick), bottom - 1.0]));
        marks.push(label("text middle", [x(tick), bottom + 10.0], time(tick)));
    }

    let mut drawn_to = [0.0; TRACKS.len()];
    for event in &events {
        let (row, index) = (event.activity.track(), event.layer);
        let (left, right) = (x(event.start_ns), x(event.start_ns + event.duration_ns));
        if right < drawn_to[row] + FINEST {
            continue;
        }
        drawn_to[row] = right;
        let (layer, top, took) = (&report.layers[index], row as f64 * ROW, time(event.duration_ns));
        let (class, detail) = match event.activity {
            Activity::HostLayer => ("host", format!("on the host, about {took}")),
            Activity::Load(_) => ("load", format!("loading the kernel, {took}")),
            Activity::Kernel(record) => (record.codegen.as_str(), format!("{}, {took}", record.codegen)),
            Activity::Transfer { bytes } => ("dma", format!("{} in {took}", size(bytes))),
        };
        // A gap keeps neighbours of one colour apart.
        let width = (right - left - 1.0).max((right - left).min(1.0)).max(FINEST);
        marks.push(linked(index, layer, detail, rectangle(class, [left, top], [width, BAR])));
        if width > 22.0 && matches!(event.activity, Activity::HostLayer | Activity::Kernel(_)) {
            marks.push(label("text middle inside", [left + width / 2.0, top + BAR / 2.0], index));
        }
    }
    canvas("timeline", "Timeline of the host, the core and the DMA engine", WIDTH, bottom + 20.0)
        .children(marks)
}
