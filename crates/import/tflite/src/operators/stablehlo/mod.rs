//! The operators that a file takes over from StableHLO, where no builtin one does the same.

pub mod indexing;
pub mod products;
pub mod reduce;

use coralnpu_layers::{Compare, Dtype, Fault, Function, MAX_RANK, Result, Run, Tensor, Value};

use super::{activation, arithmetic, axis, compare};
use crate::import::{Call, Kind, OperatorInput};

/// A field of the options, by its position. Each entry fits an i32.
fn field<'b>(call: &Call<'b>, position: usize) -> Result<&'b [i64]> {
    let list = call.options.fields.get(position).map_or(&[][..], Vec::as_slice);
    match list.iter().find(|&&it| i32::try_from(it).is_err()) {
        Some(entry) => Err(Fault::invalid(format!("its options have the entry {entry}"))),
        None if list.len() > 2 * MAX_RANK => Err(Fault::Shapes),
        None => Ok(list),
    }
}

/// The same for entries of at least 0.
fn sizes(call: &Call, position: usize) -> Result<Vec<usize>> {
    let size =
        |&it: &i64| it.try_into().map_err(|_| Fault::invalid(format!("its options have the entry {it}")));
    field(call, position)?.iter().map(size).collect()
}

fn size(call: &Call, position: usize) -> Result<usize> {
    Ok(sizes(call, position)?.first().copied().unwrap_or(0))
}

/// Some fields one after another, which name different dimensions of a tensor of this `rank`.
fn axes(call: &Call, positions: &[usize], rank: usize) -> Result<Vec<usize>> {
    let axes = positions.iter().map(|&it| sizes(call, it)).collect::<Result<Vec<_>>>()?.concat();
    match axes.iter().enumerate().all(|(index, axis)| *axis < rank && !axes[..index].contains(axis)) {
        true => Ok(axes),
        false => Err(Fault::invalid(format!("it has the axes {axes:?} for {rank} dimensions"))),
    }
}

fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// A field with a step of at least 1 for each of `count` dimensions. If it is absent, all are 1.
fn steps(call: &Call, position: usize, count: usize) -> Result<Vec<usize>> {
    match sizes(call, position)? {
        steps if steps.is_empty() => Ok(vec![1; count]),
        steps if steps.len() == count && !steps.contains(&0) => Ok(steps),
        steps => Err(Fault::invalid(format!("it has the steps {steps:?} for {count} dimensions"))),
    }
}

/// The value of an operand whose held elements can be computed with as they are.
fn plain(operand: OperatorInput) -> Result<Tensor> {
    match operand.kind()? {
        Kind::Quantized(_) => Err(operand.tensor.no_type()),
        _ if operand.tensor.element.is_unsigned() => Err(operand.tensor.no_type()),
        _ => Ok(operand.value),
    }
}

/// Adds the one element of `filling` before, after and between the elements along each dimension. A negative amount at
/// an end takes elements away.
fn spaced<'b>(x: Tensor<'b>, amounts: &[[i64; 3]], filling: Tensor<'b>) -> Result<Tensor<'b>> {
    let (builder, filling) = (x.builder(), filling.reshape(&[]));
    if amounts.len() != x.rank() || amounts.iter().any(|it| it[2] < 0) {
        return Err(Fault::Shapes);
    }
    let surround = |x: Tensor<'b>, axis: usize, ends: [usize; 2]| {
        let (mut shape, mut amounts) = (x.shape(), vec![[0; 2]; x.rank()]);
        amounts[axis] = ends;
        filling.as_uniform().map(|value| x.pad(&amounts, value)).unwrap_or_else(|| {
            let [before, after] = ends.map(|amount| {
                shape[axis] = amount;
                filling.broadcast_to(&shape)
            });
            builder.concatenate(&[before, x, after], axis)
        })
    };
    amounts.iter().enumerate().try_fold(x, |mut x, (axis, &[before, after, between])| {
        let (mut shape, between) = (x.shape(), between as usize);
        if between > 0 && shape[axis] > 1 {
            shape[axis] *= between + 1;
            let rows = surround(x.expand(axis + 1), axis + 1, [0, between]);
            x = rows.reshape(&shape).slice_along(axis, Run::new(0, shape[axis] - between));
        }
        builder.check()?;
        let length = usize::try_from(x.shape()[axis] as i64 + before + after).map_err(|_| Fault::Shapes)?;
        let grown = surround(x, axis, [before, after].map(|it| it.max(0) as usize));
        let cut = grown.slice_along(axis, Run::new((-before).max(0) as usize, length));
        builder.check().map(|()| cut)
    })
}

