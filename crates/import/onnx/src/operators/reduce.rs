//! Operators that combine the elements along some dimensions.

use std::convert::identity;

use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Tensor, Value, count, reduce};

use crate::element::Element;
use crate::import::{Call, Form, NodeValue, axis, map, size};

/// Each result of a running sum is summed anew, so a longer one is left to the host.
const MAX_RUNNING: usize = 1 << 12;

/// One sum of more floats than these could drift by 1e-5, where many of them are equal.
const MAX_TERMS: usize = 512;

pub struct Reduction<'b> {
    pub x: NodeValue<'b>,
    /// ONNX's.
    pub axes: Vec<usize>,
    keeps_dimensions: bool,
}

impl<'b> Reduction<'b> {
    pub fn new(x: &NodeValue<'b>, axes: Vec<usize>, keeps_dimensions: bool) -> Self {
        Self { x: x.clone(), axes, keeps_dimensions }
    }

    pub fn of(call: &Call<'b>) -> Result<Self> {
        let (x, named) = (call.input(0)?, call.list("axes", 1)?.unwrap_or_default());
        let named: Vec<_> = named.into_iter().map(|it| axis(it, x.rank())).collect::<Result<_>>()?;
        let takes_all = named.is_empty() && !call.flag("noop_with_empty_axes", false);
        Ok(Self::new(
            x,
            (0..x.rank()).filter(|it| takes_all || named.contains(it)).collect(),
            call.flag("keepdims", true),
        ))
    }

    /// How many elements each result combines.
    pub fn terms(&self) -> usize {
        count(&self.axes.iter().map(|&axis| self.x.shape()[axis]).collect::<Vec<_>>())
    }

    /// Combines `term` of what is held of `x`, which is kept as the input. The result has all dimensions.
    pub fn along(
        &self,
        x: &NodeValue<'b>,
        start: Value<'b>,
        update: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Result<NodeValue<'b>> {
        self.by(x, |whole, axes| match axes {
            [] => Ok(whole.map(|it| update(start, it))),
            _ => reduce::along(whole, axes, start, &update),
        })
    }

    /// The same for a function that takes what is held of `x`, and drops its axes.
    fn by(
        &self,
        x: &NodeValue<'b>,
        combine: impl Fn(Tensor<'b>, &[usize]) -> Result<Tensor<'b>>,
    ) -> Result<NodeValue<'b>> {
        let (axes, whole): (Vec<_>, _) = (self.axes.iter().map(|&it| x.order[it]).collect(), x.form.tensor());
        let reduced = combine(whole, &axes)?;
        let size = |(axis, size)| if axes.contains(&axis) { 1 } else { size };
        Ok(x.with(Form::Plain(
            reduced.reshape(&whole.shape().into_iter().enumerate().map(size).collect::<Vec<_>>()),
        )))
    }

    /// The sum of `term`, which takes and gives numbers.
    pub fn total(&self, x: &NodeValue<'b>, term: impl Fn(Value<'b>) -> Value<'b>) -> Result<NodeValue<'b>> {
        // Adjacent terms are shared out among the lanes of a vector.
        let fastest = x.form.shape().iter().rposition(|&size| size > 1);
        let lanes = if self.axes.iter().any(|&it| Some(x.order[it]) == fastest) { 16 } else { 1 };
        if x.element.is_float() && self.terms() > lanes * MAX_TERMS {
            return self.by(x, |whole, axes| reduce::sum_of_sums(whole, axes, &term));
        }
        let zero = x.form.builder().integer(x.element.wide(), 0);
        self.along(x, zero, |sum, it| sum + term(x.element.number(it)))
    }

    /// Of floats, with all dimensions.
    pub fn average(&self, x: &NodeValue<'b>, term: impl Fn(Value<'b>) -> Value<'b>) -> Result<NodeValue<'b>> {
        map([&self.total(x, term)?], x.element, |[sum]| sum / self.terms() as i64)
    }

