//! Reads the literal arguments of an instruction.

use crate::error::{Code, Result};
use crate::lex::{Kind, Token};
use crate::parse::Argument;

/// Far past any extent, so that sums of a few cannot overflow.
const HUGE: i64 = 1 << 48;

/// A literal with the offset at which it stands.
pub type Located = (i64, usize);

/// A whole number, clamped to what is plainly too large.
pub fn integer(token: Token) -> Result<i64> {
    if token.kind != Kind::Number || token.text.contains(['.', 'e', 'E']) {
        return Err(token.unexpected("a whole number"));
    }
    let huge = if token.text.starts_with('-') { -HUGE } else { HUGE };
    Ok(token.text.parse().unwrap_or(huge).clamp(-HUGE, HUGE))
}

pub fn extent(value: i64, offset: usize) -> Result<usize> {
    let positive = usize::try_from(value).ok().filter(|&it| it > 0);
    positive.ok_or_else(|| Code::Extent.at(offset, format!("an extent must be positive, not {value}")))
}

impl Argument<'_> {
    pub fn list(&self) -> Result<&[Self]> {
        if self.head.text == "[" { Ok(&self.items) } else { Err(self.head.unexpected("a list")) }
    }

    pub fn integers(&self) -> Result<Vec<Located>> {
        self.list()?.iter().map(|item| Ok((integer(item.head)?, item.head.offset))).collect()
    }

    pub fn boolean(&self) -> Result<bool> {
        self.head.text.parse().map_err(|_| self.head.unexpected("true or false"))
    }
}
