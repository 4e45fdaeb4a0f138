//! Products of matrices.

use std::convert::identity;

use coralnpu_layers::convolution::Filter;
use coralnpu_layers::{Dtype, Fault, Result, Run, Tensor, count, matmul, reduce};

use super::quantize::{Layout, dequantized, spelled_out};
use super::weighted::{MAX_INTEGER_DEPTH, layer};
use crate::element::Element;
use crate::import::{Call, NodeValue, map, once};

/// The last two dimensions change places.
fn turned<'b>(x: &NodeValue<'b>) -> NodeValue<'b> {
    let mut axes: Vec<_> = (0..x.rank()).collect();
    axes[x.rank().saturating_sub(2)..].reverse();
    x.permuted(&axes)
}

/// The rows of `x` with a matrix.
fn dense<'b>(
    x: &NodeValue<'b>,
    matrix: &NodeValue<'b>,
    biases: Option<&NodeValue<'b>>,
) -> Result<NodeValue<'b>> {
    let apply = |filter: &Filter<'b>, x: Tensor<'b>| {
        let (shape, [units, depth]) = (x.shape(), filter.weights.dimensions()?);
        let (_, outer) = shape.split_last().filter(|it| *it.0 == depth).ok_or(Fault::Shapes)?;
        let rows = x.reshape(&[count(outer), depth]);
        let y = match depth {
            0 => filter.biases.broadcast_to(&[count(outer), units]),
            _ => filter.convolve(rows, &[], &identity)?,
        };
        Ok(y.reshape(&[outer, &[units]].concat()))
    };
    layer(x, (&turned(matrix), &Ok), biases, &apply)
}

/// As NumPy's `matmul`, where a vector is a row on the left and a column on the right. `product` gets matrices.
fn of_vectors_too<'b>(
    [a, b]: [&NodeValue<'b>; 2],
    product: impl FnOnce(&NodeValue<'b>, &NodeValue<'b>) -> Result<NodeValue<'b>>,
) -> Result<NodeValue<'b>> {
    let left = if a.rank() == 1 { a.reshape(&[1, a.count()])? } else { a.clone() };
    let right = if b.rank() == 1 { b.reshape(&[b.count(), 1])? } else { b.clone() };
    if left.rank() < 2 || right.rank() < 2 {
        return Err(Fault::Shapes);
    }
    let y = product(&left, &right)?;
    let is_kept =
        |axis: usize| !(a.rank() == 1 && axis + 2 == y.rank() || b.rank() == 1 && axis + 1 == y.rank());
    y.reshape(
        &y.shape().into_iter().enumerate().filter(|it| is_kept(it.0)).map(|it| it.1).collect::<Vec<_>>(),
    )
}

pub fn product<'b>(a: &NodeValue<'b>, b: &NodeValue<'b>) -> Result<NodeValue<'b>> {
    of_vectors_too([a, b], |a, b| match (a.quantized(), b.quantized()) {
        _ if !a.element.is_float() => {
            let [left, right] = [a, b].map(|it| it.tensor().map(|held| it.element.number(held)));
            if left.element() != Dtype::I32 {
                return Err(Fault::unsupported(format!("it has no lowering for {}", a.element)));
            }
            Ok(a.like(matmul::batched([left, right], [false; 2], [0; 2])?.map(|it| a.element.holding(it))))
        }
        _ if b.rank() == 2 && b.form.is_known() => dense(a, b, None),
        (Some((left, p)), Some((right, q))) if a.shape().last() <= Some(&MAX_INTEGER_DEPTH) => {
            let sums =
                matmul::batched([left.tensor(), right.tensor()], [false; 2], [p.zero_point, q.zero_point])?;
            Ok(NodeValue::new(sums, Element::I32).times(f64::from(p.scale) * f64::from(q.scale), a.element))
        }
        _ => Ok(a.like(matmul::batched([a.floats()?, b.floats()?], [false; 2], [0; 2])?)),
    })
}

pub fn matmul<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let [a, b] = call.pair()?;
    product(a, b)
}

/// `Gemm`
pub fn general<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let [a, b] = [(0, "transA"), (1, "transB")].map(|(index, flag)| {
        call.input(index).map(|it| if call.flag(flag, false) { turned(it) } else { it.clone() })
    });
    let (a, b, alpha, beta) = (a?, b?, call.float("alpha", 1.0), call.float("beta", 1.0));
    let biases = call.optional(2).filter(|_| beta != 0.0);
    let is_row =
        |it: &NodeValue| it.shape().last().is_none_or(|&units| units == it.count()) && it.rank() <= a.rank();
    if a.element.is_float()
        && b.rank() == 2
        && b.form.is_known()
        && alpha == 1.0
        && beta == 1.0
        && biases.is_none_or(is_row)
    {
        return dense(&a, &b, biases);
    }
    let (y, element) = (product(&a, &b)?, a.element);
    if !element.is_float() && (alpha.fract() != 0.0 || beta.fract() != 0.0) {
        return Err(Fault::unsupported("it multiplies integers by an alpha or a beta that is not whole"));
    }
    let times = |held, factor: f32| match element.number(held) {
        number if factor == 1.0 => number,
        number => number * call.builder.float(factor).to(number.element()),
    };
    match biases {
        Some(biases) => {
            map([&y, biases], element, |[y, bias]| element.holding(times(y, alpha) + times(bias, beta)))
        }
        None if alpha == 1.0 => Ok(y),
        None => map([&y], element, |[y]| element.holding(times(y, alpha))),
    }
}

