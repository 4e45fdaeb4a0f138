//! Values with their builder, so that a function reads as a formula.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

use coralnpu_graph::{Binary, Cast, Element, FloatPredicate, Unary};

use crate::Builder;

/// From here on every `f32` is an integer.
pub const TWO_TO_23: f32 = 8_388_608.0;

/// Adding this rounds a small number to an integer, and leaves that in the low bits.
pub const ROUNDER: f32 = 1.5 * TWO_TO_23;

/// ln 2 in two parts. The first has 12 significant bits, so its products with exponents are exact.
pub const LN_2_HIGH: f32 = 2839.0 / 4096.0;
pub const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

const NEVER: FloatPredicate = FloatPredicate { less: false, equal: false, greater: false, unordered: false };

pub struct Float<'b, B: Builder>(pub &'b B, pub B::Value);
pub struct Int<'b, B: Builder>(pub &'b B, pub B::Value);
pub struct Condition<'b, B: Builder>(&'b B, B::Value);

/// A value of the type `T`, or a literal of it.
pub trait Term<'b, B: Builder, T> {
    fn build(self, builder: &'b B) -> B::Value;
}

macro_rules! number {
    ($name:ident, $literal:ty, $make:ident, $($operator:ident $method:ident $op:ident),*) => {
        impl<B: Builder> Clone for $name<'_, B> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<B: Builder> Copy for $name<'_, B> {}

        impl<'b, B: Builder> Term<'b, B, $literal> for $name<'b, B> {
            fn build(self, _: &'b B) -> B::Value {
                self.1
            }
        }

        impl<'b, B: Builder> Term<'b, B, $literal> for $literal {
            fn build(self, builder: &'b B) -> B::Value {
                builder.$make(self)
            }
        }

        impl<'b, B: Builder> $name<'b, B> {
            fn binary(self, op: Binary, other: impl Term<'b, B, $literal>) -> Self {
                Self(self.0, self.0.binary(op, self.1, other.build(self.0)))
            }
        }

        $(
            impl<'b, B: Builder, T: Term<'b, B, $literal>> $operator<T> for $name<'b, B> {
                type Output = Self;

                fn $method(self, other: T) -> Self {
                    self.binary(Binary::$op, other)
                }
            }

            impl<'b, B: Builder> $operator<$name<'b, B>> for $literal {
                type Output = $name<'b, B>;

                fn $method(self, other: $name<'b, B>) -> $name<'b, B> {
                    $name(other.0, other.0.$make(self)).binary(Binary::$op, other)
                }
            }
        )*
    };
}

number!(Float, f32, float, Add add AddF, Sub sub SubF, Mul mul MulF, Div div DivF);
number!(
    Int, i32, int,
    Add add AddI, Sub sub SubI, Mul mul MulI, BitAnd bitand AndI, BitOr bitor OrI, BitXor bitxor XorI,
    Shl shl ShlI, Shr shr ShrSI
);

impl<B: Builder> Neg for Float<'_, B> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0, self.0.unary(Unary::NegF, self.1))
    }
}

impl<'b, B: Builder> Float<'b, B> {
    /// A constant from the same builder.
    pub(crate) fn literal(self, value: f32) -> Self {
        Self(self.0, self.0.float(value))
    }

    pub(crate) fn abs(self) -> Self {
        Self(self.0, self.0.unary(Unary::AbsF, self.1))
    }

    pub(crate) fn sqrt(self) -> Self {
        Self(self.0, self.0.unary(Unary::Sqrt, self.1))
    }

    /// A NaN becomes `limit`.
    pub(crate) fn min(self, limit: f32) -> Self {
        self.binary(Binary::MinNumF, limit)
    }

    /// A NaN becomes `limit`.
    pub(crate) fn max(self, limit: f32) -> Self {
        self.binary(Binary::MaxNumF, limit)
    }

    pub(crate) fn copysign(self, sign: Self) -> Self {
        self.binary(Binary::CopySign, sign)
    }

    pub(crate) fn mul_add(self, factor: impl Term<'b, B, f32>, addend: impl Term<'b, B, f32>) -> Self {
        Self(self.0, self.0.fma(self.1, factor.build(self.0), addend.build(self.0)))
    }

    /// Coefficients run from the constant term up.
    pub(crate) fn polynomial(self, coefficients: &[f32]) -> Self {
        let highest = self.literal(coefficients[coefficients.len() - 1]);
        coefficients.iter().rev().skip(1).fold(highest, |sum, &coefficient| sum.mul_add(self, coefficient))
    }

    pub(crate) fn bits(self) -> Int<'b, B> {
        Int(self.0, self.0.cast(Cast::Bitcast, Element::I32, self.1))
    }

    /// The whole part, which must fit.
    pub(crate) fn truncated(self) -> Int<'b, B> {
        Int(self.0, self.0.cast(Cast::FpToSi, Element::I32, self.1))
    }

    pub(crate) fn above(self, limit: f32) -> Condition<'b, B> {
        self.compare(FloatPredicate { greater: true, ..NEVER }, limit)
    }

    pub(crate) fn below(self, limit: impl Term<'b, B, f32>) -> Condition<'b, B> {
        self.compare(FloatPredicate { less: true, ..NEVER }, limit)
    }

    pub(crate) fn equals(self, other: impl Term<'b, B, f32>) -> Condition<'b, B> {
        self.compare(FloatPredicate { equal: true, ..NEVER }, other)
    }

    pub(crate) fn is_number(self) -> Condition<'b, B> {
        self.equals(self)
    }

    fn compare(self, predicate: FloatPredicate, other: impl Term<'b, B, f32>) -> Condition<'b, B> {
        Condition(self.0, self.0.compare(predicate, self.1, other.build(self.0)))
    }
}

impl<'b, B: Builder> Int<'b, B> {
    pub(crate) fn min(self, limit: i32) -> Self {
        self.binary(Binary::MinSI, limit)
    }

    pub(crate) fn min_unsigned(self, limit: i32) -> Self {
        self.binary(Binary::MinUI, limit)
    }

    pub(crate) fn shr_unsigned(self, amount: impl Term<'b, B, i32>) -> Self {
        self.binary(Binary::ShrUI, amount)
    }

    /// The float with these bits.
    pub(crate) fn as_float(self) -> Float<'b, B> {
        self.cast(Cast::Bitcast)
    }

    pub(crate) fn cast(self, op: Cast) -> Float<'b, B> {
        Float(self.0, self.0.cast(op, Element::F32, self.1))
    }
}

impl<'b, B: Builder> Condition<'b, B> {
    pub(crate) fn select(
        self,
        then: impl Term<'b, B, f32>,
        otherwise: impl Term<'b, B, f32>,
    ) -> Float<'b, B> {
        Float(self.0, self.0.select(self.1, then.build(self.0), otherwise.build(self.0)))
    }

    pub(crate) fn select_int(
        self,
        then: impl Term<'b, B, i32>,
        otherwise: impl Term<'b, B, i32>,
    ) -> Int<'b, B> {
        Int(self.0, self.0.select(self.1, then.build(self.0), otherwise.build(self.0)))
    }
}
