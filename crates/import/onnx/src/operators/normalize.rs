//! Normalisations and softmaxes.

use std::convert::identity;

use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Tensor, Value, count, reduce, softmax};

use super::pool::norm;
use super::reduce::{Reduction, swapping_last};
use super::weighted::MAX_INTEGER_DEPTH;
use crate::element::Element;
use crate::import::{Call, NodeValue, map};

/// A tensor, with its mean and its variance over some dimensions.
struct Moments<'b> {
    x: NodeValue<'b>,
    mean: NodeValue<'b>,
    variance: NodeValue<'b>,
}

impl<'b> Moments<'b> {
    /// Unless it `is_centred`, the mean is taken as 0.
    fn over(x: &NodeValue<'b>, axes: Vec<usize>, is_centred: bool) -> Result<Self> {
        let reduction = Reduction::new(x, axes, true);
        if is_centred && let Some(moments) = Self::in_integers(&reduction) {
            return moments;
        }
        let mean = match is_centred {
            true => reduction.average(x, identity)?,
            false => x.like(x.form.builder().floats(&[], &[0.0])),
        };
        let centred = if is_centred { map([x, &mean], x.element, |[x, mean]| x - mean)? } else { x.clone() };
        Ok(Self { x: x.clone(), variance: reduction.average(&centred, |it| it * it)?, mean })
    }

    /// Those of a quantised tensor, from the sums of its int8 and of their squares.
    fn in_integers(reduction: &Reduction<'b>) -> Option<Result<Self>> {
        let (x, terms) = (&reduction.x, reduction.terms());
        let (stored, affine) = x.quantized().filter(|_| (1..=MAX_INTEGER_DEPTH).contains(&terms))?;
        let (terms, step) = (terms as i64, affine.scale);
        let moments = || {
            let (sums, squares) =
                (reduction.total(&stored, identity)?, reduction.total(&stored, |it| it * it)?);
            let mean = map([&sums], x.element, |[sum]| {
                (sum - affine.zero_point * terms).to(Dtype::F32) / terms * step
            })?;
            // About the whole number that is nearest to the mean, so that little cancels in floats.
            let variance = map([&sums, &squares], x.element, |[sum, squares]| {
                let centre =
                    (sum.to(Dtype::F32) * (1.0 / terms as f32)).apply(Function::RoundEven).to(Dtype::I32);
                let rest = sum - centre * terms;
                let [squares, rest] = [squares - centre * (sum + rest), rest].map(|it| it.to(Dtype::F32));
                (squares - rest * rest * (1.0 / terms as f32)) * (step / terms as f32) * step
            })?;
            Ok(Self { x: x.clone(), mean, variance })
        };
        Some(moments())
    }

    fn inverse_deviation(&self, call: &Call) -> Result<NodeValue<'b>> {
        // onnxruntime's own operator has another default than ONNX's.
        let is_skip = call.node.op_type == "SkipSimplifiedLayerNormalization";
        let epsilon = call.float("epsilon", if is_skip { 1e-12 } else { 1e-5 });
        map([&self.variance], Element::F32, |[it]| it.constant(1) / (it + epsilon).apply(Function::Sqrt))
    }

    fn normalized(
        &self,
        call: &Call<'b>,
        scale: &NodeValue<'b>,
        bias: Option<&NodeValue<'b>>,
    ) -> Result<NodeValue<'b>> {
        let none = self.x.like(call.filled(&[], -0.0));
        let inputs = [&self.x, &self.mean, &self.inverse_deviation(call)?, scale, bias.unwrap_or(&none)];
        map(inputs, self.x.element, |[x, mean, inverse, scale, bias]| (x - mean) * inverse * scale + bias)
    }
}

/// An input that has a number for each of the second dimension of `rank`.
fn of_channels<'b>(call: &Call<'b>, index: usize, rank: usize) -> Result<NodeValue<'b>> {
    let input = call.input(index)?;
    input.reshape(&[vec![input.count()], vec![1; rank.saturating_sub(2)]].concat())
}

pub fn batch<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let x = call.input(0)?;
    if !call.flag("spatial", true) {
        return Err(Fault::unsupported("its spatial is 0"));
    }
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| of_channels(call, index, x.rank()));
    let (scale, bias, given) = (scale?, bias?, Moments { x: x.clone(), mean: mean?, variance: variance? });
    if !call.flag("training_mode", false) {
        let factor =
            map([&given.inverse_deviation(call)?, &scale], x.element, |[inverse, scale]| inverse * scale)?;
        return Ok(vec![map([x, &given.mean, &factor, &bias], x.element, |[x, mean, factor, bias]| {
            (x - mean) * factor + bias
        })?]);
    }
    let (own, momentum) =
        (Moments::over(x, (0..x.rank()).filter(|&it| it != 1).collect(), true)?, call.float("momentum", 0.9));
    let running = |old: &NodeValue<'b>, new| {
        map([old, new], old.element, |[old, new]| old * momentum + new * (1.0 - momentum))?
            .reshape(&[old.count()])
    };
    Ok(vec![
        own.normalized(call, &scale, Some(&bias))?,
        running(&given.mean, &own.mean)?,
        running(&given.variance, &own.variance)?,
    ])
}

