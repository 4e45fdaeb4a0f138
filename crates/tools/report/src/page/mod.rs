//! The report as one HTML file. It has no script, and loads nothing.

mod chart;
mod markup;
mod memory;
mod roofline;
mod timeline;

use std::collections::HashMap;

use coralnpu_stats::simulator::basis;

use self::markup::{Element, element};
use crate::layer::Layer;
use crate::report::{Report, Totals};
use crate::table::{Column, REPORT};
use crate::units::{NONE, count, percent, printable, size, time};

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
        let mut settings = format!("Speed-up threshold {}. {}", self.placement.threshold, self.basis_note());
        settings.extend(self.omission_note().map(|note| format!(" {note}")));
        let header = element("header")
            .child(element("p brand").text("Coral NPU report"))
            .child(element("h1").text(printable(&self.model)))
            .child(element("p").text(settings))
            .children(self.system_note(&totals).map(|note| element("p").text(note)));
        let swatch = |(class, meaning)| element("li").child(element("i").with("class", class)).text(meaning);
        let time_note = format!(
            "Modelled time at {} MHz. Host layers have the roofline model's coarse estimates. \
             Numbers are rows of the table.",
            self.clock_mhz()
        );
        let charts = [
            card(
                "Roofline",
                "The nearer a roof, the better. Larger marks take more cycles.",
                roofline::draw(self),
            ),
            card(
                "Memory",
                "Code in ITCM, and data and stack in DTCM, against their sizes.",
                memory::draw(self),
            ),
        ];
        let table_note =
            "Sizes are bytes. The times in a reason are the roofline model's, which decided placement.";
        let main = element("main")
            .child(header)
            .child(self.summary(&totals))
            .children(self.advice().map(|advice| element("p advice").text(advice)))
            .child(
                card("Timeline", &time_note, element("div scroll").child(timeline::draw(self)))
                    .child(element("ul legend").children(LEGEND.map(swatch))),
            )
            .child(element("div pair").children(charts))
            .child(card("Layers", table_note, element("div scroll").child(self.table(&totals))))
            .children(
                totals
                    .itcm_bytes
                    .map(|_| card("Kernels", "Open one to read its code.", self.kernels(listings))),
            );
        let title = element("title").text(format_args!("{} - Coral NPU report", printable(&self.model)));
        format!("{HEAD}{title}</head>\n<body>{main}</body></html>\n")
    }

    fn summary(&self, totals: &Totals) -> Element {
        let tile = |name: &str, value: String, detail: String| {
            let parts =
                [element("dt").text(name), element("dd").text(value), element("dd detail").text(detail)];
            element("div").children(parts)
        };
        let memory = |name, used: Option<u64>, capacity| {
            tile(name, used.map_or(NONE.into(), size), format!("at most, of {}", size(capacity)))
        };
        let share = (totals.macs > 0).then(|| totals.npu_macs as f64 / totals.macs as f64);
        let cycles = match self.basis() {
            basis::ESTIMATE => "NPU cycles, estimated",
            basis::MEASURED => "NPU cycles, measured",
            _ => "NPU instructions",
        };
        let took = self.duration(totals);
        let live = |bytes| format!("live tensors take {}", size(bytes));
        element("dl tiles").children([
            tile("Layers on the NPU", format!("{} of {}", totals.npu_layers, totals.layers), {
                share.map_or("no MACs".into(), |_| format!("{} of the MACs", percent(share)))
            }),
            tile(cycles, count(totals.cycles), took.unwrap_or("nothing was timed".into())),
            tile("Host time, estimated", time(totals.roofline_host_ns), "by the roofline model".into()),
            memory("ITCM", totals.itcm_bytes, self.placement.itcm_bytes),
            memory("DTCM", totals.dtcm_bytes, self.placement.dtcm_bytes),
            tile("Flash", totals.flash_bytes.map_or(NONE.into(), size), "constants and code".into()),
            tile("RAM", totals.ram_bytes.map_or(NONE.into(), size), "arena and state".into()),
            tile(
                "Moved by the NPU",
                totals.npu_bytes_moved.map_or(NONE.into(), size),
                totals.peak_buffer_bytes.map_or("shapes are dynamic".into(), live),
            ),
        ])
    }

    fn table(&self, totals: &Totals) -> Element {
        let aligned = |cell: Element, column: Column| {
            if column.is_number() { cell.with("class", "number") } else { cell }
        };
        let plain = |tag, number: &str, text: &dyn Fn(Column) -> String| {
            let cells = REPORT.map(|column| aligned(element(tag), column).text(text(column)));
            element("tr").child(element(tag).with("class", "index").text(number)).children(cells)
        };
        let longest = self.layers.iter().filter_map(|layer| layer.cycles).max().unwrap_or(1);
        let row = |(index, layer): (usize, &Layer)| {
            let cell = |column: Column| match (column, layer.cycles) {
                (Column::Name, _) => element("td name").text(printable(&layer.layer)),
                (Column::Kind, _) => element("td").with("title", &layer.dispatch).text(column.cell(layer)),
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
                (Column::Cycles, Some(cycles)) => element("td number meter")
                    .with("style", format_args!("--share:{:.0}%", 100.0 * cycles as f64 / longest as f64))
                    .text(column.cell(layer)),
                _ => aligned(element("td"), column).text(column.cell(layer)),
            };
            let row = element("tr").with("id", format_args!("layer-{index}"));
            row.child(element("td index").text(index)).children(REPORT.map(cell))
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

fn card(title: &str, note: &str, contents: Element) -> Element {
    element("section").child(element("h2").text(title)).child(element("p").text(note)).child(contents)
}
