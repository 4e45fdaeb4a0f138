//! Fills only the border of a padded tensor.

use coralnpu_graph::{Slice, TensorType};

use super::TOO_MANY_LOOPS;
use super::view::View;
use crate::error::Unsupported;
use crate::expr::Memory;
use crate::loops::{SINGLE, STILL, UNIT_LOOP};
use crate::nest::{BufferId, Nest, Output};

/// The nests that set every element of a tensor outside `slice` to `bits`.
pub fn borders(
    step: usize,
    buffer: BufferId,
    ty: &TensorType,
    slice: &Slice,
    bits: u64,
) -> Result<Vec<Nest>, Unsupported> {
    let inside = View::dense(Memory::Buffer(buffer), ty).sliced(slice, &slice.sizes)?;
    let dims: Vec<(usize, i64)> =
        slice.sizes.iter().copied().zip(inside.strides).filter(|(size, _)| *size > 1).collect();
    if dims.len() >= UNIT_LOOP {
        return Err(TOO_MANY_LOOPS);
    }
    let element_bytes = ty.element.bytes() as i64;
    let mut nests = Vec::new();
    let mut fill = |offset: i64, bytes: i64, repeats: &[(usize, i64)]| {
        let (mut extents, mut strides) = (SINGLE, STILL);
        for (d, &(count, stride)) in
            repeats.iter().chain(&[((bytes / element_bytes) as usize, element_bytes)]).enumerate()
        {
            extents[d] = count;
            strides[d] = if count > 1 { stride } else { 0 };
        }
        if bytes > 0 {
            let output = Output { buffer, offset, strides };
            nests.push(Nest::map(step, extents, output, |exprs| exprs.constant(ty.element, bits as i64)));
        }
    };
    // What follows one row of the box and what comes before the next are a single gap.
    let mut span = element_bytes;
    for (dim, &(size, stride)) in dims.iter().enumerate().rev() {
        fill(inside.offset + span, stride - span, &[&dims[..dim], &[(size - 1, stride)]].concat());
        span += (size as i64 - 1) * stride;
    }
    fill(0, inside.offset, &[]);
    fill(inside.offset + span, ty.bytes() as i64 - inside.offset - span, &[]);
    Ok(nests)
}
