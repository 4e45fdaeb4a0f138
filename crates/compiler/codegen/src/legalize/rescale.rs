//! Recognises requantisation in 64-bit arithmetic and does it exactly in 32-bit lanes.
//!
//! The source is `(x · m + 2ˢ⁻¹) >> s`. With double rounding, and where `s > 31`, ±2³⁰ is added too,
//! with the sign of `x`. That equals `t = (x · m + 2³⁰) >> 31` followed by a shift of `t` by `s - 31`
//! with halves rounded away from zero, for `m ≥ 0`. The match is on values, not on spelling.

use coralnpu_graph::Binary::{AddI, AndI, MaxSI, MulI, ShlI, ShrSI, ShrUI, SubI};
use coralnpu_graph::Element::{I32, I64};
use coralnpu_graph::{Cast, IntPredicate};

use super::Legalizer;
use crate::expr::{Expr, Fixed, Node};

/// `product + constant`, either of which may be missing from a part of the sum.
#[derive(Clone, Copy)]
struct Sum {
    product: Option<Expr>,
    constant: Expr,
}

impl Legalizer<'_> {
    /// `sum >> shift` as an `i32`, if it is a requantisation whose result surely fits.
    pub(super) fn rescale(&mut self, sum: Expr, shift: Expr) -> Option<Expr> {
        if !self.exprs.is_known(shift) || !self.exprs.range(shift).within(1, 62) {
            return None;
        }
        let mut sign_of = None;
        let positive = self.sum_given_sign(sum, true, &mut sign_of)?;
        let negative = self.sum_given_sign(sum, false, &mut sign_of)?;
        let product = positive.product.filter(|&it| negative.product == Some(it))?;
        let (x, multiplier) = self.exprs.as_binary(MulI, product)?;
        let (x, multiplier) = (self.as_word(x)?, self.as_word(multiplier)?);
        if let Some(tested) = sign_of
            && self.as_word(tested)? != x
        {
            return None;
        }

        let exprs = &mut *self.exprs;
        let one = exprs.constant(I64, 1);
        let unit = exprs.binary(ShlI, one, shift);
        let half = exprs.with(ShrUI, unit, 1);
        let rounds_twice = exprs.compare_with(IntPredicate::Sgt, shift, 31);
        let mask = exprs.cast(Cast::Signed, I64, rounds_twice);
        let nudge = exprs.with(AndI, mask, 1 << 30);
        let (above, below) = (exprs.binary(AddI, half, nudge), exprs.binary(SubI, half, nudge));
        // IREE drops the test of the sign when it knows that there are no negative values.
        let signs = if exprs.range(x).low >= 0 { 1 } else { 2 };
        let mut adds = |if_positive, if_negative| {
            [(positive.constant, if_positive), (negative.constant, if_negative)].into_iter().take(signs).all(
                |(found, wanted)| {
                    let same = exprs.compare(IntPredicate::Eq, found, wanted);
                    exprs.as_const(same) == Some(-1)
                },
            )
        };
        let (is_double, is_single) = (adds(above, below), adds(half, half));
        let shift = exprs.cast(Cast::Signed, I32, shift);
        if is_double {
            self.round_twice(x, multiplier, shift, rounds_twice)
        } else if is_single {
            self.round_once(x, multiplier, shift)
        } else {
            None
        }
    }

    /// `min((a · b + 2³⁰) >> 31, limit)` as an `i32`, if that is what `vsmul` gives.
    pub(super) fn saturated_product(&mut self, shifted: Expr, limit: Expr) -> Option<Expr> {
        let exprs = &*self.exprs;
        let (sum, shift) = exprs.as_binary(ShrSI, shifted)?;
        let (product, half) = exprs.as_binary(AddI, sum)?;
        let (a, b) = exprs.as_binary(MulI, product)?;
        if [limit, shift, half].map(|it| exprs.as_const(it)) != [i32::MAX.into(), 31, 1 << 30].map(Some) {
            return None;
        }
        let (a, b) = (self.as_word(a)?, self.as_word(b)?);
        Some(self.exprs.fixed(Fixed::MulRound, a, b))
    }

    fn round_twice(&mut self, x: Expr, multiplier: Expr, shift: Expr, rounds_twice: Expr) -> Option<Expr> {
        // Only the second rounding goes by the sign, and only the square of the least word saturates.
        let has_room = self.exprs.as_const(shift) == Some(31) && self.exprs.range(x).low > i32::MIN.into();
        if self.exprs.range(multiplier).low < 0 && !has_room {
            return None;
        }
        if self.exprs.as_const(multiplier) == Some(1 << 30) && self.exprs.range(shift).high <= 30 {
            return Some(self.shifted_to(x, shift, 30)?.0);
        }
        let (x, rest) = self.shifted_to(x, shift, 31)?;
        let exprs = &mut *self.exprs;
        let scaled = exprs.fixed(Fixed::MulRound, x, multiplier);
        if exprs.range(rest).low >= 1 {
            return Some(exprs.fixed(Fixed::ShiftRoundAway, scaled, rest));
        }
        let sign = exprs.with(ShrSI, scaled, 31);
        let mask = exprs.cast(Cast::Signed, I32, rounds_twice);
        let correction = exprs.binary(AndI, sign, mask);
        let corrected = exprs.binary(AddI, scaled, correction);
        Some(exprs.fixed(Fixed::ShiftRound, corrected, rest))
    }

    /// The high word drops only bits below the rounding constant once `shift` is at least 33.
    fn round_once(&mut self, x: Expr, multiplier: Expr, shift: Expr) -> Option<Expr> {
        let (x, rest) = self.shifted_to(x, shift, 33)?;
        let high = self.exprs.fixed(Fixed::MulHigh, x, multiplier);
        let rest = self.exprs.with(AddI, rest, 1);
        Some(self.exprs.fixed(Fixed::ShiftRound, high, rest))
    }

    /// Scales `x` up until `shift` is at least `least`; also returns what is left above `least`.
    fn shifted_to(&mut self, x: Expr, shift: Expr, least: i64) -> Option<(Expr, Expr)> {
        let exprs = &mut *self.exprs;
        let raised = exprs.with(MaxSI, shift, least);
        let up = exprs.binary(SubI, raised, shift);
        exprs.never_wraps(ShlI, x, up).then(|| (exprs.binary(ShlI, x, up), exprs.with(SubI, raised, least)))
    }

    /// The legal `i32` form of an integer that surely fits one.
    fn as_word(&mut self, value: Expr) -> Option<Expr> {
        if !self.exprs.range(value).fits(32) {
            return None;
        }
        let word = self.exprs.cast(Cast::Signed, I32, value);
        self.legal(word).ok()
    }

    /// `sum`, supposing that the value whose sign it tests, left in `sign_of`, is or is not negative.
    fn sum_given_sign(&mut self, sum: Expr, positive: bool, sign_of: &mut Option<Expr>) -> Option<Sum> {
        if self.exprs.is_known(sum) {
            return Some(Sum { product: None, constant: sum });
        }
        match *self.exprs.node(sum) {
            Node::Binary(MulI, ..) => Some(Sum { product: Some(sum), constant: self.exprs.constant(I64, 0) }),
            Node::Binary(AddI, a, b) => {
                let a = self.sum_given_sign(a, positive, sign_of)?;
                let b = self.sum_given_sign(b, positive, sign_of)?;
                let constant = self.exprs.binary(AddI, a.constant, b.constant);
                a.product
                    .and(b.product)
                    .is_none()
                    .then_some(Sum { product: a.product.or(b.product), constant })
            }
            Node::Select(condition, a, b) if self.exprs.is_known(condition) => {
                let a = self.sum_given_sign(a, positive, sign_of)?;
                let b = self.sum_given_sign(b, positive, sign_of)?;
                let constant = self.exprs.select(condition, a.constant, b.constant);
                (a.product == b.product).then_some(Sum { constant, ..a })
            }
            Node::Select(condition, a, b) => {
                let Node::CmpI(IntPredicate::Sge, tested, zero) = *self.exprs.node(condition) else {
                    return None;
                };
                if self.exprs.as_const(zero) != Some(0) || *sign_of.get_or_insert(tested) != tested {
                    return None;
                }
                self.sum_given_sign(if positive { a } else { b }, positive, sign_of)
            }
            _ => None,
        }
    }
}
