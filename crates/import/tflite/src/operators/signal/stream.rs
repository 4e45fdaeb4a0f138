//! The operators that carry samples over from one call to the next. Time runs along the last dimension.

use coralnpu_layers::{Compare, Dtype, Fault, MAX_ELEMENTS, Result, Run, Subscript, Tensor, Value, count};

use crate::Element;
use crate::import::Call;
use crate::operators::custom::Attributes;

/// How many frames may overlap at one sample, and how many of those one kernel adds.
const MAX_OVERLAP: usize = 256;
const FRAMES_PER_KERNEL: usize = 16;

/// The int16 input as rows of samples, and the dimensions that the rows stand for.
fn rows<'b>(call: &Call<'b>) -> Result<(Tensor<'b>, Vec<usize>)> {
    let x = call.typed(0, &[Element::I16])?;
    let [outer @ .., length] = &x.shape()[..] else { return Err(Fault::Shapes) };
    Ok((x.reshape(&[count(outer), *length]), outer.to_vec()))
}

/// Gives the old value of a part of the operator's state, and keeps what `next` makes of it.
fn advance<'b>(
    call: &Call<'b>,
    part: usize,
    first: Tensor<'b>,
    next: impl FnOnce(Tensor<'b>) -> Tensor<'b>,
) -> Result<Tensor<'b>> {
    call.builder.check()?;
    let old = call.context.load(&call.own_state(part), first)?;
    call.context.store(&call.own_state(part), first, next(old)).map(|()| old)
}

/// Each row of `x` after the `kept` samples that came before it, which `recall` may change.
fn with_history<'b>(
    call: &Call<'b>,
    x: Tensor<'b>,
    kept: usize,
    recall: impl FnOnce(Tensor<'b>) -> Tensor<'b>,
) -> Result<Tensor<'b>> {
    let ([rows, length], mut joined) = (x.dimensions()?, x);
    advance(call, 0, call.builder.zeros(&[rows, kept], x.element()), |history| {
        joined = call.builder.concatenate(&[recall(history), x], 1);
        joined.slice_along(1, Run::new(length, kept))
    })?;
    Ok(joined)
}

/// A number that starts as `first`, and that `next` changes after each call.
fn counter<'b>(
    call: &Call<'b>,
    part: usize,
    first: usize,
    next: impl Fn(Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    advance(call, part, call.builder.integers(&[], Dtype::I32, &[first as i64]), |it| it.map(next))
}

fn is_zero(x: Tensor) -> Tensor {
    x.map(|it| it.is(Compare::Equal, 0))
}

pub fn delay<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let ((x, _), samples) = (rows(call)?, Attributes::of(call).size("delay_length", 0..=MAX_ELEMENTS)?);
    let [_, length] = x.dimensions()?;
    Ok(with_history(call, x, samples, |it| it)?.fitted(1, length).reshape(&call.value(0)?.shape()))
}

/// A frame for each step of the input, and whether there have been samples enough for all of them.
pub fn frames<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (builder, options, (x, outer)) = (call.builder, Attributes::of(call), rows(call)?);
    let ([rows, length], size) = (x.dimensions()?, options.size("frame_size", 1..=MAX_ELEMENTS)?);
    let is_prefilled = options.flag("prefill")?;
    let step = options.size("frame_step", 1..=if is_prefilled { size.min(length) } else { length })?;
    if !length.is_multiple_of(step) {
        return Err(Fault::invalid(format!("its frame_step of {step} does not divide its {length} samples")));
    }
    let (frames, late) = (length / step, if is_prefilled { 0 } else { size.div_ceil(step) - 1 });
    let samples = with_history(call, x, if is_prefilled { size - step } else { late * step }, |it| it)?;
    let missing = match late {
        0 => builder.zeros(&[], Dtype::I32),
        _ => counter(call, 1, late, |it| (it - frames as i64).max(0))?,
    };
    let samples = samples.fitted(1, length - step + size);
    let inputs =
        [(samples, vec![Subscript::strided(0, 1), Subscript::sum([(1, step), (2, 1)])]), missing.along([])];
    let framed = builder.generate(&inputs, &[rows, frames, size], |it| {
        builder.position(1).is(Compare::GreaterOrEqual, it[1]).select(it[0], 0)
    });
    Ok(vec![framed.reshape(&[&outer[..], &[frames, size]].concat()), is_zero(missing)])
}

