//! Turns the scalar function of an elementwise op into a loop over its operands.

use std::cmp::Ordering;

use crate::float;
use crate::ir::Dtype;
use crate::tensor::{Data, Lanes, Tensor};

pub const INTEGER_PREDICATES: [&str; 10] =
    ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];

/// Each position has a bit for the outcomes that make it true: equal 1, greater 2, less 4 and unordered 8.
pub const FLOAT_PREDICATES: [&str; 16] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule",
    "une", "true",
];

type Outcome = Result<Data, &'static str>;

/// The operands of one execution, which have one shape.
pub struct Call<'t> {
    pub operands: &'t [&'t Tensor],
    pub from: Dtype,
    pub to: Dtype,
    pub predicate: usize,
}

fn outcome_bit(ordering: Option<Ordering>) -> usize {
    match ordering {
        Some(Ordering::Equal) => 1,
        Some(Ordering::Greater) => 2,
        Some(Ordering::Less) => 4,
        None => 8,
    }
}

impl Call<'_> {
    fn floats(&self, operand: usize) -> impl ExactSizeIterator<Item = f32> {
        self.operands[operand].data.floats().iter().copied()
    }

    fn integers(&self, operand: usize) -> impl ExactSizeIterator<Item = i64> {
        self.operands[operand].data.integers().iter().copied()
    }

    pub fn float(&self, op: impl Fn(f32) -> f32) -> Outcome {
        Ok(Data::rounded(self.to, self.floats(0).map(op)))
    }

    pub fn float2(&self, op: impl Fn(f32, f32) -> f32) -> Outcome {
        Ok(Data::rounded(self.to, self.floats(0).zip(self.floats(1)).map(|(a, b)| op(a, b))))
    }

    pub fn float3(&self, op: impl Fn(f32, f32, f32) -> f32) -> Outcome {
        let triples = self.floats(0).zip(self.floats(1)).zip(self.floats(2));
        Ok(Data::rounded(self.to, triples.map(|((a, b), c)| op(a, b, c))))
    }

    pub fn signed(&self, op: impl Fn(i64) -> i64) -> Outcome {
        Ok(Data::wrapped(self.to, self.integers(0).map(op)))
    }

    pub fn signed2(&self, op: impl Fn(i64, i64) -> i64) -> Outcome {
        Ok(Data::wrapped(self.to, self.integers(0).zip(self.integers(1)).map(|(a, b)| op(a, b))))
    }

    pub fn unsigned2(&self, op: impl Fn(u64, u64) -> u64) -> Outcome {
        self.signed2(|a, b| op(self.from.unsigned(a), self.from.unsigned(b)) as i64)
    }

    /// Itself, if its second operand can divide.
    pub fn divisor(&self) -> Result<&Self, &'static str> {
        if self.integers(1).any(|divisor| divisor == 0) { Err("division by zero") } else { Ok(self) }
    }

    pub fn float_to_integer(&self, op: impl Fn(f32) -> i64) -> Outcome {
        Ok(Data::wrapped(self.to, self.floats(0).map(op)))
    }

    pub fn integer_to_float(&self, op: impl Fn(i64) -> f32) -> Outcome {
        Ok(Data::rounded(self.to, self.integers(0).map(op)))
    }

    pub fn compare_floats(&self) -> Outcome {
        let holds = |(a, b): (f32, f32)| i64::from(self.predicate & outcome_bit(a.partial_cmp(&b)) != 0);
        Ok(Data::wrapped(Dtype::I1, self.floats(0).zip(self.floats(1)).map(holds)))
    }

    pub fn compare_integers(&self) -> Outcome {
        let outcomes = [1, 6, 4, 5, 2, 3, 4, 5, 2, 3][self.predicate];
        let holds = |ordering| outcomes & outcome_bit(Some(ordering)) != 0;
        if INTEGER_PREDICATES[self.predicate].starts_with('u') {
            self.unsigned2(|a, b| holds(a.cmp(&b)).into())
        } else {
            self.signed2(|a, b| holds(a.cmp(&b)).into())
        }
    }

    pub fn select(&self) -> Outcome {
        fn pick<T>((condition, (a, b)): (i64, (T, T))) -> T {
            if condition != 0 { a } else { b }
        }
        Ok(if self.to.is_float() {
            Data::Floats(Lanes::collect(self.integers(0).zip(self.floats(1).zip(self.floats(2))).map(pick)))
        } else {
            Data::Integers(Lanes::collect(
                self.integers(0).zip(self.integers(1).zip(self.integers(2))).map(pick),
            ))
        })
    }

    pub fn bitcast(&self) -> Outcome {
        let bits = self.operands[0].bits(self.from).into_iter();
        Ok(if self.to.is_float() {
            Data::Floats(Lanes::collect(bits.map(|bits| float::from_bits(self.to, bits))))
        } else {
            Data::wrapped(self.to, bits.map(|bits| bits as i64))
        })
    }
}
