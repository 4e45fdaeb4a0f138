//! Evaluates the two kinds of constant expression that layers give rise to: transposed weights and sums of weights.

use coralnpu_graph::{
    Binary, Body, Cast, Dispatch, Indexed, ScalarId, ScalarOp, Structured, ValueId, ValueOp,
};

/// The bytes of a value, if it is one such op on a constant.
pub fn evaluate(graph: &Dispatch, value: ValueId) -> Option<Vec<u8>> {
    let ValueOp::Structured { op, .. } = &graph.values[value].op else { return None };
    let ([input], [output]) = (&op.inputs[..], &op.outputs[..]) else { return None };
    let (source, start) = (&graph.values[input.value], &graph.values[output.value]);
    let ValueOp::Constant(bytes) = &source.op else { return None };
    let (from, to) = (source.ty.element, start.ty.element);
    if from.bits() % 8 != 0 || to.bits() % 8 != 0 {
        return None;
    }
    // A broadcast can ask for any size, and is no weight.
    if start.ty.elements() > source.ty.elements() {
        return None;
    }
    let element = |index: usize| bytes.chunks(from.bytes()).nth(index).map(sign_extend);
    let points = points(op, [address(graph, input)?, address(graph, output)?]);

    let mut results = vec![0; start.ty.elements()];
    if is_argument(&op.body, op.body.yields[0], 0) {
        // Only a copy that writes each element once does not depend on its order, nor on what was there.
        let mut written = vec![false; results.len()];
        for [read, write] in points {
            *results.get_mut(write)? = element(read)?;
            (!std::mem::replace(&mut written[write], true)).then_some(())?;
        }
        written.iter().all(|&it| it).then_some(())?;
    } else if let (true, &ValueOp::Splat(bits)) = (adds_input(&op.body), &start.op) {
        results.fill(bits as i64);
        for [read, write] in points {
            let sum = results.get_mut(write)?;
            *sum = sum.wrapping_add(element(read)?);
        }
    } else {
        return None;
    }
    Some(results.into_iter().flat_map(|result| result.to_le_bytes().into_iter().take(to.bytes())).collect())
}

fn is_argument(body: &Body, scalar: ScalarId, position: usize) -> bool {
    matches!(body.scalars[scalar].op, ScalarOp::Argument(other) if other == position)
}

/// Whether the body adds its input, sign-extended or truncated, to its output.
fn adds_input(body: &Body) -> bool {
    let is_input = |scalar: ScalarId| match body.scalars[scalar].op {
        ScalarOp::Cast(Cast::Signed, source) => is_argument(body, source, 0),
        _ => is_argument(body, scalar, 0),
    };
    let ScalarOp::Binary(Binary::AddI, left, right) = body.scalars[body.yields[0]].op else { return false };
    [(left, right), (right, left)].into_iter().any(|(term, sum)| is_input(term) && is_argument(body, sum, 1))
}

fn sign_extend(bytes: &[u8]) -> i64 {
    let (&top, rest) = bytes.split_last().expect("an element has a byte");
    rest.iter().rev().fold(i64::from(top as i8), |value, &byte| value << 8 | i64::from(byte))
}

/// How far each loop moves through an operand, in elements, if its map has no offset and never runs backwards.
fn address(graph: &Dispatch, operand: &Indexed) -> Option<Vec<usize>> {
    let mut strides = vec![0; operand.map.first()?.coefficients.len()];
    for (expr, &size) in operand.map.iter().zip(&graph.values[operand.value].ty.shape) {
        (expr.constant == 0).then_some(())?;
        for (stride, &coefficient) in strides.iter_mut().zip(&expr.coefficients) {
            *stride = *stride * size + usize::try_from(coefficient).ok()?;
        }
    }
    Some(strides)
}

/// The position in the input and in the output at each point of the loops.
fn points(op: &Structured, strides: [Vec<usize>; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..op.loops.iter().map(|it| it.extent).product()).map(move |mut point: usize| {
        let mut positions = [0; 2];
        for (axis, extent) in op.loops.iter().map(|it| it.extent).enumerate().rev() {
            positions = [0, 1].map(|operand| positions[operand] + point % extent * strides[operand][axis]);
            point /= extent;
        }
        positions
    })
}
