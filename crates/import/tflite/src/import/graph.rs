//! Runs through the operators of a subgraph, and of those that it calls.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};

use coralnpu_layers::{Builder, Dtype, Fault, Result, Tensor};

use super::held::narrowed;
use super::{Call, Declared, Key, Refusal, State, constant};
use crate::{Element, Model, operators};

const MAX_DEPTH: usize = 16;

/// How many operators may be lowered beyond one for each few bytes of the file. Subgraphs can be called many times.
const SPARE_OPERATORS: usize = 1 << 16;

/// What a tensor of the file stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot<'b> {
    Tensor(Tensor<'b>),
    /// The handle of a resource variable, by its container and its name.
    Resource(&'b [String; 2]),
    /// A tensor that is marked as a variable. It is read when an operator asks for it.
    Variable,
}

/// What all subgraphs of one function share.
pub struct Context<'b> {
    pub builder: &'b Builder,
    pub model: &'b Model<'b>,
    pub(super) state: &'b RefCell<State>,
    /// The state that this call has changed so far.
    pub(super) assigned: RefCell<BTreeMap<Key, Tensor<'b>>>,
    /// By subgraph and tensor.
    constants: RefCell<HashMap<(usize, usize), Tensor<'b>>>,
    pub(super) is_initializing: Cell<bool>,
    /// A truth value without which the rest of a call has no effect.
    pub(super) gate: Cell<Option<Tensor<'b>>>,
    /// How many calls of subgraphs are open.
    pub(super) depth: Cell<usize>,
    operators_left: Cell<usize>,
}

/// One run through a subgraph.
pub struct Pass<'b> {
    context: &'b Context<'b>,
    subgraph: usize,
    slots: HashMap<usize, Slot<'b>>,
    last: Option<Call<'b>>,
}

impl<'b> Context<'b> {
    pub(super) fn new(builder: &'b Builder, model: &'b Model<'b>, state: &'b RefCell<State>) -> Self {
        Self {
            builder,
            model,
            state,
            assigned: RefCell::default(),
            constants: RefCell::default(),
            is_initializing: Cell::default(),
            gate: Cell::default(),
            depth: Cell::default(),
            operators_left: (SPARE_OPERATORS + model.file_bytes / 4).into(),
        }
    }

    /// The results of a subgraph.
    pub fn call(&'b self, subgraph: usize, arguments: &[Slot<'b>]) -> Result<Vec<Slot<'b>>> {
        let graph = self.model.subgraphs.get(subgraph).filter(|graph| graph.inputs.len() == arguments.len());
        let graph = graph.ok_or_else(|| {
            Fault::invalid(format!("no subgraph {subgraph} takes its {} inputs", arguments.len()))
        })?;
        if self.depth.get() == MAX_DEPTH {
            return Err(Fault::unsupported(format!("subgraphs are nested more than {MAX_DEPTH} deep")));
        }
        self.spend(arguments.len() / 16 + graph.outputs.len() / 16 + 1)?;
        let mut pass = Pass::new(self, subgraph, arguments)?;
        self.depth.update(|depth| depth + 1);
        let outcome = (0..graph.operators.len()).try_for_each(|index| {
            pass.run(index).map_err(|fault| Refusal::new(self.model, subgraph, index, fault).into_fault())
        });
        self.depth.update(|depth| depth - 1);
        outcome?;
        graph.outputs.iter().map(|&output| pass.result(output)).collect()
    }

    fn spend(&self, operators: usize) -> Result<()> {
        let left = self.operators_left.get().checked_sub(operators);
        self.operators_left.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(|| {
            Fault::unsupported(format!("its subgraphs unfold past the limit of {SPARE_OPERATORS} operators"))
        })
    }

    /// The state that a tensor is, with zeros of `shape` for its first value.
    pub(super) fn variable(
        &self,
        subgraph: usize,
        index: usize,
        shape: &[usize],
    ) -> Result<(Key, Tensor<'b>)> {
        let zero = Declared(&self.model.subgraphs[subgraph].tensors[index]).zero(self.builder)?;
        Ok((Key::Tensor { subgraph, index }, self.builder.filled(shape, zero)))
    }
}

