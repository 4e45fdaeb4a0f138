//! Average pooling of uint8, which rounds halves up. As int8, to the importer, they would go away from 128.

use super::weighted::{Sliding, sliding};
use crate::ir::{Scalar, Subscript, Value};
use crate::layer::{Layer, Result, mismatch};

/// The sum of a larger window could pass 32 bits.
const MAX_WINDOW: usize = 1 << 22;

pub fn average<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, y, limits) = (layer.builder, layer.result.affine()?, layer.limits()?);
    let (image, shape) = (layer.input(0)?.dimensions::<4>()?, layer.result.dimensions::<4>()?);
    let filter = layer.options.window.and_then(|window| window.filter).ok_or_else(mismatch)?;
    let kernel = filter.map(|size| usize::try_from(size).unwrap_or(0));
    if !(1..=MAX_WINDOW).contains(&kernel[0].saturating_mul(kernel[1])) {
        return Err("its window is out of range".into());
    }
    let window @ Sliding { stride, .. } = sliding(layer)?;
    let padding = window.padding(image, kernel, shape);
    let mut subscripts = Subscript::loops(0..4);
    for axis in 0..2 {
        subscripts[axis + 1] = Subscript::sum([(axis + 1, stride[axis]), (axis + 4, 1)]);
    }
    let pixels = (layer.value(0)?.pad(&padding), subscripts);
    let taps = (builder.filled(&kernel, builder.integer(Scalar::I8, 0)), Subscript::loops([4, 5]));
    let sums = builder.sum(&[pixels, taps], (&shape, Scalar::I32), 2, |it| it[0].to(Scalar::I32));
    Ok(builder.map(&[sums], &shape, |sum| {
        let [rows, columns] = [0, 1].map(|axis| match padding[axis + 1] {
            [0, 0] => sum[0].constant(kernel[axis] as i64),
            [before, _] => {
                let start = builder.position(axis + 1).to(Scalar::I32) * stride[axis] as i64 - before as i64;
                (start + kernel[axis] as i64).min(image[axis + 1] as i64) - start.max(0)
            }
        });
        let count = rows * columns;
        ((sum[0] + count * 128 + (count >> 1)) / count - 128).clamp(limits).to(y.stored)
    }))
}
