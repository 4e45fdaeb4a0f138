//! The functions that IREE lacks, or gets wrong for some arguments. Some take IREE's own for the part that is right.

use std::f32::consts::{LN_2, LOG10_E, PI, TAU};

use coralnpu_graph::Cast;

use crate::number::{Float, Int};
use crate::{Builder, accurate, whole};

/// IREE's sine is off by about the argument's last place. Below this that is at most 2.3e-4, and Google's
/// conformance tests record it.
const LARGE_ANGLE: f32 = 8192.0;

/// The binary digits of 1 / 2π, after a word of zeros.
const TURNS_PER_RADIAN: [u32; 7] =
    [0, 0x28be_60db, 0x9391_054a, 0x7f09_d5f4, 0x7d4d_3770, 0x36d8_a566, 0x4f10_e410];

/// From here on, `x² ± 1` rounds to `x²`.
const SQUARE_SWAMPS_ONE: f32 = 8192.0;

/// `x`, or if it is large, the same angle between -π and π. This is Payne and Hanek's reduction.
///
/// With `|x| = m · 2ᵉ`, the first `e` digits of 1 / 2π add only whole turns. The next 64, times `m`, give the
/// fraction of a turn in 32 bits.
pub fn small_angle<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let bits = x.abs().max(LARGE_ANGLE).bits();
    let mantissa = (bits & 0x7f_ffff) | 0x80_0000;
    let skipped = (bits >> 23) - (127 + 23 - 32);
    let (first, shift) = ((skipped >> 5).cast(Cast::SiToFp), skipped & 31);
    let word = |after: usize| {
        let digits = |index: usize| TURNS_PER_RADIAN[index + after] as i32;
        let last = Int(x.0, x.0.int(digits(4)));
        (0..4).rev().fold(last, |later, index| first.equals(index as f32).select_int(digits(index), later))
    };
    let words = [0, 1, 2].map(word);
    // A shift by 32 is undefined, so it is done in two steps.
    let window = |at: usize| (words[at] << shift) | words[at + 1].shr_unsigned(1).shr_unsigned(31 - shift);
    let carry = mantissa.cast(Cast::SiToFp) * window(1).shr_unsigned(8).cast(Cast::SiToFp);
    let turn = mantissa * window(0) + (carry * 0.5_f32.powi(24)).truncated();
    let angle = turn.cast(Cast::SiToFp) * (TAU * 0.5_f32.powi(32));
    // The product with 0 is NaN for an infinity.
    x.abs().below(LARGE_ANGLE).select(x, x.below(0.0).select(-angle, angle) + x * 0.0)
}

/// Has C's results on the axes and at infinity.
pub fn atan2<'b, B: Builder>(
    y: Float<'b, B>,
    x: Float<'b, B>,
    atan: impl FnOnce(Float<'b, B>) -> Float<'b, B>,
) -> Float<'b, B> {
    let (rise, run) = (y.abs(), x.abs());
    let acute = atan(rise.equals(run).select(rise.equals(0.0).select(0.0, 1.0), rise / run));
    x.literal(1.0).copysign(x).below(0.0).select(PI - acute, acute).copysign(y)
}

pub fn cbrt<'b, B: Builder>(
    x: Float<'b, B>,
    finite: impl FnOnce(Float<'b, B>) -> Float<'b, B>,
) -> Float<'b, B> {
    x.abs().below(f32::INFINITY).select(finite(x), x)
}

/// `2 sinh(x/2) cosh(x/2)`, which neither cancels near 0 nor overflows early.
pub fn sinh<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let excess = accurate::exp_m1(x.abs() * 0.5);
    let root = excess + 1.0;
    ((excess + (excess / root).min(1.0)) * 0.5 * (root + 1.0 / root)).copysign(x)
}

/// From the root of `eˣ`, which would overflow before the result does.
pub fn cosh<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let root = accurate::exp(x.abs() * 0.5);
    let half = root * 0.5 * root;
    half + 0.25 / half
}

pub fn asinh<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let (size, square) = (x.abs(), x * x);
    log_of_sum(size, size + square / ((square + 1.0).sqrt() + 1.0)).copysign(x)
}

pub fn acosh<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let excess = x - 1.0;
    x.below(1.0).select(f32::NAN, log_of_sum(x, excess + (excess * (x + 1.0)).sqrt()))
}

/// `ln(x + √(x² ± 1))`, given that sum less 1. For a large `x`, whose square may overflow, it is `ln x + ln 2`.
fn log_of_sum<'b, B: Builder>(x: Float<'b, B>, excess: Float<'b, B>) -> Float<'b, B> {
    let is_small = || x.below(SQUARE_SWAMPS_ONE);
    accurate::log_1p(is_small().select(excess, x - 1.0)) + is_small().select(0.0, LN_2)
}

pub fn log10<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    accurate::log(x) * LOG10_E
}

pub fn trunc<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    whole::floor(x.abs()).copysign(x)
}
