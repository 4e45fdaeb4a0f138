//! Rounding to whole numbers, and counting leading zeros by way of a float.

use coralnpu_graph::Cast;

use crate::Builder;
use crate::number::{Float, Int, TWO_TO_23};

/// The nearest integer to `|x|`, ties to even, if that is below 2²³.
fn nearest<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    x.abs() + TWO_TO_23 - TWO_TO_23
}

/// `whole` with the sign of `x`, unless `x` is too large to have a fraction.
fn finish<'b, B: Builder>(x: Float<'b, B>, whole: Float<'b, B>) -> Float<'b, B> {
    x.abs().below(TWO_TO_23).select(whole.copysign(x), x)
}

pub fn round_even<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    finish(x, nearest(x))
}

pub fn round<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let nearest = nearest(x);
    finish(x, (x.abs() - nearest).below(0.5).select(nearest, nearest + 1.0))
}

pub fn floor<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let nearest = nearest(x).copysign(x);
    finish(x, x.below(nearest).select(nearest - 1.0, nearest))
}

pub fn ceil<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let nearest = nearest(x).copysign(x);
    finish(x, nearest.below(x).select(nearest + 1.0, nearest))
}

/// Of a zero-extended value of `bits` bits. Clearing the bit below the top one stops the float from rounding up.
pub fn leading_zeros<B: Builder>(x: Int<'_, B>, bits: i32) -> Int<'_, B> {
    let sparse = x & (x.shr_unsigned(1) ^ -1);
    (126 + bits - sparse.cast(Cast::UiToFp).bits().shr_unsigned(23)).min(bits)
}
