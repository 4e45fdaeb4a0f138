//! What convolutions and dense layers share: their weights as a filter, in integers where both factors are quantised.

use coralnpu_layers::convolution::{Arithmetic, Filter, Quantized};
use coralnpu_layers::fixed::Affine;
use coralnpu_layers::{Dtype, Fault, Result, Tensor};

use crate::element::Element;
use crate::import::{Form, NodeValue, Scaled, map};

/// A sum of this many products of differences of bytes fits an i32.
pub const MAX_INTEGER_DEPTH: usize = 1 << 15;

/// Puts the units of weights first, and their depth last.
pub type Arrange<'a, 'b> = &'a dyn Fn(Tensor<'b>) -> Result<Tensor<'b>>;

/// Applies a filter to `[batch, ..spatial, channels]`.
pub type Apply<'a, 'b> = &'a dyn Fn(&Filter<'b>, Tensor<'b>) -> Result<Tensor<'b>>;

/// A filter whose results are the sums of `(x - x_zero) * (weights - zeros)`. `zeros` are i32, and arranged as the weights.
pub fn integer_filter<'b>(weights: Tensor<'b>, zeros: Tensor<'b>, x_zero: i64) -> Filter<'b> {
    let builder = weights.builder();
    let (weights, zero) = match zeros.as_uniform().and_then(|it| it.as_integer()) {
        Some(zero) => (weights, zero),
        None => {
            let centred =
                builder.map([weights, zeros], |[weight, zero]| (weight.to(Dtype::I32) - zero).to(Dtype::I16));
            let fits = centred.integers().is_some_and(|all| all.iter().all(|&it| i8::try_from(it).is_ok()));
            (if fits { centred.to(Dtype::I8) } else { centred }, 0)
        }
    };
    let quantized =
        Quantized { zero_points: [x_zero, zero], multipliers: Vec::new(), arithmetic: Arithmetic::Sums };
    Filter { weights, biases: builder.zeros(&[], Dtype::I32), quantized: Some(quantized) }
}

/// The integer filter of quantised weights, and the scale of the sums of each unit.
fn quantized_filter<'b>(
    x: Affine,
    weights: &NodeValue<'b>,
    arrange: Arrange<'_, 'b>,
) -> Option<(Filter<'b>, Vec<f64>)> {
    let scaled = weights.scaled().filter(|it| it.stored.scalar() == Dtype::I8 && !it.is_bounded())?;
    let stored = scaled.stored.tensor();
    let arranged = |it: Tensor<'b>| arrange(it.transpose(&weights.order)).ok();
    let filter = arranged(stored)?;
    let units = filter.shape().first().copied().filter(|&it| it > 0 && filter.count() > 0)?;
    // Which of a parameter's elements each weight takes. All of a unit must take the same.
    let of_units = |parameter: Tensor<'b>| {
        if parameter.rank() == 0 {
            return Some(parameter.reshape(&[1]));
        }
        let builder = parameter.builder();
        let numbers = builder.words(0..parameter.count() as i64).reshape(&parameter.shape());
        let numbers = arranged(numbers.repeated_to(&stored.shape()))?.integers()?;
        let first = |unit: &[i64]| unit.iter().all(|&it| it == unit[0]).then_some(unit[0]);
        let firsts: Vec<_> = numbers.chunks(numbers.len() / units).map(first).collect::<Option<_>>()?;
        let all = parameter.reshape(&[parameter.count()]);
        Some(builder.words(firsts).map(|it| all.at(&[it])))
    };
    let (scales, zeros) = (of_units(scaled.scale)?.floats()?, of_units(scaled.zero)?);
    let zeros = zeros.reshape(&[&[zeros.count()][..], &vec![1; filter.rank() - 1]].concat());
    let scales: Vec<_> = scales.into_iter().map(|it| f64::from(it * x.scale)).collect();
    let is_exact = filter.count() / units <= MAX_INTEGER_DEPTH && scales.iter().all(|it| it.is_finite());
    is_exact.then(|| (integer_filter(filter, zeros, x.zero_point), scales))
}

/// The biases as counts of `scales`, if they are that.
fn whole_biases(biases: &NodeValue, scales: &[f64]) -> Option<Vec<i64>> {
    let reals: Vec<_> = match biases.scaled().filter(|it| !it.is_bounded() && it.stored.is_known()) {
        // An f32 does not hold all that an i32 does.
        Some(scaled) => {
            let (stored, zeros) = (scaled.stored.tensor().integers()?, scaled.zero.integers()?);
            let steps = stored.into_iter().zip(zeros.iter().cycle()).map(|(it, zero)| (it - zero) as f64);
            steps
                .zip(scaled.scale.floats()?.into_iter().cycle())
                .map(|(steps, scale)| steps * f64::from(scale))
                .collect()
        }
        None => biases.tensor().floats()?.into_iter().map(f64::from).collect(),
    };
    let whole = |index: usize| {
        let steps = reals[index % reals.len()] / scales[index % scales.len()];
        let is_whole = (steps - steps.round()).abs() <= steps.abs() * f64::from(f32::EPSILON) * 2.0;
        (is_whole && steps.abs() < f64::from(1 << 29)).then_some(steps.round() as i64)
    };
    (0..reals.len().max(scales.len())).map(whole).collect()
}

/// A layer on `x`, whose channels are last. `biases` are one for each unit, or one for all.
pub fn layer<'b>(
    x: &NodeValue<'b>,
    (weights, arrange): (&NodeValue<'b>, Arrange<'_, 'b>),
    biases: Option<&NodeValue<'b>>,
    apply: Apply<'_, 'b>,
) -> Result<NodeValue<'b>> {
    let builder = x.form.builder();
    let check = |filter: &Filter| match biases.map(NodeValue::count) {
        Some(count) if count == 0 || count != 1 && filter.weights.shape().first() != Some(&count) => {
            Err(Fault::Shapes)
        }
        _ => Ok(()),
    };
    let flat = |it: &NodeValue<'b>| Ok(it.floats()?.reshape(&[it.count()]));
    let integers =
        x.quantized().and_then(|(x, affine)| Some((x, quantized_filter(affine, weights, arrange)?)));
    let Some((stored, (mut filter, scales))) = integers else {
        let biases = biases.map_or(Ok(builder.floats(&[], &[-0.0])), flat)?;
        let filter = Filter { weights: arrange(weights.floats()?)?, biases, quantized: None };
        check(&filter)?;
        return Ok(x.like(apply(&filter, x.floats()?)?));
    };
    check(&filter)?;
    let whole = biases.and_then(|it| whole_biases(it, &scales));
    if let Some(whole) = &whole {
        filter.biases = builder.words(whole.iter().copied());
    }
    let sums = apply(&filter, stored.tensor())?;
    // A transposed convolution has each unit once for each phase.
    let channels = sums.shape().last().copied().unwrap_or(1);
    let spread = |it: Tensor<'b>| if it.count() > 1 { it.tile(&[channels / it.count()]) } else { it };
    let scales = spread(builder.floats(&[scales.len()], &Vec::from_iter(scales.iter().map(|&it| it as f32))));
    let scales = scales.reshape(&[vec![1; sums.rank().saturating_sub(1)], vec![scales.count()]].concat());
    let y = NodeValue::of(Scaled::form(Form::Plain(sums), scales, builder.zeros(&[], Dtype::I32)), x.element);
    match biases.filter(|_| whole.is_none()) {
        Some(biases) => {
            map([&y, &NodeValue::new(spread(flat(biases)?), Element::F32)], x.element, |[sum, bias]| {
                sum + bias
            })
        }
        None => Ok(y),
    }
}
