//! Turns a costly function of one small integer into a look-up.

use coralnpu_graph::Element::{I1, I32};
use coralnpu_graph::{Binary, Cast, Unary};
use rustc_hash::FxHashMap as HashMap;

use crate::expr::{Expr, Exprs, Memory, Node, Table};
use crate::loops::SINGLE;

const MAX_ENTRIES: i64 = 256;

// Costs are counted in operations on 32-bit lanes, of which the core does about ten a cycle.
/// A look-up takes a cycle a lane, besides making its offset.
const LOOKUP_COST: usize = 14;
const DIVISION_COST: usize = 35;
/// Of fetching a byte of the table.
const FETCH_COST: usize = 9;

/// `root`, which is evaluated at so many `points`, with a look-up for each part that is faster as one.
pub fn tabulate(exprs: &mut Exprs, root: Expr, points: usize) -> Expr {
    let all = exprs.reachable([root]);
    let arguments = arguments(exprs, &all);
    let (mut new, mut needed) = (HashMap::default(), vec![root]);
    // From the root down, so that a table covers as much as it can.
    for &expr in all.iter().rev() {
        if !needed.contains(&expr) {
            continue;
        }
        let argument = arguments[&expr].as_ref().and_then(|it| it.first().copied());
        match argument.and_then(|argument| Some((argument, table(exprs, expr, argument, points)?))) {
            Some((argument, table)) => {
                needed.push(argument);
                new.insert(expr, (argument, table));
            }
            None => needed.extend(exprs.node(expr).operands()),
        }
    }
    if new.is_empty() {
        return root;
    }
    let mut done: HashMap<Expr, Expr> = HashMap::default();
    for expr in all.into_iter().filter(|it| needed.contains(it)) {
        let element = exprs.element(expr);
        let node = match new.remove(&expr) {
            Some((argument, table)) => {
                let (word, least) =
                    (exprs.cast(Cast::Signed, I32, done[&argument]), exprs.range(argument).low);
                let index = exprs.with(Binary::SubI, word, least);
                let offset = exprs.with(Binary::MulI, index, element.bytes() as i64);
                Node::Gather { memory: Memory::Table(table), offset }
            }
            None => exprs.node(expr).with_operands(|operand| done[&operand]),
        };
        done.insert(expr, exprs.make(element, node));
    }
    done[&root]
}

/// For each expression, the small integers that alone decide it, the earliest first. `None` for a constant.
fn arguments(exprs: &Exprs, all: &[Expr]) -> HashMap<Expr, Option<Vec<Expr>>> {
    let mut found: HashMap<Expr, Option<Vec<Expr>>> = HashMap::default();
    for &expr in all {
        let (node, element, range) = (exprs.node(expr), exprs.element(expr), exprs.range(expr));
        let mut lists = node.operands().into_iter().filter_map(|operand| found[&operand].clone());
        let mut shared = lists
            .next()
            .filter(|_| !matches!(node, Node::Gather { memory: Memory::Buffer(_), .. }))
            .unwrap_or_default();
        lists.for_each(|other| shared.retain(|it| other.contains(it)));
        let is_small = !element.is_float() && element != I1 && range.high - range.low < MAX_ENTRIES;
        shared.extend(is_small.then_some(expr));
        found.insert(expr, exprs.as_const(expr).is_none().then_some(shared));
    }
    found
}

/// The value of `result` for each of `argument`, if looking it up is faster.
fn table(exprs: &Exprs, result: Expr, argument: Expr, points: usize) -> Option<Table> {
    let (before, element, range) =
        (exprs.reachable([argument]), exprs.element(result), exprs.range(argument));
    let mut steps = exprs.reachable([result]);
    steps.retain(|it| before.binary_search(it).is_err() || exprs.as_const(*it).is_some());
    let values: Vec<i64> = (range.low..=range.high).collect();
    let saved = steps.iter().map(|&it| cost(exprs.node(it))).sum::<usize>().checked_sub(LOOKUP_COST)?;
    if element == I1 || saved.saturating_mul(points) <= values.len() * element.bytes() * FETCH_COST {
        return None;
    }
    let mut extents = SINGLE;
    extents[0] = values.len();
    let mut tables = Exprs::new(extents);
    let mut known =
        HashMap::from_iter([(argument, tables.table(exprs.element(argument), &extents, &values))]);
    for step in steps {
        let node = exprs.node(step).with_operands(|operand| known[&operand]);
        known.insert(step, tables.make(exprs.element(step), node));
    }
    tables
        .is_known(known[&result])
        .then(|| Table::of_values(element, &tables.values(known[&result], &extents)))
}

fn cost(node: &Node) -> usize {
    use Binary::*;
    match node {
        Node::Const(_) | Node::Cast(Cast::Signed | Cast::Bitcast, _) => 0,
        // The usual clamp is part of narrowing.
        Node::Binary(MinSI | MaxSI, ..) => 0,
        Node::Gather { .. } => LOOKUP_COST - 2,
        Node::Binary(DivF | DivSI | DivUI | RemSI | RemUI, ..) | Node::Unary(Unary::Sqrt, _) => DIVISION_COST,
        _ => 1,
    }
}
