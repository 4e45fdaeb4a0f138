//! Operators that combine the elements along some dimensions.

use coralnpu_layers::fixed::Multiplier;
use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, count, reduce};

use super::arithmetic::finish_sum;
use super::axis;
use crate::Element;
use crate::import::{Call, Kind, OperatorInput};

/// An input, and the dimensions that the second one names.
struct Reduction<'b> {
    input: OperatorInput<'b>,
    axes: Vec<usize>,
    keeps_dimensions: bool,
}

impl<'b> Reduction<'b> {
    fn of(call: &Call<'b>) -> Result<Self> {
        let (input, named) = (call.input(0)?, call.integers(1, "list of axes")?);
        let rank = input.value.rank();
        let mut axes: Vec<_> =
            named.into_iter().filter(|_| rank > 0).map(|it| axis(it, rank)).collect::<Result<_>>()?;
        axes.sort_unstable();
        axes.dedup();
        Ok(Self { input, axes, keeps_dimensions: call.options.flags[0] })
    }

    /// How many elements each result combines.
    fn terms(&self) -> usize {
        count(&self.axes.iter().map(|&axis| self.input.value.shape()[axis]).collect::<Vec<_>>())
    }

    fn finish(&self, reduced: Tensor<'b>) -> Tensor<'b> {
        let size = |(axis, size)| {
            if self.axes.contains(&axis) { self.keeps_dimensions.then_some(1) } else { Some(size) }
        };
        reduced
            .reshape(&self.input.value.shape().into_iter().enumerate().filter_map(size).collect::<Vec<_>>())
    }

    /// The elements as floats, i32 or i64.
    fn numbers(&self) -> Result<Tensor<'b>> {
        let OperatorInput { tensor, value } = self.input;
        match self.input.kind()? {
            Kind::Float => Ok(value),
            Kind::Integer => Ok(value.map(|x| tensor.number(x))),
            _ => Err(tensor.no_type()),
        }
    }
}

/// `SUM` and `MEAN`.
pub fn sum<'b>(call: &Call<'b>, averages: bool) -> Result<Tensor<'b>> {
    let reduction = Reduction::of(call)?;
    let (OperatorInput { tensor, value }, terms) = (reduction.input, reduction.terms().max(1) as i64);
    let Kind::Quantized(x) = reduction.input.kind()? else {
        let (sums, scalar) = (reduce::sum(reduction.numbers()?, &reduction.axes, |x| x)?, tensor.scalar()?);
        return Ok(reduction
            .finish(sums.map(|sum| tensor.holding(if averages { sum / terms } else { sum }, scalar))));
    };
    let y = call.result()?.affine()?;
    let mut factor = Multiplier::between(&[x.scale], &[y.scale])?;
    if averages {
        // TFLite divides the fraction, with as many more bits as it can keep.
        let bits = i64::from(terms.ilog2()).min(62 - factor.shift);
        factor = Multiplier { fraction: (factor.fraction << bits) / terms, shift: factor.shift + bits };
    }
    let (sums, offset) =
        (reduce::sum(value, &reduction.axes, |x| x.to(Dtype::I32))?, x.zero_point * reduction.terms() as i64);
    Ok(reduction.finish(sums.map(|sum| y.store(factor.apply(sum - offset)))))
}

pub fn product<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let reduction = Reduction::of(call)?;
    let (numbers, tensor) = (reduction.numbers()?, reduction.input.tensor);
    let products =
        reduce::along(numbers, &reduction.axes, call.builder.integer(numbers.element(), 1), |a, b| a * b)?;
    let scalar = tensor.scalar()?;
    Ok(reduction.finish(products.map(|it| tensor.holding(it, scalar))))
}

/// The input of an operator that goes by the order of its elements.
fn orderable(input: OperatorInput) -> Result<Tensor> {
    if input.tensor.is(Element::U16) || input.tensor.is(Element::U32) {
        Err(input.tensor.no_type())
    } else {
        Ok(input.value)
    }
}

/// Of truth values, the largest is whether any is set.
pub fn extreme<'b>(call: &Call<'b>, largest: bool) -> Result<Tensor<'b>> {
    let reduction = Reduction::of(call)?;
    if matches!(reduction.input.kind()?, Kind::Quantized(x) if call.result()?.affine().is_ok_and(|y| y != x))
    {
        return Err(Fault::invalid("its input and its result are quantised differently"));
    }
    Ok(reduction.finish(reduce::extreme(orderable(reduction.input)?, &reduction.axes, largest)?))
}

pub fn index_of_extreme<'b>(call: &Call<'b>, largest: bool) -> Result<Tensor<'b>> {
    let x = orderable(call.input(0)?)?;
    let axis = axis(call.integer(1, "axis")?, x.rank())?;
    // The usual end of a segmentation.
    let resize = call.producer(0).filter(|it| axis == 3 && it.operator.builtin() == Some("RESIZE_BILINEAR"));
    let blend = resize.map(super::spatial::blend).transpose()?.flatten();
    blend
        .and_then(|it| it.extreme_channels(largest))
        .map_or_else(|| reduce::index_of_extreme(x, axis, largest), Ok)
}

pub fn top_k<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let k = call.integer(1, "k")?.try_into().map_err(|_| Fault::Shapes)?;
    let [values, indices] = reduce::largest(orderable(call.input(0)?)?, k)?;
    let is_short = call.results().nth(1).is_some_and(|it| it.is(Element::I16));
    Ok(vec![values, if is_short { indices.to(Dtype::I16) } else { indices }])
}

pub fn cumulative_sum<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let OperatorInput { tensor, value } = call.input(0)?;
    let axis = axis(call.integer(1, "axis")?, value.rank())?;
    let counts = match call.options.flags {
        [false, false] => Compare::LessOrEqual,
        [true, false] => Compare::Less,
        [false, true] => Compare::GreaterOrEqual,
        [true, true] => Compare::Greater,
    };
    match call.input(0)?.kind()? {
        Kind::Quantized(x) if tensor.is(Element::I8) => {
            Ok(reduce::cumulative_of_bytes(value, axis, counts, x.zero_point)?
                .map(finish_sum(x, call.result()?.affine()?)?))
        }
        Kind::Float | Kind::Integer => {
            let scalar = tensor.scalar()?;
            Ok(reduce::cumulative(value, axis, counts, |it| tensor.number(it))?
                .map(|it| tensor.holding(it, scalar)))
        }
        _ => Err(tensor.no_type()),
    }
}
