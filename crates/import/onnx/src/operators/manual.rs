//! Holds the manual's list of operators to the table. `UPDATE_MANUAL=1 cargo test -p coralnpu-onnx` rewrites it.

use std::{env, fs};

use super::table::{ANY, TABLE};
use super::{Lowering, Operator};

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/onnx-operators.csv");
const HEADER: &str = "operator,inputs,first input,attributes,static,dynamic\n";

fn row(it: &Operator) -> String {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let inputs = if it.inputs == ANY { "any".into() } else { it.inputs.to_string() };
    let route = match it.lowering {
        Lowering::Defined => "function",
        Lowering::Borrowed => "IREE",
        _ => "yes",
    };
    let limits = it.iree.map_or("parts".into(), |limits| words(&format!("yes {limits}")));
    let takes = format!("{:?}", it.takes).to_lowercase();
    let cells = [it.name, &inputs, &takes, &words(it.attributes), route, &limits];
    assert!(!cells.concat().contains([',', '"']), "{cells:?} would need quotes");
    cells.join(",") + "\n"
}

#[test]
fn the_manual_lists_the_table() {
    let wanted = HEADER.to_owned() + &String::from_iter(TABLE.iter().map(row));
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(LIST, &wanted).unwrap();
    }
    assert!(fs::read_to_string(LIST).unwrap() == wanted, "{LIST} is out of date");
}
