//! Respells the linalg operations that IREE no longer parses, and maps its diagnostics back.

use std::ops::Range;
use std::path::Path;

use super::tokens::{Token, Tokens};

/// The named operations that are now a kind of `linalg.elementwise` with the same name.
const KINDS: [&str; 20] = [
    "abs",
    "add",
    "ceil",
    "div",
    "div_unsigned",
    "erf",
    "exp",
    "floor",
    "log",
    "mul",
    "negf",
    "powf",
    "reciprocal",
    "round",
    "rsqrt",
    "select",
    "sqrt",
    "square",
    "sub",
    "tanh",
];

/// LLVM quotes a source line with tab stops this far apart.
const TAB_COLUMNS: usize = 8;

/// What was changed in a text. No edit adds or removes a line.
#[derive(Debug, Default)]
pub struct Respelling {
    /// In order.
    lines: Vec<Line>,
}

#[derive(Debug)]
struct Line {
    number: usize,
    original: String,
    /// The columns that each edit replaced, from zero, and how many it wrote.
    edits: Vec<(Range<usize>, usize)>,
}

/// The text in today's spelling, if it has an older one.
pub fn respell(text: &str) -> Option<(String, Respelling)> {
    let mut tokens = Tokens::new(text);
    let mut edits = Vec::new();
    while let Some(token) = tokens.next() {
        if let Some(name) = token.text.strip_prefix("linalg.") {
            edits.extend(edits_for(token, name, tokens.clone()).unwrap_or_default());
        }
    }
    edits.sort_by_key(|(token, _)| token.start);

    let (mut respelled, mut respelling) = (String::new(), Respelling::default());
    let (mut done, mut number, mut line_start) = (0, 1, 0);
    for (token, replacement) in &edits {
        let kept = &text[done..token.start];
        number += kept.matches('\n').count();
        line_start = kept.rfind('\n').map_or(line_start, |end| done + end + 1);
        if respelling.lines.last().is_none_or(|line| line.number != number) {
            let original = text[line_start..].lines().next().unwrap_or_default().to_owned();
            respelling.lines.push(Line { number, original, edits: Vec::new() });
        }
        let columns = token.start - line_start..token.end() - line_start;
        respelling.lines.last_mut()?.edits.push((columns, replacement.len()));
        respelled.extend([kept, replacement]);
        done = token.end();
    }
    (!edits.is_empty()).then(|| (respelled + &text[done..], respelling))
}

/// The tokens to replace in the operation `linalg.NAME`, which `rest` follows.
fn edits_for<'a>(op: Token<'a>, name: &str, mut rest: Tokens<'a>) -> Option<Vec<(Token<'a>, String)>> {
    if name == "elementwise" {
        let words = [rest.eat("kind")?, rest.eat("=")?, rest.eat("#linalg.elementwise_kind")?];
        return Some(words.map(|word| (word, " ".repeat(word.text.len()))).into());
    }
    // Anything else is the name of an attribute.
    rest.peek().filter(|next| ["ins", "{"].contains(&next.text))?;
    let elementwise = |kind: &str| format!("linalg.elementwise <{kind}>");
    let matmul = |op: &str, dims: &str, operands: [&str; 3]| {
        let maps = operands.map(|operand| format!("affine_map<({dims}) -> ({operand})>"));
        format!("linalg.{op} indexing_maps = [{}]", maps.join(", "))
    };
    let replacement = match name {
        _ if KINDS.contains(&name) => elementwise(name),
        "max" | "min" => elementwise(&format!("{name}_signed")),
        "elemwise_unary" => elementwise(function(rest).unwrap_or("exp")),
        "elemwise_binary" => elementwise(function(rest).unwrap_or("add")),
        "matmul_transpose_a" => matmul("matmul", "m, n, k", ["k, m", "k, n", "m, n"]),
        "matmul_transpose_b" => matmul("matmul", "m, n, k", ["m, k", "n, k", "m, n"]),
        "batch_matmul_transpose_a" => matmul("batch_matmul", "b, m, n, k", ["b, k, m", "b, k, n", "b, m, n"]),
        "batch_matmul_transpose_b" => matmul("batch_matmul", "b, m, n, k", ["b, m, k", "b, n, k", "b, m, n"]),
        _ => return None,
    };
    Some(vec![(op, replacement)])
}

/// The `add` of `{fun = #linalg.binary_fn<add>}`, which stands before the operands or after them.
fn function(mut rest: Tokens<'_>) -> Option<&str> {
    let before = rest.group("{");
    let after = ["ins", "outs"].iter().try_for_each(|word| rest.eat(word).and(rest.group("(")).map(drop));
    let after = after.and_then(|()| rest.group("{"));
    let mut words = before.into_iter().chain(after).flat_map(|dictionary| Tokens::new(dictionary.text));
    words.find(|word| word.text == "fun")?;
    // An alias gives a kind that IREE refuses, where the default would be a wrong result.
    let kind = words.nth(1).filter(|it| it.text.ends_with("_fn")).and(words.nth(1));
    Some(kind.map(|it| it.text).filter(|it| it.starts_with(char::is_lowercase)).unwrap_or("?"))
}

impl Respelling {
    /// Makes what IREE said about `copy` speak of `original`: its name, its columns and its lines.
    pub fn restore(&self, diagnostics: &str, copy: &Path, original: &Path) -> String {
        let copy = copy.to_string_lossy();
        self.restore_places(diagnostics, &copy).replace(&*copy, &original.to_string_lossy())
    }

