//! Counts the parts of a file before it is decoded. An empty one takes 2 bytes there, and hundreds in memory.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::Error;

/// Of messages and strings. A node has about 25, with the type of its result.
pub const MAX_PARTS: usize = 1 << 22;

/// The decoder refuses messages that nest deeper.
const MAX_DEPTH: usize = 100;

/// The messages of `onnx.proto` that have a list of parts, or lead to one.
#[derive(Clone, Copy)]
enum Holder {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    Value,
    Type,
    TensorType,
    Shape,
}

impl Holder {
    fn in_field(self, number: u32) -> Option<Self> {
        match (self, number) {
            (Self::Model, 7) | (Self::Attribute, 6 | 11) => Some(Self::Graph),
            (Self::Model, 25) => Some(Self::Function),
            (Self::Function, 7) | (Self::Graph, 1) => Some(Self::Node),
            (Self::Node, 5) => Some(Self::Attribute),
            (Self::Graph | Self::Attribute, 5) => Some(Self::Tensor),
            (Self::Graph, 11..=13) => Some(Self::Value),
            (Self::Value, 2) => Some(Self::Type),
            (Self::Type, 1) => Some(Self::TensorType),
            (Self::TensorType, 2) => Some(Self::Shape),
            _ => None,
        }
    }
}

pub fn check(file: &[u8]) -> Result<(), Error> {
    count(file, Holder::Model, 0, &mut 0)
}

fn count(mut bytes: &[u8], holder: Holder, depth: usize, parts: &mut usize) -> Result<(), Error> {
    while !bytes.is_empty() && depth <= MAX_DEPTH {
        let (number, kind) = decode_key(&mut bytes)?;
        if kind != WireType::LengthDelimited {
            skip_field(kind, number, &mut bytes, DecodeContext::default())?;
            continue;
        }
        let length = decode_varint(&mut bytes)? as usize;
        let part = bytes.split_off(..length).ok_or_else(|| Error::Damaged("a part is cut short".into()))?;
        *parts += 1;
        if *parts > MAX_PARTS {
            return Err(Error::TooManyParts);
        }
        if let Some(inner) = holder.in_field(number) {
            count(part, inner, depth + 1, parts)?;
        }
    }
    Ok(())
}
