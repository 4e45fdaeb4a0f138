//! The nodes of an ONNX model, with those of its bodies and of its own functions.

use std::collections::HashMap;

use coralnpu_onnx::{Bytes, Function, Graph, Model, Node};
use coralnpu_placement::macs::product;

use super::onnx_shapes::Scopes;
use super::{Format, Listing, Operator, Price};

/// Functions that call each other twice double the nodes at each level.
const MAX_NODES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

/// What the calls of functions may add to the size of the file. One node may be large.
const MAX_CALLED_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] coralnpu_onnx::Error),
    #[error("has more than the limit of {MAX_NODES} nodes")]
    TooManyNodes,
    #[error("has functions that call themselves, or nest past the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("has calls of functions that unfold past the limit of {} MiB", MAX_CALLED_BYTES >> 20)]
    TooLarge,
}

struct Walk<'a> {
    /// With the bytes of each.
    functions: HashMap<(&'a str, &'a str), (&'a Function, usize)>,
    operators: Vec<Operator>,
    visited: usize,
    bytes_left: usize,
}

pub fn read(bytes: Vec<u8>) -> Result<Listing, Error> {
    let bytes_left = bytes.len() + MAX_CALLED_BYTES;
    let model = Model::read(Bytes::from(bytes))?;
    let functions =
        model.functions.iter().map(|it| ((it.domain.as_str(), it.name.as_str()), (it, it.bytes()))).collect();
    let mut walk = Walk { functions, operators: Vec::new(), visited: 0, bytes_left };
    walk.graph(model.main_graph(), &mut Scopes::default(), 0)?;
    Ok(Listing::Read { format: Format::Onnx, operators: walk.operators, notes: Vec::new() })
}

impl<'a> Walk<'a> {
    fn graph(&mut self, graph: &'a Graph, scopes: &mut Scopes<'a>, depth: usize) -> Result<(), Error> {
        scopes.enter(graph);
        self.nodes(&graph.node, scopes, depth)?;
        scopes.leave();
        Ok(())
    }

    fn nodes(&mut self, nodes: &'a [Node], scopes: &mut Scopes<'a>, depth: usize) -> Result<(), Error> {
        self.visited += nodes.len();
        if self.visited > MAX_NODES {
            return Err(Error::TooManyNodes);
        } else if depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        for node in nodes {
            // A call stands for its function's nodes. They have names of their own, whose shapes are not known.
            if let Some(&(function, bytes)) =
                self.functions.get(&(node.domain.as_str(), node.op_type.as_str()))
            {
                self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Error::TooLarge)?;
                self.nodes(&function.node, &mut Scopes::default(), depth + 1)?;
                continue;
            }
            scopes.infer(node);
            self.operators.push(Operator { name: node.operator(), price: price(node, scopes) });
            node.bodies().try_for_each(|body| self.graph(body, scopes, depth + 1))?;
        }
        Ok(())
    }
}

fn price(node: &Node, scopes: &Scopes<'_>) -> Price {
    let input = |index| scopes.shape(node.input.get(index));
    let elements = |shape: Option<&[_]>| product(shape?);
    let taps = |weights| product(input(weights)?.get(1..)?);
    let terms = match node.op_type.as_str() {
        _ if !node.is_standard() => return Price::None,
        "Conv" | "ConvInteger" => taps(1),
        "QLinearConv" => taps(3),
        "Gemm" => {
            let transposed = node.attribute("transB").is_some_and(|attribute| attribute.i != 0);
            input(1).and_then(|right| *right.get(usize::from(transposed))?)
        }
        "MatMul" | "MatMulInteger" | "QLinearMatMul" => {
            let right = input(if node.op_type == "QLinearMatMul" { 3 } else { 1 });
            let rows = || *right?.iter().rev().take(2).next_back()?;
            input(0).and_then(|left| *left.last()?).or_else(rows)
        }
        // Each input element meets each tap of each output channel of its group.
        "ConvTranspose" => return Price::of(elements(input(0)), taps(1)),
        _ => return Price::None,
    };
    Price::of(elements(scopes.shape(node.output.first())), terms)
}
