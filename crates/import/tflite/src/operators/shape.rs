//! Operators that tell, change or join shapes.

use coralnpu_layers::fixed::tabulated;
use coralnpu_layers::{Dtype, Fault, Result, Tensor, broadcast, count};

use super::axis;
use crate::import::{Call, OperatorInput};

/// Of a `RANGE`.
const MAX_STEPS: f64 = (1 << 24) as f64;

/// The shape of an input of any type.
fn shape_of(call: &Call) -> Result<Vec<usize>> {
    Ok(call.held(0)?.shape().split_off(usize::from(call.declared(0)?.is_paired())))
}

pub fn shape<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    Ok(call.builder.words(shape_of(call)?.into_iter().map(|size| size as i64)))
}

pub fn rank<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    Ok(call.builder.integers(&[], Dtype::I32, &[shape_of(call)?.len() as i64]))
}

pub fn broadcast_args<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let inputs = [call.indices(0)?, call.indices(1)?];
    let [[first], [second]] = [inputs[0].dimensions()?, inputs[1].dimensions()?];
    if inputs.iter().all(|it| it.is_known()) {
        broadcast([call.sizes(0, "shape")?, call.sizes(1, "shape")?])?;
    }
    let one = call.builder.integer(Dtype::I32, 1);
    let padded = inputs.map(|it| it.pad(&[[first.max(second) - it.count(), 0]], one));
    Ok(call.builder.map(padded, |[a, b]| a.is(coralnpu_layers::Compare::Equal, 1).select(b, a)))
}

/// The shape is the second input, or else an option, or else the result's own.
pub fn reshape<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, result) = (call.value(0)?, call.result()?);
    let given = call.optional(1)?.filter(|it| it.value.rank() == 1 && it.value.is_known());
    let sizes = match (given, &call.options.list) {
        (Some(_), _) => call.integers(1, "shape")?,
        (None, Some(list)) if list != &[0] && !call.has(1) => list.iter().map(|&size| size.into()).collect(),
        _ => result
            .shape
            .iter()
            .enumerate()
            .map(|(axis, &size)| if result.dynamic == [axis] { -1 } else { size as i64 })
            .collect(),
    };
    let is_declared = given.is_none() && call.optional(1)?.is_some_and(|it| !it.value.is_known());
    if is_declared
        && (result.dynamic.len() > 1 || result.dynamic.is_empty() && result.elements() != x.count())
    {
        return Err(super::slice::unknown_size());
    }
    let others: Vec<_> =
        sizes.iter().filter(|&&size| size != -1).map(|&size| size.unsigned_abs() as usize).collect();
    if sizes.iter().any(|&size| size < -1) || sizes.len() > others.len() + 1 {
        return Err(Fault::invalid(format!("it has the shape {:?}", &sizes[..sizes.len().min(8)])));
    }
    let rest = x.count().checked_div(count(&others)).unwrap_or(0);
    Ok(x.reshape(&sizes.iter().map(|&size| size.try_into().unwrap_or(rest)).collect::<Vec<_>>()))
}

pub fn squeeze<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let x = call.value(0)?;
    let axes: Vec<_> =
        call.options.list.iter().flatten().map(|&it| axis(it, x.rank())).collect::<Result<_>>()?;
    let kept = x
        .shape()
        .into_iter()
        .enumerate()
        .filter(|&(axis, size)| if axes.is_empty() { size != 1 } else { !axes.contains(&axis) });
    Ok(x.reshape(&kept.map(|(_, size)| size).collect::<Vec<_>>()))
}

pub fn expand<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let x = call.value(0)?;
    Ok(x.expand(axis(call.integer(1, "axis")?, x.rank() + 1)?))
}

pub fn transpose<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let x = call.value(0)?;
    let axes = call.integers(1, "order of axes")?.into_iter().map(|it| axis(it, x.rank()));
    Ok(x.transpose(&axes.collect::<Result<Vec<_>>>()?))
}

/// The inputs. Older models have 8-bit parts with scales of their own, which TFLite requantises in float32.
fn parts<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let result = call.result()?;
    let part = |OperatorInput { tensor, value }| {
        if !(result.is_quantized() && tensor.is_quantized()) || tensor.affine()? == result.affine()? {
            return Ok(value);
        }
        if value.element() != Dtype::I8 {
            return Err(Fault::invalid("its inputs and its result are quantised differently"));
        }
        let (x, y) = (tensor.affine()?, result.affine()?);
        let factor = x.scale * y.scale.recip();
        let bias = (x.zero_point + tensor.offset()) as f32 * factor;
        Ok(tabulated(value, |it| y.store_rounded(tensor.number(it).to(Dtype::F32) * factor - bias)))
    };
    call.all()?.into_iter().map(part).collect()
}

pub fn concatenate<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    call.refuse_activation()?;
    let mut parts = parts(call)?;
    if parts[0].rank() == 0 {
        parts = parts.into_iter().map(|part| part.expand(0)).collect();
    }
    Ok(call.builder.concatenate(&parts, axis(call.options.numbers[0], parts[0].rank())?))
}

pub fn pack<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let parts: Vec<_> = call.all()?.into_iter().map(|it| it.value).collect();
    Ok(call.builder.stack(&parts, axis(call.options.numbers[1], parts[0].rank() + 1)?))
}

/// Stored zeros, whatever the zero point, as in TFLite.
pub fn zeros_like<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let OperatorInput { tensor, value } = call.input(0)?;
    Ok(call.builder.filled(&value.shape(), call.builder.integer(value.element(), -tensor.offset())))
}

pub fn range<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, bounds) = (call.builder, call.alike(0..3)?);
    let known = |it: &OperatorInput| {
        let number = it.value.floats().map(|it| it.into_iter().map(f64::from).collect());
        let numbers: Option<Vec<_>> =
            number.or_else(|| Some(it.value.integers()?.into_iter().map(|it| it as f64).collect()));
        numbers
            .filter(|it| it.len() == 1)
            .map(|it| it[0])
            .ok_or_else(|| Fault::unsupported("its length is not known before the model runs"))
    };
    let (start, limit, step) = (known(&bounds[0])?, known(&bounds[1])?, known(&bounds[2])?);
    let steps = if bounds[0].value.is_float() {
        ((limit - start) as f32 / step as f32).into()
    } else {
        (limit - start) / step
    };
    if !(0.0..=MAX_STEPS).contains(&steps) {
        return Err(Fault::invalid(format!("it goes from {start} to {limit} in steps of {step}")));
    }
    let inputs = [0, 2].map(|index| bounds[index].value.reshape(&[]));
    Ok(builder.map_to(&inputs, &[steps.ceil() as usize], |it| {
        it[0] + builder.position(0).to(it[0].element()) * it[1]
    }))
}
