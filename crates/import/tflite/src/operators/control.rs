//! The operators that call other subgraphs.

use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor};

use crate::Element;
use crate::import::{Call, Slot, widened};

/// A counted loop is unrolled up to this many operators, which makes it one launch.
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
        [Slot::Tensor(value)] if value.element() == Dtype::I1 && value.count() == 1 => Ok(value),
        _ => Err(Fault::invalid("its condition is not one truth value")),
    }
}

fn arguments<'b>(call: &Call<'b>, first: usize) -> Result<Vec<Slot<'b>>> {
    (first..call.operator.inputs.len()).map(|it| call.slot(it)).collect()
}

/// The results of one of the subgraphs that the first input chooses from.
fn arm<'b>(call: &Call<'b>, subgraph: usize) -> Result<Vec<Tensor<'b>>> {
    let results = call.context.call(subgraph, &arguments(call, 1)?)?;
    results.into_iter().enumerate().map(|(position, slot)| firm(call, position, slot)).collect()
}

pub fn branch<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    call.context.branch(truth(&[call.slot(0)?])?, |holds| arm(call, subgraphs(call)[usize::from(!holds)]))
}

/// `STABLEHLO_CASE`. An index that is out of range means the last subgraph.
pub fn case<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    // Halving the range keeps the nesting shallow.
    fn among<'b>(call: &Call<'b>, index: Tensor<'b>, arms: &[i32], first: i64) -> Result<Vec<Tensor<'b>>> {
        let (low, high) = match arms {
            [] => return Err(Fault::invalid("it has no branch")),
            &[only] => return arm(call, only as usize),
            _ => arms.split_at(arms.len() / 2),
        };
        let middle = first + low.len() as i64;
        let is_low = index.map(|it| it.is(Compare::GreaterOrEqual, 0) & it.is(Compare::Less, middle));
        call.context.branch(is_low, |holds| match holds {
            true => among(call, index, low, first),
            false => among(call, index, high, middle),
        })
    }
    among(call, call.indices(0)?, call.options.list.as_deref().unwrap_or_default(), 0)
}

/// `STABLEHLO_COMPOSITE`, as the subgraph that spells it out.
pub fn composite<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    call.context.call(subgraphs(call)[0], &arguments(call, 0)?)
}

pub fn repeat<'b>(call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
    let first = arguments(call, 0)?;
    let (context, mark) = (call.context, call.context.mark());
    if let Some(last) = unrolled(call, first.clone(), MAX_UNROLLED)? {
        return Ok(last);
    }
    context.rewind(&mark);
    rolled(call, &first).or_else(|fault| {
        // Its shapes may depend on its counter, and then only the limit of the whole model holds.
        context.rewind(&mark);
        unrolled(call, first, usize::MAX)?.ok_or(fault)
    })
}

/// The results of a loop whose condition is known in each turn, and that has at most so many operators in all.
fn unrolled<'b>(call: &Call<'b>, mut slots: Vec<Slot<'b>>, most: usize) -> Result<Option<Vec<Slot<'b>>>> {
    let (context, [condition, body]) = (call.context, subgraphs(call));
    let operators = context.model.subgraphs.get(body).map_or(0, |graph| graph.operators.len());
    for _ in 0..=most / operators.max(1) {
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
    let last = call.context.repeat_while(
        &carried(first)?,
        |values| truth(&context.call(condition, &all(values))?),
        |values| carried(&context.call(body, &all(values))?),
    )?;
    Ok(all(&last))
}
