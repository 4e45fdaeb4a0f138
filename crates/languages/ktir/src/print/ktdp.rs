//! The `ktdp` ops in the generic syntax.

use std::fmt::Write;

use coralnpu_mlir_text::syntax::commas;

use super::{DYNAMIC, Printer, SUBVIEW, names};
use crate::ir::{AffineMap, Block, Kind, Mixed, Op, Slice, Space, Subscript, Tile, ValueId};

fn array(list: impl Iterator<Item = i64> + Clone) -> String {
    let entries = commas(list).to_string();
    if entries.is_empty() { "array<i64>".into() } else { format!("array<i64: {entries}>") }
}

fn mixed(list: &Mixed) -> String {
    array(list.iter().map(|entry| entry.unwrap_or(DYNAMIC)))
}

impl Printer<'_> {
    pub(super) fn ktdp(&self, op: &Op, casts: &mut String) -> String {
        let region = |block: &Block, end| {
            format!("({{\n^bb0({}):\n{}}}) ", self.parameters(block), self.block(block, end))
        };
        let (mut name, mut body, mut erased) = (op.definition.name, String::new(), 0..0);
        let attributes = match &op.kind {
            Kind::View(view) => {
                let space = match view.space {
                    Space::Hbm => "\"global\"".into(),
                    Space::Lx(None) => "\"ct_local\"".into(),
                    Space::Lx(Some(core)) => format!("\"ct_local\", ct_id = {core}"),
                };
                let set = view
                    .coordinates
                    .as_ref()
                    .map(|set| format!(", coordinate_set = {set}"))
                    .unwrap_or_default();
                format!(
                    "sizes = {}, strides = {}, memory_space = {space}{set}",
                    mixed(&view.sizes),
                    mixed(&view.strides)
                )
            }
            Kind::Subview(Slice { offsets, sizes, strides }) => {
                name = SUBVIEW;
                format!(
                    "offsets = {}, sizes = {}, strides = {}",
                    mixed(offsets),
                    mixed(sizes),
                    mixed(strides)
                )
            }
            Kind::Tile(tile) => {
                erased = 1..1 + tile.index_views();
                tile_attributes(tile, op.operands.len() - erased.end)
            }
            Kind::Produce(tiles, block) => {
                body = region(block, "ktdp.yield_partial");
                format!("producer_tiles_per_group = {tiles}")
            }
            Kind::Reduce(tiles, block) => {
                body = region(block, "ktdp.yield_reduced");
                format!("consumer_tiles_per_group = {tiles}")
            }
            kind => {
                erased = if matches!(kind, Kind::Distributed) { 0..op.operands.len() } else { erased };
                String::new()
            }
        };
        let operand = |(index, value): (usize, &[ValueId])| {
            if !erased.contains(&index) {
                return (names(value), self.types(value));
            }
            let cast = format!("%view{}_{index}", op.results[0].0);
            _ = writeln!(
                casts,
                "{cast} = builtin.unrealized_conversion_cast {} to !ktdp.view",
                self.typed(value)
            );
            (cast, "!ktdp.view".into())
        };
        let (operands, types): (Vec<_>, Vec<_>) = op.operands.chunks(1).enumerate().map(operand).unzip();
        format!(
            "\"{name}\"({}) {body}{{{attributes}}} : ({}) -> ({})",
            commas(operands),
            commas(types),
            self.types(&op.results)
        )
    }
}

fn tile_attributes(tile: &Tile, captured: usize) -> String {
    let Tile { set, order, subscripts, .. } = tile;
    if let Some(origin) = &tile.origin {
        return format!("base_map = {origin}, access_tile_set = {set}, access_tile_order = {order}");
    }
    let map = |subscript: &Subscript| AffineMap {
        dimensions: set.dimensions,
        symbols: captured,
        results: match subscript {
            Subscript::Direct(expr) => [expr.clone()].into(),
            Subscript::Indirect(inner) => inner[..].into(),
        },
    };
    format!(
        "subscripts = [{}], indirect = {}, variables_space_set = {set}, variables_space_order = {order}, \
         operandSegmentSizes = array<i32: 1, {}, {captured}>",
        commas(subscripts.iter().map(map)),
        array(subscripts.iter().map(|it| matches!(it, Subscript::Indirect(_)).into())),
        tile.index_views(),
    )
}
