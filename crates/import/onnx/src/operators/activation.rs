//! Activations, as operators and inside recurrent layers.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use coralnpu_layers::{Compare, Fault, Function, Result, Value};

use super::arithmetic::{of_number, of_numbers};
use crate::import::{Call, NodeValue, Scaled, map};

/// A function of a float and of up to two parameters.
pub struct Activation {
    pub name: &'static str,
    /// With their defaults.
    pub parameters: &'static [(&'static str, f32)],
    pub body: for<'b> fn(Value<'b>, &[f32]) -> Value<'b>,
}

fn below<'b>(x: Value<'b>, negative: Value<'b>) -> Value<'b> {
    x.is(Compare::Less, 0).select(negative, x)
}

fn softplus(x: Value) -> Value {
    x.max(0) + (-x.abs()).apply(Function::Exp).apply(Function::Log1p)
}

const fn activation(
    name: &'static str,
    parameters: &'static [(&'static str, f32)],
    body: for<'b> fn(Value<'b>, &[f32]) -> Value<'b>,
) -> Activation {
    Activation { name, parameters, body }
}

const ALL: &[Activation] = &[
    activation("Affine", &[("alpha", 1.0), ("beta", 0.0)], |x, it| x * it[0] + it[1]),
    activation("Celu", &[("alpha", 1.0)], |x, it| {
        x.max(0) + ((x / it[0]).apply(Function::ExpM1) * it[0]).min(0)
    }),
    activation("Elu", &[("alpha", 1.0)], |x, it| below(x, x.apply(Function::ExpM1) * it[0])),
    activation("HardSigmoid", &[("alpha", 0.2), ("beta", 0.5)], |x, it| {
        (x * it[0] + it[1]).bound([0.0, 1.0])
    }),
    activation("HardSwish", &[], |x, _| x * (x * (1.0 / 6.0) + 0.5).bound([0.0, 1.0])),
    activation("LeakyRelu", &[("alpha", 0.01)], |x, it| below(x, x * it[0])),
    activation("Mish", &[], |x, _| x * softplus(x).apply(Function::Tanh)),
    activation("Relu", &[], |x, _| x.max(0)),
    activation("ScaledTanh", &[("alpha", 1.0), ("beta", 1.0)], |x, it| {
        (x * it[1]).apply(Function::Tanh) * it[0]
    }),
    activation("Selu", &[("alpha", 1.673_263_2), ("gamma", 1.050_701)], |x, it| {
        below(x, x.apply(Function::ExpM1) * it[0]) * it[1]
    }),
    activation("Shrink", &[("bias", 0.0), ("lambd", 0.5)], |x, it| {
        x.is(Compare::Less, -it[1]).select(x + it[0], x.is(Compare::Greater, it[1]).select(x - it[0], 0))
    }),
    activation("Sigmoid", &[], |x, _| x.logistic()),
    activation("Softplus", &[], |x, _| softplus(x)),
    activation("Softsign", &[], |x, _| x / (x.abs() + 1)),
    activation("Swish", &[("alpha", 1.0)], |x, it| x * (x * it[0]).logistic()),
    activation("Tanh", &[], |x, _| x.apply(Function::Tanh)),
    activation("ThresholdedRelu", &[("alpha", 1.0)], |x, it| x.is(Compare::Greater, it[0]).select(x, 0)),
];

pub fn named(name: &str) -> Result<&'static Activation> {
    let found = ALL.iter().find(|it| it.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| Fault::invalid(format!("it has the unknown activation {name:?}")))
}

/// The one that the node's operator names.
pub fn apply<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let activation = named(call.node.op_type.trim_start_matches("QLinear"))?;
    let parameters: Vec<_> =
        activation.parameters.iter().map(|&(name, default)| call.float(name, default)).collect();
    of_number(call, |x| (activation.body)(x, &parameters))
}

pub fn quick_gelu<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let alpha = call.float("alpha", 1.702);
    of_number(call, |x| x * (x * alpha).logistic())
}

/// Floats between two bounds. Those of a quantised layer wait for its `QuantizeLinear`.
pub fn bounded<'b>(x: &NodeValue<'b>, bounds: [f32; 2]) -> Result<NodeValue<'b>> {
    if let Some((blocks, phases)) = x.phased() {
        return Ok(bounded(&blocks, bounds)?.kept_in(&x.order)?.interleaved(phases));
    }
    match x.scaled() {
        Some(scaled) => {
            let bounds = scaled.bounds.map(|it| it.max(bounds[0]).min(bounds[1]));
            Ok(x.with(Scaled { bounds, ..scaled.clone() }.into()))
        }
        None => map([x], x.element, |[x]| x.bound(bounds)),
    }
}

pub fn relu<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    match call.input(0)? {
        x if x.element.is_float() => bounded(x, [0.0, f32::INFINITY]),
        x => map([x], x.element, |[it]| it.max(x.element.zero())),
    }
}

pub fn parametric_relu<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    match call.input(0)? {
        x if x.element.is_unsigned() => Ok(x.clone()),
        // Before this operator set a slope is for each channel.
        _ if call.opset < 7 => Err(Fault::unsupported("it is of an operator set before 7")),
        _ => of_numbers(call, |x, slope| below(x, x * slope)),
    }
}

pub fn gelu<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let is_exact = call.word("approximate", &["none", "tanh"])? == "none";
    of_number(call, |x| {
        match is_exact {
            true => x * 0.5 * ((x * FRAC_1_SQRT_2).apply(Function::Erf) + 1),
            // Half of 1 plus a tanh, with no digits lost where that is small.
            false => {
                x / (((x + x * x * x * 0.044_715) * (-2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2))
                    .apply(Function::Exp)
                    + 1)
            }
        }
    })
}
