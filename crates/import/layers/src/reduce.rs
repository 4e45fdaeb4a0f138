//! Layers that combine the elements along some dimensions.

use std::cmp::Reverse;

use crate::{Compare, Dtype, Fault, Indexed, Result, Tensor, Value, count};

/// `shape` as what is before `axis`, along it, and after it.
pub fn around(shape: &[usize], axis: usize) -> Result<[usize; 3]> {
    let &length = shape.get(axis).ok_or(Fault::Shapes)?;
    Ok([count(&shape[..axis]), length, count(&shape[axis + 1..])])
}

/// Updates `start` with each element along `axes`. The result lacks those dimensions.
pub fn along<'b>(
    x: Tensor<'b>,
    axes: &[usize],
    start: Value<'b>,
    update: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let shape = x.shape();
    if axes.iter().any(|&axis| axis >= shape.len()) {
        return Err(Fault::Shapes);
    }
    let (inner, outer): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|axis| axes.contains(axis));
    let loop_of = |axis| outer.iter().chain(&inner).take_while(|&&other| other != axis).count();
    let input = x.along((0..shape.len()).map(loop_of));
    let [outer, inner] =
        [&outer, &inner].map(|axes| axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
    Ok(x.builder().reduce(&[input], [&outer, &inner], start, |so_far, it| update(so_far, it[0])))
}

/// The sum of `term`, which is an i32 for a narrower integer and else has the type of `x`.
pub fn sum<'b>(x: Tensor<'b>, axes: &[usize], term: impl Fn(Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    let element = if x.element().bits() < 32 { Dtype::I32 } else { x.element() };
    along(x, axes, x.builder().integer(element, 0), |sum, it| sum + term(it))
}

/// The same in two rounds of about equal length, which round far less in floats.
pub fn sum_of_sums<'b>(
    x: Tensor<'b>,
    axes: &[usize],
    term: impl Fn(Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let mut shape = x.shape();
    let sizes: Vec<usize> =
        axes.iter().map(|&it| shape.get(it).copied().ok_or(Fault::Shapes)).collect::<Result<_>>()?;
    let parts = |axis: usize| (1..=count(&sizes).isqrt()).rev().find(|&it| shape[axis].is_multiple_of(it));
    let cuts = axes.iter().filter_map(|&axis| Some((parts(axis)?, Reverse(axis))));
    let Some((parts @ 2.., Reverse(cut))) = cuts.max() else { return sum(x, axes, term) };
    shape.splice(cut..=cut, [parts, shape[cut] / parts]);
    let inner = Vec::from_iter(axes.iter().map(|&axis| axis + usize::from(axis >= cut)));
    let outer = cut - axes.iter().filter(|&&axis| axis < cut).count();
    sum(sum(x.reshape(&shape), &inner, term)?, &[outer], |it| it)
}

/// The largest element, or else the least. It passes over NaN.
pub fn extreme<'b>(x: Tensor<'b>, axes: &[usize], largest: bool) -> Result<Tensor<'b>> {
    let [least, most] = x.builder().extremes(x.element());
    match (largest, x.element()) {
        (true, Dtype::I1) => along(x, axes, least, |a, b| a | b),
        (false, Dtype::I1) => along(x, axes, most, |a, b| a & b),
        (true, _) => along(x, axes, least, Value::max_number),
        (false, _) => along(x, axes, most, Value::min_number),
    }
}

/// The i32 index of the first largest element along `axis`, or of the first least. No NaN is chosen, unless it leads.
pub fn index_of_extreme(x: Tensor, axis: usize, largest: bool) -> Result<Tensor> {
    let (builder, mut shape) = (x.builder(), x.shape());
    let [outer, length, inner] = around(&shape, axis)?;
    shape.remove(axis);
    let (x, extents) = (x.reshape(&[outer, length, inner]), [&[outer, inner][..], &[length]]);
    let (elements, last) = (x.along([0, 2, 1]), length as i64 - 1);
    if let Some(indices) =
        index_by_keys(std::slice::from_ref(&elements), (extents[0], length), x.element(), largest, |it| it[0])
    {
        return Ok(indices.reshape(&shape));
    }
    let best = extreme(x, &[1], largest)?.along([0, 1]);
    let indices =
        builder.reduce(&[elements, best], extents, builder.integer(Dtype::I32, last), |first, it| {
            let index = builder.position(2);
            let leads = index.is(Compare::Equal, 0) & it[0].is(Compare::NotEqual, it[0]);
            first.min((it[0].is(Compare::Equal, it[1]) | leads).select(index, last))
        });
    Ok(indices.reshape(&shape))
}

