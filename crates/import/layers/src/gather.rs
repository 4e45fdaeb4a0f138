//! Layers that read or write at indices that are data. An index that is outside its dimension at run time means the
//! nearest one inside, and a constant one is a fault.

use crate::reduce::around;
use crate::{Builder, Compare, Dtype, Fault, Indexed, Result, Run, Tensor, Value, count};

fn inside(index: Value, size: usize) -> Value {
    index.to(Dtype::I32).clamp([0, size as i64 - 1])
}

/// `sizes` are those of the dimensions that the indices are for, in turn.
fn check(indices: Tensor, sizes: &[usize]) -> Result<Option<Vec<i64>>> {
    let known = indices.integers();
    match known
        .iter()
        .flatten()
        .zip(sizes.iter().cycle())
        .find(|&(&index, &size)| !(0..size as i64).contains(&index))
    {
        Some((index, size)) => {
            Err(Fault::invalid(format!("it has the index {index} for a dimension of size {size}")))
        }
        None => Ok(known),
    }
}

/// Takes `indices` along `axis`. The first `batch` dimensions of `x` and of `indices` go together.
pub fn along<'b>(x: Tensor<'b>, indices: Tensor<'b>, axis: usize, batch: usize) -> Result<Tensor<'b>> {
    let (builder, old, picks) = (x.builder(), x.shape(), indices.shape());
    let [_, length, inner] = around(&old, axis)?;
    if batch > axis || picks.get(..batch) != Some(&old[..batch]) {
        return Err(Fault::Shapes);
    }
    let shape = [&old[..axis], &picks[batch..], &old[axis + 1..]].concat();
    if let Some(known @ &[first, ..]) = check(indices, &[length])?.as_deref().filter(|_| batch == 0) {
        let step = known.get(1).map_or(1, |second| second - first);
        if known.windows(2).all(|pair| pair[1] - pair[0] == step) {
            let run = Run { first: first as usize, step: step as isize, count: known.len() };
            return Ok(x.slice_along(axis, run).reshape(&shape));
        }
    }
    let [items, outer, taken] = [&old[..batch], &old[batch..axis], &picks[batch..]].map(count);
    let (x, indices) =
        (x.reshape(&[items, outer, length, inner]), indices.reshape(&[items, taken]).along([0, 2]));
    let gathered = builder.generate(&[indices], &[items, outer, taken, inner], |index| {
        x.at(&[builder.position(0), builder.position(1), inside(index[0], length), builder.position(3)])
    });
    Ok(gathered.reshape(&shape))
}

/// A list of points, and the sizes of the leading dimensions of `shape` in which they lie.
fn points<'b, 's>(indices: Tensor<'b>, shape: &'s [usize]) -> Result<(Tensor<'b>, &'s [usize])> {
    let picks = indices.shape();
    let (&depth, others) = picks.split_last().ok_or(Fault::Shapes)?;
    let sizes = shape.get(..depth).ok_or(Fault::Shapes)?;
    check(indices, sizes)?;
    Ok((indices.reshape(&[count(others), depth]), sizes))
}

/// The place of each point among the blocks that it can name.
fn places<'b>(points: Tensor<'b>, sizes: &[usize]) -> Tensor<'b> {
    let (builder, columns): (_, Vec<_>) =
        (points.builder(), (0..sizes.len()).map(|it| points.pick(1, it)).collect());
    builder.map_to(&columns, &points.shape()[..1], |point| {
        let add = |place: Value<'b>, (&index, &size)| place * size as i64 + inside(index, size);
        point.iter().zip(sizes).fold(builder.integer(Dtype::I32, 0), add)
    })
}

/// The blocks of `x` at the points that the last dimension of `indices` spells.
pub fn blocks<'b>(x: Tensor<'b>, indices: Tensor<'b>) -> Result<Tensor<'b>> {
    let (old, picks) = (x.shape(), indices.shape());
    let (points, sizes) = points(indices, &old)?;
    let block = &old[sizes.len()..];
    let rows = along(x.reshape(&[count(sizes), count(block)]), places(points, sizes), 0, 0)?;
    Ok(rows.reshape(&[&picks[..picks.len() - 1], block].concat()))
}

/// Like [`places`], with -1 for a point that is outside.
fn exact_places<'b>(points: Tensor<'b>, sizes: &[usize]) -> Tensor<'b> {
    let near = places(points, sizes);
    sizes.iter().enumerate().fold(near, |places, (axis, &size)| {
        points.builder().map([places, points.pick(1, axis)], |[place, index]| {
            inside(index, size).is(Compare::Equal, index.to(Dtype::I32)).select(place, -1)
        })
    })
}

