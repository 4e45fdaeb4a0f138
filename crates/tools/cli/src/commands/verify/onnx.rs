//! An ONNX model, whose reference is onnxruntime.

use std::collections::{HashMap, HashSet};

use coralnpu_onnx::{Extent, Model, Node, Value};

use super::bench::Bench;
use super::reference::{Reference, run_script};
use super::{Layer, Subject};
use crate::dtype;
use crate::error::{Error, Result};
use crate::python::{ONNX_RUNTIME, Script};
use crate::seeded::Input;
use crate::source::Source;
use crate::tensor::TensorType;

const SCRIPT: Script = Script { package: &ONNX_RUNTIME, text: include_str!("run_onnx.py") };

/// How the names of the operators start that give quantised results.
const ROUNDING: [&str; 4] = ["QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm"];

pub struct Onnx<'a> {
    source: &'a Source,
    model: Model,
    /// The node and the tensor of each layer.
    layers: Vec<(usize, String)>,
}

impl<'a> Onnx<'a> {
    pub fn new(source: &'a Source) -> Result<Self> {
        let model = Model::read(source.bytes()).map_err(|cause| Error::file(&source.path, cause))?;
        let (graph, mut layers) = (model.main_graph(), Vec::new());
        let mut varying: HashSet<_> = graph.arguments().map(|input| &input.name).collect();
        // In a quantised model a layer is a node and the quantisation of its result.
        let quantizers = graph.node.iter().rev().filter(|node| node.op_type == "QuantizeLinear");
        let quantized: HashMap<_, _> =
            quantizers.filter_map(|node| node.input.first().zip(node.output.first())).collect();
        let mut listed = HashSet::new();
        for (index, node) in graph.node.iter().enumerate() {
            if !node.input.iter().any(|input| varying.contains(input)) {
                continue;
            }
            varying.extend(node.output.iter().filter(|name| !name.is_empty()));
            let Some(result) = node.output.first().filter(|name| !name.is_empty()) else { continue };
            let result = quantized.get(result).copied().unwrap_or(result);
            let is_result = graph.output.iter().any(|output| output.name == *result);
            if (node.op_type != "DequantizeLinear" || is_result) && listed.insert(result) {
                layers.push((index, result.clone()));
            }
            // Its zero point is rounded too.
            let zero =
                node.output.get(2).filter(|it| node.op_type == "DynamicQuantizeLinear" && !it.is_empty());
            layers.extend(zero.map(|it| (index, it.clone())));
        }
        Ok(Self { source, model, layers })
    }
}

fn input(value: &Value, shape: Option<Vec<Extent>>) -> Option<Input> {
    let element = dtype::of_onnx(value.element_type()?)?;
    let shape = shape?.into_iter().map(Extent::ok).collect();
    Some(Input { name: value.name.clone(), spec: TensorType { shape, element }, range: None })
}

impl Subject for Onnx<'_> {
    fn inputs(&self) -> Result<Vec<Input>> {
        let (graph, path) = (self.model.main_graph(), &self.source.path);
        let shapes = self.source.sizes().of_inputs(&self.model).map_err(|cause| Error::file(path, cause))?;
        let input = |(value, shape): (&Value, _)| {
            let cause = || format!("input {:?} is not a tensor of numbers with a known rank", value.name);
            input(value, shape).ok_or_else(|| Error::file(path, cause()))
        };
        graph.arguments().zip(shapes).map(input).collect()
    }

    fn result_names(&self) -> Vec<String> {
        self.model.main_graph().output.iter().map(|output| output.name.clone()).collect()
    }

    fn layers(&self) -> Vec<Layer> {
        let graph = self.model.main_graph();
        let layer = |(index, tensor): &(usize, String)| Layer {
            place: format!("node {index}, {}", graph.node[*index].operator()),
            name: graph.node[*index].layer_name().to_owned(),
            result: graph.output.iter().position(|output| output.name == *tensor),
        };
        self.layers.iter().map(layer).collect()
    }

    fn rounded_layers(&self) -> Vec<usize> {
        let nodes = self.model.main_graph().node.iter();
        let rounds = |node: &&Node| ROUNDING.iter().any(|it| node.op_type.starts_with(it));
        let rounded: HashSet<_> = nodes.filter(rounds).flat_map(|node| &node.output).collect();
        (0..self.layers.len()).filter(|&index| rounded.contains(&self.layers[index].1)).collect()
    }

    fn exposing(&self, layers: &[usize]) -> Result<Source> {
        let names = layers.iter().map(|&it| self.layers[it].1.clone());
        Ok(self.source.with_contents(coralnpu_onnx::with_outputs(self.source.bytes(), names)))
    }

    fn reference(&self, source: &Source, bench: &Bench) -> Result<Reference> {
        run_script(&SCRIPT, source.folder().as_os_str(), source, bench)?.map_err(|cause| {
            Error::file(&source.path, format!("has no reference: onnxruntime cannot run it: {cause}"))
        })
    }
}
