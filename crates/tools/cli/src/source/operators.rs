//! A model's operators as a report lists them.

use std::collections::HashMap;

use coralnpu_report::Operator;

use super::{Format, Source};
use crate::dtype;
use crate::tensor::TensorType;

impl Source {
    /// Only TFLite and ONNX models have any.
    pub fn operators(&self) -> Vec<Operator> {
        match self.format {
            Format::Tflite => {
                coralnpu_tflite::Model::read(&self.bytes).map_or(Vec::new(), |it| of_tflite(&it))
            }
            Format::Onnx => coralnpu_onnx::Model::read(self.bytes()).map_or(Vec::new(), |it| of_onnx(&it)),
            _ => Vec::new(),
        }
    }
}

fn of_tflite(model: &coralnpu_tflite::Model) -> Vec<Operator> {
    let mut all = Vec::new();
    for graph in &model.subgraphs {
        let ty = |&index: &usize| {
            let tensor = Some(&graph.tensors[index]).filter(|it| !it.is_constant())?;
            let shape = tensor.shape.iter().copied().map(Some).collect();
            Some(TensorType { element: dtype::of_numpy(&tensor.element.to_string())?, shape }.to_string())
        };
        all.extend(graph.operators.iter().enumerate().map(|(index, operator)| Operator {
            kind: operator.name().into(),
            name: graph.layer_title(index),
            inputs: operator.inputs.iter().flatten().filter_map(ty).collect(),
            outputs: operator.outputs.iter().filter_map(ty).collect(),
        }));
    }
    all
}

fn of_onnx(model: &coralnpu_onnx::Model) -> Vec<Operator> {
    let graph = model.main_graph();
    let ty = |value: &coralnpu_onnx::Value| {
        let shape = value.shape()?.into_iter().map(|size| size.map(|it| it as usize)).collect();
        Some(TensorType { element: dtype::of_onnx(value.element_type()?)?, shape }.to_string())
    };
    let weights: Vec<_> = graph.initializer.iter().map(|it| &it.name).collect();
    let values = graph.input.iter().chain(&graph.value_info).chain(&graph.output);
    let mut types: HashMap<_, _> = values.filter_map(|value| Some((&value.name, ty(value)?))).collect();
    weights.iter().for_each(|name| _ = types.remove(name));
    // What is computed from weights alone is a constant too.
    let mut constants: std::collections::HashSet<_> = weights.into_iter().collect();
    let operator = |node: &'_ coralnpu_onnx::Node, types: &HashMap<&String, String>| {
        let known = |names: &[String]| names.iter().filter_map(|name| types.get(name).cloned()).collect();
        Operator {
            kind: node.operator(),
            name: node.layer_name().into(),
            inputs: known(&node.input),
            outputs: known(&node.output),
        }
    };
    let mut all = Vec::new();
    for node in graph.all_nodes() {
        if node.input.iter().all(|name| name.is_empty() || constants.contains(name)) {
            constants.extend(&node.output);
            node.output.iter().for_each(|name| _ = types.remove(name));
        } else {
            all.push(operator(node, &types));
        }
    }
    all
}
