//! Changes to the main graph of an ONNX model.

use std::collections::{HashMap, HashSet};

use coralnpu_onnx::{Graph, Model, Tensor, Value};

use super::Editable;
use super::channels::{Group, Node, Role, resize};
use crate::source::Source;

/// The operators that keep the channels of their inputs, or fold other axes into them.
const KEEPS: &str = "Add AveragePool BatchNormalization Clip DequantizeLinear Flatten GlobalAveragePool HardSigmoid \
                     HardSwish Identity LeakyRelu MaxPool Mul Pad PRelu QuantizeLinear ReduceMean Relu Reshape Sigmoid \
                     Squeeze Sub Tanh";

/// ONNX's number for uint8, which is a quantised tensor's type unless a zero point has another.
const UINT8: i32 = 2;

pub struct Onnx<'a> {
    source: &'a Source,
    model: Model,
}

/// Stored weights, and the node that dequantises them if there is one.
struct Weights<'g> {
    stored: &'g Tensor,
    dequantize: Option<&'g coralnpu_onnx::Node>,
}

fn initializer<'g>(graph: &'g Graph, name: &str) -> Option<&'g Tensor> {
    graph.initializer.iter().find(|it| it.name == name)
}

fn weights<'g>(graph: &'g Graph, name: &String) -> Option<Weights<'g>> {
    let dequantize =
        graph.node.iter().find(|it| it.op_type == "DequantizeLinear" && it.output.contains(name));
    Some(Weights {
        stored: initializer(graph, dequantize.map_or(Some(name), |it| it.input.first())?)?,
        dequantize,
    })
}

fn integer(node: &coralnpu_onnx::Node, name: &str, default: i64) -> i64 {
    node.attribute(name).map_or(default, |it| it.i)
}

/// The axes of a node's weights for the channels that it reads, and for those that it writes.
fn mixing_axes(node: &coralnpu_onnx::Node) -> Option<[usize; 2]> {
    match &*node.op_type {
        "Conv" if integer(node, "group", 1) == 1 => Some([1, 0]),
        "Gemm" if integer(node, "transB", 0) != 0 => Some([1, 0]),
        "Gemm" | "MatMul" => Some([0, 1]),
        _ => None,
    }
}

fn resize_tensor(tensor: &mut Tensor, axis: usize, counts: [usize; 2]) -> Option<()> {
    let mut shape: Vec<_> =
        tensor.dims.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<_>>()?;
    match (tensor.float_data.len(), tensor.int32_data.len()) {
        _ if tensor.is_external() => return None,
        (1.., _) => tensor.float_data = resize(&tensor.float_data, &mut shape, axis, counts)?,
        (_, 1..) => tensor.int32_data = resize(&tensor.int32_data, &mut shape, axis, counts)?,
        _ => tensor.raw_data = resize(&tensor.raw_data, &mut shape, axis, counts)?.into(),
    }
    tensor.dims = shape.into_iter().map(|size| size as i64).collect();
    Some(())
}

impl<'a> Onnx<'a> {
    pub fn new(source: &'a Source) -> Option<Self> {
        let model = Model::read(source.bytes()).ok().filter(|it| !coralnpu_onnx::needs_inlining(it))?;
        Some(Self { source, model })
    }

    fn edited(&self, edit: impl FnOnce(&mut Graph) -> Option<()>) -> Option<String> {
        let (mut model, source) = (self.model.clone(), self.source);
        let graph = model.graph.as_mut()?;
        edit(graph)?;
        graph.value_info.clear();
        coralnpu_onnx::import(&model, source.bytes().len(), source.folder(), source.sizes()).ok()
    }

    /// Each constant of a node that has the channels, with their axis.
    fn operands(
        &self,
        node: &coralnpu_onnx::Node,
        [reads, writes]: [bool; 2],
        channels: usize,
    ) -> Vec<(Weights<'_>, usize)> {
        let mut all = Vec::new();
        for (position, name) in node.input.iter().enumerate() {
            let Some(found) = weights(self.model.main_graph(), name) else { continue };
            let own = found.stored.dims.iter().position(|&size| size == channels as i64);
            let axes = match mixing_axes(node) {
                Some([read, written]) if position == 1 => [reads.then_some(read), writes.then_some(written)],
                Some(_) => [own.filter(|_| writes), None],
                None => [own, None],
            };
            all.extend(axes.into_iter().flatten().map(|axis| (Weights { ..found }, axis)));
        }
        all
    }
}

