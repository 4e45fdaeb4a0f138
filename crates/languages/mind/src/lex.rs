//! Splits the text into tokens, one at a time.

use crate::error::{Code, Fault, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `%` and a name.
    Id,
    Word,
    Number,
    String,
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub offset: usize,
}

impl Token<'_> {
    pub fn unexpected(self, expected: &str) -> Fault {
        let found = match self.kind {
            Kind::End => "the end of the file".to_owned(),
            _ => format!("`{:.40}`", self.text),
        };
        Code::Syntax.at(self.offset, format!("expected {expected}, found {found}"))
    }
}

pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    peeked: Option<Token<'a>>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, peeked: None }
    }

    pub fn peek(&mut self) -> Result<Token<'a>> {
        let token = self.next()?;
        self.peeked = Some(token);
        Ok(token)
    }

    pub fn next(&mut self) -> Result<Token<'a>> {
        if let Some(token) = self.peeked.take() {
            return Ok(token);
        }
        self.skip_space_and_comments();
        let offset = self.offset;
        let kind = self.scan()?;
        Ok(Token { kind, text: &self.text[offset..self.offset], offset })
    }

    /// Takes the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> Result<bool> {
        let found = self.peek()?.text == text;
        self.peeked.take_if(|_| found);
        Ok(found)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.peek()?.unexpected(&format!("`{text}`"))) }
    }

    pub fn expect_kind(&mut self, kind: Kind, expected: &str) -> Result<Token<'a>> {
        let token = self.next()?;
        if token.kind == kind { Ok(token) } else { Err(token.unexpected(expected)) }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// Gives whether it passed anything.
    fn skip_while(&mut self, test: impl Fn(u8) -> bool) -> bool {
        let length = self.rest().iter().take_while(|&&byte| test(byte)).count();
        self.offset += length;
        length > 0
    }

    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| bytes.contains(byte));
        self.offset += usize::from(found);
        found
    }

    fn skip_space_and_comments(&mut self) {
        self.skip_while(|byte| byte.is_ascii_whitespace());
        while matches!(self.rest(), [b'#', ..] | [b'/', b'/', ..]) {
            self.skip_while(|byte| byte != b'\n');
            self.skip_while(|byte| byte.is_ascii_whitespace());
        }
    }

    fn scan(&mut self) -> Result<Kind> {
        let start = self.offset;
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        let (kind, is_whole, expected) = match self.rest().first() {
            None => return Ok(Kind::End),
            Some(b'%') => (Kind::Id, self.skip_one_of(b"%") && self.skip_while(is_name), "a name after `%`"),
            Some(b'-' | b'0'..=b'9') => (Kind::Number, self.number(), "a number"),
            Some(b'"') => (Kind::String, self.string(), "a closing `\"` on this line"),
            Some(&byte) if is_name(byte) => (Kind::Word, self.skip_while(|it| is_name(it) || it == b'.'), ""),
            Some(_) if self.skip_one_of(b"=(){}[]<>,:?") => return Ok(Kind::Punctuation),
            Some(_) => {
                let found = self.text[start..].chars().next().unwrap_or_default();
                return Err(Code::Syntax.at(start, format!("unexpected character {found:?}")));
            }
        };
        if is_whole { Ok(kind) } else { Err(Code::Syntax.at(start, format!("expected {expected}"))) }
    }

    fn number(&mut self) -> bool {
        let digits = |lexer: &mut Self| lexer.skip_while(|byte| byte.is_ascii_digit());
        self.skip_one_of(b"-");
        digits(self)
            && (!self.skip_one_of(b".") || digits(self))
            && (!self.skip_one_of(b"eE") || {
                self.skip_one_of(b"+-");
                digits(self)
            })
    }

    fn string(&mut self) -> bool {
        self.skip_one_of(b"\"");
        loop {
            self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n'));
            if !self.skip_one_of(b"\\") {
                return self.skip_one_of(b"\"");
            }
            self.skip_one_of(b"\"\\");
        }
    }
}
