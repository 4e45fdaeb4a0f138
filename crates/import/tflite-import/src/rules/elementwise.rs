//! Operators that compute each element by itself.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use coralnpu_tflite::Element;

use crate::fixed::{self, Multiplier, Sigmoid};
use crate::ir::{Compare, Scalar, Value};
use crate::layer::{Affine, Layer, Result};

/// The quantisation of the first `N` inputs, and of the result.
fn affines<const N: usize>(layer: &Layer) -> Result<([Affine; N], Affine)> {
    let inputs: Vec<_> = (0..N).map(|position| layer.input(position)?.affine()).collect::<Result<_>>()?;
    Ok((std::array::from_fn(|position| inputs[position]), layer.result.affine()?))
}

/// Rounds halves away from zero, and saturates. The importer's result wraps around.
pub fn quantize<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let y = layer.result.affine()?;
    layer.map(|[x]| {
        let steps = (x / y.scale).clamp(y.stored.limits().map(|limit| limit - y.zero_point));
        let whole = steps.to(Scalar::I32);
        y.store(whole + ((steps - whole.to(Scalar::F32)) * 2).to(Scalar::I32))
    })
}

/// Whether a cast is from floats to integers, which the importer would round, or has uint8, which it would shift.
pub fn is_miscast(layer: &Layer) -> bool {
    let (Some(x), y) = (layer.optional(0), layer.result) else { return false };
    let (Ok(from), Ok(to)) = (x.scalar(), y.scalar()) else { return false };
    x.is(Element::U8) || y.is(Element::U8) || from == Scalar::F32 && ![Scalar::F32, Scalar::I1].contains(&to)
}

pub fn cast<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (input, element) = (layer.input(0)?, layer.result.scalar()?);
    layer.map(|[x]| {
        let number = match x.element() {
            Scalar::I1 => x.select(layer.builder.integer(Scalar::I32, 1), 0),
            Scalar::I8 if input.is(Element::U8) => x.to(Scalar::I32) + 128,
            _ => x.to(if element == Scalar::I64 { element } else { Scalar::I32 }),
        };
        match element {
            Scalar::I1 => number.is(Compare::NotEqual, 0),
            Scalar::I8 if layer.result.is(Element::U8) => (number - 128).to(element),
            _ => number.to(element),
        }
    })
}

/// The importer rounds halves up.
pub fn round<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    layer.map(|[x]| x.apply("math.roundeven"))
}

pub fn floor_mod<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    layer.map(|[a, b]| {
        let rest = a % b;
        let opposite = b.is(Compare::Less, 0).select(-rest, rest).is(Compare::Less, 0);
        opposite.select(rest + b, rest)
    })
}

/// The importer's is up to 1.5e-4 off.
pub fn gelu<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    layer.map(|[x]| {
        let step = match layer.options.approximate {
            true => ((x + x * x * x * 0.044_715) * FRAC_2_PI.sqrt()).apply("math.tanh"),
            false => (x * FRAC_1_SQRT_2).apply("math.erf"),
        };
        x * 0.5 * (step + 1)
    })
}

pub fn mul<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (([a, b], y), limits) = (affines(layer)?, layer.limits()?);
    let factor = Multiplier::new(f64::from(a.scale) * f64::from(b.scale) / f64::from(y.scale))?;
    layer.map(|[left, right]| y.store_within(factor.apply(a.load(left) * b.load(right)), limits))
}

pub fn div<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (([a, b], y), limits) = (affines(layer)?, layer.limits()?);
    let factor = Multiplier::new(f64::from(a.scale) / (f64::from(b.scale) * f64::from(y.scale)))?;
    layer.map(|[left, right]| {
        let (left, right) = (a.load(left), b.load(right));
        let left = right.is(Compare::Less, 0).select(-left, left);
        let [inverse, shift] = fixed::inverse(right.abs().max(1));
        // The bits by which the dividend can be shifted left.
        let room = left.max(-left - 1).apply("math.ctlz") - 1;
        let (quotient, shift) = (fixed::product(left << room, inverse), shift + room + factor.shift);
        let steps = quotient.scale(factor.fraction, shift.clamp([2, 62]), true);
        y.store_within(shift.is(Compare::LessOrEqual, 62).select(steps, 0), limits)
    })
}

pub fn squared_difference<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let ([a, b], y) = affines(layer)?;
    let common = 2.0 * f64::from(a.scale.max(b.scale));
    let (from_a, from_b) =
        (Multiplier::new(f64::from(a.scale) / common)?, Multiplier::new(f64::from(b.scale) / common)?);
    let factor = Multiplier::new(common * common / f64::from(y.scale))?;
    layer.map(|[left, right]| {
        let difference = from_a.apply(a.load(left)) - from_b.apply(b.load(right));
        y.store(factor.apply(difference * difference))
    })
}

