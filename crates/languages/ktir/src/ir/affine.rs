//! Affine expressions, maps and sets. Variables are numbered: the dimensions, then the symbols.

use std::fmt;
use std::sync::Arc;

use coralnpu_mlir_text::syntax::commas;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Multiply,
    /// The right operand of this and the rest is a positive constant.
    FloorDivide,
    CeilDivide,
    Modulo,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Constant(i64),
    Variable(usize),
    Binary(Operator, Arc<[Expr; 2]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AffineMap {
    pub dimensions: usize,
    pub symbols: usize,
    pub results: Arc<[Expr]>,
}

/// The points at which every expression is zero (`true`) or not negative (`false`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IntegerSet {
    pub dimensions: usize,
    pub symbols: usize,
    pub constraints: Arc<[(Expr, bool)]>,
}

impl Operator {
    pub fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::FloorDivide => a.div_euclid(b),
            Self::CeilDivide => a.div_euclid(b) + i64::from(a % b != 0),
            Self::Modulo => a.rem_euclid(b),
        }
    }
}

impl Expr {
    pub fn binary(operator: Operator, left: Self, right: Self) -> Self {
        match (&left, &right) {
            (Self::Constant(a), Self::Constant(b)) => Self::Constant(operator.apply(*a, *b)),
            _ => Self::Binary(operator, Arc::new([left, right])),
        }
    }

    pub fn negated(self) -> Self {
        Self::binary(Operator::Multiply, self, Self::Constant(-1))
    }

    pub fn evaluate(&self, variables: &[i64]) -> i64 {
        match self {
            Self::Constant(value) => *value,
            Self::Variable(index) => variables[*index],
            Self::Binary(operator, pair) => {
                operator.apply(pair[0].evaluate(variables), pair[1].evaluate(variables))
            }
        }
    }

    pub fn substitute(&self, variable: &impl Fn(usize) -> Self) -> Self {
        match self {
            Self::Constant(_) => self.clone(),
            Self::Variable(index) => variable(*index),
            Self::Binary(operator, pair) => {
                Self::binary(*operator, pair[0].substitute(variable), pair[1].substitute(variable))
            }
        }
    }

    pub fn operators(&self) -> usize {
        if let Self::Binary(_, pair) = self { 1 + pair[0].operators() + pair[1].operators() } else { 0 }
    }

    pub fn uses(&self, variable: usize) -> bool {
        match self {
            Self::Constant(_) => false,
            Self::Variable(index) => *index == variable,
            Self::Binary(_, pair) => pair.iter().any(|it| it.uses(variable)),
        }
    }

    /// How much it grows with each step of `variable`, if that is always the same.
    pub fn slope(&self, variable: usize) -> Option<i64> {
        match self {
            Self::Constant(_) => Some(0),
            Self::Variable(index) => Some(i64::from(*index == variable)),
            Self::Binary(operator, pair) => match (operator, &**pair) {
                (Operator::Add, [a, b]) => a.slope(variable)?.checked_add(b.slope(variable)?),
                (Operator::Multiply, [it, Self::Constant(factor)] | [Self::Constant(factor), it]) => {
                    it.slope(variable)?.checked_mul(*factor)
                }
                _ => (!self.uses(variable)).then_some(0),
            },
        }
    }

    /// Its value at the origin and its slopes, if it is linear in all of its `variables`.
    pub fn linear(&self, variables: usize) -> Option<(i64, Vec<i64>)> {
        let slopes = (0..variables).map(|variable| self.slope(variable)).collect::<Option<_>>()?;
        Some((self.evaluate(&vec![0; variables]), slopes))
    }

    pub fn as_variable(&self) -> Option<usize> {
        if let Self::Variable(index) = self { Some(*index) } else { None }
    }

    fn text(&self, dimensions: usize) -> String {
        match self {
            Self::Constant(value) => value.to_string(),
            Self::Variable(index) if *index < dimensions => format!("d{index}"),
            Self::Variable(index) => format!("s{}", index - dimensions),
            Self::Binary(operator, pair) => {
                let sign = ["+", "*", "floordiv", "ceildiv", "mod"][*operator as usize];
                let [left, right] = [0, 1].map(|side| match &pair[side] {
                    Self::Binary(Operator::Add, _) if *operator == Operator::Add => {
                        pair[side].text(dimensions)
                    }
                    Self::Binary(..) => format!("({})", pair[side].text(dimensions)),
                    leaf => leaf.text(dimensions),
                });
                format!("{left} {sign} {right}")
            }
        }
    }
}

impl AffineMap {
    pub fn of_dimensions(dimensions: usize, picked: impl IntoIterator<Item = usize>) -> Self {
        Self { dimensions, symbols: 0, results: picked.into_iter().map(Expr::Variable).collect() }
    }

    pub fn identity(dimensions: usize) -> Self {
        Self::of_dimensions(dimensions, 0..dimensions)
    }

    /// The dimension of each result, if they are all dimensions and none comes twice.
    pub fn projection(&self) -> Option<Vec<usize>> {
        let picked: Vec<_> = self.results.iter().map(Expr::as_variable).collect::<Option<_>>()?;
        (0..picked.len()).all(|at| !picked[..at].contains(&picked[at])).then_some(picked)
    }
}

impl IntegerSet {
    pub fn contains(&self, variables: &[i64]) -> bool {
        self.constraints.iter().all(|(expr, is_zero)| match expr.evaluate(variables) {
            0 => true,
            value => value > 0 && !is_zero,
        })
    }
}

fn variables(dimensions: usize, symbols: usize) -> String {
    let names = |letter, count| commas((0..count).map(move |it| format!("{letter}{it}")));
    let symbols = if symbols == 0 { String::new() } else { format!("[{}]", names('s', symbols)) };
    format!("({}){symbols}", names('d', dimensions))
}

impl fmt::Display for AffineMap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let results = commas(self.results.iter().map(|it| it.text(self.dimensions)));
        write!(out, "affine_map<{} -> ({results})>", variables(self.dimensions, self.symbols))
    }
}

impl fmt::Display for IntegerSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |(expr, is_zero): &(Expr, bool)| {
            format!("{} {} 0", expr.text(self.dimensions), if *is_zero { "==" } else { ">=" })
        };
        let constraints = commas(self.constraints.iter().map(text));
        write!(out, "affine_set<{} : ({constraints})>", variables(self.dimensions, self.symbols))
    }
}
