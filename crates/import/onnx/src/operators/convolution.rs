//! Convolutions, plain and transposed.

use std::convert::identity;

use coralnpu_layers::convolution::{Filter, Phases};
use coralnpu_layers::window::Slide;
use coralnpu_layers::{Compare, Dtype, Fault, Result, Run, Tensor, Value, count};

use super::quantize::Layout;
use super::weighted::{integer_filter, layer};
use super::windows::{Window, sides, windows};
use crate::element::Element;
use crate::import::{Call, NodeValue, map, size};

fn groups(call: &Call) -> Result<usize> {
    if call.int("group").is_some() { call.positive("group") } else { Ok(1) }
}

/// Both have their channels last.
fn slides(call: &Call, x: &NodeValue, weights: &NodeValue) -> Result<Vec<Slide>> {
    let (shape, taps) = (x.shape(), weights.shape());
    if shape.len() != taps.len()
        || shape.last().copied() != taps.last().map(|&depth| Ok(depth * groups(call)?)).transpose()?
    {
        return Err(Fault::Shapes);
    }
    windows(call, sides(&taps)?)?
        .into_iter()
        .zip(sides(&shape)?)
        .map(|(it, &side)| it.over(side, false))
        .collect()
}

pub fn plain<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, weights) = (call.input(0)?.channels_last()?, call.input(1)?.channels_last()?);
    let slides = slides(call, &x, &weights)?;
    Ok(layer(&x, (&weights, &Ok), call.optional(2), &|filter, x| filter.convolve(x, &slides, &identity))?
        .channels_first())
}

pub fn of_integers<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, weights) = (call.input(0)?.channels_last()?, call.input(1)?.channels_last()?);
    let slides = slides(call, &x, &weights)?;
    let x_zero = Layout::along(-1).zero(call.optional(2), &x, x.element)?;
    let zeros = Layout::along(0).zero(call.optional(3), &weights, weights.element)?.tensor();
    let (x, x_zero) = match x_zero.tensor().as_uniform().and_then(Value::as_integer) {
        Some(zero) => (x, zero),
        None => (
            map([&x, &x_zero], Element::Signed(16), |[x, zero]| (x.to(Dtype::I32) - zero).to(Dtype::I16))?,
            0,
        ),
    };
    let sums = integer_filter(weights.tensor(), zeros, x_zero).convolve(x.tensor(), &slides, &identity)?;
    Ok(NodeValue::new(sums, Element::I32).channels_first())
}

/// `x` with `step - 1` of `filling` between its elements along a dimension.
fn spaced<'b>(x: Tensor<'b>, axis: usize, step: usize, filling: Value<'b>) -> Tensor<'b> {
    let mut shape = x.shape();
    if step == 1 || shape[axis] < 2 {
        return x;
    }
    let amounts: Vec<_> = (0..=x.rank()).map(|it| [0, if it == axis + 1 { step - 1 } else { 0 }]).collect();
    shape[axis] *= step;
    x.expand(axis + 1)
        .pad(&amounts, filling)
        .reshape(&shape)
        .slice_along(axis, Run::new(0, shape[axis] - step + 1))
}

/// Along one dimension of a transposed convolution: the size of the result, and how much is cut from its start.
struct Side {
    window: Window,
    size: usize,
    cut: isize,
}

fn result_sides(call: &Call, lengths: &[usize], taps: &[usize]) -> Result<Vec<Side>> {
    let extras = call.each("output_padding", taps.len(), 0)?;
    let given = call.ints("output_shape").and_then(|it| it.get(it.len().checked_sub(taps.len())?..));
    let side = |(axis, window): (usize, Window)| {
        let (length, stride, pads) = (lengths[axis], window.slide.stride, window.pads);
        let whole = (Slide { count: length, ..window.slide }.span() + extras[axis]) as isize;
        let wanted = match given {
            Some(given) => size(given[axis])?,
            None if window.is_same() && (length * stride) as isize > whole => {
                return Err(Fault::unsupported(
                    "ONNX and onnxruntime disagree on its auto_pad, as its stride exceeds its kernel",
                ));
            }
            None if window.is_same() => length * stride,
            None => {
                let size = size((whole - (pads[0] + pads[1]) as isize) as i64)?;
                return Ok(Side { window, size, cut: pads[0] as isize });
            }
        };
        let spare = (whole - wanted as isize).max(0);
        Ok(Side {
            window,
            size: wanted,
            cut: if window.auto_pad == "SAME_UPPER" { spare / 2 } else { spare - spare / 2 },
        })
    };
    windows(call, taps)?.into_iter().enumerate().map(side).collect()
}