impl Editable for Onnx<'_> {
    fn nodes(&self) -> Vec<Node> {
        let graph = self.model.main_graph();
        // Only what depends on an input has a number.
        let mut numbers: HashMap<_, _> = graph.arguments().map(|it| &it.name).zip(0..).collect();
        let (inputs, mut nodes) = (numbers.values().copied().collect(), Vec::new());
        for node in &graph.node {
            let inputs: Vec<_> = node.input.iter().filter_map(|name| numbers.get(name).copied()).collect();
            let mut number = |name| {
                let next = numbers.len();
                *numbers.entry(name).or_insert(next)
            };
            let outputs = node.output.iter().filter(|_| !inputs.is_empty()).map(&mut number).collect();
            let shape = || Some(&weights(graph, node.input.get(1)?)?.stored.dims);
            let role = match mixing_axes(node).and_then(|[_, written]| shape()?.get(written)) {
                Some(&channels) => Role::Mixes(channels as usize),
                None if node.op_type == "Conv" && shape().is_some_and(|it| it.get(1) == Some(&1)) => {
                    Role::Keeps
                }
                None if KEEPS.split(' ').any(|it| it == node.operator()) => Role::Keeps,
                None => Role::Fixed,
            };
            nodes.push(Node { name: node.layer_name().into(), role, inputs, outputs });
        }
        nodes.push(Node::ends(
            inputs,
            graph.output.iter().filter_map(|it| numbers.get(&it.name).copied()).collect(),
        ));
        nodes
    }

    fn with_channels(&self, group: &Group, channels: usize) -> Option<String> {
        let (own, mut resized) = (self.model.main_graph(), HashSet::new());
        for (&index, &uses) in &group.nodes {
            for (Weights { stored, dequantize }, axis) in
                self.operands(&own.node[index], uses, group.channels)
            {
                resized.insert((&stored.name, axis));
                let along =
                    dequantize.filter(|it| integer(it, "axis", 1) == axis as i64 || stored.dims.len() == 1);
                let parameters =
                    along.into_iter().flat_map(|it| &it.input[1..]).filter_map(|it| initializer(own, it));
                resized.extend(
                    parameters.filter(|it| matches!(it.dims[..], [2..=i64::MAX])).map(|it| (&it.name, 0)),
                );
            }
        }
        self.edited(|graph| {
            for (name, axis) in resized {
                let tensor = graph.initializer.iter_mut().find(|it| it.name == *name)?;
                resize_tensor(tensor, axis, [group.channels, channels])?;
            }
            for &index in group.nodes.keys() {
                let groups =
                    graph.node[index].attribute.iter_mut().filter(|it| it.name == "group" && it.i > 1);
                groups.for_each(|it| it.i = channels as i64);
            }
            Some(())
        })
    }

    fn with_stored_boundary(&self) -> Option<String> {
        let own = self.model.main_graph();
        let readers = |name: &String| own.all_nodes().iter().filter(|it| it.input.contains(name)).count();
        self.edited(|graph| {
            let mut dropped = Vec::new();
            for (index, node) in own.node.iter().enumerate() {
                let Some((from, to)) = node.input.first().zip(node.output.first()) else { continue };
                let (ends, old, new) = match &*node.op_type {
                    "QuantizeLinear" => (&mut graph.input, from, to),
                    "DequantizeLinear" => (&mut graph.output, to, from),
                    _ => continue,
                };
                let is_alone = |_: &&mut Value| readers(old) == usize::from(old == from);
                let Some(end) = ends.iter_mut().find(|end| end.name == *old).filter(is_alone) else {
                    continue;
                };
                let zero_point = node.input.get(2).and_then(|name| initializer(own, name));
                end.name.clone_from(new);
                end.r#type.as_mut()?.tensor_type.as_mut()?.elem_type =
                    zero_point.map_or(UINT8, |it| it.data_type);
                dropped.push(index);
            }
            dropped.iter().rev().for_each(|&index| _ = graph.node.remove(index));
            (!dropped.is_empty()).then_some(())
        })
    }
}
