//! How a convolution or a pool slides over the spatial dimensions of `[batch, ..spatial, channels]`.

use crate::{Fault, Indexed, Result, Subscript, Tensor, Value};

/// The size, stride and dilation of a window have this limit, so that no product of them overflows.
const MAX_STEP: usize = 1 << 24;

/// A window along one dimension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// How far the first window starts before the input.
    pub before: usize,
    /// How many positions there are.
    pub count: usize,
}

impl Slide {
    /// Over an input of `length`. With `same` there is a position for each stride of it, and else for each place
    /// at which the window lies inside it.
    pub fn new(length: usize, [size, stride, dilation]: [usize; 3], same: bool) -> Result<Self> {
        if [size, stride, dilation].iter().any(|it| !(1..=MAX_STEP).contains(it)) {
            return Err(Fault::invalid(format!(
                "it has a window of {size}, a stride of {stride} and a dilation of {dilation}"
            )));
        }
        let reach = if same { 0 } else { (size - 1) * dilation };
        let slide =
            Self { size, stride, dilation, before: 0, count: length.saturating_sub(reach).div_ceil(stride) };
        Ok(Self { before: slide.span().saturating_sub(length) / 2, ..slide })
    }

    /// From the start of the first window to the end of the last.
    pub fn span(self) -> usize {
        self.count.checked_sub(1).map_or(0, |steps| steps * self.stride + (self.size - 1) * self.dilation + 1)
    }

    /// How many taps of the window at `position` lie inside an input of `length`. It has no dilation.
    pub fn taps_inside(self, position: usize, length: usize) -> usize {
        let start = position * self.stride;
        (start + self.size).min(self.before + length).saturating_sub(start.max(self.before))
    }
}

/// The batch, the spatial sizes and the channels of `x`, which has a spatial dimension for each of `slides`.
pub fn split(x: Tensor, slides: &[Slide]) -> Result<(usize, Vec<usize>, usize)> {
    match x.shape()[..] {
        [batch, ref sides @ .., channels] if sides.len() == slides.len() => {
            Ok((batch, sides.to_vec(), channels))
        }
        _ => Err(Fault::Shapes),
    }
}

/// `x` with `value` wherever a window reaches past it.
pub fn padded<'b>(x: Tensor<'b>, slides: &[Slide], value: Value<'b>) -> Result<Tensor<'b>> {
    let (_, sides, _) = split(x, slides)?;
    let x = without_unread_padding(x, slides, &sides).unwrap_or(x);
    let amounts =
        slides.iter().zip(sides).map(|(it, side)| [it.before, it.span().saturating_sub(it.before + side)]);
    Ok(x.pad(&[[0; 2]].into_iter().chain(amounts).chain([[0; 2]]).collect::<Vec<_>>(), value))
}

/// Frameworks pad both ends alike, though a stride can end the windows sooner. The smaller tensor may fit DTCM.
fn without_unread_padding<'b>(x: Tensor<'b>, slides: &[Slide], sides: &[usize]) -> Option<Tensor<'b>> {
    let (inside, old, value) = x.as_padded()?;
    let mut amounts = old.clone();
    for (([_, after], slide), side) in amounts[1..].iter_mut().zip(slides).zip(sides) {
        *after = after.saturating_sub((slide.before + side).saturating_sub(slide.span()));
    }
    (amounts != old).then(|| inside.pad(&amounts, value))
}

/// A padded `x` as an input of loops that start with the batch and the positions. The loops of the taps start at
/// `first_tap`, and the dimensions after the spatial ones follow `channels`.
pub fn windows<'b>(x: Tensor<'b>, slides: &[Slide], first_tap: usize, channels: &[usize]) -> Indexed<'b> {
    let window = |(axis, it): (usize, &Slide)| {
        Subscript::sum([(axis + 1, it.stride), (first_tap + axis, it.dilation)])
    };
    let windows = slides.iter().enumerate().map(window).collect();
    (x, [Subscript::loops([0]), windows, Subscript::loops(channels.iter().copied())].concat())
}

/// `[batch, ..positions, channels]`
pub fn result_shape(batch: usize, slides: &[Slide], channels: &[usize]) -> Vec<usize> {
    [batch]
        .into_iter()
        .chain(slides.iter().map(|slide| slide.count))
        .chain(channels.iter().copied())
        .collect()
}

pub fn sizes(slides: &[Slide]) -> Vec<usize> {
    slides.iter().map(|slide| slide.size).collect()
}
