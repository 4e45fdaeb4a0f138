//! Lowers the TFLite operators that Arm's importer refuses, or computes otherwise than tflite-micro.
//!
//! [`prepare`] writes an MLIR function for each, and leaves a custom operator in its place. The importer carries
//! that through as `tosa.custom`, and [`Functions::link`] then makes it a call.
#![forbid(unsafe_code)]

mod fixed;
mod ir;
mod layer;
mod refusal;
mod repair;
mod rules;
mod shapes;

use std::num::NonZeroU16;

use coralnpu_tflite::{Activation, BatchError, Code, Element, Model, Operator, Subgraph, TooLarge};

use crate::ir::Builder;
use crate::layer::Layer;
pub use crate::refusal::{Refusal, Refusals};
use crate::shapes::MAX_ELEMENTS;

/// Starts the name of each function, and the custom code that stands for it.
const PREFIX: &str = "coralnpu.layer.";

/// What widened weights and the functions' text may take. Both repeat what the file may hold only once.
const MAX_ADDED_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Refused(#[from] Refusals),
    #[error("has constants that unfold past the limit of {} MiB when it is imported", MAX_ADDED_BYTES >> 20)]
    Unfolds,
    #[error(
        "has a tensor {name:?} of the shape {shape:?}, which is past the limit of {MAX_ELEMENTS} elements"
    )]
    LargeTensor { name: String, shape: Vec<usize> },
}

/// Counts what is added to the model, against [`MAX_ADDED_BYTES`].
#[derive(Default)]
struct Added(usize);

impl Added {
    fn add(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 += bytes;
        if self.0 > MAX_ADDED_BYTES { Err(Error::Unfolds) } else { Ok(()) }
    }
}

/// What becomes of an operator.
enum Lowered {
    LeftToImporter,
    /// Its text, and the tensors that it takes.
    Function(String, Vec<usize>),
    Refused(String),
}

/// A model that is ready for the importer.
pub struct Prepared {
    pub file: Vec<u8>,
    pub functions: Functions,
}

/// The MLIR of the operators that were taken out.
#[derive(Default)]
pub struct Functions(Vec<String>);

pub fn prepare(mut model: Model, batch: Option<NonZeroU16>) -> Result<Prepared, Error> {
    model.fix_batch(batch)?;
    let (mut functions, mut refusals) = (Functions::default(), Vec::new());
    let mut added = Added::default();
    for (number, graph) in model.subgraphs.iter_mut().enumerate() {
        if let Some(tensor) = graph.tensors.iter().find(|tensor| tensor.elements() > MAX_ELEMENTS) {
            return Err(Error::LargeTensor { name: tensor.name.clone(), shape: tensor.shape.clone() });
        }
        let mut shapes = shapes::infer(graph);
        let mut nibbles = graph.tensors.iter().filter(|it| it.element == Element::I4 && it.is_constant());
        nibbles.try_for_each(|tensor| added.add(2 * tensor.data.len()))?;
        repair::widen_nibbles(graph);
        let operators = std::mem::take(&mut graph.operators).into_iter().enumerate();
        let parts = |(index, operator)| repair::by_result(operator).into_iter().map(move |it| (index, it));
        for (index, mut operator) in operators.flat_map(parts) {
            let name = format!("{PREFIX}{}", functions.0.len());
            let mut lowered = lower(graph, &operator, &shapes, &name, rules::find, &mut added)?;
            if matches!(lowered, Lowered::LeftToImporter)
                && split_activation(graph, &mut operator, &mut shapes)
            {
                lowered = lower(graph, &operator, &shapes, &name, rules::find_activation, &mut added)?;
            }
            match lowered {
                Lowered::LeftToImporter => repair::push(graph, operator, &shapes),
                Lowered::Function(function, inputs) => {
                    functions.0.push(function);
                    for &tensor in inputs.iter().chain(&operator.outputs) {
                        shapes::fix(graph, tensor, &shapes);
                    }
                    graph.operators.push(Operator::new(Code::Custom(name), &inputs, &operator.outputs));
                }
                Lowered::Refused(cause) => {
                    refusals.push(Refusal::new(graph, number, index, &operator, cause))
                }
            }
        }
    }
    refusals.dedup();
    if !refusals.is_empty() {
        return Err(Refusals(refusals).into());
    }
    Ok(Prepared { file: model.write()?, functions })
}

/// If the importer must not see the fused activation, appends `operator` without it, and leaves it the rest.
fn split_activation(graph: &mut Subgraph, operator: &mut Operator, shapes: &mut shapes::Shapes) -> bool {
    let builder = Builder::new("");
    if Layer::new(&builder, graph, operator, shapes).and_then(|it| rules::find_activation(&it)).is_none() {
        return false;
    }
    let (mut plain, result) = (operator.clone(), operator.outputs[0]);
    let unbounded = graph.add(graph.tensors[result].clone());
    shapes.resize(unbounded, None);
    shapes.push(shapes[result].clone());
    (plain.outputs, operator.inputs) = (vec![unbounded], vec![Some(unbounded)]);
    plain.drop_activation();
    repair::push(graph, plain, shapes);
    true
}

