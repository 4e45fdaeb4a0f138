//! The ops on single numbers.

use std::fmt::Display;

use crate::syntax::commas;
use crate::{Builder, Dtype, Type, Value};

impl Builder {
    /// A number, or with a tensor's type a `dense<...>`.
    pub fn constant(&mut self, literal: impl Display, ty: &Type) -> Value {
        self.value(ty, format_args!("arith.constant {literal} : {ty}"))
    }

    /// An op of `arith` or `math` whose result has the type of its last operand.
    pub fn elementwise(&mut self, name: &str, operands: &[&Value]) -> Value {
        let ty = operands[operands.len() - 1].ty();
        self.value(ty, format_args!("{name} {} : {ty}", commas(operands)))
    }

    /// `predicate` is one of `arith.cmpf` or of `arith.cmpi`, whichever the operands take.
    pub fn compare(&mut self, predicate: &str, a: &Value, b: &Value) -> Value {
        let name = if a.element().is_float() { "arith.cmpf" } else { "arith.cmpi" };
        self.value(&Type::scalar(Dtype::I1), format_args!("{name} {predicate}, {a}, {b} : {}", a.ty()))
    }

    /// Converts with the op `name`, unless `value` has the type already.
    pub fn cast(&mut self, name: &str, value: &Value, to: Dtype) -> Value {
        if value.element() == to {
            return value.clone();
        }
        self.value(&Type::scalar(to), format_args!("{name} {value} : {} to {to}", value.ty()))
    }

    /// In the body of a `linalg.generic`, the position along one of its loops.
    pub fn loop_index(&mut self, number: usize) -> Value {
        self.value(&Type::scalar(Dtype::Index), format_args!("linalg.index {number} : index"))
    }

    /// An element of `tensor`. The indices may be of any integer type.
    pub fn extract(&mut self, tensor: &Value, indices: &[Value]) -> Value {
        let indices: Vec<_> =
            indices.iter().map(|it| self.cast("arith.index_cast", it, Dtype::Index)).collect();
        let op = format_args!("tensor.extract {tensor}[{}] : {}", commas(&indices), tensor.ty());
        self.value(&Type::scalar(tensor.element()), op)
    }
}
