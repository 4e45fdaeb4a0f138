//! Pools, resizes, and the operators that move pixels between the batch, the sides and the channels.

use coralnpu_layers::resize::{Blend, Resize};
use coralnpu_layers::window::Slide;
use coralnpu_layers::{Fault, Function, Result, Run, Tensor, count, pool};

use super::arithmetic::bounded;
use super::weighted::slides;
use crate::Element;
use crate::import::{Call, Kind};

fn windows(call: &Call) -> Result<Vec<Slide>> {
    let [_, height, width, _] = call.value(0)?.dimensions()?;
    slides(call, &[height, width], &call.options.window.filter.map(|size| size.max(0) as usize))
}

/// The fused activation of a pool, whose result is quantised as its input.
fn activated<'b>(call: &Call<'b>, pooled: Tensor<'b>) -> Result<Tensor<'b>> {
    let (result, bounds, stored) = (call.result()?, call.bounds()?, call.value(0)?.element());
    let limits = if result.is_quantized() { result.affine()?.limits(bounds) } else { stored.limits() };
    Ok(match pooled.is_float() {
        _ if bounds[0].is_infinite() => pooled.to(stored),
        true => pooled.map(|x| bounded(x, bounds)),
        false => pooled.map(|x| x.clamp(limits).to(stored)),
    })
}

pub fn max_pool<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    match input.kind()? {
        Kind::Truth => Err(input.tensor.no_type()),
        _ => activated(call, pool::max(input.value, &windows(call)?)?),
    }
}

pub fn average_pool<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, windows) = (call.input(0)?, windows(call)?);
    match input.kind()? {
        Kind::Quantized(_) => {
            activated(call, pool::rounded_average(input.value, &windows, -input.tensor.offset())?)
        }
        _ => activated(call, pool::average(input.floats()?, &windows, |x| x)?),
    }
}

pub fn l2_pool<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let squares = pool::average(call.input(0)?.floats()?, &windows(call)?, |x| x * x)?;
    activated(call, squares.map(|it| it.apply(Function::Sqrt)))
}

pub fn resize(call: &Call) -> Result<Resize> {
    let sides = call.sizes(1, "size")?.try_into().map_err(|_| Fault::Shapes)?;
    let [align_corners, half_pixel_centers] = call.options.flags;
    Ok(Resize { sides, align_corners, half_pixel_centers })
}

/// A `RESIZE_BILINEAR` whose arithmetic is in integers.
pub fn blend<'b>(call: &Call<'b>) -> Result<Option<Blend<'b>>> {
    let (input, resize) = (call.input(0)?, resize(call)?);
    match input.tensor.element {
        Element::I8 | Element::I16 => resize.blend(input.value).map(Some),
        Element::U8 => resize.blend_unsigned(input.value),
        _ => Ok(None),
    }
}

pub fn resize_bilinear<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, resize) = (call.input(0)?, resize(call)?);
    match blend(call)? {
        Some(blend) => Ok(blend.pixels()),
        None if input.tensor.is(Element::U8) => resize.bilinear_unsigned(input.value),
        None => resize.bilinear(input.floats()?),
    }
}

fn block_size(call: &Call) -> Result<usize> {
    let size = call.options.numbers[0];
    usize::try_from(size)
        .ok()
        .filter(|it| (1..1 << 15).contains(it))
        .ok_or_else(|| Fault::invalid(format!("it has the block_size {size}")))
}

pub fn depth_to_space<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, side) = (call.value(0)?, block_size(call)?);
    let [batch, height, width, channels] = x.dimensions()?;
    let blocks = x
        .reshape(&[batch, height, width, side, side, channels / (side * side)])
        .transpose(&[0, 1, 3, 2, 4, 5]);
    Ok(blocks.reshape(&[batch, height * side, width * side, channels / (side * side)]))
}

pub fn space_to_depth<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, side) = (call.value(0)?, block_size(call)?);
    let [batch, height, width, channels] = x.dimensions()?;
    let blocks =
        x.reshape(&[batch, height / side, side, width / side, side, channels]).transpose(&[0, 1, 3, 2, 4, 5]);
    Ok(blocks.reshape(&[batch, height / side, width / side, side * side * channels]))
}

/// The sides of a block, and two amounts for each. The input has a dimension before those.
fn blocks(call: &Call) -> Result<(Vec<usize>, Vec<[usize; 2]>)> {
    let (sides, amounts) = (call.sizes(1, "block")?, call.sizes(2, "padding")?);
    match amounts.as_chunks() {
        (pairs, [])
            if pairs.len() == sides.len() && sides.len() < call.value(0)?.rank() && !sides.contains(&0) =>
        {
            Ok((sides, pairs.to_vec()))
        }
        _ => Err(Fault::Shapes),
    }
}

/// It pads with the zero point, as LiteRT does. tflite-micro pads with a stored 0.
pub fn space_to_batch<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, (sides, padding)) = (call.value(0)?, blocks(call)?);
    let (spatial, rest) = (sides.len(), x.rank() - 1 - sides.len());
    let x = x.pad(
        &[&[[0; 2]], &padding[..], &vec![[0; 2]; rest]].concat(),
        call.result()?.zero(call.builder)?.to(x.element()),
    );
    let shape = x.shape();
    let (steps, rest): (Vec<_>, _) =
        (shape[1..].iter().zip(&sides).map(|(size, side)| size / side).collect(), &shape[spatial + 1..]);
    let split: Vec<_> = steps.iter().zip(&sides).flat_map(|(&steps, &side)| [steps, side]).collect();
    let order = (1..=spatial).map(|it| 2 * it).chain([0]).chain((0..=spatial).map(|it| 2 * it + 1));
    let moved =
        x.reshape(&[&shape[..1], &split, &[count(rest)]].concat()).transpose(&order.collect::<Vec<_>>());
    Ok(moved.reshape(&[&[count(&sides).saturating_mul(shape[0])], &steps[..], rest].concat()))
}

pub fn batch_to_space<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, (sides, crops)) = (call.value(0)?, blocks(call)?);
    let (shape, spatial) = (x.shape(), sides.len());
    let (batch, (steps, rest)) = (shape[0] / count(&sides), shape[1..].split_at(spatial));
    let order = [spatial]
        .into_iter()
        .chain((0..spatial).flat_map(|it| [spatial + 1 + it, it]))
        .chain([2 * spatial + 1]);
    let moved = x
        .reshape(&[&sides[..], &[batch], steps, &[count(rest)]].concat())
        .transpose(&order.collect::<Vec<_>>());
    let sizes: Vec<_> = steps.iter().zip(&sides).map(|(steps, side)| steps * side).collect();
    let whole = moved.reshape(&[&[batch], &sizes[..], rest].concat());
    sizes.iter().zip(crops).enumerate().try_fold(whole, |it, (axis, (size, [before, after]))| {
        Ok(it.slice_along(axis + 1, Run::new(before, size.checked_sub(before + after).ok_or(Fault::Shapes)?)))
    })
}
