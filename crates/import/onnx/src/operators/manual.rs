//! Holds the manual's list of operators to the table. `UPDATE_MANUAL=1 cargo test -p coralnpu-onnx` rewrites it.

use std::{env, fs};

use super::table::{ANY, TABLE};
use super::{Lowering, Operator};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/onnx-operators.md");
const HEADER: &str =
    "| Operator | Inputs | First input | Attributes | Static | Dynamic |\n|---|---|---|---|---|---|\n";

fn row(it: &Operator) -> String {
    let code = |words: &str| {
        Vec::from_iter(words.split_whitespace().map(|it| format!("`{}`", it.replace('|', "\\|")))).join(" ")
    };
    let inputs = if it.inputs == ANY { "any".into() } else { it.inputs.to_string() };
    let route = match it.lowering {
        Lowering::Defined => "function",
        Lowering::Borrowed => "IREE",
        _ => "yes",
    };
    let limits = it.iree.map_or("parts".into(), |limits| format!("yes {}", code(limits)));
    let takes = format!("{:?}", it.takes).to_lowercase();
    format!(
        "| `{}` | {inputs} | {takes} | {} | {route} | {} |\n",
        it.name,
        code(it.attributes),
        limits.trim_end()
    )
}

#[test]
fn the_manual_lists_the_table() {
    let page = fs::read_to_string(PAGE).unwrap();
    let wanted =
        [page.split(HEADER).next().unwrap(), HEADER].concat() + &String::from_iter(TABLE.iter().map(row));
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(PAGE, &wanted).unwrap();
    }
    assert!(fs::read_to_string(PAGE).unwrap() == wanted, "{PAGE} is out of date");
}
