//! MLIR text as a tree of brackets. That is all that can be parsed without knowing each operation's syntax.

use crate::scanner::line_before;
use crate::tokens::{Token, Tokens};

const MAX_DEPTH: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub struct SyntaxError {
    line: usize,
    column: usize,
    cause: String,
}

/// A token, or all that is between two brackets.
#[derive(Debug)]
pub struct Tree<'a> {
    /// With the brackets.
    pub text: &'a str,
    pub start: usize,
    /// Empty for angle brackets, which hold no operations and may hold millions of numbers.
    pub children: Vec<Tree<'a>>,
}

impl SyntaxError {
    pub fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let (line, before) = line_before(text, offset);
        Self { line, column: before.chars().count() + 1, cause: cause.into() }
    }
}

pub fn parse(text: &str) -> Result<Vec<Tree<'_>>, SyntaxError> {
    let mut open: Vec<(Token<'_>, Vec<Tree<'_>>)> = Vec::new();
    let (mut trees, mut angles) = (Vec::new(), 0);
    for token in Tokens::new(text) {
        let error = |cause: String| Err(SyntaxError::at(text, token.start, cause));
        let inside = open.last().map_or("", |(bracket, _)| bracket.text);
        let (start, children) = match (inside, token.text) {
            (_, "(" | "[" | "{" | "<") if !text[token.start..].starts_with("<=") => {
                if open.len() == MAX_DEPTH {
                    return error(format!("brackets nest past the limit of {MAX_DEPTH}"));
                }
                angles += usize::from(token.text == "<");
                open.push((token, std::mem::take(&mut trees)));
                continue;
            }
            ("(", ")") | ("[", "]") | ("{", "}") | ("<", ">") => {
                let (bracket, siblings) = open.pop().expect("a bracket is open");
                angles -= usize::from(bracket.text == "<");
                (bracket.start, std::mem::replace(&mut trees, siblings))
            }
            (_, ")" | "]" | "}") => return error(format!("this '{}' closes nothing", token.text)),
            (_, string) if string.starts_with('"') && !string[1..].ends_with('"') => {
                return error("this string is not closed".into());
            }
            _ => (token.start, Vec::new()),
        };
        if angles == 0 {
            trees.push(Tree { text: &text[start..token.end()], start, children });
        }
    }
    match open.last() {
        Some((it, _)) => Err(SyntaxError::at(text, it.start, format!("this '{}' is not closed", it.text))),
        None => Ok(trees),
    }
}
