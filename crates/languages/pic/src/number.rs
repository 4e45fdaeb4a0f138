//! Arithmetic and printing of numbers, which are the same when compiling and when running.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The ops of MLIR that compute a number from two.
pub const ARITHMETIC: [(Operator, &str); 5] = [
    (Operator::Add, "arith.addf"),
    (Operator::Subtract, "arith.subf"),
    (Operator::Multiply, "arith.mulf"),
    (Operator::Divide, "arith.divf"),
    (Operator::Power, "math.powf"),
];

/// The ordered predicates of `arith.cmpf`, in the order of their numbers from 1.
pub const COMPARISONS: [Operator; 6] = [
    Operator::Equal,
    Operator::Greater,
    Operator::GreaterOrEqual,
    Operator::Less,
    Operator::LessOrEqual,
    Operator::NotEqual,
];

impl Operator {
    /// A comparison gives 1 or 0, and always 0 with a NaN.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power => a.powf(b),
            Self::Equal => (a == b).into(),
            Self::NotEqual => a.partial_cmp(&b).is_some_and(|order| order.is_ne()).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterOrEqual => (a >= b).into(),
        }
    }
}

/// The fewest digits that read back as `number`, with an exponent below 1e-4 and from 1e16.
pub fn text(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    if number.is_infinite() || number == 0.0 || (1e-4..1e16).contains(&number.abs()) {
        return number.to_string();
    }
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    format!("{digits}e{:+03}", exponent.parse::<i32>().expect("the exponent is an integer"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_print_as_in_python_but_without_a_zero_fraction() {
        let numbers = [18.0, 2.5, 0.1 + 0.2, -0.0, 1e15, 1e16, 1.5e-7, f64::NEG_INFINITY, f64::NAN];
        let expected = "18 2.5 0.30000000000000004 -0 1000000000000000 1e+16 1.5e-07 -inf nan";
        assert_eq!(numbers.map(text).join(" "), expected);
    }

    #[test]
    fn any_number_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in (0..10_000).map(|_| f64::from_bits(random.u64(..))).filter(|it| !it.is_nan()) {
            assert_eq!(text(number).parse(), Ok(number));
        }
    }
}
