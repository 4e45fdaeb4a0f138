//! What the charts share.

use std::fmt::Display;

use super::markup::{Element, element};
use crate::layer::Layer;

pub fn canvas(id: &str, label: &str, width: f64, height: f64) -> Element {
    let svg = element("svg").with("id", id).with("viewBox", format_args!("0 0 {width} {height}"));
    svg.with("role", "img").with("aria-label", label)
}

pub fn line(spec: &'static str, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2]) -> Element {
    element(spec).at([("x1", x1), ("y1", y1), ("x2", x2), ("y2", y2)])
}

pub fn rectangle(class: &str, [x, y]: [f64; 2], [width, height]: [f64; 2]) -> Element {
    element("rect").with("class", class).at([("x", x), ("y", y), ("width", width), ("height", height)])
}

pub fn label(spec: &'static str, [x, y]: [f64; 2], text: impl Display) -> Element {
    element(spec).at([("x", x), ("y", y)]).text(text)
}

/// Makes a mark show its layer's name and `detail` under the pointer, and lead to the layer's row.
pub fn linked(index: usize, layer: &Layer, detail: impl Display, mark: Element) -> Element {
    let tip = element("title").text(format_args!("{index}: {}\n{detail}", layer.layer));
    element("a").with("href", format_args!("#layer-{index}")).child(tip).child(mark)
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
pub fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= least).unwrap_or(10.0 * power)
}
