//! Expands the functions that the core has no instruction for, and the conversions of 16-bit floats.

use std::cell::RefCell;
use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use coralnpu_graph::Element::{Bf16, F16, F32, I1, I16, I32};
use coralnpu_graph::{Binary, Cast, Element, FloatPredicate, Unary};
use coralnpu_math::{Builder, Float, Int, narrow};

use crate::expr::{Expr, Exprs, Node};

pub struct Math<'a>(RefCell<&'a mut Exprs>);

impl<'a> Math<'a> {
    pub fn new(exprs: &'a mut Exprs) -> Self {
        Self(RefCell::new(exprs))
    }

    pub fn function(&self, op: Unary, x: Expr, fast_math: bool) -> Expr {
        if op == Unary::Exp && fast_math && self.is_arithmetic(x) {
            return coralnpu_math::exp_of_arithmetic(Float(self, x)).1;
        }
        if let Some(result) = coralnpu_math::apply(op, Float(self, x), fast_math) {
            return result.1;
        }
        let element = self.element(x);
        if op == Unary::Ctlz {
            let word = Int(self, self.cast(Cast::Unsigned, I32, x));
            return self.cast(
                Cast::Signed,
                element,
                coralnpu_math::leading_zeros(word, element.bits() as i32).1,
            );
        }
        let zero = self.0.borrow_mut().constant(element, 0);
        self.binary(Binary::MaxSI, x, self.binary(Binary::SubI, zero, x))
    }

    pub fn gelu(&self, x: Expr) -> Expr {
        coralnpu_math::gelu(Float(self, x)).1
    }

    /// `1 / (1 + eˣ)`.
    pub fn over_one_plus_exp(&self, x: Expr) -> Expr {
        let node = self.0.borrow().node(x).clone();
        let negated = if let Node::Unary(Unary::NegF, it) = node { Float(self, it) } else { -Float(self, x) };
        coralnpu_math::logistic(negated).1
    }

    pub fn pow(&self, x: Expr, y: Expr) -> Expr {
        let known = self.0.borrow().as_const(y).map(|bits| f32::from_bits(bits as u32));
        let simple = known.and_then(|y| coralnpu_math::simple_pow(Float(self, x), y));
        simple.unwrap_or_else(|| coralnpu_math::pow(Float(self, x), Float(self, y))).1
    }

    /// Any float as an f32.
    pub fn widened(&self, value: Expr) -> Expr {
        match self.element(value) {
            F16 => {
                let bits = self.cast(Cast::Bitcast, I16, value);
                narrow::from_f16(Int(self, self.cast(Cast::Signed, I32, bits))).1
            }
            _ => self.cast(Cast::Float, F32, value),
        }
    }

    /// An f32 rounded to `element`, if that is a 16-bit float; else `value` itself.
    pub fn rounded(&self, element: Element, value: Expr) -> Expr {
        let bits = match element {
            Bf16 => narrow::to_bf16(Float(self, value)),
            F16 => narrow::to_f16(Float(self, value)),
            _ => return value,
        };
        self.cast(Cast::Bitcast, element, self.cast(Cast::Signed, I16, bits.1))
    }

    /// Whether the core computes `value` with an instruction that gives only the canonical NaN.
    fn is_arithmetic(&self, value: Expr) -> bool {
        use Binary::{AddF, DivF, MulF, SubF};
        matches!(self.0.borrow().node(value), Node::Binary(AddF | SubF | MulF | DivF, ..) | Node::Fma(..))
    }

    fn element(&self, value: Expr) -> Element {
        self.0.borrow().element(value)
    }
}

/// `x`, if `product` is that of `x`, `0.5` and `1 + erf(x/√2)`, in any order.
pub fn gelu_argument(exprs: &Exprs, product: Expr) -> Option<Expr> {
    let is = |expr, wanted: f32| {
        exprs
            .as_const(expr)
            .is_some_and(|bits| (f32::from_bits(bits as u32) / wanted - 1.0).abs() <= f32::EPSILON)
    };
    let either = |op, expr| exprs.as_binary(op, expr).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    let beside = |op, expr, wanted| either(op, expr).find(|it| is(it.1, wanted)).map(|it| it.0);
    let argument = |sum: Expr| {
        let Node::Unary(Unary::Erf, scaled) = *exprs.node(beside(Binary::AddF, sum, 1.0)?) else {
            return None;
        };
        let quotient = exprs.as_binary(Binary::DivF, scaled).filter(|it| is(it.1, SQRT_2));
        beside(Binary::MulF, scaled, FRAC_1_SQRT_2).or(quotient.map(|it| it.0))
    };
    let triples = either(Binary::MulF, product).flat_map(|(pair, c)| {
        either(Binary::MulF, pair).flat_map(move |(a, b)| [[a, b, c], [b, c, a], [c, a, b]])
    });
    let mut matches = triples.filter(|&[x, half, sum]| is(half, 0.5) && argument(sum) == Some(x));
    matches.next().filter(|_| exprs.element(product) == F32).map(|[x, ..]| x)
}

/// `x`, if `quotient` is `1 / (1 + eˣ)`.
pub fn logistic_exponent(exprs: &Exprs, quotient: Expr) -> Option<Expr> {
    let is_one = |expr| exprs.element(expr) == F32 && exprs.as_const(expr) == Some(1f32.to_bits().into());
    let (_, sum) = exprs.as_binary(Binary::DivF, quotient).filter(|it| is_one(it.0))?;
    let (a, b) = exprs.as_binary(Binary::AddF, sum)?;
    let (power, _) = [(a, b), (b, a)].into_iter().find(|it| is_one(it.1))?;
    if let Node::Unary(Unary::Exp, x) = *exprs.node(power) { Some(x) } else { None }
}

impl Builder for Math<'_> {
    type Value = Expr;

    fn float(&self, value: f32) -> Expr {
        self.0.borrow_mut().constant(F32, value.to_bits().into())
    }

    fn int(&self, value: i32) -> Expr {
        self.0.borrow_mut().constant(I32, value.into())
    }

    fn cast(&self, op: Cast, to: Element, a: Expr) -> Expr {
        self.0.borrow_mut().cast(op, to, a)
    }

    fn unary(&self, op: Unary, a: Expr) -> Expr {
        self.0.borrow_mut().unary(op, a)
    }

    fn binary(&self, op: Binary, a: Expr, b: Expr) -> Expr {
        self.0.borrow_mut().binary(op, a, b)
    }

    fn fma(&self, a: Expr, b: Expr, c: Expr) -> Expr {
        self.0.borrow_mut().make(F32, Node::Fma(a, b, c))
    }

    fn compare(&self, predicate: FloatPredicate, a: Expr, b: Expr) -> Expr {
        self.0.borrow_mut().make(I1, Node::CmpF(predicate, a, b))
    }

    fn select(&self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        self.0.borrow_mut().select(condition, then, otherwise)
    }
}
