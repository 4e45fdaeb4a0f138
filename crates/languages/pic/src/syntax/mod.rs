//! The syntax tree, and the lexer and parser that make it.

mod lexer;
mod parser;

use std::fmt;

pub use parser::parse;

use crate::Position;
use crate::number::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Image,
    String,
    Int64,
    Float64,
    Kernel,
}

#[derive(Clone, Copy)]
pub struct Name<'s> {
    pub text: &'s str,
    pub at: Position,
}

pub struct File<'s> {
    pub functions: Vec<Function<'s>>,
    /// The statements outside any function.
    pub loose: Vec<Statement<'s>>,
}

pub struct Function<'s> {
    pub name: Name<'s>,
    pub parameters: Vec<(Type, Name<'s>)>,
    pub result: Option<Type>,
    pub body: Vec<Statement<'s>>,
}

pub struct Statement<'s> {
    pub at: Position,
    pub kind: StatementKind<'s>,
}

pub enum StatementKind<'s> {
    Bind(Option<Type>, Name<'s>, Expression<'s>),
    Call(Name<'s>, Vec<Expression<'s>>),
    Return(Option<Expression<'s>>),
    /// Each `if` and `else if`, then the `else`.
    If(Vec<(Expression<'s>, Vec<Statement<'s>>)>, Vec<Statement<'s>>),
    For(Box<Loop<'s>>),
}

pub struct Loop<'s> {
    pub counter: Name<'s>,
    pub start: Expression<'s>,
    pub end: Expression<'s>,
    pub step: Option<Expression<'s>>,
    pub body: Vec<Statement<'s>>,
}

pub struct Expression<'s> {
    pub at: Position,
    pub kind: ExpressionKind<'s>,
}

pub enum ExpressionKind<'s> {
    Number(f64),
    String(String),
    Kernel(Vec<Vec<f64>>),
    Variable(&'s str),
    Call(Name<'s>, Vec<Expression<'s>>),
    Negate(Box<Expression<'s>>),
    /// Operators of one precedence, from the left. It is a list so that a long sum is not a deep tree.
    Chain(Box<Expression<'s>>, Vec<(Operator, Expression<'s>)>),
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Image => "an image",
            Self::String => "a string",
            Self::Int64 | Self::Float64 => "a number",
            Self::Kernel => "a kernel",
        })
    }
}
