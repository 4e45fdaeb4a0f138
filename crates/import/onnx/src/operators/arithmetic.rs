//! Operators that compute each element from one of each operand, which are broadcast.

use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Value, divide};

use super::activation;
use super::quantize::{product_in_integers, sum_in_integers};
use crate::element::Element;
use crate::import::{Call, NodeValue, map, map_all};

/// `body` takes and gives numbers, as [`Element::number`] has them.
pub fn of_numbers<'b>(
    call: &Call<'b>,
    body: impl Fn(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<NodeValue<'b>> {
    let (pair, element) = (call.pair()?, call.input(0)?.element);
    map(pair, element, |[a, b]| element.holding(body(element.number(a), element.number(b))))
}

pub fn of_number<'b>(call: &Call<'b>, body: impl Fn(Value<'b>) -> Value<'b>) -> Result<NodeValue<'b>> {
    let (x, element) = (call.input(0)?, call.input(0)?.element);
    map([x], element, |[x]| element.holding(body(element.number(x))))
}

/// Two int64 that are held in different widths, in the wider.
pub fn aligned([a, b]: [Value; 2]) -> [Value; 2] {
    let wider = if a.element().bits() < b.element().bits() { b } else { a }.element();
    [a.to(wider), b.to(wider)]
}

pub fn add<'b>(call: &Call<'b>, sign: i64) -> Result<NodeValue<'b>> {
    sum_in_integers(call.pair()?, sign)
        .unwrap_or_else(|| of_numbers(call, |a, b| if sign < 0 { a - b } else { a + b }))
}

pub fn multiply<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    product_in_integers(call.pair()?).unwrap_or_else(|| of_numbers(call, |a, b| a * b))
}

/// Towards zero. A division by 0 gives the dividend.
fn quotient<'b>(element: Element, a: Value<'b>, b: Value<'b>) -> Value<'b> {
    if a.is_float() {
        return a / b;
    }
    let b = b.is(Compare::Equal, 0).select(b.constant(1), b);
    if let Element::Unsigned(32..) = element {
        // Half of the dividend is a signed number. Twice its quotient is at most 1 too small.
        let most = b.is(Compare::Less, 0).select(a.constant(0), (a.shr_unsigned(1) / b) << 1);
        return most
            + element.flip(a - most * b).is(Compare::GreaterOrEqual, element.flip(b)).to(a.element());
    }
    // The host traps on the least integer over -1.
    let negates = b.is(Compare::Equal, -1);
    negates.select(-a, a / negates.select(b.constant(1), b))
}

pub fn divide<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (element, [x, divisor]) = (call.input(0)?.element, call.pair()?);
    let inverse = || map([divisor], element, |[it]| it.constant(1) / it);
    let is_moderate = divisor.form.is_known()
        && divisor.tensor().floats().is_some_and(|all| all.into_iter().all(divide::is_moderate));
    // Exporters spell these out, and their last bit does not matter. No root is too large or small to have an inverse.
    let is_normalization = call.producer(1).is_some_and(|it| it.op_type == "Sqrt");
    let is_gelu = is_moderate && call.only_user().is_some_and(|it| it.op_type == "Erf");
    match element.is_float() && divisor.count() < x.count() && !x.form.is_known() {
        true if is_normalization || is_gelu => map([x, &inverse()?], element, |[x, inverse]| x * inverse),
        true if is_moderate => {
            map([x, divisor, &inverse()?], element, |[x, divisor, inverse]| divide::any(x, divisor, inverse))
        }
        _ => of_numbers(call, |a, b| quotient(element, a, b)),
    }
}

pub fn remainder<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (element, truncates) = (call.input(0)?.element, call.flag("fmod", false));
    of_numbers(call, |a, b| {
        let rest = match a.is_float() {
            true => a % b,
            false => b.is(Compare::Equal, 0).select(b, a - quotient(element, a, b) * b),
        };
        if truncates || element.is_unsigned() {
            return rest;
        }
        let crosses = rest.is(Compare::NotEqual, 0) & (rest.is(Compare::Less, 0) ^ b.is(Compare::Less, 0));
        let rest = crosses.select(rest + b, rest);
        if a.is_float() { rest.with_sign_of(b) } else { rest }
    })
}

/// Wraps, as a product does. A negative exponent leaves only 1 and -1.
fn whole_power<'b>(base: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    let (one, bits) = (base.constant(1), i64::from(exponent.element().bits()) - 1);
    let bits = exponent.as_integer().map_or(bits, |it| bits.min((64 - it.leading_zeros()).into()));
    let is_set = |bit: i64| ((exponent >> bit) & 1).is(Compare::NotEqual, 0);
    let step = |(power, square): (Value<'b>, Value<'b>), bit| {
        (is_set(bit).select(power * square, power), square * square)
    };
    let power = (0..bits).fold((one, base), step).0;
    (exponent.is(Compare::Less, 0) & base.abs().is(Compare::NotEqual, 1)).select(base.constant(0), power)
}

