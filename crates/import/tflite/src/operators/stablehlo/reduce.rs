//! StableHLO's reductions, whose body is a subgraph.

use coralnpu_layers::window::Slide;
use coralnpu_layers::{Dtype, Fault, Result, Subscript, Tensor, Value, reduce};

use super::{axes, plain, spaced, spacing, steps};
use crate::import::Call;

/// How a body combines two elements.
#[derive(Clone, Copy)]
pub struct Body<'b> {
    pub combine: fn(Value<'b>, Value<'b>) -> Value<'b>,
    /// What changes nothing when it is combined.
    pub neutral: Value<'b>,
}

impl<'b> Body<'b> {
    /// Reads the subgraph that the options name. It is `None` if it just gives its second argument.
    pub fn of(call: &Call<'b>, element: Dtype) -> Result<Option<Self>> {
        let refusal =
            || Fault::unsupported("its body is not one sum, product, maximum, minimum, `and` or `or`");
        let graph = call.context.model.subgraphs.get(call.options.numbers[0] as usize).ok_or_else(refusal)?;
        let name = match (&graph.inputs[..], &graph.operators[..]) {
            (&[_, second], []) if graph.outputs == [second] => return Ok(None),
            (&[a, b], [only]) if only.outputs == graph.outputs => {
                let takes_both = [[a, b], [b, a]].iter().any(|it| only.inputs == it.map(Some));
                let is_bare = only.options.activation == crate::Activation::None;
                only.builtin().filter(|_| takes_both && is_bare).ok_or_else(refusal)?
            }
            _ => return Err(refusal()),
        };
        let (number, [least, most]) =
            (|it| call.builder.integer(element, it), call.builder.extremes(element));
        let (combine, neutral): (fn(Value<'b>, Value<'b>) -> Value<'b>, _) =
            match (name.trim_start_matches("STABLEHLO_"), element == Dtype::I1) {
                ("OR" | "LOGICAL_OR", _) | ("ADD" | "MAXIMUM", true) => (|a, b| a | b, number(0)),
                ("AND" | "LOGICAL_AND", _) | ("MULTIPLY" | "MINIMUM", true) => (|a, b| a & b, number(-1)),
                ("ADD", _) => (|a, b| a + b, number(0)),
                ("MULTIPLY" | "MUL", _) => (|a, b| a * b, number(1)),
                ("MAXIMUM", _) => (Value::max, least),
                ("MINIMUM", _) => (Value::min, most),
                _ => return Err(refusal()),
            };
        Ok(Some(Self { combine, neutral }))
    }
}

/// `reduce` takes the operand, the initial value and the body. That value is combined with what it gives.
fn with_body<'b>(
    call: &Call<'b>,
    reduce: impl Fn(Tensor<'b>, Tensor<'b>, Body<'b>) -> Result<Tensor<'b>>,
) -> Result<Tensor<'b>> {
    if call.operator.inputs.len() > 2 {
        return Err(Fault::unsupported("it reduces several tensors at once"));
    }
    let [x, initial] = call.pair()?;
    let body = Body::of(call, x.value.element())?.ok_or_else(|| Fault::unsupported("its body is empty"))?;
    let inputs = [initial.value.reshape(&[]), reduce(plain(x)?, initial.value, body)?];
    Ok(call.builder.map(inputs, |[a, b]| (body.combine)(a, b)))
}

pub fn along<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    with_body(call, |x, _, body| reduce::along(x, &axes(call, &[0], x.rank())?, body.neutral, body.combine))
}

pub fn windows<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    with_body(call, |x, initial, body| {
        let rank = x.rank();
        let x = spaced(x, &spacing(call, [4, 2], rank)?, initial)?;
        let (sizes, strides, dilations) =
            (steps(call, 0, rank)?, steps(call, 1, rank)?, steps(call, 3, rank)?);
        let (mut shape, mut taps, mut subscripts) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, length) in x.shape().into_iter().enumerate() {
            let slide = Slide::new(length, [sizes[axis], strides[axis], dilations[axis]], false)?;
            subscripts.push(match slide.size {
                1 => Subscript::strided(axis, slide.stride),
                _ => Subscript::sum([(axis, slide.stride), (rank + taps.len(), slide.dilation)]),
            });
            taps.extend((slide.size > 1).then_some(slide.size));
            shape.push(slide.count);
        }
        let update = |so_far, it: &[Value<'b>]| (body.combine)(so_far, it[0]);
        Ok(call.builder.reduce(&[(x, subscripts)], [&shape, &taps], body.neutral, update))
    })
}
