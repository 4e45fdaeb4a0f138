//! The operators whose state is one of their inputs.

use std::ops::Range;

use coralnpu_layers::convolution::{Arithmetic, Filter, Quantized};
use coralnpu_layers::fixed::{Affine, Multiplier, Rounding};
use coralnpu_layers::recurrent::{self, Cell, FloatCell, GATE, IntegerCell, Variants};
use coralnpu_layers::{Dtype, Fault, Function, Result, Run, Tensor, Value, matmul};

use super::weighted::Weighted;
use crate::Activation;
use crate::import::{Call, Kind};

// Positions among the inputs of an LSTM. The gates are in the order input, forget, cell, output.
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];
const BIASES: usize = 12;
/// Its weights and its biases.
const PROJECTION: [usize; 2] = [16, 17];
const STATES: [usize; 2] = [18, 19];
const NORMS: usize = 20;
const VARIANTS: [(Range<usize>, &str); 3] =
    [(9..12, "peepholes"), (16..18, "a projection"), (20..24, "layer normalisation")];

/// Each has a multiplier of its own, though its weights may take no room in the file.
const MAX_UNITS: usize = 1 << 16;

/// `UNIDIRECTIONAL_SEQUENCE_LSTM`. Of floats it has LiteRT's variants, and of integers only tflite-micro's plain cell.
pub fn lstm<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, [time_major, is_diagonal]) = (call.input(0)?, call.options.flags);
    if is_diagonal {
        return Err(Fault::unsupported("it has diagonal recurrent weights"));
    }
    let swap = |it: Tensor<'b>| if time_major { it } else { it.transpose(&[1, 0, 2]) };
    let (x, [units, width]) = (swap(input.value), call.value(RECURRENT_WEIGHTS + 1)?.dimensions()?);
    let ([_, batch, _], clip) = (x.dimensions()?, clip(call, 0));
    let (cell, variants, inputs): (Box<dyn Cell>, _, _) = match input.kind()? {
        Kind::Float => {
            (Box::new(FloatCell { clip, activation: activation(call)? }), variants(call, units)?, [None; 2])
        }
        Kind::Quantized(x) => {
            refuse_variants(call)?;
            let states = [call.declared(STATES[0])?.affine()?, call.declared(STATES[1])?.affine()?];
            let cell = IntegerCell::new(call.builder, states, clip)?;
            (Box::new(cell), Variants::default(), [Some(x), Some(states[0])])
        }
        _ => return Err(input.tensor.no_type()),
    };
    let filters = [
        gates(call, inputs[0], INPUT_WEIGHTS, &variants)?,
        gates(call, inputs[1], RECURRENT_WEIGHTS, &variants)?,
    ];
    let states = [call.state(STATES[0], &[batch, width])?, call.state(STATES[1], &[batch, units])?];
    let [outputs, hidden, state] = recurrent::lstm(x, &filters, &*cell, &variants, states)?;
    call.set_state(STATES[0], hidden)?;
    call.set_state(STATES[1], state)?;
    Ok(swap(outputs))
}

/// That of the cell state, or that of the projection.
fn clip(call: &Call, which: usize) -> f32 {
    Some(call.options.real(which)).filter(|&it| it > 0.0).unwrap_or(f32::INFINITY)
}

fn activation<'b>(call: &Call<'b>) -> Result<Box<dyn Fn(Value<'b>) -> Value<'b> + 'b>> {
    if call.options.activation == Activation::Tanh {
        return Ok(Box::new(|x| x.apply(Function::Tanh)));
    }
    let bounds = call.bounds()?;
    Ok(Box::new(move |x| x.bound(bounds)))
}

fn variants<'b>(call: &Call<'b>, units: usize) -> Result<Variants<'b>> {
    let vector = |position| Ok(call.input(position)?.real_weights()?.reshape(&[units]));
    let mut variants = Variants { is_coupled: !call.has(INPUT_WEIGHTS), ..Variants::default() };
    for (gate, peephole) in PEEPHOLES.into_iter().enumerate().skip(variants.is_coupled.into()) {
        variants.peepholes[gate] = peephole.filter(|&it| call.has(it)).map(vector).transpose()?;
        if call.has(NORMS + gate) {
            variants.norms[gate] = Some([vector(NORMS + gate)?, vector(BIASES + gate)?]);
        }
    }
    if let Some(weights) = call.optional(PROJECTION[0])? {
        let layer = Weighted { scales: None, weights, axis: 0, biases: call.optional(PROJECTION[1])? };
        variants.projection = Some((layer.filter(|it| it)?, clip(call, 1)));
    }
    Ok(variants)
}

fn refuse_variants(call: &Call) -> Result<()> {
    let present = VARIANTS.into_iter().filter(|(inputs, _)| inputs.clone().any(|it| call.has(it)));
    let mut variants: Vec<_> = present.map(|(_, variant)| variant).collect();
    let others = [
        (!call.has(INPUT_WEIGHTS), "no input gate (CIFG)"),
        (call.options.activation != Activation::Tanh, "an activation other than tanh"),
    ];
    variants.extend(others.into_iter().filter(|&(present, _)| present).map(|(_, variant)| variant));
    if variants.is_empty() {
        Ok(())
    } else {
        Err(Fault::unsupported(format!("it has {}, which only a cell of floats may", variants.join(" and "))))
    }
}

