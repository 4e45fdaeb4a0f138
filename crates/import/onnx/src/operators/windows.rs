//! The attributes that say how a window slides.

use coralnpu_layers::window::Slide;
use coralnpu_layers::{Fault, Result};

use crate::import::Call;

/// The attributes along one spatial dimension.
#[derive(Clone, Copy)]
pub struct Window {
    /// It has no padding and no positions yet.
    pub slide: Slide,
    pub pads: [usize; 2],
    pub auto_pad: &'static str,
}

/// One for each of `taps`.
pub fn windows(call: &Call, taps: &[usize]) -> Result<Vec<Window>> {
    let auto_pad = call.word("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let (strides, dilations) = (call.each("strides", taps.len(), 1)?, call.each("dilations", taps.len(), 1)?);
    let pads =
        if auto_pad == "NOTSET" { call.each("pads", 2 * taps.len(), 0)? } else { vec![0; 2 * taps.len()] };
    if call.ints("kernel_shape").is_some() && call.each("kernel_shape", taps.len(), 0)? != taps {
        return Err(Fault::invalid("its kernel_shape is not that of its weights"));
    }
    let window = |axis: usize| {
        let slide = Slide::new(0, [taps[axis], strides[axis], dilations[axis]], false)?;
        Ok(Window { slide, pads: [pads[axis], pads[taps.len() + axis]], auto_pad })
    };
    (0..taps.len()).map(window).collect()
}

impl Window {
    /// From its first tap to its last.
    pub fn reach(self) -> usize {
        Slide { count: 1, ..self.slide }.span()
    }

    pub fn is_same(self) -> bool {
        self.auto_pad.starts_with("SAME")
    }

    /// The padding of an input of `length`.
    pub fn padding(self, length: usize) -> [usize; 2] {
        let total =
            Slide { count: length.div_ceil(self.slide.stride), ..self.slide }.span().saturating_sub(length);
        match self.auto_pad {
            "SAME_UPPER" => [total / 2, total.div_ceil(2)],
            "SAME_LOWER" => [total.div_ceil(2), total / 2],
            _ => self.pads,
        }
    }

    /// With `rounds_up` the last window may pass the padding, if it starts before that.
    pub fn over(self, length: usize, rounds_up: bool) -> Result<Slide> {
        let ([before, after], stride) = (self.padding(length), self.slide.stride);
        let extra = if rounds_up && self.auto_pad == "NOTSET" { stride - 1 } else { 0 };
        let count =
            (before + length + after + extra + stride).checked_sub(self.reach()).ok_or(Fault::Shapes)?
                / stride;
        let starts_past = extra > 0 && count.saturating_sub(1) * stride >= before + length;
        Ok(Slide { before, count: count.saturating_sub(starts_past.into()), ..self.slide })
    }
}

/// The spatial sizes of `[batch, ..spatial, channels]`.
pub fn sides(shape: &[usize]) -> Result<&[usize]> {
    if let [_, sides @ .., _] = shape { Ok(sides) } else { Err(Fault::Shapes) }
}
