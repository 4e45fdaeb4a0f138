//! Operators that cut a tensor, or add to its sides.

use coralnpu_layers::{Dtype, Fault, Result, Run, Tensor, count, gather};

use super::axis;
use crate::import::Call;

pub fn unknown_size() -> Fault {
    Fault::unsupported("the size of its result is not known before the model runs")
}

pub fn slice<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, starts) = (call.value(0)?, call.indices(1)?);
    let (shape, sizes) = (x.shape(), call.integers(2, "size")?);
    if sizes.len() != shape.len() {
        return Err(Fault::Shapes);
    }
    if !starts.is_known() {
        let sizes: Option<Vec<_>> = sizes.into_iter().map(|size| size.try_into().ok()).collect();
        return gather::slice(x, starts, &sizes.ok_or_else(unknown_size)?);
    }
    let run = |((first, size), whole): ((usize, i64), usize)| match size {
        -1 => Some(Run::new(first, whole.checked_sub(first)?)),
        _ => Some(Run::new(first, size.try_into().ok()?)),
    };
    let runs: Option<Vec<_>> = call.sizes(1, "start")?.into_iter().zip(sizes).zip(shape).map(run).collect();
    Ok(x.slice(&runs.ok_or(Fault::Shapes)?))
}

/// What a strided slice does to one dimension of its input.
struct Cut {
    run: Run,
    /// The entry of the bounds that it has, unless it is taken whole.
    entry: Option<usize>,
}

/// The cut of each dimension, and the shape of the result.
fn cuts(call: &Call, shape: &[usize], [begins, ends, steps]: [&[i64]; 3]) -> Result<(Vec<Cut>, Vec<usize>)> {
    let masks = call.options.masks;
    // A mask has a bit for each entry.
    if begins.len() != steps.len() || ends.len() != steps.len() || steps.len() >= 32 {
        return Err(Fault::Shapes);
    }
    let whole = |&count: &usize| Cut { run: Run::new(0, count), entry: None };
    let (mut cuts, mut result, mut sizes) = (Vec::new(), Vec::new(), shape.iter());
    for (entry, &step) in steps.iter().enumerate() {
        let has = |mask: i32| mask >> entry & 1 == 1;
        if has(masks.ellipsis) {
            let later = (entry + 1..steps.len()).filter(|later| masks.new_axis >> later & 1 == 0).count();
            let skipped = sizes.len().saturating_sub(later);
            cuts.extend(sizes.by_ref().take(skipped).inspect(|&&size| result.push(size)).map(whole));
            continue;
        }
        if has(masks.new_axis) {
            result.push(1);
            continue;
        }
        let size = *sizes.next().filter(|_| step != 0).ok_or(Fault::Shapes)? as i64;
        let step = if has(masks.shrink) { 1 } else { step };
        let [from, to] = if step > 0 { [0, size] } else { [size - 1, -1] };
        let place = |index: i64| if index < 0 { index + size } else { index };
        let first =
            if has(masks.begin) { from } else { place(begins[entry]) }.clamp(from.min(to), from.max(to));
        let end = match (has(masks.shrink), has(masks.end)) {
            (true, _) => first + 1,
            (_, true) => to,
            _ if masks.offset => first + ends[entry],
            _ => place(ends[entry]),
        };
        let count =
            usize::try_from((end.clamp(from.min(to), from.max(to)) - first + step - step.signum()) / step)
                .unwrap_or(0);
        let run = Run { first: first.max(0) as usize, step: step as isize, count };
        cuts.push(Cut { run, entry: Some(entry).filter(|_| !has(masks.begin)) });
        result.extend(Some(count).filter(|_| !has(masks.shrink)));
    }
    cuts.extend(sizes.inspect(|&&size| result.push(size)).map(whole));
    Ok((cuts, result))
}

pub fn strided<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, steps) = (call.value(0)?, call.integers(3, "list of strides")?);
    if call.value(1)?.is_known() && call.value(2)?.is_known() {
        let (cuts, shape) =
            cuts(call, &x.shape(), [&call.integers(1, "start")?, &call.integers(2, "end")?, &steps])?;
        return Ok(x.slice(&cuts.iter().map(|cut| cut.run).collect::<Vec<_>>()).reshape(&shape));
    }
    // The bounds move, as in a loop over time. Each dimension must then be taken whole, or at one index.
    let (masks, begins) = (call.options.masks, call.indices(1)?);
    let (cuts, shape) = cuts(call, &x.shape(), [&vec![0; steps.len()], &vec![0; steps.len()], &steps])?;
    let is_sized = |(entry, &step): (usize, &i64)| {
        step == 1
            && (masks.shrink | masks.begin & masks.end | masks.ellipsis | masks.new_axis) >> entry & 1 == 1
    };
    if !steps.iter().enumerate().all(is_sized) {
        return Err(unknown_size());
    }
    let sizes: Vec<_> = cuts.iter().map(|cut| cut.run.count).collect();
    let start = |(cut, size): (&Cut, usize)| {
        let begin = cut.entry.map_or(call.builder.zeros(&[], Dtype::I32), |entry| begins.pick(0, entry));
        begin.map(|it| it + ((it >> 31) & size as i64))
    };
    let starts = call.builder.stack(&cuts.iter().zip(x.shape()).map(start).collect::<Vec<_>>(), 0);
    Ok(gather::slice(x, starts, &sizes)?.reshape(&shape))
}

