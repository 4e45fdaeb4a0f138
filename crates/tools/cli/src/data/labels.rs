//! The names of a model's classes.

/// A name on each line. The lines may all start with their numbers from 0, as in `0 background`.
pub fn parse(text: &str) -> Vec<String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    let is_gap = |c: char| c.is_whitespace() || ":,;".contains(c);
    let unnumbered = |(index, line): (usize, &str)| {
        let (number, name) = line.split_once(is_gap)?;
        (number.parse() == Ok(index)).then(|| name.trim_start_matches(is_gap).to_owned())
    };
    let names: Option<Vec<_>> = lines.clone().enumerate().map(unnumbered).collect();
    names.unwrap_or_else(|| lines.map(String::from).collect())
}

/// The classes that `name` may mean. Case and underscores do not count, and a label such as `tabby, tabby cat` is
/// also known by each of its parts.
pub fn matching(labels: &[String], name: &str) -> Vec<usize> {
    let plain = |text: &str| text.trim().replace('_', " ").to_lowercase();
    let wanted = plain(name);
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|label| label == name, &|label| plain(label) == wanted, &|label| {
            label.split(',').any(|part| plain(part) == wanted)
        }];
    let found = tests.iter().map(|test| Vec::from_iter((0..labels.len()).filter(|&it| test(&labels[it]))));
    found.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_list_of_names_is_read_back_with_or_without_numbers() {
        let mut rng = fastrand::Rng::with_seed(0);
        let words = ["cat", "30 mph", "7", "a, b", "é<b>", "1 2"];
        for _ in 0..500 {
            let names: Vec<_> = (0..rng.usize(1..12)).map(|_| words[rng.usize(..words.len())]).collect();
            let gap = [None, Some(" "), Some("  "), Some(": "), Some("\t"), Some(",")][rng.usize(..6)];
            let end = ["\n", "\r\n", " \n\n"][rng.usize(..3)];
            let line =
                |(index, name)| gap.map_or(format!("{name}{end}"), |gap| format!("{index}{gap}{name}{end}"));
            let text: String = names.iter().enumerate().map(line).collect();
            assert_eq!(parse(&text), names, "{text:?}");
        }
    }

    #[test]
    fn the_closest_spelling_wins() {
        let labels = parse("Crane\ncrane\ntabby, tabby cat\nsea lion\nlion, sea lion");
        let found = ["crane", "CRANE", "Tabby_cat", "sea_lion", "dog"].map(|name| matching(&labels, name));
        assert_eq!(found, [vec![1], vec![0, 1], vec![2], vec![3], vec![]]);
    }
}