    fn finish(&self, reduced: NodeValue<'b>) -> Result<NodeValue<'b>> {
        let kept = reduced
            .shape()
            .into_iter()
            .enumerate()
            .filter(|it| self.keeps_dimensions || !self.axes.contains(&it.0));
        reduced.reshape(&kept.map(|it| it.1).collect::<Vec<_>>())
    }

    /// `last` of the sum of `term`. An integer's `last` is taken in floats.
    pub fn sum(
        &self,
        term: impl Fn(Value<'b>) -> Value<'b>,
        last: Option<&dyn Fn(Value<'b>) -> Value<'b>>,
    ) -> Result<NodeValue<'b>> {
        let (sums, element) = (self.total(&self.x, term)?, self.x.element);
        self.finish(match last {
            None if element.is_float() => sums,
            None => map([&sums], element, |[sum]| element.holding(sum))?,
            Some(last) => {
                map([&sums], element, |[sum]| element.holding(last(sum.to(Dtype::F32)).to(sum.element())))?
            }
        })
    }

    /// The sum or the mean. That of a quantised tensor is taken in integers.
    pub fn linear(&self, averages: bool) -> Result<NodeValue<'b>> {
        let (terms, element) = (self.terms() as i64, self.x.element);
        if let Some((stored, x)) = self.x.quantized().filter(|_| (1..1 << 22).contains(&terms)) {
            let sums =
                map([&self.total(&stored, identity)?], Element::I32, |[sum]| sum - x.zero_point * terms)?;
            return Ok(self
                .finish(sums)?
                .times(f64::from(x.scale) / if averages { terms as f64 } else { 1.0 }, element));
        } else if !averages {
            return self.sum(identity, None);
        }
        let divisor = if element.is_float() { terms } else { terms.max(1) };
        self.finish(map([&self.total(&self.x, identity)?], element, |[sum]| element.holding(sum / divisor))?)
    }

    pub fn product(&self) -> Result<NodeValue<'b>> {
        let (element, builder) = (self.x.element, self.x.form.builder());
        let products =
            self.along(&self.x, builder.integer(element.wide(), 1), |all, it| all * element.number(it))?;
        self.finish(map([&products], element, |[it]| element.holding(it))?)
    }

    /// With all dimensions.
    fn extremes(&self, x: &NodeValue<'b>, largest: bool) -> Result<NodeValue<'b>> {
        // An int64 that is held in 32 bits has no room for the extreme of nothing.
        let scalar = if self.terms() == 0 { x.element.scalar() } else { x.form.scalar() };
        let start = x.form.builder().extremes(scalar)[usize::from(!largest)];
        self.along(x, start, |a, b| match (x.element, largest) {
            (Element::Bool, true) => a | b,
            (Element::Bool, false) => a & b,
            (_, true) => a.max(b.to(scalar)),
            (_, false) => a.min(b.to(scalar)),
        })
    }

    pub fn extreme(&self, largest: bool) -> Result<NodeValue<'b>> {
        self.finish(match self.x.quantized().filter(|_| self.terms() > 0) {
            Some((stored, _)) => {
                let extremes = self.extremes(&stored, largest)?.form.tensor();
                self.x.moved_as_kept(|_| extremes)
            }
            None => self.extremes(&self.x, largest)?,
        })
    }

    /// The largest element is taken out of the exponentials, so that none overflows.
    pub fn log_sum_exp(&self) -> Result<NodeValue<'b>> {
        let (x, element) = (&self.x, self.x.element);
        let finite = |[it]: [Value<'b>; 1]| it.abs().is(Compare::Less, f32::INFINITY).select(it, 0);
        let largest = map([&self.extremes(x, true)?], element, finite)?;
        let powers = map([x, &largest], element, |[x, largest]| (x - largest).apply(Function::Exp))?;
        let sums = self.total(&powers, identity)?;
        self.finish(map([&sums, &largest], element, |[sum, largest]| sum.apply(Function::Log) + largest)?)
    }
}

