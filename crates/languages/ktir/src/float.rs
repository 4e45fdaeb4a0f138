//! The 16-bit floats, held as `f32`. No conversion of one type branches, so loops over them vectorise.

use crate::ir::Dtype;

const SIGN: u32 = 0x8000_0000;
const EXPONENT: u32 = 0x7f80_0000;
/// 2^-14, the least normal f16, and 2^16, the first power of two past the greatest.
const F16_LEAST: u32 = 0x3880_0000;
const F16_PAST: u32 = 0x4780_0000;
/// The difference of the two exponent biases.
const REBIAS: u32 = 0x3800_0000;

pub fn from_bits(dtype: Dtype, bits: u64) -> f32 {
    match dtype {
        Dtype::F16 => from_f16(bits as u16),
        Dtype::Bf16 => f32::from_bits((bits as u32) << 16),
        _ => f32::from_bits(bits as u32),
    }
}

pub fn to_bits(dtype: Dtype, value: f32) -> u64 {
    match dtype {
        Dtype::F16 => to_f16(value).into(),
        Dtype::Bf16 => (value.to_bits() >> 16).into(),
        _ => value.to_bits().into(),
    }
}

/// The nearest f16, ties to even.
#[inline]
pub fn round_to_f16(value: f32) -> f32 {
    // Adding 2^13 times the value's power of two makes the adder drop the 13 bits that f16 lacks.
    let power = f32::from_bits(value.to_bits() & EXPONENT);
    let power = if power > f32::from_bits(F16_LEAST) { power } else { f32::from_bits(F16_LEAST) };
    let power = if power < f32::from_bits(F16_PAST) { power } else { f32::from_bits(F16_PAST) };
    let rounded = (value.abs() + power * 8192.0) - power * 8192.0;
    (if rounded >= f32::from_bits(F16_PAST) { f32::INFINITY } else { rounded }).copysign(value)
}

#[inline]
pub fn from_f16(bits: u16) -> f32 {
    let (sign, rest) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    let exponent = rest & 0x0f80_0000;
    let normal = rest + REBIAS + if exponent == 0x0f80_0000 { REBIAS } else { 0 };
    let subnormal = f32::from_bits(rest + F16_LEAST) - f32::from_bits(F16_LEAST);
    f32::from_bits(sign | if exponent == 0 { subnormal.to_bits() } else { normal })
}

/// The bits of a value that f16 holds exactly.
#[inline]
pub fn to_f16(value: f32) -> u16 {
    let rest = value.to_bits() & !SIGN;
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let finite = if rest < F16_LEAST { subnormal } else { rest.wrapping_sub(REBIAS) >> 13 };
    let special = if rest > EXPONENT { 0x7e00 } else { 0x7c00 };
    ((value.to_bits() & SIGN) >> 16 | if rest >= F16_PAST { special } else { finite }) as u16
}

/// The nearest bf16, ties to even.
#[inline]
pub fn round_to_bf16(value: f32) -> f32 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    f32::from_bits(if value.is_nan() { bits | 0x0040_0000 } else { rounded } & 0xffff_0000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_f16_has_the_value_of_its_fields_and_survives_a_round_trip() {
        for bits in (0..=u16::MAX).filter(|bits| bits & 0x7fff < 0x7c00) {
            let (exponent, fraction) = (i32::from(bits >> 10 & 31), f32::from(bits & 1023));
            let size =
                if exponent == 0 { fraction * 2.0 } else { fraction + 1024.0 } * 2f32.powi(exponent - 25);
            assert_eq!(from_f16(bits), if bits >> 15 == 1 { -size } else { size });
            assert_eq!(to_f16(round_to_f16(from_f16(bits))), bits);
        }
    }

    #[test]
    fn a_value_between_two_f16_goes_to_the_nearer_and_a_tie_to_the_even() {
        for bits in 0..0x7c00 {
            let above = if bits == 0x7bff { 65536.0 } else { from_f16(bits + 1) };
            let middle = (from_f16(bits) + above) / 2.0;
            let rounded = [middle.next_down(), middle, middle.next_up()].map(|it| to_f16(round_to_f16(it)));
            assert_eq!(rounded, [bits, bits + (bits & 1), bits + 1]);
        }
        assert_eq!(round_to_f16(f32::MIN), f32::NEG_INFINITY);
        assert!(from_f16(to_f16(round_to_f16(f32::NAN))).is_nan());
        assert!(round_to_bf16(f32::from_bits(0x7f80_0001)).is_nan());
    }
}
