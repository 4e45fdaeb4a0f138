//! Arithmetic on complex numbers.

use coralnpu_layers::{Compare, Result, Tensor, Value, broadcast};

use crate::Element;
use crate::import::Call;

/// `body` takes the real and the imaginary part of both operands, which are broadcast.
pub fn combine<'b>(
    call: &Call<'b>,
    body: impl Fn([Value<'b>; 2], [Value<'b>; 2]) -> [Value<'b>; 2],
) -> Result<Tensor<'b>> {
    call.refuse_activation()?;
    let (a, b) = (call.typed(0, &[Element::COMPLEX])?, call.typed(1, &[Element::COMPLEX])?);
    let parts = [a.pick(0, 0), a.pick(0, 1), b.pick(0, 0), b.pick(0, 1)];
    let shape = [vec![2], broadcast(parts.map(Tensor::shape))?].concat();
    Ok(call.builder.map_to(&parts, &shape, |it| {
        let [real, imaginary] = body([it[0], it[1]], [it[2], it[3]]);
        call.builder.position(0).is(Compare::Equal, 0).select(real, imaginary)
    }))
}
