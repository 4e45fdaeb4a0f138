//! The report as one HTML file. It has no script, and loads nothing.

mod chart;
mod comparison;
mod markup;
mod memory;
mod overview;
mod plan;
mod roofline;
mod timeline;

use std::collections::HashMap;

use self::markup::{Element, element};
use crate::layer::Layer;
use crate::limits::Bound;
use crate::report::{Report, Totals};
use crate::table::Column;
use crate::units::{printable, size};

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n",
    include_str!("style.css"),
    "</style>\n"
);

/// Each colour's class, and its meaning.
const LEGEND: [(&str, &str); 6] = [
    ("zvt", "matrix unit (zvt)"),
    ("rvv", "vector unit (rvv)"),
    ("general", "general code"),
    ("host", "host layer"),
    ("load", "loading a kernel"),
    ("dma", "DMA transfer"),
];

impl Report {
    /// `listings` has each kernel's disassembly, by the stem of its file.
    pub fn to_page(&self, listings: &HashMap<String, String>) -> String {
        let totals = self.totals();
        let notes = [self.system_note(&totals), Some(self.basis_note()), self.omission_note()];
        let mut parts = vec![overview::tiles(self, &totals)];
        parts.extend(overview::costs(self));
        parts.extend(overview::advice(self));
        parts.extend(self.threshold_note().map(|note| element("p advice").text(note)));
        let scrolling = |chart| element("div scroll").child(chart);
        if totals.cycles.is_some() {
            let note = "A bar has the colour of what bounds it, and is solid up to its floor. \
                        The layers of a cascade run piece by piece, with the tensors between them in DTCM.";
            let bounds = Bound::ALL.map(|bound| (plan::class(bound), bound.in_words()));
            let key = legend(bounds.into_iter().chain([("cascade", "cascade")]));
            parts.push(card("Cycles of each layer", note, scrolling(plan::cycles(self))).child(key));
        }
        parts.extend(plan::arena(self).map(|chart| {
            let note =
                "What lies at each address during each layer. Tensors that stay in DTCM take no room here.";
            card("The arena", note, scrolling(chart))
                .child(legend(["input", "tensor", "result"].map(|it| (it, it))))
        }));
        let host = if totals.npu_layers < totals.layers {
            " Host layers have the roofline model's coarse estimates."
        } else {
            ""
        };
        let note = format!("Modelled time at {} MHz. Numbers are rows of the table.{host}", self.clock_mhz());
        parts.push(card("Timeline", &note, scrolling(timeline::draw(self))).child(legend(LEGEND)));
        let note = "Larger marks take more cycles. A ring has no MACs, and counts elements.";
        parts.push(element("div pair").children([
            card("Roofline", note, roofline::draw(self)),
            card(
                "Memory",
                "Code in ITCM, and data and stack in DTCM, against their sizes.",
                memory::draw(self),
            ),
        ]));
        let note = format!("Sizes are bytes. {}", self.roofline_note().unwrap_or_default());
        parts.push(card("Layers", note.trim_end(), scrolling(self.table(&totals))));
        parts.extend(
            totals.itcm_bytes.map(|_| card("Kernels", "Open one to read its code.", self.kernels(listings))),
        );
        document(&printable(&self.model), notes.into_iter().flatten().collect(), parts)
    }

