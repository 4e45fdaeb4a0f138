//! The top of the page: the headline figures, where the cycles go, and what to change.

use coralnpu_stats::simulator::basis;

use super::markup::{Element, element};
use super::{card, meter, simple_table};
use crate::advice::Advice;
use crate::report::{Report, Totals};
use crate::summary::COSTLIEST_COLUMNS;
use crate::table::Column;
use crate::units::{NONE, count, milliseconds, percent, printable, short_name, size, time};

pub fn tiles(report: &Report, totals: &Totals) -> Element {
    let tile = |name: &str, value: String, detail: String| {
        element("div").children([
            element("dt").text(name),
            element("dd").text(value),
            element("dd detail").text(detail),
        ])
    };
    let bytes = |bytes: Option<u64>| bytes.map_or(NONE.into(), size);
    let memory = |name, used, capacity| tile(name, bytes(used), format!("at most, of {}", size(capacity)));
    let share = (totals.macs > 0).then(|| totals.npu_macs as f64 / totals.macs as f64);
    let (name, unit) = match report.basis() {
        basis::ESTIMATE => ("Time, estimated", "cycles"),
        basis::MEASURED => ("Time, measured", "cycles"),
        _ => ("Time", "instructions"),
    };
    let cycles = totals.cycles.map_or("nothing was timed".into(), |it| format!("{} {unit}", count(it)));
    let live = |bytes| format!("{} of live tensors", size(bytes));
    let host = (totals.npu_layers < totals.layers)
        .then(|| tile("Host time, estimated", time(totals.roofline_host_ns), "by the roofline model".into()));
    let tiles = [
        tile(name, totals.milliseconds.map_or(NONE.into(), milliseconds), cycles),
        tile("Flash", bytes(totals.flash_bytes), "constants and code".into()),
        tile("RAM", bytes(totals.ram_bytes), "arena and state".into()),
        tile("Layers on the NPU", format!("{} of {}", totals.npu_layers, totals.layers), {
            share.map_or("no MACs".into(), |_| format!("{} of the MACs", percent(share)))
        }),
        memory("ITCM", totals.itcm_bytes, report.placement.itcm_bytes),
        memory("DTCM", totals.dtcm_bytes, report.placement.dtcm_bytes),
        tile(
            "Moved by the NPU",
            bytes(totals.npu_bytes_moved),
            totals.peak_buffer_bytes.map_or("shapes are dynamic".into(), live),
        ),
    ];
    element("dl tiles").children(tiles).children(host)
}

/// The costliest layers, beside the kinds of operator.
pub fn costs(report: &Report) -> Option<Element> {
    let (costliest, kinds) = (report.costliest(), report.kinds());
    let most = costliest.first()?.1.share?;
    let layers = costliest.iter().map(|&(index, layer)| {
        let link = element("a").with("href", format_args!("#layer-{index}")).text(short_name(&layer.layer));
        COSTLIEST_COLUMNS.map(|column| match column {
            Column::Name => element("td name").child(link.clone()),
            Column::Share => meter(layer.share.unwrap_or(0.0) / most).text(column.cell(layer)),
            Column::Operators => element("td operators").text(column.cell(layer)),
            _ => element(if column.is_number() { "td number" } else { "td" }).text(column.cell(layer)),
        })
    });
    let titles = COSTLIEST_COLUMNS.map(|column| (column.title(report.basis()), column.is_number()));
    let rows = kinds.iter().map(|it| {
        let [layers, cycles] = [it.layers as u64, it.cycles].map(|it| element("td number").text(count(it)));
        [
            element("td").text(short_name(&it.kind)),
            layers,
            cycles,
            meter(it.share).text(percent(Some(it.share))),
        ]
    });
    let kind_titles =
        [("kind", false), ("layers", true), (Column::Cycles.title(report.basis()), true), ("share", true)];
    Some(element("div pair uneven").children([
        card(
            "The costliest layers",
            "With what bounds each, and its cycles over its floor.",
            simple_table("costliest", &titles, layers),
        ),
        card(
            "By kind of operator",
            "A layer counts for its main operator.",
            simple_table("kinds", &kind_titles, rows),
        ),
    ]))
}

pub fn advice(report: &Report) -> Option<Element> {
    let item = |it: &Advice| {
        let saving = element("b saving").text(format_args!("−{}", percent(it.saved_share)));
        let change = element("b").text(printable(&it.change.change));
        let text = element("div").child(change).text(format_args!(": {}.", it.effect()));
        element("li").child(saving).child(text.child(element("p").text(printable(&it.change.how))))
    };
    let tried = report.tried.iter().map(|it| format!("{}: {}.", printable(&it.change.change), it.effect()));
    let tried = (tried.len() > 0)
        .then(|| element("p tried").text("Also tried. ").text(tried.collect::<Vec<_>>().join(" ")));
    let list = element("ul").with("id", "advice").children(report.advice.iter().map(item));
    Some(card("What to change", report.advice_note()?, list).children(tried))
}
