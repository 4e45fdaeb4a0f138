//! The memory bars: what each layer uses of ITCM and of DTCM.

use super::chart::{canvas, label, line, linked, rectangle, round_step};
use super::markup::Element;
use crate::layer::Layer;
use crate::report::Report;
use crate::units::{count, size};

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = 12.0;
const PANEL: f64 = 98.0;
const WIDEST_BAR: f64 = 28.0;

pub fn draw(report: &Report) -> Element {
    let slot = (WIDTH - LEFT - RIGHT) / report.layers.len().max(1) as f64;
    let middle = |index: usize| LEFT + slot * (index as f64 + 0.5);
    let mut marks = Vec::new();
    let mut panel = |name: &str, top: f64, capacity: u64, used: fn(&Layer) -> Option<u64>| {
        let bottom = top + PANEL;
        marks.push(label("text strong", [LEFT, top - 11.0], name));
        for (spec, height, bytes) in [("line limit", top, capacity), ("line axis", bottom, 0)] {
            marks.push(line(spec, [LEFT, height], [WIDTH - RIGHT, height]));
            marks.push(label("text end", [LEFT - 6.0, height], size(bytes)));
        }
        for (index, layer) in report.layers.iter().enumerate() {
            let Some(bytes) = used(layer) else { continue };
            let (width, height) =
                ((slot * 0.75).min(WIDEST_BAR), PANEL * bytes as f64 / capacity.max(1) as f64);
            let height = height.clamp(1.0, PANEL);
            let bar =
                rectangle(layer.path(), [middle(index) - width / 2.0, bottom - height], [width, height]);
            marks.push(linked(index, layer, format_args!("{} bytes of {name}", count(bytes)), bar));
        }
    };
    panel("ITCM", 22.0, report.placement.itcm_bytes, |layer| layer.itcm_bytes);
    panel("DTCM", HEIGHT - 42.0 - PANEL, report.placement.dtcm_bytes, |layer| layer.dtcm_bytes);
    let ticks = (0..report.layers.len()).step_by(round_step((28.0 / slot).max(1.0)) as usize);
    marks.extend(ticks.map(|index| label("text middle", [middle(index), HEIGHT - 29.0], index)));
    marks.push(label("text middle", [(LEFT + WIDTH) / 2.0, HEIGHT - 8.0], "layer"));
    canvas("memory", "Each layer's use of ITCM and DTCM", WIDTH, HEIGHT).children(marks)
}
