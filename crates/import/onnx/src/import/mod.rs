//! A model whose shapes are known, as one function of MLIR.

mod call;
mod constant;
mod form;
mod operand;
mod scope;

use std::path::Path;

use coralnpu_layers::{Builder, Fault, Tensor};
use serde_json::json;

pub(crate) use self::call::{Call, axis, size};
pub(crate) use self::form::{Form, Scaled};
pub(crate) use self::operand::{Operand, map, map_all, once};
use self::scope::Scope;
pub(crate) use self::scope::Slot;
use crate::element::Element;
use crate::{Model, Node, Refusal, Sizes, SizesError, Value};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Sizes(#[from] SizesError),
    #[error("{0}")]
    Weights(String),
    /// The names of the dimensions.
    #[error("has dynamic dimensions; fix them with {}", dimension_flags(.0))]
    Dynamic(Vec<String>),
    #[error("has an input or a result {name:?} that cannot be imported: {fault}")]
    Port { name: String, fault: Fault },
    #[error(transparent)]
    Refused(#[from] Refusal),
}

fn dimension_flags(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| format!("--dim={}=N", name.escape_debug()))).join(" ")
}

impl ImportError {
    /// The place and the cause, without advice.
    pub fn cause(&self) -> String {
        match self {
            Self::Refused(refusal) => refusal.cause(),
            Self::Port { name, fault } => format!("{name:?}: {fault}"),
            other => other.to_string(),
        }
    }

    /// Whether the model or the request is wrong, so that no other importer should have it.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Sizes(_) | Self::Weights(_) => true,
            Self::Dynamic(_) => false,
            Self::Port { fault, .. } => matches!(fault, Fault::Invalid(_)),
            Self::Refused(refusal) => refusal.is_final,
        }
    }
}

/// An argument or a result.
struct Port<'b> {
    name: &'b str,
    element: Element,
    outer: Tensor<'b>,
}

/// `model` was read from a file of `file_bytes` in `folder`.
pub fn import(model: &Model, file_bytes: usize, folder: &Path, sizes: &Sizes) -> Result<String, ImportError> {
    let (graph, files) = (model.main_graph(), model.external_files(folder).map_err(ImportError::Weights)?);
    let shapes = sizes.of_inputs(model)?;
    let mut dynamic: Vec<_> = shapes.iter().flatten().flatten().filter_map(|it| it.clone().err()).collect();
    if !dynamic.is_empty() {
        dynamic.sort_unstable();
        dynamic.dedup();
        return Err(ImportError::Dynamic(dynamic));
    }
    let builder = &Builder::new(file_bytes + files.iter().map(|it| it.1 as usize).sum::<usize>());
    let at = |port: &Value, fault| ImportError::Port { name: port.name.clone(), fault };
    let (scope, mut inputs) = (Scope::main(builder, model, folder), Vec::new());
    for (input, shape) in graph.arguments().zip(shapes) {
        let argument = || {
            let (number, shape) = (input.element_type().zip(shape))
                .ok_or_else(|| Fault::unsupported("it is not a tensor of a known rank"))?;
            let element = Element::numbered(number)?;
            builder.start_layer(&input.name);
            let outer = builder.argument(&shape.into_iter().flatten().collect::<Vec<_>>(), element.outer()?);
            let held = if outer.count() == 0 {
                builder.zeros(&outer.shape(), element.scalar())
            } else {
                element.hold(outer)
            };
            scope.define(&input.name, Operand::new(held, element).into());
            builder.check().map(|()| Port { name: &input.name, element, outer })
        };
        inputs.push(argument().map_err(|fault| at(input, fault))?);
    }
    scope.run().map_err(|(node, fault)| Refusal::of(graph, node, fault))?;
    let mut outputs = Vec::new();
    for output in &graph.output {
        let result = || {
            let result = scope.get(&output.name)?.operand()?;
            let element = result.element;
            match output.element_type().filter(|&it| it != 0).map(Element::numbered).transpose()? {
                Some(declared) if declared != element => {
                    Err(Fault::invalid(format!("it is declared as {declared}, and computed as {element}")))
                }
                _ => {
                    builder.start_layer(scope.producer(&output.name).map_or(&output.name, Node::layer_name));
                    let outer = element.release(result.tensor())?;
                    // IREE would give an argument with the same bits back as it came, with its type.
                    let could_be = |it: &Port| {
                        it.element != element
                            && (it.outer.element(), it.outer.shape()) == (outer.element(), outer.shape())
                    };
                    let outer = if matches!(element, Element::Signed(_)) && inputs.iter().any(could_be) {
                        outer.stored()
                    } else {
                        outer
                    };
                    builder.check().map(|()| Port { name: &output.name, element, outer })
                }
            }
        };
        outputs.push(result().map_err(|fault| at(output, fault))?);
    }
    let [arguments, results] = [(&inputs, false), (&outputs, true)].map(|(ports, is_result)| {
        ports.iter().map(|it| (it.outer, it.element.seen(is_result))).collect::<Vec<_>>()
    });
    let name = if graph.name.is_empty() { "main" } else { &graph.name };
    Ok(builder.function(name, &arguments, &results, &reflection(&inputs, &outputs)))
}

/// What the compiled module tells its caller about the function.
fn reflection(inputs: &[Port], outputs: &[Port]) -> [(&'static str, String); 3] {
    let describe = |port: &Port| {
        let element = if port.element == Element::Float(64) { Element::F32 } else { port.element };
        let (shape, dtype) = (port.outer.shape(), element.to_string());
        json!({"name": port.name, "key": null, "shape": shape, "dtype": dtype, "scale": null, "zero_point": 0})
    };
    let [described_inputs, described_outputs] =
        [inputs, outputs].map(|it| Vec::from_iter(it.iter().map(describe)));
    let interface =
        json!({"stateful": false, "aliases": [], "inputs": described_inputs, "outputs": described_outputs});
    let sign = |port: &Port| match port.element {
        Element::Unsigned(_) => 'u',
        Element::Signed(_) => 'i',
        _ => '-',
    };
    [
        ("coralnpu.interface", interface.to_string()),
        ("coralnpu.argument_signs", inputs.iter().map(sign).collect()),
        ("coralnpu.result_signs", outputs.iter().map(sign).collect()),
    ]
}
