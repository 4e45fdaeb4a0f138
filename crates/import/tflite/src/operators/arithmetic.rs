//! Operators that compute each element from one of each operand, which are broadcast.

use coralnpu_layers::fixed::{self, Affine, Multiplier};
use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Tensor, Value};

use super::complex;
use crate::Element;
use crate::import::{Call, Kind};

/// The bits by which TFLite shifts 8-bit terms before it adds them.
pub const ADDITION_BITS: i64 = 20;

/// Keeps a float or an integer between two real bounds.
pub fn bounded(x: Value, [low, high]: [f32; 2]) -> Value {
    match x.is_float() {
        true => x.bound([low, high]),
        false => {
            let raised = if low.is_finite() { x.max(low as i64) } else { x };
            if high.is_finite() { raised.min(high as i64) } else { raised }
        }
    }
}

/// `body` of floats or of plain integers, and then the fused activation.
fn of_numbers<'b>(call: &Call<'b>, body: impl Fn(Value<'b>, Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    let ([a, b], bounds) = (call.pair()?, call.bounds()?);
    if !matches!(a.kind()?, Kind::Float | Kind::Integer) {
        return Err(a.tensor.no_type());
    }
    let (tensor, scalar) = (a.tensor, a.tensor.scalar()?);
    Ok(call.builder.map([a.value, b.value], |[a, b]| {
        tensor.holding(bounded(body(tensor.number(a), tensor.number(b)), bounds), scalar)
    }))
}

pub fn of_floats<'b>(
    call: &Call<'b>,
    body: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    call.input(0)?.floats()?;
    of_numbers(call, body)
}

pub fn of_integers<'b>(
    call: &Call<'b>,
    body: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    if input.value.is_float() { Err(input.tensor.no_type()) } else { of_numbers(call, body) }
}

/// Two quantised operands, and the result.
struct Scaled<'c, 'b> {
    call: &'c Call<'b>,
    inputs: [Affine; 2],
    y: Affine,
}

impl<'c, 'b> Scaled<'c, 'b> {
    fn of(call: &'c Call<'b>) -> Result<Option<Self>> {
        let [a, b] = call.pair()?;
        let Kind::Quantized(first) = a.kind()? else { return Ok(None) };
        Ok(Some(Self { call, inputs: [first, b.tensor.affine()?], y: call.result()?.affine()? }))
    }

    fn scales(&self) -> [f64; 3] {
        [self.inputs[0], self.inputs[1], self.y].map(|it| it.scale.into())
    }

    /// `body` takes and gives steps from zero.
    fn map(&self, body: impl Fn([Value<'b>; 2]) -> Value<'b>) -> Result<Tensor<'b>> {
        let (limits, inputs) = (self.y.limits(self.call.bounds()?), self.call.pair()?.map(|it| it.value));
        let [a, b] = self.inputs;
        Ok(self
            .call
            .builder
            .map(inputs, |[left, right]| self.y.store_within(body([a.load(left), b.load(right)]), limits)))
    }

    /// The same with both operands on one scale: twice their larger one, over `2^bits`. That is also what
    /// `to_result` takes, for the factor by which the body's result is multiplied.
    fn map_aligned(
        &self,
        bits: i64,
        to_result: impl Fn(f64) -> f64,
        body: impl Fn([Value<'b>; 2]) -> Value<'b>,
    ) -> Result<Tensor<'b>> {
        let [a, b, y] = self.scales();
        let common = 2.0 * a.max(b);
        let [from_a, from_b, factor] =
            [a / common, b / common, to_result(common / f64::from(1 << bits)) / y].map(Multiplier::new);
        let (from_a, from_b, factor) = (from_a?, from_b?, factor?);
        self.map(|[left, right]| {
            factor.apply(body([from_a.apply_shifted(left, bits), from_b.apply_shifted(right, bits)]))
        })
    }
}

pub fn add<'b>(call: &Call<'b>, subtracts: bool) -> Result<Tensor<'b>> {
    let combine = |a, b| if subtracts { a - b } else { a + b };
    if call.declared(0)?.is(Element::COMPLEX) {
        return complex::combine(call, |[a, b], [c, d]| [combine(a, c), combine(b, d)]);
    }
    let Some(scaled) = Scaled::of(call)? else { return of_numbers(call, combine) };
    let bits = if scaled.inputs[0].stored == Dtype::I16 { 15 } else { ADDITION_BITS };
    scaled.map_aligned(bits, |unit| unit, |[a, b]| combine(a, b))
}

/// Of int8, tflite-micro starts from a stored 0, and not from the real one.
pub fn add_all<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let inputs = call.all()?;
    let (first, values): (_, Vec<_>) = (inputs[0], inputs.iter().map(|it| it.value).collect());
    let (tensor, scalar, shape) = (first.tensor, first.tensor.scalar()?, first.value.shape());
    match first.kind()? {
        Kind::Float | Kind::Integer => Ok(call.builder.map_to(&values, &shape, |all| {
            tensor.holding(
                all[1..].iter().fold(tensor.number(all[0]), |sum, &it| sum + tensor.number(it)),
                scalar,
            )
        })),
        Kind::Quantized(x)
            if tensor.is(Element::I8) && inputs.iter().all(|it| it.tensor.affine() == Ok(x)) =>
        {
            let finish = finish_sum(x, call.result()?.affine()?)?;
            Ok(call.builder.map_to(&values, &shape, |all| {
                finish(all.iter().fold(call.builder.integer(Dtype::I32, 0), |sum, &it| sum + x.load(it)))
            }))
        }
        _ => Err(tensor.no_type()),
    }
}

