//! Division of floats without the divider, which takes several times as long as these few products.

use crate::{Compare, Value};

/// The sizes of a divisor for which neither its inverse nor a remainder leaves the normal floats.
const MODERATE: std::ops::RangeInclusive<f32> = 1e-12..=1e12;

pub fn is_moderate(divisor: f32) -> bool {
    MODERATE.contains(&divisor.abs())
}

/// The quotient of a finite `x` by a moderate divisor, if that is finite. The remainder of a first guess is exact, and
/// corrects its last bit.
pub fn finite<'b>(x: Value<'b>, divisor: Value<'b>, inverse: Value<'b>) -> Value<'b> {
    let guess = x * inverse;
    guess.mul_add(-divisor, x).mul_add(inverse, guess)
}

/// The same for any `x`.
pub fn any<'b>(x: Value<'b>, divisor: Value<'b>, inverse: Value<'b>) -> Value<'b> {
    let (guess, exact) = (x * inverse, finite(x, divisor, inverse));
    // They do not differ at a zero, whose sign only the guess has, nor at an infinity, where only the guess is a number.
    (exact - guess).abs().is(Compare::Greater, 0).select(exact, guess)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Builder;

    #[test]
    fn it_is_the_dividers_quotient() {
        let (builder, mut rng) = (Builder::new(0), fastrand::Rng::with_seed(0));
        for turn in 0..20_000 {
            let divisor = (rng.f32() * 60.0 - 30.0).exp2() * if rng.bool() { 1.0 } else { -1.0 };
            let special = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, divisor, divisor * 2.5];
            let x = special.get(turn % 30).copied().unwrap_or_else(|| rng.f32() * 600.0 - 300.0);
            let got = any(builder.float(x), builder.float(divisor), builder.float(divisor.recip()));
            assert_eq!(
                builder.filled(&[], got).floats().unwrap()[0].to_bits(),
                (x / divisor).to_bits(),
                "{x} / {divisor}"
            );
        }
    }
}