/// onnxruntime's `FusedMatMul`.
pub fn fused<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    match ["transBatchA", "transBatchB"].into_iter().find(|it| call.flag(it, false)) {
        Some(name) => Err(Fault::unsupported(format!("its attribute {name} is set"))),
        None => general(call),
    }
}

/// onnxruntime's `QGemm`, whose alpha is also that of its bias.
pub fn quantized_general<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    spelled_out(call, &[(0, 0), (3, (!call.flag("transB", false)).into())], (Some(6), 7), |call| {
        let alpha = call.float("alpha", 1.0);
        let biases = match call.optional(2) {
            Some(biases) if alpha != 1.0 => Some(map([biases], biases.element, |[it]| it * alpha)?),
            biases => biases.cloned(),
        };
        general(&call.with_inputs([call.optional(0).cloned(), call.optional(1).cloned(), biases]))
    })
}

/// The matrix unit multiplies the bytes as they are held, and the zero points are made up for afterwards.
pub fn of_integers<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    of_vectors_too([call.input(0)?, call.input(1)?], |a, b| {
        let p = Layout::along(-2).zero(call.optional(2), a, a.element)?.tensor();
        let q = Layout::along(-1).zero(call.optional(3), b, b.element)?.tensor();
        let (left, right, shape) = (a.tensor(), b.tensor(), a.shape());
        let (outer, depth) = (&shape[..a.rank() - 1], shape[a.rank() - 1]);
        let products = match right.dimensions() {
            Ok([_, units]) if right.is_known() => {
                let rows = left.reshape(&[count(outer), depth]);
                matmul::by_rows(rows, right.transpose(&[1, 0]))?.reshape(&[outer, &[units]].concat())
            }
            _ => matmul::batched([left, right], [false; 2], [0; 2])?,
        };
        let totals = |x: Tensor<'b>, axis: usize, other_zero: Tensor| match other_zero.integers() {
            Some(all) if all.iter().all(|&it| it == 0) => Ok(call.builder.zeros(&[], Dtype::I32)),
            _ => Ok(reduce::sum(x, &[axis], |it| it.to(Dtype::I32))?.expand(axis)),
        };
        let (rows, columns) = (totals(left, a.rank() - 1, q)?, totals(right, b.rank() - 2, p)?);
        let columns = call.builder.map([columns, p, q], |[total, p, q]| (total - q * depth as i64) * p);
        let columns = once(columns, products.count());
        let sums =
            call.builder.map([products, rows, columns, q], |[sum, row, column, q]| sum - row * q - column);
        Ok(NodeValue::new(sums, Element::I32))
    })
}

/// onnxruntime's `MatMulNBits`.
pub fn of_packed<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (depth, units, block) = (call.positive("K")?, call.positive("N")?, call.positive("block_size")?);
    let (bits, blocks) = (call.int("bits").unwrap_or(4), depth.div_ceil(block));
    if ![2, 4, 8].contains(&bits) || call.optional(4).is_some() {
        return Err(Fault::unsupported("its weights have neither 2, 4 nor 8 bits, or it has a g_idx"));
    }
    // The first `length` numbers of each unit.
    let unpacked = |packed: &NodeValue<'b>, length: usize| {
        if packed.element != Element::U8 {
            return Err(Fault::Types);
        }
        let bytes = packed.tensor().reshape(&[packed.count(), 1]);
        let parts: Vec<_> = (0..8 / bits)
            .map(|part| {
                bytes.map(|it| ((Element::U8.number(it) >> (part * bits)) & ((1 << bits) - 1)).to(Dtype::I16))
            })
            .collect();
        let numbers = call.builder.concatenate(&parts, 1);
        let rows = numbers.reshape(&[units, numbers.count() / units]).slice_along(1, Run::new(0, length));
        Ok(NodeValue::new(rows, Element::Signed(16)))
    };
    let zeros = match call.optional(3) {
        Some(zeros) if zeros.element.is_float() => {
            return Err(Fault::unsupported("its zero points are floats"));
        }
        Some(zeros) => unpacked(zeros, blocks)?,
        None => {
            NodeValue::new(call.builder.integers(&[], Dtype::I16, &[1 << (bits - 1)]), Element::Signed(16))
        }
    };
    let (stored, scales) = (unpacked(call.input(1)?, depth)?, call.input(2)?.reshape(&[units, blocks])?);
    let weights = dequantized(&stored, &scales, Some(&zeros), Layout { axis: 1, block })?;
    dense(call.input(0)?, &turned(&weights), call.optional(5))
}
