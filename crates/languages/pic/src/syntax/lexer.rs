//! Splits a source text into tokens.

use std::fmt;

use crate::error::{Position, Result};

const KEYWORDS: [&str; 5] = ["def", "return", "if", "else", "for"];

/// Messages and the emitted text repeat names.
const MAX_NAME_BYTES: usize = 1024;

/// Each comes before those that it starts with.
const PUNCTUATION: [&str; 21] = [
    "->", "..", "==", "!=", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "(", ")", "[", "]", "{", "}", ",",
    ":",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'s> {
    Name(&'s str),
    Number(f64),
    String(String),
    /// A keyword or punctuation.
    Fixed(&'static str),
    End,
}

struct Lexer<'s> {
    rest: &'s str,
    at: Position,
}

/// The last is [`Token::End`], just after the one before it.
pub fn tokens(source: &str) -> Result<Vec<(Token<'_>, Position)>> {
    let mut lexer = Lexer { rest: source, at: Position { line: 1, column: 1 } };
    let mut tokens = Vec::new();
    loop {
        let end_of_last = lexer.at;
        lexer.skip_blanks();
        let at = lexer.at;
        match lexer.token()? {
            Token::End => break tokens.push((Token::End, end_of_last)),
            token => tokens.push((token, at)),
        }
    }
    Ok(tokens)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'s> Lexer<'s> {
    fn take(&mut self, bytes: usize) -> &'s str {
        let (taken, rest) = self.rest.split_at(bytes);
        for c in taken.chars() {
            let Position { line, column } = self.at;
            self.at = if c == '\n' {
                Position { line: line + 1, column: 1 }
            } else {
                Position { line, column: column + 1 }
            };
        }
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'s str {
        self.take(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()))
    }

    fn next_char(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| _ = self.take(c.len_utf8()))
    }

    fn skip_blanks(&mut self) {
        self.take_while(char::is_whitespace);
        while self.rest.starts_with('#') {
            self.take_while(|c| c != '\n');
            self.take_while(char::is_whitespace);
        }
    }

    fn token(&mut self) -> Result<Token<'s>> {
        match self.rest.chars().next() {
            None => Ok(Token::End),
            Some('"') => self.string(),
            Some('0'..='9') => self.number(),
            Some(c) if is_in_name(c) => {
                let (at, name) = (self.at, self.take_while(is_in_name));
                if name.len() > MAX_NAME_BYTES {
                    return Err(at.error(format!(
                        "this name is longer than the limit of {MAX_NAME_BYTES} characters"
                    )));
                }
                Ok(KEYWORDS.into_iter().find(|&it| it == name).map_or(Token::Name(name), Token::Fixed))
            }
            Some(c) => {
                let found = PUNCTUATION.into_iter().find(|it| self.rest.starts_with(it));
                let text = found.ok_or_else(|| self.at.error(format!("unexpected character {c:?}")))?;
                self.take(text.len());
                Ok(Token::Fixed(text))
            }
        }
    }

    fn number(&mut self) -> Result<Token<'s>> {
        let (start, at) = (self.rest, self.at);
        self.take_while(|c| c.is_ascii_digit());
        if let [b'.', b'0'..=b'9', ..] = self.rest.as_bytes() {
            self.take(1);
            self.take_while(|c| c.is_ascii_digit());
        }
        if self.rest.starts_with(|c| is_in_name(c) || c == '.') && !self.rest.starts_with("..") {
            return Err(at.error("invalid number: write digits with an optional fraction, as in 12 or 0.5"));
        }
        let number = start[..start.len() - self.rest.len()].parse().ok().filter(|it: &f64| it.is_finite());
        number.map(Token::Number).ok_or_else(|| at.error("this number is too large"))
    }

    fn string(&mut self) -> Result<Token<'s>> {
        let unterminated = self.at.error("unterminated string");
        self.take(1);
        let mut text = String::new();
        loop {
            let at = self.at;
            text.push(match self.next_char() {
                None | Some('\n') => return Err(unterminated),
                Some('"') => return Ok(Token::String(text)),
                Some('\\') => match self.next_char() {
                    None | Some('\n') => return Err(unterminated),
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    Some(c @ ('\\' | '\'' | '"')) => c,
                    Some(c) => {
                        return Err(at.error(format!("unknown escape '\\{c}'; write a backslash as \\\\")));
                    }
                },
                Some(c) => c,
            });
        }
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(text) | Self::Fixed(text) => write!(f, "'{text}'"),
            Self::Number(_) => f.write_str("a number"),
            Self::String(_) => f.write_str("a string"),
            Self::End => f.write_str("the end of the file"),
        }
    }
}
