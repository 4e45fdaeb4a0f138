//! The tables of layers. Each is a choice of columns: `--layers` shows a few, and `report` and its page show more.

use coralnpu_stats::simulator::basis;

use self::Column::*;
use crate::grid::{Align, grid};
use crate::layer::Layer;
use crate::placement::Placement;
use crate::report::{Omitted, Report, Totals};
use crate::units::{NONE, count, percent, printable, short_name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Name,
    Dispatch,
    Kind,
    Device,
    Code,
    Macs,
    Cycles,
    Instructions,
    ShareOfPeak,
    Itcm,
    Dtcm,
    ExternalBytes,
    BytesMoved,
    Reason,
    CompilersReason,
}

pub const REPORT: [Column; 11] =
    [Name, Kind, Device, Code, Macs, Cycles, ShareOfPeak, Itcm, Dtcm, BytesMoved, Reason];

impl Column {
    pub fn title(self, basis: &str) -> &'static str {
        match self {
            Name => "layer",
            Dispatch => "dispatch",
            Kind => "kind",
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
        !matches!(self, Name | Dispatch | Kind | Device | Code | Reason | CompilersReason)
    }

    pub fn cell(self, layer: &Layer) -> String {
        match self {
            Name => short_name(&layer.layer),
            Dispatch => short_name(layer.placed.signature()),
            Kind => short_name(layer.placed.kind()),
            Device => layer.device.clone(),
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
    let layers: Vec<_> = placement.dispatches.iter().map(|placed| Layer::new(placed.clone(), &[])).collect();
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

    /// Every figure, and a summary.
    pub fn to_text(&self) -> String {
        let totals = self.totals();
        let mut lines = vec![format!("{} of {} layers run on the NPU.", totals.npu_layers, totals.layers)];
        if let Some(cycles) = totals.cycles {
            lines[0] += &format!(" They take {} cycles.", count(cycles));
            lines.push(self.basis_note());
        }
        lines.extend(self.omission_note());
        lines.extend(self.system_note(&totals));
        if let Some((itcm, dtcm)) = totals.itcm_bytes.zip(totals.dtcm_bytes) {
            let [itcm, itcm_size, dtcm, dtcm_size] =
                [itcm, self.placement.itcm_bytes, dtcm, self.placement.dtcm_bytes].map(count);
            lines.push(format!(
                "Kernels use up to {itcm} of {itcm_size} bytes of ITCM, and {dtcm} of {dtcm_size} of DTCM."
            ));
        }
        lines.push(
            "The times in the reasons are the roofline model's coarse estimates, which decided placement."
                .into(),
        );
        lines.extend(self.advice().map(String::from));
        render(&REPORT, &self.layers, self.basis(), Some(&totals)) + "\n" + &lines.join("\n") + "\n"
    }
}

fn render(columns: &[Column], layers: &[Layer], basis: &str, totals: Option<&Totals>) -> String {
    let row = |cell: &dyn Fn(Column) -> String| columns.iter().copied().map(cell).collect::<Vec<_>>();
    let mut rows = vec![row(&|column| column.title(basis).into())];
    rows.extend(layers.iter().map(|layer| row(&|column| column.cell(layer))));
    rows.extend(totals.map(|totals| row(&|column| column.total(totals, layers))));
    let aligns: Vec<_> =
        columns.iter().map(|it| if it.is_number() { Align::Right } else { Align::Left }).collect();
    grid(&aligns, &rows)
}