    fn restore_places(&self, diagnostics: &str, file: &str) -> String {
        let prefix = format!("{file}:");
        let mut restored = String::new();
        let mut rows = diagnostics.split_inclusive('\n');
        while let Some(row) = rows.next() {
            let mut parts = row.split(&prefix);
            restored += parts.next().unwrap_or_default();
            let mut first = None;
            for (index, part) in parts.enumerate() {
                restored += &prefix;
                let Some((line, column, rest)) = self.place(part) else {
                    restored += part;
                    continue;
                };
                restored += &format!("{}:{}{rest}", line.number, column + 1);
                first = first.or((index == 0).then_some((line, column)));
            }
            let has_quote = rows.clone().nth(1).is_some_and(|row| row.trim() == "^");
            if let Some((line, column)) = first.filter(|_| has_quote) {
                rows.nth(1);
                let indent = expand_tabs(line.original.get(..column).unwrap_or_default()).len();
                restored += &format!("{}\n{:indent$}^\n", expand_tabs(&line.original), "");
            }
        }
        restored
    }

    /// Reads `LINE:COLUMN`. On an edited line, gives that, the original column from zero, and the text after.
    fn place<'t>(&self, text: &'t str) -> Option<(&Line, usize, &'t str)> {
        let (number, rest) = text.split_once(':')?;
        let index = self.lines.binary_search_by_key(&number.parse().ok()?, |line| line.number).ok()?;
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let mut column = digits.parse::<usize>().ok()?.checked_sub(1)?;
        for (replaced, written) in &self.lines[index].edits {
            if column >= replaced.start + written {
                column = column + replaced.len() - written;
            } else {
                column = column.min(replaced.start);
                break;
            }
        }
        Some((&self.lines[index], column, rest))
    }
}

fn expand_tabs(line: &str) -> String {
    let mut parts = line.split('\t');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let gap = TAB_COLUMNS - done.len() % TAB_COLUMNS;
        done + &" ".repeat(gap) + part
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelled(text: &str) -> Option<String> {
        respell(text).map(|(text, _)| text)
    }

    #[test]
    fn each_old_form_gets_its_kind() {
        for (old, new) in [
            ("linalg.max\n ins(", "linalg.elementwise <max_signed>\n ins("),
            ("linalg.select {a} ins(", "linalg.elementwise <select> {a} ins("),
            ("linalg.elemwise_unary ins(a) outs(b)", "linalg.elementwise <exp> ins(a) outs(b)"),
            ("linalg.elemwise_binary {fun = #linalg.binary_fn<mul>}", "linalg.elementwise <mul> {fun"),
            ("linalg.elemwise_unary ins() outs() {fun = #linalg.unary_fn<abs>}", "linalg.elementwise <abs>"),
            ("linalg.elemwise_binary {fun = #mine} ins(", "linalg.elementwise <?>"),
            ("linalg.elementwise kind\n=#linalg.elementwise_kind<add>", "linalg.elementwise     \n    "),
        ] {
            assert!(respelled(old).unwrap().starts_with(new), "{old}");
        }
    }

    #[test]
    fn comments_strings_and_other_names_are_left() {
        let text =
            "// linalg.add ins(\n\"linalg.add ins(\" @linalg.add { {linalg.add = 1} my.linalg.add ins(";
        assert_eq!(respelled(text), None);
    }

    #[test]
    fn a_diagnostic_gets_the_users_column_and_line() {
        let (new, respelling) = respell("\n\tlinalg.abs ins(%a) linalg.exp ins(%b)").unwrap();
        let line = new.lines().nth(1).unwrap();
        let column = line.find("%b").unwrap() + 1;
        let said = format!("m:2:{column}: error: see m:2:2 and m:1:9\n{line}\n   ^\nend\n");
        let quote = "        linalg.abs ins(%a) linalg.exp ins(%b)";
        let wanted = format!("m:2:36: error: see m:2:2 and m:1:9\n{quote}\n{:42}^\nend\n", "");
        assert_eq!(respelling.restore_places(&said, "m"), wanted);
    }

    #[test]
    fn random_texts_keep_their_lines_and_every_value_keeps_its_place() {
        let words =
            ["linalg.add ", "linalg.elemwise_unary ", "linalg.elementwise kind=", "ins", "(", ")", "{"];
        let more = ["}", "#linalg.elementwise_kind<", "fun ", "\"", "//", "\n", "é", "\t", "\\", " %v "];
        let (words, mut rng) = ([&words[..], &more].concat(), fastrand::Rng::with_seed(0));
        let places = |text: &str| -> Vec<String> {
            let rows = text.lines().enumerate();
            rows.flat_map(|(row, it)| it.match_indices('%').map(move |(at, _)| (row + 1, at + 1)))
                .map(|(line, column)| format!("m:{line}:{column}\n"))
                .collect()
        };
        for _ in 0..5000 {
            let text: String = (0..30).map(|_| words[rng.usize(..words.len())]).collect();
            if let Some((new, respelling)) = respell(&text) {
                assert_eq!(
                    respelling.restore_places(&places(&new).concat(), "m"),
                    places(&text).concat(),
                    "{text}"
                );
            }
        }
    }
}
