//! Operators that cut, join and pad. Each keeps the order in which its input's dimensions are kept.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Run, Tensor, gather};

use super::arithmetic::aligned;
use super::shape::axes;
use crate::element::Element;
use crate::import::{Call, Form, NodeValue, Scaled, map, size};

/// Each axis that `Slice` cuts, with the start, the end and the step there.
pub fn cuts(call: &Call) -> Result<Vec<(usize, [i64; 3])>> {
    let x = call.input(0)?;
    let (starts, ends) = call.list("starts", 1)?.zip(call.list("ends", 2)?).ok_or(Fault::Shapes)?;
    let axes = axes(&call.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), x.rank())?;
    let steps = call.list("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return Err(Fault::Shapes);
    }
    Ok(axes
        .into_iter()
        .enumerate()
        .map(|(index, axis)| (axis, [starts[index], ends[index], steps[index]]))
        .collect())
}

pub fn slice<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, shape) = (call.input(0)?, call.input(0)?.shape());
    let mut runs: Vec<_> = shape.iter().map(|&size| Run::new(0, size)).collect();
    for (axis, [start, end, step]) in cuts(call)? {
        let (length, step) = (shape[axis] as i64, step.clamp(i32::MIN.into(), i32::MAX.into()));
        let [start, end] = [start, end].map(|it| if it < 0 { it + length } else { it });
        let (first, distance) = match step > 0 {
            true => (start.clamp(0, length), end.clamp(0, length) - start.clamp(0, length)),
            false => (start.max(0).min(length - 1), start.max(0).min(length - 1) - end.clamp(-1, length)),
        };
        let count = (distance.max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        runs[axis] = Run { first: first.max(0) as usize, step: step as isize, count };
    }
    Ok(x.moved_as_kept(|it| it.slice(&x.as_kept(&runs))))
}

/// Consecutive parts of these `lengths`.
pub fn parts<'b>(x: &NodeValue<'b>, axis: usize, lengths: &[usize]) -> Result<Vec<NodeValue<'b>>> {
    if lengths.iter().sum::<usize>() != x.shape()[axis] {
        return Err(Fault::Shapes);
    }
    let (whole, mut first) = (x.moved_as_kept(|it| it), 0);
    let part = |&length: &usize| {
        first += length;
        whole.moved_as_kept(|it| it.slice_along(x.order[axis], Run::new(first - length, length)))
    };
    Ok(lengths.iter().map(part).collect())
}

/// `number` lengths of `each`, but for the last ones, which take what is left.
pub fn even_lengths(whole: usize, each: usize, number: usize) -> Vec<usize> {
    (0..number).map(|index| whole.saturating_sub(index * each).min(each)).collect()
}

pub fn split<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let (x, number) = (call.input(0)?, call.node.output.len());
    let axis = call.axis(0, x.rank())?;
    let lengths = match call.list("split", 1)?.filter(|it| !it.is_empty()) {
        Some(lengths) => lengths.into_iter().map(size).collect::<Result<_>>()?,
        None => even_lengths(x.shape()[axis], x.shape()[axis].div_ceil(number), number),
    };
    if lengths.len() == number { parts(x, axis, &lengths) } else { Err(Fault::Shapes) }
}

/// IREE may join all parts in one dispatch, which can have only so many operands.
const MAX_JOINED: usize = 24;

/// Concatenates one part or more.
fn in_groups<'b>(parts: &[Tensor<'b>], axis: usize) -> Tensor<'b> {
    let whole = |parts: &[Tensor<'b>]| parts[0].builder().concatenate(parts, axis);
    match parts.len() {
        ..=MAX_JOINED => whole(parts),
        _ => in_groups(&Vec::from_iter(parts.chunks(MAX_JOINED).map(|it| whole(it).stored())), axis),
    }
}

/// There is at least one input.
pub fn joined<'b>(inputs: &[&NodeValue<'b>], axis: i64) -> Result<NodeValue<'b>> {
    // Old exporters join an empty vector to tensors of any rank.
    let full: Vec<_> = inputs.iter().copied().filter(|it| it.shape() != [0]).collect();
    let inputs = if full.is_empty() { inputs } else { &full };
    let (order, element) = (NodeValue::common_order(inputs), inputs[0].element);
    if inputs.iter().any(|it| it.rank() != order.len() || it.element != element) {
        return Err(Fault::Shapes);
    }
    let axis = order[crate::import::axis(axis, order.len())?];
    let parts: Vec<_> = inputs.iter().map(|it| it.kept_in(&order)).collect::<Result<_>>()?;
    let affines: Option<Vec<_>> = parts.iter().map(|it| it.scaled()?.affine()).collect();
    let others = |it: &NodeValue| [&it.form.shape()[..axis], &it.form.shape()[axis + 1..]].concat();
    let form = match (affines, parts[0].scaled()) {
        _ if parts.iter().any(|it| others(it) != others(&parts[0])) => return Err(Fault::Shapes),
        (Some(all), Some(first)) if all.iter().all(|it| *it == all[0]) => {
            let stored: Vec<_> =
                parts.iter().filter_map(NodeValue::scaled).map(|it| it.stored.tensor()).collect();
            Scaled { stored: Form::Plain(in_groups(&stored, axis)), ..first.clone() }.into()
        }
        _ if parts.len() <= MAX_JOINED
            && parts.iter().any(|it| it.scaled().is_some() && !it.form.is_known()) =>
        {
            let flat = |it: NodeValue<'b>| {
                if let Form::Joined(..) = it.form { Form::Plain(it.form.tensor()) } else { it.form }
            };
            Form::Joined(parts.into_iter().map(flat).collect(), axis)
        }
        _ => {
            let is_wide = parts.iter().any(|it| it.form.scalar() == Dtype::I64) && element == Element::I64;
            let held = |it: &NodeValue<'b>| {
                if is_wide { coralnpu_layers::wide::widened(it.form.tensor()) } else { it.form.tensor() }
            };
            Form::Plain(in_groups(&parts.iter().map(held).collect::<Vec<_>>(), axis))
        }
    };
    Ok(NodeValue { element, form, order })
}

