//! A model whose shapes are known, as one function of MLIR.

mod call;
mod constant;
mod form;
mod node_value;
mod scope;

use std::path::Path;
use std::rc::Rc;

use coralnpu_layers::padded::{self, Dimension, Length};
use coralnpu_layers::{Builder, Fault, Seen, Tensor};
use serde_json::json;

pub(crate) use self::call::{Call, axis, size};
pub(crate) use self::form::{Form, Scaled};
pub(crate) use self::node_value::{NodeValue, map, map_all, once};
use self::scope::Scope;
pub(crate) use self::scope::Slot;
use crate::element::Element;
use crate::operators::bounded::{Bounded, room_for};
use crate::{Extent, Model, Node, Refusal, Sizes, SizesError, Value};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Sizes(#[from] SizesError),
    #[error("{0}")]
    Weights(String),
    /// The names of the dimensions.
    #[error("has dynamic dimensions; fix them with {}, or give each a bound with ..N", dimension_flags(.0))]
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
    name: String,
    element: Element,
    outer: Tensor<'b>,
    sizes: padded::Sizes,
}

/// `model` was read from a file of `file_bytes` in `folder`.
pub fn import(model: &Model, file_bytes: usize, folder: &Path, sizes: &Sizes) -> Result<String, ImportError> {
    let files = model.external_files(folder).map_err(ImportError::Weights)?;
    let shapes = sizes.of_inputs(model)?;
    let mut dynamic: Vec<_> = shapes.iter().flatten().flatten().filter_map(|it| it.clone().err()).collect();
    dynamic.retain(|name| sizes.bound(name).is_none());
    if !dynamic.is_empty() {
        dynamic.sort_unstable();
        dynamic.dedup();
        return Err(ImportError::Dynamic(dynamic));
    }
    let bytes = file_bytes + files.iter().map(|it| it.1 as usize).sum::<usize>();
    let attempt = |extras: &[i64]| function(model, &Builder::new(bytes), folder, (sizes, &shapes), extras);
    // Kernels must be told at the start how far any axis goes, and that shows only at the end.
    let (mlir, extras) = attempt(&vec![0; sizes.bounds.len()])?;
    Ok(if extras.iter().all(|it| *it == 0) { mlir } else { attempt(&extras)?.0 })
}

/// Also gives by how much axes are longer than each dimension with a bound. It is right if that is `extras`.
fn function<'b>(
    model: &'b Model,
    builder: &'b Builder,
    folder: &'b Path,
    (sizes, shapes): (&Sizes, &[Option<Vec<Extent>>]),
    extras: &[i64],
) -> Result<(String, Vec<i64>), ImportError> {
    let (graph, bounded) = (model.main_graph(), Rc::new(Bounded::new(builder, &sizes.bounds, extras)));
    let at = |port: &Value, fault| ImportError::Port { name: port.name.clone(), fault };
    let (scope, mut inputs) = (Scope::main(builder, model, folder, bounded.clone()), Vec::new());
    for (input, shape) in graph.arguments().zip(shapes) {
        let argument = || {
            let (number, shape) = (input.element_type().zip(shape.as_ref()))
                .ok_or_else(|| Fault::unsupported("it is not a tensor of a known rank"))?;
            let element = Element::numbered(number)?;
            builder.start_layer(&input.name);
            let dimensions: Vec<_> = shape.iter().map(|it| sizes.bound(it.as_ref().err()?)).collect();
            let size = |(size, dimension): (&Extent, &Option<usize>)| {
                size.clone().ok().or(dimension.map(|it| room_for(sizes.bounds[it].1)))
            };
            let outer = builder
                .argument(&Vec::from_iter(shape.iter().zip(&dimensions).filter_map(size)), element.outer()?);
            let held = if outer.count() == 0 {
                builder.zeros(&outer.shape(), element.scalar())
            } else {
                element.hold(outer)
            };
            scope.define(
                &input.name,
                bounded.input(&input.name, &NodeValue::new(held, element), &dimensions)?.into(),
            );
            let sizes =
                dimensions.into_iter().map(|it| Some((Length { dimension: it?, extra: 0 }, 1))).collect();
            builder.check().map(|()| Port { name: input.name.clone(), element, outer, sizes })
        };
        inputs.push(argument().map_err(|fault| at(input, fault))?);
    }
    scope.run().map_err(|(node, fault)| Refusal::of(graph, node, fault))?;
    let mut outputs = Vec::new();
    for output in &graph.output {
        let result = || {
            let (result, sizes) = bounded.output(&output.name, scope.get(&output.name)?.operand()?)?;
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
                    let outer = if extras.is_empty() { outer } else { outer.with_unused_padding() };
                    builder.check().map(|()| Port { name: output.name.clone(), element, outer, sizes })
                }
            }
        };
        outputs.push(result().map_err(|fault| at(output, fault))?);
    }
    let name = if graph.name.is_empty() { "main" } else { &graph.name };
    let found = bounded.extras.borrow().clone();
    if sizes.is_padded || extras.is_empty() {
        let length = |it: &Dimension<'b>| Port {
            name: it.name.clone(),
            element: Element::I32,
            outer: it.length,
            sizes: Vec::new(),
        };
        inputs.extend(bounded.dimensions.iter().map(length));
        inputs.iter_mut().chain(&mut outputs).for_each(|it| it.sizes.clear());
        let [arguments, results] = [(&inputs, false), (&outputs, true)].map(|(ports, is_result)| {
            ports.iter().map(|it| (it.outer, it.element.seen(is_result))).collect::<Vec<(_, Seen)>>()
        });
        return Ok((builder.function(name, &arguments, &results, &reflection(&inputs, &outputs)), found));
    }
    let [arguments, results] = [(&inputs, false), (&outputs, true)].map(|(ports, is_result)| {
        let port = |it: &Port<'b>| padded::Port {
            padded: it.outer,
            seen: it.element.seen(is_result),
            sizes: it.sizes.clone(),
        };
        ports.iter().map(port).collect::<Vec<_>>()
    });
    let within = |(it, extra): (&Dimension<'b>, &i64)| Dimension {
        name: it.name.clone(),
        most: it.most.saturating_sub(*extra as usize),
        ..*it
    };
    let dimensions: Vec<_> = bounded.dimensions.iter().zip(&found).map(within).collect();
    let (equal, reflection) = (bounded.equal.borrow(), reflection(&inputs, &outputs));
    Ok((builder.padding_function(name, [&arguments, &results], &dimensions, &equal, &reflection), found))
}

/// What the compiled module tells its caller about the function.
fn reflection(inputs: &[Port], outputs: &[Port]) -> [(&'static str, String); 3] {
    let describe = |port: &Port| {
        let element = if port.element == Element::Float(64) { Element::F32 } else { port.element };
        let size = |(axis, size)| port.sizes.get(axis).is_none_or(Option::is_none).then_some(size);
        let (shape, dtype) =
            (Vec::from_iter(port.outer.shape().into_iter().enumerate().map(size)), element.to_string());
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
