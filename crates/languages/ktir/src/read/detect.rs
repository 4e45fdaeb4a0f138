//! Tells KTIR from other MLIR, without reading it.

/// What comes before each name of the `ktdp` dialect on its line, outside comments.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let code = text
        .contains("ktdp.")
        .then(|| text.lines())
        .into_iter()
        .flatten()
        .filter_map(|line| line.split("//").next());
    code.flat_map(|line| line.match_indices("ktdp.").map(|(at, _)| &line[..at]))
}

fn starts_op(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with(['=', '}', '>'])
}

/// Whether `text` has a `ktdp` op in either syntax.
pub fn is_ktir(text: &str) -> bool {
    mentions(text).any(|before| starts_op(before.trim_end_matches('"')))
}

/// Whether `text` has a `ktdp` op that only this reader parses.
pub fn has_custom_syntax(text: &str) -> bool {
    mentions(text).any(starts_op)
}
