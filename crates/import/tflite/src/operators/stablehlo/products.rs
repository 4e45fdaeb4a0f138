//! StableHLO's products, turned to the layouts that our layers have.

use coralnpu_layers::convolution::Filter;
use coralnpu_layers::window::Slide;
use coralnpu_layers::{Dtype, Fault, Result, Tensor, count, matmul};

use super::{axes, field, other_axes, plain, size, sizes, spaced, spacing, steps};
use crate::import::Call;

pub fn dot<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (factors, result) = (call.pair()?, call.result()?);
    let scalar = result.scalar()?;
    if matches!(scalar, Dtype::I1 | Dtype::I64) || result.element.is_unsigned() {
        return Err(result.no_type());
    }
    // A factor as `[batch, free, summed]`, and the sizes that make up each of those.
    let factor = |side: usize| {
        let x = plain(factors[side])?;
        let free = other_axes(&axes(call, &[side, side + 2], x.rank())?, x.rank());
        let groups = [sizes(call, side)?, free, sizes(call, side + 2)?];
        let shapes = groups.each_ref().map(|axes| axes.iter().map(|&it| x.shape()[it]).collect::<Vec<_>>());
        Ok((x.transpose(&groups.concat()).reshape(&shapes.each_ref().map(|it| count(it))), shapes))
    };
    let ((left, [batch, rows, depth]), (right, [other_batch, columns, other_depth])) =
        (factor(0)?, factor(1)?);
    if batch != other_batch || depth != other_depth {
        return Err(Fault::Shapes);
    }
    Ok(matmul::batched([left, right], [false, true], [0; 2])?
        .to(scalar)
        .reshape(&[batch, rows, columns].concat()))
}

pub fn convolution<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    // Each names the batch or the units, the spatial dimensions, and the channels.
    const LAYOUTS: [[usize; 3]; 3] = [[5, 7, 6], [9, 10, 8], [11, 13, 12]];
    if size(call, 15)? > 1 {
        return Err(Fault::unsupported("its batch_group_count is above 1"));
    }
    let (builder, x, weights) = (call.builder, call.input(0)?.floats()?, call.input(1)?.floats()?);
    let (rank, spatial) = (x.rank(), sizes(call, LAYOUTS[0][1])?.len());
    let layout = |which: usize| {
        axes(call, &LAYOUTS[which], rank).and_then(|it| match [it.len(), spatial + 2] == [rank; 2] {
            true => Ok(it),
            false => Err(Fault::Shapes),
        })
    };
    let amounts = [&[[0; 3]], &spacing(call, [1, 2], spatial)?[..], &[[0; 3]]].concat();
    let x = spaced(x.transpose(&layout(0)?), &amounts, builder.floats(&[], &[0.0]))?;
    let reversed = field(call, 4)?.iter().zip(1..=spatial).filter(|it| *it.0 != 0);
    let weights = reversed.fold(weights.transpose(&layout(1)?), |it, (_, axis)| it.reverse(axis));
    let (strides, dilations) = (steps(call, 0, spatial)?, steps(call, 3, spatial)?);
    let slide = |axis: usize| {
        Slide::new(x.shape()[axis + 1], [weights.shape()[axis + 1], strides[axis], dilations[axis]], false)
    };
    let filter = Filter { weights, biases: builder.floats(&[], &[-0.0]), quantized: None };
    let y = filter.convolve(x, &(0..spatial).map(slide).collect::<Result<Vec<_>>>()?, &|sum| sum)?;
    let (places, mut order) = (layout(2)?, Vec::from_iter(0..rank));
    order.sort_by_key(|&axis| places[axis]);
    Ok(y.transpose(&order))
}
