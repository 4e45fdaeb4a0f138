//! What is proven of each operator, and the check that every node passes before it is lowered.

mod activation;
mod arithmetic;
mod attention;
pub mod bounded;
mod control;
mod convert;
mod convolution;
mod determinant;
mod einsum;
mod indexing;
#[cfg(test)]
mod manual;
mod normalize;
mod pool;
mod products;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod sequence;
mod shape;
mod slice;
mod spectrum;
mod table;
mod weighted;
mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

use coralnpu_layers::{Fault, Result};

use self::table::TABLE;
use crate::Node;
use crate::element::Element;
use crate::import::{Call, NodeValue, Slot};

pub struct Operator {
    pub name: &'static str,
    /// How many it may have.
    pub inputs: usize,
    /// Of the first input.
    pub takes: Takes,
    /// With spaces between them.
    pub attributes: &'static str,
    pub lowering: Lowering,
    /// The limits within which IREE's importer is right, as [`crate::guard`] reads them. `None` if it never gets the node.
    pub iree: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub enum Takes {
    Any,
    Numbers,
    Floats,
    Integers,
    Bytes,
    Truths,
}

pub enum Lowering {
    One(for<'b> fn(&Call<'b>) -> Result<NodeValue<'b>>),
    Many(for<'b> fn(&Call<'b>) -> Result<Vec<NodeValue<'b>>>),
    /// It may take or give sequences.
    Slots(for<'b> fn(&Call<'b>) -> Result<Vec<Slot<'b>>>),
    /// ONNX defines it by other operators, which take its place.
    Defined,
    /// Only IREE's importer has it.
    Borrowed,
}

/// The names of all that can be imported: `Conv`, or `domain::op` outside the default domain.
pub fn operators() -> impl Iterator<Item = &'static str> {
    TABLE.iter().map(|it| it.name)
}

pub fn find(node: &Node) -> Result<&'static Operator> {
    static BY_NAME: LazyLock<HashMap<&str, &Operator>> =
        LazyLock::new(|| TABLE.iter().map(|it| (it.name, it)).collect());
    BY_NAME
        .get(&*node.operator())
        .copied()
        .ok_or_else(|| Fault::unsupported("there is no lowering of this operator"))
}

impl Operator {
    /// An attribute or an input of `node` that the table does not list.
    pub fn unlisted(&self, node: &Node) -> Option<String> {
        let is_listed = |name: &str| self.attributes.split_whitespace().any(|it| it == name);
        let attribute = node
            .attribute
            .iter()
            .find(|it| !is_listed(&it.name))
            .map(|it| format!("its attribute {:?}", it.name));
        attribute.or_else(|| {
            node.input
                .iter()
                .skip(self.inputs)
                .find(|it| !it.is_empty())
                .map(|it| format!("its input {it:?}"))
        })
    }
}

impl Takes {
    fn has(self, element: Element) -> bool {
        let is_integer = matches!(element, Element::Signed(8..) | Element::Unsigned(8..));
        match self {
            Self::Any => true,
            Self::Numbers => is_integer || element.is_float(),
            Self::Floats => element.is_float(),
            Self::Integers => is_integer,
            Self::Bytes => is_integer && element.bits() == 8,
            Self::Truths => element == Element::Bool,
        }
    }
}

pub fn lower<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let operator = find(call.node)?;
    if let Some(part) = operator.unlisted(call.node) {
        return Err(Fault::unsupported(format!("{part} has no lowering")));
    }
    if let Some(other) = call.optional(0).filter(|it| !operator.takes.has(it.element)) {
        return Err(Fault::unsupported(format!("it has no lowering for {}", other.element)));
    }
    let has_sequence = call.slots.iter().any(|it| matches!(it, Some(Slot::Sequence(_))));
    match operator.lowering {
        Lowering::Slots(lower) => lower(call),
        _ if has_sequence => Err(Fault::unsupported("it has a sequence in the place of a tensor")),
        Lowering::One(lower) => Ok(vec![lower(call)?.into()]),
        Lowering::Many(lower) => Ok(lower(call)?.into_iter().map(Slot::from).collect()),
        Lowering::Defined => {
            Err(Fault::unsupported("ONNX cannot define it by other operators for these inputs"))
        }
        Lowering::Borrowed => Err(Fault::unsupported("only IREE's importer has it")),
    }
}
