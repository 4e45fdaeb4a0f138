//! Operators that scale each element by the others along the last dimension.

use coralnpu_layers::fixed::{self, Affine, exact_log2};
use coralnpu_layers::window::Slide;
use coralnpu_layers::{Dtype, Fault, Function, Result, Tensor, pool, reduce, softmax};

use crate::Element;
use crate::import::{Call, Kind};

pub fn softmax<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, beta) = (call.input(0)?, call.options.real(0));
    let Kind::Quantized(x) = input.kind()? else { return softmax::float(input.floats()?, beta) };
    let (result, step) = (call.result()?, f64::from(beta) * f64::from(x.scale));
    let y = result.affine()?;
    match (x.stored, y.stored, exact_log2(y.scale), y.zero_point) {
        // LiteRT does not look at the quantisation of uint8.
        _ if result.is(Element::U8) && x.stored == Dtype::I8 => softmax::int8(input.value, step, y.stored),
        (Dtype::I8, Dtype::I8, Some(-8), -128) | (Dtype::I8, Dtype::I16, Some(-16), -32768) => {
            softmax::int8(input.value, step, y.stored)
        }
        (Dtype::I16, Dtype::I16, Some(-15), 0) => softmax::int16(input.value, step),
        _ => Err(Fault::invalid("the steps of its result do not cover 0 to 1")),
    }
}

pub fn log_softmax<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    let Kind::Quantized(x @ Affine { stored: Dtype::I8, .. }) = input.kind()? else {
        return softmax::float_logarithm(input.floats()?);
    };
    match call.result()?.affine()? {
        Affine { scale: 0.0625, zero_point: 127, .. } => softmax::int8_logarithm(input.value, x.scale.into()),
        _ => Err(Fault::invalid("the steps of its result do not cover -16 to 0")),
    }
}

/// Scales the last dimension to the length 1, which is 128 steps.
pub fn length<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    call.refuse_activation()?;
    let (builder, input) = (call.builder, call.input(0)?);
    let last = input.value.rank().checked_sub(1).ok_or(Fault::Shapes)?;
    let Kind::Quantized(x @ Affine { stored: Dtype::I8, .. }) = input.kind()? else {
        let lengths =
            reduce::sum(input.floats()?, &[last], |x| x * x)?.map(|it| it.apply(Function::Sqrt).max(1e-6));
        return Ok(builder.map([input.value, lengths.expand(last)], |[x, length]| x / length));
    };
    let y = Affine { zero_point: 0, ..x };
    let squares = reduce::sum(input.value, &[last], |it| x.load(it) * x.load(it))?;
    let [root, shift] = [0, 1].map(|part| squares.map(|sum| fixed::inverse_root(sum)[part]).expand(last));
    Ok(builder.map([input.value, root, shift], |[it, root, shift]| {
        y.store(fixed::scale_varying(x.load(it), root, shift + (31 - 7)))
    }))
}

pub fn local_response<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, [bias, alpha, beta]) =
        (call.input(0)?.floats()?, [0, 1, 2].map(|index| call.options.real(index)));
    let &depth = x.shape().last().filter(|&&depth| depth > 0).ok_or(Fault::Shapes)?;
    let radius = usize::try_from(call.options.numbers[0]).map_err(|_| Fault::Shapes)?.min(depth);
    let slide = Slide::new(depth, [2 * radius + 1, 1, 1], true)?;
    let squares =
        pool::sum(x.reshape(&[x.count() / depth, depth, 1]), &[slide], |x| x * x)?.reshape(&x.shape());
    Ok(call.builder.map([x, squares], |[x, squares]| {
        let base = squares * alpha + bias;
        // The usual exponents need only roots.
        match beta {
            0.5 => x * base.apply(Function::Rsqrt),
            0.75 => {
                let root = base.apply(Function::Rsqrt);
                x * root * root.apply(Function::Sqrt)
            }
            _ => x * base.pow(-beta),
        }
    }))
}