pub fn instance<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let x = call.input(0)?;
    let (scale, bias) = (of_channels(call, 1, x.rank())?, of_channels(call, 2, x.rank())?);
    Moments::over(x, (2..x.rank()).collect(), true)?.normalized(call, &scale, Some(&bias))
}

pub fn group<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, groups) = (call.input(0)?, call.positive("num_groups")?);
    let &[batch, channels, ref sides @ ..] = &x.shape()[..] else { return Err(Fault::Shapes) };
    // Operator set 18 has a scale and a bias for each group, and later ones for each channel.
    let [scale, bias] =
        [1, 2].map(|index| call.input(index).and_then(|it| it.reshape(&[groups, it.count() / groups, 1])));
    let grouped = x.reshape(&[batch, groups, channels / groups, count(sides)])?;
    Moments::over(&grouped, vec![2, 3], true)?.normalized(call, &scale?, Some(&bias?))?.reshape(&x.shape())
}

pub fn layer<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let x = call.input(0)?;
    let moments = Moments::over(x, (call.axis(-1, x.rank())?..x.rank()).collect(), true)?;
    let element = call.element("stash_type")?.unwrap_or(Element::F32);
    let statistics =
        [moments.mean.clone(), moments.inverse_deviation(call)?].map(|it| NodeValue { element, ..it });
    Ok([moments.normalized(call, call.input(1)?, call.optional(2))?].into_iter().chain(statistics).collect())
}

pub fn root_mean_square<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, scale) = (call.input(0)?, call.input(1)?);
    let y = Moments::over(x, (call.axis(-1, x.rank())?..x.rank()).collect(), false)?
        .normalized(call, scale, None)?;
    Ok(NodeValue { element: scale.element, ..y })
}

/// onnxruntime's `SkipSimplifiedLayerNormalization`.
pub fn skip_root_mean_square<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let ([x, skip], none) = (call.pair()?, call.input(0)?.like(call.filled(&[], -0.0)));
    if call.wants(1) || call.wants(2) {
        return Err(Fault::unsupported("its mean and inv_std_var have no lowering"));
    }
    let sum =
        map([x, skip, call.optional(3).unwrap_or(&none)], x.element, |[x, skip, bias]| x + skip + bias)?;
    let moments = Moments::over(&sum, vec![sum.rank().checked_sub(1).ok_or(Fault::Shapes)?], false)?;
    let y = moments.normalized(call, call.input(2)?, None)?;
    Ok(vec![y, none.clone(), none, sum])
}

pub fn lp<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, [term, root]) = (call.input(0)?, norm(call)?);
    let norms = Reduction::new(x, vec![call.axis(-1, x.rank())?], true).sum(term, Some(&root))?;
    map([x, &norms], x.element, |[x, norm]| norm.is(Compare::Equal, 0).select(norm, x / norm))
}

/// `body` works along the last dimension. Before operator set 13, all dimensions from the axis on count as one.
fn rows_of<'b>(
    call: &Call<'b>,
    x: &NodeValue<'b>,
    body: impl Fn(Tensor<'b>) -> Result<Tensor<'b>>,
) -> Result<NodeValue<'b>> {
    let (input, shape) = (call.input(0)?, x.shape());
    if call.int("opset").unwrap_or(call.opset) < 13 {
        let (outer, inner) = shape.split_at(call.axis(1.min(x.rank() as i64 - 1), x.rank())?);
        return Ok(input.like(body(x.tensor().reshape(&[count(outer), count(inner)]))?.reshape(&shape)));
    }
    let axes = swapping_last(x.order[call.axis(-1, x.rank())?], x.rank());
    let y = body(x.form.tensor().transpose(&axes))?;
    Ok(input.like(y).permuted(&axes).permuted(&x.order))
}

pub fn by_rows<'b>(call: &Call<'b>, body: fn(Tensor<'b>) -> Result<Tensor<'b>>) -> Result<NodeValue<'b>> {
    rows_of(call, call.input(0)?, body)
}

pub fn softmax<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let x = call.input(0)?;
    let (held, step) = x.quantized().map_or((x.clone(), 1.0), |(stored, affine)| (stored, affine.scale));
    rows_of(call, &held, |it| softmax::float(it, step))
}

pub fn hardmax<'b>(x: Tensor<'b>) -> Result<Tensor<'b>> {
    let (builder, last) = (x.builder(), x.rank() - 1);
    let is_it = |it: &[Value<'b>]| it[0].is(Compare::Equal, builder.position(last)).to(Dtype::F32);
    Ok(builder.map_to(&[reduce::index_of_extreme(x, last, true)?.expand(last)], &x.shape(), is_it))
}
