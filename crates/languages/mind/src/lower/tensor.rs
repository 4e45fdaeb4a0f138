//! The instructions that take more than one op of MLIR. Each `shape` is that of the result.

use coralnpu_mlir_text::syntax::typed;
use coralnpu_mlir_text::{Builder, Dtype, Indexed, Subscript, Type, Value};

use super::scalar::{arithmetic, whole};
use crate::ir::Arithmetic;

pub fn zeros(out: &mut Builder, shape: &[usize], element: Dtype) -> Value {
    let zero = whole(out, 0, element);
    out.fill(&zero, shape)
}

/// A tensor whose dimensions are the first loops.
fn leading(tensor: &Value) -> Indexed<'_> {
    (tensor, Subscript::loops(0..tensor.shape().len()))
}

/// `body` gets an element of each operand, the output last.
fn generic(
    out: &mut Builder,
    loops: usize,
    inputs: &[Indexed],
    output: Indexed,
    body: impl FnOnce(&mut Builder, &[Value]) -> Value,
) -> Value {
    let outputs = [output];
    let (elements, opened) = (out.elements(inputs, &outputs), out.open());
    let result = body(out, &elements);
    let body = out.close(opened, &elements, "linalg.yield", &[result]);
    out.generic(loops, inputs, &outputs, &body).remove(0)
}

/// Drops the dimensions of `tensor` that broadcast to `shape`, and gives the dimension of `shape` of each other.
fn aligned(out: &mut Builder, tensor: &Value, shape: &[usize]) -> (Value, Vec<usize>) {
    let own = (shape.len() - tensor.shape().len()..).zip(tensor.shape());
    let (axes, sizes): (Vec<_>, Vec<usize>) = own.filter(|&(axis, &size)| size == shape[axis]).unzip();
    (out.reshape(tensor, &sizes), axes)
}

/// Computes each element from those of `operands`, which are broadcast.
pub fn map(
    out: &mut Builder,
    operands: &[&Value],
    shape: &[usize],
    body: impl FnOnce(&mut Builder, &[Value]) -> Value,
) -> Value {
    let (tensors, axes): (Vec<_>, Vec<_>) = operands.iter().map(|it| aligned(out, it, shape)).unzip();
    let inputs: Vec<_> = tensors.iter().zip(axes.into_iter().map(Subscript::loops)).collect();
    let empty = out.empty(shape, operands[0].element());
    generic(out, shape.len(), &inputs, leading(&empty), body)
}

pub fn reduce(out: &mut Builder, x: &Value, axes: &[usize], mean: bool, shape: &[usize]) -> Value {
    let (rank, element) = (x.shape().len(), x.element());
    let kept = (0..rank).filter(|axis| !axes.is_empty() && !axes.contains(axis));
    let sizes: Vec<_> = kept.clone().map(|axis| x.shape()[axis]).collect();
    let start = zeros(out, &sizes, element);
    let mut result = generic(out, rank, &[leading(x)], (&start, Subscript::loops(kept)), |out, it| {
        arithmetic(out, Arithmetic::Add, &it[1], &it[0])
    });
    if mean {
        let terms = x.shape().iter().product::<usize>() / sizes.iter().product::<usize>();
        let divide = if element.is_float() { "arith.divf" } else { "arith.divsi" };
        result = map(out, &[&result], &sizes, |out, sum| {
            let count = whole(out, terms as i64, element);
            out.elementwise(divide, &[&sum[0], &count])
        });
    }
    out.reshape(&result, shape)
}

pub fn transpose(out: &mut Builder, x: &Value, order: &[usize], shape: &[usize]) -> Value {
    let empty = out.empty(shape, x.element());
    let (ins, outs) = (typed([x]), typed([&empty]));
    out.value(empty.ty(), format_args!("linalg.transpose ins({ins}) outs({outs}) permutation = {order:?}"))
}

/// An index out of range is clamped.
pub fn gather(out: &mut Builder, x: &Value, indices: &Value, shape: &[usize]) -> Value {
    let empty = out.empty(shape, x.element());
    generic(out, shape.len(), &[leading(indices)], leading(&empty), |out, index| {
        let [first, last] = [0, x.shape()[0] - 1].map(|row| whole(out, row as i64, indices.element()));
        let row = out.elementwise("arith.maxsi", &[&index[0], &first]);
        let mut subscripts = vec![out.elementwise("arith.minsi", &[&row, &last])];
        subscripts.extend((indices.shape().len()..shape.len()).map(|axis| out.loop_index(axis)));
        out.extract(x, &subscripts)
    })
}

pub fn matmul(out: &mut Builder, a: &Value, b: &Value, shape: &[usize]) -> Value {
    let name = match (a.shape(), b.shape()) {
        ([_], [_]) => "linalg.dot",
        ([_, _], [_]) => "linalg.matvec",
        ([_], [_, _]) => "linalg.vecmat",
        ([_, _], [_, _]) => "linalg.matmul",
        ([batch, _, _], [other, _, _]) if batch == other => "linalg.batch_matmul",
        _ => return broadcast_matmul(out, a, b, shape),
    };
    let start = zeros(out, shape, a.element());
    out.named(name, &[a, b], &start)
}

fn broadcast_matmul(out: &mut Builder, a: &Value, b: &Value, shape: &[usize]) -> Value {
    let rank = shape.len();
    let [m, n, k] = [rank - 2, rank - 1, rank];
    let [(a, left), (b, right)] = [(a, [m, k]), (b, [k, n])].map(|(factor, own)| {
        let matrix = &factor.shape()[factor.shape().len() - 2..];
        let (factor, mut loops) = aligned(out, factor, &[&shape[..m], matrix].concat());
        loops.splice(loops.len() - 2.., own);
        (factor, Subscript::loops(loops))
    });
    let start = zeros(out, shape, a.element());
    generic(out, rank + 1, &[(&a, left), (&b, right)], leading(&start), |out, it| {
        let product = arithmetic(out, Arithmetic::Mul, &it[0], &it[1]);
        arithmetic(out, Arithmetic::Add, &it[2], &product)
    })
}

pub fn convolve(
    out: &mut Builder,
    [image, filter]: [&Value; 2],
    strides: [usize; 2],
    [[top, bottom], [left, right]]: [[usize; 2]; 2],
    shape: &[usize],
) -> Value {
    let padded = pad_with_zeros(out, image, [0, top, left, 0], [0, bottom, right, 0]);
    let start = zeros(out, shape, image.element());
    let steps = format!("dilations = dense<1> : tensor<2xi64>, strides = dense<{strides:?}> : tensor<2xi64>");
    out.named(format_args!("linalg.conv_2d_nhwc_hwcf {{{steps}}}"), &[&padded, filter], &start)
}

fn pad_with_zeros(out: &mut Builder, image: &Value, low: [usize; 4], high: [usize; 4]) -> Value {
    let shape = [0, 1, 2, 3].map(|axis| low[axis] + image.shape()[axis] + high[axis]);
    if shape == image.shape() {
        return image.clone();
    }
    let zero = whole(out, 0, image.element());
    let (indices, opened) = (shape.map(|_| out.argument(Type::scalar(Dtype::Index))), out.open());
    let body = out.close(opened, &indices, "tensor.yield", &[zero]);
    let (old, new) = (image.ty(), image.resized(&shape));
    out.value(&new, format_args!("tensor.pad {image} low{low:?} high{high:?} {body} : {old} to {new}"))
}
