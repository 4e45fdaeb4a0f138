//! Fourier transforms. The last dimension of a signal has its real part, and its imaginary one if it is complex.

use std::f64::consts::TAU;

use coralnpu_layers::{Fault, Result, Run, Subscript, Tensor, count, fourier, matmul};

use super::reduce::swapping_last;
use crate::import::{Call, NodeValue, axis, size};

/// Of the matrix of a transform that takes no fast route.
const MAX_MATRIX: usize = 1 << 23;

#[derive(Clone, Copy)]
struct Transform {
    length: usize,
    is_inverse: bool,
    /// The spectrum lacks the bins that mirror others, since the signal is real.
    is_half: bool,
}

impl Transform {
    /// Of `[rows, steps, parts]`.
    fn apply(self, x: Tensor) -> Result<Tensor> {
        let (Self { length, is_inverse, is_half }, [rows, _, parts]) = (self, x.dimensions()?);
        let bins = if is_half { length / 2 + 1 } else { length };
        if length == 0 || !(1..=2).contains(&parts) || is_half && parts != 1 + usize::from(is_inverse) {
            return Err(Fault::Shapes);
        } else if is_half && !is_inverse && length.is_power_of_two() && length > 1 {
            return Ok(fourier::of_reals(x.pick(2, 0), length)?.transpose(&[1, 2, 0]));
        }
        let [given, made] = if is_inverse { [bins, length] } else { [length, bins] };
        let shape = [made, if is_half && is_inverse { 1 } else { 2 }, given, parts];
        if count(&shape) > MAX_MATRIX {
            return Err(Fault::unsupported(format!(
                "its length of {length} is too much for this kind of transform"
            )));
        }
        let entry = |index: usize| {
            let [to, to_part, from, from_part] =
                [0, 1, 2, 3].map(|it| index / count(&shape[it + 1..]) % shape[it]);
            let angle = (to * from % length) as f64 / length as f64 * if is_inverse { TAU } else { -TAU };
            let root = [[angle.cos(), -angle.sin()], [angle.sin(), angle.cos()]][to_part][from_part];
            let stands_for = if is_half && 2 * from % length != 0 { 2.0 } else { 1.0 };
            (if is_inverse { root * stands_for / length as f64 } else { root }) as f32
        };
        let entries = Vec::from_iter((0..count(&shape)).map(entry));
        let matrix = x.builder().floats(&[count(&shape[..2]), given * parts], &entries);
        Ok(matmul::by_rows(x.fitted(1, given).reshape(&[rows, given * parts]), matrix)?
            .reshape(&[rows, made, shape[1]]))
    }

    /// Of `[.., steps, parts]`.
    fn along_last(self, x: Tensor) -> Result<Tensor> {
        let [ref outer @ .., steps, parts] = x.shape()[..] else { return Err(Fault::Shapes) };
        let y = self.apply(x.reshape(&[count(outer), steps, parts]))?;
        Ok(y.reshape(&[outer, &y.shape()[1..]].concat()))
    }
}

pub fn transform<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, is_inverse, is_half) =
        (call.input(0)?, call.flag("inverse", false), call.flag("onesided", false));
    let named = match call.optional(2) {
        Some(_) => call.integer(2)?,
        None => call.int("axis").unwrap_or(if call.opset < 20 { 1 } else { -2 }),
    };
    let along = Some(axis(named, x.rank())?).filter(|it| it + 1 < x.rank()).ok_or(Fault::Shapes)?;
    let length = match (call.optional(1), x.shape()[along]) {
        (Some(_), _) => size(call.integer(1)?)?,
        (None, bins) if is_half && is_inverse => 2 * bins.saturating_sub(1),
        (None, steps) => steps,
    };
    let axes = [swapping_last(along, x.rank() - 1), vec![x.rank() - 1]].concat();
    let y = Transform { length, is_inverse, is_half }.along_last(x.permuted(&axes).tensor())?;
    Ok(x.like(y).permuted(&axes))
}

/// `STFT`
pub fn of_frames<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, step) = (call.input(0)?.tensor(), size(call.integer(1)?)?);
    let x = if x.rank() == 2 { x.expand(2) } else { x };
    let [batch, steps, parts] = x.dimensions()?;
    let length = call
        .optional(3)
        .map_or_else(|| Ok(call.optional(2).map_or(steps, NodeValue::count)), |_| size(call.integer(3)?))?;
    let frames = steps.checked_sub(length).and_then(|it| it.checked_div(step)).ok_or(Fault::Shapes)? + 1;
    let window = call.optional(2).map_or(Ok(call.filled(&[length], 1.0)), NodeValue::floats)?;
    let x = x.slice_along(1, Run::new(0, (frames - 1) * step + length));
    let subscripts =
        vec![Subscript::strided(0, 1), Subscript::sum([(1, step), (2, 1)]), Subscript::strided(3, 1)];
    let framed =
        call.builder.generate(&[(x, subscripts), window.along([2])], &[batch, frames, length, parts], |it| {
            it[0] * it[1]
        });
    let transform = Transform { length, is_inverse: false, is_half: call.flag("onesided", true) };
    Ok(call.input(0)?.like(transform.along_last(framed)?))
}
