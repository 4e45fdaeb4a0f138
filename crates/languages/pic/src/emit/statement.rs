//! Statements. Control flow becomes blocks, since a `return` may stand anywhere.

use super::expression::{Number, Value};
use super::writer::NUMBER;
use super::{Emitter, MAIN};
use crate::error::{Position, Result};
use crate::limits::Limit;
use crate::number::Operator;
use crate::syntax::{Expression, Loop, Statement, StatementKind};

impl<'a> Emitter<'a> {
    pub(super) fn block(&mut self, statements: &'a [Statement<'a>]) -> Result<()> {
        self.scoped(|this| statements.iter().try_for_each(|statement| this.statement(statement)))
    }

    fn statement(&mut self, statement: &'a Statement<'a>) -> Result<()> {
        self.out.at = statement.at;
        match &statement.kind {
            StatementKind::Bind(ty, name, expression) => {
                let value = match ty {
                    Some(ty) => self.typed(expression, *ty, &format!("'{}'", name.text))?,
                    None => self.expression(expression)?,
                };
                self.bind(*name, value)
            }
            StatementKind::Call(name, arguments) => self.call(*name, arguments).map(drop),
            StatementKind::Return(value) => self.leave(statement.at, value.as_ref()),
            StatementKind::If(arms, otherwise) => self.conditional(arms, otherwise),
            StatementKind::For(counted) => self.counted_loop(counted),
        }
    }

    fn leave(&mut self, at: Position, value: Option<&Expression<'a>>) -> Result<()> {
        let name = self.name;
        match (value, self.result) {
            (Some(value), Some(ty)) => {
                let value = self.typed(value, ty, &format!("the value that '{name}' returns"))?;
                let value = self.materialized(&value);
                self.out.leave(Some(&value));
            }
            (Some(value), None) => {
                let example = if name == MAIN { "int64" } else { "TYPE" };
                return Err(value
                    .at
                    .error(format!("'{name}' cannot return a value: it has no '-> {example}'")));
            }
            (None, Some(ty)) if !self.is_loose => return Err(at.error(format!("'{name}' must return {ty}"))),
            (None, _) => self.return_nothing(),
        }
        Ok(())
    }

    pub(super) fn return_nothing(&mut self) {
        let status = self.is_loose.then(|| self.out.number(0.0, NUMBER));
        self.out.leave(status.as_ref());
    }

    fn conditional(
        &mut self,
        arms: &'a [(Expression<'a>, Vec<Statement<'a>>)],
        otherwise: &'a [Statement<'a>],
    ) -> Result<()> {
        self.is_pure = false;
        let after = self.out.label();
        for (condition, body) in arms {
            let condition = self.number(condition, "a condition")?;
            let condition = self.compare(Operator::NotEqual, &condition, &Number::Constant(0.0));
            let (then, next) = (self.out.label(), self.out.label());
            self.out.branch(&condition, then, next);
            self.out.start(then, None);
            self.block(body)?;
            self.out.jump(after, None);
            self.out.start(next, None);
        }
        self.block(otherwise)?;
        self.out.jump(after, None);
        self.out.start(after, None);
        Ok(())
    }

    fn counted_loop(&mut self, counted: &'a Loop<'a>) -> Result<()> {
        self.is_pure = false;
        let start = self.limited(&counted.start, Limit::LoopBound, "the bound of a loop")?;
        let end = self.limited(&counted.end, Limit::LoopBound, "the bound of a loop")?;
        let step = match &counted.step {
            Some(step) => self.limited(step, Limit::LoopStep, "the step of a loop")?,
            None => Number::Constant(1.0),
        };
        let [test, body, after] = [(); 3].map(|()| self.out.label());
        let (start, counter) = (self.operand(&start, NUMBER), self.out.fresh(NUMBER));
        self.out.jump(test, Some(&start));
        self.out.start(test, Some(&counter));
        let counter = Number::Computed(counter);
        let goes_on = self.compare(Operator::Less, &counter, &end);
        self.out.branch(&goes_on, body, after);

        self.out.start(body, None);
        self.scoped(|this| {
            this.bind(counted.counter, Value::Number(counter.clone()))?;
            this.block(&counted.body)
        })?;
        let next = self.binary(Operator::Add, &counter, &step);
        let next = self.operand(&next, NUMBER);
        self.out.jump(test, Some(&next));
        self.out.start(after, None);
        Ok(())
    }
}
