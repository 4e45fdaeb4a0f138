//! The rules of the instructions that reduce, rearrange or select.

use super::arguments::{Located, extent, integer};
use super::{Inferred, MAX_RANK, Use};
use crate::error::{Code, Result};
use crate::ir::{Op, Range};
use crate::parse::Argument;

/// A literal that must lie in `low..end`. A negative one counts from `end`.
fn within((value, offset): Located, low: i64, end: usize, what: &str) -> Result<usize> {
    if !(low..end as i64).contains(&value) {
        return Err(Code::OutOfRange.at(offset, format!("{what} {value} is not in [{low}, {end})")));
    }
    Ok(value.rem_euclid(end as i64) as usize)
}

/// In ascending order.
fn distinct_axes(axes: &Argument, low: i64, rank: usize) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for literal in axes.integers()? {
        let axis = within(literal, low, rank, "axis")?;
        if found.contains(&axis) {
            return Err(Code::RepeatedAxis.at(literal.1, format!("axis {axis} is repeated")));
        }
        found.push(axis);
    }
    found.sort_unstable();
    Ok(found)
}

pub fn reduce(x: Use, axes: &Argument, keep: &Argument, mean: bool) -> Inferred<'static> {
    let axes = distinct_axes(axes, -(x.ty.rank() as i64), x.ty.rank())?;
    let keep = keep.boolean()?;
    let kept = |(axis, &size)| if axes.contains(&axis) { keep.then_some(1) } else { Some(size) };
    let ty = x.ty.with_shape(x.ty.shape.iter().enumerate().filter_map(kept).filter(|_| !axes.is_empty()));
    Ok((Op::Reduce { axes, mean }, ty))
}

pub fn reshape(x: Use, shape: &Argument) -> Inferred<'static> {
    let literals = shape.integers()?;
    let free = literals.iter().position(|&(size, _)| size == -1);
    let known = |(axis, &(size, offset))| if Some(axis) == free { Ok(1) } else { extent(size, offset) };
    let mut sizes: Vec<usize> = literals.iter().enumerate().map(known).collect::<Result<_>>()?;
    let (elements, count) =
        (x.ty.elements(), sizes.iter().fold(1, |count: usize, &it| count.saturating_mul(it)));
    match free {
        Some(axis) if elements.is_multiple_of(count) => sizes[axis] = elements / count,
        None if elements == count => {}
        _ => {
            let message = format!("the {elements} elements of {} do not fill this shape", x.token.text);
            return Err(Code::ReshapeCount.at(shape.head.offset, message));
        }
    }
    Ok((Op::Reshape, x.ty.with_shape(sizes)))
}

pub fn transpose(x: Use, order: &Argument) -> Inferred<'static> {
    let rank = x.ty.rank();
    let axes: Vec<_> = order.integers()?.into_iter().map(|(axis, _)| axis as usize).collect();
    if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
        return Err(
            Code::Permutation.at(order.head.offset, format!("this is not a permutation of [0, {rank})"))
        );
    }
    let ty = x.ty.with_shape(axes.iter().map(|&axis| x.ty.shape[axis]));
    Ok((Op::Transpose(axes), ty))
}

pub fn expand(x: Use, axes: &Argument) -> Inferred<'static> {
    let (mut literals, mut ty) = (axes.integers()?, x.ty.clone());
    literals.sort_unstable();
    // That many are already past the limit of the rank.
    for literal in literals.into_iter().take(MAX_RANK + 1) {
        ty.shape.insert(within(literal, 0, ty.rank() + 1, "axis")?, 1);
    }
    Ok((Op::Reshape, ty))
}

pub fn squeeze(x: Use, axes: &Argument) -> Inferred<'static> {
    let mut ty = x.ty.clone();
    for axis in distinct_axes(axes, 0, ty.rank())?.into_iter().rev() {
        let size = ty.shape.remove(axis);
        if size != 1 {
            return Err(Code::Squeeze.at(axes.head.offset, format!("axis {axis} has extent {size}, not 1")));
        }
    }
    Ok((Op::Reshape, ty))
}

fn one_for_each_dimension<'l, 'a>(x: Use, list: &'l Argument<'a>, code: Code) -> Result<&'l [Argument<'a>]> {
    let (items, rank) = (list.list()?, x.ty.rank());
    if items.len() != rank {
        let message = format!("{} has rank {rank}, but the list has length {}", x.token.text, items.len());
        return Err(code.at(list.head.offset, message));
    }
    Ok(items)
}

pub fn index(x: Use, indices: &Argument) -> Inferred<'static> {
    one_for_each_dimension(x, indices, Code::IndexLength)?;
    let checked =
        indices.integers()?.into_iter().zip(&x.ty.shape).map(|(it, &size)| within(it, 0, size, "index"));
    Ok((Op::Index(checked.collect::<Result<_>>()?), x.ty.with_shape([])))
}

pub fn slice(x: Use, ranges: &Argument) -> Inferred<'static> {
    let items = one_for_each_dimension(x, ranges, Code::SliceLength)?;
    let checked = items.iter().zip(&x.ty.shape).map(|(item, &size)| range(item, size));
    let (ranges, sizes): (Vec<_>, Vec<_>) = checked.collect::<Result<_>>()?;
    Ok((Op::Slice(ranges), x.ty.with_shape(sizes)))
}

/// The range and its length.
fn range(item: &Argument, size: usize) -> Result<(Range, usize)> {
    let bounds: Vec<_> = item.items.iter().map(|bound| integer(bound.head)).collect::<Result<_>>()?;
    let (start, end, step) = match (item.head.text, &bounds[..]) {
        (":", &[start, end]) => (start, end, 1),
        (":", &[start, end, step]) => (start, end, step),
        _ => return Err(Code::Syntax.at(item.head.offset, "expected start:end or start:end:step")),
    };
    if step <= 0 {
        return Err(Code::SliceStep.at(item.head.offset, format!("a step must be positive, not {step}")));
    }
    let [start, end] = [start, end].map(|bound| bound.clamp(0, size as i64) as usize);
    match end.saturating_sub(start).div_ceil(step as usize) {
        0 => Err(Code::Extent.at(item.head.offset, format!("the range is empty in an extent of {size}"))),
        1 => Ok((Range { start, step: 1 }, 1)),
        length => Ok((Range { start, step: step as usize }, length)),
    }
}

pub fn gather(x: Use, indices: Use) -> Inferred<'static> {
    if indices.ty.dtype.is_float() {
        let message = format!("indices must be i32 or i64, not {}", indices.ty.dtype);
        return Err(Code::GatherIndices.at(indices.token.offset, message));
    }
    x.require_rank(1.., "1 or more")?;
    Ok((Op::Gather, x.ty.with_shape(indices.ty.shape.iter().chain(&x.ty.shape[1..]).copied())))
}

impl Use<'_> {
    pub(super) fn require_rank(self, ranks: impl std::ops::RangeBounds<usize>, expected: &str) -> Result<()> {
        if ranks.contains(&self.ty.rank()) {
            return Ok(());
        }
        let message = format!("{} has rank {}, not {expected}", self.token.text, self.ty.rank());
        Err(Code::Rank.at(self.token.offset, message))
    }
}
