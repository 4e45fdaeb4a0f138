//! Takes a 64-bit sum in 32-bit lanes where that is exact, as it mostly is in a layer of 16-bit activations.

use coralnpu_graph::Binary::{AddI, MaxSI, MulI, SubI};
use coralnpu_graph::Cast;
use coralnpu_graph::Element::{I32, I64};

use super::constants::reduced_sum;
use crate::expr::{Expr, Exprs, Node, Range};
use crate::loops::volume;
use crate::nest::{Nest, Reduction};

/// Gives `None` unless the nest has a 64-bit sum whose terms surely add up to a 32-bit value.
pub fn narrowed(nest: &Nest) -> Option<Nest> {
    let Reduction { init, term, .. } =
        nest.reduction.filter(|it| it.combine == AddI && nest.exprs.element(it.term) == I64)?;
    let mut narrow = nest.clone();
    let bound = i64::from(i32::try_from(largest_sum(&mut narrow, term)?).ok()?);
    let exprs = &mut narrow.exprs;
    narrow.reduction =
        Some(Reduction { combine: AddI, init: exprs.constant(I32, 0), term: low_word(exprs, term, 2) });
    let total = exprs.make(I32, Node::Accumulator(Range { low: -bound, high: bound }));
    let total = exprs.cast(Cast::Signed, I64, total);
    let total = exprs.binary(AddI, total, init);
    let is_total = |expr| matches!(nest.exprs.node(expr), Node::Accumulator(_));
    narrow.result = exprs.import(&nest.exprs, nest.result, &|_, expr| is_total(expr).then_some(total));
    Some(narrow)
}

/// A bound on the magnitude of the sum. Known weights count with their own sizes.
fn largest_sum(nest: &mut Nest, term: Expr) -> Option<i128> {
    let magnitude =
        |exprs: &Exprs, expr| i128::from(exprs.range(expr).low).abs().max(exprs.range(expr).high.into());
    if !nest.exprs.range(term).fits(32) {
        return None;
    }
    let Some((input, weights)) = nest.exprs.as_binary(MulI, term).filter(|&(_, it)| nest.exprs.is_known(it))
    else {
        return Some(
            magnitude(&nest.exprs, term)
                * (volume(nest.extents()) / volume(&nest.parallel_extents())) as i128,
        );
    };
    let negated = nest.exprs.with(MulI, weights, -1);
    let sizes = nest.exprs.binary(MaxSI, weights, negated);
    let sums = reduced_sum(nest, sizes);
    Some(magnitude(&nest.exprs, input) * magnitude(&nest.exprs, sums))
}

/// The low 32 bits of `value`, with the operations of its top `depth` levels done in 32 bits too.
fn low_word(exprs: &mut Exprs, value: Expr, depth: usize) -> Expr {
    match *exprs.node(value) {
        Node::Binary(op @ (AddI | SubI | MulI), a, b) if depth > 0 => {
            let (a, b) = (low_word(exprs, a, depth - 1), low_word(exprs, b, depth - 1));
            exprs.binary(op, a, b)
        }
        _ => exprs.cast(Cast::Signed, I32, value),
    }
}
