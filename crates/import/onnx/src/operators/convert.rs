//! Operators that change the type of elements.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Value, wide};

use crate::element::Element;
use crate::import::{Call, Form, NodeValue, map};

const TWO_TO_THE_32: f32 = 4_294_967_296.0;

/// Towards zero. A float goes to a narrow integer by way of a wide one, as on the processors that ONNX runs on.
fn truncated(x: Value, to: Element) -> Value {
    match to {
        Element::Unsigned(64) => {
            let half = TWO_TO_THE_32 * TWO_TO_THE_32 / 2.0;
            x.is(Compare::Less, half).select(x.to(Dtype::I64), (x - half).to(Dtype::I64) ^ i64::MIN)
        }
        Element::Unsigned(32) | Element::Signed(64) => x.to(Dtype::I64),
        _ => x.to(Dtype::I32),
    }
}

pub fn cast<'b>(x: &NodeValue<'b>, to: Element) -> Result<NodeValue<'b>> {
    let from = x.element;
    if from == to || from.is_float() && to.is_float() && to.bits() >= 32 {
        return Ok(NodeValue { element: to, ..x.clone() });
    }
    if from == Element::I64
        && x.form.scalar() == Dtype::I64
        && !x.form.is_known()
        && to.scalar() != Dtype::I64
    {
        // By words, which the NPU can read.
        let words = wide::words(x.form.tensor()).map(|it| x.with(Form::Plain(it)));
        return map(words.each_ref(), to, |[low, high]| match to {
            Element::Bool => (low | high).to(Dtype::I1),
            _ if to.is_float() => {
                let carried = high.to(Dtype::F32) + low.shr_unsigned(31).to(Dtype::F32);
                to.rounded(carried * TWO_TO_THE_32 + low.to(Dtype::F32))
            }
            _ => to.holding(low),
        });
    }
    map([x], to, |[held]| match (from, to) {
        (_, Element::Bool) => held.is(Compare::NotEqual, from.zero()),
        _ if to.is_float() => to.rounded(from.real(held)),
        _ if from.is_float() => to.holding(truncated(held, to)),
        (Element::Unsigned(32), _) => to.holding(from.number(held).unsigned_to(Dtype::I64)),
        (_, Element::I64) => from.number(held),
        _ => to.holding(from.number(held)),
    })
}

/// The type that the attribute `to` names.
pub fn target(call: &Call) -> Result<Element> {
    call.element("to")?.ok_or_else(|| Fault::unsupported("it names its type by no number"))
}

pub fn reinterpret<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, to) = (call.input(0)?, target(call)?);
    if [x.element, to].iter().any(|it| matches!(it, Element::Float(64) | Element::Bool)) {
        return Err(Fault::unsupported(format!("it has no lowering from {} to {to}", x.element)));
    }
    let (bits, outer) = (x.element.release(x.tensor())?, to.outer()?);
    Ok(NodeValue::new(
        to.hold(if bits.element() == outer { bits } else { bits.map(|it| it.bits_as(outer)) }),
        to,
    ))
}
