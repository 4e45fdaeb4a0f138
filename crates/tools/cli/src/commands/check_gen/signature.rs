//! A function's name and types, from MLIR as IREE prints it or from a module's own description.

use crate::mlir::tokens::{Token, Tokens};
use crate::tensor::TensorType;

/// An argument or a result.
#[derive(Clone, Debug)]
pub struct Slot<'a> {
    /// Empty for a result in MLIR.
    pub name: &'a str,
    pub ty: Option<TensorType>,
}

pub struct Signature<'a> {
    pub name: &'a str,
    pub arguments: Vec<Slot<'a>>,
    pub results: Vec<Slot<'a>>,
}

impl<'a> Signature<'a> {
    /// Reads `@name(%a: T, ...) -> R`, and leaves `tokens` after it.
    pub fn read(tokens: &mut Tokens<'a>) -> Option<Self> {
        let name = tokens.next()?.text.strip_prefix('@')?;
        let arguments = slots(tokens.group("(")?);
        let results = match tokens.eat("->").map(|_| tokens.group("(")) {
            None => Vec::new(),
            Some(Some(list)) => slots(list),
            Some(None) => vec![slot(tokens)?],
        };
        Some(Self { name, arguments, results })
    }
}

fn slots(list: Token<'_>) -> Vec<Slot<'_>> {
    let mut tokens = Tokens::new(&list.text[1..list.text.len() - 1]);
    let mut slots = Vec::new();
    while let Some(slot) = slot(&mut tokens) {
        slots.push(slot);
        tokens.group("{");
        tokens.eat(",");
    }
    slots
}

fn slot<'a>(tokens: &mut Tokens<'a>) -> Option<Slot<'a>> {
    let mut first = tokens.next()?;
    let mut name = "";
    if tokens.eat(":").is_some() {
        name = first.text;
        first = tokens.next()?;
    }
    let inside = tokens.group("<").filter(|_| first.text == "tensor");
    Some(Slot { name, ty: inside.and_then(|it| TensorType::parse(&it.text[1..it.text.len() - 1])) })
}
