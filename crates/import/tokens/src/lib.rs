//! Splits MLIR text into tokens, so that an edit never reaches into a comment or a string.
#![forbid(unsafe_code)]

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
pub struct Tokens<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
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
        Some(Token { text: &self.text[start..self.offset], start })
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let mut rest = self.text[self.offset..].trim_start();
        while rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        let start = self.text.len() - rest.len();
        let in_name = |c: char| c.is_ascii_alphanumeric() || "_$.".contains(c);
        let name_length = |dashes: bool| {
            rest[1..].find(|c| !(in_name(c) || dashes && c == '-')).map_or(rest.len(), |end| end + 1)
        };
        let length = match rest.chars().next()? {
            '"' => string_length(rest.as_bytes()),
            '-' if rest.starts_with("->") => 2,
            '%' | '^' => name_length(true),
            first if in_name(first) || "#@!".contains(first) => name_length(false),
            other => other.len_utf8(),
        };
        self.offset = start + length;
        Some(Token { text: &rest[..length], start })
    }
}

/// A string that is not closed ends with its line.
fn string_length(bytes: &[u8]) -> usize {
    let mut index = 1;
    loop {
        match bytes[index..] {
            [] | [b'\n', ..] => return index,
            [b'"', ..] => return index + 1,
            [b'\\', b'"' | b'\\', ..] => index += 2,
            _ => index += 1,
        }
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
