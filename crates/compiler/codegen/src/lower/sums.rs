//! Folds the sums of a layer's inputs into its weights.
//!
//! Where weights have a zero point, IREE computes `Σ x · w + z · Σ x`, and the second sum takes layers of its own. The
//! matrix unit has time to spare between its loads, and takes `w + z` as it is, in two multiplies.

use coralnpu_graph::{Binary, Cast, Element};
use coralnpu_target::Features;

use crate::expr::{Access, Expr, Memory, Node};
use crate::flow::{BufferId, Does, Flow, Item, Place};
use crate::kernel::matrix::{Factors, SIDE};
use crate::loops::{Extents, MAX_LOOPS, ORIGIN, offset_of, offsets, per_loop, volume};
use crate::nest::{Nest, Reduction};

/// How many nests may have made one sum: that of each pixel's channels, and that of each window.
const MAX_PASSES: usize = 2;

pub fn fold(flow: &mut Flow, features: Features) {
    let mut position = 0;
    while position < flow.items.len() {
        if let Some((nest, passes)) = folded(flow, position, features) {
            flow.items[position] = Item::Nest(nest.into());
            for pass in passes {
                let made = flow.items[pass].nest().map(|it| it.output.buffer);
                let reads = |item: &Item| {
                    flow.touches(item).iter().any(|it| it.does == Does::Read && Some(it.root) == made)
                };
                if !flow.items.iter().any(reads) {
                    flow.items.remove(pass);
                    position -= 1;
                }
            }
        }
        position += 1;
    }
}

/// The nest at `position` without such a sum, and the positions of the nests that made it, from the last.
fn folded(flow: &Flow, position: usize, features: Features) -> Option<(Nest, Vec<usize>)> {
    let nest = flow.items[position].nest()?;
    let (exprs, reduction, channels) = (&nest.exprs, nest.reduction?, *nest.parallel_loops().last()?);
    let (corrected, total, sums, zero_point) = correction(nest)?;
    let (input, weights) = exprs.as_binary(Binary::MulI, reduction.term).filter(|it| exprs.is_known(it.1))?;
    let (read, sums) = (exprs.access(widened(nest, input))?, exprs.access(sums)?);
    let pixels: Extents = per_loop(|d| if nest.reduces[d] || d == channels { 1 } else { nest.extents()[d] });
    if volume(&pixels) < SIDE / 2 || sums.strides[channels] != 0 || read.strides[channels] != 0 {
        return None;
    }

    let (mut passes, mut source) = (Vec::new(), sums);
    while source.memory != read.memory {
        let Memory::Buffer(buffer) = source.memory else { return None };
        let reader = passes.last().map_or(position, |it: &Pass| it.position);
        let pass = Pass::of(flow, buffer).filter(|it| it.position < reader && passes.len() < MAX_PASSES)?;
        source = pass.read;
        let wanted = if source.memory == read.memory { widened(nest, input) } else { total };
        if pass.element != exprs.element(wanted) {
            return None;
        }
        passes.push(pass);
    }
    let Memory::Buffer(buffer) = read.memory else { return None };
    let leaves_input =
        |item: &Item| item.nest().is_some_and(|it| flow.written_by(it).root != flow.locate(buffer).0);
    let window = window(nest, read);
    let is_its_window = |(start, sum): (i64, i64)| {
        let addends = passes.iter().try_fold(vec![sum], |sums, pass| pass.addends(&sums));
        addends.is_some_and(|mut found| {
            found.sort_unstable();
            found.into_iter().eq(window.iter().map(|it| start + it))
        })
    };
    let [starts, totals] = [read, sums].map(|it| offsets(it.offset, &pixels, &it.strides));
    let is_same = flow.items[passes.last()?.position..position].iter().all(leaves_input)
        && starts.into_iter().zip(totals).all(is_its_window);

    let mut nest = is_same.then(|| nest.clone())?;
    let weights = nest.exprs.with(Binary::AddI, weights, zero_point);
    let term = nest.exprs.binary(Binary::MulI, input, weights);
    nest.result = nest.exprs.import(exprs, nest.result, &|_, expr| (expr == corrected).then_some(total));
    nest.reduction = Some(Reduction { term, ..reduction });
    Factors::of(&nest, channels).filter(|it| it.suit(features))?;
    Some((nest, passes.iter().map(|it| it.position).collect()))
}

