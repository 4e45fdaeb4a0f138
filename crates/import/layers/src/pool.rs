//! Pools over `[batch, ..spatial, channels]`. Padding takes no part in any of them.

use crate::fixed::{Rounding, scale};
use crate::window::{self, Slide};
use crate::{Dtype, Fault, Result, Tensor, Value, count};

/// The sum of a larger window of int16 could pass 32 bits.
const MAX_INTEGER_TAPS: usize = 1 << 16;

/// Combines the elements of each window, in which `padding` stands for what is outside `x`.
fn combine<'b>(
    x: Tensor<'b>,
    slides: &[Slide],
    [padding, start]: [Value<'b>; 2],
    update: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let (batch, _, channels) = window::split(x, slides)?;
    let shape = window::result_shape(batch, slides, &[channels]);
    let input = window::windows(window::padded(x, slides, padding)?, slides, shape.len(), &[shape.len() - 1]);
    Ok(x.builder()
        .reduce(&[input], [&shape, &window::sizes(slides)], start, |so_far, it| update(so_far, it[0])))
}

/// Passes over NaN.
pub fn max<'b>(x: Tensor<'b>, slides: &[Slide]) -> Result<Tensor<'b>> {
    combine(x, slides, [x.builder().extremes(x.element())[0]; 2], Value::max_number)
}

/// The sum of `term` over each window, in f32 or i32. `term` of zero must be zero.
pub fn sum<'b>(x: Tensor<'b>, slides: &[Slide], term: impl Fn(Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    let wide = if x.is_float() { Dtype::F32 } else { Dtype::I32 };
    let zeros = [x.element(), wide].map(|element| x.builder().integer(element, 0));
    combine(x, slides, zeros, |sum, element| sum + term(element.to(wide)))
}

/// For each position, how many taps lie inside `x`. It is broadcast against the result.
fn taps<'b>(x: Tensor<'b>, slides: &[Slide]) -> Result<Tensor<'b>> {
    let (builder, (_, sides, _)) = (x.builder(), window::split(x, slides)?);
    let along = |(axis, (slide, side)): (usize, (&Slide, usize))| {
        let taps = match slide.span() <= side {
            true => builder.filled(&[slide.count], builder.integer(Dtype::I32, slide.size as i64)),
            false => builder.words((0..slide.count).map(|it| slide.taps_inside(it, side).max(1) as i64)),
        };
        taps.along([axis])
    };
    let shape = &window::result_shape(1, slides, &[1])[1..];
    if shape.iter().any(|&positions| positions > 1 << 20) {
        return Err(Fault::LargeTensor(x.shape()));
    }
    let inputs: Vec<_> = slides.iter().zip(sides).enumerate().map(along).collect();
    Ok(builder
        .generate(&inputs, shape, |it| it.iter().fold(builder.integer(Dtype::I32, 1), |all, &one| all * one)))
}

/// The mean of `term` over each window of floats.
pub fn average<'b>(
    x: Tensor<'b>,
    slides: &[Slide],
    term: impl Fn(Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let inputs = [sum(x, slides, term)?, taps(x, slides)?.to(Dtype::F32)];
    Ok(x.builder().map(inputs, |[sum, taps]| sum / taps))
}

/// The mean of integers, as an i32. Halves go away from `origin`.
pub fn rounded_average<'b>(x: Tensor<'b>, slides: &[Slide], origin: i64) -> Result<Tensor<'b>> {
    let (builder, (_, sides, _)) = (x.builder(), window::split(x, slides)?);
    let largest =
        count(&slides.iter().zip(sides).map(|(slide, side)| slide.size.min(side)).collect::<Vec<_>>());
    if largest > MAX_INTEGER_TAPS << (16 - x.element().bits().min(16)) >> u32::from(origin != 0) {
        return Err(Fault::unsupported(format!(
            "the sum of its window of {largest} elements could overflow"
        )));
    }
    let (sums, taps) = (sum(x, slides, |element| element)?, taps(x, slides)?);
    // A fraction just above 2^shift / taps moves each half away from zero, and no other quotient past one.
    let shifts = taps.map(|taps| -(taps - 1).apply(crate::Function::LeadingZeros) + 62);
    let fractions = builder.map([taps, shifts], |[taps, shift]| {
        let unit = builder.integer(Dtype::I64, 1) << shift.to(Dtype::I64);
        (unit / taps.to(Dtype::I64) + 1).to(Dtype::I32)
    });
    let is_exact = (largest << x.element().bits()) < 1 << 29 && fractions.is_known();
    Ok(builder.map([sums, taps, fractions, shifts], |[sum, taps, fraction, shift]| {
        let sum = sum - taps * origin;
        let half = (taps >> 1) * ((sum >> 31) | 1);
        (if is_exact { scale(sum, fraction, shift, Rounding::Once) } else { (sum + half) / taps }) + origin
    }))
}
