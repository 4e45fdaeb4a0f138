//! Operators that are a function of one element.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use coralnpu_layers::fixed::{self, Affine, Interpolated, Multiplier, Rounding, Sigmoid, halve, tabulated};
use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Tensor, Value};

use crate::Element;
use crate::import::{Call, Kind};

/// The quantisation of the result, which must have the input's type.
fn result_like(call: &Call, x: Affine) -> Result<Affine> {
    Some(call.result()?.affine()?).filter(|y| y.stored == x.stored).ok_or(Fault::Types)
}

/// `real` of floats. For quantised elements LiteRT makes a table of it.
fn of_reals<'b>(call: &Call<'b>, real: impl Fn(Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    let Kind::Quantized(x) = input.kind()? else { return Ok(input.floats()?.map(real)) };
    let y = result_like(call, x)?;
    if x.stored == Dtype::I8 {
        return Ok(tabulated(input.value, |stored| y.store_rounded(real(x.real(stored)) * y.scale.recip())));
    }
    let table = Interpolated::new(call.builder, [x, y], real);
    Ok(input.value.map(|stored| table.at(stored.to(Dtype::I32) + 32768).to(Dtype::I16)))
}

pub fn function<'b>(call: &Call<'b>, function: Function) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    match input.kind()? {
        // The roots and logarithms of what lies below zero are the least value, as a table has them.
        Kind::Quantized(_) if function == Function::Log => of_reals(call, |x| x.max(0.0).apply(function)),
        // LiteRT has no table of this root, whose steep start one would miss.
        Kind::Quantized(x) if function == Function::Sqrt && x.stored == Dtype::I16 => {
            let y = result_like(call, x)?;
            Ok(input.value.map(|it| y.store_rounded(x.real(it).max(0.0).apply(function) / y.scale)))
        }
        _ => of_reals(call, |x| x.apply(function)),
    }
}

/// A function that plain integers have too.
pub fn of_numbers<'b>(call: &Call<'b>, function: impl Fn(Value<'b>) -> Value<'b>) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    if input.kind()? != Kind::Integer {
        return of_reals(call, function);
    }
    let (tensor, scalar) = (input.tensor, input.tensor.scalar()?);
    Ok(input.value.map(|x| tensor.holding(function(tensor.number(x)), scalar)))
}

pub fn sign(x: Value) -> Value {
    x.is(Compare::Greater, 0).select(x.constant(1), x.is(Compare::Less, 0).select(x.constant(-1), 0))
}

pub fn abs<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    let Kind::Quantized(x) = input.kind()? else { return of_numbers(call, Value::abs) };
    let y = result_like(call, x)?;
    let factor = Multiplier::between(&[x.scale], &[y.scale])?;
    Ok(input.value.map(|it| y.store(factor.apply(x.load(it).abs()))))
}

/// A ReLU that is an operator of its own, and so requantises.
pub fn relu<'b>(call: &Call<'b>, bounds: [f32; 2]) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    let x = match input.kind()? {
        Kind::Quantized(x) => x,
        _ => return of_numbers(call, |x| super::arithmetic::bounded(x, bounds)),
    };
    let y = result_like(call, x)?;
    let factor = Multiplier::between(&[x.scale], &[y.scale])?;
    Ok(input.value.map(|it| match x == y {
        true => it.clamp(y.limits(bounds)),
        false => y.store_within(factor.apply(x.load(it)), y.limits(bounds)),
    }))
}

pub fn leaky_relu<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, alpha) = (call.input(0)?, call.options.real(0));
    let Kind::Quantized(x) = input.kind()? else {
        return Ok(input.floats()?.map(|x| x.is(Compare::Greater, 0).select(x, x * alpha)));
    };
    let y = result_like(call, x)?;
    let (above, below) = (
        Multiplier::between(&[x.scale], &[y.scale])?,
        Multiplier::between(&[x.scale, alpha.abs()], &[y.scale])?,
    );
    Ok(input.value.map(|it| {
        let steps = x.load(it);
        let leaked = if alpha < 0.0 { -below.apply(steps) } else { below.apply(steps) };
        y.store(steps.is(Compare::Less, 0).select(leaked, above.apply(steps)))
    }))
}

pub fn prelu<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, slopes) = (call.input(0)?, call.input(1)?);
    let Kind::Quantized(x) = input.kind()? else {
        let inputs = [input.floats()?, slopes.reals()?];
        return Ok(call
            .builder
            .map(inputs, |[x, slope]| x.is(Compare::GreaterOrEqual, 0).select(x, x * slope)));
    };
    let (y, alpha) = (result_like(call, x)?, slopes.tensor.affine()?);
    let above = Multiplier::between(&[x.scale], &[y.scale])?;
    let below = Multiplier::between(&[x.scale, alpha.scale], &[y.scale])?;
    Ok(call.builder.map([input.value, slopes.value], |[it, slope]| {
        let steps = x.load(it);
        y.store(steps.is(Compare::Less, 0).select(below.apply(steps * alpha.load(slope)), above.apply(steps)))
    }))
}

pub fn elu<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let is_float = call.value(0)?.is_float();
    of_reals(call, |x| {
        let below = if is_float { x.apply(Function::ExpM1) } else { x.apply(Function::Exp) - 1 };
        x.is(Compare::Less, 0).select(below, x)
    })
}