/// The only use of the nest's total, if that is `total ± sums · constant`, and then the total, the sums and their factor.
fn correction(nest: &Nest) -> Option<(Expr, Expr, Expr, i64)> {
    let exprs = &nest.exprs;
    let is_total = |expr: &Expr| matches!(exprs.node(*expr), Node::Accumulator(_));
    let mut users = exprs.reachable([nest.result]);
    users.retain(|&expr| exprs.node(expr).operands().iter().any(is_total));
    let [corrected] = users[..] else { return None };
    let Node::Binary(op @ (Binary::AddI | Binary::SubI), total, product) = *exprs.node(corrected) else {
        return None;
    };
    let (sums, factor) = exprs.as_binary(Binary::MulI, product).unwrap_or((product, product));
    let factor = if sums == product { 1 } else { exprs.as_const(factor)? };
    let sums_products = nest.reduction?.combine == Binary::AddI && exprs.element(total).bits() == 32;
    (is_total(&total) && sums_products).then_some((
        corrected,
        total,
        sums,
        if op == Binary::AddI { factor } else { -factor },
    ))
}

/// What `expr` extends by its sign, or else itself.
fn widened(nest: &Nest, expr: Expr) -> Expr {
    match *nest.exprs.node(expr) {
        Node::Cast(Cast::Signed, narrow) if nest.exprs.element(narrow).bits() < 32 => narrow,
        _ => expr,
    }
}

/// The offsets that the reduction loops add to `access`, in order.
fn window(nest: &Nest, access: &Access) -> Vec<i64> {
    let mut all =
        offsets(0, &per_loop(|d| if nest.reduces[d] { nest.extents()[d] } else { 1 }), &access.strides);
    all.sort_unstable();
    all
}

/// A nest that stores plain sums of 32 bits, and is all that writes its buffer.
struct Pass<'a> {
    position: usize,
    nest: &'a Nest,
    /// What it adds up.
    element: Element,
    read: &'a Access,
    window: Vec<i64>,
    loops: Vec<usize>,
}

impl<'a> Pass<'a> {
    fn of(flow: &'a Flow, buffer: BufferId) -> Option<Self> {
        let writes = |(_, item): &(usize, &Item)| {
            flow.touches(item).iter().any(|it| it.root == buffer && it.does == Does::Write)
        };
        let [(position, Item::Nest(nest))] =
            flow.items.iter().enumerate().filter(writes).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let Reduction { combine: Binary::AddI, init, term } = nest.reduction? else { return None };
        let is_plain = matches!(nest.exprs.node(nest.result), Node::Accumulator(_))
            && nest.output_element().bits() == 32
            && nest.exprs.as_const(init) == Some(0)
            && nest.output.buffer == buffer
            && flow.buffers[buffer].place == Place::Free;
        let read = nest.exprs.access(widened(nest, term)).filter(|_| is_plain)?;
        Some(Self {
            position,
            nest,
            element: nest.exprs.element(widened(nest, term)),
            read,
            window: window(nest, read),
            loops: nest.parallel_loops(),
        })
    }

    /// The offsets of all that it added up to make the elements at `sums`.
    fn addends(&self, sums: &[i64]) -> Option<Vec<i64>> {
        let mut all = Vec::new();
        for sum in sums {
            let (mut point, mut rest) = (ORIGIN, sum - self.nest.output.offset);
            for &d in &self.loops {
                let stride = self.nest.output.strides[d];
                (point[d], rest) = (usize::try_from(rest.checked_div(stride)?).ok()?, rest % stride);
            }
            let is_inside = rest == 0 && (0..MAX_LOOPS).all(|d| point[d] < self.nest.extents()[d]);
            let start = is_inside.then(|| self.read.offset + offset_of(&point, &self.read.strides))?;
            all.extend(self.window.iter().map(|it| start + it));
        }
        Some(all)
    }
}
