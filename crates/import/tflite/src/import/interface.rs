//! What a compiled module tells its caller about a function.

use serde_json::json;

use super::{Declared, Entry};
use crate::{Element, Meaning, Model};

/// Inputs or results: the tensor and the shape of each.
type Ports = [(usize, Vec<usize>)];

/// The function's reflection attributes.
pub(super) fn reflection(
    model: &Model,
    entry: &Entry,
    [inputs, outputs]: [&Ports; 2],
    is_stateful: bool,
) -> [(&'static str, String); 3] {
    let graph = &model.subgraphs[entry.subgraph];
    let describe =
        |ports: &Ports, keys: Option<&Vec<(String, usize)>>, own: &[usize], meanings: &[Meaning]| {
            let port = |(index, shape): &(usize, Vec<usize>)| {
                let tensor = Declared(&graph.tensors[*index]);
                let is_scaled = tensor.is_quantized() || tensor.is(Element::I32) && tensor.affine().is_ok();
                let parameters = tensor.quantization.as_ref().filter(|_| is_scaled);
                let mut port = json!({
                    "name": tensor.name,
                    "key": keys.into_iter().flatten().find(|(_, tensor)| tensor == index).map(|(key, _)| key),
                    "shape": shape,
                    "dtype": tensor.element.to_string(),
                    "scale": parameters.map(|it| f64::from(it.scales[0])),
                    "zero_point": parameters.map(|it| it.zero_points[0]),
                });
                let meaning = own.iter().zip(meanings).find(|(own, _)| *own == index && entry.subgraph == 0);
                if let Some((_, Meaning { mean, std, sample_rate, labels })) = meaning {
                    let is_scaled =
                        [mean, std].iter().all(|it| !it.is_empty() && it.iter().all(|it| it.is_finite()));
                    let scaling = (is_scaled && !std.contains(&0.0)).then_some([mean, std]);
                    port["metadata"] =
                        json!({"scaling": scaling, "sample_rate": sample_rate, "labels": labels});
                }
                port
            };
            ports.iter().map(port).collect::<Vec<_>>()
        };
    let interface = json!({
        "stateful": is_stateful,
        "aliases": entry.aliases,
        "inputs": describe(inputs, entry.signature.map(|it| &it.inputs), &graph.inputs, &model.metadata.inputs),
        "outputs": describe(outputs, entry.signature.map(|it| &it.outputs), &graph.outputs, &model.metadata.outputs),
    });
    // To IREE all integers are signless.
    let sign = |(index, _): &(usize, _)| match graph.tensors[*index].element {
        element if element.is_unsigned() => 'u',
        Element::I8 | Element::I16 | Element::I32 | Element::I64 => 'i',
        _ => '-',
    };
    [
        ("coralnpu.interface", interface.to_string()),
        ("coralnpu.argument_signs", inputs.iter().map(sign).collect()),
        ("coralnpu.result_signs", outputs.iter().map(sign).collect()),
    ]
}
