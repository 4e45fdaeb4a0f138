//! `rotate` and `crop`, which move whole pixels: each reads along a line through the image's memory.

use coralnpu_mlir::Operation;

use super::builder::{Builder, Tensor};
use super::{CHANNELS, dim_of};
use crate::tensors::Dim;

/// The result's pixel `(y, x)` is the image's number `start + y * steps[0] + x * steps[1]`.
struct Walk<'m> {
    shape: [Dim<'m>; 2],
    start: Dim<'m>,
    steps: [Dim<'m>; 2],
}

pub fn rotate<'m>(at: Builder<'m>, op: Operation<'m>) -> Tensor<'m> {
    let image = at.tensor(op.operands()[0]);
    let (height, width) = (image.shape[0], image.shape[1]);
    let [zero, one, back] = [0, 1, -1].map(Dim::Static);
    let (count, up) = (at.mul(height, width), at.sub(zero, width));
    let turns = at.and(at.div(dim_of(at, op.operands()[1]), 90), 3);
    let pick = |choices: [Dim<'m>; 4]| match turns {
        Dim::Static(turns) => choices[turns as usize],
        Dim::Dynamic(_) => Dim::Dynamic((1..4).fold(at.index(choices[0]), |earlier, turn| {
            let operands = [at.equal(turns, Dim::Static(turn as i64)), at.index(choices[turn]), earlier];
            at.op("arith.select", &operands, earlier.ty())
        })),
    };
    let walk = Walk {
        shape: [pick([height, width, height, width]), pick([width, height, width, height])],
        start: pick([zero, at.sub(width, one), at.sub(count, one), at.sub(count, width)]),
        steps: [pick([width, back, up, one]), pick([one, width, back, up])],
    };
    gather(at, &image, &walk)
}

pub fn crop<'m>(at: Builder<'m>, op: Operation<'m>) -> Tensor<'m> {
    let image = at.tensor(op.operands()[0]);
    let [x, y, width, height] = [1, 2, 3, 4].map(|index| dim_of(at, op.operands()[index]));
    for (start, extent, side) in [(y, height, image.shape[0]), (x, width, image.shape[1])] {
        // The pixels before, after the first and after the last: none of these counts is negative.
        let least =
            at.min(at.min(start, at.sub(extent, Dim::Static(1))), at.sub(side, at.add(start, extent)));
        at.require_equal(at.min(least, Dim::Static(0)), Dim::Static(0), "the crop must be inside the image");
    }
    let start = at.add(at.mul(y, image.shape[1]), x);
    gather(at, &image, &Walk { shape: [height, width], start, steps: [image.shape[1], Dim::Static(1)] })
}

fn gather<'m>(at: Builder<'m>, image: &Tensor<'m>, walk: &Walk<'m>) -> Tensor<'m> {
    let pixel = at.context().integer_type(32);
    let pixels = at.view(image, pixel, &[at.mul(image.shape[0], image.shape[1])]);
    let moved = at.tabulate(pixel, &walk.shape, |body, indices| {
        let body = Builder(body);
        let position = indices.iter().zip(walk.steps).fold(walk.start, |position, (&index, step)| {
            body.add(body.mul(Dim::Dynamic(index), step), position)
        });
        body.extract(pixels.value, &[body.index(position)])
    });
    at.view(&Tensor::new(moved, &walk.shape), image.element(), &[walk.shape[0], walk.shape[1], CHANNELS])
}
