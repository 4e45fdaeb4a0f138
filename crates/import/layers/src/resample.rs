//! Resizes of any dimensions, from tables of the elements that each result takes.

use crate::{Dtype, Run, Tensor, Value};

/// For each index of the result along a dimension, an index of the input and its weight.
pub type Tap = Vec<(usize, f32)>;

/// Copies elements. For each dimension, `sources` has the input's index for each of the result's.
pub fn nearest<'b>(x: Tensor<'b>, sources: &[Vec<usize>]) -> Tensor<'b> {
    let (builder, shape): (_, Vec<_>) = (x.builder(), sources.iter().map(Vec::len).collect());
    // A dimension of which one index is taken is cut to it. See `Tensor::slice` for why it is no gather.
    let only = |(size, all): (usize, &Vec<usize>)| {
        all.first().copied().filter(|first| size > 1 && all.iter().all(|it| it == first))
    };
    if let Some((axis, Some(index))) =
        x.shape().into_iter().zip(sources).map(only).enumerate().find(|it| it.1.is_some())
    {
        let mut sources = sources.to_vec();
        sources[axis].fill(0);
        return nearest(x.slice_along(axis, Run::new(index, 1)), &sources);
    }
    let repeats = |(size, sources): (usize, &Vec<usize>)| {
        let times = sources.len().checked_div(size).filter(|times| times * size == sources.len())?;
        sources.iter().enumerate().all(|(index, &it)| it == index / times).then_some(times)
    };
    let repeats: Vec<_> = x.shape().into_iter().zip(sources).map(repeats).collect();
    if let Some(repeats) = repeats.iter().copied().collect::<Option<Vec<_>>>() {
        let (mut blocks, mut loops) = (Vec::new(), Vec::new());
        for (size, times) in x.shape().into_iter().zip(repeats) {
            loops.push(blocks.len());
            blocks.extend([size].into_iter().chain((times != 1).then_some(times)));
        }
        return builder.generate(&[x.along(loops)], &blocks, |it| it[0]).reshape(&shape);
    }
    let moved: Vec<_> = (0..shape.len()).filter(|&axis| repeats[axis] != Some(1)).collect();
    let table = |&axis: &usize| builder.words(sources[axis].iter().map(|&it| it as i64)).along([axis]);
    builder.generate(&moved.iter().map(table).collect::<Vec<_>>(), &shape, |found| {
        let index = |axis| {
            moved.iter().position(|&it| it == axis).map_or_else(|| builder.position(axis), |it| found[it])
        };
        x.at(&(0..shape.len()).map(index).collect::<Vec<_>>())
    })
}

/// The weighted sum of `taps` along one dimension, in floats. There is at least one tap.
pub fn weighted<'b>(x: Tensor<'b>, axis: usize, taps: &[Tap]) -> Tensor<'b> {
    let (builder, mut shape) = (x.builder(), x.shape());
    shape[axis] = taps[0].len();
    let tables = taps.iter().flat_map(|tap| {
        let weights: Vec<_> = tap.iter().map(|it| it.1).collect();
        [builder.words(tap.iter().map(|it| it.0 as i64)), builder.floats(&[tap.len()], &weights)]
    });
    builder.generate(&tables.map(|it| it.along([axis])).collect::<Vec<_>>(), &shape, |found| {
        let term = |tap: &[Value<'b>]| {
            let index = |other| if other == axis { tap[0] } else { builder.position(other) };
            x.at(&(0..shape.len()).map(index).collect::<Vec<_>>()).to(Dtype::F32) * tap[1]
        };
        found.chunks(2).skip(1).fold(term(found), |sum, tap| sum + term(tap))
    })
}