/// The last few inputs in a row, renewed every few calls, and whether this call did so. The first input also stands
/// for those before it.
pub fn stack<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (builder, options, x) = (call.builder, Attributes::of(call), call.typed(0, &[Element::I16])?);
    let [channels] = x.dimensions()?;
    options.size("num_channels", channels..=channels)?;
    let context = |side| options.size(&format!("stacker_{side}_context"), 0..=MAX_ELEMENTS);
    let (left, right) = (context("left")?, context("right")?);
    let (older, step) = (left + right, options.size("stacker_step", 1..=left + right + 1)?);
    let is_first = is_zero(counter(call, 1, 0, |it| it | 1)?);
    let latest = with_history(call, x.expand(0), older.saturating_mul(channels), |history| {
        let inputs = [is_first, x, history.reshape(&[older, channels])];
        builder.map(inputs, |[is_first, x, old]| is_first.select(x, old)).reshape(&history.shape())
    })?;
    let wait = counter(call, 2, right, |it| it.is(Compare::Greater, 0).select(it - 1, step as i64 - 1))?;
    let (is_ready, mut stacked) = (is_zero(wait), latest.pick(0, 0));
    advance(call, 3, builder.zeros(&stacked.shape(), Dtype::I16), |old| {
        stacked = builder.map([is_ready, stacked, old], |[is_ready, new, old]| is_ready.select(new, old));
        stacked
    })?;
    Ok(vec![stacked, is_ready])
}

/// Adds up frames that start a step apart, and gives a step of samples for each. Integers saturate at each addition.
pub fn overlap_add<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, x) = (call.builder, call.typed(0, &[Element::I16, Element::F32])?);
    let &[ref outer @ .., frames, size] = &x.shape()[..] else { return Err(Fault::Shapes) };
    let (rows, step) = (count(outer), Attributes::of(call).size("frame_step", 1..=size)?);
    let (x, spanned) = (x.reshape(&[rows, frames, size]), size.div_ceil(step));
    if spanned.min(frames) > MAX_OVERLAP {
        return Err(Fault::unsupported(format!("its frame_step makes over {MAX_OVERLAP} frames overlap")));
    }
    // A block is a step of samples. `age` counts back from the last frame that has started by then.
    let add = |sum: Value<'b>, &age: &usize| {
        let [row, block, sample] = [0, 1, 2].map(|axis| builder.position(axis));
        let frame = block.min(frames as i64 - 1) - age as i64;
        let offset = (block - frame) * step as i64 + sample;
        let covers = frame.is(Compare::GreaterOrEqual, 0) & offset.is(Compare::Less, size as i64);
        let term = covers.select(x.at(&[row, frame.max(0), offset.clamp([0, size as i64 - 1])]), 0);
        match term.is_float() {
            true => sum + term,
            false => (sum.to(Dtype::I32) + term.to(Dtype::I32)).clamp(Dtype::I16.limits()).to(Dtype::I16),
        }
    };
    let (ages, mut sums) = (Vec::from_iter((0..spanned.min(frames)).rev()), x);
    advance(call, 0, builder.zeros(&[rows, spanned - 1, step], x.element()), |unfinished| {
        sums =
            ages.chunks(FRAMES_PER_KERNEL).fold(unfinished.fitted(1, frames + spanned - 1), |sums, ages| {
                let sums = sums.map(|sum| ages.iter().fold(sum, add));
                if spanned.min(frames) > FRAMES_PER_KERNEL { sums.stored() } else { sums }
            });
        sums.slice_along(1, Run::new(frames, spanned - 1))
    })?;
    Ok(sums.fitted(1, frames).reshape(&[outer, &[frames * step]].concat()))
}