pub fn gelu<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let [approximate, _] = call.options.flags;
    of_reals(call, |x| {
        let step = match approximate {
            true => ((x + x * x * x * 0.044_715) * FRAC_2_PI.sqrt()).apply(Function::Tanh),
            false => (x * FRAC_1_SQRT_2).apply(Function::Erf),
        };
        x * 0.5 * (step + 1)
    })
}

pub fn rsqrt<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    /// The fractional bits of the root before it is requantised.
    const BITS: i64 = 20;
    let input = call.input(0)?;
    let Kind::Quantized(x) = input.kind()? else { return function(call, Function::Rsqrt) };
    let y = result_like(call, x)?;
    let factor =
        Multiplier::new(1.0 / (f64::from(x.scale).sqrt() * f64::from(y.scale)) / f64::from(1 << BITS))?;
    let rsqrt = |element| {
        let steps = x.load(element);
        let [root, shift] = fixed::inverse_root(steps);
        let root = fixed::scale(root, root.constant(1), shift + (31 - BITS), Rounding::Once);
        steps.is(Compare::NotEqual, 0).select(y.store(factor.apply(root)), y.stored.limits()[1])
    };
    Ok(if x.stored == Dtype::I8 { tabulated(input.value, rsqrt) } else { input.value.map(rsqrt) })
}

/// `LOGISTIC` and `TANH`.
pub fn sigmoid<'b>(call: &Call<'b>, is_tanh: bool) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    let x = match input.kind()? {
        Kind::Quantized(x) if !input.tensor.is(Element::U8) => x,
        _ => return of_reals(call, |x| if is_tanh { x.apply(Function::Tanh) } else { x.logistic() }),
    };
    let y = result_like(call, x)?;
    if x.stored == Dtype::I16 {
        return sigmoid_of_int16(input.value, [x, y], is_tanh);
    }
    let (bits, zero_point) = if is_tanh { (7, 0) } else { (8, -128) };
    if (fixed::exact_log2(y.scale), y.zero_point) != (Some(-bits), zero_point) {
        return of_reals(call, |x| if is_tanh { x.apply(Function::Tanh) } else { x.logistic() });
    }
    // The argument has 4 whole bits, and beyond 15 the result is at its limit.
    let factor = Multiplier::new(f64::from(x.scale.min(7.9)) * f64::from(1 << 27))?;
    let radius = (15.0 * 2f64.powi(factor.shift as i32 - 4)) as i64;
    Ok(tabulated(input.value, |element| {
        let steps = x.load(element);
        let result = if is_tanh { fixed::tanh } else { fixed::logistic }(factor.apply(steps));
        let beyond = steps.is(Compare::Greater, 0).select(element.constant(127), -128);
        steps.abs().is(Compare::Less, radius.max(1)).select(y.store(halve(result, 31 - bits)), beyond)
    }))
}

fn sigmoid_of_int16(input: Tensor, [x, y]: [Affine; 2], is_tanh: bool) -> Result<Tensor> {
    if fixed::exact_log2(y.scale) != Some(-15) {
        return Err(Fault::invalid("its result does not have the scale 2^-15"));
    }
    let (multiplier, shift) = match fixed::exact_log2(x.scale) {
        Some(-12) => (3, 0),
        Some(-11) if is_tanh => (6, 0),
        _ => {
            let factor = |shift: i64| f64::from(x.scale) * 3.0 * 2f64.powi(12 + shift as i32);
            let shift = (0..31).find(|&shift| factor(shift) > 32767.0 / 2.0).unwrap_or(31);
            (i64::from(factor(shift) as i32), shift)
        }
    };
    let sigmoid = Sigmoid::new(input.builder());
    Ok(input.map(|element| {
        let argument = (element.to(Dtype::I32) * multiplier + ((1 << shift) >> 1)) >> shift;
        if is_tanh { sigmoid.tanh(argument) } else { sigmoid.logistic(argument) }.to(Dtype::I16)
    }))
}

/// For 8 bits TFLite multiplies in 16: the input on the result's scale, by a ramp from 0 at -3 to 1 at 3.
pub fn hard_swish<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let input = call.input(0)?;
    let Kind::Quantized(x @ Affine { stored: Dtype::I8, .. }) = input.kind()? else {
        return of_reals(call, |x| x * (x + 3).bound([0.0, 6.0]) / 6);
    };
    let (y, fine) = (result_like(call, x)?, x.scale / 128.0);
    let [to_result, to_ramp] =
        [Multiplier::between(&[fine], &[y.scale])?, Multiplier::between(&[fine], &[3.0 / 32768.0])?];
    if to_result.shift < 31 {
        return Err(Fault::invalid("the scale of its result is too small for that of its input"));
    }
    let times = |value: Value<'b>, factor: Multiplier| {
        (value * (factor.shortened().fraction >> 16) + (1 << 14)) >> 15
    };
    let doubled = |value: Value<'b>, bits: i64| (value << bits.min(15)).clamp(Dtype::I16.limits());
    Ok(tabulated(input.value, |element| {
        let steps = x.load(element) << 7;
        let ramp = match 31 - to_ramp.shift {
            bits @ 1.. => doubled(times(doubled(steps, bits - 1), to_ramp), 1),
            bits => halve(times(steps, to_ramp), -bits),
        };
        y.store(halve(((ramp + (1 << 15)) >> 1) * times(steps, to_result) / (1 << 15), to_result.shift - 31))
    }))
}
