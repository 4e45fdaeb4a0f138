//! Operators that read or write at indices that are data. A negative index counts from the end.

use coralnpu_layers::scatter::Updates;
use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, Value, count, gather, reduce};

use super::arithmetic::aligned;
use super::convert::cast;
use crate::element::Element;
use crate::import::{Call, NodeValue, axis, map, size};

/// Each element looks at every update that could be for it, so more such looks are left to the host.
const MAX_LOOKS: usize = 1 << 26;

fn forwards(index: Value, length: usize) -> Value {
    index + ((index >> 31) & length as i64)
}

/// Indices into a dimension of `length`, from 0 on. A constant one that is outside is a fault.
fn indices<'b>(indices: Tensor<'b>, length: usize) -> Result<Tensor<'b>> {
    let range = -(length as i64)..length as i64;
    match indices.integers().into_iter().flatten().find(|it| !range.contains(it)) {
        Some(index) => {
            Err(Fault::invalid(format!("it has the index {index} for a dimension of size {length}")))
        }
        None => Ok(indices.map(|it| forwards(it, length))),
    }
}

pub fn gather<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let indices = indices(call.input(1)?.indices()?, x.shape()[axis])?;
    x.moved(|it| gather::along(it, indices, axis, 0))
}

pub fn gather_elements<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, picks, builder) = (call.input(0)?, call.input(1)?, call.builder);
    let (axis, shape) = (call.axis(0, x.rank())?, x.shape());
    if picks.rank() != x.rank() || (0..x.rank()).any(|it| it != axis && picks.shape()[it] > shape[it]) {
        return Err(Fault::Shapes);
    }
    let (indices, last) = (indices(picks.indices()?, shape[axis])?, shape[axis] as i64 - 1);
    x.moved(|x| {
        // `Tensor::slice` says what IREE would make of a gather from one index.
        let x = if indices.as_uniform().is_some() { x.stored() } else { x };
        Ok(indices.map(|index| {
            let point = (0..x.rank())
                .map(|it| if it == axis { index.clamp([0, last]) } else { builder.position(it) });
            x.at(&point.collect::<Vec<_>>())
        }))
    })
}

/// For each point that the last dimension of `points` spells, its place among the blocks of the leading `sizes`.
fn places<'b>(points: &NodeValue<'b>, shape: &[usize]) -> Result<(Tensor<'b>, usize)> {
    let (points, picks) = (points.indices()?, points.shape());
    let (&depth, others) = picks.split_last().ok_or(Fault::Shapes)?;
    let sizes = shape.get(..depth).ok_or(Fault::Shapes)?;
    let column = |(axis, &size): (usize, &usize)| indices(points.pick(others.len(), axis), size);
    let columns: Vec<_> = sizes.iter().enumerate().map(column).collect::<Result<_>>()?;
    let places = points.builder().map_to(&columns, others, |point| {
        let add = |place: Value<'b>, (index, &size): (&Value<'b>, &usize)| {
            place * size as i64 + index.clamp([0, size as i64 - 1])
        };
        point.iter().zip(sizes).fold(points.builder().integer(Dtype::I32, 0), add)
    });
    Ok((places, depth))
}

pub fn gather_blocks<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (shape, batch) = (call.input(0)?.shape(), size(call.int("batch_dims").unwrap_or(0))?);
    let (items, inner) = shape.split_at_checked(batch).ok_or(Fault::Shapes)?;
    let (places, depth) = places(call.input(1)?, inner)?;
    let rows = [items, &[count(&inner[..depth])], &inner[depth..]].concat();
    let apart = |it: Tensor<'b>| if batch > 0 && places.as_uniform().is_some() { it.stored() } else { it };
    call.input(0)?.moved(|it| gather::along(apart(it.reshape(&rows)), places, batch, batch))
}