/// As a plain convolution of an input with zeros between its pixels.
fn by_spacing<'b>(filter: &Filter<'b>, mut x: Tensor<'b>, sides: &[Side]) -> Result<Tensor<'b>> {
    let zero = x.builder().integer(x.element(), filter.quantized.as_ref().map_or(0, |it| it.zero_points[0]));
    let (mut filter, mut slides) = (filter.clone(), Vec::new());
    for (axis, &Side { window, size, cut }) in (1..).zip(sides) {
        x = spaced(x, axis, window.slide.stride, zero);
        let (before, length) = (window.reach() as isize - 1 - cut, x.shape()[axis]);
        let skipped = ((-before).max(0) as usize).min(length);
        x = x.slice_along(axis, Run::new(skipped, length - skipped));
        filter.weights = filter.weights.reverse(axis);
        slides.push(Slide { stride: 1, before: before.max(0) as usize, count: size, ..window.slide });
    }
    filter.convolve(x, &slides, &identity)
}

/// By the phases of the strides, which multiplies no zeros. It takes one group, and one or two dimensions.
fn phases(groups: usize, sides: &[Side]) -> Option<Phases> {
    let slide = |it: &Side| (Slide { before: it.cut as usize, ..it.window.slide }, it.size);
    let (down, across) = match sides {
        [across] => ((Slide::new(1, [1; 3], false).ok()?, 1), slide(across)),
        [down, across] => (slide(down), slide(across)),
        _ => return None,
    };
    (groups == 1 && sides.iter().all(|it| it.window.slide.dilation == 1))
        .then_some(Phases { slides: [down.0, across.0], sides: [down.1, across.1] })
}

fn by_phases<'b>(filter: &Filter<'b>, x: Tensor<'b>, phases: Phases) -> Result<Tensor<'b>> {
    if x.rank() == 4 {
        return filter.convolve_transposed(x, phases, &identity);
    }
    let filter = Filter { weights: filter.weights.expand(1), ..filter.clone() };
    Ok(filter.convolve_transposed(x.expand(1), phases, &identity)?.pick(1, 0))
}

pub fn transposed<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, weights, groups) = (call.input(0)?.channels_last()?, call.input(1)?, groups(call)?);
    let (shape, weight_shape) = (x.shape(), weights.shape());
    let &[channels, units, ref taps @ ..] = &weight_shape[..] else { return Err(Fault::Shapes) };
    if x.rank() != weights.rank() || shape.last() != Some(&channels) || channels % groups != 0 {
        return Err(Fault::Shapes);
    }
    let sides = result_sides(call, sides(&shape)?, taps)?;
    let arrange = |it: Tensor<'b>| {
        let by_groups = it.reshape(&[groups, channels / groups, units * count(taps)]);
        Ok(by_groups.transpose(&[0, 2, 1]).reshape(&[&[groups * units], taps, &[channels / groups]].concat()))
    };
    let phases = phases(groups, &sides);
    let apply = |filter: &Filter<'b>, x| match phases {
        Some(phases) => by_phases(filter, x, phases),
        None => by_spacing(filter, x, &sides),
    };
    let y = layer(&x, (weights, &arrange), call.optional(2), &apply)?.channels_first();
    Ok(phases.map_or(y.clone(), |phases| y.interleaved(phases)))
}

/// `Col2Im`, as the transposed convolution in which each tap takes one channel.
pub fn of_columns<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, image, taps, builder) = (call.input(0)?, call.sizes(1)?, call.sizes(2)?, call.builder);
    let ([batch, rows, _], depth) = (x.tensor().dimensions()?, count(&taps));
    if image.len() != taps.len() || depth == 0 || depth > rows {
        return Err(Fault::Shapes);
    }
    let windows = windows(call, &taps)?;
    let positions = windows.iter().zip(&image).map(|(it, &side)| Ok(it.over(side, false)?.count));
    let shape = [vec![batch * (rows / depth), depth], positions.collect::<Result<_>>()?].concat();
    let sides = windows.iter().zip(&image).map(|(&window, &size)| Side {
        window,
        size,
        cut: window.pads[0] as isize,
    });
    let ones = builder.generate(&[], &[depth; 2], |_| {
        builder.position(0).is(Compare::Equal, builder.position(1)).to(Dtype::F32)
    });
    let weights = ones.reshape(&[&[1], &taps[..], &[depth]].concat());
    let filter = Filter { weights, biases: call.filled(&[], -0.0), quantized: None };
    let y = by_spacing(&filter, x.reshape(&shape)?.channels_last()?.tensor(), &Vec::from_iter(sides))?;
    Ok(x.like(y.reshape(&[&[batch, rows / depth], &image[..]].concat())))
}
