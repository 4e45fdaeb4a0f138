//! The shapes that tensors have once the batch is fixed. The file gives a dynamic dimension the size 1.

use coralnpu_tflite::Subgraph;

/// Of a tensor. One that only its batch makes larger counts as unknown, so that no product of sizes overflows here.
pub const MAX_ELEMENTS: usize = 1 << 30;

/// For each tensor its shape, if that is known.
pub type Shapes = Vec<Option<Vec<usize>>>;

pub fn infer(graph: &Subgraph) -> Shapes {
    let mut shapes: Shapes = graph
        .tensors
        .iter()
        .map(|it| (it.dynamic.is_empty() || it.is_variable).then(|| it.shape.clone()))
        .collect();
    let elements = |shape: &[usize]| shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
    // The size of the batch in each tensor that has one.
    let mut batches: Vec<Option<usize>> = vec![None; shapes.len()];
    for &input in &graph.inputs {
        batches[input] = shapes[input].as_ref().and_then(|shape| shape.first().copied());
    }
    for operator in &graph.operators {
        let inputs: Vec<_> = operator.inputs.iter().flatten().copied().collect();
        let known = inputs.iter().all(|&input| shapes[input].is_some());
        let batch = inputs.iter().filter_map(|&input| batches[input]).max().filter(|_| known);
        for &output in &operator.outputs {
            let tensor = &graph.tensors[output];
            let &[axis] = &tensor.dynamic[..] else {
                // The batch passes through the shape arithmetic in front of a FILL.
                batches[output] = batch.filter(|_| tensor.quantization.is_none() && tensor.shape.len() <= 1);
                continue;
            };
            let mut shape = tensor.shape.clone();
            shape[axis] = 1;
            let source = inputs.first().and_then(|&input| shapes[input].as_deref());
            let block = || {
                let sides = graph.input(operator, 1).filter(|it| it.elements() < shape.len())?.integers()?;
                sides.into_iter().try_fold(1, |all: usize, side| all.checked_mul(side.try_into().ok()?))
            };
            let size = match operator.builtin() {
                Some("RESHAPE") => source.and_then(|source| elements(source).checked_div(elements(&shape))),
                Some("SPACE_TO_BATCH_ND") => batch.and_then(|batch| batch.checked_mul(block()?)),
                Some("BATCH_TO_SPACE_ND") => batch.and_then(|batch| batch.checked_div(block()?)),
                Some("TILE") => None,
                Some("CONCATENATION")
                    if operator.options().axis.rem_euclid(shape.len() as i32) as usize == axis =>
                {
                    None
                }
                _ => batch,
            };
            batches[output] = size;
            shapes[output] = size.map(|size| {
                shape[axis] = size;
                shape
            });
        }
    }
    shapes
        .into_iter()
        .map(|shape| shape.filter(|shape| (1..=MAX_ELEMENTS).contains(&elements(shape))))
        .collect()
}

/// Writes a known shape into the model.
pub fn fix(graph: &mut Subgraph, tensor: usize, shapes: &Shapes) {
    if let Some(Some(shape)) = shapes.get(tensor) {
        graph.tensors[tensor].shape.clone_from(shape);
        graph.tensors[tensor].dynamic.clear();
    }
}
