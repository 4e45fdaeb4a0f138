//! f32 and bf16 arithmetic with RISC-V's rounding modes and flags.
//!
//! Each operation makes an f64 that is exact, or rounded to odd, or (for division and square root) too
//! precise to land on a rounding boundary by mistake. That is then rounded once, in the mode asked for.

use coralnpu_isa::Rounding;

pub const INEXACT: u32 = 1;
pub const UNDERFLOW: u32 = 2;
pub const OVERFLOW: u32 = 4;
pub const DIVIDE_BY_ZERO: u32 = 8;
pub const INVALID: u32 = 16;

pub const SIGN: u32 = 1 << 31;
const ONE: u32 = 0x3f80_0000;
pub const INFINITY: u32 = 0x7f80_0000;
pub const CANONICAL_NAN: u32 = 0x7fc0_0000;

/// The `fcsr` register.
#[derive(Clone, Copy, Default)]
pub struct FloatState {
    pub frm: u32,
    pub flags: u32,
}

impl FloatState {
    /// `None` if `frm` holds a reserved value.
    #[inline]
    pub fn rounding(self) -> Option<Rounding> {
        Rounding::from_bits(self.frm).filter(|&mode| mode != Rounding::Dynamic)
    }
}

/// Arithmetic in one rounding mode, on the bits of f32 values, gathering flags.
pub struct Fpu {
    pub mode: Rounding,
    pub flags: u32,
}

#[inline]
pub fn widen(bits: u32) -> f64 {
    f32::from_bits(bits).into()
}

#[inline]
pub fn is_nan(bits: u32) -> bool {
    bits & !SIGN > INFINITY
}

#[inline]
pub fn is_signalling(bits: u32) -> bool {
    is_nan(bits) && bits & 0x40_0000 == 0
}

/// Whether a result is clear of both overflow and underflow.
#[inline]
fn is_ordinary(value: f32) -> bool {
    (0x80_0001..INFINITY).contains(&(value.to_bits() & !SIGN))
}

/// `a + b`, with the last bit set if it is inexact, so that a second rounding is as good as the first.
#[inline]
pub fn sum_to_odd(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    if error.abs() > 0.0 {
        let rounded_away = (error < 0.0) != (sum < 0.0);
        f64::from_bits((sum.to_bits() - u64::from(rounded_away)) | 1)
    } else {
        sum
    }
}

/// The one-hot class that `fclass.s` gives.
pub fn classify(bits: u32) -> u32 {
    let from_zero = match bits & !SIGN {
        0 => 0,
        1..0x80_0000 => 1,
        0x80_0000..INFINITY => 2,
        INFINITY => 3,
        _ => return if is_signalling(bits) { 1 << 8 } else { 1 << 9 },
    };
    1 << if bits & SIGN == 0 { 4 + from_zero } else { 3 - from_zero }
}

impl Fpu {
    #[inline]
    pub fn add(&mut self, a: u32, b: u32) -> u32 {
        let nearest = f32::from_bits(a) + f32::from_bits(b);
        if self.accepts(nearest) { nearest.to_bits() } else { self.exact_fma(a, ONE, b) }
    }

    #[inline]
    pub fn mul(&mut self, a: u32, b: u32) -> u32 {
        self.finish(widen(a) * widen(b), [a, b])
    }

    /// `a * b + c`, rounded once.
    #[inline]
    pub fn fma(&mut self, a: u32, b: u32, c: u32) -> u32 {
        let sum = widen(a) * widen(b) + widen(c);
        // Rounding to f64 and then to f32 goes wrong only from exactly halfway between two f32 values.
        let halfway = sum.to_bits() << 35 == 1 << 63;
        if !halfway && self.accepts(sum as f32) { (sum as f32).to_bits() } else { self.exact_fma(a, b, c) }
    }

    /// Whether the host's result needs no more work: it rounded the right way, and can raise no new flag.
    #[inline(always)]
    fn accepts(&self, nearest: f32) -> bool {
        self.mode == Rounding::NearestEven && self.flags & INEXACT != 0 && is_ordinary(nearest)
    }

    #[inline(never)]
    fn exact_fma(&mut self, a: u32, b: u32, c: u32) -> u32 {
        let product = widen(a) * widen(b);
        let sum = self.sum(product, widen(c));
        // Infinity times zero is invalid even if the addend is a quiet NaN.
        if sum.is_nan() && product.is_nan() && !is_nan(a) && !is_nan(b) {
            self.flags |= INVALID;
        }
        self.finish(sum, [a, b, c])
    }

    pub fn div(&mut self, a: u32, b: u32) -> u32 {
        if b & !SIGN == 0 && (1..INFINITY).contains(&(a & !SIGN)) {
            self.flags |= DIVIDE_BY_ZERO;
        }
        self.finish(widen(a) / widen(b), [a, b])
    }

    pub fn sqrt(&mut self, a: u32) -> u32 {
        self.finish(widen(a).sqrt(), [a])
    }

