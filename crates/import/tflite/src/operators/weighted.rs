//! Dense layers, convolutions and products of matrices.

use coralnpu_layers::convolution::{Arithmetic, Filter, Phases, Quantized, store_bounded};
use coralnpu_layers::fixed::{self, Affine, Multiplier, Rounding};
use coralnpu_layers::window::Slide;
use coralnpu_layers::{Dtype, Fault, Result, Tensor, Value, count, matmul};

use crate::Element;
use crate::import::{Call, Kind, OperatorInput};

/// What becomes of each sum.
type Finish<'b> = Box<dyn Fn(Value<'b>) -> Value<'b> + 'b>;

/// The inputs of a layer with weights.
pub struct Weighted<'b> {
    /// The quantisation of the input and of the result, unless they are floats.
    pub scales: Option<[Affine; 2]>,
    pub weights: OperatorInput<'b>,
    /// The dimension of the weights that has the units.
    pub axis: usize,
    pub biases: Option<OperatorInput<'b>>,
}

impl<'b> Weighted<'b> {
    fn of(call: &Call<'b>, [input, bias]: [usize; 2], axis: usize) -> Result<Self> {
        let (x, weights) = (call.input(input)?, call.input(1)?);
        let scales = match x.kind()? {
            Kind::Float => None,
            Kind::Quantized(x) => Some([x, call.result()?.affine()?]),
            _ => return Err(x.tensor.no_type()),
        };
        let biases = call.optional(bias)?.filter(|it| it.value.count() > 0);
        Ok(Self { scales, weights, axis, biases })
    }

    /// `arrange` puts the units of the weights first. Under floats, quantised weights are dequantised.
    pub fn filter(&self, arrange: impl Fn(Tensor<'b>) -> Tensor<'b>) -> Result<Filter<'b>> {
        let Self { weights, axis, biases, .. } = *self;
        let (builder, units) =
            (weights.value.builder(), *weights.value.shape().get(axis).ok_or(Fault::Shapes)?);
        let Some([x, y]) = self.scales else {
            let biases = biases
                .map_or(Ok(builder.floats(&[], &[-0.0])), |it| it.reals().map(|it| it.reshape(&[units])))?;
            return Ok(Filter { weights: arrange(weights.real_weights()?), biases, quantized: None });
        };
        let parameters =
            weights.tensor.0.quantization.as_ref().filter(|_| weights.value.element() == Dtype::I8);
        let parameters = parameters.ok_or_else(|| {
            Fault::unsupported(format!(
                "its weights are {}, and its input is quantised",
                weights.tensor.element
            ))
        })?;
        let zero = parameters.zero_points[0].saturating_sub(weights.tensor.offset());
        if parameters.zero_points.iter().any(|&it| it != parameters.zero_points[0])
            || zero.unsigned_abs() > 128
        {
            return Err(Fault::unsupported(
                "its weights have several zero points, or one outside their type",
            ));
        }
        if parameters.scales.len() > 1 && (parameters.axis != axis || parameters.scales.len() != units) {
            return Err(Fault::unsupported(
                "its weights have a scale for each index of another dimension than the units'",
            ));
        }
        let factor = |&scale: &f32| Multiplier::between(&[x.scale, scale], &[y.scale]);
        let multipliers = parameters.scales.iter().map(factor).collect::<Result<_>>()?;
        if let Some(other) = biases.filter(|it| it.value.is_float() || it.value.element().bits() < 32) {
            return Err(Fault::unsupported(format!(
                "its bias is {}, and its input is quantised",
                other.tensor.element
            )));
        }
        let wide = x.stored == Dtype::I16 && biases.is_none_or(|it| !it.tensor.is(Element::I32));
        let arithmetic = if wide { Arithmetic::Wide } else { Arithmetic::Narrow(Rounding::Twice) };
        Ok(Filter {
            weights: arrange(weights.value),
            biases: biases.map_or(builder.zeros(&[], Dtype::I32), |it| it.value.reshape(&[units])),
            quantized: Some(Quantized { zero_points: [x.zero_point, zero], multipliers, arithmetic }),
        })
    }

