//! MLIR's rules for blanks, comments, names and strings.

/// A place in a text, which is cheap to copy for looking ahead. It always rests on a token, past blanks and comments.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    offset: usize,
    /// Where what was taken last ends.
    taken_end: usize,
    line: usize,
    line_start: usize,
}

#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

/// The number of the line that has `offset`, from 1, and the part of it before that.
pub(crate) fn line_before(text: &str, offset: usize) -> (usize, &str) {
    let before = &text[..offset];
    (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default())
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut scanner = Self { text, offset: 0, taken_end: 0, line: 1, line_start: 0 };
        scanner.advance(0);
        scanner
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Both count from 1, and the column counts bytes.
    #[inline]
    pub fn line_and_column(&self) -> (usize, usize) {
        (self.line, self.offset - self.line_start + 1)
    }

    /// The text from the offset `start` to here, less the comments and blanks that end it.
    pub fn taken_since(&self, start: usize) -> &'a str {
        &self.text[start..self.taken_end]
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn next_char(&self) -> Option<char> {
        self.text[self.offset..].chars().next()
    }

    /// Takes `length` bytes, which are whole characters and hold no line end.
    pub fn advance(&mut self, length: usize) -> &'a str {
        self.taken_end = self.offset + length;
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
    pub fn span(&self, skipped: usize, fit: impl Fn(u8) -> bool) -> usize {
        skipped + self.rest()[skipped..].iter().take_while(|&&byte| fit(byte)).count()
    }

    #[inline]
    pub fn sees(&self, sign: &str) -> bool {
        self.rest().starts_with(sign.as_bytes())
    }

    /// Takes punctuation, if it is next.
    #[inline]
    pub fn eat(&mut self, sign: &str) -> bool {
        self.sees(sign) && !self.advance(sign.len()).is_empty()
    }

    #[inline]
    pub fn sees_word(&self, word: &str) -> bool {
        self.sees(word) && self.span(word.len(), is_name_byte) == word.len()
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.sees_word(word) && self.eat(word)
    }

    #[inline]
    pub fn sees_digit(&self) -> bool {
        self.rest().first().is_some_and(u8::is_ascii_digit)
    }

    /// The length of the string whose quote is next. If it is not closed, the error is its length to the line's end.
    pub fn string_length(&self) -> Result<usize, usize> {
        let (rest, mut end) = (self.rest(), 1);
        loop {
            match rest[end..] {
                [b'"', ..] => return Ok(end + 1),
                [] | [b'\n' | b'\r', ..] => return Err(end),
                [b'\\', b'"' | b'\\', ..] => end += 2,
                _ => end += 1,
            }
        }
    }

    /// Skips past the `close` that ends the brackets it is in. If there is none, it rests on what is in the way.
    pub fn skip_past(&mut self, close: &str) -> bool {
        let mut depth = 0usize;
        while depth > 0 || !self.eat(close) {
            match self.rest() {
                [b'<', b'=', ..] => _ = self.advance(2),
                [b'"', ..] => match self.string_length() {
                    Ok(length) => _ = self.advance(length),
                    Err(_) => return false,
                },
                [b'-' | b'>', b'>' | b'=', ..] if !self.sees(">>") => _ = self.advance(2),
                [b'(' | b'[' | b'<' | b'{', ..] => depth += self.advance(1).len(),
                [b')' | b']' | b'>' | b'}', ..] if depth > 0 => depth -= self.advance(1).len(),
                [first @ b'!'..=b'~', ..] if !b")]>}".contains(first) => _ = self.advance(1),
                _ => return false,
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_end_counts_once_and_ends_a_comment() {
        let scanner = Scanner::new("// a\r\n// b\r// c\n\t x");
        assert_eq!((scanner.line_and_column(), scanner.rest()), ((4, 3), &b"x"[..]));
    }

    #[test]
    fn arrows_comparisons_and_strings_close_no_bracket() {
        let mut scanner = Scanner::new("(d0) -> (d0 >= 0, d0 <= 1), \">\", a<b>> next");
        assert!(scanner.skip_past(">") && scanner.sees_word("next"));
        let mut scanner = Scanner::new("a ] >");
        assert!(!scanner.skip_past(">") && scanner.sees("]"));
    }
}
