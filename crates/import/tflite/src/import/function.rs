//! One function of the module: its arguments, the operators that it needs, and its results.

use std::cell::RefCell;

use coralnpu_layers::{Builder, Fault};

use super::graph::{Context, Pass};
use super::{Declared, Entry, ImportError, Key, Refusal, Refusals, Request, Slot, State, interface};
use crate::Model;

pub(super) fn write(
    builder: &Builder,
    model: &Model,
    request: &Request,
    entry: &Entry,
    shapes: &[Vec<usize>],
    state: &RefCell<State>,
) -> Result<String, ImportError> {
    let (subgraph, graph) = (entry.subgraph, &model.subgraphs[entry.subgraph]);
    let declared = |index: usize| Declared(&graph.tensors[index]);
    let at = |index: usize| {
        move |fault: Fault| ImportError::Port { name: declared(index).name.clone(), cause: fault.to_string() }
    };
    let context = Context::new(builder, model, state);

    let (mut arguments, mut slots) = (Vec::new(), Vec::new());
    for (&input, shape) in graph.inputs.iter().zip(shapes) {
        builder.start_layer(declared(input).short_name());
        let [argument, held] = declared(input).argument(builder, shape).map_err(at(input))?;
        builder.check().map_err(at(input))?;
        arguments.push((argument, declared(input).seen(false)));
        slots.push(Slot::Tensor(held));
    }
    let mut pass =
        Pass::new(&context, subgraph, &slots).map_err(at(graph.inputs.first().copied().unwrap_or(0)))?;
    let outputs = request.ending.as_ref().map_or(&graph.outputs, |it| &it.tensors);
    let operators = if request.ending.is_some() {
        graph.operators_for(outputs)
    } else {
        (0..graph.operators.len()).collect()
    };
    let mut refusals = Refusals::new(request.batch);
    for index in operators {
        if let Err(fault) = pass.run(index) {
            refusals.add(Refusal::new(model, subgraph, index, fault), (subgraph == 0).then_some(graph));
            pass.skip(index);
        }
    }
    if !refusals.is_empty() {
        return Err(refusals.into());
    }

    let result = |(position, &output): (usize, &usize)| {
        let (tensor, held) = (declared(output), pass.result(output));
        let released = held.and_then(|held| {
            let Slot::Tensor(mut held) = held else { return Err(tensor.no_type()) };
            builder.start_layer(tensor.short_name());
            if context.gate.get().is_some() {
                let (key, first) =
                    (Key::Result { subgraph, position }, tensor.zero(builder)?.to(held.element()));
                context.store(&key, builder.filled(&held.shape(), first), held)?;
                held = context.load(&key, held)?;
            }
            tensor.release(held)
        });
        Ok((builder.check().and(released).map_err(at(output))?, tensor.seen(true)))
    };
    let results: Vec<_> = outputs.iter().enumerate().map(result).collect::<Result<_, ImportError>>()?;
    context.store_assigned();
    let inputs: Vec<_> = graph.inputs.iter().copied().zip(shapes.iter().cloned()).collect();
    let outputs: Vec<_> = outputs.iter().copied().zip(results.iter().map(|(it, _)| it.shape())).collect();
    let reflection = interface::reflection(model, entry, [&inputs, &outputs], !state.borrow().is_empty());
    Ok(builder.function(entry.name, &arguments, &results, &reflection))
}
