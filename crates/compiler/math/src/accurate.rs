//! Functions that are within a few units in the last place, and keep NaN, infinities and subnormals.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use coralnpu_graph::Cast;

use crate::number::{Float, LN_2_HIGH, LN_2_LOW, ROUNDER, TWO_TO_23};
use crate::{Builder, whole};

/// Taylor's series of `eˣ`, which is within 6e-9 for `|x| ≤ ln 2 / 2`.
const EXP_SERIES: [f32; 8] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];

/// `2ⁿ · eʳ`.
pub fn exp<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let clamped = x.max(-104.0).min(89.0);
    let shifted = clamped.mul_add(LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, clamped));
    // Two factors reach the subnormals and infinity, which one exponent field cannot.
    let n = shifted.bits() - ROUNDER.to_bits() as i32;
    let [first, second] = [n >> 1, n - (n >> 1)].map(|exponent| ((exponent + 127) << 23).as_float());
    x.is_number().select(r.polynomial(&EXP_SERIES) * first * second, x)
}

pub fn exp_m1<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    x.abs().below(0.35).select(x.polynomial(&EXP_SERIES[1..]) * x, exp(x) - 1.0)
}

pub fn log<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let (high, low) = log_in_parts(x);
    log_with_edges(x, high + low)
}

/// Corrects for what rounding `1 + x` loses.
pub fn log_1p<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let sum = x + 1.0;
    let correction = (x - (sum - 1.0)) / sum;
    (log(sum) + correction.is_number().select(correction, 0.0)).copysign(x)
}

/// An exact part and a small one: `e · ln 2 + 2 atanh((m - 1) / (m + 1))`, with `m` between √½ and √2.
fn log_in_parts<B: Builder>(x: Float<'_, B>) -> (Float<'_, B>, Float<'_, B>) {
    let bits = x.below(f32::MIN_POSITIVE).select(x * TWO_TO_23, x).bits();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = (bits - (exponent << 23)).as_float();
    let exponent = exponent.cast(Cast::SiToFp);
    let exponent = x.below(f32::MIN_POSITIVE).select(exponent - 23.0, exponent);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (ratio * ratio).polynomial(&[1.0, 3.0, 5.0, 7.0, 9.0].map(|odd: f32| 2.0 / odd));
    (exponent * LN_2_HIGH, series.mul_add(ratio, exponent * LN_2_LOW))
}

/// `finite` is the logarithm of `x` if that is a positive number.
fn log_with_edges<'b, B: Builder>(x: Float<'b, B>, finite: Float<'b, B>) -> Float<'b, B> {
    let positive = x.below(f32::INFINITY).select(finite, x);
    x.below(0.0).select(f32::NAN, x.equals(0.0).select(f32::NEG_INFINITY, positive))
}

/// `xʸ` with C's special cases. The exponent `y · ln |x|` is kept in two parts, as `exp` magnifies its error.
pub fn pow<'b, B: Builder>(x: Float<'b, B>, y: Float<'b, B>) -> Float<'b, B> {
    let size = x.abs();
    let (high, low) = log_in_parts(size);
    let rough = y * log_with_edges(size, high + low);
    let product = y * high;
    let rest = y.mul_add(low, y.mul_add(high, -product));
    let exponent = product + rest;
    let in_range = || rough.abs().below(128.0);
    let lost = in_range().select((product - exponent) + rest, 0.0);
    with_special_cases(x, y, exp(in_range().select(exponent, rough)) * (lost + 1.0))
}

/// `xʸ` for the constant exponents that need no logarithm, with the same special cases.
pub fn simple_pow<B: Builder>(x: Float<'_, B>, y: f32) -> Option<Float<'_, B>> {
    let root = || x.equals(f32::NEG_INFINITY).select(f32::INFINITY, x.sqrt().abs());
    Some(match y {
        -1.0 => 1.0 / x,
        -0.5 => 1.0 / root(),
        0.0 => x.literal(1.0),
        0.5 => root(),
        1.0 => x,
        2.0 => x * x,
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        _ => return None,
    })
}

fn with_special_cases<'b, B: Builder>(x: Float<'b, B>, y: Float<'b, B>, power: Float<'b, B>) -> Float<'b, B> {
    let power = x.abs().equals(1.0).select(y.is_number().select(1.0, y), power);
    let is_whole = |value: Float<'b, B>| whole::round_even(value).equals(value);
    let of_fraction = x.abs().below(f32::INFINITY).select(x.below(0.0).select(f32::NAN, power), power);
    let signed = is_whole(y * 0.5).select(power, power.copysign(x));
    y.equals(0.0).select(1.0, x.equals(1.0).select(1.0, is_whole(y).select(signed, of_fraction)))
}

/// Taylor's series near 0, where `1 - 2 / (e²ˣ + 1)` would cancel.
pub fn tanh<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    const SERIES: [f32; 7] = [
        1.0,
        -1.0 / 3.0,
        2.0 / 15.0,
        -17.0 / 315.0,
        62.0 / 2835.0,
        -1382.0 / 155_925.0,
        21844.0 / 6_081_075.0,
    ];
    let size = x.abs();
    let near = (size * size).polynomial(&SERIES) * size;
    size.below(0.45).select(near, 1.0 - 2.0 / (exp(size + size) + 1.0)).copysign(x)
}

/// Minimax fits of `erf x / x - 1` in `x²` up to 1, and of `ln erfc x` in `x - 1` from there to 4.
pub fn erf<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    const NEAR: [f32; 7] = [
        0.128_379_17,
        -0.376_126_26,
        0.112_835_854,
        -0.026_853_813,
        0.005_188_329,
        -8.010_205_3e-4,
        7.853_901e-5,
    ];
    const FAR: [f32; 6] =
        [-1.849_605_6, -2.638_958_5, -0.843_226_97, -0.041_025_855, 0.009_025_93, -0.001_150_391_9];
    let size = x.abs();
    let far = 1.0 - exp((size.min(4.0) - 1.0).polynomial(&FAR));
    let near = (size * size).polynomial(&NEAR).mul_add(size, size);
    x.is_number().select(size.below(1.0).select(near, far).copysign(x), x)
}
