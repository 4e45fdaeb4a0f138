//! Two charts over the layers in order: their cycles with the cascades, and what the arena holds meanwhile.

use coralnpu_graph::facts::Role;

use super::chart::{canvas, label, line, linked, rectangle, round_step};
use super::markup::{Element, element};
use crate::limits::Bound;
use crate::report::Report;
use crate::table::Column;
use crate::units::{count, size};

const WIDTH: f64 = 1160.0;
const LEFT: f64 = 72.0;
const WIDEST_BAR: f64 = 48.0;

/// The left edge of each layer's slot.
struct Slots {
    count: usize,
    width: f64,
}

impl Slots {
    fn new(report: &Report) -> Self {
        Self { count: report.layers.len(), width: (WIDTH - LEFT - 12.0) / report.layers.len().max(1) as f64 }
    }

    fn left(&self, index: usize) -> f64 {
        LEFT + self.width * index as f64
    }

    /// The lines at the `top` and the `bottom` with their values, and the numbers of layers under them.
    fn axes(&self, [top, bottom]: [f64; 2], most: String) -> Vec<Element> {
        let mut marks = Vec::new();
        for (spec, height, text) in [("line grid", top, most), ("line axis", bottom, "0".into())] {
            marks.push(line(spec, [LEFT, height], [self.left(self.count), height]));
            marks.push(label("text end", [LEFT - 6.0, height], text));
        }
        let ticks = (0..self.count).step_by(round_step((28.0 / self.width).max(1.0)) as usize);
        marks.extend(
            ticks.map(|index| {
                label("text middle", [self.left(index) + self.width / 2.0, bottom + 12.0], index)
            }),
        );
        marks
    }
}

pub fn class(bound: Bound) -> &'static str {
    match bound {
        Bound::Array => "zvt",
        Bound::Vector => "rvv",
        Bound::Bus => "dma",
        Bound::Loading => "load",
    }
}

pub fn cycles(report: &Report) -> Element {
    let (slots, [top, bottom]) = (Slots::new(report), [34.0, 184.0]);
    let most = report.layers.iter().filter_map(|layer| layer.cycles).max().unwrap_or(1);
    let mut marks = Vec::new();
    for cascade in report.cascades() {
        let (first, last) = (cascade.layers[0], cascade.layers[cascade.layers.len() - 1]);
        let (left, width) =
            (slots.left(first) + 0.5, (slots.left(last + 1) - slots.left(first) - 1.0).max(0.5));
        let detail = format!("a cascade up to layer {last}, in {} pieces", cascade.pieces);
        let band = rectangle("cascade", [left, 4.0], [width, bottom - 4.0]);
        marks.push(linked(first, &report.layers[first], detail, band));
        let text = if width > 110.0 {
            format!("cascade, {} pieces", cascade.pieces)
        } else {
            format!("×{}", cascade.pieces)
        };
        marks.extend((width > 26.0).then(|| label("text middle strong", [left + width / 2.0, 17.0], text)));
    }
    marks.extend(slots.axes([top, bottom], count(most)));
    let width = (slots.width * 0.72).min(WIDEST_BAR);
    for (index, layer) in report.layers.iter().enumerate() {
        let Some(cycles) = layer.cycles else { continue };
        let class = layer.bound.map_or("host", class);
        let bar = |class: &str, cycles: u64| {
            let height = ((bottom - top) * cycles as f64 / most as f64).max(1.0);
            rectangle(
                class,
                [slots.left(index) + (slots.width - width) / 2.0, bottom - height],
                [width, height],
            )
        };
        let floor = layer.floor_cycles.unwrap_or(cycles).min(cycles);
        let bars = element("g")
            .with("class", "bar")
            .child(bar(&format!("{class} pale"), cycles))
            .child(bar(class, floor));
        let [share, bound, over] = [Column::Share, Column::Bound, Column::OverFloor].map(|it| it.cell(layer));
        marks.push(linked(
            index,
            layer,
            format_args!("{} cycles ({share}); {bound}; {over} its floor", count(cycles)),
            bars,
        ));
    }
    canvas("cycles", "Each layer's cycles and floor, and the cascades", WIDTH, bottom + 22.0).children(marks)
}

pub fn arena(report: &Report) -> Option<Element> {
    let (slots, [top, bottom], blocks) = (Slots::new(report), [10.0, 160.0], report.arena());
    let most = blocks.iter().map(|block| block.offset + block.bytes).max().filter(|&most| most > 0)?;
    let scale = (bottom - top) / most as f64;
    let mut marks = slots.axes([top, bottom], size(most));
    for block in &blocks {
        let (class, name) = match block.role {
            Role::Input => ("input", "an input"),
            Role::Tensor => ("tensor", "a tensor"),
            Role::Result => ("result", "a result"),
        };
        let (left, height) = (slots.left(block.first), (scale * block.bytes as f64).max(3.0));
        let (width, lower) = (slots.left(block.last + 1) - left, bottom - scale * block.offset as f64);
        let detail = format!(
            "{name} of {} bytes at {}, until layer {}",
            count(block.bytes),
            count(block.offset),
            block.last
        );
        let mark = rectangle(&format!("block {class}"), [left, lower - height], [width, height]);
        marks.push(linked(block.first, &report.layers[block.first], detail, mark));
        let place = [left + width / 2.0, lower - height / 2.0];
        marks.extend(
            (width > 56.0 && height > 15.0).then(|| label("text middle inside", place, size(block.bytes))),
        );
    }
    Some(canvas("arena", "The tensors in the arena during each layer", WIDTH, bottom + 22.0).children(marks))
}
