//! The functions of `--coralnpu-fast-math`. None divides: one division takes the core as long as 28 products.
//!
//! The coefficients are minimax fits, by linear programming, of the form and over the interval that each
//! function states. `tests/sweep.rs` proves the bounds.
//!
//! The core's minimum and maximum drop a NaN. So each function has one comparison in their place, which a NaN fails:
//! that keeps it for one more instruction.

use std::f32::consts::{LN_2, LOG2_E, SQRT_2};

use crate::Builder;
use crate::number::{Float, LN_2_HIGH, LN_2_LOW, ROUNDER};

/// The least argument of [`exp_from_lowest`], where its result is 0.
const LOWEST: f32 = -87.336_55;

pub fn exp<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    exp_from_lowest(x.below(LOWEST).select(LOWEST, x))
}

/// The same with no comparison, for the result of an arithmetic instruction, whose NaN RISC-V makes positive.
/// As unsigned integers, only the floats below `LOWEST` and the negative NaNs are greater than it.
pub fn exp_of_arithmetic<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    exp_from_lowest(x.bits().min_unsigned(LOWEST.to_bits() as i32).as_float())
}

/// `2ⁿ⁻¹ · 2eʳ`, with `2eʳ` of degree 5 for `|r| ≤ ln 2 / 2`.
///
/// The first factor is 0 at the lower limit. Beyond the upper one `r` grows, and the product overflows.
fn exp_from_lowest<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    const TWICE_EXP: [f32; 6] = [2.0, 1.999_999_4, 0.999_982_95, 0.333_352_74, 0.083_796_19, 0.016_580_54];
    const BIASED_ROUNDER: f32 = ROUNDER + 126.0;
    let biased = x.min(88.8).mul_add(LOG2_E, BIASED_ROUNDER);
    let n = biased - BIASED_ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    r.polynomial(&TWICE_EXP) * (biased.bits() << 23).as_float()
}

/// `x · P(x²) / Q(x²)`, both of degree 3, up to 7.2.
pub fn tanh<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    const P: [f32; 4] = [1.0, 0.122_957_3, 0.002_269_191_7, 3.881_512e-6];
    const MINUS_Q: [f32; 4] = [-1.0, -0.456_282_47, -0.021_041_134, -1.413_685_1e-4];
    /// The first argument whose result is 1.
    const LIMIT: f32 = 7.183_625_7;
    let square = x * x;
    let below = square.polynomial(&MINUS_Q);
    let reciprocal = negated_reciprocal(below);
    let rough = square.polynomial(&P) * x * reciprocal;
    let ratio = below.mul_add(reciprocal, 1.0).mul_add(rough, rough);
    square.above(LIMIT * LIMIT).select(x.literal(1.0).copysign(x), ratio)
}

/// `1 / (1 + e⁻ˣ)`, as `2ⁿ · P(r) / (2ⁿ · P(r) + P(-r))`, where `P(r) / P(-r)` is `eʳ` and `P` has degree 2.
pub fn logistic<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    const P: [f32; 2] = [12.030_189, 6.015_056_6];
    /// The result is 0 at the first, and 1 at the second.
    const LIMITS: [f32; 2] = [-88.0, 20.0];
    /// The ninth bit of the exponent becomes a sign.
    const BIASED_ROUNDER: f32 = ROUNDER + 127.0 + 256.0;
    let [lowest, highest] = LIMITS.map(|limit| limit.to_bits() as i32);
    let x = x.is_number().select(x.bits().min(highest).min_unsigned(lowest).as_float(), x);
    let biased = x.mul_add(LOG2_E, BIASED_ROUNDER);
    let r = (biased - BIASED_ROUNDER).mul_add(-LN_2, x);
    let even = r.mul_add(r, P[0]);
    let negated_above = r.mul_add(P[1], even) * (biased.bits() << 23).as_float();
    let below = r.mul_add(-P[1], even) - negated_above;
    let reciprocal = negated_reciprocal(below);
    let rough = negated_above * reciprocal;
    // A correction by the remainder never ends above 1.
    below.mul_add(rough, negated_above).mul_add(reciprocal, rough)
}

/// `-1 / x` within 1.4e-4, for a moderate `x`.
fn negated_reciprocal<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    /// Subtracting a float's bits from these negates its exponent and its sign: a reciprocal within 5.1%.
    const RECIPROCAL: i32 = 0xfef3_11c7_u32 as i32;
    let guess = (RECIPROCAL - x.bits()).as_float();
    // This correction cubes the error.
    let error = x.mul_add(guess, 1.0);
    error.mul_add(error, error).mul_add(guess, guess)
}

/// Up to [`ERF_LIMIT`], `erf` is `1 - (1 - t)⁴`, where this is `t / |x|`.
const T_OVER_X: [f32; 8] = [
    0.282_094_8,
    0.119_378_79,
    -0.015_588_711,
    -0.018_153_27,
    3.359_116_4e-4,
    0.002_870_766_7,
    -7.709_889e-4,
    6.305_292_5e-5,
];
const ERF_LIMIT: f32 = 4.0;

/// The powers are taken so that nothing cancels near 0.
pub fn erf<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let size = x.abs().above(ERF_LIMIT).select(ERF_LIMIT, x.abs());
    let t = size.polynomial(&T_OVER_X) * size;
    let t = t * (2.0 - t);
    (t * (2.0 - t)).copysign(x)
}

/// `x/2 · (1 + erf(x/√2))`, as `max(x, 0) - |x/2| · (1 - t)⁴`. The core waits for each step, and this has a third fewer.
pub fn gelu<B: Builder>(x: Float<'_, B>) -> Float<'_, B> {
    let term =
        |power: usize| -f64::from(T_OVER_X[power - 1]) * (-std::f64::consts::SQRT_2).powi(power as i32);
    let one_less_t: [f32; 9] = std::array::from_fn(|power| if power == 0 { 1.0 } else { term(power) as f32 });
    let half = x * 0.5;
    let negative = half.copysign(x.literal(-1.0));
    let (positive_part, bounded) = (half - negative, negative.max(-ERF_LIMIT / SQRT_2));
    let root = bounded.polynomial(&one_less_t);
    let square = root * root;
    bounded.mul_add(square * square, positive_part)
}
