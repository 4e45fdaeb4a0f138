//! The functions that the core has no instruction for, in terms of the operations that it has.
//!
//! Each is written once, over a [`Builder`]. Tuned code builds expressions with it, the general path builds
//! MLIR, and the tests compute at once, so the errors that they measure are those of both kinds of kernel.

#![forbid(unsafe_code)]

mod accurate;
mod fast;
pub mod narrow;
mod number;
pub mod repaired;
mod whole;

use coralnpu_graph::{Binary, Cast, Element, FloatPredicate, Unary};

pub use accurate::{pow, simple_pow};
pub use fast::{exp_of_arithmetic, gelu, logistic};
pub use number::{Float, Int};
pub use whole::leading_zeros;

/// Makes operations on `f32` and `i32` values, and on the conditions that compare them.
pub trait Builder {
    type Value: Copy;

    fn float(&self, value: f32) -> Self::Value;
    fn int(&self, value: i32) -> Self::Value;
    fn cast(&self, op: Cast, to: Element, a: Self::Value) -> Self::Value;
    /// `op` is `NegF`, `AbsF` or `Sqrt`.
    fn unary(&self, op: Unary, a: Self::Value) -> Self::Value;
    /// `op` is not `Pow`.
    fn binary(&self, op: Binary, a: Self::Value, b: Self::Value) -> Self::Value;
    /// `a · b + c`, rounded once.
    fn fma(&self, a: Self::Value, b: Self::Value, c: Self::Value) -> Self::Value;
    fn compare(&self, predicate: FloatPredicate, a: Self::Value, b: Self::Value) -> Self::Value;
    fn select(&self, condition: Self::Value, then: Self::Value, otherwise: Self::Value) -> Self::Value;
}

/// `op` of `x`, unless it is an operation on integers. `fast_math` trades the accuracy of three functions.
pub fn apply<B: Builder>(op: Unary, x: Float<'_, B>, fast_math: bool) -> Option<Float<'_, B>> {
    Some(match op {
        Unary::AbsI | Unary::Ctlz => return None,
        Unary::NegF => -x,
        Unary::AbsF => x.abs(),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        Unary::Exp if fast_math => fast::exp(x),
        Unary::Tanh if fast_math => fast::tanh(x),
        Unary::Erf if fast_math => fast::erf(x),
        Unary::Exp => accurate::exp(x),
        Unary::Tanh => accurate::tanh(x),
        Unary::Erf => accurate::erf(x),
        Unary::ExpM1 => accurate::exp_m1(x),
        Unary::Log => accurate::log(x),
        Unary::Log1p => accurate::log_1p(x),
        Unary::Floor => whole::floor(x),
        Unary::Ceil => whole::ceil(x),
        Unary::Round => whole::round(x),
        Unary::RoundEven => whole::round_even(x),
    })
}