/// For each point of `shape`, the index of the first extreme `value` of the `inputs` along one more loop of `length`.
///
/// A value and its distance from the end share an integer, so one pass finds both. `None` if they do not fit one.
pub(crate) fn index_by_keys<'b>(
    inputs: &[Indexed<'b>],
    (shape, length): (&[usize], usize),
    element: Dtype,
    largest: bool,
    value: impl Fn(&[Value<'b>]) -> Value<'b>,
) -> Option<Tensor<'b>> {
    let (builder, last) = (inputs.first().filter(|_| !element.is_float())?.0.builder(), length as i64 - 1);
    let room = |key: Dtype| i64::from(key.bits().saturating_sub(element.bits().max(8)));
    let key = [Dtype::I16, Dtype::I32].into_iter().find(|&it| room(it) > 0 && last >> room(it) == 0)?;
    let keys = builder.reduce(inputs, [shape, &[length]], builder.extremes(key)[0], |best, it| {
        let (value, distance) = (value(it).to(key), (-builder.position(shape.len()) + last).to(key));
        best.max((if largest { value } else { !value } << room(key)) + distance)
    });
    Some(keys.map(|it| -(it.to(Dtype::I32) & ((1 << room(key)) - 1)) + last))
}

/// For each index along `axis`, the sum of `term` over the indices that compare so with it.
///
/// Each result is summed anew, so that all are independent.
pub fn cumulative<'b>(
    x: Tensor<'b>,
    axis: usize,
    counts: Compare,
    term: impl Fn(Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let (builder, shape, terms) = (x.builder(), around(&x.shape(), axis)?, x.map(term));
    let input = terms.reshape(&shape).along([0, 3, 2]);
    let sums = builder.sum(&[input], [&shape, &shape[1..2]], terms.element(), |it| {
        builder.position(3).is(counts, builder.position(1)).select(it[0], 0)
    });
    Ok(sums.reshape(&x.shape()))
}

/// The same for int8 less a `zero_point`, in i32. A short axis is a product with a triangle of ones.
pub fn cumulative_of_bytes(x: Tensor, axis: usize, counts: Compare, zero_point: i64) -> Result<Tensor> {
    const MAX_TRIANGLE: usize = 256;
    let (builder, shape @ [_, length, _]) = (x.builder(), around(&x.shape(), axis)?);
    if length > MAX_TRIANGLE {
        return cumulative(x, axis, counts, |it| it.to(Dtype::I32) - zero_point);
    }
    let ones = builder
        .generate(&[], &[length; 2], |_| builder.position(1).is(counts, builder.position(0)).to(Dtype::I8));
    let factors = [x.reshape(&shape).along([0, 3, 2]), ones.along([1, 3])];
    Ok(crate::matmul::contract(builder, factors, [&shape, &[length]], [zero_point, 0]).reshape(&x.shape()))
}

/// The `k` largest elements along the last dimension, and their i32 indices. Of equal ones the first leads.
///
/// It sorts, so it runs on the host.
pub fn largest(x: Tensor, k: usize) -> Result<[Tensor; 2]> {
    let (builder, element, shape) = (x.builder(), x.element(), x.shape());
    let (&depth, others) = shape.split_last().filter(|it| k <= *it.0).ok_or(Fault::Shapes)?;
    let starts = [builder.extremes(element)[0], builder.extremes(Dtype::I32)[1]];
    let mut results = starts.map(|it| builder.filled(&[count(others), k], it)).to_vec();
    if results[0].count() > 0 {
        let op = builder.op("iree_linalg_ext.topk", &[x.reshape(&[count(others), depth])]).tensors(&results);
        let op =
            op.scalar_region(&[element; 2], "iree_linalg_ext.yield", |it| it[0].is(Compare::Greater, it[1]));
        results = op.with("dimension", "1 : i64").results_like(&results);
    }
    Ok([0, 1].map(|index| results[index].reshape(&[others, &[k]].concat())))
}
