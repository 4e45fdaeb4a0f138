//! Brings what a gather reads through DTCM, if its offsets are known and it reads the same rows again.
//!
//! A tile's loads are staged by their strides, which a gather lacks. So its nest is cut into stripes, and each reads a
//! copy of the **window** of bytes that its offsets span. A window is small enough for the planner to keep in DTCM.

use std::ops::Range;

use coralnpu_graph::{Binary, Element};
use coralnpu_target::ROW_BYTES;

use super::pieces::piece;
use crate::expr::{Access, Expr, Exprs, Memory, Node};
use crate::flow::{BufferId, Flow, Place};
use crate::loops::{SINGLE, dense_strides, volume};
use crate::nest::{Nest, Output};

/// Leaves a third of the usual DTCM to tiles.
const MAX_WINDOW_BYTES: i64 = 20 << 10;

/// Each stripe has code of its own.
const MAX_STRIPES: usize = 128;

/// About what a stripe's code and its start cost, in bytes on the bus.
const STRIPE_BYTES: i64 = 1536;

const ROW: i64 = ROW_BYTES as i64;

/// Adds `nest`, or else the stripes and the copies that stand for it.
pub fn push(flow: &mut Flow, nest: Nest) {
    let Some((source, stripes)) = cut(&nest) else { return flow.push(nest) };
    for mut stripe in stripes {
        let Range { start, end } = window(&stripe);
        let mut extents = SINGLE;
        extents[0] = (end - start) as usize;
        let (buffer, strides) = (flow.buffer(extents[0], Place::Free), dense_strides(&extents, 1));
        flow.push(Nest::map(nest.step, extents, Output { buffer, offset: 0, strides }, |exprs| {
            exprs.load(Element::I8, Access { memory: Memory::Buffer(source), offset: start, strides })
        }));
        let element = stripe.exprs.element(gathers(&stripe)[0].0);
        stripe.result = stripe.exprs.rewrite(stripe.result, |exprs: &mut Exprs, node: &Node| {
            let Node::Gather { memory: Memory::Buffer(_), offset } = *node else { return None };
            let offset = exprs.with(Binary::SubI, offset, start);
            Some(exprs.make(element, Node::Gather { memory: Memory::Buffer(buffer), offset }))
        });
        flow.push(stripe);
    }
}

/// Each gather from a buffer, with that buffer and its offset.
fn gathers(nest: &Nest) -> Vec<(Expr, BufferId, Expr)> {
    let gather = |expr| match *nest.exprs.node(expr) {
        Node::Gather { memory: Memory::Buffer(buffer), offset } => Some((expr, buffer, offset)),
        _ => None,
    };
    nest.live().into_iter().filter_map(gather).collect()
}

/// It starts at a row of the bus.
fn window(nest: &Nest) -> Range<i64> {
    let reach = |(gather, _, offset): (Expr, _, Expr)| {
        let range = nest.exprs.range(offset);
        range.low / ROW * ROW..range.high + nest.exprs.element(gather).bytes() as i64
    };
    let reaches = gathers(nest).into_iter().map(reach);
    reaches.reduce(|all, it| all.start.min(it.start)..all.end.max(it.end)).unwrap_or_default()
}

/// The buffer that `nest` gathers from, and its stripes, if they move fewer bytes than it does.
fn cut(nest: &Nest) -> Option<(BufferId, Vec<Nest>)> {
    let (exprs, all) = (&nest.exprs, gathers(nest));
    let &(first, source, _) = all.first().filter(|_| nest.reduction.is_none())?;
    let is_known = |term: Expr| matches!(exprs.node(term), Node::Const(_) | Node::Kept(_));
    let suits = |&(gather, buffer, offset): &(Expr, BufferId, Expr)| {
        (buffer, exprs.element(gather)) == (source, exprs.element(first))
            && exprs.terms(offset).into_iter().all(is_known)
    };
    if !all.iter().all(suits) {
        return None;
    }
    let mut stripes = Vec::new();
    add_stripes(nest.clone(), &mut stripes)?;
    let copied: i64 = stripes.iter().map(window).map(|it| it.end - it.start + STRIPE_BYTES).sum();
    let in_place: i64 = all.iter().map(|&(gather, _, offset)| bytes_in_place(nest, gather, offset)).sum();
    (4 * in_place > 5 * copied).then_some((source, stripes))
}

/// Each run of adjacent elements touches about one more row than it fills.
fn bytes_in_place(nest: &Nest, gather: Expr, offset: Expr) -> i64 {
    let (exprs, bytes) = (&nest.exprs, nest.exprs.element(gather).bytes() as i64);
    let is_run = |&term: &Expr| match *exprs.node(term) {
        Node::Kept(table) => {
            exprs.values(table, &exprs.span(table)).windows(2).all(|it| it[1] - it[0] == bytes)
        }
        _ => false,
    };
    let run =
        exprs.terms(offset).into_iter().find(is_run).map_or(1, |it| volume(&exprs.variation(it))) as i64;
    volume(nest.extents()) as i64 / run * (run * bytes + ROW - 1)
}

fn is_small(nest: &Nest) -> bool {
    let bytes = window(nest);
    bytes.end - bytes.start <= MAX_WINDOW_BYTES
}

/// Cuts the slowest loop into even parts, and those again until each one's window is small.
fn add_stripes(nest: Nest, stripes: &mut Vec<Nest>) -> Option<()> {
    if is_small(&nest) {
        stripes.push(nest);
        return (stripes.len() <= MAX_STRIPES).then_some(());
    }
    let d = *nest.parallel_loops().first()?;
    let whole = nest.extents()[d];
    let counts: Vec<usize> = (2..=whole.min(MAX_STRIPES)).collect();
    let is_too_few =
        |&count: &usize| !is_small(&piece(&nest, d, whole / count..whole / count + whole.div_ceil(count)));
    let size = whole.div_ceil(2 + counts.partition_point(is_too_few));
    (0..whole)
        .step_by(size)
        .try_for_each(|start| add_stripes(piece(&nest, d, start..whole.min(start + size)), stripes))
}
