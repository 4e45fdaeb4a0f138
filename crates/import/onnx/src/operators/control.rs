//! Branches and loops. One whose course is known is unrolled.

use std::cell::RefCell;

use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, Value};

use super::slice::joined;
use crate::element::Element;
use crate::import::{Call, NodeValue, Slot, axis};

/// A loop of more nodes than this in all stays a loop, unless it collects results.
const MAX_UNROLLED: usize = 4096;

fn truth(condition: &NodeValue) -> Option<bool> {
    condition.tensor().as_uniform().and_then(Value::as_integer).map(|it| it != 0)
}

fn operands(slots: Vec<Slot>) -> Result<Vec<NodeValue>> {
    slots.into_iter().map(Slot::operand).collect()
}

fn typed<'b>(tensors: &[Tensor<'b>], like: &[NodeValue<'b>]) -> Vec<Slot<'b>> {
    tensors.iter().zip(like).map(|(&tensor, like)| like.like(tensor).into()).collect()
}

fn given<'b>(call: &Call<'b>, first: usize) -> Result<Vec<Slot<'b>>> {
    call.slots
        .iter()
        .skip(first)
        .cloned()
        .collect::<Option<_>>()
        .ok_or_else(|| Fault::invalid("it lacks an input"))
}

/// What the turns of a loop gave, along a new dimension.
pub fn stacked<'b>(parts: &[NodeValue<'b>], at: i64) -> Result<NodeValue<'b>> {
    let first =
        parts.first().ok_or_else(|| Fault::unsupported("it collects nothing, so its result has no shape"))?;
    let at = axis(at, first.rank() + 1)?;
    let parts: Vec<_> = parts.iter().map(|it| it.moved(|it| Ok(it.expand(at)))).collect::<Result<_>>()?;
    joined(&parts.iter().collect::<Vec<_>>(), at as i64)
}

pub fn branch<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let run = |holds| call.run(call.body(if holds { "then_branch" } else { "else_branch" })?, Vec::new());
    if let Some(holds) = truth(call.input(0)?) {
        return run(holds);
    }
    let like = RefCell::default();
    let results = call.builder.branch(call.input(0)?.tensor(), |holds| {
        like.replace(operands(run(holds)?)?);
        Ok(like.borrow().iter().map(NodeValue::wide).collect())
    })?;
    Ok(typed(&results, &like.take()))
}

/// A `Loop` that stays one. It carries its turn, its condition and the model's values.
fn at_run_time<'b>(call: &Call<'b>, condition: NodeValue<'b>) -> Result<Vec<Slot<'b>>> {
    let (builder, body) = (call.builder, call.body("body")?);
    let limit =
        call.optional(0).map_or(Ok(builder.words([i32::MAX.into()])), NodeValue::indices)?.reshape(&[]);
    let turn = NodeValue::new(builder.zeros(&[], Dtype::I32), Element::I64);
    let like = [vec![turn.clone(), condition], operands(given(call, 2)?)?].concat();
    let first: Vec<_> = [turn.tensor()].into_iter().chain(like[1..].iter().map(NodeValue::wide)).collect();
    let goes_on = |it: &[Tensor<'b>]| {
        Ok(builder.map([it[0], limit, it[1]], |[turn, limit, holds]| turn.is(Compare::Less, limit) & holds))
    };
    let last = builder.repeat_while(&first, goes_on, |carried| {
        let mut next: Vec<_> =
            operands(call.run(body, typed(carried, &like))?)?.iter().map(NodeValue::wide).collect();
        next[0] = if call.optional(1).is_some() { next[0].reshape(&[]) } else { carried[1] };
        Ok([vec![carried[0].map(|it| it + 1)], next].concat())
    })?;
    Ok(typed(&last[2..], &like[2..]))
}

