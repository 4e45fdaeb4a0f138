//! Numbers and names as people read them.

/// A longer name keeps its end, where models put what tells their layers apart.
const MAX_NAME_CHARS: usize = 44;

/// What stands for a figure that is not known.
pub const NONE: &str = "-";

/// The text without what would move a terminal's cursor or reorder a line.
pub fn printable(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(is_unsafe, " ")
}

pub fn short_name(name: &str) -> String {
    let mut name = printable(name);
    if name.chars().count() > MAX_NAME_CHARS {
        name = name.split('_').map(without_repeated_types).collect::<Vec<_>>().join("_");
    }
    let name: Vec<_> = name.chars().collect();
    match name.len() {
        0 => NONE.into(),
        1..=MAX_NAME_CHARS => name.iter().collect(),
        length => "...".chars().chain(name[length + 3 - MAX_NAME_CHARS..].iter().copied()).collect(),
    }
}

/// Makes `i8xi16` of `i8xi8xi8xi16`: a dispatch's name has the type of each operand. Sizes stay.
fn without_repeated_types(word: &str) -> String {
    let is_type = |part: &str| {
        let bits = ["i", "ui", "si", "f", "bf"].iter().find_map(|kind| part.strip_prefix(kind));
        bits.is_some_and(|bits| bits.starts_with(|c: char| c.is_ascii_digit()))
    };
    let mut parts: Vec<_> = word.split('x').collect();
    parts.dedup_by(|a, b| a == b && is_type(a));
    parts.join("x")
}

pub fn count(number: impl Into<Option<u64>>) -> String {
    match number.into() {
        None => NONE.into(),
        Some(number @ 0..1000) => number.to_string(),
        Some(number) => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or(NONE.into(), |share| format!("{:.1}%", 100.0 * share))
}

/// Three significant digits, in the largest of `units` that leaves at least 1.
fn scaled(mut value: f64, step: f64, units: [&str; 4]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    let digits = format!("{value:.decimals$}");
    let digits = if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits} {}", units[unit])
}

pub fn time(ns: f64) -> String {
    scaled(ns, 1000.0, ["ns", "µs", "ms", "s"])
}

/// At least three significant digits.
pub fn milliseconds(ms: f64) -> String {
    let decimals = (2.0 - ms.log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{ms:.decimals$} ms")
}

pub fn size(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, ["B", "KiB", "MiB", "GiB"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_name_loses_its_repeated_types() {
        let long = format!("elementwise_24x24x24_{}i16xi16xi8", "i8x".repeat(13));
        assert_eq!(short_name(&long), "elementwise_24x24x24_i8xi16xi8");
        assert_eq!(short_name("matmul_8x8x8_i8xi8xi32"), "matmul_8x8x8_i8xi8xi32");
        assert_eq!(short_name(&"ax".repeat(30)), format!("...x{}", "ax".repeat(20)));
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(
            [0.0, 800.0, 1250.0, 22_675.0, 1e7].map(time),
            ["0 ns", "800 ns", "1.25 µs", "22.7 µs", "10 ms"]
        );
        assert_eq!([100, 8192, 26_144].map(size), ["100 B", "8 KiB", "25.5 KiB"]);
        assert_eq!([0.022_675, 1.25, 1234.6].map(milliseconds), ["0.0227 ms", "1.25 ms", "1235 ms"]);
        assert_eq!(count(1_000_007), "1,000,007");
    }
}