pub fn abs<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let ([x], y) = affines(layer)?;
    let factor = Multiplier::new(f64::from(x.scale) / f64::from(y.scale))?;
    layer.map(|[element]| y.store(factor.apply(x.load(element).abs())))
}

pub fn rsqrt<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    /// The fractional bits of the root before it is requantised.
    const BITS: i64 = 20;
    let ([x], y) = affines(layer)?;
    let factor =
        Multiplier::new(1.0 / (f64::from(x.scale).sqrt() * f64::from(y.scale)) / f64::from(1 << BITS))?;
    layer.map(|[element]| {
        let steps = x.load(element);
        let [root, shift] = fixed::inverse_root(steps);
        let root = root.scale(1, shift + (31 - BITS), false);
        steps.is(Compare::NotEqual, 0).select(y.store(factor.apply(root)), y.stored.limits()[1])
    })
}

pub fn elu<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let ([x], y) = affines(layer)?;
    let entry = |stored: i64| {
        let real = x.scale * (stored - x.zero_point) as f32;
        y.clamp((if real < 0.0 { real.exp() - 1.0 } else { real } * y.scale.recip()).round())
    };
    let table = layer.builder.integers(&[256], y.stored, &(-128..128).map(entry).collect::<Vec<_>>());
    layer.map(|[element]| table.at(&[element.to(Scalar::I32) + 128]))
}

/// `LOGISTIC` and `TANH` of int16.
pub fn sigmoid<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let ([x], y) = affines(layer)?;
    if fixed::exact_log2(y.scale) != Some(-15) || y.stored != Scalar::I16 {
        return Err("its result does not have the scale 2^-15".into());
    }
    let is_tanh = layer.name == "TANH";
    let (multiplier, shift) = match fixed::exact_log2(x.scale) {
        Some(-12) => (3, 0),
        Some(-11) if is_tanh => (6, 0),
        _ => {
            let factor = |shift: i64| f64::from(x.scale) * 3.0 * 2f64.powi(12 + shift as i32);
            let shift = (0..31).find(|&shift| factor(shift) > 32767.0 / 2.0).unwrap_or(31);
            (i64::from(factor(shift) as i32), shift)
        }
    };
    let sigmoid = Sigmoid::new(layer.builder);
    layer.map(|[element]| {
        let argument = (element.to(Scalar::I32) * multiplier + ((1 << shift) >> 1)) >> shift;
        if is_tanh { sigmoid.tanh(argument) } else { sigmoid.logistic(argument) }.to(Scalar::I16)
    })
}

/// Whether a bound of the activation is half way between two steps in float32, in which TFLite finds it,
/// and short of that in the importer's float64. A scale of 2 / 255 does this to a bound of 1.
pub fn has_halfway_bound(layer: &Layer) -> bool {
    let Ok([_, bound]) = layer.bounds() else { return false };
    let differs =
        |y: Affine| f64::from((bound / y.scale).round()) != (f64::from(bound) / f64::from(y.scale)).round();
    layer.result.affine().is_ok_and(differs)
}

pub fn activation<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let limits = layer.limits()?;
    layer.map(|[x]| x.clamp(limits))
}

/// Whether a ReLU of its own has such a bound, or changes the scale: the importer then rounds once, and TFLite twice.
pub fn is_inexact_relu(layer: &Layer) -> bool {
    has_halfway_bound(layer) || affines(layer).is_ok_and(|([x], y)| x.scale != y.scale)
}

/// A ReLU that is an operator of its own, and so requantises.
pub fn relu<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (([x], y), limits) = (affines(layer)?, layer.limits()?);
    let factor = Multiplier::new(f64::from(x.scale) / f64::from(y.scale))?;
    layer.map(|[element]| y.store_within(factor.apply(x.load(element)), limits))
}

/// Whether two operands are quantised differently.
pub fn has_two_scales(layer: &Layer) -> bool {
    let affine = |position| layer.optional(position)?.affine().ok();
    affine(0).zip(affine(1)).is_some_and(|(a, b)| a != b)
}

pub fn compare<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let compare = match layer.name {
        "EQUAL" => Compare::Equal,
        "NOT_EQUAL" => Compare::NotEqual,
        "LESS" => Compare::Less,
        "LESS_EQUAL" => Compare::LessOrEqual,
        "GREATER" => Compare::Greater,
        _ => Compare::GreaterOrEqual,
    };
    let (a, b) = (layer.input(0)?.affine()?, layer.input(1)?.affine()?);
    if a.stored != Scalar::I8 {
        return Err("its int16 operands have different scales".into());
    }
    let (from_a, from_b) = (Multiplier::new(a.scale.into())?, Multiplier::new(b.scale.into())?);
    layer.map(|[left, right]| from_a.apply(a.load(left) << 8).is(compare, from_b.apply(b.load(right) << 8)))
}