/// What [`spaced`] takes, from a field with the two ends of each of `count` dimensions, and one with their dilations.
fn spacing(call: &Call, [ends, dilations]: [usize; 2], count: usize) -> Result<Vec<[i64; 3]>> {
    let ends =
        Some(field(call, ends)?).filter(|it| it.is_empty() || it.len() == 2 * count).ok_or(Fault::Shapes)?;
    let end = |index: usize| ends.get(index).copied().unwrap_or(0);
    let amounts = |(axis, step): (usize, usize)| [end(2 * axis), end(2 * axis + 1), step as i64 - 1];
    Ok(steps(call, dilations, count)?.into_iter().enumerate().map(amounts).collect())
}

pub fn pad<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let ([x, filling], before, after) = (call.pair()?, field(call, 0)?, field(call, 1)?);
    let amounts = before.iter().zip(after).zip(field(call, 2)?).map(|((&a, &b), &between)| [a, b, between]);
    spaced(x.value, &amounts.collect::<Vec<_>>(), filling.value)
}

pub fn slice<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let x = call.value(0)?;
    let bounds = sizes(call, 0)?.into_iter().zip(sizes(call, 1)?).zip(steps(call, 2, x.rank())?);
    let run = |((first, end), step): ((usize, usize), usize)| {
        Some(Run { first, step: step as isize, count: end.checked_sub(first)?.div_ceil(step) })
    };
    Ok(x.slice(&bounds.map(run).collect::<Option<Vec<_>>>().ok_or(Fault::Shapes)?))
}

pub fn transpose<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    Ok(call.value(0)?.transpose(&sizes(call, 0)?))
}

pub fn concatenate<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let parts: Vec<_> = call.all()?.into_iter().map(|it| it.value).collect();
    Ok(call.builder.concatenate(&parts, size(call, 0)?))
}

pub fn broadcast<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, shape) = (call.value(0)?, &call.result()?.0.shape);
    let places =
        Some(axes(call, &[0], shape.len())?).filter(|it| it.len() == x.rank()).ok_or(Fault::Shapes)?;
    let (sizes, loops): (Vec<_>, Vec<_>) = x.shape().into_iter().zip(places).filter(|it| it.0 != 1).unzip();
    Ok(call.builder.generate(&[x.reshape(&sizes).along(loops)], shape, |it| it[0]))
}

pub fn iota<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let result = call.result()?;
    let (axis, scalar) = (axis(size(call, 0)? as i64, result.shape.len())?, result.scalar()?);
    Ok(call.builder.generate(&[], &result.shape, |_| result.holding(call.builder.position(axis), scalar)))
}

pub fn compare<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    use Compare::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    const TOTAL_ORDER: i32 = 2;
    let [direction, order] = call.options.numbers;
    match [Equal, NotEqual, GreaterOrEqual, Greater, LessOrEqual, Less].get(direction as usize) {
        _ if order == TOTAL_ORDER => Err(Fault::unsupported("it compares floats in their total order")),
        Some(&direction) => compare::compare(call, direction),
        None => Err(Fault::invalid(format!("it has the direction {direction}"))),
    }
}

pub fn clamp<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let all = call.alike(0..3)?;
    let inputs = [plain(all[0])?, plain(all[1])?, plain(all[2])?];
    Ok(call.builder.map(inputs, |[low, x, high]| x.max(low).min(high)))
}

/// Of truth values or of integers.
pub fn bitwise<'b>(call: &Call<'b>, body: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    match call.value(0)?.element() {
        Dtype::I1 => compare::logical(call, body),
        _ => arithmetic::of_integers(call, body),
    }
}

pub fn shift_left<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let most = i64::from(call.declared(0)?.scalar()?.bits()) - 1;
    arithmetic::of_integers(call, |x, bits| {
        let near = bits.clamp([0, most]);
        near.is(Compare::Equal, bits).select(x << near, 0)
    })
}

pub fn cube_root<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    Ok(call.input(0)?.floats()?.map(|x| activation::sign(x) * x.apply(Function::Abs).pow(1.0f32 / 3.0)))
}
