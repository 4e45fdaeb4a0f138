//! StableHLO's operators that read or write boxes at places that are data.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, Value, count, gather};

use super::reduce::Body;
use super::{axes, other_axes, plain, size, sizes};
use crate::import::Call;

/// The inputs from `first` on, each one number, as a vector.
fn starts<'b>(call: &Call<'b>, first: usize) -> Result<Tensor<'b>> {
    let starts = (first..call.operator.inputs.len()).map(|it| Ok(call.indices(it)?.reshape(&[1])));
    let starts = [Ok(call.builder.words([]))].into_iter().chain(starts).collect::<Result<Vec<_>>>()?;
    Ok(call.builder.concatenate(&starts, 0))
}

pub fn slice<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    gather::slice(call.value(0)?, starts(call, 1)?, &sizes(call, 0)?)
}

pub fn update<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let [x, update] = call.pair()?;
    gather::update(x.value, update.value, starts(call, 2)?)
}

/// The boxes of a gather or a scatter. A tensor of them has some dimensions that count boxes, and others within a box.
struct Boxes<'b> {
    /// For each dimension of the operand, where each box starts.
    starts: Vec<Tensor<'b>>,
    /// The sizes of the dimensions that count.
    batch: Vec<usize>,
    /// Those dimensions of a tensor of boxes, and then the others.
    order: Vec<usize>,
    /// The dimensions of the operand that a box keeps.
    kept: Vec<usize>,
}

impl<'b> Boxes<'b> {
    /// The two operators have their first four fields alike.
    fn of(call: &Call<'b>, rank: usize) -> Result<Self> {
        let (indices, depth_axis, mapped) = (call.indices(1)?, size(call, 3)?, axes(call, &[2], rank)?);
        let indices = if depth_axis == indices.rank() { indices.expand(depth_axis) } else { indices };
        let (mut batch, kept) = (indices.shape(), other_axes(&axes(call, &[1], rank)?, rank));
        if batch.get(depth_axis) != Some(&mapped.len()) || sizes(call, 0)?.len() != kept.len() {
            return Err(Fault::Shapes);
        }
        batch.remove(depth_axis);
        let (within, number) = (axes(call, &[0], batch.len() + kept.len())?, [count(&batch)]);
        let start = |axis| match mapped.iter().position(|&it| it == axis) {
            Some(entry) => indices.pick(depth_axis, entry).reshape(&number),
            None => call.builder.zeros(&number, Dtype::I32),
        };
        let order = [other_axes(&within, batch.len() + kept.len()), within].concat();
        Ok(Self { starts: (0..rank).map(start).collect(), batch, order, kept })
    }
}

pub fn gather<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, x, sides) = (call.builder, call.value(0)?, sizes(call, 4)?);
    let (boxes, whole) = (Boxes::of(call, x.rank())?, x.shape());
    if sides.len() != whole.len() || sides.iter().zip(&whole).any(|(side, size)| side > size) {
        return Err(Fault::Shapes);
    }
    let starts: Vec<_> = boxes.starts.iter().map(|it| it.along([0])).collect();
    let taken = builder.generate(&starts, &[&[count(&boxes.batch)], &sides[..]].concat(), |starts| {
        let index = |axis: usize| {
            starts[axis].clamp([0, (whole[axis] - sides[axis]) as i64]) + builder.position(axis + 1)
        };
        x.at(&(0..whole.len()).map(index).collect::<Vec<_>>())
    });
    let shape: Vec<_> = boxes.batch.iter().copied().chain(boxes.kept.iter().map(|&it| sides[it])).collect();
    let mut order = Vec::from_iter(0..shape.len());
    order.sort_by_key(|&axis| boxes.order[axis]);
    Ok(taken.reshape(&shape).transpose(&order))
}

/// Each element looks at every box, so that all are independent. What lies outside the operand is left out.
pub fn scatter<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    if call.operator.inputs.len() > 3 {
        return Err(Fault::unsupported("it updates several tensors at once"));
    }
    let (builder, operands) = (call.builder, call.alike([0, 2])?);
    let (x, shape) = (operands[0].value, operands[0].value.shape());
    let (boxes, rank) = (Boxes::of(call, x.rank())?, x.rank());
    let (updates, number) = (operands[1].value.transpose(&boxes.order), count(&boxes.batch));
    let (sizes, mut sides) = (updates.shape(), vec![1; rank]);
    let within = sizes.strip_prefix(&boxes.batch[..]).ok_or(Fault::Shapes)?;
    boxes.kept.iter().zip(within).for_each(|(&axis, &size)| sides[axis] = size);
    if updates.count() == 0 {
        return Ok(x);
    }
    let updates = updates.reshape(&[&[number], &sides[..]].concat());
    // Whether a box covers the element at hand, and what it has for it.
    let offer = |which: Value<'b>| {
        let (mut covers, mut indices) = (builder.integer(Dtype::I1, 1), vec![which]);
        for (axis, (start, &side)) in boxes.starts.iter().zip(&sides).enumerate() {
            let offset = builder.position(axis) - start.at(&[which]);
            let near = offset.clamp([0, side as i64 - 1]);
            covers = covers & near.is(Compare::Equal, offset);
            indices.push(near);
        }
        (covers, updates.at(&indices))
    };
    let Some(body) = Body::of(call, x.element())? else {
        let last = builder.reduce(&[], [&shape, &[number]], builder.integer(Dtype::I32, 0), |last, _| {
            let which = builder.position(rank);
            last.max(offer(which).0.select(which, 0))
        });
        return Ok(builder.map([x, last], |[old, last]| {
            let (covers, new) = offer(last);
            covers.select(new, old)
        }));
    };
    let offered = builder.reduce(&[], [&shape, &[number]], body.neutral, |so_far, _| {
        let (covers, new) = offer(builder.position(rank));
        (body.combine)(so_far, covers.select(new, body.neutral))
    });
    Ok(builder.map([plain(operands[0])?, offered], |[old, new]| (body.combine)(old, new)))
}