impl<'b> Pass<'b> {
    pub fn new(context: &'b Context<'b>, subgraph: usize, arguments: &[Slot<'b>]) -> Result<Self> {
        let graph = &context.model.subgraphs[subgraph];
        for (&input, argument) in graph.inputs.iter().zip(arguments) {
            let is_right = match *argument {
                Slot::Tensor(value) => holds(Declared(&graph.tensors[input]), value)?,
                _ => graph.tensors[input].element == Element::RESOURCE,
            };
            is_right.then_some(()).ok_or(Fault::Types)?;
        }
        Ok(Self {
            context,
            subgraph,
            slots: graph.inputs.iter().copied().zip(arguments.iter().copied()).collect(),
            last: None,
        })
    }

    /// Lowers one operator.
    pub fn run(&mut self, index: usize) -> Result<()> {
        let Context { builder, model, .. } = *self.context;
        let (graph, operator) =
            (&model.subgraphs[self.subgraph], &model.subgraphs[self.subgraph].operators[index]);
        self.context.spend(1)?;
        builder.start_layer(&graph.layer_title(index));
        let lowering = operators::find(operator)?;
        let inputs = operator.inputs.iter().map(|input| input.map(|it| self.slot(it)).transpose());
        let results = inputs.collect::<Result<_>>().and_then(|it| {
            let call = Call::new(self.context, self.subgraph, index, it);
            lowering.apply(call.after(self.last.replace(call.clone())))
        });
        // The first fault is the cause of any other.
        let results = builder.check().and(results)?;
        if results.len() != operator.outputs.len() {
            return Err(Fault::invalid(format!(
                "it has {} results, and needs {}",
                operator.outputs.len(),
                results.len()
            )));
        }
        for (&output, result) in operator.outputs.iter().zip(results) {
            let settled = match result {
                Slot::Tensor(value) => Slot::Tensor(settle(Declared(&graph.tensors[output]), value)?),
                other => other,
            };
            self.slots.insert(output, settled);
        }
        builder.check()
    }

    /// Stands in for the results of an operator that was refused, so that later ones can be tried.
    pub fn skip(&mut self, index: usize) {
        let (builder, graph) = (self.context.builder, &self.context.model.subgraphs[self.subgraph]);
        for &output in &graph.operators[index].outputs {
            let tensor = Declared(&graph.tensors[output]);
            let shape = tensor.held_shape();
            self.slots.insert(
                output,
                Slot::Tensor(builder.argument(&shape, tensor.scalar().unwrap_or(Dtype::F32))),
            );
        }
        _ = builder.check();
    }

    /// What a tensor stands for, with a variable read.
    pub fn result(&self, index: usize) -> Result<Slot<'b>> {
        match self.slot(index)? {
            Slot::Variable => {
                let shape = &self.context.model.subgraphs[self.subgraph].tensors[index].shape;
                let (key, initial) = self.context.variable(self.subgraph, index, shape)?;
                self.context.load(&key, initial).map(Slot::Tensor)
            }
            other => Ok(other),
        }
    }

    fn slot(&self, index: usize) -> Result<Slot<'b>> {
        let (context, place) = (self.context, (self.subgraph, index));
        let tensor = Declared(&context.model.subgraphs[self.subgraph].tensors[index]);
        let (name, cached) = (tensor.short_name(), context.constants.borrow().get(&place).copied());
        match self.slots.get(&index).copied().or(cached.map(Slot::Tensor)) {
            Some(slot) => Ok(slot),
            None if tensor.is_variable => Ok(Slot::Variable),
            None if tensor.is_constant() || tensor.elements() == 0 || tensor.sparsity.is_some() => {
                let value = constant::read(context.builder, tensor)?;
                context.constants.borrow_mut().insert(place, value);
                Ok(Slot::Tensor(value))
            }
            None if tensor.is_external => Err(Fault::invalid(format!(
                "the data of {name:?} is in another file, and must be in the model's own"
            ))),
            None => Err(Fault::invalid(format!(
                "{name:?} (tensor {index}) has no data, and no operator before it computes it"
            ))),
        }
    }
}

/// Holds a result to the type that the file declares.
///
/// Its shape is the computed one, as in LiteRT: the file has that of one batch and one turn of a loop, or of a model
/// that was since resized. Only where the two differ by dimensions of size 1 does the file decide, as in tflite-micro.
fn settle<'b>(declared: Declared<'b>, value: Tensor<'b>) -> Result<Tensor<'b>> {
    if !holds(declared, value)? {
        return Err(Fault::unsupported(format!(
            "it has no lowering from the types of its inputs to {}",
            declared.element
        )));
    }
    let (shape, long) = (declared.held_shape(), |shape: &[usize]| {
        Vec::from_iter(shape.iter().copied().filter(|&size| size != 1))
    });
    let is_respelled =
        !declared.shape.is_empty() && shape.len() != value.rank() && long(&shape) == long(&value.shape());
    Ok(narrowed(if is_respelled { value.reshape(&shape) } else { value }))
}

fn holds(declared: Declared, value: Tensor) -> Result<bool> {
    let has_parts = !declared.is_paired() || value.shape().first() == Some(&2);
    Ok(has_parts
        && (value.element() == declared.scalar()?
            || declared.is(Element::I64) && value.element() == Dtype::I32))
}
