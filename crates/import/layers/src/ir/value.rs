//! Arithmetic on single elements. Integers are signed, and wrap.

use std::cmp::Ordering;
use std::ops;

use coralnpu_mlir_text::{self as text, Dtype, Type};

use super::number::{Binary, Function, Number};
use super::{Builder, Fault};

#[derive(Clone, Copy)]
pub struct Value<'b> {
    builder: &'b Builder,
    element: Dtype,
    content: Content,
}

#[derive(Clone, Copy)]
enum Content {
    Known(Number),
    /// A position among the builder's scalars.
    Written(usize),
}

#[derive(Clone, Copy)]
pub enum Compare {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A value, or a number that takes the type of the other operand.
pub trait IntoValue<'b> {
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> IntoValue<'b> for Value<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> IntoValue<'b> for i64 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.builder.integer(other.element, self)
    }
}

impl<'b> IntoValue<'b> for f32 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.builder.float(self)
    }
}

impl Builder {
    pub fn integer(&self, element: Dtype, number: i64) -> Value<'_> {
        self.number(element, Number::of(number, element))
    }

    pub fn float(&self, number: f32) -> Value<'_> {
        self.number(Dtype::F32, Number::Float(number))
    }

    /// The least and the greatest value of a type.
    pub fn extremes(&self, element: Dtype) -> [Value<'_>; 2] {
        match element {
            Dtype::I1 => [0, 1].map(|it| self.integer(element, it)),
            _ if element.is_float() => {
                [f32::NEG_INFINITY, f32::INFINITY].map(|it| self.float(it).to(element))
            }
            _ => element.limits().map(|it| self.integer(element, it)),
        }
    }

    /// In a body, the position along one of its loops, as an i32.
    pub fn position(&self, axis: usize) -> Value<'_> {
        match &*self.point.borrow() {
            Some(point) => self.integer(Dtype::I32, point.get(axis).map_or(0, |&it| it as i64)),
            None => self.scalar(|out| out.loop_index(axis)).to(Dtype::I32),
        }
    }

    pub(super) fn number(&self, element: Dtype, number: Number) -> Value<'_> {
        Value { builder: self, element, content: Content::Known(number) }
    }

    /// Adds an op, and gives a handle of its result.
    pub(super) fn scalar(&self, op: impl FnOnce(&mut text::Builder) -> text::Value) -> Value<'_> {
        let (written, mut scalars) = (op(&mut self.out.borrow_mut()), self.scalars.borrow_mut());
        let value =
            Value { builder: self, element: written.element(), content: Content::Written(scalars.len()) };
        scalars.push(written);
        value
    }

    /// A scalar argument of a block.
    pub(super) fn scalar_argument(&self, element: Dtype) -> Value<'_> {
        self.scalar(|out| out.argument(Type::scalar(element)))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<'b, T: IntoValue<'b>> ops::$trait<T> for Value<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add;
    Sub sub Sub;
    Mul mul Mul;
    Div div Div;
    Rem rem Rem;
    BitAnd bitand And;
    BitOr bitor Or;
    BitXor bitxor Xor;
    Shl shl Shl;
    Shr shr Shr;
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.is_float() { self.apply(Function::Negate) } else { self.constant(0) - self }
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}

impl<'b> Value<'b> {
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub fn element(self) -> Dtype {
        self.element
    }

    pub fn is_float(self) -> bool {
        self.element.is_float()
    }

    /// A number of this value's type.
    pub fn constant(self, number: i64) -> Self {
        number.beside(self)
    }

    /// Its value, if it is a known integer.
    pub fn as_integer(self) -> Option<i64> {
        match self.known()? {
            Number::Integer(integer) => Some(integer),
            Number::Float(_) => None,
        }
    }

    pub fn apply(self, function: Function) -> Self {
        self.builder.require(self.is_float() != (function == Function::LeadingZeros), Fault::Types);
        match self.known() {
            Some(x) => self.builder.number(self.element, function.apply(x, self.element)),
            None => self.write([self], |out, [x]| out.elementwise(function.row().0, &[&x])),
        }
    }

