//! Operators that combine the elements along an axis.

use crate::fixed::{self, Multiplier};
use crate::ir::{Compare, Scalar, Subscript, Value};
use crate::layer::{Layer, Result, mismatch};

/// The axes that the second input names.
fn axes(layer: &Layer) -> Result<Vec<usize>> {
    let rank = layer.input(0)?.shape.len() as i64;
    let axis = |axis: i64| {
        (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize).ok_or_else(mismatch)
    };
    layer.input(1)?.integers()?.into_iter().map(axis).collect()
}

/// `shape` as what is before `axis`, along it, and after it.
fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

fn only_axis(layer: &Layer) -> Result<usize> {
    if let [axis] = axes(layer)?[..] { Ok(axis) } else { Err(mismatch()) }
}

pub fn sum<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, input, axes) = (layer.builder, layer.input(0)?, axes(layer)?);
    let (x, y) = (input.affine()?, layer.result.affine()?);
    let factor = Multiplier::new(f64::from(x.scale) / f64::from(y.scale))?;
    let (summed, kept): (Vec<_>, Vec<_>) = (0..input.shape.len()).partition(|axis| axes.contains(axis));
    let loop_of = |axis| kept.iter().chain(&summed).take_while(|&&other| other != axis).count();
    let shape: Vec<_> = kept.iter().map(|&axis| input.shape[axis]).collect();
    let terms = (layer.value(0)?, Subscript::loops((0..input.shape.len()).map(loop_of)));
    let sums = builder.sum(&[terms], (&shape, Scalar::I32), summed.len(), |element| x.load(element[0]));
    Ok(builder.map(&[sums], &shape, |sum| y.store(factor.apply(sum[0]))).reshape(layer.result.shape))
}

/// Each result is summed anew, so that all are independent.
pub fn cumulative_sum<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, shape) = (layer.builder, around(layer.input(0)?.shape, only_axis(layer)?));
    let counts = match (layer.options.reverse, layer.options.exclusive) {
        (false, false) => Compare::LessOrEqual,
        (false, true) => Compare::Less,
        (true, false) => Compare::GreaterOrEqual,
        (true, true) => Compare::Greater,
    };
    let terms = (layer.value(0)?.reshape(&shape), Subscript::loops([0, 3, 2]));
    let sums = builder.sum(&[terms], (&shape, Scalar::F32), 1, |element| {
        builder.position(3).is(counts, builder.position(1)).select(element[0], 0)
    });
    Ok(sums.reshape(layer.result.shape))
}

pub fn arg_min<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, shape) = (layer.builder, around(layer.input(0)?.shape, only_axis(layer)?));
    let flipped = builder.map(&[layer.value(0)?.reshape(&shape)], &shape, |element| -element[0] - 1);
    let (indices, element) = (flipped.arg_max(1).reshape(layer.result.shape), layer.result.scalar()?);
    Ok(builder.map(&[indices], layer.result.shape, |index| index[0].to(element)))
}

/// The values of a `TOPK_V2`, or its indices if it has no `k`. See [`crate::repair::by_result`].
pub fn top_k<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (&depth, others) = layer.input(0)?.shape.split_last().ok_or_else(mismatch)?;
    let k = *layer.result.shape.last().filter(|&&k| k <= depth).ok_or_else(mismatch)?;
    if layer.optional(1).map(|it| it.integers()).transpose()?.is_some_and(|it| it != [k as i64]) {
        return Err(mismatch());
    }
    let [values, indices] = layer.value(0)?.reshape(&[others.iter().product(), depth]).largest(k);
    Ok(if layer.optional(1).is_some() { values } else { indices }.reshape(&[others, &[k]].concat()))
}

/// Scales the last axis to the length 1, which is 128 steps.
pub fn normalize<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, input) = (layer.builder, layer.input(0)?);
    let (x, y) = (input.affine()?, layer.result.affine()?);
    let [rows, depth, _] = around(input.shape, input.shape.len().checked_sub(1).ok_or_else(mismatch)?);
    let matrix = (layer.value(0)?.reshape(&[rows, depth]), Subscript::loops([0, 1]));
    let squares = builder.sum(std::slice::from_ref(&matrix), (&[rows], Scalar::I32), 1, |element| {
        x.load(element[0]) * x.load(element[0])
    });
    let [root, shift] = [0, 1].map(|part| {
        (builder.map(&[squares], &[rows], |sum| fixed::inverse_root(sum[0])[part]), Subscript::loops([0]))
    });
    let scaled = builder.generate(&[matrix, root, shift], &[rows, depth], |it| {
        y.store(x.load(it[0]).scale(it[1], it[2] + (31 - 7), true))
    });
    Ok(scaled.reshape(layer.result.shape))
}
