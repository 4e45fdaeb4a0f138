//! Operators that read or write at indices that are data.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, gather};

use super::axis;
use crate::import::{Call, Kind};

pub fn gather<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, indices, [along, batch]) = (call.value(0)?, call.indices(1)?, call.options.numbers);
    let batch = if batch < 0 { axis(batch, indices.rank())? } else { batch as usize };
    gather::along(x, indices, axis(along, x.rank())?, batch)
}

pub fn gather_blocks<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    gather::blocks(call.value(0)?, call.indices(1)?)
}

/// A quantised table stays so, and only the rows that are taken become floats.
pub fn embedding<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, table, indices) = (call.builder, call.input(1)?, call.indices(0)?);
    let rows = gather::along(table.value, indices, 0, 0)?;
    let parameters = table.tensor.quantization.as_ref().filter(|_| !rows.is_float());
    let Some(parameters) = parameters.filter(|_| call.result().is_ok_and(|it| it.scalar() == Ok(Dtype::F32)))
    else {
        return Ok(rows);
    };
    if parameters.axis != 0 || parameters.zero_points.iter().any(|&it| it != 0) || table.tensor.offset() != 0
    {
        return gather::along(table.real_weights()?, indices, 0, 0);
    }
    let scales = builder.floats(&[parameters.scales.len()], &parameters.scales);
    let scales = if scales.count() > 1 { gather::along(scales, indices, 0, 0)? } else { scales.reshape(&[]) };
    let scales = (scales.rank()..rows.rank()).fold(scales, Tensor::expand);
    Ok(builder.map([rows, scales], |[stored, scale]| stored.to(Dtype::F32) * scale))
}

pub fn one_hot<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, indices, values) = (call.builder, call.indices(0)?, call.alike(2..4)?);
    let axis = axis(call.options.numbers[0], indices.rank() + 1)?;
    let mut shape = indices.shape();
    shape.insert(axis, call.integer(1, "depth")?.try_into().map_err(|_| Fault::Shapes)?);
    let inputs = [indices.expand(axis), values[0].value.reshape(&[]), values[1].value.reshape(&[])];
    Ok(builder
        .map_to(&inputs, &shape, |it| it[0].is(Compare::Equal, builder.position(axis)).select(it[1], it[2])))
}

pub fn scatter<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let updates = call.input(1)?;
    let (tensor, scalar) = (updates.tensor, updates.tensor.scalar()?);
    let numbers = if updates.kind()? == Kind::Float {
        updates.value
    } else {
        updates.value.map(|it| tensor.number(it))
    };
    Ok(gather::scatter_sums(numbers, call.indices(0)?, &call.sizes(2, "shape")?)?
        .map(|it| tensor.holding(it, scalar)))
}

/// Of several values for one place, the last stays.
pub fn sparse_to_dense<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (indices, shape, values) = (call.indices(0)?, call.sizes(1, "shape")?, call.alike(2..4)?);
    let points = if indices.rank() < 2 { indices.reshape(&[indices.count(), 1]) } else { indices };
    let [number, _] = points.dimensions()?;
    let choices = [values[1].value.reshape(&[1]), values[0].value.broadcast_to(&[number])];
    gather::along(call.builder.concatenate(&choices, 0), gather::last_point_at(points, &shape)?, 0, 0)
}