pub fn absolute_sum<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let is_unsigned = call.input(0)?.element.is_unsigned();
    Reduction::of(call)?.sum(|it| if is_unsigned { it } else { it.abs() }, None)
}

/// What is held, or else integers in the same order.
fn comparable<'b>(x: &NodeValue<'b>) -> Tensor<'b> {
    x.quantized().map_or_else(|| x.tensor(), |(stored, _)| stored.tensor())
}

pub fn index_of_extreme<'b>(call: &Call<'b>, largest: bool) -> Result<NodeValue<'b>> {
    let x = comparable(call.input(0)?);
    let axis = call.axis(0, x.rank())?;
    let indices = match call.flag("select_last_index", false) {
        true => reduce::index_of_extreme(x.reverse(axis), axis, largest)?
            .map(|it| -it + (x.shape()[axis] as i64 - 1)),
        false => reduce::index_of_extreme(x, axis, largest)?,
    };
    Ok(NodeValue::new(if call.flag("keepdims", true) { indices.expand(axis) } else { indices }, Element::I64))
}

/// `CumSum` from 0, and `CumProd` from 1.
pub fn running<'b>(
    call: &Call<'b>,
    start: i64,
    combine: fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<NodeValue<'b>> {
    let (x, chosen) = (call.input(0)?, call.input(1)?);
    let along = |axis| running_along(call, axis, start, combine);
    if chosen.form.is_known() {
        return along(axis(call.integer(1)?, x.rank())?);
    }
    // The shape does not depend on the axis, so one that is data chooses among the results of all.
    let chosen = NodeValue::new(chosen.indices()?.reshape(&[]), Element::I32);
    (1..x.rank()).try_fold(along(0)?, |others, axis| {
        map([&chosen, &along(axis)?, &others], x.element, |[chosen, own, others]| {
            let is_it = |number: i64| chosen.is(Compare::Equal, number);
            (is_it(axis as i64) | is_it(axis as i64 - x.rank() as i64)).select(own, others)
        })
    })
}

fn running_along<'b>(
    call: &Call<'b>,
    axis: usize,
    start: i64,
    combine: fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<NodeValue<'b>> {
    let (x, builder) = (call.input(0)?, call.builder);
    let shape = reduce::around(&x.shape(), axis)?;
    if shape[1] > MAX_RUNNING {
        return Err(Fault::unsupported(format!("it runs over more than {MAX_RUNNING} elements")));
    }
    let counts = match [call.flag("reverse", false), call.flag("exclusive", false)] {
        [false, false] => Compare::LessOrEqual,
        [false, true] => Compare::Less,
        [true, false] => Compare::GreaterOrEqual,
        [true, true] => Compare::Greater,
    };
    let (input, start) =
        (x.tensor().reshape(&shape).along([0, 3, 2]), builder.integer(x.element.wide(), start));
    let numbers = builder.reduce(&[input], [&shape, &shape[1..2]], start, |so_far, it| {
        combine(
            so_far,
            builder.position(3).is(counts, builder.position(1)).select(x.element.number(it[0]), start),
        )
    });
    Ok(x.like(numbers.map(|it| x.element.holding(it)).reshape(&x.shape())))
}

/// The order of dimensions with `axis` and the last one in each other's place.
pub fn swapping_last(axis: usize, rank: usize) -> Vec<usize> {
    let mut axes: Vec<_> = (0..rank).collect();
    axes.swap(axis, rank - 1);
    axes
}

pub fn top<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let (x, k) = (call.input(0)?, size(call.int("k").map_or_else(|| call.integer(1), Ok)?)?);
    let axes = swapping_last(call.axis(-1, x.rank())?, x.rank());
    let flipped = |it: Tensor<'b>| match call.flag("largest", true) {
        true => it,
        false => it.map(|it| if it.is_float() { -it } else { !it }),
    };
    let [values, indices] = reduce::largest(flipped(x.permuted(&axes).tensor()), k)?;
    Ok(vec![x.like(flipped(values)).permuted(&axes), NodeValue::new(indices, Element::I64).permuted(&axes)])
}
