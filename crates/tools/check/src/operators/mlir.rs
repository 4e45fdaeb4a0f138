//! The compute operations of a program in MLIR text, in custom or generic form.

use std::collections::HashMap;

use coralnpu_tokens::tree::{self, SyntaxError, Tree};

use super::mlir_macs::{OperationText, price};
use super::{Format, Listing, Operator};

/// Operations that are written without their dialect.
const BARE: [&str; 4] = ["module", "return", "call", "call_indirect"];

/// Dialects that arrange a program and compute nothing.
const STRUCTURE: [&str; 8] = ["builtin", "func", "util", "cf", "hal", "stream", "check", "ml_program"];

/// The same for single operations of any dialect: constants, terminators and the like.
const INERT: &str = "const constant const_shape poison empty dim executable global get_global variable variable_read \
    variable_write return yield yield_partial yield_reduced condition in_parallel";

/// Dialects whose regions are scalar bodies, but for those of [`CONTROL_FLOW`].
const SCALAR_BODIES: [&str; 8] =
    ["linalg", "iree_linalg_ext", "tm_tensor", "tensor", "memref", "stablehlo", "vhlo", "chlo"];
const CONTROL_FLOW: [&str; 4] = ["while", "if", "case", "func"];

struct Walk<'a> {
    text: &'a str,
    aliases: HashMap<&'a str, &'a str>,
    operators: Vec<Operator>,
}

pub fn read(text: &str) -> Result<Listing, SyntaxError> {
    let trees = tree::parse(text)?;
    let mut walk = Walk { text, aliases: aliases(text, &trees), operators: Vec::new() };
    if let Some(first) = trees.first() {
        let is_preamble = first.text.starts_with(['#', '!']) || first.text.starts_with("{-#");
        let is_prose = !trees.iter().any(|tree| tree.text.starts_with(['@', '%', '{', '(']));
        if is_prose || !(is_preamble || opens_block(&trees)) {
            return Err(SyntaxError::at(text, first.start, "expected an MLIR module or function"));
        }
    }
    walk.block(&trees)?;
    Ok(Listing::Read { format: Format::Mlir, operators: walk.operators, notes: Vec::new() })
}

/// The text of each `#name = value` and `!name = type`.
fn aliases<'a>(text: &'a str, trees: &[Tree<'a>]) -> HashMap<&'a str, &'a str> {
    let define = |index| match &trees[index..] {
        [name, equals, value, rest @ ..] if name.text.starts_with(['#', '!']) && equals.text == "=" => {
            let last = rest.first().filter(|it| it.text.starts_with('<')).unwrap_or(value);
            Some((name.text, &text[value.start..last.start + last.text.len()]))
        }
        _ => None,
    };
    (0..trees.len()).filter_map(define).collect()
}

/// The name of the operation that starts at `index`. Attributes and types with a dot have a sigil.
fn name_at<'a>(trees: &[Tree<'a>], index: usize) -> Option<&'a str> {
    let word = trees[index].text;
    let before = index.checked_sub(1).map_or("", |index| trees[index].text);
    let name = match word.strip_prefix('"').and_then(|word| word.strip_suffix('"')) {
        Some(name) => trees.get(index + 1).is_some_and(|next| next.text.starts_with('(')).then_some(name)?,
        None => word,
    };
    let is_name =
        name.starts_with(|c: char| c.is_ascii_alphabetic()) && (name.contains('.') || BARE.contains(&word));
    // These two are followed by the name of an operation that they stand for.
    (is_name && !matches!(before, "applies" | "torch.operator" | "@")).then_some(name)
}

fn holds_program(name: &str) -> bool {
    matches!(name.rsplit('.').next(), Some("module" | "func"))
}

fn opens_block(trees: &[Tree<'_>]) -> bool {
    trees.first().is_some_and(|first| first.text.starts_with(['%', '^']) || name_at(trees, 0).is_some())
}

fn is_dictionary(braces: &Tree<'_>) -> bool {
    match &braces.children[..] {
        [first, ..] if first.text.starts_with(['%', '^']) => false,
        [_, second, ..] => matches!(second.text, "=" | ",") || braces.text.starts_with("{-#"),
        _ => true,
    }
}

impl<'a> Walk<'a> {
    fn block(&mut self, trees: &[Tree<'a>]) -> Result<(), SyntaxError> {
        let starts: Vec<_> = (0..trees.len()).filter_map(|at| Some((at, name_at(trees, at)?))).collect();
        for (index, &(start, name)) in starts.iter().enumerate() {
            let end = starts.get(index + 1).map_or(trees.len(), |&(next, _)| next);
            self.operation(name, &trees[start..end])?;
        }
        Ok(())
    }

    fn operation(&mut self, name: &str, trees: &[Tree<'a>]) -> Result<(), SyntaxError> {
        let (dialect, verb) = name.split_once('.').unwrap_or(("builtin", name));
        // VHLO gives each operation a version.
        let verb =
            if dialect == "vhlo" { verb.rsplit_once("_v").map_or(verb, |(verb, _)| verb) } else { verb };
        let is_inert = verb.split('.').any(|part| INERT.split(' ').any(|inert| inert == part));
        if !STRUCTURE.contains(&dialect) && !is_inert && !holds_program(verb) {
            let last = &trees[trees.len() - 1];
            let text = &self.text[trees[0].start..last.start + last.text.len()];
            let operation = OperationText { text, trees, aliases: &self.aliases };
            self.operators.push(Operator { name: name.to_owned(), price: price(name, &operation) });
        }
        if SCALAR_BODIES.contains(&dialect) && !CONTROL_FLOW.contains(&verb) {
            return Ok(());
        }
        // The generic form puts its regions in parentheses.
        let parts = trees.iter().flat_map(|tree| {
            if tree.text.starts_with('(') { &tree.children[..] } else { std::slice::from_ref(tree) }
        });
        for region in parts.filter(|part| part.text.starts_with('{') && !is_dictionary(part)) {
            if opens_block(&region.children) {
                self.block(&region.children)?;
            } else if holds_program(name) {
                return Err(SyntaxError::at(self.text, region.children[0].start, "expected an operation"));
            }
        }
        Ok(())
    }
}
