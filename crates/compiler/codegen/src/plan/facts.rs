//! What the report shows of a plan: each layer's demands on the units, the cascades, and the arena over time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use coralnpu_graph::facts::{Block, Cascade, Demand, Facts, Role, Work};
use coralnpu_graph::{Binary, LayerId, Model};
use coralnpu_target::VLEN_BYTES;
use coralnpu_target::latency::vector::DISPATCH_WIDTH;
use coralnpu_target::rates::{RVV_MACS_PER_CYCLE, ZVT_MACS_PER_CYCLE};

use super::value::{Plan, Stage};
use crate::expr::{Expr, Node};
use crate::flow::{Flow, Item};
use crate::loops::volume;
use crate::nest::{Nest, Reduction};

/// A buffer in the arena, and the items during which it is there.
pub struct Held {
    pub offset: u64,
    pub bytes: u64,
    pub items: RangeInclusive<usize>,
    pub role: Role,
}

/// Of one run of `nest`, if every lane were busy and nothing waited.
pub fn demand(nest: &Nest, uses_matrix: bool) -> Demand {
    let whole = whole_demand(nest, uses_matrix);
    // Loops that stop at a length known only at run time may do next to nothing.
    if nest.bounds.is_empty() { whole } else { Demand { elements: whole.elements, ..Demand::default() } }
}

fn whole_demand(nest: &Nest, uses_matrix: bool) -> Demand {
    let (exprs, results) = (&nest.exprs, volume(&nest.parallel_extents()) as f64);
    let registers = |expr: Expr| exprs.element(expr).bytes() as f64 / f64::from(VLEN_BYTES);
    let is_operation = |&expr: &Expr| {
        let is_free = matches!(
            exprs.node(expr),
            Node::Const(_) | Node::Load(_) | Node::Accumulator(_) | Node::Kept(_) | Node::Cast(..)
        );
        !is_free && !exprs.is_known(expr)
    };
    let operations = |root: Expr| Vec::from_iter(exprs.reachable([root]).into_iter().filter(is_operation));
    // An operation on small integers may be done in 16-bit lanes.
    let lanes = |expr: Expr| match exprs.element(expr) {
        element if !element.is_float() && exprs.range(expr).fits(16) => {
            registers(expr).min(2.0 / f64::from(VLEN_BYTES))
        }
        _ => registers(expr),
    };
    let issuing =
        |root: Expr| operations(root).into_iter().map(lanes).sum::<f64>() / f64::from(DISPATCH_WIDTH);
    // One unit loads and stores, a register a cycle.
    let moves = registers(nest.result) * if nest.buffers_read().is_empty() { 1.0 } else { 2.0 };
    let finishing = results * moves.max(issuing(nest.result));
    let Some(Reduction { term, .. }) = nest.reduction else {
        return Demand { elements: results, array_cycles: 0.0, vector_cycles: finishing };
    };
    let (terms, parts) = (volume(nest.extents()) as f64, exprs.reachable([term]));
    let narrowest =
        parts.iter().filter(|&&it| exprs.access(it).is_some()).map(|&it| registers(it)).reduce(f64::min);
    let narrowest = narrowest.unwrap_or(registers(term));
    if uses_matrix {
        // Narrower factors pack more into a 32-bit lane.
        let rate = f64::from(ZVT_MACS_PER_CYCLE) * 4.0 / (narrowest * f64::from(VLEN_BYTES));
        return Demand { elements: terms, array_cycles: terms / rate, vector_cycles: finishing };
    }
    let multiplies =
        parts.iter().any(|&it| matches!(exprs.node(it), Node::Binary(Binary::MulI | Binary::MulF, ..)));
    // A product of two factors, less their zero points, is one multiply-accumulate.
    let is_product = multiplies && operations(term).len() <= 3;
    let each = if is_product { 1.0 / f64::from(RVV_MACS_PER_CYCLE) } else { narrowest.max(issuing(term)) };
    Demand { elements: terms, array_cycles: 0.0, vector_cycles: finishing.max(terms * each) }
}

/// An item that is no layer's counts for the layers beside it.
pub fn blocks(model: &Model, flow: &Flow, held: &[Held]) -> Vec<Block> {
    let layer = |item: &Item| {
        Some(model.steps.get(item.nest().map(|it| it.step).or(item.general_step())?)?.layer()?.id)
    };
    let layers: Vec<_> = flow.items.iter().map(layer).collect();
    let block = |Held { offset, bytes, items, role }: &Held| {
        let (before, from) = layers.split_at((*items.start()).min(layers.len()));
        let own = || from.iter().take(items.clone().count()).flatten().copied();
        let beside = from.iter().chain(before.iter().rev()).flatten().next().copied();
        let layers = [own().min().or(beside)?, own().max().or(beside)?];
        Some(Block { offset: *offset, bytes: *bytes, layers, role: *role })
    };
    held.iter().filter_map(block).collect()
}

impl Plan {
    /// Adds to `facts`. `turns` gives how often the model itself runs a layer, which tells its loops from cascades.
    pub fn describe(&self, facts: &mut Facts, turns: impl Fn(LayerId) -> u64) {
        let (mut all, mut open) = (BTreeMap::new(), Cascade { layers: Vec::new(), pieces: 1 });
        for (stage, times) in self.runs() {
            let (layer, parts) = match stage {
                Stage::Tuned(kernel) => (kernel.layer.as_ref(), &kernel.parts[..]),
                Stage::General { layer, .. } => (Some(layer), &[][..]),
                Stage::End if times.len() == 1 => {
                    let closed = std::mem::replace(&mut open, Cascade { layers: Vec::new(), pieces: 1 });
                    facts.cascades.extend((closed.layers.len() > 1).then_some(closed));
                    continue;
                }
                _ => continue,
            };
            let (Some(layer), runs) = (layer.map(|it| it.id), times[times.len() - 1]) else { continue };
            let work =
                all.entry(layer).or_insert_with(|| Work { layer, turns: turns(layer), ..Work::default() });
            work.kernel_runs += runs;
            for part in parts {
                work.demand = work.demand.plus(part.runs(&times) as f64, part.demand);
                work.constant_bytes += part.constant_bytes as u64;
            }
            if runs > 1 && work.turns == 1 {
                open.layers.extend((!open.layers.contains(&layer)).then_some(layer));
                open.pieces = open.pieces.max(runs);
            }
        }
        facts.work.extend(all.into_values());
        facts.arena.extend_from_slice(&self.arena);
    }
}
