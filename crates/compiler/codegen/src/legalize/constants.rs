//! Moves zero points and biases into the accumulator's start.

use coralnpu_graph::Binary;

use crate::expr::{Expr, Node};
use crate::loops::{dense_strides, offsets, per_loop, volume};
use crate::nest::{Nest, Reduction};

/// `Σ (x + z) · w + b` becomes `(b + z · Σ w) + Σ x · w`, which is exact because sums wrap.
pub fn fold_into_init(nest: &Nest) -> Nest {
    let mut folded = nest.clone();
    let Some(Reduction { combine: Binary::AddI, mut init, mut term }) = nest.reduction else { return folded };
    if let Some((shifted, weights)) = nest.exprs.as_binary(Binary::MulI, term)
        && let Some((input, zero_point)) = nest.exprs.as_binary(Binary::AddI, shifted)
        && let Some(zero_point) = nest.exprs.as_const(zero_point)
        && nest.exprs.is_known(weights)
    {
        let total = reduced_sum(&mut folded, weights);
        let correction = folded.exprs.with(Binary::MulI, total, zero_point);
        init = folded.exprs.binary(Binary::AddI, init, correction);
        term = folded.exprs.binary(Binary::MulI, input, weights);
    }
    let is_total = |expr: Expr| matches!(nest.exprs.node(expr), Node::Accumulator(_));
    let mut users = nest.exprs.reachable([nest.result]);
    users.retain(|&expr| nest.exprs.node(expr).operands().into_iter().any(is_total));
    if let [biased] = users[..]
        && let Some((total, bias)) = nest.exprs.as_binary(Binary::AddI, biased)
        && nest.exprs.is_known(bias)
    {
        init = folded.exprs.binary(Binary::AddI, init, bias);
        folded.result =
            folded.exprs.import(&nest.exprs, nest.result, &|_, expr| (expr == biased).then_some(total));
    }
    folded.reduction = Some(Reduction { combine: Binary::AddI, init, term });
    folded
}

/// The sum of a known expression over the reduction loops.
pub fn reduced_sum(nest: &mut Nest, known: Expr) -> Expr {
    let span = nest.exprs.span(known);
    let kept = per_loop(|d| if nest.reduces[d] { 1 } else { span[d] });
    let repeats = volume(&per_loop(|d| if nest.reduces[d] { nest.extents()[d] / span[d] } else { 1 })) as i64;
    let mut sums = vec![0_i64; volume(&kept)];
    for (slot, value) in
        offsets(0, &span, &dense_strides(&kept, 1)).into_iter().zip(nest.exprs.values(known, &span))
    {
        sums[slot as usize] = sums[slot as usize].wrapping_add(value.wrapping_mul(repeats));
    }
    nest.exprs.table(nest.exprs.element(known), &kept, &sums)
}