pub fn power<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, y) = (call.input(0)?, call.input(1)?);
    map([x, y], x.element, |[base, exponent]| {
        let (number, real) = (x.element.number(base), y.element.real(exponent));
        if x.element.is_float() {
            return base.pow(real);
        } else if !y.element.is_float() {
            return x.element.holding(whole_power(number, y.element.number(exponent)));
        }
        let whole = real.max_number(-1e9).min_number(1e9).to(Dtype::I32);
        let rough = x.element.real(base).pow(real).to(number.element());
        x.element
            .holding(whole.to(Dtype::F32).is(Compare::Equal, real).select(whole_power(number, whole), rough))
    })
}

pub fn shift<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (element, is_left) = (call.input(0)?.element, call.word("direction", &["LEFT", "RIGHT"])? == "LEFT");
    let last = i64::from(element.bits()) - 1;
    of_numbers(call, |x, by| {
        let (bits, is_inside) = (by & last, (by & !last).is(Compare::Equal, 0));
        match is_left {
            true => is_inside.select(x << bits, 0),
            false if element.is_unsigned() => is_inside.select(x.shr_unsigned(bits), 0),
            false => x >> is_inside.select(bits, last),
        }
    })
}

pub fn sum<'b>(call: &Call<'b>, averages: bool) -> Result<NodeValue<'b>> {
    let inputs = call.alike()?;
    map_all(&inputs, inputs[0].element, |all| {
        let sum = all[1..].iter().fold(all[0], |sum, &it| sum + it);
        if averages { sum / all.len() as i64 } else { sum }
    })
}

/// `Min` and `Max`.
pub fn extreme<'b>(call: &Call<'b>, choose: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Result<NodeValue<'b>> {
    let inputs = call.alike()?;
    map_all(&inputs, inputs[0].element, |all| {
        all[1..].iter().fold(all[0], |best, &it| {
            let [best, it] = aligned([best, it]);
            choose(best, it)
        })
    })
}

pub fn clip<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let x = call.input(0)?;
    let known = |index, name, default| match call.optional(index) {
        None => Some(call.float(name, default)),
        Some(bound) => bound.tensor().floats().filter(|it| it.len() == 1 && !it[0].is_nan()).map(|it| it[0]),
    };
    if let Some(bounds) = known(1, "min", f32::NEG_INFINITY).zip(known(2, "max", f32::INFINITY))
        && x.element.is_float()
    {
        return activation::bounded(x, bounds.into());
    }
    let limit = |x: NodeValue<'b>, index, choose| match call.optional(index) {
        Some(bound) => extreme(&call.with_inputs([Some(x), Some(bound.reshape(&[])?)]), choose),
        None => Ok(x),
    };
    limit(limit(x.clone(), 1, Value::max)?, 2, Value::min)
}

pub fn compare<'b>(call: &Call<'b>, compare: Compare) -> Result<NodeValue<'b>> {
    map(call.pair()?, Element::Bool, |pair| {
        let [a, b] = aligned(pair);
        a.is(compare, b)
    })
}

pub fn logical<'b>(call: &Call<'b>, body: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Result<NodeValue<'b>> {
    map(call.pair()?, Element::Bool, |[a, b]| body(a, b))
}

pub fn select<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (then, otherwise) = (call.input(1)?, call.input(2)?);
    if then.element != otherwise.element {
        return Err(Fault::Types);
    }
    map([call.input(0)?, then, otherwise], then.element, |[condition, then, otherwise]| {
        let [then, otherwise] = aligned([then, otherwise]);
        condition.select(then, otherwise)
    })
}

pub fn absolute<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    if call.input(0)?.element.is_unsigned() { call.input(0).cloned() } else { of_number(call, Value::abs) }
}

pub fn sign<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let above = if call.input(0)?.element.is_unsigned() { Compare::NotEqual } else { Compare::Greater };
    of_number(call, |x| {
        x.is(above, 0).select(x.constant(1), x.is(Compare::Less, 0).select(x.constant(-1), x))
    })
}

pub fn is_infinite<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let [below, above] = ["detect_negative", "detect_positive"].map(|it| i64::from(call.flag(it, true)));
    map([call.input(0)?], Element::Bool, |[x]| {
        (x.is(Compare::Equal, f32::NEG_INFINITY) & below) | (x.is(Compare::Equal, f32::INFINITY) & above)
    })
}

pub fn function<'b>(call: &Call<'b>, function: Function) -> Result<NodeValue<'b>> {
    of_number(call, |x| x.apply(function))
}
