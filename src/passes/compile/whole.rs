//! Makes one launch of a function that needs IREE for nothing but its arguments and results.
//!
//! The globals that it alone uses are its state. They become one, which the launch updates in place.

use std::collections::{HashMap, HashSet};

use coralnpu_graph::{Source, State};
use coralnpu_mlir::{Attribute, Diagnostic, Operation, OperationBuilder, Value};

use super::runs::erase_with_aliases;
use super::{Compiler, Outcome};
use crate::dialect::Launch;
use crate::read::byte_size;
use crate::read::model::is_passive;
use crate::read::site::{EXPORT, IMPORT, is_alias, program};

const LOAD: &str = "util.global.load";
const STORE: &str = "util.global.store";

/// What hands a tensor to the caller, or to a later call.
const SINKS: [&str; 5] = [EXPORT, "hal.tensor.barrier", STORE, "util.return", "func.return"];

/// The operations of a function, by their parts.
struct Parts<'m> {
    steps: Vec<Operation<'m>>,
    /// In order, so that the terminator is last. The stores of `states` are not among them.
    sinks: Vec<Operation<'m>>,
    states: Vec<Variable<'m>>,
}

struct Variable<'m> {
    global: Operation<'m>,
    loads: Vec<Operation<'m>>,
    store: Operation<'m>,
    initial: Vec<u8>,
}

fn global_of(op: Operation<'_>) -> Option<String> {
    op.attribute("global")?.as_flat_symbol()
}

/// A result keeps its dynamic type when the batch is fixed.
fn forgets_shape(op: Operation<'_>) -> bool {
    op.name() == "flow.tensor.reshape"
        && byte_size(op.operands()[0].ty()).is_some()
        && byte_size(op.result().ty()).is_none()
}

/// IREE hands back the buffer of an argument that is returned. In firmware the room of one that layers read goes to
/// other tensors, so it has to be a result of the launch.
fn export_returned_arguments(function: Operation<'_>) {
    let Some(end) = function.child("util.return") else { return };
    for (position, buffer) in end.operands().into_iter().enumerate() {
        let import = buffer.users().into_iter().find(|user| user.name() == IMPORT);
        let is_plain =
            |import: &Operation| import.block() == end.block() && byte_size(import.result().ty()).is_some();
        let Some(import) = import.filter(is_plain) else { continue };
        let export = OperationBuilder::new(EXPORT, end.location())
            .operands(&[import.result()])
            .optional_attribute("source_encoding", import.attribute("target_encoding"))
            .results(&[buffer.ty()]);
        end.set_operand(position, export.insert_before(end).result());
    }
}

impl<'m> Compiler<'_, 'm, '_> {
    /// Whether `function` is now one launch.
    pub(super) fn whole(&mut self, function: Operation<'m>) -> Result<bool, Diagnostic<'m>> {
        if self.options.export.is_some() {
            export_returned_arguments(function);
        }
        let Some(Parts { steps, sinks, states }) = self.parts(function) else { return Ok(false) };
        let is_result = |value: &Value<'m>| {
            value.ty().is_tensor() && value.producer().is_none_or(|op| !sinks.contains(&op))
        };
        let operands =
            sinks.iter().flat_map(|&sink| sink.operands().into_iter().enumerate().map(move |it| (sink, it)));
        let results: Vec<_> = operands.filter(|(_, (_, value))| is_result(value)).collect();

        let mut reader = self.sources.reader();
        let mut read = || {
            let current = |state: &Variable<'m>| {
                let tensor = reader.define(state.loads[0].result(), Source::State)?;
                state.loads.iter().for_each(|load| reader.bind(load.result(), tensor));
                Some(tensor)
            };
            let current: Vec<_> = states.iter().map(current).collect::<Option<_>>()?;
            steps.iter().try_for_each(|&op| reader.step(op))?;
            let next =
                reader.tensors(&states.iter().map(|state| state.store.operands()[0]).collect::<Vec<_>>())?;
            reader.model.states =
                current.into_iter().zip(next).map(|(current, next)| State { current, next }).collect();
            reader.model.outputs =
                reader.outputs(&results.iter().map(|(_, (_, value))| *value).collect::<Vec<_>>())?;
            Some(())
        };
        let is_read = read().is_some();
        let (model, mut inputs, layers) = (reader.model, reader.inputs, reader.layers);
        let has_work = !layers.is_empty()
            || self.options.export.is_some() && function.is_public() && !results.is_empty();
        if !is_read || !has_work {
            return Ok(false);
        }
        let Outcome::Compiled { image, records } = self.compile(&model, &layers)? else { return Ok(false) };

