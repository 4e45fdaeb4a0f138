//! A recursive-descent parser. The names of types and `step` are keywords only where no name could stand.

use super::lexer::{Token, tokens};
use super::*;
use crate::error::{Error, Result};

/// How deep blocks, calls and parentheses may be inside each other.
const MAX_NESTING: usize = 200;

/// From the loosest to the tightest.
const OPERATORS: [&[(&str, Operator)]; 3] = [
    &[
        ("==", Operator::Equal),
        ("!=", Operator::NotEqual),
        ("<", Operator::Less),
        ("<=", Operator::LessOrEqual),
        (">", Operator::Greater),
        (">=", Operator::GreaterOrEqual),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide)],
];

struct Parser<'s> {
    tokens: Vec<(Token<'s>, Position)>,
    next: usize,
    depth: usize,
    /// Whether the function that is being read has a result.
    has_result: bool,
}

pub fn parse(source: &str) -> Result<File<'_>> {
    let mut parser = Parser { tokens: tokens(source)?, next: 0, depth: 0, has_result: false };
    let mut file = File { functions: Vec::new(), loose: Vec::new() };
    while *parser.peek(0) != Token::End {
        if parser.accept("def") {
            file.functions.push(parser.function()?);
        } else {
            file.loose.push(parser.statement()?);
        }
    }
    Ok(file)
}

