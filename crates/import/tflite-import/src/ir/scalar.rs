//! Arithmetic on single elements. Integers are signed, and wrap.

use std::ops;

use coralnpu_mlir_text::Type;

use super::{Builder, Scalar, Value, written};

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
pub trait Operand<'b> {
    fn beside(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> Operand<'b> for i64 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.builder.integer(other.element(), self)
    }
}

impl<'b> Operand<'b> for f32 {
    fn beside(self, other: Value<'b>) -> Value<'b> {
        other.builder.float(self)
    }
}

impl Builder {
    pub fn integer(&self, ty: Scalar, number: i64) -> Value<'_> {
        match ty {
            Scalar::F32 => self.float(number as f32),
            _ => self.write(|out| out.constant(number, &Type::scalar(ty))),
        }
    }

    pub fn float(&self, number: f32) -> Value<'_> {
        self.write(|out| out.constant(format_args!("{:#010x}", number.to_bits()), &Type::scalar(Scalar::F32)))
    }

    /// In the body of a structured operation, the position along one of its loops.
    pub fn position(&self, axis: usize) -> Value<'_> {
        self.write(|out| out.loop_index(axis))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $integer:literal $float:literal;)*) => {$(
        impl<'b, T: Operand<'b>> ops::$trait<T> for Value<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary([$integer, $float], other)
            }
        }
    )*};
}

operators! {
    Add add "arith.addi" "arith.addf";
    Sub sub "arith.subi" "arith.subf";
    Mul mul "arith.muli" "arith.mulf";
    Div div "arith.divsi" "arith.divf";
    Rem rem "arith.remsi" "arith.remf";
    BitAnd bitand "arith.andi" "arith.andi";
    Shl shl "arith.shli" "arith.shli";
    Shr shr "arith.shrsi" "arith.shrsi";
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.constant(0) - self
    }
}

impl<'b> Value<'b> {
    /// A number of this value's type.
    pub fn constant(self, number: i64) -> Self {
        number.beside(self)
    }

    /// An operation of the `math` dialect.
    pub fn apply(self, name: &'static str) -> Self {
        self.builder.write(|out| out.elementwise(name, &[&self.written()]))
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(["arith.minsi", "arith.minimumf"], other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(["arith.maxsi", "arith.maximumf"], other)
    }

    pub fn clamp(self, [low, high]: [i64; 2]) -> Self {
        self.max(low).min(high)
    }

    pub fn abs(self) -> Self {
        self.max(-self)
    }

    pub fn is(self, compare: Compare, other: impl Operand<'b>) -> Self {
        // Those for floats are C's: with a NaN, only `!=` holds.
        let [integer, float] = match compare {
            Compare::Equal => ["eq", "oeq"],
            Compare::NotEqual => ["ne", "une"],
            Compare::Less => ["slt", "olt"],
            Compare::LessOrEqual => ["sle", "ole"],
            Compare::Greater => ["sgt", "ogt"],
            Compare::GreaterOrEqual => ["sge", "oge"],
        };
        let predicate = if self.element() == Scalar::F32 { float } else { integer };
        let [a, b] = [self, other.beside(self)].map(Self::written);
        self.builder.write(|out| out.compare(predicate, &a, &b))
    }

    /// `then` if this truth value is set, and else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'b>) -> Self {
        let operands = [self, then, otherwise.beside(then)].map(Self::written);
        self.builder.write(|out| out.elementwise("arith.select", &operands.each_ref()))
    }

    /// Converts as C does.
    pub fn to(self, ty: Scalar) -> Self {
        let name = match (self.element(), ty) {
            (Scalar::Index, _) | (_, Scalar::Index) => "arith.index_cast",
            (Scalar::F32, _) => "arith.fptosi",
            (_, Scalar::F32) => "arith.sitofp",
            (from, to) if from.bits() < to.bits() => "arith.extsi",
            _ => "arith.trunci",
        };
        self.builder.write(|out| out.cast(name, &self.written(), ty))
    }

    /// `self * multiplier >> shift` of an i32, rounded. `twice` rounds as TFLite's 32-bit kernels do.
    pub fn scale(self, multiplier: impl Operand<'b>, shift: impl Operand<'b>, twice: bool) -> Self {
        let op = self
            .builder
            .op("tosa.apply_scale", &[self, multiplier.beside(self), shift.beside(self).to(Scalar::I8)]);
        let mode = if twice { "DOUBLE_ROUND" } else { "SINGLE_ROUND" };
        op.with("rounding_mode", format!("#tosa.rounding_mode<{mode}>")).result(Type::scalar(Scalar::I32))
    }

    /// An element of this tensor.
    pub fn at(self, indices: &[Self]) -> Self {
        self.builder.write(|out| out.extract(&self.written(), &written(indices)))
    }

    fn binary(self, [integer, float]: [&'static str; 2], other: impl Operand<'b>) -> Self {
        let name = if self.element() == Scalar::F32 { float } else { integer };
        let [a, b] = [self, other.beside(self)].map(Self::written);
        self.builder.write(|out| out.elementwise(name, &[&a, &b]))
    }
}