/// Stores a sum of steps of int8 as tflite-micro's `ADD_N` and `CUMSUM` do.
pub fn finish_sum<'b>(x: Affine, y: Affine) -> Result<impl Fn(Value<'b>) -> Value<'b>> {
    let factor =
        Multiplier::new(f64::from(x.scale) / f64::from(y.scale) / f64::from(1 << (ADDITION_BITS - 1)))?;
    Ok(move |sum: Value<'b>| y.store(factor.apply((sum - x.zero_point) << (ADDITION_BITS - 1))))
}

pub fn mul<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    if call.declared(0)?.is(Element::COMPLEX) {
        return complex::combine(call, |[a, b], [c, d]| [a * c - b * d, a * d + b * c]);
    }
    let Some(scaled) = Scaled::of(call)? else { return of_numbers(call, |a, b| a * b) };
    let [a, b, y] = scaled.scales();
    // A result that training never saw leave zero has a vanishing scale, at which every other product saturates.
    if (f64::from(1 << 30)..f64::INFINITY).contains(&(a * b / y)) {
        return scaled.map(|[left, right]| (left * right).clamp([-1, 1]) << 20);
    }
    let factor = Multiplier::new(a * b / y)?;
    scaled.map(|[left, right]| factor.apply(left * right))
}

/// The quotient of integers, towards zero. No divisor makes it trap: that of 0 is the dividend.
fn quotient<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let is_safe = b.is(Compare::Greater, 0) | b.is(Compare::Less, -1);
    b.is(Compare::Equal, -1).select(-a, a / is_safe.select(b, 1))
}

pub fn div<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let Some(scaled) = Scaled::of(call)? else {
        return of_numbers(call, |a, b| if a.is_float() { a / b } else { quotient(a, b) });
    };
    let [a, b, y] = scaled.scales();
    let factor = Multiplier::new(a / (b * y))?;
    scaled.map(|[left, right]| {
        let left = right.is(Compare::Less, 0).select(-left, left);
        let [inverse, shift] = fixed::inverse(right.abs().max(1));
        // The bits by which the dividend can be shifted left.
        let room = left.max(-left - 1).apply(Function::LeadingZeros) - 1;
        let (quotient, shift) =
            (fixed::saturated_product(left << room, inverse), shift + room + factor.shift);
        // With a shift below 31 any quotient but 0 saturates, as it does with that one.
        let steps = fixed::scale_varying(quotient, shift.constant(factor.fraction), shift.clamp([31, 62]));
        shift.is(Compare::LessOrEqual, 62).select(steps, 0)
    })
}

/// What is left of a division towards zero, and whether its sign is not the divisor's.
fn remainder<'b>(a: Value<'b>, b: Value<'b>) -> [Value<'b>; 2] {
    let rest = if a.is_float() { a % b } else { a - quotient(a, b) * b };
    [rest, b.is(Compare::Less, 0).select(rest.is(Compare::Greater, 0), rest.is(Compare::Less, 0))]
}

pub fn floor_div<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    of_numbers(call, |a, b| match a.is_float() {
        true => (a / b).apply(Function::Floor),
        false => quotient(a, b) - remainder(a, b)[1].to(a.element()),
    })
}

/// With the sign of the dividend.
pub fn rem<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    of_numbers(call, |a, b| remainder(a, b)[0])
}

pub fn floor_mod<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    of_numbers(call, |a, b| {
        let [rest, is_opposite] = remainder(a, b);
        is_opposite.select(rest + b, rest)
    })
}

pub fn pow<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    if call.value(1)?.integers().is_some_and(|all| all.iter().any(|&it| it < 0)) {
        return Err(Fault::invalid("it has a negative power of integers"));
    }
    of_numbers(call, |base, exponent| {
        if base.is_float() {
            return base.pow(exponent);
        }
        let step = |[power, square]: [Value<'b>; 2], bit: i64| {
            [(exponent & (1 << bit)).is(Compare::NotEqual, 0).select(power * square, power), square * square]
        };
        (0..31).fold([base.constant(1), base], step)[0]
    })
}

pub fn right_shift<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let most = i64::from(call.declared(0)?.scalar()?.bits()) - 1;
    of_integers(call, |a, b| a >> b.clamp([0, most]))
}

pub fn squared_difference<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let square = |a: Value<'b>, b| (a - b) * (a - b);
    let Some(scaled) = Scaled::of(call)? else { return of_numbers(call, square) };
    let bits = if scaled.inputs[0].stored == Dtype::I16 { 0 } else { 7 };
    scaled.map_aligned(bits, |unit| unit * unit, |[a, b]| square(a, b))
}