pub fn update<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let [x, update] = call.pair()?;
    gather::update(x.value, update.value, call.indices(2)?)
}

/// Consecutive parts of these sizes.
fn parts<'b>(x: Tensor<'b>, axis: usize, sizes: &[usize]) -> Result<Vec<Tensor<'b>>> {
    if sizes.iter().sum::<usize>() != x.shape()[axis] {
        return Err(Fault::invalid(format!("its parts do not add up to the size {}", x.shape()[axis])));
    }
    let runs =
        sizes.iter().scan(0, |next, &size| Some(Run::new(std::mem::replace(next, *next + size), size)));
    Ok(runs.map(|run| x.slice_along(axis, run)).collect())
}

pub fn split<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (x, number) = (call.value(1)?, call.results().len());
    let axis = axis(call.integer(0, "axis")?, x.rank())?;
    parts(x, axis, &vec![x.shape()[axis] / number.max(1); number])
}

pub fn split_unevenly<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (x, sizes) = (call.value(0)?, call.integers(1, "list of sizes")?);
    let axis = axis(call.integer(2, "axis")?, x.rank())?;
    let rest = x.shape()[axis].saturating_sub(sizes.iter().map(|&size| size.max(0) as usize).sum());
    parts(x, axis, &sizes.iter().map(|&size| size.try_into().unwrap_or(rest)).collect::<Vec<_>>())
}

pub fn unpack<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let x = call.value(0)?;
    let axis = axis(call.options.numbers[1], x.rank())?;
    if x.shape()[axis] != call.results().len() {
        return Err(Fault::Shapes);
    }
    Ok((0..call.results().len()).map(|index| x.pick(axis, index)).collect())
}

pub fn reverse<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let x = call.value(0)?;
    let axes: Vec<_> =
        call.integers(1, "list of axes")?.into_iter().map(|it| axis(it, x.rank())).collect::<Result<_>>()?;
    let run = |(axis, count): (usize, usize)| match axes.contains(&axis) {
        true => Run { first: count.saturating_sub(1), step: -1, count },
        false => Run::new(0, count),
    };
    Ok(x.slice(&x.shape().into_iter().enumerate().map(run).collect::<Vec<_>>()))
}

/// What is added before and after each dimension.
fn amounts(call: &Call) -> Result<Vec<[usize; 2]>> {
    match call.sizes(1, "padding")?.as_chunks() {
        (pairs, []) if pairs.len() == call.value(0)?.rank() => Ok(pairs.to_vec()),
        _ => Err(Fault::Shapes),
    }
}

pub fn pad<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, amounts) = (call.builder, amounts(call)?);
    if !call.has(2) {
        let x = call.value(0)?;
        return Ok(x.pad(&amounts, call.result()?.zero(builder)?.to(x.element())));
    }
    let both = call.alike([0, 2])?;
    let (x, value) = (both[0].value, both[1].value.reshape(&[]));
    if let Some(known) = value.as_uniform() {
        return Ok(x.pad(&amounts, known));
    }
    Ok(amounts.iter().enumerate().fold(x, |inside, (axis, amounts)| {
        let mut shape = inside.shape();
        let [before, after] = amounts.map(|amount| {
            shape[axis] = amount;
            value.broadcast_to(&shape)
        });
        builder.concatenate(&[before, inside, after], axis)
    }))
}

pub fn mirror_pad<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    // A reflection leaves out the element at the edge.
    let skipped = usize::from(!call.options.flags[0]);
    amounts(call)?.into_iter().enumerate().try_fold(call.value(0)?, |x, (axis, [before, after])| {
        let size = x.shape()[axis];
        if before.max(after) + skipped > size && before + after > 0 || count(&x.shape()) == 0 {
            return Err(Fault::invalid(format!("it mirrors more than a dimension of size {size} has")));
        }
        let backwards = |first: usize, count| x.slice_along(axis, Run { first, step: -1, count });
        let sides = [
            backwards((before + skipped).saturating_sub(1), before),
            backwards(size.saturating_sub(1 + skipped), after),
        ];
        Ok(call.builder.concatenate(&[sides[0], x, sides[1]], axis))
    })
}