/// What a turn of an unrolled loop hands on. Now and then it is stored, or IREE would make one dispatch of all turns.
fn between_turns(results: Vec<Slot>, turn: usize) -> Vec<Slot> {
    const MOST_FUSED: usize = 8;
    let stored = |slot| match slot {
        Slot::Tensor(it) if (turn + 1).is_multiple_of(MOST_FUSED) => it.moved_as_kept(Tensor::stored).into(),
        other => other,
    };
    results.into_iter().map(stored).collect()
}

pub fn repeat<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let (body, mut carried) = (call.body("body")?, given(call, 2)?);
    let always = NodeValue::new(call.builder.integers(&[], Dtype::I1, &[1]), Element::Bool);
    let first = call.optional(1).unwrap_or(&always).reshape(&[])?;
    let mut collected =
        vec![Vec::new(); body.output.len().checked_sub(1 + carried.len()).ok_or(Fault::Shapes)?];
    let can_stay = collected.is_empty() && carried.iter().all(|it| matches!(it, Slot::Tensor(_)));
    let limit = match call.optional(0).map_or(Ok(i64::MAX), |_| call.integer(0)) {
        Ok(limit) if !can_stay || (limit.max(0) as usize).saturating_mul(body.node.len()) <= MAX_UNROLLED => {
            limit
        }
        Err(fault) if !can_stay => return Err(fault),
        _ => return at_run_time(call, first),
    };
    let mut condition = first.clone();
    for turn in 0..limit {
        match truth(&condition) {
            Some(true) => {}
            Some(false) => break,
            None if can_stay => return at_run_time(call, first),
            None => return Err(Fault::unsupported("it collects results for as long as its data say")),
        }
        let arguments = [vec![call.vector(&[turn]).reshape(&[])?.into(), condition.into()], carried].concat();
        carried = between_turns(call.run(body, arguments)?, turn as usize);
        let parts = operands(carried.split_off(carried.len() - collected.len()))?;
        collected.iter_mut().zip(parts).for_each(|(all, part)| all.push(part));
        condition = carried.remove(0).operand()?;
        if call.optional(1).is_none() {
            condition = always.clone();
        }
    }
    carried.into_iter().map(Ok).chain(collected.iter().map(|it| stacked(it, 0).map(Slot::from))).collect()
}

pub fn scan<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    if call.opset < 9 {
        return Err(Fault::unsupported("it is of operator set 8"));
    }
    let (body, mut carried) = (call.body("body")?, given(call, 0)?);
    let scanned = operands(
        carried.split_off(carried.len().checked_sub(call.positive("num_scan_inputs")?).ok_or(Fault::Shapes)?),
    )?;
    let entry = |name, index: usize| call.ints(name).and_then(|it| it.get(index).copied()).unwrap_or(0);
    let along = |(index, it): (usize, &NodeValue)| axis(entry("scan_input_axes", index), it.rank());
    let axes: Vec<_> = scanned.iter().enumerate().map(along).collect::<Result<_>>()?;
    let (steps, mut collected) = (
        scanned[0].shape()[axes[0]],
        vec![Vec::new(); body.output.len().checked_sub(carried.len()).ok_or(Fault::Shapes)?],
    );
    for step in 0..steps {
        for (index, input) in scanned.iter().enumerate() {
            let at = if entry("scan_input_directions", index) == 0 { step } else { steps - 1 - step };
            carried.push(input.moved(|it| Ok(it.pick(axes[index], at)))?.into());
        }
        carried = between_turns(call.run(body, carried)?, step);
        let parts = operands(carried.split_off(carried.len() - collected.len()))?;
        collected.iter_mut().zip(parts).for_each(|(all, part)| all.push(part));
    }
    let result = |(index, mut parts): (usize, Vec<NodeValue<'b>>)| {
        if entry("scan_output_directions", index) != 0 {
            parts.reverse();
        }
        stacked(&parts, entry("scan_output_axes", index)).map(Slot::from)
    };
    carried.into_iter().map(Ok).chain(collected.into_iter().enumerate().map(result)).collect()
}