fn type_named(name: Name<'_>) -> Result<Type> {
    match name.text {
        "image" => Ok(Type::Image),
        "string" => Ok(Type::String),
        "int64" => Ok(Type::Int64),
        "float64" | "f64" => Ok(Type::Float64),
        other => {
            Err(name.at.error(format!("unknown type '{other}'; expected image, string, int64 or float64")))
        }
    }
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> &Token<'s> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn at(&self) -> Position {
        self.tokens[self.next].1
    }

    fn expected(&self, what: &str) -> Error {
        self.at().error(format!("expected {what}, and found {}", self.peek(0)))
    }

    fn accept(&mut self, text: &str) -> bool {
        let found = matches!(self.peek(0), Token::Fixed(it) | Token::Name(it) if *it == text);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("'{text}'"))) }
    }

    fn name(&mut self, what: &str) -> Result<Name<'s>> {
        let &Token::Name(text) = self.peek(0) else { return Err(self.expected(what)) };
        let at = self.at();
        self.next += 1;
        Ok(Name { text, at })
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.at().error(format!("this is nested deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn list<T>(&mut self, [open, close]: [&str; 2], item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.accept(close) {
            items.push(item(self)?);
            if !self.accept(",") && !matches!(self.peek(0), Token::Fixed(it) if *it == close) {
                return Err(self.expected(&format!("',' or '{close}'")));
            }
        }
        Ok(items)
    }

    fn function(&mut self) -> Result<Function<'s>> {
        let name = self.name("the name of a function")?;
        let parameters = self.list(["(", ")"], |parser| {
            let first = parser.name("a parameter")?;
            if parser.accept(":") {
                return Ok((type_named(parser.name("a type")?)?, first));
            }
            let name = parser.name("a parameter with its type, as in 'image m' or 'm: image'")?;
            Ok((type_named(first)?, name))
        })?;
        let result = if self.accept("->") { Some(type_named(self.name("a type")?)?) } else { None };
        self.has_result = result.is_some();
        let body = self.block()?;
        self.has_result = false;
        Ok(Function { name, parameters, result, body })
    }

    fn block(&mut self) -> Result<Vec<Statement<'s>>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.accept("}") {
            if *self.peek(0) == Token::End {
                return Err(self.expected("'}'"));
            }
            statements.push(self.nested(Self::statement)?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Statement<'s>> {
        let at = self.at();
        let kind = if self.accept("return") {
            // In a function with no result, what stands on a later line is the next statement.
            let ends =
                matches!(self.peek(0), Token::End | Token::Fixed("}" | "def" | "if" | "for" | "return"));
            let is_bare = ends || !self.has_result && self.at().line > at.line;
            StatementKind::Return(if is_bare { None } else { Some(self.expression()?) })
        } else if self.accept("if") {
            self.conditional()?
        } else if self.accept("for") {
            StatementKind::For(Box::new(self.counted_loop()?))
        } else {
            self.binding_or_call()?
        };
        Ok(Statement { at, kind })
    }

    fn binding_or_call(&mut self) -> Result<StatementKind<'s>> {
        let first = self.name("a statement")?;
        let (ty, name) = match (self.peek(0), self.peek(1)) {
            (Token::Fixed("("), _) => return Ok(StatementKind::Call(first, self.arguments()?)),
            (Token::Name(_), _) if first.text == "kernel" => (Some(Type::Kernel), self.name("a name")?),
            (Token::Name(_), Token::Fixed("=")) => (Some(type_named(first)?), self.name("a name")?),
            (Token::Name(_), _) if type_named(first).is_ok() => (None, self.name("a name")?),
            _ => (None, first),
        };
        self.expect("=")?;
        Ok(StatementKind::Bind(ty, name, self.expression()?))
    }

    fn conditional(&mut self) -> Result<StatementKind<'s>> {
        let mut arms = Vec::new();
        loop {
            self.expect("(")?;
            let condition = self.expression()?;
            self.expect(")")?;
            arms.push((condition, self.block()?));
            if !self.accept("else") {
                return Ok(StatementKind::If(arms, Vec::new()));
            }
            if !self.accept("if") {
                return Ok(StatementKind::If(arms, self.block()?));
            }
        }
    }

    fn counted_loop(&mut self) -> Result<Loop<'s>> {
        self.expect("(")?;
        let counter = self.name("the name of a counter")?;
        self.expect("=")?;
        let start = self.expression()?;
        self.expect("..")?;
        let end = self.expression()?;
        let step = if self.accept("step") { Some(self.expression()?) } else { None };
        self.expect(")")?;
        Ok(Loop { counter, start, end, step, body: self.block()? })
    }

    fn arguments(&mut self) -> Result<Vec<Expression<'s>>> {
        self.list(["(", ")"], Self::expression)
    }

    fn expression(&mut self) -> Result<Expression<'s>> {
        self.chain(0)
    }

    fn chain(&mut self, level: usize) -> Result<Expression<'s>> {
        let Some(operators) = OPERATORS.get(level) else { return self.nested(Self::atom) };
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(text, _)| self.accept(text)) {
            rest.push((operator, self.chain(level + 1)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expression { at: first.at, kind: ExpressionKind::Chain(Box::new(first), rest) })
    }

    fn atom(&mut self) -> Result<Expression<'s>> {
        let at = self.at();
        let kind = match (self.peek(0).clone(), self.peek(1)) {
            (Token::Number(_), _) | (Token::Fixed("-"), Token::Number(_)) => {
                ExpressionKind::Number(self.number()?)
            }
            (Token::Name(_), Token::Fixed("(")) => {
                ExpressionKind::Call(self.name("a name")?, self.arguments()?)
            }
            (Token::Name(_), _) => ExpressionKind::Variable(self.name("a name")?.text),
            (Token::Fixed("["), _) => ExpressionKind::Kernel(self.kernel()?),
            (Token::String(text), _) => {
                self.next += 1;
                ExpressionKind::String(text)
            }
            (Token::Fixed("-"), _) => {
                self.next += 1;
                ExpressionKind::Negate(Box::new(self.nested(Self::atom)?))
            }
            (Token::Fixed("("), _) => {
                self.next += 1;
                let inner = self.expression()?;
                self.expect(")")?;
                inner.kind
            }
            _ => return Err(self.expected("a value")),
        };
        Ok(Expression { at, kind })
    }

    fn number(&mut self) -> Result<f64> {
        let sign = if self.accept("-") { -1.0 } else { 1.0 };
        let &Token::Number(number) = self.peek(0) else { return Err(self.expected("a literal number")) };
        self.next += 1;
        Ok(sign * number)
    }

    fn kernel(&mut self) -> Result<Vec<Vec<f64>>> {
        let at = self.at();
        let rows =
            self.list(["[", "]"], |parser| Ok((parser.at(), parser.list(["[", "]"], Self::number)?)))?;
        let Some(columns) = rows.first().map(|(_, row)| row.len()).filter(|&columns| columns > 0) else {
            return Err(at.error("a kernel cannot be empty"));
        };
        if let Some((at, row)) = rows.iter().find(|(_, row)| row.len() != columns) {
            return Err(at.error(format!(
                "ragged kernel: this row has length {}, and the first {columns}",
                row.len()
            )));
        }
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }
}
