//! Products of matrices.

use crate::{Builder, Dtype, Fault, Indexed, Result, Subscript, Tensor, Value, broadcast};

/// Sums the products of the elements of two tensors, in f32 or in i32. Each integer has its `zero_points` taken
/// off first, which keeps the product off the matrix unit unless they are 0.
pub fn contract<'b>(
    builder: &'b Builder,
    factors: [Indexed<'b>; 2],
    extents: [&[usize]; 2],
    zero_points: [i64; 2],
) -> Tensor<'b> {
    if factors[0].0.is_float() {
        return builder.sum(&factors, extents, Dtype::F32, |it| it[0] * it[1]);
    }
    builder.sum(&factors, extents, Dtype::I32, |it| {
        (it[0].to(Dtype::I32) - zero_points[0]) * (it[1].to(Dtype::I32) - zero_points[1])
    })
}

/// Each row of `x` with each row of `weights`.
pub fn by_rows<'b>(x: Tensor<'b>, weights: Tensor<'b>) -> Result<Tensor<'b>> {
    let ([rows, depth], [units, _]) = (x.dimensions()?, weights.dimensions()?);
    Ok(contract(x.builder(), [x.along([0, 2]), weights.along([1, 2])], [&[rows, units], &[depth]], [0; 2]))
}

/// The products of two stacks of matrices, whose leading dimensions are broadcast. Each may be `transposed`.
pub fn batched<'b>(
    factors: [Tensor<'b>; 2],
    transposed: [bool; 2],
    zero_points: [i64; 2],
) -> Result<Tensor<'b>> {
    let (builder, shapes) = (factors[0].builder(), factors.map(Tensor::shape));
    let [Some((left_stack, left)), Some((right_stack, right))] =
        shapes.each_ref().map(|it| it.split_last_chunk::<2>())
    else {
        return Err(Fault::Shapes);
    };
    let stack = broadcast([left_stack.to_vec(), right_stack.to_vec()])?;
    let [row, column, step] = [0, 1, 2].map(|index| stack.len() + index);
    let indexed = |side: usize, own: &[usize], matrix: &[usize; 2], mut loops: [usize; 2]| {
        let kept = own.iter().zip(stack.len() - own.len()..).filter(|&(&size, axis)| size == stack[axis]);
        let (sizes, outer): (Vec<usize>, Vec<_>) = kept.unzip();
        loops.rotate_left(usize::from(transposed[side]));
        (
            factors[side].reshape(&[&sizes, &matrix[..]].concat()),
            Subscript::loops(outer.into_iter().chain(loops)),
        )
    };
    let inputs = [indexed(0, left_stack, left, [row, step]), indexed(1, right_stack, right, [step, column])];
    let [left_turned, right_turned] = transposed.map(usize::from);
    let shape = [&stack[..], &[left[left_turned], right[1 - right_turned]]].concat();
    let depth = left[1 - left_turned];
    let products = contract(builder, inputs.clone(), [&shape, &[depth]], [0; 2]);
    if zero_points == [0; 2] {
        return Ok(products);
    }
    // The sum of (a - p)(b - q) is that of ab, less q times that of a and p times that of b, plus pq for each term.
    let total = |side: usize, unit_axis: usize| {
        let mut shape = shape.clone();
        shape[unit_axis] = 1;
        match zero_points[1 - side] {
            0 => builder.zeros(&[], Dtype::I32),
            _ => builder.sum(&inputs[side..=side], [&shape, &[depth]], Dtype::I32, |it| it[0].to(Dtype::I32)),
        }
    };
    let [p, q] = zero_points;
    Ok(builder.map([products, total(0, column), total(1, row)], |[products, left, right]| {
        products - left * q - right * p + (p * q).wrapping_mul(depth as i64)
    }))
}

/// The products of stacks of int16, whose sums can pass 32 bits, as the four products of their bytes.
pub fn batched_by_bytes<'b>(factors: [Tensor<'b>; 2], transposed: [bool; 2]) -> Result<[Tensor<'b>; 4]> {
    /// A sum of this many products of unsigned bytes fits an i32.
    const MAX_DEPTH: usize = 1 << 15;
    if factors[0].shape().iter().rev().nth(usize::from(transposed[0])) > Some(&MAX_DEPTH) {
        return Err(Fault::unsupported(format!("it sums more than {MAX_DEPTH} products of int16")));
    }
    // The lower byte is held less 128, so that both are int8.
    let [left, right] = factors.map(|factor| {
        let words = factor.to(Dtype::I32);
        [
            (words.map(|it| (it >> 8).to(Dtype::I8)), 0),
            (words.map(|it| ((it & 255) - 128).to(Dtype::I8)), -128),
        ]
    });
    let product = |(a, p), (b, q)| batched([a, b], transposed, [p, q]);
    Ok([
        product(left[0], right[0])?,
        product(left[0], right[1])?,
        product(left[1], right[0])?,
        product(left[1], right[1])?,
    ])
}

/// The i64 that elements of [`batched_by_bytes`] make up.
pub fn join_bytes(sums: [Value; 4]) -> Value {
    let [high, first, second, low] = sums.map(|it| it.to(Dtype::I64));
    (high << 16) + ((first + second) << 8) + low
}
