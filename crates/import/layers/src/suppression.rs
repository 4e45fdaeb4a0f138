//! Non-maximum suppression, with no sorting, so that all of it runs on the NPU.
//!
//! A counted loop takes the best score that is left, and then lowers the others. Scores are `[lanes, boxes]`, and each
//! lane, such as a class, chooses by itself. Of equal scores the first is taken.

use crate::{Compare, Dtype, Fault, Result, Tensor, Value, gather, reduce};

/// The score of what is out of the running.
pub const GONE: f32 = f32::NEG_INFINITY;

/// What each turn took in each lane, as `[turns, lanes]`. Once a lane has run out, it takes index 0 and [`GONE`].
#[derive(Clone, Copy)]
pub struct Taken<'b> {
    pub indices: Tensor<'b>,
    pub scores: Tensor<'b>,
}

/// How a box stands to the one that was just taken.
#[derive(Clone, Copy)]
pub struct Rivalry<'b> {
    /// Whether it is that one.
    pub is_taken: Value<'b>,
    /// Their intersection over their union, or 0 if either has no area.
    pub overlap: Value<'b>,
}

/// `score` if `stays` is set, and else [`GONE`].
pub fn kept<'b>(stays: Value<'b>, score: Value<'b>) -> Value<'b> {
    stays.select(score, GONE)
}

pub fn is_left(score: Value) -> Value {
    score.is(Compare::Greater, GONE)
}

/// How many of the scores are not [`GONE`], as an i32 of no dimensions.
pub fn count_left(scores: Tensor) -> Result<Tensor> {
    let none = scores.builder().integer(Dtype::I32, 0);
    reduce::along(scores.reshape(&[scores.count()]), &[0], none, |sum, it| sum + is_left(it).to(Dtype::I32))
}

/// The best `turns` of each lane, in order.
pub fn best(scores: Tensor, turns: usize) -> Result<Taken> {
    let builder = scores.builder();
    take_in_turn(scores, turns, |scores, taken| {
        Ok(builder.map([scores, taken.expand(1)], |[score, taken]| {
            kept(builder.position(1).is(Compare::NotEqual, taken), score)
        }))
    })
}

/// Takes `turns` boxes in each lane. After each, `rescore` gives every box its next score.
///
/// `corners` is `[4, boxes]`: the least y and x, and then the greatest.
pub fn suppress<'b>(
    corners: Tensor<'b>,
    scores: Tensor<'b>,
    turns: usize,
    rescore: impl Fn(Value<'b>, Rivalry<'b>) -> Value<'b>,
) -> Result<Taken<'b>> {
    let builder = scores.builder();
    let rows = |corners: Tensor<'b>| [0, 1, 2, 3].map(|row| corners.pick(0, row));
    let [a, b, c, d] = rows(corners);
    take_in_turn(scores, turns, |scores, taken| {
        // Else the look-up would be made again for each box.
        let [e, f, g, h] = rows(gather::along(corners, taken, 1, 0)?.stored().expand(2));
        let inputs = [scores, taken.expand(1), a, b, c, d, e, f, g, h];
        Ok(builder.map(inputs, |[score, taken, a, b, c, d, e, f, g, h]| {
            let is_taken = builder.position(1).is(Compare::Equal, taken);
            rescore(score, Rivalry { is_taken, overlap: overlap([a, b, c, d], [e, f, g, h]) })
        }))
    })
}

fn overlap<'b>(a: [Value<'b>; 4], b: [Value<'b>; 4]) -> Value<'b> {
    let [first, second] = [a, b].map(|[top, left, bottom, right]| (bottom - top) * (right - left));
    let side = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0);
    let shared = side(0) * side(1);
    let have_areas = first.is(Compare::Greater, 0) & second.is(Compare::Greater, 0);
    have_areas.select(shared / (first + second - shared), 0)
}

/// `next` gives the scores for the next turn, from those of this one and the index that each lane took.
fn take_in_turn<'b>(
    scores: Tensor<'b>,
    turns: usize,
    next: impl Fn(Tensor<'b>, Tensor<'b>) -> Result<Tensor<'b>>,
) -> Result<Taken<'b>> {
    let (builder, [lanes, boxes]) = (scores.builder(), scores.dimensions()?);
    if scores.element() != Dtype::F32 {
        return Err(Fault::Types);
    }
    let record =
        [builder.zeros(&[turns, lanes], Dtype::I32), builder.filled(&[turns, lanes], builder.float(GONE))];
    let turns = if scores.count() == 0 { 0 } else { turns };
    let turn = |number, [scores, indices, bests]: [Tensor<'b>; 3]| {
        let best = reduce::extreme(scores, &[1], true)?;
        let (inputs, last) = ([scores.along([0, 1]), best.along([0])], boxes as i64 - 1);
        let taken =
            builder.reduce(&inputs, [&[lanes], &[boxes]], builder.integer(Dtype::I32, last), |first, it| {
                first.min(it[0].is(Compare::Equal, it[1]).select(builder.position(1), last))
            });
        Ok([
            next(scores, taken)?,
            indices.with_row(number, taken.expand(0)),
            bests.with_row(number, best.expand(0)),
        ])
    };
    let [_, indices, scores] = builder.repeat(turns, [scores, record[0], record[1]], turn)?;
    Ok(Taken { indices, scores })
}