pub fn concatenate<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    joined(&call.alike()?, call.int("axis").unwrap_or(1))
}

/// onnxruntime's `QLinearConcat`.
pub fn concatenate_quantized<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let operands: Vec<_> = (2..call.slots.len()).step_by(3).map(|at| (at, 0)).collect();
    super::quantize::spelled_out(call, &operands, (None, 0), concatenate)
}

/// Pads one dimension with elements of its own.
fn extended<'b>(x: Tensor<'b>, axis: usize, [before, after]: [usize; 2], mode: &str) -> Result<Tensor<'b>> {
    let (builder, length) = (x.builder(), x.shape()[axis] as i64);
    if before + after == 0 {
        return Ok(x);
    } else if length == 0 || !builder.spend(16 * (before + after)) {
        return Err(Fault::Shapes);
    }
    let source = |index: i64| match mode {
        "edge" => index.clamp(0, length - 1),
        "wrap" => index.rem_euclid(length),
        _ => length - 1 - (index.rem_euclid((2 * length - 2).max(1)) - (length - 1)).abs(),
    };
    let [first, last] = [-(before as i64)..0, length..length + after as i64]
        .map(|indices| gather::along(x, builder.words(indices.map(source)), axis, 0));
    Ok(builder.concatenate(&[first?, x, last?], axis))
}

/// Pads with `value`, which has no dimensions. `amounts` are in the order in which the dimensions are kept.
fn filled_around<'b>(
    x: &NodeValue<'b>,
    amounts: &[[usize; 2]],
    value: &NodeValue<'b>,
) -> Result<NodeValue<'b>> {
    let (builder, known) = (x.form.builder(), value.tensor().as_uniform());
    if let Some((_, affine)) = x.quantized().filter(|_| value.tensor().floats() == Some(vec![0.0])) {
        return Ok(x.moved_as_kept(|it| it.pad(amounts, builder.integer(Dtype::I8, affine.zero_point))));
    }
    let held = x.form.tensor();
    if let Some(known) = known.filter(|it| it.element().bits() <= held.element().bits()) {
        return Ok(x.with(Form::Plain(held.pad(amounts, known.to(held.element())))));
    }
    let padded = held.pad(amounts, builder.integer(held.element(), 0));
    let is_inside = builder.generate(&[], &padded.shape(), |_| {
        amounts.iter().zip(held.shape()).enumerate().fold(
            builder.integer(Dtype::I1, 1),
            |all, (axis, (amounts, size))| {
                let index = builder.position(axis) - amounts[0] as i64;
                all & index.is(Compare::GreaterOrEqual, 0) & index.is(Compare::Less, size as i64)
            },
        )
    });
    let [padded, is_inside] = [padded, is_inside].map(|it| x.with(Form::Plain(it)));
    map([&padded, &is_inside, value], x.element, |[own, is_inside, value]| {
        let [own, value] = aligned([own, value]);
        is_inside.select(own, value)
    })
}

pub fn pad<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, pads) = (call.input(0)?, call.list("pads", 1)?.ok_or(Fault::Shapes)?);
    let axes = axes(&call.list("axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect()), x.rank())?;
    if pads.len() != 2 * axes.len() {
        return Err(Fault::Shapes);
    }
    let (mut amounts, mut runs) =
        (vec![[0; 2]; x.rank()], Vec::from_iter(x.form.shape().into_iter().map(|it| Run::new(0, it))));
    for (index, axis) in axes.iter().map(|&it| x.order[it]).enumerate() {
        let ends = [pads[index], pads[axes.len() + index]];
        let [first, last] = ends.map(|it| size(it.min(0).saturating_neg()));
        let (first, last) = (first?, last?);
        let (length, [before, after]) = (runs[axis].count, ends.map(|it| size(it.max(0))));
        let (before, after) = (before?, after?);
        runs[axis] = Run::new(first.min(length), length.saturating_sub(first + last));
        // What is cut beyond the input comes off the padding of the other end.
        amounts[axis] = match (first + last).checked_sub(length) {
            Some(beyond) => [0, (before + after).checked_sub(beyond).ok_or(Fault::Shapes)?],
            None => [before, after],
        };
    }
    let x = x.moved_as_kept(|it| it.slice(&runs));
    let mode = call.word("mode", &["constant", "reflect", "edge", "wrap"])?;
    if mode != "constant" {
        let padded = |all| {
            amounts.iter().enumerate().try_fold(all, |it, (axis, &amounts)| extended(it, axis, amounts, mode))
        };
        return Ok(x.with(x.form.moved(padded)?));
    }
    let value = match call.optional(2).filter(|it| it.count() > 0) {
        Some(value) => value.reshape(&[])?,
        None if x.element.is_float() => x.like(call.filled(&[], call.float("value", 0.0))),
        None => x.like(call.builder.integers(&[], x.element.scalar(), &[x.element.zero()])),
    };
    filled_around(&x, &amounts, &value)
}
