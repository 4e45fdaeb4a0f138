//! The operators that call other subgraphs.

use coralnpu_layers::{Fault, Result, Scalar, Tensor};

use crate::Element;
use crate::import::{Call, Slot, widened};

/// A counted loop is unrolled up to this many operators, so that its counter is known in each turn.
const MAX_UNROLLED: usize = 4096;

/// The two subgraphs that the options name.
fn subgraphs(call: &Call) -> [usize; 2] {
    call.options.numbers.map(|number| number.try_into().unwrap_or(usize::MAX))
}

pub fn call_once<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    call.context.initialize(subgraphs(call)[0]).map(|()| Vec::new())
}

/// `slot` as a tensor whose type does not depend on its values, for result `position`.
fn firm<'b>(call: &Call<'b>, position: usize, slot: Slot<'b>) -> Result<Tensor<'b>> {
    match (slot, call.results().nth(position)) {
        (Slot::Tensor(value), Some(result)) if result.is(Element::I64) => Ok(widened(value)),
        (Slot::Tensor(value), Some(_)) => Ok(value),
        _ => Err(Fault::unsupported("it has more results than the file says, or chooses between variables")),
    }
}

fn truth<'b>(results: &[Slot<'b>]) -> Result<Tensor<'b>> {
    match *results {
        [Slot::Tensor(value)] if value.element() == Scalar::I1 && value.count() == 1 => Ok(value),
        _ => Err(Fault::invalid("its condition is not one truth value")),
    }
}

pub fn branch<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let arguments: Vec<_> = (1..call.operator.inputs.len()).map(|it| call.slot(it)).collect::<Result<_>>()?;
    call.builder.branch(truth(&[call.slot(0)?])?, |holds| {
        let results = call.context.call(subgraphs(call)[usize::from(!holds)], &arguments)?;
        results.into_iter().enumerate().map(|(position, slot)| firm(call, position, slot)).collect()
    })
}

pub fn repeat<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let first: Vec<_> = (0..call.operator.inputs.len()).map(|it| call.slot(it)).collect::<Result<_>>()?;
    let checkpoint = call.builder.checkpoint();
    if let Some(last) = unrolled(call, first.clone())? {
        return Ok(last);
    }
    call.builder.rewind(checkpoint);
    rolled(call, &first)
}

/// The results of a loop whose condition is known in each of its few turns.
fn unrolled<'b>(call: &Call<'b>, mut slots: Vec<Slot<'b>>) -> Result<Option<Vec<Slot<'b>>>> {
    let (context, [condition, body]) = (call.context, subgraphs(call));
    let operators = context.model.subgraphs.get(body).map_or(0, |graph| graph.operators.len());
    for _ in 0..=MAX_UNROLLED / operators.max(1) {
        match truth(&context.call(condition, &slots)?)?.as_uniform().and_then(|it| it.as_integer()) {
            Some(0) => return Ok(Some(slots)),
            Some(_) => slots = context.call(body, &slots)?,
            None => break,
        }
    }
    Ok(None)
}

/// What the body passes on unchanged, such as weights and the handles of variables, stays outside the loop.
fn rolled<'b>(call: &Call<'b>, first: &[Slot<'b>]) -> Result<Vec<Slot<'b>>> {
    let (context, [condition, body]) = (call.context, subgraphs(call));
    let graph = context
        .model
        .subgraphs
        .get(body)
        .filter(|it| [it.inputs.len(), it.outputs.len()] == [first.len(); 2]);
    let graph = graph.ok_or_else(|| Fault::invalid("its body does not give back what it takes"))?;
    let changing: Vec<_> = (0..first.len()).filter(|&it| graph.inputs[it] != graph.outputs[it]).collect();
    let carried =
        |slots: &[Slot<'b>]| changing.iter().map(|&it| firm(call, it, slots[it])).collect::<Result<Vec<_>>>();
    let all = |carried: &[Tensor<'b>]| {
        let mut slots = first.to_vec();
        changing.iter().zip(carried).for_each(|(&position, &value)| slots[position] = Slot::Tensor(value));
        slots
    };
    let last = call.builder.repeat_while(
        &carried(first)?,
        |values| truth(&context.call(condition, &all(values))?),
        |values| carried(&context.call(body, &all(values))?),
    )?;
    Ok(all(&last))
}
