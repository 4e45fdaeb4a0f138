//! An ONNX model, whose reference is onnxruntime.

use std::collections::{HashMap, HashSet};

use coralnpu_onnx::{Model, Value};

use super::bench::Bench;
use super::reference::{Reference, run_script};
use super::{Layer, Subject};
use crate::error::{Error, Result};
use crate::python::{ONNX_RUNTIME, Script};
use crate::seeded::Input;
use crate::source::Source;
use crate::tensor::{Element, TensorType};

const SCRIPT: Script = Script { package: &ONNX_RUNTIME, text: include_str!("run_onnx.py") };

/// The host's names for ONNX's element types, from number 1.
const ELEMENTS: [&str; 13] =
    ["f32", "ui8", "i8", "ui16", "i16", "i32", "i64", "", "i1", "f16", "f64", "ui32", "ui64"];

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
        }
        Ok(Self { source, model, layers })
    }

    fn input(&self, value: &Value) -> Option<Input> {
        let element =
            Element::named(ELEMENTS.get(usize::try_from(value.element_type()?).ok()?.checked_sub(1)?)?)?;
        let mut shape: Vec<_> =
            value.shape()?.iter().map(|size| size.filter(|&it| it > 0).map(|it| it as usize)).collect();
        if let Some(batch @ None) = shape.get_mut(value.batch_axis()) {
            *batch = Some(self.source.batch().map_or(1, |batch| batch.get().into()));
        }
        Some(Input { name: value.name.clone(), spec: TensorType { shape, element }, range: None })
    }
}

impl Subject for Onnx<'_> {
    fn inputs(&self) -> Result<Vec<Input>> {
        let input = |value: &Value| {
            let cause = || format!("input {:?} is not a tensor of numbers with a known rank", value.name);
            self.input(value).ok_or_else(|| Error::file(&self.source.path, cause()))
        };
        self.model.main_graph().arguments().map(input).collect()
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
