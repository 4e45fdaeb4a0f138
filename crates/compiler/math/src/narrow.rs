//! Conversions of 16-bit floats, whose bits are the low half of an integer. Rounding is to nearest even.

use crate::Builder;
use crate::number::{Float, Int};

/// The mantissa bits that `f32` has beyond those of `f16`.
const SPARE_BITS: i32 = 13;

/// The difference of the two exponent biases.
const REBIAS: i32 = 127 - 15;

pub fn to_bf16<B: Builder>(x: Float<'_, B>) -> Int<'_, B> {
    let bits = x.is_number().select(x, f32::NAN).bits();
    (bits + (bits.shr_unsigned(16) & 1) + 0x7fff) >> 16
}

pub fn to_f16<B: Builder>(x: Float<'_, B>) -> Int<'_, B> {
    const SMALLEST_NORMAL: f32 = 1.0 / 16384.0;
    const INFINITY: i32 = 0x7c00;
    const NAN: i32 = 0x7e00;
    let size = x.abs();
    let odd = (size.bits() >> SPARE_BITS) & 1;
    let normal = ((size.bits() + odd + (0xfff - (REBIAS << 23))) >> SPARE_BITS).min(INFINITY);
    // The last place of 0.5 is that of a subnormal.
    let subnormal = (size + 0.5).bits() - 0.5_f32.to_bits() as i32;
    let magnitude = size.below(SMALLEST_NORMAL).select_int(subnormal, x.is_number().select_int(normal, NAN));
    magnitude | ((x.bits() >> 16) & 0x8000)
}

/// `half` is sign-extended.
pub fn from_f16<B: Builder>(half: Int<'_, B>) -> Float<'_, B> {
    const SIGN_AND_FIELDS: i32 = i32::MIN | 0x7fff << SPARE_BITS;
    // Scaling, rather than adding to the exponent, also normalises a subnormal.
    let scaled =
        ((half << SPARE_BITS) & SIGN_AND_FIELDS).as_float() * f32::from_bits(((127 + REBIAS) << 23) as u32);
    scaled.abs().below(65536.0).select(scaled, (scaled.bits() | f32::INFINITY.to_bits() as i32).as_float())
}
