//! TFLite's fixed-point arithmetic, to the bit.

mod functions;
mod tables;

pub use self::functions::{exponential, inverse, inverse_root, logarithm, logistic, tanh};
pub use self::tables::{Interpolated, Sigmoid, tabulated};
use crate::{Compare, Dtype, Fault, Result, Value};

/// The quantisation of a whole tensor: a real value is `scale * (stored - zero_point)`.
#[derive(Clone, Copy, PartialEq)]
pub struct Affine {
    pub scale: f32,
    pub zero_point: i64,
    pub stored: Dtype,
}

/// A real of at least 0 as `fraction / 2^shift`, with a fraction of 31 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    pub fraction: i64,
    pub shift: i64,
}

impl Affine {
    /// A stored value as a count of steps from zero, in an i32.
    pub fn load(self, stored: Value) -> Value {
        stored.to(Dtype::I32) - self.zero_point
    }

    /// The reverse, saturating.
    pub fn store(self, steps: Value) -> Value {
        self.store_within(steps, self.stored.limits())
    }

    pub fn store_within(self, steps: Value, limits: [i64; 2]) -> Value {
        (steps + self.zero_point).clamp(limits).to(self.stored)
    }

    pub fn real(self, stored: Value) -> Value {
        self.load(stored).to(Dtype::F32) * self.scale
    }

    /// Stores a float count of steps. It rounds halves away from zero, and saturates.
    pub fn store_rounded(self, steps: Value) -> Value {
        let room = [i32::MIN, i32::MAX - 127].map(i64::from);
        let [low, high] =
            self.stored.limits().map(|it| (it - self.zero_point).clamp(room[0], room[1]) as f32);
        let steps = steps.max_number(low).min_number(high);
        // With the float just below a half, no sum is rounded up to the next whole number but that of a half.
        let nudged = steps + steps.builder().float(0.5f32.next_down()).with_sign_of(steps);
        (nudged.to(Dtype::I32) + self.zero_point).to(self.stored)
    }

    /// The stored values that are nearest to two real bounds.
    pub fn limits(self, bounds: [f32; 2]) -> [i64; 2] {
        let [low, high] = self.stored.limits();
        bounds
            .map(|real| ((real / self.scale).round() as i64).saturating_add(self.zero_point).clamp(low, high))
    }
}

impl Multiplier {
    /// The shifts that [`scale`] takes.
    const SHIFTS: [i64; 2] = [1, 62];

    pub fn new(real: impl Into<f64>) -> Result<Self> {
        let real: f64 = real.into();
        let exponent = (real.abs().to_bits() >> 52) as i64 - 1022;
        let fraction = (real * 2f64.powi(31 - exponent as i32)).round() as i64;
        let carry = i64::from(fraction == 1 << 31);
        let (fraction, shift) = (fraction >> carry, 31 - exponent - carry);
        match real {
            0.0.. if shift > Self::SHIFTS[1] => Ok(Self { fraction: 0, shift: Self::SHIFTS[1] }),
            0.0.. if shift >= Self::SHIFTS[0] => Ok(Self { fraction, shift }),
            _ => Err(Fault::invalid(format!("its scales need a factor of {real:e}"))),
        }
    }

    /// The product of the scales `from` over the product of the scales `to`. TFLite works that out in float64.
    pub fn between(from: &[f32], to: &[f32]) -> Result<Self> {
        let product = |scales: &[f32]| scales.iter().map(|&scale| f64::from(scale)).product::<f64>();
        Self::new(product(from) / product(to))
    }

    /// With the 15 bits that are left of it for a 64-bit sum.
    pub fn shortened(self) -> Self {
        Self { fraction: ((self.fraction + (1 << 15)) >> 16).min(i16::MAX.into()) << 16, ..self }
    }

    pub fn apply(self, x: Value) -> Value {
        self.apply_shifted(x, 0)
    }

    /// Of `x << bits`. A power of two that drops none of its bits is only a shift.
    pub fn apply_shifted(self, x: Value, bits: i64) -> Value {
        match bits + 30 - self.shift {
            left @ 0.. if self.fraction == 1 << 30 && (bits > 0 || left == 0) => x << left,
            _ => scale(x << bits, x.constant(self.fraction), x.constant(self.shift), Rounding::Twice),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// Halves go up.
    Once,
    /// As TFLite's 32-bit kernels: first to the high word, and then with halves away from zero.
    Twice,
}

/// `x * fraction >> shift` of an i32, rounded. Tuned code recognises this arithmetic, and does it in 32 bits.
pub fn scale<'b>(x: Value<'b>, fraction: Value<'b>, shift: Value<'b>, rounding: Rounding) -> Value<'b> {
    let bits = shift.unsigned_to(Dtype::I64);
    let sum = x.to(Dtype::I64) * fraction.to(Dtype::I64) + (bits.constant(1) << bits).shr_unsigned(1);
    let rounds_twice = shift.to(Dtype::I32).is(Compare::Greater, 31);
    let nudged = || sum + x.is(Compare::GreaterOrEqual, 0).select(bits.constant(1 << 30), -(1 << 30));
    let is_plain = rounding == Rounding::Once || rounds_twice.as_integer() == Some(0);
    (if is_plain { sum } else { rounds_twice.select(nudged(), sum) } >> bits).to(Dtype::I32)
}