/// `values` and `places` are those of [`Updates`] for the first input in the shape `view`.
fn scattered<'b>(
    call: &Call<'b>,
    view: [usize; 3],
    values: &NodeValue<'b>,
    places: Tensor<'b>,
) -> Result<NodeValue<'b>> {
    let (x, builder, element) = (call.input(0)?, call.builder, values.element);
    if x.element != element {
        return Err(Fault::Types);
    } else if x.count().saturating_mul(places.shape()[1]) > MAX_LOOKS {
        return Err(Fault::unsupported("it has too many updates for its size"));
    }
    let is_mixed = x.form.scalar() != values.form.scalar();
    let [old, values] = [x, values].map(|it| if is_mixed { it.wide() } else { it.tensor() });
    let (old, updates) = (old.reshape(&view), Updates { values, places, length: view[1] });
    let numbers = Updates { values: values.map(|it| element.number(it)), ..updates };
    let [least, most] = builder.extremes(values.element());
    let [zero, one] = [0, 1].map(|it| builder.integer(element.wide(), it));
    let with = |combined, body: fn(Value<'b>, Value<'b>) -> Value<'b>| {
        builder.map([old, combined], |[old, new]| element.holding(body(element.number(old), new)))
    };
    let result = match call.word("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
        "none" => updates.replace(old)?,
        _ if element == Element::Bool => return Err(Fault::unsupported("it has a reduction of bool")),
        "add" => with(numbers.combined(zero, |a, b| a + b)?, |a, b| a + b),
        "mul" => with(numbers.combined(one, |a, b| a * b)?, |a, b| a * b),
        "max" => builder.map([old, updates.combined(least, Value::max)?], |[a, b]| a.max(b)),
        "min" => builder.map([old, updates.combined(most, Value::min)?], |[a, b]| a.min(b)),
        _ if !element.is_float() => return Err(Fault::unsupported("its reduction is the mean of integers")),
        _ => {
            let hits = Updates { values: builder.filled(&values.shape(), one), ..updates }
                .combined(zero, |a, b| a + b)?;
            builder.map([old, numbers.combined(zero, |a, b| a + b)?, hits], |[old, sum, hits]| {
                (old + sum) / (hits + 1)
            })
        }
    };
    Ok(x.like(result.reshape(&x.shape())))
}

pub fn scatter_elements<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (shape, picks, values) = (call.input(0)?.shape(), call.input(1)?, call.input(2)?);
    let axis = call.axis(0, shape.len())?;
    let room = |(other, size): (usize, usize)| {
        Some([0, if other == axis { 0 } else { shape.get(other)?.checked_sub(size)? }])
    };
    let amounts: Option<Vec<_>> = picks.shape().into_iter().enumerate().map(room).collect();
    let amounts = amounts
        .filter(|it| it.len() == shape.len() && picks.shape() == values.shape())
        .ok_or(Fault::Shapes)?;
    let [outer, length, inner] = reduce::around(&shape, axis)?;
    let grown = |it: Tensor<'b>| {
        it.pad(&amounts, call.builder.integer(it.element(), -1)).reshape(&[outer, picks.shape()[axis], inner])
    };
    scattered(
        call,
        [outer, length, inner],
        &values.like(grown(values.tensor())),
        grown(indices(picks.indices()?, length)?),
    )
}

pub fn scatter_blocks<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let shape = call.input(0)?.shape();
    let (places, depth) = places(call.input(1)?, &shape)?;
    let (length, block) = (count(&shape[..depth]), count(&shape[depth..]));
    let values = call.input(2)?.reshape(&[1, places.count(), block])?;
    scattered(call, [1, length, block], &values, places.reshape(&[1, places.count(), 1]))
}

