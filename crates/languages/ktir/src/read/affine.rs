//! Affine maps, sets and subscripts.

use super::Reader;
use crate::ir::{AffineMap, Expr, IntegerSet, Operator, ValueId};
use crate::{Result, limits};

/// What the names in an expression stand for: the declared ones, then the values that it captures.
#[derive(Default)]
pub(super) struct Variables<'a> {
    pub declared: Vec<&'a str>,
    /// `None` in a map or a set, whose names have no `%`.
    pub captured: Option<Vec<ValueId>>,
    operators: usize,
}

impl<'a> Variables<'a> {
    pub fn capturing(declared: Vec<&'a str>) -> Self {
        Self { declared, captured: Some(Vec::new()), operators: 0 }
    }
}

impl<'a> Reader<'a> {
    /// `<(d0, d1)[s0]`. Gives the names, and how many are dimensions.
    fn variables(&mut self) -> Result<(Variables<'a>, usize)> {
        let position = self.position();
        self.expect("<")?;
        let mut declared = self.list("()", |r| r.word("a dimension"))?;
        let dimensions = declared.len();
        if self.sees("[") {
            declared.extend(self.list("[]", |r| r.word("a symbol"))?);
        }
        position
            .require(declared.len() <= 4 * limits::RANK, || "there are too many dimensions and symbols")?;
        if let Some(at) = (0..declared.len()).find(|&at| declared[..at].contains(&declared[at])) {
            return Err(position.invalid(format!("{} is declared twice", declared[at])));
        }
        Ok((Variables { declared, ..Variables::default() }, dimensions))
    }

    pub(super) fn affine_map(&mut self) -> Result<AffineMap> {
        let (mut variables, dimensions) = self.variables()?;
        self.expect("->")?;
        let results = self.list("()", |r| r.expression(&mut variables))?.into();
        self.expect(">").map(|()| AffineMap {
            dimensions,
            symbols: variables.declared.len() - dimensions,
            results,
        })
    }

    pub(super) fn affine_set(&mut self) -> Result<IntegerSet> {
        let (mut variables, dimensions) = self.variables()?;
        self.expect(":")?;
        let constraint = |r: &mut Self| {
            let left = r.expression(&mut variables)?;
            let relation = [">=", "<=", "=="].into_iter().find(|sign| r.eat(sign));
            let relation = relation.ok_or_else(|| r.expected("'>=', '<=' or '=='"))?;
            let difference = match r.expression(&mut variables)? {
                Expr::Constant(0) => left,
                right => Expr::binary(Operator::Add, left, right.negated()),
            };
            Ok((if relation == "<=" { difference.negated() } else { difference }, relation == "=="))
        };
        let constraints = self.list("()", constraint)?.into();
        let symbols = variables.declared.len() - dimensions;
        self.expect(">").map(|()| IntegerSet { dimensions, symbols, constraints })
    }

    pub(super) fn expression(&mut self, variables: &mut Variables<'a>) -> Result<Expr> {
        variables.operators = 0;
        self.sum(variables)
    }

    fn count_operator(&self, variables: &mut Variables) -> Result<()> {
        variables.operators += 1;
        self.position().require(variables.operators <= limits::AFFINE_OPERATORS, || {
            format!("the expression has more operators than the limit of {}", limits::AFFINE_OPERATORS)
        })
    }

    fn sum(&mut self, variables: &mut Variables<'a>) -> Result<Expr> {
        let mut sum = self.product(variables)?;
        while let Some(sign) = ["+", "-"].into_iter().find(|sign| self.eat(sign)) {
            self.count_operator(variables)?;
            let term = self.product(variables)?;
            sum = Expr::binary(Operator::Add, sum, if sign == "-" { term.negated() } else { term });
        }
        Ok(sum)
    }

    fn product(&mut self, variables: &mut Variables<'a>) -> Result<Expr> {
        use Operator::*;
        let mut product = self.factor(variables)?;
        loop {
            let words = [("floordiv", FloorDivide), ("ceildiv", CeilDivide), ("mod", Modulo)];
            let division =
                words.into_iter().find(|(word, _)| self.eat_word(word)).map(|(_, operator)| operator);
            let Some(operator) = division.or_else(|| self.eat("*").then_some(Multiply)) else {
                return Ok(product);
            };
            self.count_operator(variables)?;
            let (position, factor) = (self.position(), self.factor(variables)?);
            position.require(
                operator == Multiply || matches!(factor, Expr::Constant(1..)),
                || "the divisor in an affine expression must be a positive constant",
            )?;
            product = Expr::binary(operator, product, factor);
        }
    }

    fn factor(&mut self, variables: &mut Variables<'a>) -> Result<Expr> {
        if self.eat("-") {
            self.count_operator(variables)?;
            return self.nested(|r| r.factor(variables)).map(Expr::negated);
        }
        if self.eat("(") || self.eat_word("symbol") && self.eat("(") {
            let inner = self.nested(|r| r.sum(variables))?;
            return self.expect(")").map(|()| inner);
        }
        if self.sees_digit() {
            return self.integer().map(Expr::Constant);
        }
        let start = self.cursor;
        let what = "a number or a variable";
        let name = if variables.captured.is_some() { self.name("%", what)? } else { self.word(what)? };
        if let Some(index) = variables.declared.iter().position(|other| *other == name) {
            return Ok(Expr::Variable(index));
        }
        let Some(captured) = &mut variables.captured else {
            return Err(start.position().invalid(format!("{name} is not declared")));
        };
        self.cursor = start;
        let value = self.index_operand()?;
        let index = captured.iter().position(|&other| other == value).unwrap_or(captured.len());
        captured.extend((index == captured.len()).then_some(value));
        start.position().require(index < 3 * limits::RANK, || "the subscripts use too many values")?;
        Ok(Expr::Variable(variables.declared.len() + index))
    }
}
