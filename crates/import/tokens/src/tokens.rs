//! Splits MLIR text into tokens, so that an edit never reaches into a comment or a string.

use crate::scanner::{Scanner, is_name_byte};

/// A name with its sigil, a number, a whole string, `->`, or one other character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// A cursor, which is cheap to copy for looking ahead.
#[derive(Clone)]
pub struct Tokens<'a>(Scanner<'a>);

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(Scanner::new(text))
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// Takes the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> Option<Token<'a>> {
        self.peek().filter(|token| token.text == text).and_then(|_| self.next())
    }

    /// If `open` is next, takes all up to its closing bracket, and gives that as one token.
    pub fn group(&mut self, open: &str) -> Option<Token<'a>> {
        let start = self.eat(open)?.start;
        let close = match open {
            "(" => ")",
            "[" => "]",
            "{" => "}",
            _ => ">",
        };
        let mut depth = 1usize;
        while depth > 0 {
            let text = self.next()?.text;
            depth = depth + usize::from(text == open) - usize::from(text == close);
        }
        Some(Token { text: self.0.taken_since(start), start })
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let scanner = &mut self.0;
        let length = match scanner.rest() {
            // A string that is not closed ends with its line.
            [b'"', ..] => scanner.string_length().unwrap_or_else(|length| length),
            [b'-', b'>', ..] => 2,
            [b'%' | b'^', ..] => scanner.span(1, |byte| is_name_byte(byte) || byte == b'-'),
            [first, ..] if is_name_byte(*first) || b"#@!".contains(first) => scanner.span(1, is_name_byte),
            _ => scanner.next_char()?.len_utf8(),
        };
        Some(Token { start: scanner.offset(), text: scanner.advance(length) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_are_skipped_and_strings_stay_whole() {
        let texts: Vec<_> = Tokens::new("%a-1 = \"x // \\\"\" // é \"\n@f.g->é").map(|it| it.text).collect();
        assert_eq!(texts, ["%a-1", "=", "\"x // \\\"\"", "@f.g", "->", "é"]);
    }

    #[test]
    fn a_group_ends_at_its_own_bracket() {
        let mut tokens = Tokens::new("<a<(d0) -> (\">\")>> b (");
        assert_eq!(tokens.group("<").unwrap().text, "<a<(d0) -> (\">\")>>");
        assert!(tokens.group("(").is_none() && tokens.eat("b").is_some() && tokens.group("(").is_none());
    }
}