        let terminator = sinks[sinks.len() - 1];
        sinks[..sinks.len() - 1].iter().for_each(|sink| sink.move_before(terminator));
        let anchor = sinks[0];
        let mut outputs: Vec<_> = results.iter().map(|(_, (_, value))| value.ty()).collect();
        let mut tied_inputs = vec![None; outputs.len()];
        let state = (!states.is_empty()).then(|| self.join_globals(&states, &model.state_offsets(), anchor));
        if let Some(load) = state {
            tied_inputs.push(Some(inputs.len()));
            inputs.push(load.result());
            outputs.push(load.result().ty());
        }
        let launch = Launch {
            image: &image,
            inputs: &inputs,
            outputs: &outputs,
            sizes: &[],
            tied_inputs: &tied_inputs,
            records: &records,
        };
        let tensors = launch.insert_before(self.module, anchor);
        results
            .iter()
            .zip(&tensors)
            .for_each(|(&(sink, (position, _)), &tensor)| sink.set_operand(position, tensor));
        if let Some(load) = state {
            OperationBuilder::new(STORE, load.location())
                .operands(&tensors[results.len()..])
                .optional_attribute("global", load.attribute("global"))
                .insert_before(anchor);
        }

        let stores = states.iter().map(|state| state.store);
        let rest = states.iter().flat_map(|state| state.loads.iter().copied().chain([state.global]));
        stores.chain(steps.into_iter().rev()).chain(rest).for_each(|op| erase_with_aliases(self.module, op));
        Ok(true)
    }

    fn parts(&mut self, function: Operation<'m>) -> Option<Parts<'m>> {
        let [block] = function.blocks()[..] else { return None };
        let (mut steps, mut sinks) = (Vec::new(), Vec::new());
        let (mut stored, mut sunk) = (HashSet::new(), HashSet::new());
        for op in block.operations() {
            let follows_sink =
                op.walk().into_iter().flat_map(Operation::operands).any(|value| sunk.contains(&value));
            // The sinks go to the end, and no access to a global may pass a store of it.
            if global_of(op).is_some_and(|global| stored.contains(&global)) {
                return None;
            }
            stored.extend(global_of(op).filter(|_| op.name() == STORE));
            match op.name() {
                name if SINKS.contains(&name) || follows_sink && is_alias(op) || forgets_shape(op) => {
                    sunk.extend(op.results());
                    sinks.push(op);
                }
                _ if follows_sink => return None,
                name if name == IMPORT || is_passive(op) => {}
                _ => steps.push(Some(op).filter(|&op| self.sources.is_step(op))?),
            }
        }
        sinks.last().filter(|op| op.name().ends_with(".return"))?;

        let mut accesses: HashMap<String, Vec<Operation<'m>>> = HashMap::new();
        if !stored.is_empty() {
            program(self.module).into_iter().filter_map(|op| Some((global_of(op)?, op))).for_each(
                |(global, op)| {
                    accesses.entry(global).or_default().push(op);
                },
            );
        }
        let mut variable = |store: Operation<'m>| {
            let name = global_of(store)
                .filter(|_| store.operands()[0].producer().is_none_or(|op| !sinks.contains(&op)))?;
            let global = *self.sources.symbols.get(&name).filter(|global| !global.is_public())?;
            let loads: Vec<_> = accesses[&name].iter().copied().filter(|&op| op != store).collect();
            let is_own =
                !loads.is_empty() && loads.iter().all(|op| op.name() == LOAD && op.block() == Some(block));
            let ty = Some(store.operands()[0].ty()).filter(|ty| is_own && ty.is_tensor())?;
            let initial =
                self.initial_bytes(global.attribute("initial_value"), byte_size(ty).filter(|&it| it > 0)?)?;
            Some(Variable { global, loads, store, initial })
        };
        let states: Vec<_> =
            sinks.iter().copied().filter(|op| op.name() == STORE).filter_map(&mut variable).collect();
        sinks.retain(|&op| states.iter().all(|state| state.store != op));
        Some(Parts { steps, sinks, states })
    }

    /// A global with no initial value starts as zeros.
    fn initial_bytes(&mut self, value: Option<Attribute<'m>>, bytes: u32) -> Option<Vec<u8>> {
        let Some(value) = value else { return Some(vec![0; bytes as usize]) };
        match self.sources.contents(value)? {
            Source::Constant(contents) => Some(contents.to_vec()),
            Source::Splat(splat) => Some(splat.expand(bytes as usize)),
            _ => None,
        }
    }

    /// Makes one global that holds all the `states` at their `offsets`, and loads it before `anchor`.
    fn join_globals(
        &self,
        states: &[Variable<'m>],
        offsets: &[usize],
        anchor: Operation<'m>,
    ) -> Operation<'m> {
        let mut bytes = vec![0; offsets[states.len()]];
        for (state, &offset) in states.iter().zip(offsets) {
            bytes[offset..][..state.initial.len()].copy_from_slice(&state.initial);
        }
        let (context, first) = (self.module.context(), states[0].global);
        let name = format!("__coralnpu_{}", first.symbol_name().unwrap_or_default());
        let ty = context.integer_type(8).tensor_of(&[bytes.len()]);
        OperationBuilder::new("util.global", first.location())
            .attribute("sym_name", context.string(&name))
            .attribute("sym_visibility", context.string("private"))
            .attribute("type", ty.to_attribute())
            .attribute("is_mutable", context.unit())
            .attribute("initial_value", context.bytes(&bytes))
            .insert_before(first);
        let load =
            OperationBuilder::new(LOAD, first.location()).attribute("global", context.symbol(&name, None));
        load.results(&[ty]).insert_before(anchor)
    }
}
