//! A TFLite model, whose reference is tflite-micro, or LiteRT where that cannot run it.

use coralnpu_tflite::{Element as Stored, Model, Tensor};

use super::bench::Bench;
use super::reference::{Reference, run_script};
use super::{Layer, Subject};
use crate::error::{Error, Result};
use crate::python::{LITERT, Script, TFLITE_MICRO};
use crate::seeded::Input;
use crate::source::Source;
use crate::tensor::{Element, TensorType};

const SCRIPT: &str = include_str!("run_tflite.py");

pub struct Tflite<'a> {
    source: &'a Source,
    model: Model<'a>,
    /// The operator and the tensor of each layer.
    layers: Vec<(usize, usize)>,
}

impl<'a> Tflite<'a> {
    pub fn new(source: &'a Source) -> Result<Self> {
        let model = Model::read(source.bytes()).map_err(|cause| Error::file(&source.path, cause))?;
        let graph = model.main();
        // Weights that are only being unpacked are no layer.
        let computes = |index: &usize| {
            graph.operators[*index].inputs.iter().flatten().any(|&it| !graph.tensors[it].is_constant())
        };
        let results =
            |index: usize| graph.operators[index].outputs.iter().map(move |&tensor| (index, tensor));
        let layers = (0..graph.operators.len()).filter(computes).flat_map(results);
        let layers = layers.filter(|&(_, tensor)| element(&graph.tensors[tensor]).is_some()).collect();
        Ok(Self { source, model, layers })
    }
}

fn element(tensor: &Tensor) -> Option<Element> {
    Some(match tensor.element {
        Stored::F32 => Element::F32,
        Stored::F16 => Element::F16,
        Stored::BOOL => Element::Bool,
        Stored::U8 => Element::Unsigned(8),
        Stored::I8 | Stored::I16 | Stored::I32 | Stored::I64 => {
            Element::Integer(tensor.element.bits()? as u8)
        }
        _ => return None,
    })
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
        let graph = self.model.main();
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
            let reals = quantize
                .filter(|_| element == Element::F32)
                .and_then(|it| stored_range(graph.output(it, 0)?));
            let range = stored_range(tensor)
                .map(|(range, _)| range)
                .or(reals.map(|(range, scale)| range.map(|it| (it - range[1]) * scale)));
            let spec = TensorType { shape: shape.into_iter().map(Some).collect(), element };
            Ok(Input { name: tensor.name.clone(), spec, range })
        };
        graph.inputs.iter().zip(shapes).map(input).collect()
    }

    fn result_names(&self) -> Vec<String> {
        self.model
            .main()
            .outputs
            .iter()
            .map(|&tensor| layer_name(&self.model.main().tensors[tensor]))
            .collect()
    }

    fn layers(&self) -> Vec<Layer> {
        let graph = self.model.main();
        let layer = |&(index, tensor): &(usize, usize)| Layer {
            place: format!("operator {index}, {}", graph.operators[index].name()),
            name: layer_name(&graph.tensors[tensor]),
            result: graph.outputs.iter().position(|&output| output == tensor),
        };
        self.layers.iter().map(layer).collect()
    }

    fn exposing(&self, _: &[usize]) -> Result<Vec<u8>> {
        Err(Error::file(&self.source.path, "is a TFLite model, whose layers cannot be exposed"))
    }

    fn reference(&self, source: &Source, bench: &Bench) -> Result<Reference> {
        let run =
            |package, name: &str| run_script(&Script { package, text: SCRIPT }, name.as_ref(), source, bench);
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

/// TensorFlow joins the names of fused operations with semicolons.
fn layer_name(tensor: &Tensor) -> String {
    tensor.name.split(';').find(|name| !name.is_empty()).unwrap_or_default().to_owned()
}
