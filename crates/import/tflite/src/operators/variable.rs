//! Resource variables, and the ring buffer of tflite-micro.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Run, Tensor};

use super::custom::Attributes;
use crate::Element;
use crate::import::{Call, Declared, Key, Slot, widened};

fn key(call: &Call) -> Result<Key> {
    match call.slot(0)? {
        Slot::Resource(name) => Ok(Key::Variable(name.clone())),
        _ => Err(Fault::invalid("its first input is not the handle of a variable")),
    }
}

/// What a variable holds until it is assigned.
fn zeros<'b>(call: &Call<'b>, tensor: Declared<'b>, shape: &[usize]) -> Result<Tensor<'b>> {
    Ok(call.builder.filled(shape, tensor.zero(call.builder)?))
}

pub fn read<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let result = call.result()?;
    call.context.load(&key(call)?, zeros(call, result, &result.held_shape())?)
}

pub fn assign<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (tensor, held) = (call.declared(1)?, call.held(1)?);
    let value = if tensor.is(Element::I64) { widened(held) } else { held };
    call.context.store(&key(call)?, zeros(call, tensor, &value.shape())?, value).map(|()| Vec::new())
}

/// The last few inputs along the second dimension. The rest of the model runs on every `cycles_max`th call.
pub fn circular_buffer<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (builder, context, result, x) = (call.builder, call.context, call.result()?, call.value(0)?);
    let ([_, 1, _, _], &[_, slots @ (1..), _, _]) = (x.dimensions()?, &result.shape[..]) else {
        return Err(Fault::Shapes);
    };
    let first = zeros(call, result, &result.shape)?;
    let kept = context.load(&call.own_state(0), first)?.slice_along(1, Run::new(1, slots - 1));
    let buffer = builder.concatenate(&[kept, x], 1);
    context.store(&call.own_state(0), first, buffer)?;
    // Without the option, tflite-micro goes by the sizes that the models of its time had.
    let given = Attributes::of(call).integer("cycles_max").ok().filter(|&cycles| cycles > 0);
    let cycles = given.unwrap_or(if [5, 13, 25].contains(&slots) { 1 } else { 2 });
    if cycles > 1 {
        let first = builder.integers(&[], Dtype::I32, &[cycles]);
        let left = context.load(&call.own_state(1), first)?;
        context.store(
            &call.own_state(1),
            first,
            left.map(|it| it.is(Compare::Greater, 1).select(it - 1, cycles)),
        )?;
        context.go_on_if(left.map(|it| it.is(Compare::Equal, 1)))?;
    }
    Ok(buffer)
}
