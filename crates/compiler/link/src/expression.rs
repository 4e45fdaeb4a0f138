//! The words of a linker script, and the arithmetic that gives its addresses and sizes.

/// Deeper parentheses or chains of symbols are refused, and with them a symbol that is defined by itself.
const MAX_DEPTH: usize = 16;

/// No expression of a real script has more terms.
const MAX_TERMS: usize = 200;

/// Operators from the loosest to the tightest.
const PRECEDENCE: [&[&str]; 3] = [&["<<", ">>"], &["+", "-"], &["*", "/"]];

#[derive(Clone, Copy)]
pub struct Token<'s> {
    pub text: &'s str,
    pub line: usize,
}

/// Names, numbers and punctuation, without the comments.
pub fn tokens(script: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut found, mut rest, mut line) = (Vec::new(), script, 1);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            _ if rest.starts_with("<<") || rest.starts_with(">>") => 2,
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let text;
        (text, rest) = rest.split_at(length);
        if first.is_ascii_graphic() && !text.starts_with("/*") {
            found.push(Token { text, line });
        }
        line += text.matches('\n').count();
    }
    found
}

/// A position in a script.
pub struct Reader<'s> {
    script: &'s [Token<'s>],
    position: usize,
    terms: usize,
}

impl<'s> Reader<'s> {
    pub fn new(script: &'s [Token<'s>], position: usize) -> Self {
        Self { script, position, terms: 0 }
    }

    pub fn next(&mut self) -> Option<&'s str> {
        self.position += 1;
        Some(self.script.get(self.position - 1)?.text)
    }

    /// Takes the next word if it is one of `words`, in any case.
    pub fn take(&mut self, words: &[&str]) -> Option<&'s str> {
        let text = self.script.get(self.position)?.text;
        words.iter().any(|word| word.eq_ignore_ascii_case(text)).then(|| self.next())?
    }

    /// `None` if it is malformed, uses what is not known here, or overflows.
    pub fn expression(&mut self) -> Option<u32> {
        let value = self.operation(0, 0)?;
        self.take(&["%", "&", "|", "^", "?", "<", ">"]).is_none().then_some(value)
    }

    fn operation(&mut self, level: usize, depth: usize) -> Option<u32> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.term(depth) };
        let mut value = self.operation(level + 1, depth)?;
        while let Some(operator) = self.take(operators) {
            let right = self.operation(level + 1, depth)?;
            value = match operator {
                "<<" => value.checked_mul(1u32.checked_shl(right)?),
                ">>" => value.checked_shr(right),
                "+" => value.checked_add(right),
                "-" => value.checked_sub(right),
                "*" => value.checked_mul(right),
                _ => value.checked_div(right),
            }?;
        }
        Some(value)
    }

    fn term(&mut self, depth: usize) -> Option<u32> {
        self.terms += 1;
        if depth > MAX_DEPTH || self.terms > MAX_TERMS {
            return None;
        }
        match self.next()? {
            "(" => self.operation(0, depth + 1).filter(|_| self.take(&[")"]).is_some()),
            word if word.starts_with(|c: char| c.is_ascii_digit()) => number(word),
            symbol => {
                let defined =
                    self.script.windows(2).position(|it| it[0].text == symbol && it[1].text == "=")?;
                let resume = std::mem::replace(&mut self.position, defined + 2);
                let value = self.operation(0, depth + 1).filter(|_| self.take(&[";", ")"]).is_some());
                self.position = resume;
                value
            }
        }
    }
}

fn number(word: &str) -> Option<u32> {
    let word = word.to_ascii_lowercase();
    let scaled = |suffix, scale| Some((word.strip_suffix(suffix)?, scale));
    let (digits, scale) = scaled('k', 1 << 10).or_else(|| scaled('m', 1 << 20)).unwrap_or((&word, 1));
    let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16));
    value.ok()?.checked_mul(scale)
}