/// The same of an i64, with the fraction of a multiplier that is [`Multiplier::shortened`].
pub fn scale_long<'b>(x: Value<'b>, fraction: Value<'b>, shift: Value<'b>) -> Value<'b> {
    let (fraction, shift) = (fraction.to(Dtype::I64) >> 16, shift.to(Dtype::I64) - 16);
    ((x * fraction + (x.constant(1) << (shift - 1))) >> shift).to(Dtype::I32)
}

/// The product of two numbers, one of which has 31 fractional bits.
pub fn product<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    scale(a, b, a.constant(31), Rounding::Once)
}

/// The same where nothing is known of either number. The one product that is too large saturates.
pub fn saturated_product<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    ((a.to(Dtype::I64) * b.to(Dtype::I64) + (1 << 30)) >> 31).min(i64::from(i32::MAX)).to(Dtype::I32)
}

/// [`scale`], rounding twice, for a `shift` up to 62 that is computed at run time. `x` has room for one below 31,
/// and `fraction` is positive.
pub fn scale_varying<'b>(x: Value<'b>, fraction: Value<'b>, shift: Value<'b>) -> Value<'b> {
    let (high, bits) = (saturated_product(x << (-shift + 31).max(0), fraction), (shift - 31).max(0));
    // Both factors are negated, since a fraction can be -1 and not 1. A half is rounded up, so a negative one steps down.
    saturated_product((high.shr_unsigned(31) & bits.min(1)) - high, bits.constant(i32::MIN.into()) >> bits)
}

/// The fraction whose [`saturated_product`] with a number of at least 0 shifts that by `bits`, at least 1, with halves up.
pub fn shifter(bits: Value) -> Value {
    bits.constant(1 << 30) >> (bits - 1).min(31)
}

/// Divides by `2^bits`, with halves away from zero.
pub fn halve(x: Value, bits: i64) -> Value {
    match bits {
        ..1 => x,
        32.. => x.constant(0),
        _ => {
            (x >> bits)
                + ((x & ((1 << bits) - 1)) + (x >> 31))
                    .is(Compare::GreaterOrEqual, 1 << (bits - 1))
                    .to(Dtype::I32)
        }
    }
}

/// Multiplies by `2^bits`, saturating.
pub fn widen(x: Value, bits: i64) -> Value {
    let [low, high] = Dtype::I32.limits();
    x.is(Compare::LessOrEqual, high >> bits).select(x.max(low >> bits) << bits, high)
}

/// The base-2 logarithm of a scale that is a power of two, or within TFLite's tolerance of one.
pub fn exact_log2(scale: f32) -> Option<i64> {
    let log = scale.log2();
    ((log - log.round()).abs() < 1e-3).then_some(log.round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Builder;

    #[test]
    fn a_multiplier_is_the_nearest_fraction_of_31_bits() {
        let mut rng = fastrand::Rng::with_seed(0);
        for real in (0..1000).map(|_| (rng.f64() * 50.0 - 30.0).exp2()).chain([1.0, 1.0 - 1e-12]) {
            let Multiplier { fraction, shift } = Multiplier::new(real).unwrap();
            assert_eq!(fraction >> 30, 1, "{real}");
            assert!((real * 2f64.powi(shift as i32) - fraction as f64).abs() <= 0.5, "{real}");
        }
        assert_eq!(Multiplier::new(1e-12).unwrap().fraction, 0);
        assert!([f64::NAN, f64::INFINITY, -1.0, 1e12].into_iter().all(|real| Multiplier::new(real).is_err()));
    }

    #[test]
    fn rounding_twice_is_a_product_and_then_a_halving() {
        let (builder, mut rng) = (Builder::new(0), fastrand::Rng::with_seed(0));
        for _ in 0..10_000 {
            let (x, bits) = (rng.i32(..) >> rng.u8(..32), rng.i64(1..31));
            let factor = Multiplier { fraction: rng.i64(1 << 30..1 << 31), shift: 31 + bits };
            let high = (i64::from(x) * factor.fraction + (1 << 30)) >> 31;
            let wanted = Some((high as f64 / 2f64.powi(bits as i32)).round() as i64);
            assert_eq!(factor.apply(builder.integer(Dtype::I32, x.into())).as_integer(), wanted);
            let [word, fraction, shift] =
                [x.into(), factor.fraction, factor.shift].map(|it| builder.integer(Dtype::I32, it));
            assert_eq!(scale_varying(word, fraction, shift).as_integer(), wanted);
            assert_eq!(halve(builder.integer(Dtype::I32, high), bits).as_integer(), wanted);
        }
    }
}
