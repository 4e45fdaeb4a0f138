//! The operators of a TFLite model's main subgraph.

use coralnpu_placement::macs::product;
use coralnpu_tflite::{Error, Model, Subgraph, Tensor};

use super::{Format, Listing, Operator, Price};

/// With `outputs`, only the operators that those tensors need.
pub fn read(bytes: &[u8], outputs: Option<&[usize]>) -> Result<Listing, Error> {
    let model = Model::read(bytes)?;
    let graph = model.main();
    let describe = |operator: &coralnpu_tflite::Operator| Operator {
        name: operator.name().into_owned(),
        price: price(graph, operator),
    };
    let needed = outputs.map_or_else(|| (0..graph.operators.len()).collect(), |it| graph.operators_for(it));
    let mut notes = Vec::new();
    if graph.inputs.iter().any(|&input| graph.tensors[input].dynamic.contains(&0)) {
        notes.push("The batch is dynamic. MACs are for the batch that the file was exported with.".into());
    }
    Ok(Listing::Read {
        format: Format::Tflite,
        operators: needed.into_iter().map(|index| describe(&graph.operators[index])).collect(),
        notes,
    })
}

/// The shape, unless more than the batch is dynamic. A compile fixes the batch.
fn shape(tensor: Option<&Tensor<'_>>) -> Option<Vec<u64>> {
    let tensor = tensor.filter(|it| !it.shape.is_empty() && it.dynamic.iter().all(|&axis| axis == 0))?;
    Some(tensor.shape.iter().map(|&size| size as u64).collect())
}

fn price(graph: &Subgraph<'_>, operator: &coralnpu_tflite::Operator) -> Price {
    let (input, output) = (|index| shape(graph.input(operator, index)), shape(graph.output(operator, 0)));
    let elements = |shape: Option<Vec<u64>>| product(&shape?);
    let weights = |axes: std::ops::Range<usize>| product(input(1)?.get(axes)?);
    let terms = match operator.builtin() {
        Some("CONV_2D") => weights(1..4),
        Some("DEPTHWISE_CONV_2D") => weights(1..3),
        Some("CONV_3D") => weights(0..4),
        Some("FULLY_CONNECTED") => weights(1..2),
        // The left matrix is M x K, or transposed.
        Some("BATCH_MATMUL") => input(0).zip(output.as_ref()).and_then(|(left, output)| {
            product(left.last_chunk::<2>()?)?.checked_div(output.last_chunk::<2>()?[0])
        }),
        // Each input element meets each tap of each output channel.
        Some("TRANSPOSE_CONV") => return Price::of(elements(input(2)), weights(0..3)),
        Some("CONV_3D_TRANSPOSE") => return Price::of(elements(input(2)), weights(0..4)),
        _ => return Price::None,
    };
    Price::of(elements(output), terms)
}
