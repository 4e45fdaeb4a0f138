//! `vfrec7.v` and `vfrsqrt7.v`.
//!
//! Each entry of the specification's two tables is the exact result at the middle of its interval,
//! rounded to 7 bits, so they are computed here.

use crate::float::{CANONICAL_NAN, DIVIDE_BY_ZERO, Fpu, INFINITY, SIGN, is_nan, is_signalling};

const FRACTION: u32 = 0x7f_ffff;

/// The biased exponent, which is zero or less for a subnormal, and the fraction after the leading one.
fn normalise(magnitude: u32) -> (i32, u32) {
    match magnitude >> 23 {
        0 => {
            let shift = magnitude.leading_zeros() - 8;
            (1 - shift as i32, magnitude << shift & FRACTION)
        }
        exponent => (exponent as i32, magnitude & FRACTION),
    }
}

/// The fraction of `2 / divisor`, for a divisor between 1 and 2.
fn table_entry(divisor: f64) -> u32 {
    ((256.0 / divisor).round() as u32 - 128) << 16
}

/// The result for a NaN, a zero or an infinity.
fn special(fpu: &mut Fpu, a: u32) -> Option<u32> {
    if is_nan(a) {
        fpu.invalid_if(is_signalling(a));
        return Some(CANONICAL_NAN);
    }
    fpu.flags |= u32::from(a & !SIGN == 0) * DIVIDE_BY_ZERO;
    matches!(a & !SIGN, 0 | INFINITY).then_some(a ^ INFINITY)
}

pub fn reciprocal(fpu: &mut Fpu, a: u32) -> u32 {
    if let Some(result) = special(fpu, a) {
        return result;
    }
    let (exponent, fraction) = normalise(a & !SIGN);
    let entry = table_entry(1.0 + (f64::from(fraction >> 16) + 0.5) / 128.0);
    let magnitude = match 253 - exponent {
        255.. => return fpu.overflow(a & SIGN != 0, 24),
        exponent @ 1.. => (exponent as u32) << 23 | entry,
        exponent => (1 << 23 | entry) >> (1 - exponent),
    };
    (a & SIGN) | magnitude
}

pub fn reciprocal_sqrt(fpu: &mut Fpu, a: u32) -> u32 {
    if f32::from_bits(a) < 0.0 {
        fpu.invalid_if(true);
        return CANONICAL_NAN;
    }
    special(fpu, a).unwrap_or_else(|| {
        let (exponent, fraction) = normalise(a);
        let middle = 1.0 + (f64::from(fraction >> 17) + 0.5) / 64.0;
        let entry = table_entry(if exponent & 1 == 0 { 2.0 * middle } else { middle }.sqrt());
        (((380 - exponent) / 2) as u32) << 23 | entry
    })
}
