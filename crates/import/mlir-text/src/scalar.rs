//! The ops on single numbers.

use std::fmt::Display;

use crate::syntax::commas;
use crate::{Builder, Element, Type, Value};

impl Builder {
    /// A number, or with a tensor's type a `dense<...>`.
    pub fn constant<E: Element>(&mut self, literal: impl Display, ty: &Type<E>) -> Value<E> {
        self.value(ty, format_args!("arith.constant {literal} : {ty}"))
    }

    /// An op of `arith` or `math` whose result has the type of its last operand.
    pub fn elementwise<E: Element>(&mut self, name: &str, operands: &[&Value<E>]) -> Value<E> {
        let ty = operands[operands.len() - 1].ty();
        self.value(ty, format_args!("{name} {} : {ty}", commas(operands)))
    }

    /// `predicate` is one of `arith.cmpf` or of `arith.cmpi`, whichever the operands take.
    pub fn compare<E: Element>(&mut self, predicate: &str, a: &Value<E>, b: &Value<E>) -> Value<E> {
        let name = if a.element().is_float() { "arith.cmpf" } else { "arith.cmpi" };
        self.value(&Type::scalar(E::I1), format_args!("{name} {predicate}, {a}, {b} : {}", a.ty()))
    }

    /// Converts with the op `name`, unless `value` has the type already.
    pub fn cast<E: Element>(&mut self, name: &str, value: &Value<E>, to: E) -> Value<E> {
        if value.element() == to {
            return value.clone();
        }
        self.value(&Type::scalar(to), format_args!("{name} {value} : {} to {to}", value.ty()))
    }

    /// In the body of a `linalg.generic`, the position along one of its loops.
    pub fn loop_index<E: Element>(&mut self, number: usize) -> Value<E> {
        self.value(&Type::scalar(E::INDEX), format_args!("linalg.index {number} : index"))
    }

    /// An element of `tensor`. The indices may be of any integer type.
    pub fn extract<E: Element>(&mut self, tensor: &Value<E>, indices: &[Value<E>]) -> Value<E> {
        let indices: Vec<_> = indices.iter().map(|it| self.cast("arith.index_cast", it, E::INDEX)).collect();
        let op = format_args!("tensor.extract {tensor}[{}] : {}", commas(&indices), tensor.ty());
        self.value(&Type::scalar(tensor.element()), op)
    }
}
