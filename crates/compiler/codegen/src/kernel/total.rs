//! The running total of a reduction, and the cheapest instruction that adds a term to it.

use coralnpu_graph::Binary;
use coralnpu_isa::{Sew, VOp};

use super::evaluate::Evaluator;
use super::value::{Value, Vectors, instruction};
use crate::asm::{File, Op, Reg};
use crate::expr::Expr;

/// Some value that others may share, or registers of its own to change in place.
#[derive(Clone, Copy)]
pub enum Total {
    Shared(Value),
    Own(Reg),
}

impl Total {
    pub fn value(self) -> Value {
        match self {
            Self::Shared(value) => value,
            Self::Own(reg) => Value::Reg(reg),
        }
    }

    pub fn own(&mut self, vectors: &mut Vectors, sew: Sew) -> Reg {
        let reg = match *self {
            Self::Shared(value) => vectors.variable(value, sew),
            Self::Own(reg) => reg,
        };
        *self = Self::Own(reg);
        reg
    }

    /// Makes it the result of `op`.
    fn set(&mut self, vectors: &mut Vectors, sew: Sew, op: Op) {
        let reg = match *self {
            Self::Shared(_) => vectors.asm.variable(File::V, vectors.width.registers(sew)),
            Self::Own(reg) => reg,
        };
        vectors.asm.emit(op.to(reg));
        *self = Self::Own(reg);
    }

    /// `total = total op value`, where `sew` is the total's width and `at` the instruction's.
    pub fn update(&mut self, vectors: &mut Vectors, sew: Sew, (op, at): (VOp, Sew), value: Value) {
        let op = vectors.operation(op, at, self.value(), value);
        self.set(vectors, sew, op);
    }

    /// Combines `term` into it, with a multiply-add or a widening instruction where there is one.
    pub fn add(&mut self, evaluator: &mut Evaluator, sew: Sew, combine: Binary, term: Expr) {
        let (exprs, widths) = (evaluator.exprs, evaluator.widths);
        let is_zero = matches!(self, Self::Shared(Value::Const(0)));
        let product = match combine {
            Binary::AddI => {
                exprs.as_binary(Binary::MulI, term).map(|(a, b)| match widths.half_holding(sew, &[a, b]) {
                    Some(half) => (a, b, half, VOp::Wmacc, is_zero.then_some(VOp::Wmul)),
                    None => (a, b, sew, VOp::Macc, is_zero.then_some(VOp::Mul)),
                })
            }
            Binary::AddF => exprs.as_binary(Binary::MulF, term).map(|(a, b)| (a, b, sew, VOp::Fmacc, None)),
            _ => None,
        };
        if let Some((a, b, at, accumulate, start)) = product {
            let (a, b) = (evaluator.get(a, at), evaluator.get(b, at));
            let vectors = &mut evaluator.vectors;
            if start.is_none() {
                self.own(vectors, sew);
            }
            let op = vectors.operation(start.unwrap_or(accumulate), at, a, b);
            return self.set(vectors, sew, op);
        }
        let (op, at) = match widths.half_holding(sew, &[term]) {
            Some(half) if combine == Binary::AddI => (Some(VOp::WaddW), half),
            _ => (instruction(combine), sew),
        };
        let term = evaluator.get(term, at);
        let vectors = &mut evaluator.vectors;
        match op {
            Some(op) => self.update(vectors, sew, (op, at), term),
            None => {
                let combined = vectors.binary(combine, sew, self.value(), term);
                let op = vectors.moving(combined, sew);
                self.set(vectors, sew, op);
            }
        }
    }
}