/// The gates' weights from the input `first` on, as one filter for elements of the quantisation `x`.
fn gates<'b>(call: &Call<'b>, x: Option<Affine>, first: usize, variants: &Variants) -> Result<Filter<'b>> {
    let (mut weights, mut biases, mut quantized) = (Vec::new(), Vec::new(), None::<Quantized>);
    let shape = call.value(first + 1)?.dimensions::<2>()?;
    if shape[0] > MAX_UNITS {
        return Err(Fault::unsupported(format!("it has {} units, past the limit of {MAX_UNITS}", shape[0])));
    }
    for gate in variants.is_coupled.into()..4 {
        // A gate that is normalised gets its bias after that.
        let is_biased = first == INPUT_WEIGHTS && variants.norms[gate].is_none();
        let bias = is_biased.then(|| call.input(BIASES + gate)).transpose()?;
        let scales = x.map(|x| [x, GATE]);
        let layer = Weighted { scales, weights: call.input(first + gate)?, axis: 0, biases: bias };
        let filter = layer.filter(|it| it.reshape(&shape))?;
        weights.push(filter.weights);
        biases.push(
            if x.is_some() { filter.biases.to(Dtype::I64) } else { filter.biases }.broadcast_to(&shape[..1]),
        );
        if let Some(own) = filter.quantized {
            let all = quantized.get_or_insert_with(|| Quantized { multipliers: Vec::new(), ..own });
            (own.zero_points == all.zero_points).then_some(()).ok_or(Fault::Types)?;
            all.multipliers.extend(own.multipliers.iter().cycle().take(shape[0]));
        }
    }
    let [weights, biases] = [weights, biases].map(|parts| call.builder.concatenate(&parts, 0));
    Ok(Filter { weights, biases, quantized })
}

/// Each filter remembers its last few features, and weights them by their age. `rank` filters make up a unit.
pub fn svdf<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    const STATE: usize = 4;
    let (builder, input, weights, ages) = (call.builder, call.input(0)?, call.input(1)?, call.input(2)?);
    let ([batch, _], [filters, memory]) = (input.value.dimensions()?, ages.value.dimensions()?);
    let rank = usize::try_from(call.options.numbers[0])
        .ok()
        .filter(|&it| it > 0 && memory > 0)
        .ok_or(Fault::Shapes)?;
    let (units, biases) = (filters / rank, call.optional(3)?);
    let remember = |features: Tensor<'b>| {
        let kept = call.state(STATE, &[batch, filters, memory])?.slice_along(2, Run::new(1, memory - 1));
        let state = builder.concatenate(&[kept, features.expand(2)], 2);
        call.set_state(STATE, state).map(|()| state)
    };
    let weigh = |state: Tensor<'b>, ages: Tensor<'b>, zero: i64| {
        let (state, ages) =
            (state.reshape(&[batch, units, rank * memory]), ages.reshape(&[units, rank * memory]));
        matmul::contract(
            builder,
            [state.along([0, 1, 2]), ages.along([1, 2])],
            [&[batch, units], &[rank * memory]],
            [zero, 0],
        )
    };
    let Kind::Quantized(x) = input.kind()? else {
        let sums = weigh(
            remember(matmul::by_rows(input.floats()?, weights.real_weights()?)?)?,
            ages.real_weights()?,
            0,
        );
        let biases = biases.map_or(Ok(builder.zeros(&[], Dtype::F32)), |it| it.reals())?;
        let activation = activation(call)?;
        return Ok(builder.map([sums, biases], |[sum, bias]| activation(sum + bias)));
    };
    // The integer kernels have no activation, and add the state's zero point after they saturate.
    let (kept, y) = (call.declared(STATE)?.affine()?, call.result()?.affine()?);
    let multipliers = vec![Multiplier::between(&[x.scale, weights.tensor.affine()?.scale], &[kept.scale])?];
    let quantized = Some(Quantized {
        zero_points: [x.zero_point, 0],
        multipliers,
        arithmetic: Arithmetic::Narrow(Rounding::Twice),
    });
    let filter = Filter { weights: weights.value, biases: builder.zeros(&[], Dtype::I32), quantized };
    let features = filter.convolve(input.value, &[], &|steps| {
        (steps.clamp(kept.stored.limits()) + kept.zero_point).to(kept.stored)
    })?;
    let factor = Multiplier::between(&[kept.scale, ages.tensor.affine()?.scale], &[y.scale])?;
    let biases = biases.map_or(builder.zeros(&[], Dtype::I32), |it| it.value);
    Ok(builder.map([weigh(remember(features)?, ages.value, kept.zero_point), biases], |[sum, bias]| {
        y.store(factor.apply(sum + bias))
    }))
}
