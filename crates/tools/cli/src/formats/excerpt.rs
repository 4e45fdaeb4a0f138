//! Shows the line of a source text that an error is about.

/// A longer line is cut to this many characters on each side of the column.
const REACH: usize = 100;

/// The line, and under it a caret at the column. Both count from 1. It is empty if there is no such line.
pub fn excerpt(text: &str, line: usize, column: usize) -> String {
    let Some(shown) = line.checked_sub(1).and_then(|index| text.lines().nth(index)) else {
        return String::new();
    };
    let printable = |c: char| if c.is_control() && c != '\t' { ' ' } else { c };
    let skipped = column.saturating_sub(REACH + 1);
    let shown: String = shown.chars().skip(skipped).take(2 * REACH).map(printable).collect();
    // Tabs stay, so that the caret lines up whatever their width.
    let before = shown.chars().take(column.saturating_sub(skipped + 1));
    let indent: String = before.map(|c| if c == '\t' { c } else { ' ' }).collect();
    let gutter = " ".repeat(line.to_string().len());
    format!(" {line} | {shown}\n {gutter} | {indent}^\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_is_under_the_column() {
        assert_eq!(excerpt("a\n\té\x1b x\n", 2, 5), " 2 | \té  x\n   | \t   ^\n");
        assert_eq!(excerpt("a", 3, 1), "");
        let long = excerpt(&format!("{}!{}", "a".repeat(5000), "b".repeat(5000)), 1, 5001);
        assert_eq!(long.lines().map(|line| line.find(['!', '^'])).collect::<Vec<_>>(), [Some(105); 2]);
    }
}
