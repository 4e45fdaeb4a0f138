//! Finds the parameters that the size or the weights of a window depend on.

use std::collections::{HashMap, HashSet};

use super::{Functions, builtins};
use crate::syntax::{Expression, ExpressionKind, Name, Statement, StatementKind};

/// The names of a function and of one of its variables.
pub type Variable<'a> = (&'a str, &'a str);

/// What a value goes into.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Sink<'a> {
    Window,
    Variable(Variable<'a>),
    Other,
}

struct Flows<'a> {
    functions: &'a Functions<'a>,
    function: &'a str,
    sources: HashMap<Sink<'a>, Vec<Variable<'a>>>,
}

/// The variables that reach a window's parameter, through arithmetic, bindings and calls.
pub fn window_variables<'a>(functions: &'a Functions<'a>) -> HashSet<Variable<'a>> {
    let mut flows = Flows { functions, function: "", sources: HashMap::new() };
    for (name, function) in functions {
        flows.function = name;
        flows.block(&function.body);
    }
    let (mut found, mut open) = (HashSet::new(), vec![Sink::Window]);
    while let Some(sink) = open.pop() {
        let sources = flows.sources.remove(&sink).unwrap_or_default();
        open.extend(sources.into_iter().filter(|&it| found.insert(it)).map(Sink::Variable));
    }
    found
}

impl<'a> Flows<'a> {
    fn block(&mut self, statements: &[Statement<'a>]) {
        for statement in statements {
            match &statement.kind {
                StatementKind::Bind(_, name, value) => {
                    self.expression(value, Sink::Variable((self.function, name.text)));
                }
                StatementKind::Call(name, arguments) => self.call(*name, arguments, Sink::Other),
                StatementKind::Return(value) => value.iter().for_each(|it| self.expression(it, Sink::Other)),
                StatementKind::If(arms, otherwise) => {
                    for (condition, body) in arms {
                        self.expression(condition, Sink::Other);
                        self.block(body);
                    }
                    self.block(otherwise);
                }
                StatementKind::For(counted) => {
                    let bounds = [&counted.start, &counted.end].into_iter().chain(&counted.step);
                    bounds.for_each(|it| self.expression(it, Sink::Other));
                    self.block(&counted.body);
                }
            }
        }
    }

    fn expression(&mut self, expression: &Expression<'a>, sink: Sink<'a>) {
        match &expression.kind {
            ExpressionKind::Variable(name) if sink != Sink::Other => {
                self.sources.entry(sink).or_default().push((self.function, name));
            }
            ExpressionKind::Call(name, arguments) => self.call(*name, arguments, sink),
            ExpressionKind::Negate(operand) => self.expression(operand, sink),
            ExpressionKind::Chain(first, rest) => {
                self.expression(first, sink);
                rest.iter().for_each(|(_, operand)| self.expression(operand, sink));
            }
            _ => {}
        }
    }

    fn call(&mut self, name: Name<'a>, arguments: &[Expression<'a>], result: Sink<'a>) {
        for (index, argument) in arguments.iter().enumerate() {
            let sink = match self.functions.get(name.text).and_then(|it| it.parameters.get(index)) {
                Some((_, parameter)) => Sink::Variable((name.text, parameter.text)),
                None if builtins::shapes_window(name.text, index) => Sink::Window,
                None if builtins::is_math(name.text) => result,
                None => Sink::Other,
            };
            self.expression(argument, sink);
        }
    }
}
