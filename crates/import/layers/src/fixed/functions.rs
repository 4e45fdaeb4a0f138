//! Functions of fixed-point numbers in an i32, with the roundings of gemmlowp, which TFLite uses.
//!
//! "With n whole bits" means that 31 - n bits are the fraction.

use super::{halve, saturated_product as product, widen};
use crate::{Compare, Function, Value};

/// The largest number with no whole bits, which stands for 1.
const ONE: i64 = i32::MAX as i64;

/// A real between -1 and 1, with no whole bits and the type of `like`.
fn fraction(like: Value, real: f64) -> Value {
    like.constant((real * 2f64.powi(31)).round() as i64)
}

/// `exp(x)` with no whole bits, for an `x` of at most 0 with up to 5.
pub fn exponential(x: Value, whole_bits: i64) -> Value {
    let quarter = 1 << (29 - whole_bits);
    // Taylor's series around -1/8 covers the last quarter, and each higher bit is a factor.
    let rest = (x & (quarter - 1)) - quarter;
    let near = (rest << whole_bits) + (1 << 28);
    let square = product(near, near);
    let higher = halve(product(square, square), 2) + product(square, near);
    let series = near + halve(product(higher, fraction(x, 1.0 / 3.0)) + square, 1);
    let middle = fraction(x, (-0.125f64).exp());
    let power = (0..whole_bits + 2).fold(middle + product(middle, series), |power, bit| {
        let smaller = product(power, fraction(x, (-2f64.powi(bit as i32 - 2)).exp()));
        ((rest - x) & (quarter << bit)).is(Compare::NotEqual, 0).select(smaller, power)
    });
    x.is(Compare::NotEqual, 0).select(power, ONE)
}

/// `1 / half` with 2 whole bits, for a `half` from 1/2 to 1, by three of Newton's steps from 48/17 - 32/17 * half.
fn reciprocal(half: Value) -> Value {
    (0..3).fold(product(half, half.constant(-1_010_580_540)) + 1_515_870_810, |inverse, _| {
        inverse + widen(product(inverse, -product(half, inverse) + (1 << 29)), 2)
    })
}

/// `2 / (1 + x)` with 2 whole bits, for an `x` from 0 to 1.
fn two_over_one_plus(x: Value) -> Value {
    reciprocal((x >> 1) + (1 << 30))
}

/// `1 / x` for a positive integer, as a fraction of 31 bits and a further shift to the right.
pub fn inverse(x: Value) -> [Value; 2] {
    let zeros = x.apply(Function::LeadingZeros);
    [widen(reciprocal(x << (zeros - 1)), 1), -zeros + 31]
}

/// Of an `x` with 4 whole bits. The result has none.
pub fn logistic(x: Value) -> Value {
    let positive = widen(two_over_one_plus(exponential(-x.abs(), 4)), 1);
    x.is(Compare::NotEqual, 0).select(x.is(Compare::Less, 0).select(-positive + ONE, positive), 1 << 30)
}

/// Of an `x` with 4 whole bits. The result has none.
pub fn tanh(x: Value) -> Value {
    let size = widen(two_over_one_plus(exponential(-x.abs(), 5)) - (1 << 29), 2);
    x.is(Compare::NotEqual, 0).select(x.is(Compare::Less, 0).select(-size, size), 0)
}

/// `1 / sqrt(x)` as a fraction of 31 bits and a further shift to the right, by five of Newton's steps.
pub fn inverse_root(x: Value) -> [Value; 2] {
    let pairs = ((x.max(2).apply(Function::LeadingZeros) - 1) >> 1) - 1;
    let normal = pairs.is(Compare::Less, 0).select(x >> 2, x << (pairs.max(0) << 1));
    // The steps have 28 fractional bits.
    let half = ((normal >> 1) + 1) >> 1;
    let mut root = x.constant(1 << 28);
    for _ in 0..5 {
        let cube = widen(product(product(root, root), root), 6);
        root = widen(product(root, x.constant(3 << 27)) - product(half, cube), 3);
    }
    let (root, shift) = (product(root, fraction(x, 0.5f64.sqrt())), -pairs + 11);
    let usable = x.is(Compare::Greater, 1);
    [usable.select(root << (-shift).max(0), ONE), usable.select(shift.max(0), 0)]
}

/// The logarithm, with 5 whole bits, of an `x` of at least 1 with 12.
///
/// `x` is split into a power of two and a rest near 2^(-1/4), whose logarithm is a quotient of polynomials.
pub fn logarithm(x: Value) -> Value {
    /// The power of two has 6 whole bits.
    const UNIT_BITS: i64 = 25;
    let root = 2f64.sqrt().sqrt();
    let shifted = |bits| {
        let most = x.constant(ONE);
        x.is(Compare::Greater, most >> bits).select(most, x << bits)
    };
    let (half_root, centre) = (fraction(x, 0.5f64.sqrt()), fraction(x, 1.0 / root));
    let [zeros, more_zeros] = [x, product(x, half_root)].map(|it| it.apply(Function::LeadingZeros));
    let rest = widen(product(shifted(zeros - 1), half_root), 1).min(shifted(more_zeros - 1));
    let quarter = 1 << (UNIT_BITS - 2);
    let power = (((-zeros + 12) << UNIT_BITS) + quarter).max(((-more_zeros + 13) << UNIT_BITS) - quarter);
    let (mean, distance) = (centre + ((rest - centre + 1) >> 1), (rest - centre) << 1);
    let square = product(distance, distance);
    let above =
        product(distance, rest) + product(product(distance, square), fraction(x, 11.0 / 240.0 * root));
    let inner = fraction(x, 2.0 / root - root) + distance + product(fraction(x, root / 20.0), square);
    let below = product(mean, inner) + product(fraction(x, root / 4.0), distance);
    let of_rest = product(halve(above, 6), widen(two_over_one_plus(below), 1));
    widen(product(power, fraction(x, 2f64.ln())) + of_rest, 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builder, Dtype};

    #[test]
    fn the_functions_are_near_the_real_ones() {
        let (builder, mut rng) = (Builder::new(0), fastrand::Rng::with_seed(0));
        let fixed =
            |real: f64, whole: i32| builder.integer(Dtype::I32, (real * 2f64.powi(31 - whole)) as i64);
        let assert_near = |got: Value, whole: i32, wanted: f64| {
            let got = got.as_integer().unwrap() as f64 / 2f64.powi(31 - whole);
            assert!((got - wanted).abs() < 1e-5, "{got} for {wanted}");
        };
        for _ in 0..1000 {
            let (x, large) = (rng.f64() * 30.0 - 15.0, (rng.f64() * 12.0).exp2());
            assert_near(exponential(fixed(-x.abs(), 5), 5), 0, (-x.abs()).exp());
            assert_near(logistic(fixed(x, 4)), 0, 1.0 / (1.0 + (-x).exp()));
            assert_near(tanh(fixed(x, 4)), 0, x.tanh());
            assert_near(logarithm(fixed(large, 12)), 5, large.ln());
        }
    }
}
