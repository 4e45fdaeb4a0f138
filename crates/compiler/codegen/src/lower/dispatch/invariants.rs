//! Gives a nest of its own to what a nest would compute again along some loop.
//!
//! IREE fuses a function of each row, such as the reciprocal of its sum, into the op that applies it to the elements.

use coralnpu_graph::{Binary, Cast, Element, Unary};
use rustc_hash::FxHashMap as HashMap;

use crate::expr::{Expr, Exprs, Memory, Node};
use crate::flow::{Flow, Place};
use crate::loops::{Extents, dense_strides, per_loop, volume};
use crate::nest::{Nest, Output};

// Costs are counted in operations on 32-bit lanes, of which the core does about ten a cycle.
/// Anything cheaper is about as fast as loading it.
const LEAST_COST: usize = 4;
const FUNCTION_COST: usize = 20;
/// Of one more nest, and of writing and reading each of its results outside DTCM.
const NEST_COST: usize = 5000;
const RESULT_COST: usize = 60;

/// Adds the nest that computes `value` at each point along which it varies, and gives the load of that.
pub fn stored(flow: &mut Flow, step: usize, exprs: &mut Exprs, value: Expr) -> Expr {
    let (span, element) = (exprs.variation(value), exprs.element(value));
    let buffer = flow.buffer(volume(&span) * element.bytes(), Place::Free);
    let output = Output { buffer, offset: 0, strides: dense_strides(&span, element.bytes()) };
    flow.push(Nest::map(step, span, output, |new| new.import(exprs, value, &|_, _| None)));
    exprs.load(element, output.access())
}

pub fn hoist(flow: &mut Flow, nest: &mut Nest) {
    let (results, terms) = (volume(&nest.parallel_extents()), volume(nest.extents()));
    if let Some(reduction) = &mut nest.reduction {
        reduction.term = hoisted(flow, nest.step, &mut nest.exprs, reduction.term, terms);
    }
    nest.result = hoisted(flow, nest.step, &mut nest.exprs, nest.result, results);
}

/// `root`, which is evaluated at so many `points`, with a load for each largest part that is worth storing.
fn hoisted(flow: &mut Flow, step: usize, exprs: &mut Exprs, root: Expr, points: usize) -> Expr {
    let all = exprs.reachable([root]);
    // `None` for what depends on the reduction.
    let mut spans: HashMap<Expr, Option<Extents>> = HashMap::default();
    for &expr in &all {
        let own = Some(exprs.span(expr)).filter(|_| !matches!(exprs.node(expr), Node::Accumulator(_)));
        let join = |all: Option<Extents>, operand| {
            all.zip(spans[&operand]).map(|(a, b)| per_loop(|d| a[d].max(b[d])))
        };
        spans.insert(expr, exprs.node(expr).operands().into_iter().fold(own, join));
    }
    let (mut needed, mut chosen) = (vec![root], Vec::new());
    for &expr in all.iter().rev() {
        match spans[&expr] {
            _ if !needed.contains(&expr) => {}
            Some(span) if is_worth_storing(exprs, expr, volume(&span), points) => chosen.push(expr),
            _ => needed.extend(exprs.node(expr).operands()),
        }
    }
    if chosen.is_empty() {
        return root;
    }
    // One that is a part of another is stored first.
    let (source, mut loads) = (exprs.clone(), HashMap::default());
    for expr in chosen.into_iter().rev() {
        let value = exprs.import(&source, expr, &|_, it| loads.get(&it).copied());
        loads.insert(expr, stored(flow, step, exprs, value));
    }
    exprs.import(&source, root, &|_, it| loads.get(&it).copied())
}

fn is_worth_storing(exprs: &Exprs, value: Expr, results: usize, points: usize) -> bool {
    if results >= points || matches!(exprs.element(value), Element::I1 | Element::I64) {
        return false;
    }
    let steps = exprs.reachable([value]);
    let reads_buffer = |&it: &Expr| exprs.access(it).is_some_and(|it| matches!(it.memory, Memory::Buffer(_)));
    let cost: usize = steps.iter().map(|&it| cost(exprs.node(it))).sum();
    cost >= LEAST_COST
        && steps.iter().any(reads_buffer)
        && cost.saturating_mul(points - results) > NEST_COST + results * RESULT_COST
}

fn cost(node: &Node) -> usize {
    use Binary::*;
    match node {
        Node::Const(_) | Node::Load(_) | Node::Kept(_) | Node::Cast(Cast::Signed | Cast::Bitcast, _) => 0,
        Node::Unary(Unary::NegF | Unary::AbsF | Unary::AbsI, _) => 1,
        Node::Unary(..)
        | Node::Gather { .. }
        | Node::Binary(DivF | DivSI | DivUI | RemSI | RemUI | Pow, ..) => FUNCTION_COST,
        _ => 1,
    }
}