    pub fn min(&mut self, a: u32, b: u32) -> u32 {
        self.pick(a, b, f32::from_bits(a).total_cmp(&f32::from_bits(b)).is_le())
    }

    pub fn max(&mut self, a: u32, b: u32) -> u32 {
        self.pick(a, b, f32::from_bits(a).total_cmp(&f32::from_bits(b)).is_ge())
    }

    pub fn equal(&mut self, a: u32, b: u32) -> bool {
        self.invalid_if(is_signalling(a) || is_signalling(b));
        f32::from_bits(a) == f32::from_bits(b)
    }

    pub fn less(&mut self, a: u32, b: u32) -> bool {
        self.invalid_if(is_nan(a) || is_nan(b));
        f32::from_bits(a) < f32::from_bits(b)
    }

    pub fn less_or_equal(&mut self, a: u32, b: u32) -> bool {
        self.invalid_if(is_nan(a) || is_nan(b));
        f32::from_bits(a) <= f32::from_bits(b)
    }

    pub fn convert_integer(&mut self, value: impl Into<f64>) -> u32 {
        self.finish(value.into(), [])
    }

    /// Rounds to an integer and saturates to `min..=max`.
    pub fn round_to_integer(&mut self, a: u32, mode: Rounding, min: i32, max: u32) -> u32 {
        let value = widen(a);
        let integer = round_integer(value, mode);
        if integer >= min.into() && integer <= max.into() {
            self.flags |= u32::from(integer != value) * INEXACT;
            return integer as i64 as u32;
        }
        self.flags |= INVALID;
        if value < 0.0 { min as u32 } else { max }
    }

    pub fn widen_bf16(&mut self, a: u32) -> u32 {
        self.finish(widen(a << 16), [a << 16])
    }

    pub fn round_to_bf16(&mut self, a: u32) -> u32 {
        self.round(widen(a), 8, &[a]) >> 16
    }

    /// The result of an overflow: infinity, or the largest number with `precision` significant bits.
    pub fn overflow(&mut self, negative: bool, precision: i32) -> u32 {
        self.flags |= OVERFLOW | INEXACT;
        let toward_zero = match self.mode {
            Rounding::TowardZero => true,
            Rounding::Down => !negative,
            Rounding::Up => negative,
            _ => false,
        };
        u32::from(negative) << 31 | (INFINITY - (u32::from(toward_zero) << (24 - precision)))
    }

    pub fn invalid_if(&mut self, condition: bool) {
        self.flags |= u32::from(condition) * INVALID;
    }

    fn pick(&mut self, a: u32, b: u32, prefer_a: bool) -> u32 {
        self.invalid_if(is_signalling(a) || is_signalling(b));
        match (is_nan(a), is_nan(b)) {
            (true, true) => CANONICAL_NAN,
            (false, true) => a,
            (false, false) if prefer_a => a,
            _ => b,
        }
    }

    #[inline]
    fn sum(&self, a: f64, b: f64) -> f64 {
        // When rounding down, values that cancel give -0.
        if self.mode == Rounding::Down { -sum_to_odd(-a, -b) } else { sum_to_odd(a, b) }
    }

    /// Rounds the result of an operation on `inputs` to f32.
    #[inline]
    fn finish<const N: usize>(&mut self, value: f64, inputs: [u32; N]) -> u32 {
        let nearest = value as f32;
        let exact = f64::from(nearest) == value;
        if exact || (is_ordinary(nearest) && self.mode == Rounding::NearestEven) {
            self.flags |= u32::from(!exact) * INEXACT;
            return nearest.to_bits();
        }
        self.round(value, 24, &inputs)
    }

    /// Rounds to `precision` significant bits, with the exponent range of f32.
    fn round(&mut self, value: f64, precision: i32, inputs: &[u32]) -> u32 {
        if value.is_nan() {
            let propagated = inputs.iter().any(|&input| is_nan(input));
            self.invalid_if(!propagated || inputs.iter().any(|&input| is_signalling(input)));
            return CANONICAL_NAN;
        }
        if value == 0.0 || value.is_infinite() {
            return (value as f32).to_bits();
        }
        let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let mode = self.mode;
        let rounded_at = |exponent: i32| {
            let step = f64::from_bits(((exponent - precision + 1 + 1023) as u64) << 52);
            round_integer(value / step, mode) * step
        };
        let result = rounded_at(exponent.max(-126));
        if result.abs() > f32::MAX.into() {
            return self.overflow(value < 0.0, precision);
        }
        if result != value {
            // RISC-V judges a result tiny after rounding it as if the exponent had no bound.
            let tiny = rounded_at(exponent).abs() < f32::MIN_POSITIVE.into();
            self.flags |= INEXACT | (u32::from(tiny) * UNDERFLOW);
        }
        (result as f32).to_bits()
    }
}

fn round_integer(value: f64, mode: Rounding) -> f64 {
    match mode {
        Rounding::NearestEven | Rounding::Dynamic => value.round_ties_even(),
        Rounding::TowardZero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
        Rounding::NearestAway => value.round(),
    }
}
