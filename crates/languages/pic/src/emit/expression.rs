//! Expressions. Constants are computed here, and are written only where an op uses them.

use std::rc::Rc;

use coralnpu_mlir_text::syntax::quoted;

use super::writer::{NUMBER, SIZE, STRING, Ssa};
use super::{Emitter, mlir_type};
use crate::error::{Position, Result};
use crate::limits::Limit;
use crate::number::{ARITHMETIC, COMPARISONS, Operator};
use crate::syntax::{Expression, ExpressionKind, Name, Type};

/// A constant is written at each use, so a short program could otherwise unfold into gigabytes.
const MAX_REPEATED: usize = 1 << 22;

#[derive(Clone)]
pub enum Value {
    Number(Number),
    ConstantString(Rc<str>),
    String(Ssa),
    Kernel(Rc<[Vec<f64>]>),
    Image(Image),
}

#[derive(Clone)]
pub enum Number {
    Constant(f64),
    Computed(Ssa),
}

/// The size is a value of its own, so that checking it does not need the pixels.
#[derive(Clone)]
pub struct Image {
    pub pixels: Ssa,
    pub size: Ssa,
}

impl Value {
    pub fn ty(&self) -> Type {
        match self {
            Self::Number(_) => Type::Float64,
            Self::ConstantString(_) | Self::String(_) => Type::String,
            Self::Kernel(_) => Type::Kernel,
            Self::Image(_) => Type::Image,
        }
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn expression(&mut self, expression: &Expression<'a>) -> Result<Value> {
        let at = expression.at;
        Ok(match &expression.kind {
            ExpressionKind::Number(number) => Value::Number(Number::Constant(*number)),
            ExpressionKind::String(text) => Value::ConstantString(text.as_str().into()),
            ExpressionKind::Kernel(rows) => Value::Kernel(rows.as_slice().into()),
            ExpressionKind::Variable(name) => match self.variables.get(name) {
                Some((_, value)) => self.repeat(value, at)?,
                None => return Err(at.error(format!("unknown name '{name}'"))),
            },
            ExpressionKind::Call(name, arguments) => self
                .call(*name, arguments)?
                .ok_or_else(|| at.error(format!("'{}' returns no value", name.text)))?,
            ExpressionKind::Negate(operand) => {
                let operand = self.number(operand, "an operand")?;
                Value::Number(self.binary(Operator::Multiply, &Number::Constant(-1.0), &operand))
            }
            ExpressionKind::Chain(first, rest) => {
                let mut left = self.number(first, "an operand")?;
                for (operator, right) in rest {
                    let right = self.number(right, "an operand")?;
                    left = self.binary(*operator, &left, &right);
                }
                Value::Number(left)
            }
        })
    }

    fn repeat(&self, value: &Value, at: Position) -> Result<Value> {
        let size = match value {
            Value::ConstantString(text) => text.len(),
            Value::Kernel(rows) => rows.len() * rows[0].len(),
            _ => 0,
        };
        self.repeated.set(self.repeated.get() + size);
        if self.repeated.get() > MAX_REPEATED {
            let what = "the uses of named kernels and strings";
            return Err(at.error(format!("{what} pass the limit of {MAX_REPEATED} numbers and bytes in all")));
        }
        Ok(value.clone())
    }

    /// The value of an expression that must have a type. `what` names it in an error.
    pub(super) fn typed(&mut self, expression: &Expression<'a>, ty: Type, what: &str) -> Result<Value> {
        if ty == Type::Int64 {
            return self.limited(expression, Limit::Int64, what).map(Value::Number);
        }
        let value = self.expression(expression)?;
        if value.ty() != ty {
            return Err(expression
                .at
                .error(format!("wrong type: {what} must be {ty}, and is {}", value.ty())));
        }
        Ok(value)
    }

    pub(super) fn number(&mut self, expression: &Expression<'a>, what: &str) -> Result<Number> {
        let Value::Number(number) = self.typed(expression, Type::Float64, what)? else {
            unreachable!("it has that type")
        };
        Ok(number)
    }

    /// A number within a limit: a constant is checked now, and any other when the program runs.
    pub(super) fn limited(
        &mut self,
        expression: &Expression<'a>,
        limit: Limit,
        what: &str,
    ) -> Result<Number> {
        let number = self.number(expression, what)?;
        if let Number::Constant(number) = number {
            let is_literal = matches!(expression.kind, ExpressionKind::Number(_));
            let checked = if is_literal { limit.check_literal(number) } else { limit.check(number) };
            if checked.is_ok() || !self.is_copy {
                return checked.map(Number::Constant).map_err(|message| expression.at.error(message));
            }
        }
        self.out.at = expression.at;
        let (number, attribute) =
            (self.operand(&number, NUMBER), format!("limit = {}", quoted(&limit.name())));
        Ok(Number::Computed(self.out.value("pic.check", &[&number], &attribute, limit.result_type())))
    }

    pub(super) fn binary(&mut self, operator: Operator, a: &Number, b: &Number) -> Number {
        if let (Number::Constant(a), Number::Constant(b)) = (a, b) {
            return Number::Constant(operator.apply(*a, *b));
        }
        Number::Computed(match ARITHMETIC.into_iter().find(|&(it, _)| it == operator) {
            Some((_, name)) => {
                let (a, b) = (self.operand(a, NUMBER), self.operand(b, NUMBER));
                self.out.value(name, &[&a, &b], "", NUMBER)
            }
            None => {
                let holds = self.compare(operator, a, b);
                self.out.value("arith.uitofp", &[&holds], "", NUMBER)
            }
        })
    }

    /// A comparison, as an `i1`.
    pub(super) fn compare(&mut self, operator: Operator, a: &Number, b: &Number) -> Ssa {
        let predicate = 1 + COMPARISONS.iter().position(|&it| it == operator).expect("it is a comparison");
        let (a, b) = (self.operand(a, NUMBER), self.operand(b, NUMBER));
        self.out.value("arith.cmpf", &[&a, &b], &format!("predicate = {predicate}"), "i1")
    }

    /// `ty` is the type that a constant gets.
    pub(super) fn operand(&mut self, number: &Number, ty: &str) -> Ssa {
        match number {
            Number::Constant(number) => self.out.number(*number, ty),
            Number::Computed(value) => value.clone(),
        }
    }

    pub(super) fn materialized(&mut self, value: &Value) -> Ssa {
        match value {
            Value::Number(number) => self.operand(number, NUMBER),
            Value::ConstantString(text) => {
                self.out.value("pic.literal", &[], &format!("value = {}", quoted(text)), STRING)
            }
            Value::String(value) | Value::Image(Image { pixels: value, .. }) => value.clone(),
            Value::Kernel(rows) => self.out.kernel(rows),
        }
    }

    /// A value of which nothing is known but its type.
    pub(super) fn received(&mut self, value: Ssa, ty: Type) -> Value {
        match ty {
            Type::Image => Value::Image(Image {
                size: self.out.value("pic.size_of", &[&value], "", SIZE),
                pixels: value,
            }),
            Type::String => Value::String(value),
            _ => Value::Number(Number::Computed(value)),
        }
    }

    pub(super) fn call(&mut self, name: Name<'a>, arguments: &[Expression<'a>]) -> Result<Option<Value>> {
        let Some(&function) = self.functions.get(name.text) else { return self.builtin(name, arguments) };
        self.is_pure = false;
        require_count(name, arguments.len(), function.parameters.len())?;
        let mut values = Vec::new();
        for (index, (argument, &(ty, _))) in arguments.iter().zip(&function.parameters).enumerate() {
            values.push(self.typed(argument, ty, &argument_of(name, index))?);
        }
        let callee = self.instances.borrow_mut().choose(self.name, function, &values);
        let passed = values.iter().enumerate().filter(|&(index, _)| callee.constant(index).is_none());
        let operands: Vec<_> = passed.map(|(_, value)| self.materialized(value)).collect();
        self.out.at = name.at;
        let (operands, callee): (Vec<_>, _) =
            (operands.iter().collect(), format!("callee = @{}", callee.symbol));
        let result = self.out.op("func.call", &operands, &callee, function.result.map(mlir_type));
        Ok(result.zip(function.result).map(|(value, ty)| self.received(value, ty)))
    }
}

pub fn require_count(function: Name<'_>, given: usize, wanted: usize) -> Result<()> {
    if given == wanted {
        return Ok(());
    }
    let (name, plural) = (function.text, if wanted == 1 { "" } else { "s" });
    Err(function.at.error(format!("'{name}' takes {wanted} argument{plural}, and is given {given}")))
}

pub fn argument_of(function: Name<'_>, index: usize) -> String {
    format!("argument {} of '{}'", index + 1, function.text)
}