/// A tensor of `shape` that has in each block the sum of the `updates` for it. A point outside it is left out.
///
/// Each block looks at every update, so that all are independent.
pub fn scatter_sums<'b>(updates: Tensor<'b>, indices: Tensor<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    let (builder, (points, sizes)) = (updates.builder(), points(indices, shape)?);
    let ([number, _], block) = (points.dimensions()?, count(&shape[sizes.len()..]));
    let inputs = [exact_places(points, sizes).along([2]), updates.reshape(&[number, block]).along([2, 1])];
    let sums = builder.sum(&inputs, [&[count(sizes), block], &[number]], updates.element(), |it| {
        it[0].is(Compare::Equal, builder.position(0)).select(it[1], 0)
    });
    Ok(sums.reshape(shape))
}

/// For each element of `shape`, the last of the points that name it, counting from 1, or else 0.
pub fn last_point_at<'b>(indices: Tensor<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    let (builder, (points, sizes)) = (indices.builder(), points(indices, shape)?);
    let (places, start) = (exact_places(points, sizes), builder.integer(Dtype::I32, 0));
    let numbers =
        builder.reduce(&[places.along([1])], [&[count(sizes)], &places.shape()], start, |last, it| {
            last.max(it[0].is(Compare::Equal, builder.position(0)).select(builder.position(1) + 1, 0))
        });
    Ok(numbers.reshape(shape))
}

/// For each dimension of `x`, where a box of `shape` starts if it is moved inside.
fn corner<'b>(x: Tensor<'b>, starts: Tensor<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    let room: Option<Vec<_>> =
        x.shape().iter().zip(shape).map(|(whole, &part)| whole.checked_sub(part)).collect();
    let room =
        room.filter(|_| shape.len() == x.rank() && starts.shape() == [x.rank()]).ok_or(Fault::Shapes)?;
    let room = x.builder().words(room.into_iter().map(|it| it as i64));
    Ok(x.builder().map([starts, room], |[start, room]| start.to(Dtype::I32).max(0).min(room)))
}

/// The shapes of `x` and of a box in it, with the trailing dimensions that the box fills as one.
fn in_rows(x: Tensor, shape: &[usize]) -> [Vec<usize>; 2] {
    let kept =
        x.shape().iter().zip(shape).rposition(|(whole, part)| whole != part).map_or(0, |axis| axis + 1);
    [&x.shape()[..], shape].map(|it| [&it[..kept], &[count(&it[kept..])]].concat())
}

/// The position along each dimension of `shape` but the last, as inputs. IREE joins no loops that those follow.
fn positions<'b>(builder: &'b Builder, shape: &[usize]) -> Vec<Indexed<'b>> {
    (0..shape.len() - 1)
        .map(|axis| builder.generate(&[], &[shape[axis]], |_| builder.position(0)).along([axis]))
        .collect()
}

/// The box of `shape` at `starts`.
pub fn slice<'b>(x: Tensor<'b>, starts: Tensor<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    let (builder, corner) = (x.builder(), corner(x, starts, shape)?);
    if let Some(known) = corner.integers() {
        return Ok(x.slice(
            &known
                .iter()
                .zip(shape)
                .map(|(&first, &size)| Run::new(first as usize, size))
                .collect::<Vec<_>>(),
        ));
    }
    let [whole, part] = in_rows(x, shape);
    let (matrix, last) = (x.reshape(&whole), part.len() - 1);
    let taken = builder.generate(&positions(builder, &part), &part, |at| {
        let index = |axis: usize| at[axis] + corner.at(&[builder.integer(Dtype::I32, axis as i64)]);
        matrix.at(&(0..last).map(index).chain([builder.position(last)]).collect::<Vec<_>>())
    });
    Ok(taken.reshape(shape))
}

/// `x` with `update` at `starts`.
pub fn update<'b>(x: Tensor<'b>, update: Tensor<'b>, starts: Tensor<'b>) -> Result<Tensor<'b>> {
    let (builder, shape) = (x.builder(), update.shape());
    let corner = corner(x, starts, &shape)?;
    if update.count() == 0 {
        return Ok(x);
    }
    let [whole, part] = in_rows(x, &shape);
    let (update, last) = (update.reshape(&part), part.len() - 1);
    let inputs = [positions(builder, &whole), vec![x.reshape(&whole).along(0..=last)]].concat();
    let updated = builder.generate(&inputs, &whole, |at| {
        let offset = |axis: usize| at[axis] - corner.at(&[builder.integer(Dtype::I32, axis as i64)]);
        let offsets: Vec<_> = (0..last).map(offset).collect();
        let mut near: Vec<_> =
            offsets.iter().zip(&part).map(|(&offset, &size)| inside(offset, size)).collect();
        let hits = offsets.iter().zip(&near).map(|(offset, &near)| offset.is(Compare::Equal, near));
        let is_hit = hits.fold(builder.integer(Dtype::I1, 1), |all, hit| all & hit);
        near.push(builder.position(last));
        is_hit.select(update.at(&near), at[last])
    });
    Ok(updated.reshape(&x.shape()))
}
