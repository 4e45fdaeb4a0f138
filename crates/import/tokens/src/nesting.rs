//! Refuses text that is nested so deeply that it would overflow the stack of IREE's parser.

use crate::scanner::line_before;
use crate::tokens::Tokens;

/// Regions stay below 20, and inlined call stacks in the hundreds. IREE crashes at a few thousand.
const MAX_DEPTH: usize = 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: brackets are nested deeper than the limit of {MAX_DEPTH}")]
pub struct TooDeep {
    line: usize,
    column: usize,
}

pub fn check(text: &str) -> Result<(), TooDeep> {
    // Angle brackets count apart, since `>=` in an affine set closes nothing.
    let (mut brackets, mut angles) = (0usize, 0usize);
    for token in Tokens::new(text) {
        let compares = || text[token.end()..].starts_with('=');
        match token.text {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets = brackets.saturating_sub(1),
            "<" if !compares() => angles += 1,
            ">" => angles = angles.saturating_sub(1),
            _ => {}
        }
        if brackets + angles > MAX_DEPTH {
            let (line, before) = line_before(text, token.start);
            return Err(TooDeep { line, column: before.len() + 1 });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_open_brackets_count() {
        let flat = "affine_set<(d0) : (d0 <= 1, d0 >= 0)> \"(((\" // [[[\n".repeat(1000);
        assert_eq!(check(&(flat + &"{".repeat(MAX_DEPTH))), Ok(()));
        assert_eq!(check(&format!("\n{}", "a<[".repeat(MAX_DEPTH))), Err(TooDeep { line: 2, column: 1502 }));
    }
}