/// `TensorScatter`, which writes to a cache of keys or values.
pub fn update_cache<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let ([cache, update], builder) = (call.pair()?, call.builder);
    let (axis, shape) = (call.axis(-2, cache.rank())?, cache.shape());
    let (length, is_circular) =
        (shape[axis] as i64, call.word("mode", &["linear", "circular"])? == "circular");
    let new = *update.shape().get(axis).ok_or(Fault::Shapes)?;
    if axis == 0
        || update.shape() != [&shape[..axis], &[new], &shape[axis + 1..]].concat()
        || new as i64 > length
    {
        return Err(Fault::Shapes);
    } else if update.count() == 0 {
        return Ok(cache.clone());
    }
    let starts = call.optional(2).map_or(Ok(builder.zeros(&shape[..1], Dtype::I32)), NodeValue::indices)?;
    let (update, inputs) = (update.tensor(), [cache.tensor().along(0..shape.len()), starts.along([0])]);
    Ok(cache.like(builder.generate(&inputs, &shape, |it| {
        let step = builder.position(axis) - if is_circular { it[1] % length } else { it[1] };
        let step = if is_circular { (step + length) % length } else { step };
        let near = step.clamp([0, new as i64 - 1]);
        let point: Vec<_> =
            (0..shape.len()).map(|it| if it == axis { near } else { builder.position(it) }).collect();
        let [old, new] = aligned([it[0], update.at(&point)]);
        near.is(Compare::Equal, step).select(new, old)
    })))
}

pub fn unpool<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, old) = (call.input(0)?, call.input(0)?.shape());
    let spatial = x.rank().checked_sub(2).ok_or(Fault::Shapes)?;
    let (taps, strides) = (call.each("kernel_shape", spatial, 1)?, call.each("strides", spatial, 1)?);
    let pads = call.each("pads", 2 * spatial, 0)?;
    let side = |axis: usize| {
        (old[axis + 2].saturating_sub(1) * strides[axis] + taps[axis])
            .saturating_sub(pads[axis] + pads[spatial + axis])
    };
    let shape = match call.optional(2) {
        Some(_) => call.sizes(2)?,
        None => old[..2].iter().copied().chain((0..spatial).map(side)).collect(),
    };
    let zeros = x.like(call.filled(&shape, 0.0));
    let places = indices(call.input(1)?.indices()?, count(&shape))?.reshape(&[1, x.count(), 1]);
    scattered(
        &call.with_inputs([Some(zeros)]),
        [1, count(&shape), 1],
        &x.reshape(&[1, x.count(), 1])?,
        places,
    )
}

pub fn one_hot<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (picks, values, builder) =
        (cast(call.input(0)?, Element::I64)?.indices()?, call.input(2)?, call.builder);
    let depth = call.with_inputs([None, Some(cast(call.input(1)?, Element::I64)?)]).integer(1)?;
    let (depth, axis, mut shape) = (size(depth)?, call.axis(-1, picks.rank() + 1)?, picks.shape());
    shape.insert(axis, depth);
    let is_on = builder.map_to(&[picks.expand(axis)], &shape, |it| {
        forwards(it[0], depth).is(Compare::Equal, builder.position(axis))
    });
    let [off, on] = [0, 1].map(|index| values.like(values.tensor().reshape(&[2]).pick(0, index)));
    map([&NodeValue::new(is_on, Element::Bool), &on, &off], values.element, |[is_on, on, off]| {
        let [on, off] = aligned([on, off]);
        is_on.select(on, off)
    })
}

/// `x` with the first `lengths` steps of each item in reverse. `time` and `item` are its dimensions.
pub fn reversed<'b>(x: Tensor<'b>, lengths: Tensor<'b>, [time, item]: [usize; 2]) -> Tensor<'b> {
    let (builder, shape) = (x.builder(), x.shape());
    builder.generate(&[lengths.along([item])], &shape, |length| {
        let (step, length) = (builder.position(time), length[0].min(shape[time] as i64));
        let source = step.is(Compare::Less, length).select(length - 1 - step, step);
        x.at(&(0..shape.len())
            .map(|it| if it == time { source } else { builder.position(it) })
            .collect::<Vec<_>>())
    })
}

pub fn reverse_sequence<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, lengths) = (call.input(0)?, call.input(1)?.indices()?);
    let [time, item] = [("time_axis", 0), ("batch_axis", 1)]
        .map(|(name, default)| axis(call.int(name).unwrap_or(default), x.rank()));
    let axes = [time?, item?];
    x.moved(|it| Ok(reversed(it, lengths, axes)))
}
