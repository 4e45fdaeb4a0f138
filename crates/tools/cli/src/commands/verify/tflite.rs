//! A TFLite model, whose reference is tflite-micro, or LiteRT where that cannot run it.

use coralnpu_tflite::{Element as Stored, Model, Operator, Subgraph, Tensor};
use serde_json::json;

use super::bench::Bench;
use super::reference::{Reference, run_script};
use super::{Layer, Subject};
use crate::dtype;
use crate::error::{Error, Result};
use crate::python::{LITERT, Script, TFLITE_MICRO};
use crate::runner::function::Function;
use crate::seeded::Input;
use crate::source::{Ending, Source};
use crate::tensor::{Dtype, TensorType};

const SCRIPT: &str = include_str!("run_tflite.py");

pub struct Tflite<'a> {
    source: &'a Source,
    model: Model<'a>,
    /// That of the function.
    subgraph: usize,
    is_stateful: bool,
    /// The tensors of its results.
    outputs: Vec<usize>,
    /// The operator and the tensor of each layer.
    layers: Vec<(usize, usize)>,
}

impl<'a> Tflite<'a> {
    pub fn new(source: &'a Source, function: &Function) -> Result<Self> {
        let model = Model::read(source.bytes()).map_err(|cause| Error::file(&source.path, cause))?;
        let signature = function.names().find_map(|name| model.signatures.iter().find(|it| it.key == name));
        let subgraph = signature.map_or(0, |signature| signature.subgraph);
        let graph = &model.subgraphs[subgraph];
        let outputs = source.ending().map_or(&graph.outputs, |ending| &ending.tensors).clone();
        // Weights that are only being unpacked are no layer.
        let mut is_constant: Vec<_> =
            graph.tensors.iter().map(|it| it.is_constant() && !it.is_variable).collect();
        let mut layers = Vec::new();
        for index in graph.operators_for(&outputs) {
            let Operator { inputs, outputs, .. } = &graph.operators[index];
            let unpacks = !inputs.is_empty() && inputs.iter().flatten().all(|&input| is_constant[input]);
            for &tensor in outputs {
                is_constant[tensor] = unpacks;
                layers.extend(
                    (!unpacks && element(&graph.tensors[tensor]).is_some()).then_some((index, tensor)),
                );
            }
        }
        Ok(Self { source, model, subgraph, is_stateful: function.interface.stateful, outputs, layers })
    }

    fn graph(&self) -> &Subgraph<'a> {
        &self.model.subgraphs[self.subgraph]
    }

    /// A stripped model has only the index, which `--output-tensors` takes too.
    fn name(&self, tensor: usize) -> String {
        match self.graph().tensors[tensor].short_name() {
            "" => tensor.to_string(),
            name => name.into(),
        }
    }
}

fn element(tensor: &Tensor) -> Option<Dtype> {
    dtype::of_numpy(&tensor.element.to_string())
}

/// The stored values of a quantised tensor as [`Input::range`] has them, and its scale.
fn stored_range(tensor: &Tensor) -> Option<([f64; 3], f64)> {
    let (low, high) = match tensor.element {
        Stored::U8 => (0.0, 255.0),
        Stored::I8 => (-128.0, 127.0),
        Stored::I16 => (-32768.0, 32767.0),
        _ => return None,
    };
    let quantization = tensor.quantization.as_ref()?;
    Some(([low, (quantization.zero_points[0] as f64).clamp(low, high), high], quantization.scales[0].into()))
}

impl Subject for Tflite<'_> {
    fn inputs(&self) -> Result<Vec<Input>> {
        let graph = self.graph();
        let shapes =
            graph.input_shapes(self.source.batch()).map_err(|cause| Error::file(&self.source.path, cause))?;
        let input = |(&index, shape): (&usize, Vec<usize>)| {
            let tensor = &graph.tensors[index];
            let cause =
                || format!("input {:?} is {}, which verify cannot give it", tensor.name, tensor.element);
            let element = element(tensor).ok_or_else(|| Error::file(&self.source.path, cause()))?;
            // A float input that is quantised first has the range of that.
            let quantize = graph
                .operators
                .iter()
                .find(|it| it.builtin() == Some("QUANTIZE") && it.inputs == [Some(index)]);
            let reals =
                quantize.filter(|_| element == Dtype::F32).and_then(|it| stored_range(graph.output(it, 0)?));
            let range = stored_range(tensor)
                .map(|(range, _)| range)
                .or(reals.map(|(range, scale)| range.map(|it| (it - range[1]) * scale)));
            let spec = TensorType { shape: shape.into_iter().map(Some).collect(), element };
            Ok(Input { name: tensor.name.clone(), spec, range })
        };
        graph.inputs.iter().zip(shapes).map(input).collect()
    }

    fn result_names(&self) -> Vec<String> {
        self.outputs.iter().map(|&tensor| self.name(tensor)).collect()
    }

    fn layers(&self) -> Vec<Layer> {
        let layer = |&(index, tensor): &(usize, usize)| Layer {
            place: format!("operator {index}, {}", self.graph().operators[index].name()),
            name: self.name(tensor),
            result: self.outputs.iter().position(|&output| output == tensor),
        };
        self.layers.iter().map(layer).collect()
    }

    fn exposing(&self, layers: &[usize]) -> Result<Source> {
        let tensors =
            self.outputs.iter().copied().chain(layers.iter().map(|&it| self.layers[it].1)).collect();
        Ok(self.source.with_ending(Ending { subgraph: self.subgraph, tensors }))
    }

    fn reference(&self, source: &Source, bench: &Bench) -> Result<Reference> {
        let outputs = source.ending().map_or(&self.outputs, |ending| &ending.tensors);
        let run = |package, library: &str| {
            let resets = self.is_stateful && !bench.is_stream;
            let request =
                json!({"library": library, "subgraph": self.subgraph, "outputs": outputs, "resets": resets})
                    .to_string();
            run_script(&Script { package, text: SCRIPT }, request.as_ref(), source, bench)
        };
        let why = match run(&TFLITE_MICRO, "tflite-micro")? {
            Ok(reference) => return Ok(reference),
            Err(cause) => format!("tflite-micro cannot run it: {}", cause.trim_end_matches('.')),
        };
        match run(&LITERT, "LiteRT")? {
            Ok(reference) => Ok(Reference { note: Some(why), ..reference }),
            Err(cause) => {
                Err(Error::file(&source.path, format!("has no reference: {why}; nor can LiteRT: {cause}")))
            }
        }
    }
}
