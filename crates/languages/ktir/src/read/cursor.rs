//! What KTIR adds to the scanner of MLIR text: its names and numbers, and an error for each thing that is missing.

use std::ops::{Deref, DerefMut};

use coralnpu_tokens::{Scanner, is_name_byte};

use crate::{Error, Position, Result, limits};

#[derive(Clone, Copy)]
pub struct Cursor<'a>(Scanner<'a>);

impl<'a> Deref for Cursor<'a> {
    type Target = Scanner<'a>;

    fn deref(&self) -> &Scanner<'a> {
        &self.0
    }
}

impl DerefMut for Cursor<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(Scanner::new(text.trim_start_matches('\u{feff}')))
    }

    pub fn position(&self) -> Position {
        let (line, column) = self.line_and_column();
        Position { line, column }
    }

    /// The text from `start` to here, less the comments and blank lines that end it.
    pub fn bytes_since(&self, start: Self) -> usize {
        self.taken_since(start.offset()).len()
    }

    /// Takes all the bytes that `fit`.
    fn take(&mut self, fit: impl Fn(u8) -> bool) -> &'a str {
        let length = self.span(0, fit);
        self.advance(length)
    }

    pub fn expected(&self, what: &str) -> Error {
        let length = match self.next_char() {
            None => return self.position().invalid(format!("expected {what}, and the text ends")),
            Some('%' | '#' | '@' | '!' | '^' | '_' | '0'..='9' | 'a'..='z' | 'A'..='Z') => {
                self.span(1, is_name_byte)
            }
            Some(other) => other.len_utf8(),
        };
        let found = String::from_utf8_lossy(&self.rest()[..length.min(40)]);
        self.position().invalid(format!("expected {what}, and found '{}'", found.escape_debug()))
    }

    pub fn expect(&mut self, sign: &str) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("'{sign}'"))) }
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("'{word}'"))) }
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        match self.rest().first() {
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_') => Ok(self.take(is_name_byte)),
            _ => Err(self.expected(what)),
        }
    }

    /// A name after its `sigil`, which is left out.
    pub fn name(&mut self, sigil: &str, what: &str) -> Result<&'a str> {
        let mut length = if self.sees(sigil) { self.span(1, is_name_byte) } else { 0 };
        // MLIR calls the constant -1 `%c-1`.
        if length == 2 && matches!(self.rest(), [b'%', b'c', b'-', b'0'..=b'9', ..]) {
            length = self.span(length + 1, is_name_byte);
        }
        self.position().require(length <= 1 + limits::NAME_BYTES, || {
            format!("the name is longer than the limit of {} characters", limits::NAME_BYTES)
        })?;
        if length > 1 { Ok(&self.advance(length)[1..]) } else { Err(self.expected(what)) }
    }

    /// Decimal digits alone, so that it stops at the `x` of a shape.
    pub fn count(&mut self) -> Result<usize> {
        if !self.sees_digit() {
            return Err(self.expected("a number"));
        }
        let position = self.position();
        let count = self.take(|byte| byte.is_ascii_digit()).parse::<i64>();
        count.map(|count| count as usize).map_err(|_| position.invalid("the number is too large"))
    }

    pub fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        Ok(sign * self.count()? as i64)
    }

    /// A number of any form, or a word such as `true`.
    pub fn literal(&mut self) -> Result<&'a str> {
        match self.span(0, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-')) {
            0 => Err(self.expected("a number")),
            length => Ok(self.advance(length)),
        }
    }

    /// What is between the quotes, with its escapes.
    pub fn string(&mut self) -> Result<&'a str> {
        if !self.sees("\"") {
            return Err(self.expected("a string"));
        }
        let length = self.string_length().map_err(|_| self.position().invalid("the string does not end"))?;
        Ok(&self.advance(length)[1..length - 1])
    }

    /// Skips to the `close` that ends the brackets it is in, and past it.
    pub fn skip_to(&mut self, close: &str) -> Result<()> {
        if self.skip_past(close) {
            return Ok(());
        }
        if self.sees("\"") {
            self.string()?;
        }
        Err(self.expected(&format!("'{close}'")))
    }
}
