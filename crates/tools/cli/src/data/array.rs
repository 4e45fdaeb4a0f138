//! An array as an input: floats are quantised, bytes may be pixels, and axes of size 1 come and go.

use super::picture::Frame;
use super::{Fitted, Fitting, Misfit, Port};
use crate::tensor::{Dtype, Tensor, TensorType};

/// Whether its values are not the stored ones.
pub fn needs_converting(element: Dtype, port: &Port, fitting: &Fitting) -> bool {
    element.is_float() && port.quantisation.is_some()
        || element == Dtype::F64 && port.ty.element == Dtype::F32 && port.is_declared
        || element == Dtype::Unsigned(8) && fitting.range.is_some()
}

/// An array that nothing here mends stays as it is, for the caller to refuse.
pub fn fit(tensor: &Tensor, port: &Port, fitting: &Fitting) -> Result<Fitted, Misfit> {
    let shape = reshaped(&tensor.shape, &port.ty).unwrap_or_else(|| tensor.shape.clone());
    if !needs_converting(tensor.element, port, fitting) {
        return Ok(Fitted { tensor: Tensor { shape, ..tensor.clone() }, clipped: 0 });
    }
    if !tensor.element.is_float() {
        let scaling = fitting.of_pixels(port).map_err(|flag| Misfit::Flags(vec![flag]))?;
        let run = if scaling.channels() > 1 {
            Frame::of(port, fitting, [1, 1])?.channel_run(&scaling)?
        } else {
            1
        };
        let reals = tensor.numbers().enumerate().map(|(index, pixel)| scaling.real(pixel, index / run));
        return Ok(port.store(shape, reals));
    }
    if let Some(index) = tensor.numbers().position(f64::is_nan).filter(|_| port.quantisation.is_some()) {
        return Err(Misfit::Other(format!(
            "has a NaN at {:?}, which cannot be quantised",
            tensor.position(index)
        )));
    }
    let fitted = port.store(shape, tensor.numbers());
    match port.clipping(fitted.clipped, tensor.elements().len()) {
        Some(clipping) if tensor.numbers().all(|it| it.fract() == 0.0) => Err(Misfit::Other(format!(
            "holds whole numbers as floats, and {clipping}; save stored values as integers, or pixels as uint8 \
             and give --range"
        ))),
        _ => Ok(fitted),
    }
}

/// The shape of `ty`, or of a stack of it, if `shape` differs from that only in axes of size 1.
pub fn reshaped(shape: &[usize], ty: &TensorType) -> Option<Vec<usize>> {
    let wanted: Vec<usize> = ty.shape.iter().copied().collect::<Option<_>>()?;
    let is_like =
        |shape: &[usize]| shape.iter().filter(|&&it| it != 1).eq(wanted.iter().filter(|&&it| it != 1));
    let (&calls, row) = shape.split_first()?;
    if row != wanted && is_like(shape) {
        return Some(wanted);
    }
    is_like(row).then(|| [&[calls], &wanted[..]].concat())
}
