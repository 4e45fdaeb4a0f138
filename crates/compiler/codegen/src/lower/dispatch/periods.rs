//! Turns gathers into loads where their known offsets repeat a pattern, as those of a resize by a whole factor do.
//!
//! Along a loop, each offset then stays the same for a **period** of steps and moves on by a fixed stride. The loop is
//! cut into periods and the steps within one. What lies at the edges, where offsets are clamped, still gathers.

use std::ops::Range;

use super::pieces::piece;
use crate::expr::{Access, Expr, Exprs, Memory, Node};
use crate::loops::{MAX_LOOPS, STILL, Strides, dense_strides, offsets, per_loop, volume};
use crate::nest::{Nest, Reduction};

/// With fewer points, the code of the edges costs more than the loads save.
const LEAST_POINTS: usize = 4096;

/// The nest that only loads, and those of the edges.
pub fn cut(nest: &Nest) -> Option<(Nest, Vec<Nest>)> {
    let is_gather =
        |&it: &Expr| matches!(nest.exprs.node(it), Node::Gather { memory: Memory::Buffer(_), .. });
    if volume(nest.extents()) < LEAST_POINTS || !nest.live().iter().any(is_gather) {
        return None;
    }
    let (mut inside, mut edges) = (nest.clone(), Vec::new());
    for d in nest.parallel_loops() {
        let (exprs, extent) = (&inside.exprs, nest.extents()[d]);
        let is_along = |&table: &Expr| exprs.span(table)[d] > 1 && volume(&exprs.span(table)) == extent;
        let tables: Vec<Expr> = tables(&inside)?.into_iter().filter(is_along).collect();
        if tables.iter().all(|&table| as_affine(exprs, table).is_some()) {
            continue;
        }
        let columns: Vec<Vec<i64>> = tables.iter().map(|&it| exprs.values(it, &exprs.span(it))).collect();
        let (steps, period) = periods(&columns)?;
        let outside = [0..steps.start, steps.end..extent].into_iter().filter(|it| !it.is_empty());
        edges.extend(outside.map(|steps| piece(&inside, d, steps)));
        inside = piece(&inside, d, steps);
        if period > 1 {
            inside = inside.with_split_loop(d, period)?;
        }
    }
    let is_worthwhile = 2 * volume(inside.extents()) > volume(nest.extents());
    Some((with_loads(&inside).filter(|_| is_worthwhile)?, edges))
}

/// Those in the offsets of gathers from buffers. `None` if an offset has a term that is not known.
fn tables(nest: &Nest) -> Option<Vec<Expr>> {
    let mut all = Vec::new();
    for expr in nest.live() {
        let Node::Gather { memory: Memory::Buffer(_), offset } = *nest.exprs.node(expr) else { continue };
        for term in nest.exprs.terms(offset) {
            match *nest.exprs.node(term) {
                Node::Kept(table) => all.push(table),
                Node::Const(_) => {}
                _ => return None,
            }
        }
    }
    Some(all)
}

/// The steps around the middle in which all `columns` have one period, and that period.
fn periods(columns: &[Vec<i64>]) -> Option<(Range<usize>, usize)> {
    let extent = columns[0].len();
    let changes = |&step: &usize| columns.iter().any(|it| it[step] != it[step - 1]);
    let second = (extent / 2..extent).find(changes)?;
    let first = (1..second).rfind(changes).unwrap_or(0);
    let period = second - first;
    let continues = |start: usize| {
        let turns = (start as i64 - first as i64) / period as i64;
        let expected = |column: &[i64]| column[first] + turns * (column[second] - column[first]);
        columns.iter().all(|column| {
            column.get(start..start + period).is_some_and(|all| all.iter().all(|&it| it == expected(column)))
        })
    };
    let start = (0..=first).rev().step_by(period).take_while(|&it| continues(it)).last()?;
    let last = (second..extent).step_by(period).take_while(|&it| continues(it)).last()?;
    Some((start..last + period, period))
}

/// The first value of a known expression and its step along each loop, if those give all its values and none is negative.
fn as_affine(exprs: &Exprs, known: Expr) -> Option<(i64, Strides)> {
    let span = exprs.span(known);
    let (values, places) = (exprs.values(known, &span), dense_strides(&span, 1));
    let steps = per_loop(|d| values[places[d] as usize] - values[0]);
    (steps.iter().all(|&it| it >= 0) && offsets(values[0], &span, &steps) == values)
        .then_some((values[0], steps))
}

fn with_loads(nest: &Nest) -> Option<Nest> {
    let source = &nest.exprs;
    let mut loads = Vec::new();
    for expr in nest.live() {
        match source.node(expr) {
            Node::Gather { memory: memory @ Memory::Buffer(_), offset } => {
                let mut access = Access { memory: memory.clone(), offset: 0, strides: STILL };
                for term in source.terms(*offset) {
                    let (first, steps) = as_affine(
                        source,
                        if let Node::Kept(table) = *source.node(term) { table } else { term },
                    )?;
                    access.offset += first;
                    access.strides = per_loop(|d| access.strides[d] + steps[d]);
                }
                loads.push((expr, access));
            }
            Node::Load(access) if source.is_known(expr) => {
                loads.push((expr, without_repeats(source, expr, access)))
            }
            _ => {}
        }
    }
    let mut exprs = Exprs::new(source.extents);
    let mut import = |root| {
        exprs.import(source, root, &|exprs, expr| {
            loads
                .iter()
                .find(|it| it.0 == expr)
                .map(|(_, access)| exprs.load(source.element(expr), access.clone()))
        })
    };
    let reduction = nest.reduction.map(|it| Reduction { init: import(it.init), term: import(it.term), ..it });
    let result = import(nest.result);
    Some(Nest { exprs, reduction, result, ..nest.clone() })
}

/// A table's access that stands still along each loop on which its values do not depend.
fn without_repeats(exprs: &Exprs, table: Expr, access: &Access) -> Access {
    let span = exprs.span(table);
    let (values, places) = (exprs.values(table, &span), dense_strides(&span, 1));
    let mut access = access.clone();
    for d in (0..MAX_LOOPS).filter(|&d| span[d] > 1) {
        let firsts = offsets(0, &span, &per_loop(|e| if e == d { 0 } else { places[e] }));
        if firsts.into_iter().zip(&values).all(|(first, value)| values[first as usize] == *value) {
            access.strides[d] = 0;
        }
    }
    access
}