    /// The fused activation, and the result's quantisation.
    fn finish(&self, call: &Call<'b>) -> Result<Finish<'b>> {
        let bounds = call.bounds()?;
        Ok(match self.scales {
            Some([_, y]) => Box::new(store_bounded(y, bounds)),
            None => Box::new(move |sum| sum.bound(bounds)),
        })
    }

    fn convolve(&self, call: &Call<'b>, filter: &Filter<'b>, x: Tensor<'b>) -> Result<Tensor<'b>> {
        let (sides, taps) = (x.shape(), filter.weights.shape());
        if sides.len() != taps.len() || sides.len() < 2 {
            return Err(Fault::Shapes);
        }
        let spatial = 1..sides.len() - 1;
        filter.convolve(x, &slides(call, &sides[spatial.clone()], &taps[spatial])?, &self.finish(call)?)
    }
}

/// How a window of `taps` slides over `sides`, which are up to three.
pub fn slides(call: &Call, sides: &[usize], taps: &[usize]) -> Result<Vec<Slide>> {
    let window = call.options.window;
    let slide = |axis: usize| {
        let [stride, dilation] =
            [window.stride, window.dilation].map(|it| it[3 - sides.len() + axis].max(0) as usize);
        Slide::new(sides[axis], [taps[axis], stride, dilation], window.same)
    };
    (0..sides.len()).map(slide).collect()
}

pub fn dense<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (layer, x, [keeps_shape, is_shuffled]) =
        (Weighted::of(call, [0, 2], 0)?, call.value(0)?, call.options.flags);
    if is_shuffled {
        return Err(Fault::unsupported("its weights_format is SHUFFLED4x16INT8"));
    }
    let mut filter = layer.filter(|it| it)?;
    // Only LiteRT has uint8, and its dense layers round once.
    if let Some(quantized) = filter.quantized.as_mut().filter(|_| layer.weights.tensor.is(Element::U8)) {
        quantized.arithmetic = Arithmetic::Narrow(Rounding::Once);
    }
    let [units, depth] = layer.weights.value.dimensions()?;
    let rows = x.count().checked_div(depth).ok_or(Fault::Shapes)?;
    let y = layer.convolve(call, &filter, x.reshape(&[rows, depth]))?;
    Ok(match x.shape().split_last() {
        Some((_, others)) if keeps_shape && count(others) == rows => y.reshape(&[others, &[units]].concat()),
        _ => y,
    })
}

pub fn convolution<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let layer = Weighted::of(call, [0, 2], 0)?;
    layer.weights.value.dimensions::<4>()?;
    layer.convolve(call, &layer.filter(|it| it)?, call.value(0)?)
}

pub fn depthwise<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let layer = Weighted::of(call, [0, 2], 3)?;
    let [1, _, _, _] = layer.weights.value.dimensions()? else { return Err(Fault::Shapes) };
    layer.convolve(call, &layer.filter(|it| it.transpose(&[3, 1, 2, 0]))?, call.value(0)?)
}

pub fn convolution_3d<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let layer = Weighted::of(call, [0, 2], 4)?;
    layer.convolve(call, &layer.filter(|it| it.transpose(&[4, 0, 1, 2, 3]))?, call.value(0)?)
}

pub fn transposed_convolution<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let layer = Weighted::of(call, [2, 3], 0)?;
    let [_, rows, columns, _] = layer.weights.value.dimensions()?;
    let [_, height, width, _] = call.sizes(0, "shape")?[..] else { return Err(Fault::Shapes) };
    let slides = slides(call, &[height, width], &[rows, columns])?;
    let phases = Phases { slides: [slides[0], slides[1]], sides: [height, width] };
    let blocks = layer.filter(|it| it)?.convolve_transposed(call.value(2)?, phases, &layer.finish(call)?)?;
    Ok(phases.interleaved(blocks))
}

pub fn batch_matmul<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (left, right, transposed) = (call.input(0)?, call.input(1)?, call.options.flags);
    let Kind::Quantized(a) = left.kind()? else {
        return matmul::batched([left.floats()?, right.reals()?], transposed, [0; 2]);
    };
    let (b, result) = (right.tensor.affine()?, call.result()?);
    let zero_points = [a.zero_point, b.zero_point];
    if result.is(Element::I32) {
        return matmul::batched([left.value, right.value], transposed, zero_points);
    }
    let y = result.affine()?;
    let factor = Multiplier::between(&[a.scale, b.scale], &[y.scale])?;
    if a.stored == Dtype::I8 && b.stored == Dtype::I8 {
        return Ok(matmul::batched([left.value, right.value], transposed, zero_points)?
            .map(|sum| y.store(factor.apply(sum))));
    }
    if zero_points != [0; 2] || factor.shift < 24 {
        return Err(Fault::invalid("its int16 arithmetic has a zero point, or is out of range"));
    }
    let (sums, factor) =
        (matmul::batched_by_bytes([left.value, right.value], transposed)?, factor.shortened());
    Ok(call.builder.map(sums, |sums| {
        let [fraction, shift] = [factor.fraction, factor.shift].map(|it| sums[0].constant(it));
        y.store(fixed::scale_long(matmul::join_bytes(sums), fraction, shift))
    }))
}
