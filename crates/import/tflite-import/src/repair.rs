//! Rewrites, within TFLite, what the importer would refuse.

use coralnpu_tflite::{Activation, Code, Element, Operator, Subgraph, Tensor};

use crate::shapes::Shapes;

/// Makes int8 of int4 weights, for which the NPU has no instructions.
pub fn widen_nibbles(graph: &mut Subgraph) {
    for tensor in graph.tensors.iter_mut().filter(|tensor| tensor.element == Element::I4) {
        if let Some(values) = tensor.integers() {
            tensor.data = values.into_iter().map(|value| value as u8).collect();
            tensor.element = Element::I8;
        }
    }
}

/// A rule makes one result, so a `TOPK_V2` becomes one for the values, and one without `k` for the indices.
pub fn by_result(operator: Operator) -> Vec<Operator> {
    match (operator.builtin(), &operator.inputs[..], &operator.outputs[..]) {
        (Some("TOPK_V2"), &[Some(x), Some(k)], &[values, indices]) => vec![
            Operator::new(operator.code.clone(), &[x, k], &[values]),
            Operator::new(operator.code.clone(), &[x], &[indices]),
        ],
        _ => vec![operator],
    }
}

/// Appends `operator`. If its window pads one axis and skips the end of the other, that end is cut off first.
pub fn push(graph: &mut Subgraph, mut operator: Operator, shapes: &Shapes) {
    if let Some((input, shape)) = used_part(graph, &operator, shapes) {
        let mut constant = |values: &[usize]| {
            let mut tensor = Tensor::new(String::new(), Element::I32, vec![values.len()]);
            tensor.data = values.iter().flat_map(|&value| (value as i32).to_le_bytes()).collect();
            graph.add(tensor)
        };
        let inputs = [input, constant(&[0; 4]), constant(&shape)];
        let mut part = graph.tensors[input].clone();
        (part.name, part.shape) = (graph.layer_name(&operator).to_owned(), shape);
        (part.dynamic, part.data) = Default::default();
        let part = graph.add(part);
        graph.operators.push(Operator::new(Code::named("SLICE"), &inputs, &[part]));
        operator.inputs[0] = Some(part);
    }
    let activation = unfuse(graph, &mut operator, shapes);
    graph.operators.push(operator);
    graph.operators.extend(activation);
}

/// The importer ignores a pool's fused activation, so it becomes an operator, where no rule can bound the result.
fn unfuse(graph: &mut Subgraph, operator: &mut Operator, shapes: &Shapes) -> Option<Operator> {
    operator.options().window?.filter?;
    let name = match operator.options().activation {
        Activation::Relu => "RELU",
        Activation::Relu6 => "RELU6",
        Activation::ReluN1To1 => "RELU_N1_TO_1",
        _ => return None,
    };
    let (input, result) = ((*operator.inputs.first()?)?, *operator.outputs.first()?);
    let is_unknown = |tensor: usize| matches!(shapes.get(tensor), Some(None));
    if graph.tensors[result].element != Element::F32 && !is_unknown(input) && !is_unknown(result) {
        return None;
    }
    operator.outputs[0] = graph.add(graph.tensors[result].clone());
    operator.drop_activation();
    Some(Operator::new(Code::named(name), &operator.outputs[..1], &[result]))
}

fn used_part(graph: &Subgraph, operator: &Operator, shapes: &Shapes) -> Option<(usize, Vec<usize>)> {
    let window =
        operator.options().window.filter(|it| it.same && operator.builtin() != Some("TRANSPOSE_CONV"))?;
    let input = (*operator.inputs.first()?)?;
    let mut shape = shapes[input].clone().filter(|shape| shape.len() == 4)?;
    let (mut pads, mut skips) = (false, false);
    for axis in 0..2 {
        let positive = |size: i32| usize::try_from(size).ok().filter(|&size| size > 0);
        let kernel = match window.filter {
            Some(filter) => positive(filter[axis])?,
            None => *graph.input(operator, 1)?.shape.get(axis + 1)?,
        };
        let (size, stride) = (&mut shape[axis + 1], positive(window.stride[axis])?);
        let used =
            (*size - 1) / stride * stride + kernel.checked_sub(1)? * positive(window.dilation[axis])? + 1;
        pads |= used > *size;
        skips |= used < *size;
        *size = used.min(*size);
    }
    (pads && skips).then_some((input, shape))
}
