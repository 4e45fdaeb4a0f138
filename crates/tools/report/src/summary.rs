//! What a report opens with: where the cycles go, by layer and by kind of operator, and what to change.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::grid::Align::{Left, Right};
use crate::grid::grid;
use crate::layer::Layer;
use crate::report::Report;
use crate::table::Column;
use crate::units::{count, percent, printable, short_name};

const COSTLIEST: usize = 5;

pub const COSTLIEST_COLUMNS: [Column; 6] =
    [Column::Name, Column::Operators, Column::Cycles, Column::Share, Column::Bound, Column::OverFloor];

/// The layers whose main operator is of one kind.
#[derive(Serialize)]
pub struct Kind {
    pub kind: String,
    pub layers: usize,
    pub cycles: u64,
    pub share: f64,
}

impl Report {
    /// With their positions.
    pub(crate) fn costliest(&self) -> Vec<(usize, &Layer)> {
        let mut timed: Vec<_> =
            self.layers.iter().enumerate().filter(|(_, it)| it.cycles.is_some()).collect();
        timed.sort_by_key(|(_, layer)| Reverse(layer.cycles));
        timed.truncate(COSTLIEST);
        timed
    }

    /// The costliest first.
    pub(crate) fn kinds(&self) -> Vec<Kind> {
        let mut kinds = BTreeMap::new();
        for (layer, (cycles, share)) in
            self.layers.iter().filter_map(|it| Some((it, it.cycles.zip(it.share)?)))
        {
            let new = || Kind { kind: layer.kind.clone(), layers: 0, cycles: 0, share: 0.0 };
            let kind = kinds.entry(&layer.kind).or_insert_with(new);
            (kind.layers, kind.cycles, kind.share) =
                (kind.layers + 1, kind.cycles + cycles, kind.share + share);
        }
        let mut kinds: Vec<_> = kinds.into_values().collect();
        kinds.sort_by_key(|kind| Reverse(kind.cycles));
        kinds
    }

    /// The cycles of the layers whose operators have one of these `names`.
    pub fn cycles_of(&self, names: &[String]) -> u64 {
        let is_named = |layer: &&Layer| layer.operators.iter().any(|it| names.contains(&it.name));
        self.layers.iter().filter(is_named).filter_map(|layer| layer.cycles).sum()
    }

    /// Paragraphs of text.
    pub(crate) fn overview(&self) -> Vec<String> {
        let costliest: Vec<_> = self.costliest().into_iter().map(|(_, layer)| layer.clone()).collect();
        if costliest.is_empty() {
            return Vec::new();
        }
        let titles = ["kind", "layers", Column::Cycles.title(self.basis()), "share"].map(String::from);
        let row = |it: Kind| {
            vec![short_name(&it.kind), it.layers.to_string(), count(it.cycles), percent(Some(it.share))]
        };
        let kinds: Vec<_> = [titles.into()].into_iter().chain(self.kinds().into_iter().map(row)).collect();
        let mut paragraphs = vec![
            format!(
                "The costliest layers\n{}",
                crate::table::render(&COSTLIEST_COLUMNS, &costliest, self.basis(), None)
            ),
            format!("By kind of operator\n{}", grid(&[Left, Right, Right, Right], &kinds)),
        ];
        paragraphs.extend(self.advice_note().map(|note| {
            let mut text = String::from("What to change\n");
            for it in &self.advice {
                text += &format!(
                    "* {}: {}.\n  {}\n",
                    printable(&it.change.change),
                    it.effect(),
                    printable(&it.change.how)
                );
            }
            text.extend(
                self.tried
                    .iter()
                    .map(|it| format!("- Also tried. {}: {}.\n", printable(&it.change.change), it.effect())),
            );
            text + note + "\n"
        }));
        paragraphs
    }
}