    fn table(&self, totals: &Totals) -> Element {
        // The tensors go under the operators, and the code's path tells the device.
        let mut columns = self.columns();
        columns.retain(|column| ![Column::Tensors, Column::Device].contains(column));
        let aligned = |cell: Element, column: Column| {
            if column.is_number() { cell.with("class", "number") } else { cell }
        };
        let plain = |tag, number: &str, text: &dyn Fn(Column) -> String| {
            let cells = columns.iter().map(|&column| aligned(element(tag), column).text(text(column)));
            element("tr").child(element(tag).with("class", "index").text(number)).children(cells)
        };
        let longest = self.layers.iter().filter_map(|layer| layer.cycles).max().unwrap_or(1);
        let row = |(index, layer): (usize, &Layer)| {
            let cell = |column: Column| match (column, layer.cycles) {
                (Column::Name, _) => element("td name").text(printable(&layer.layer)),
                (Column::Operators, _) => {
                    let each = layer.operators.iter().map(|it| {
                        format!(
                            "{} {}: {} -> {}\n",
                            it.kind,
                            it.name,
                            it.inputs.join(", "),
                            it.outputs.join(", ")
                        )
                    });
                    let cell =
                        element("td operators").with("title", each.collect::<String>() + &layer.dispatch);
                    cell.text(printable(&layer.operator_kinds()))
                        .child(element("div detail").text(layer.tensors().replace("->", "→")))
                }
                (Column::Reason, _) => {
                    let reason = column.cell(layer);
                    let (verdict, detail) = reason.split_at(reason.find(": ").map_or(0, |colon| colon + 2));
                    let verdict = element(if layer.placed.is_on_npu() { "span" } else { "b" }).text(verdict);
                    element("td reason").child(verdict).child(element("span rest").text(detail))
                }
                (Column::Code, _) if layer.itcm_bytes.is_some() => {
                    let link =
                        element("a").with("href", format_args!("#code-{index}")).with("title", "Disassembly");
                    element("td")
                        .child(element("i").with("class", layer.path()))
                        .child(link.text(layer.path()))
                }
                (Column::Code, _) if !layer.placed.is_on_npu() => {
                    element("td").child(element("i host")).text("host")
                }
                (Column::Cycles, Some(cycles)) => {
                    meter(cycles as f64 / longest as f64).text(column.cell(layer))
                }
                _ => aligned(element("td"), column).text(column.cell(layer)),
            };
            let row = element("tr").with("id", format_args!("layer-{index}"));
            row.child(element("td index").text(index)).children(columns.iter().copied().map(cell))
        };
        element("table").with("id", "layers").children([
            element("thead").child(plain("th", "#", &|column| column.title(self.basis()).into())),
            element("tbody").children(self.layers.iter().enumerate().map(row)),
            element("tfoot").child(plain("td", "", &|column| column.total(totals, &self.layers))),
        ])
    }

    fn kernels(&self, listings: &HashMap<String, String>) -> Element {
        let entry = |(index, layer): (usize, &Layer)| {
            let bytes = layer.placed.kernels.iter().map(|kernel| kernel.itcm_bytes).reduce(|a, b| a + b)?;
            let code = layer.placed.kernels.iter().filter_map(|kernel| listings.get(&kernel.file));
            let summary = element("summary")
                .child(element("span index").text(index))
                .child(element("i").with("class", layer.path()))
                .text(printable(&layer.layer))
                .child(element("span detail").text(format_args!(
                    "{}, {}",
                    layer.placed.signature(),
                    size(bytes)
                )));
            // A browser opens the `details` around the target of a link.
            let listing = element("pre").with("id", format_args!("code-{index}"));
            Some(element("details").child(summary).child(code.fold(listing, Element::text)))
        };
        element("div").with("id", "kernels").children(self.layers.iter().enumerate().filter_map(entry))
    }

    /// The stems of the files that [`Self::to_page`] shows.
    pub fn kernel_files(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().flat_map(|layer| &layer.placed.kernels).map(|kernel| kernel.file.as_str())
    }
}

fn document(name: &str, notes: Vec<String>, parts: impl IntoIterator<Item = Element>) -> String {
    let header =
        element("header").child(element("p brand").text("Coral NPU report")).child(element("h1").text(name));
    let main = element("main").child(header.child(element("p").text(notes.join(" ")))).children(parts);
    let title = element("title").text(format_args!("{name} - Coral NPU report"));
    format!("{HEAD}{title}</head>\n<body>{main}</body></html>\n")
}

/// Each colour's class, and its meaning.
fn legend(entries: impl IntoIterator<Item = (&'static str, impl std::fmt::Display)>) -> Element {
    let swatch = |(class, meaning)| element("li").child(element("i").with("class", class)).text(meaning);
    element("ul legend").children(entries.into_iter().map(swatch))
}

/// A cell for a figure, shaded over that `share` of its width.
fn meter(share: f64) -> Element {
    element("td number meter").with("style", format_args!("--share:{:.0}%", 100.0 * share))
}

/// Each title says whether its column has numbers.
fn simple_table<R: IntoIterator<Item = Element>>(
    id: &str,
    titles: &[(&str, bool)],
    rows: impl Iterator<Item = R>,
) -> Element {
    let titles = titles
        .iter()
        .map(|&(title, is_number)| element(if is_number { "th number" } else { "th" }).text(title));
    let body = element("tbody").children(rows.map(|cells| element("tr").children(cells)));
    element("div scroll").child(
        element("table")
            .with("id", id)
            .child(element("thead").child(element("tr").children(titles)))
            .child(body),
    )
}

fn card(title: &str, note: &str, contents: Element) -> Element {
    element("section").child(element("h2").text(title)).child(element("p").text(note)).child(contents)
}