    /// NaN if either is.
    pub fn min(self, other: impl IntoValue<'b>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl IntoValue<'b>) -> Self {
        self.binary(Binary::Max, other)
    }

    /// NaN only if both are.
    pub fn min_number(self, other: impl IntoValue<'b>) -> Self {
        self.binary(Binary::MinNumber, other)
    }

    pub fn max_number(self, other: impl IntoValue<'b>) -> Self {
        self.binary(Binary::MaxNumber, other)
    }

    pub fn clamp(self, [low, high]: [i64; 2]) -> Self {
        self.max(low).min(high)
    }

    /// Keeps a float between two bounds, which may be infinite.
    pub fn bound(self, [low, high]: [f32; 2]) -> Self {
        let raised = if low > f32::NEG_INFINITY { self.max(low) } else { self };
        if high < f32::INFINITY { raised.min(high) } else { raised }
    }

    pub fn abs(self) -> Self {
        if self.is_float() { self.apply(Function::Abs) } else { self.max(-self) }
    }

    pub fn pow(self, exponent: impl IntoValue<'b>) -> Self {
        self.binary(Binary::Pow, exponent)
    }

    /// `self * factor + term` of f32, rounded once.
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        let all = [self, self.alike(factor), self.alike(term)];
        self.builder.require(self.element == Dtype::F32, Fault::Types);
        match all.map(Self::known) {
            [Some(Number::Float(a)), Some(Number::Float(b)), Some(Number::Float(c))] => {
                self.builder.float(a.mul_add(b, c))
            }
            _ => self.write(all, |out, all| out.elementwise("math.fma", &all.each_ref())),
        }
    }

    pub fn atan2(self, x: Self) -> Self {
        self.binary(Binary::Atan2, x)
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        self.binary(Binary::CopySign, other)
    }

    pub fn logistic(self) -> Self {
        self.constant(1) / ((-self).apply(Function::Exp) + 1)
    }

    /// Shifts right, with zeros from the left.
    pub fn shr_unsigned(self, bits: impl IntoValue<'b>) -> Self {
        self.binary(Binary::ShrUnsigned, bits)
    }

    /// Those for floats are C's: with a NaN, only `!=` holds.
    pub fn is(self, compare: Compare, other: impl IntoValue<'b>) -> Self {
        let ([signed, unsigned, float], holds): (_, fn(Ordering) -> bool) = match compare {
            Compare::Equal => (["eq", "eq", "oeq"], Ordering::is_eq),
            Compare::NotEqual => (["ne", "ne", "une"], Ordering::is_ne),
            Compare::Less => (["slt", "ult", "olt"], Ordering::is_lt),
            Compare::LessOrEqual => (["sle", "ule", "ole"], Ordering::is_le),
            Compare::Greater => (["sgt", "ugt", "ogt"], Ordering::is_gt),
            Compare::GreaterOrEqual => (["sge", "uge", "oge"], Ordering::is_ge),
        };
        let other = self.alike(other);
        if let Some((a, b)) = self.known().zip(other.known()) {
            let truth = a.order(b).map_or(matches!(compare, Compare::NotEqual), holds);
            return self.builder.integer(Dtype::I1, truth.into());
        }
        let integer = if self.element == Dtype::I1 { unsigned } else { signed };
        let predicate = if self.is_float() { float } else { integer };
        self.write([self, other], |out, [a, b]| out.compare(predicate, &a, &b))
    }

    /// `then` if this truth value is set, and else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl IntoValue<'b>) -> Self {
        self.builder.require(self.element == Dtype::I1, Fault::Types);
        let otherwise = then.alike(otherwise);
        match self.as_integer() {
            Some(0) => otherwise,
            Some(_) => then,
            None => self
                .write([self, then, otherwise], |out, all| out.elementwise("arith.select", &all.each_ref())),
        }
    }

    /// Converts as C does. A truth value is 0 or 1.
    pub fn to(self, element: Dtype) -> Self {
        let (from, widens) = (self.element, self.element.bits() < element.bits());
        let name = match (from.is_float(), element.is_float(), self.known()) {
            _ if from == element => return self,
            _ if element == Dtype::I1 => return self.is(Compare::NotEqual, 0),
            (.., Some(number)) => return self.builder.number(element, number.to(element)),
            _ if from == Dtype::I1 => return self.select(self.builder.integer(element, 1), 0),
            _ if from == Dtype::Index || element == Dtype::Index => "arith.index_cast",
            (true, true, _) if widens => "arith.extf",
            (true, true, _) => "arith.truncf",
            (true, false, _) => "arith.fptosi",
            (false, true, _) => "arith.sitofp",
            _ if widens => "arith.extsi",
            _ => "arith.trunci",
        };
        self.write([self], |out, [x]| out.cast(name, &x, element))
    }

    /// Converts an integer whose bits are taken as unsigned.
    pub fn unsigned_to(self, element: Dtype) -> Self {
        if self.is_float() || !element.is_float() && element.bits() <= self.element.bits() {
            return self.to(element);
        }
        let Some(bits) = self.as_integer() else {
            let name = if element.is_float() { "arith.uitofp" } else { "arith.extui" };
            return self.write([self], |out, [x]| out.cast(name, &x, element));
        };
        let size = bits as u64 & u64::MAX >> (64 - self.element.bits());
        let number =
            if element.is_float() { Number::Float(size as f32) } else { Number::Integer(size as i64) };
        self.builder.number(element, number.to(element))
    }

    /// The same bits as another type of that size.
    pub fn bits_as(self, element: Dtype) -> Self {
        self.builder.require(self.element.bits() == element.bits(), Fault::Types);
        match self.known() {
            Some(number) => {
                let bytes: Vec<_> = number.bytes(self.element).collect();
                self.builder.number(element, Number::read(&bytes, element))
            }
            None => self.write([self], |out, [x]| out.cast("arith.bitcast", &x, element)),
        }
    }

    pub(super) fn known(self) -> Option<Number> {
        match self.content {
            Content::Known(number) => Some(number),
            Content::Written(_) => None,
        }
    }

    /// What the handle stands for in the text. A known value is written at each use.
    pub(super) fn written(self) -> text::Value {
        let literal = match self.content {
            Content::Written(index) => return self.builder.scalars.borrow()[index].clone(),
            Content::Known(Number::Integer(integer)) => integer.to_string(),
            Content::Known(real) => format!("{:#x}", real.bits(self.element)),
        };
        self.builder.out.borrow_mut().constant(literal, &Type::scalar(self.element))
    }

    fn alike(self, other: impl IntoValue<'b>) -> Self {
        let other = other.beside(self);
        if other.element != self.element {
            self.builder.fail(Fault::Types);
        }
        other
    }

    fn write<const N: usize>(
        self,
        operands: [Self; N],
        op: impl FnOnce(&mut text::Builder, [text::Value; N]) -> text::Value,
    ) -> Self {
        let operands = operands.map(Self::written);
        self.builder.scalar(|out| op(out, operands))
    }

    fn binary(self, op: Binary, other: impl IntoValue<'b>) -> Self {
        let (other, name) = (self.alike(other), op.names()[usize::from(self.is_float())]);
        if name.is_empty() {
            self.builder.fail(Fault::Types);
        }
        match (self.known(), other.known(), op) {
            (Some(a), Some(b), _) => self.builder.number(self.element, op.apply(a, b, self.element)),
            (_, Some(Number::Integer(0)), Binary::Add | Binary::Sub | Binary::Shl | Binary::Shr) => self,
            (_, Some(Number::Float(zero)), Binary::Add) if zero.to_bits() == (-0f32).to_bits() => self,
            _ => self.write([self, other], |out, [a, b]| out.elementwise(name, &[&a, &b])),
        }
    }
}
