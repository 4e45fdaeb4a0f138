//! Fourier transforms of real signals: LiteRT's, and those of tflite-micro, whose bins are pairs of elements.

use coralnpu_layers::fourier::{self, MAX_LENGTH};
use coralnpu_layers::{Fault, Result, Tensor};

use super::custom::Attributes;
use crate::Element;
use crate::import::Call;

pub fn of_planes<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let lengths = call.sizes(1, "fft_length")?.try_into().map_err(|_| Fault::Shapes)?;
    let result = call.result()?;
    if !result.is(Element::COMPLEX) {
        return Err(result.no_type());
    }
    fourier::of_planes(call.input(0)?.floats()?, lengths)
}

pub fn forward<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, length) = operands(call)?;
    fourier::to_pairs(fourier::of_reals(x, length)?)
}

pub fn inverse<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, length) = operands(call)?;
    fourier::to_reals(fourier::from_pairs(x)?, length)
}

fn operands<'b>(call: &Call<'b>) -> Result<(Tensor<'b>, usize)> {
    let x = call.typed(0, &[Element::I16, Element::I32, Element::F32])?;
    Ok((x, Attributes::of(call).size("fft_length", 2..=MAX_LENGTH)?))
}
