//! Changes to the main subgraph of a TFLite model.

use coralnpu_tflite::{Element, Model, Operator, Request, Subgraph, Tensor};

use super::Editable;
use super::channels::{Group, Node, Role, resize};
use crate::source::Source;

/// The operators that keep the last axis of their inputs, or fold others into it.
const KEEPS: &str = "ADD AVERAGE_POOL_2D DEPTHWISE_CONV_2D DEQUANTIZE HARD_SWISH LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN \
                     MUL PAD PADV2 PRELU QUANTIZE RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SQUEEZE SUB TANH";

pub struct Tflite<'a> {
    source: &'a Source,
    model: Model<'a>,
}

impl<'a> Tflite<'a> {
    pub fn new(source: &'a Source) -> Option<Self> {
        Some(Self { source, model: Model::read(source.bytes()).ok()? })
    }

    fn edited(&self, edit: impl FnOnce(&mut Subgraph<'a>) -> Option<()>) -> Option<String> {
        let mut model = self.model.clone();
        edit(&mut model.subgraphs[0])?;
        let request = Request { batch: self.source.batch(), ending: self.source.ending().cloned() };
        coralnpu_tflite::import(&model, &request).ok().map(|imported| imported.mlir)
    }
}

fn resize_constant(tensor: &mut Tensor, axis: usize, counts: [usize; 2]) -> Option<()> {
    (tensor.is_constant() && tensor.sparsity.is_none() && tensor.element.bits()? >= 8).then_some(())?;
    let size = *tensor.shape.get(axis)?;
    tensor.data = resize(&tensor.data, &mut tensor.shape, axis, counts)?.into();
    if let Some(parameters) = tensor.quantization.as_mut().filter(|it| it.scales.len() > 1 && it.axis == axis)
    {
        parameters.scales = resize(&parameters.scales, &mut [size], 0, counts)?;
        parameters.zero_points = resize(&parameters.zero_points, &mut [size], 0, counts)?;
    }
    Some(())
}

/// Gives the operator a changed copy of the constant at `position`, which others may share. The axis is else the last.
fn resize_operand(
    graph: &mut Subgraph,
    (index, position): (usize, usize),
    axis: Option<usize>,
    counts: [usize; 2],
) -> Option<()> {
    let Some(mut tensor) = graph.input(&graph.operators[index], position).cloned() else { return Some(()) };
    let axis = axis.or(tensor.shape.len().checked_sub(1))?;
    resize_constant(&mut tensor, axis, counts)?;
    graph.operators[index].inputs[position] = Some(graph.tensors.len());
    graph.tensors.push(tensor);
    Some(())
}

impl Editable for Tflite<'_> {
    fn nodes(&self) -> Vec<Node> {
        let graph = self.model.main();
        let node = |(index, operator): (usize, &Operator)| {
            let role = match (operator.builtin(), graph.input(operator, 1).and_then(|it| it.shape.first())) {
                (Some("CONV_2D" | "FULLY_CONNECTED"), Some(&channels)) => Role::Mixes(channels),
                (Some(name), _) if KEEPS.split(' ').any(|it| it == name) => Role::Keeps,
                _ => Role::Fixed,
            };
            let inputs =
                operator.inputs.iter().flatten().copied().filter(|&it| !graph.tensors[it].is_constant());
            Node {
                name: graph.layer_title(index),
                role,
                inputs: inputs.collect(),
                outputs: operator.outputs.clone(),
            }
        };
        let outputs = self.source.ending().map_or(&graph.outputs, |ending| &ending.tensors);
        graph
            .operators
            .iter()
            .enumerate()
            .map(node)
            .chain([Node::ends(graph.inputs.clone(), outputs.clone())])
            .collect()
    }

    fn with_channels(&self, group: &Group, channels: usize) -> Option<String> {
        let counts = [group.channels, channels];
        self.edited(|graph| {
            for &tensor in &group.tensors {
                let last =
                    graph.tensors[tensor].shape.last_mut().filter(|it| it.is_multiple_of(group.channels))?;
                *last = *last / group.channels * channels;
            }
            for (&index, &[reads, writes]) in &group.nodes {
                let operator = graph.operators[index].clone();
                let is_per_channel = |position: &usize| {
                    graph
                        .input(&operator, *position)
                        .is_some_and(|it| it.is_constant() && it.shape.last() == Some(&group.channels))
                };
                let operands: Vec<_> = match operator.builtin()? {
                    "CONV_2D" | "FULLY_CONNECTED" => {
                        let all = [(reads, (1, None)), (writes, (1, Some(0))), (writes, (2, None))];
                        all.into_iter().filter(|it| it.0).map(|it| it.1).collect()
                    }
                    "DEPTHWISE_CONV_2D" => vec![(1, None), (2, None)],
                    "ADD" | "SUB" | "MUL" | "PRELU" => {
                        (0..2).filter(is_per_channel).map(|it| (it, None)).collect()
                    }
                    // It then has the shape of its result.
                    "RESHAPE" => {
                        graph.operators[index].inputs.truncate(1);
                        graph.operators[index].options.list = None;
                        Vec::new()
                    }
                    _ => Vec::new(),
                };
                operands.into_iter().try_for_each(|(position, axis)| {
                    resize_operand(graph, (index, position), axis, counts)
                })?;
            }
            Some(())
        })
    }

    fn with_stored_boundary(&self) -> Option<String> {
        self.edited(|graph| {
            let (own, mut dropped) = (self.model.main(), Vec::new());
            let readers =
                |tensor: usize| own.operators.iter().filter(|it| it.inputs.contains(&Some(tensor))).count();
            let is_float = |tensor: usize| own.tensors[tensor].element == Element::F32;
            for (index, operator) in own.operators.iter().enumerate() {
                let (&[Some(from)], &[to]) = (&operator.inputs[..], &operator.outputs[..]) else { continue };
                let (ends, old, new) = match operator.builtin() {
                    Some("QUANTIZE")
                        if is_float(from) && readers(from) == 1 && !own.outputs.contains(&from) =>
                    {
                        (&mut graph.inputs, from, to)
                    }
                    Some("DEQUANTIZE") if own.tensors[from].quantization.is_some() && readers(to) == 0 => {
                        (&mut graph.outputs, to, from)
                    }
                    _ => continue,
                };
                for end in ends.iter_mut().filter(|end| **end == old) {
                    *end = new;
                    dropped.push(index);
                }
            }
            dropped.dedup();
            dropped.iter().rev().for_each(|&index| _ = graph.operators.remove(index));
            (!dropped.is_empty()).then_some(())
        })
    }
}
