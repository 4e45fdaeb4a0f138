//! TFLite's fixed-point arithmetic, to the bit.

use crate::ir::{Builder, Compare, Scalar, Value};
use crate::layer::Result;

/// A positive real as `fraction / 2^shift`, with a fraction of 31 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    pub fraction: i64,
    pub shift: i64,
}

impl Multiplier {
    /// The shifts that `tosa.apply_scale` takes.
    const SHIFTS: [i64; 2] = [2, 62];

    pub fn new(real: f64) -> Result<Self> {
        let exponent = (real.to_bits() >> 52) as i64 - 1022;
        let fraction = (real * 2f64.powi(31 - exponent as i32)).round() as i64;
        let carry = i64::from(fraction == 1 << 31);
        let (fraction, shift) = (fraction >> carry, 31 - exponent - carry);
        match real {
            0.0.. if shift > Self::SHIFTS[1] => Ok(Self { fraction: 0, shift: 31 }),
            0.0.. if shift >= Self::SHIFTS[0] => Ok(Self { fraction, shift }),
            _ => Err(format!("its scales need a factor of {real:e}")),
        }
    }

    /// With the 15 bits that are left of it for a 64-bit sum.
    pub fn shortened(self) -> Self {
        Self { fraction: ((self.fraction + (1 << 15)) >> 16).min(i16::MAX.into()) << 16, ..self }
    }

    pub fn apply(self, value: Value) -> Value {
        value.scale(self.fraction, self.shift, true)
    }
}

/// The base-2 logarithm of a scale that is a power of two, or within TFLite's tolerance of one.
pub fn exact_log2(scale: f32) -> Option<i64> {
    let log = scale.log2();
    ((log - log.round()).abs() < 1e-3).then_some(log.round() as i64)
}

/// The logistic function and tanh of int16, whose results have 15 fractional bits.
///
/// Both interpolate in tflite-micro's table of `sigmoid(i / 24)`. They take their argument in units of
/// 1 / (3 * 4096).
pub struct Sigmoid<'b>(Value<'b>);

impl<'b> Sigmoid<'b> {
    pub fn new(builder: &'b Builder) -> Self {
        let lines = include_str!("sigmoid.txt").lines().filter(|line| !line.starts_with('#'));
        let table: Vec<i64> = lines.flat_map(str::split_whitespace).flat_map(str::parse).collect();
        // An entry and the step to the next are packed, so that one look-up gives both.
        let packed: Vec<_> =
            table.windows(2).map(|pair| pair[0] | (pair[1] - pair[0]) << 16).chain([0]).collect();
        Self(builder.integers(&[packed.len()], Scalar::I32, &packed))
    }

    pub fn logistic(&self, x: Value<'b>) -> Value<'b> {
        let y = self.interpolate(x, 9, 0x7fff << 10);
        (x.is(Compare::Less, 0).select(-y + ((1 << 25) - 1), y) + (1 << 9)) >> 10
    }

    pub fn tanh(&self, x: Value<'b>) -> Value<'b> {
        let y = self.interpolate(x, 8, 0xffff << 8) - (1 << 23);
        (x.is(Compare::Less, 0).select(-y - 1, y) + (1 << 7)) >> 8
    }

    /// The table at `|x|`, which has `bits` fractional bits. The result has as many more than the table.
    fn interpolate(&self, x: Value<'b>, bits: i64, beyond: i64) -> Value<'b> {
        let size = x.abs();
        let index = (size >> bits).clamp([0, 255]);
        let entry = self.0.at(&[index]);
        let between = ((entry & 0xffff) << bits) + (size & ((1 << bits) - 1)) * (entry >> 16);
        index.is(Compare::Less, 255).select(between, beyond)
    }
}

/// `exp(-step * i)` with 31 fractional bits for each `i` below 256, with the roundings of an int8 softmax.
pub fn falling_exponentials(step: f64) -> Option<Vec<i64>> {
    /// An argument has 26 fractional bits.
    const ONE: i64 = 1 << 26;
    const QUARTER: i64 = ONE / 4;
    let times = |a: i64, b: i64| (a * b + (1 << 30)) >> 31;
    let halved = |value: i64, bits: i64| (value + (1 << (bits - 1)) - i64::from(value < 0)) >> bits;
    let constant = |real: f64| (real * 2f64.powi(31)).round() as i64;
    // Taylor's series around -1/8 covers the last quarter, and each higher bit is a factor.
    let exponential = |argument: i64| {
        let rest = argument.rem_euclid(QUARTER) - QUARTER;
        let x = (rest << 5) + (1 << 28);
        let square = times(x, x);
        let higher = halved(times(square, square), 2) + times(square, x);
        let series = x + halved(times(higher, constant(1.0 / 3.0)) + square, 1);
        let middle = constant((-0.125f64).exp());
        let bits = (0..7).filter(|bit| (rest - argument) & (QUARTER << bit) != 0);
        bits.fold(middle + times(middle, series), |power, bit| {
            times(power, constant((-2f64.powi(bit - 2)).exp()))
        })
    };
    // The factor is a quarter of the true one, to be within a multiplier's range.
    let Multiplier { fraction, shift } =
        Multiplier::new((step * ONE as f64).min(i32::MAX.into()) / 4.0).ok()?;
    let widening = Some(33 - shift).filter(|&bits| bits >= 0 && fraction > 0)?;
    let entry = |steps: i64| match times(-steps.min((31 * ONE) >> widening) << widening, fraction) {
        _ if steps > (31 * ONE) >> widening => 0,
        0 => i32::MAX.into(),
        argument => exponential(argument),
    };
    Some((0..256).map(entry).collect())
}

/// The product of two numbers with 31 fractional bits.
pub fn product<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    a.scale(b, 31, false)
}

/// Multiplies by `2^bits`, saturating.
fn widen(value: Value, bits: i64) -> Value {
    let [low, high] = Scalar::I32.limits();
    value.is(Compare::LessOrEqual, high >> bits).select(value.max(low >> bits) << bits, high)
}

/// `1 / sqrt(x)` as a fraction of 31 bits and a further shift to the right, by five of Newton's steps.
pub fn inverse_root(x: Value) -> [Value; 2] {
    let pairs = ((x.max(2).apply("math.ctlz") - 1) >> 1) - 1;
    let normal = pairs.is(Compare::Less, 0).select(x >> 2, x << (pairs.max(0) << 1));
    // The steps have 28 fractional bits.
    let half = ((normal >> 1) + 1) >> 1;
    let mut root = x.constant(1 << 28);
    for _ in 0..5 {
        let cube = widen(product(product(root, root), root), 6);
        root = widen(product(root, x.constant(3 << 27)) - product(half, cube), 3);
    }
    let (root, shift) = (product(root, x.constant(1_518_500_250)), -pairs + 11);
    let usable = x.is(Compare::Greater, 1);
    [usable.select(root << (-shift).max(0), i64::from(i32::MAX)), usable.select(shift.max(0), 0)]
}

/// `1 / x` for a positive `x`, as a fraction of 31 bits and a further shift to the right, by three steps.
pub fn inverse(x: Value) -> [Value; 2] {
    let zeros = x.apply("math.ctlz");
    let half = x << (zeros - 1);
    // The steps have 29 fractional bits, and start from 48/17 - 32/17 * half.
    let mut inverse = product(half, x.constant(-1_010_580_540)) + 1_515_870_810;
    for _ in 0..3 {
        inverse = inverse + widen(product(inverse, -product(half, inverse) + (1 << 29)), 2);
    }
    [widen(inverse, 1), -zeros + 31]
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
