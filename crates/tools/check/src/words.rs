//! Counts and lists of names, as the notes and the report word them.

use std::collections::HashMap;

/// A note names no more layers than this.
const MAX_LISTED: usize = 5;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Each name once, in order, with its count if it repeats.
pub fn tallied<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut counts = HashMap::new();
    let mut is_first =
        |name: &&'a str| *counts.entry(*name).and_modify(|count| *count += 1).or_insert(1) == 1;
    let distinct: Vec<_> = names.filter(&mut is_first).collect();
    let show =
        |name| if counts[name] == 1 { String::from(name) } else { format!("{name} (x{})", counts[name]) };
    distinct.into_iter().map(show).collect()
}

/// The first few of the names.
pub fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = tallied(names);
    match names.split_at_checked(MAX_LISTED) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_repeats_are_counted() {
        assert_eq!(listed("b a b".split(' ')), "b (x2), a");
        assert_eq!(listed("a b c d e f g".split(' ')), "a, b, c, d, e and 2 more");
    }
}