/// Writes the function `name` for `operator`, if `find` has a rule for it.
fn lower(
    graph: &Subgraph,
    operator: &Operator,
    shapes: &shapes::Shapes,
    name: &str,
    find: fn(&Layer) -> Option<rules::Rule>,
    added: &mut Added,
) -> Result<Lowered, Error> {
    if matches!(operator.code, Code::Custom(_)) {
        return Ok(Lowered::Refused("it is a custom operator".into()));
    }
    let takes_none = matches!(operator.builtin(), Some("CONCATENATION" | "L2_NORMALIZATION"));
    if takes_none && operator.options().activation != Activation::None {
        return Ok(Lowered::Refused(
            "it has a fused activation, with which TFLite does not run it either".into(),
        ));
    }
    let builder = Builder::new(graph.layer_name(operator));
    let Some(layer) = Layer::new(&builder, graph, operator, shapes) else {
        return Ok(Lowered::LeftToImporter);
    };
    let Some(rule) = find(&layer) else { return Ok(Lowered::LeftToImporter) };
    // The constants count before a rule reads them, at two digits a byte: one operator may take the same many times.
    let constants: usize = operator.inputs.iter().flatten().map(|&it| 2 * graph.tensors[it].data.len()).sum();
    added.add(constants)?;
    let result = match rule(&layer).and_then(|result| layer.checked(result)) {
        Ok(result) => result,
        Err(cause) => return Ok(Lowered::Refused(cause)),
    };
    let (inputs, arguments): (Vec<_>, Vec<_>) = layer.arguments().into_iter().unzip();
    let function = builder.function(name, &arguments, result);
    added.add(function.len().saturating_sub(constants))?;
    Ok(Lowered::Function(function, inputs))
}

impl Functions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the functions to the imported module, which is in MLIR's generic form, and calls them.
    pub fn link(&self, module: &str) -> String {
        let mut linked = String::with_capacity(module.len());
        for line in module.split_inclusive('\n') {
            linked += call(line).as_deref().unwrap_or(line);
            if line.starts_with("\"builtin.module\"") {
                linked.extend(self.0.iter().map(String::as_str));
            }
        }
        linked
    }
}

/// The call that replaces `line`, if that is one of our custom operators.
fn call(line: &str) -> Option<String> {
    // The first string of a line is the name of its operation.
    let (results, rest) = line.split_once('"')?;
    let (operands, rest) = rest.strip_prefix("tosa.custom\"")?.split_once(" <{")?;
    let (number, rest) = rest.split_once(PREFIX)?.1.split_once('"')?;
    Some(format!("{results}\"func.call\"{operands} <{{callee = @{PREFIX}{number}{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_model_is_prepared_or_refused_without_a_panic() {
        const DIGITS: &[u8] = include_bytes!("../../../../examples/digits/digits.tflite");
        let mut rng = fastrand::Rng::with_seed(0);
        let mut lowered = 0;
        for _ in 0..20_000 {
            let mut model = Model::read(DIGITS).unwrap();
            let graph = &mut model.subgraphs[0];
            let (tensors, index) = (graph.tensors.len(), rng.usize(..graph.operators.len()));
            let operator = &mut graph.operators[index];
            operator.code = Code::named(rng.choice(rules::RULES).unwrap().0);
            operator.inputs.resize(rng.choice([0, 1, 2, 3, 4, 24]).unwrap(), None);
            for input in &mut operator.inputs {
                *input = if rng.u8(..3) == 0 { Some(rng.usize(..tensors)) } else { *input };
            }
            let element = rng.choice([Element::I8, Element::I16, Element::F32]).unwrap();
            for tensor in graph.tensors.iter_mut().filter(|tensor| !tensor.is_constant()) {
                tensor.element = element;
                match (rng.u8(..30), &mut tensor.quantization) {
                    (0, _) => tensor.shape = (0..rng.u8(..5)).map(|_| rng.usize(..4)).collect(),
                    (1, Some(it)) => it.scales[0] = f32::from_bits(rng.u32(..)),
                    (2, Some(it)) => it.zero_points[0] = rng.i64(..),
                    (_, Some(it)) if element == Element::I16 => it.zero_points[0] = 0,
                    _ => {}
                }
            }
            lowered += prepare(model, None).map_or(0, |prepared| prepared.functions.0.len());
        }
        assert!(lowered > 1000, "{lowered}");
    }
}
