//! The tables of layers. Each is a choice of columns: `--layers` shows a few, and `report` and its page show more.

use coralnpu_placement::record::Placement;
use coralnpu_stats::simulator::basis;

use self::Column::*;
use crate::grid::{Align, grid};
use crate::layer::Layer;
use crate::report::{Omitted, Report, Totals};
use crate::units::{NONE, count, percent, printable, short_name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Name,
    Dispatch,
    Operators,
    Tensors,
    Device,
    Code,
    Macs,
    Cycles,
    Share,
    Bound,
    OverFloor,
    Instructions,
    ShareOfPeak,
    Itcm,
    Dtcm,
    ExternalBytes,
    BytesMoved,
    Reason,
    CompilersReason,
}

const REPORT: [Column; 15] = [
    Name,
    Operators,
    Tensors,
    Device,
    Code,
    Macs,
    Cycles,
    Share,
    Bound,
    OverFloor,
    ShareOfPeak,
    Itcm,
    Dtcm,
    BytesMoved,
    Reason,
];

impl Column {
    pub fn title(self, basis: &str) -> &'static str {
        match self {
            Name => "layer",
            Dispatch => "dispatch",
            Operators => "operators",
            Tensors => "tensors",
            Share => "share",
            Bound => "bound by",
            OverFloor => "over floor",
            Device => "device",
            Code => "code",
            Macs => "MACs",
            Cycles if basis == basis::ESTIMATE => "est. cycles",
            Cycles => "cycles",
            Instructions => "instructions",
            ShareOfPeak => "of peak",
            Itcm => "ITCM",
            Dtcm => "DTCM",
            ExternalBytes => "external bytes",
            BytesMoved => "bytes moved",
            Reason | CompilersReason => "reason",
        }
    }

    pub fn is_number(self) -> bool {
        !matches!(
            self,
            Name | Dispatch | Operators | Tensors | Bound | Device | Code | Reason | CompilersReason
        )
    }

    pub fn cell(self, layer: &Layer) -> String {
        match self {
            Name => short_name(&layer.layer),
            Dispatch => short_name(layer.placed.signature()),
            Operators => short_name(&layer.operator_kinds()),
            Tensors => printable(&layer.tensors()),
            Share => percent(layer.share),
            Bound => layer.bound.map_or(NONE, |it| it.in_words()).into(),
            OverFloor => match layer.cycles.zip(layer.floor_cycles) {
                Some((cycles, floor @ 1..)) => format!("{:.1}x", cycles as f64 / floor as f64),
                _ => NONE.into(),
            },
            Device => layer.device.name().into(),
            Code => layer.codegen.as_deref().unwrap_or(NONE).into(),
            Macs => count(layer.macs),
            Cycles => count(layer.cycles),
            Instructions => count(layer.instructions),
            ShareOfPeak => percent(layer.share_of_peak),
            Itcm => count(layer.itcm_bytes),
            Dtcm => count(layer.dtcm_bytes),
            ExternalBytes => count(layer.bytes_moved.filter(|_| layer.placed.is_on_npu())),
            BytesMoved => count(layer.bytes_moved),
            Reason => printable(&layer.reason),
            CompilersReason => printable(&layer.placed.reason),
        }
    }

    pub fn total(self, totals: &Totals, layers: &[Layer]) -> String {
        match self {
            Name if totals.uncounted != Omitted::default() => "total (partial)".into(),
            Name => "total".into(),
            Macs => count(totals.macs),
            Cycles => count(totals.cycles),
            Instructions => count(totals.instructions),
            ExternalBytes => count(totals.npu_bytes_moved),
            BytesMoved => {
                count(layers.iter().filter_map(|layer| layer.bytes_moved).reduce(u64::saturating_add))
            }
            _ => String::new(),
        }
    }
}

/// Where each layer goes, and why.
pub fn placement_table(placement: &Placement) -> String {
    let layers: Vec<_> = placement
        .dispatches
        .iter()
        .map(|placed| Layer::new(placed.clone(), &[], placement.threshold))
        .collect();
    render(&[Name, Dispatch, Device, Code, CompilersReason], &layers, "", None)
}

impl Report {
    /// Where each layer ran, and what it cost.
    pub fn cost_table(&self) -> String {
        let columns = [Name, Dispatch, Device, Code, Cycles, Instructions, ExternalBytes];
        let totals = self.totals();
        let notes = [Some(self.basis_note()), self.omission_note(), self.system_note(&totals)];
        let notes: String = notes.into_iter().flatten().map(|it| it + "\n").collect();
        render(&columns, &self.layers, self.basis(), Some(&totals)) + &notes
    }

    /// Those of the whole table, which has reasons only if there are any.
    pub(crate) fn columns(&self) -> Vec<Column> {
        let has_reasons = self.layers.iter().any(|layer| !layer.reason.is_empty());
        REPORT.into_iter().filter(|&column| column != Reason || has_reasons).collect()
    }

    /// A summary, the advice, and then every figure.
    pub fn to_text(&self) -> String {
        let totals = self.totals();
        let mut lines = Vec::from_iter(self.system_note(&totals));
        let cycles =
            totals.cycles.map(|cycles| format!(" They take {} cycles.", count(cycles))).unwrap_or_default();
        lines.push(format!("{} of {} layers run on the NPU.{cycles}", totals.npu_layers, totals.layers));
        lines.extend(totals.cycles.map(|_| self.basis_note()));
        lines.extend(self.omission_note());
        if let Some((itcm, dtcm)) = totals.itcm_bytes.zip(totals.dtcm_bytes) {
            let [itcm, itcm_size, dtcm, dtcm_size] =
                [itcm, self.placement.itcm_bytes, dtcm, self.placement.dtcm_bytes].map(count);
            lines.push(format!(
                "Kernels use up to {itcm} of {itcm_size} bytes of ITCM, and {dtcm} of {dtcm_size} of DTCM."
            ));
        }
        lines.extend(self.roofline_note().into_iter().chain(self.threshold_note().map(String::from)));
        let table = render(&self.columns(), &self.layers, self.basis(), Some(&totals));
        [vec![lines.join("\n") + "\n"], self.overview(), vec![table]].concat().join("\n")
    }
}

pub(crate) fn render(columns: &[Column], layers: &[Layer], basis: &str, totals: Option<&Totals>) -> String {
    let row = |cell: &dyn Fn(Column) -> String| columns.iter().copied().map(cell).collect::<Vec<_>>();
    let mut rows = vec![row(&|column| column.title(basis).into())];
    rows.extend(layers.iter().map(|layer| row(&|column| column.cell(layer))));
    rows.extend(totals.map(|totals| row(&|column| column.total(totals, layers))));
    let aligns: Vec<_> =
        columns.iter().map(|it| if it.is_number() { Align::Right } else { Align::Left }).collect();
    grid(&aligns, &rows)
}
