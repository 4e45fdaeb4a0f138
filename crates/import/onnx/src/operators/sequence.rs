//! Lists of tensors inside a model, whose lengths and positions are known.

use coralnpu_layers::{Fault, Result};

use super::control::stacked;
use super::slice::{even_lengths, joined, parts};
use crate::import::{Call, NodeValue, Slot, size};

const MAX_LENGTH: usize = 1 << 16;

fn list<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    if let Some(Some(Slot::Sequence(all))) = call.slots.first() {
        Ok(all.to_vec())
    } else {
        Err(Fault::Types)
    }
}

fn sequence(all: Vec<NodeValue>) -> Result<Vec<Slot>> {
    match all.len() {
        ..=MAX_LENGTH => Ok(vec![Slot::Sequence(all.into())]),
        _ => Err(Fault::unsupported(format!("its sequence has more than {MAX_LENGTH} tensors"))),
    }
}

/// The position that an input names, or else the last of `0..end`.
fn position(call: &Call, index: usize, [length, end]: [usize; 2]) -> Result<usize> {
    let given = call.optional(index).map_or(Ok(end as i64 - 1), |_| call.integer(index))?;
    let position =
        usize::try_from(if given < 0 { given + length as i64 } else { given }).ok().filter(|&it| it < end);
    position.ok_or_else(|| Fault::invalid(format!("it has the position {given} in a sequence of {length}")))
}

pub fn construct<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    sequence((0..call.slots.len()).map(|index| call.input(index).cloned()).collect::<Result<_>>()?)
}

pub fn at<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let all = list(call)?;
    Ok(vec![all[position(call, 1, [all.len(); 2])?].clone().into()])
}

pub fn length<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    Ok(vec![call.vector(&[list(call)?.len() as i64]).reshape(&[])?.into()])
}

pub fn insert<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let mut all = list(call)?;
    all.insert(position(call, 2, [all.len(), all.len() + 1])?, call.input(1)?.clone());
    sequence(all)
}

pub fn erase<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let mut all = list(call)?;
    all.remove(position(call, 1, [all.len(); 2])?);
    sequence(all)
}

pub fn split<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let even =
        |each: usize| even_lengths(x.shape()[axis], each, x.shape()[axis].div_ceil(each).min(MAX_LENGTH + 1));
    let lengths = match call.optional(1) {
        Some(lengths) if lengths.rank() > 0 => call.sizes(1)?,
        Some(_) => even(size(call.integer(1)?)?.max(1)),
        None => even(1),
    };
    let keeps_dimension = call.optional(1).is_some() || call.flag("keepdims", true);
    let shaped =
        |it: NodeValue<'b>| if keeps_dimension { Ok(it) } else { it.moved(|it| Ok(it.pick(axis, 0))) };
    sequence(parts(x, axis, &lengths)?.into_iter().map(shaped).collect::<Result<_>>()?)
}

pub fn concatenate<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let (all, axis) = (list(call)?, call.int("axis").unwrap_or(0));
    let whole = if call.flag("new_axis", false) || all.is_empty() {
        stacked(&all, axis)
    } else {
        joined(&Vec::from_iter(&all), axis)
    };
    Ok(vec![whole?.into()])
}
