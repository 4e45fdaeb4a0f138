//! Moves through the text. It always rests on a token, past spaces and comments.

use crate::{Error, Position, Result, limits};

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    /// Where the last token that was taken ends.
    token_end: usize,
    line: usize,
    line_start: usize,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self {
            text: text.trim_start_matches('\u{feff}'),
            offset: 0,
            token_end: 0,
            line: 1,
            line_start: 0,
        };
        cursor.advance(0);
        cursor
    }

    pub fn position(&self) -> Position {
        Position { line: self.line, column: self.offset - self.line_start + 1 }
    }

    /// The text from `start` to here, less the comments and blank lines that end it.
    pub fn bytes_since(&self, start: Self) -> usize {
        self.token_end - start.offset
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    /// Takes `length` bytes, which hold no line end.
    fn advance(&mut self, length: usize) -> &'a str {
        self.token_end = self.offset + length;
        let taken = &self.text[self.offset..][..length];
        self.offset += length;
        loop {
            match self.rest() {
                [b'\r', b'\n', ..] | [b' ' | b'\t', ..] => self.offset += 1,
                [b'\n' | b'\r', ..] => {
                    self.offset += 1;
                    (self.line, self.line_start) = (self.line + 1, self.offset);
                }
                [b'/', b'/', ..] => self.offset += self.span(0, |byte| !matches!(byte, b'\n' | b'\r')),
                _ => return taken,
            }
        }
    }

    /// The length of `skipped` bytes and all after them that `fit`.
    fn span(&self, skipped: usize, fit: impl Fn(u8) -> bool) -> usize {
        skipped + self.rest()[skipped..].iter().take_while(|&&byte| fit(byte)).count()
    }

    pub fn expected(&self, what: &str) -> Error {
        let rest = &self.text[self.offset..];
        let length = match rest.chars().next() {
            None => return self.position().invalid(format!("expected {what}, and the text ends")),
            Some('%' | '#' | '@' | '!' | '^' | '_' | '0'..='9' | 'a'..='z' | 'A'..='Z') => {
                self.span(1, is_name_byte)
            }
            Some(other) => other.len_utf8(),
        };
        self.position()
            .invalid(format!("expected {what}, and found '{}'", rest[..length.min(40)].escape_debug()))
    }

    pub fn sees(&self, sign: &str) -> bool {
        self.rest().starts_with(sign.as_bytes())
    }

    /// Takes punctuation, if it is next.
    pub fn eat(&mut self, sign: &str) -> bool {
        self.sees(sign) && !self.advance(sign.len()).is_empty()
    }

    pub fn expect(&mut self, sign: &str) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("'{sign}'"))) }
    }

    pub fn sees_word(&self, word: &str) -> bool {
        self.sees(word) && self.span(word.len(), is_name_byte) == word.len()
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.sees_word(word) && self.eat(word)
    }

    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("'{word}'"))) }
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str> {
        match self.rest().first() {
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_') => Ok(self.advance(self.span(0, is_name_byte))),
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

    pub fn sees_digit(&self) -> bool {
        self.rest().first().is_some_and(u8::is_ascii_digit)
    }

    /// Decimal digits alone, so that it stops at the `x` of a shape.
    pub fn count(&mut self) -> Result<usize> {
        if !self.sees_digit() {
            return Err(self.expected("a number"));
        }
        let position = self.position();
        let count = self.advance(self.span(0, |byte| byte.is_ascii_digit())).parse::<i64>();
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
        let mut end = 1;
        loop {
            match self.rest()[end..] {
                [b'"', ..] => return Ok(&self.advance(end + 1)[1..end]),
                [] | [b'\n' | b'\r', ..] => return Err(self.position().invalid("the string does not end")),
                [b'\\', b'"' | b'\\', ..] => end += 2,
                _ => end += 1,
            }
        }
    }

    /// Skips to the `close` that ends the brackets it is in, and past it.
    pub fn skip_to(&mut self, close: &str) -> Result<()> {
        let mut depth = 0usize;
        while depth > 0 || !self.eat(close) {
            match self.rest() {
                [b'<', b'=', ..] => _ = self.advance(2),
                [b'"', ..] => _ = self.string()?,
                [b'-' | b'>', b'>' | b'=', ..] if !self.sees(">>") => _ = self.advance(2),
                [b'(' | b'[' | b'<' | b'{', ..] => depth += self.advance(1).len(),
                [b')' | b']' | b'>' | b'}', ..] if depth > 0 => depth -= self.advance(1).len(),
                [b'!'..=b'~', ..] if !b")]>}".contains(&self.rest()[0]) => _ = self.advance(1),
                _ => return Err(self.expected(&format!("'{close}'"))),
            }
        }
        Ok(())
    }
}
