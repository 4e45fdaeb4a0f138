//! Gives each tensor a buffer, and makes the copies that views, updates, loops and state need.
//!
//! A tensor never changes, but a buffer does: an update takes its target's buffer if nothing needs that any more, and
//! a carried tensor or a state has one buffer that each turn or call overwrites. Any other copy is made here, and
//! left for `forward` to remove.

use std::sync::Arc;

use coralnpu_graph::{Element, Model, Offset, Source, Splat, Step, TensorId};
use rustc_hash::FxHashMap as HashMap;

use crate::expr::{Access, Memory, Table};
use crate::flow::{BufferId, Flow, Item, Place, needed_until};
use crate::loops::{SINGLE, dense_strides};
use crate::nest::{Nest, Output};

/// A splat of up to this size is stored as a constant for what cannot make it up. A larger one is filled.
const MAX_STORED_SPLAT_BYTES: usize = 1024;

/// What a tensor holds.
#[derive(Clone, Debug)]
pub enum Contents {
    Stored(Memory),
    Splat(Splat),
    Undefined,
}

pub struct Storage<'a> {
    model: &'a Model,
    pub flow: Flow,
    /// The step that is being lowered.
    pub step: usize,
    /// The buffers in which no two nests write the same byte.
    pub written_once: Vec<BufferId>,
    /// `None` until its step.
    contents: Vec<Option<Contents>>,
    /// The last step that needs each tensor.
    last_uses: Vec<usize>,
    /// For a tensor in memory that steps may write: the buffer that it is, or is a slice of.
    owners: Vec<Option<BufferId>>,
    /// The last step that needs what each owner now holds.
    busy_until: HashMap<BufferId, usize>,
    constants: HashMap<Table, BufferId>,
    /// The buffers that each open repeat carries.
    carried: Vec<Vec<BufferId>>,
    /// The states and updated inputs that are yet to be stored.
    states: Vec<(BufferId, TensorId)>,
}

impl<'a> Storage<'a> {
    pub fn new(model: &'a Model) -> Self {
        let known = |source: &Source| match source {
            Source::Constant(bytes) => Some(Contents::Stored(Memory::Table(Table::new(bytes.clone())))),
            Source::Splat(splat) => Some(Contents::Splat(*splat)),
            Source::Undefined => Some(Contents::Undefined),
            Source::Input | Source::State | Source::Result => None,
        };
        let mut this = Self {
            model,
            flow: Flow::default(),
            step: 0,
            written_once: Vec::new(),
            contents: model.tensors.iter().map(|tensor| known(&tensor.source)).collect(),
            last_uses: last_uses(model),
            owners: vec![None; model.tensors.len()],
            busy_until: HashMap::default(),
            constants: HashMap::default(),
            carried: Vec::new(),
            states: Vec::new(),
        };
        for (binding, &input) in model.inputs.iter().enumerate() {
            let buffer = this.flow.buffer(this.bytes(input), Place::Binding(binding));
            let update = model.updates.iter().find(|update| update.current == input);
            this.define(input, Contents::Stored(Memory::Buffer(buffer)), update.map(|_| buffer));
            this.states.extend(update.map(|update| (buffer, update.next)));
        }
        if let [offsets @ .., bytes] = &model.state_offsets()[..]
            && !offsets.is_empty()
        {
            let all = this.flow.buffer(*bytes, Place::Binding(model.inputs.len()));
            for (state, &offset) in model.states.iter().zip(offsets) {
                let buffer = this.view(all, &Offset::fixed(offset as i64), state.current);
                this.hold(state.current, buffer);
                this.states.push((buffer, state.next));
            }
        }
        this
    }

    fn bytes(&self, tensor: TensorId) -> usize {
        self.model.tensors[tensor].bytes
    }

    fn contents(&self, tensor: TensorId) -> Contents {
        self.contents[tensor].clone().expect("a tensor is made before it is used")
    }

    fn is_in(&self, tensor: TensorId, buffer: BufferId) -> bool {
        matches!(self.contents[tensor], Some(Contents::Stored(Memory::Buffer(own))) if own == buffer)
    }

    fn define(&mut self, tensor: TensorId, contents: Contents, owner: Option<BufferId>) {
        (self.contents[tensor], self.owners[tensor]) = (Some(contents), owner);
        if let Some(until) = owner.map(|owner| self.busy_until.entry(owner).or_default()) {
            *until = self.last_uses[tensor].max(*until);
        }
    }

    /// Says that `tensor` is all of `buffer`.
    pub fn hold(&mut self, tensor: TensorId, buffer: BufferId) {
        self.define(tensor, Contents::Stored(Memory::Buffer(buffer)), Some(buffer));
    }

    pub fn buffer_like(&mut self, tensor: TensorId) -> BufferId {
        self.flow.buffer(self.bytes(tensor), Place::Free)
    }

    fn view(&mut self, parent: BufferId, offset: &Offset, like: TensorId) -> BufferId {
        self.flow.buffer(self.bytes(like), Place::Inside(parent, offset.clone()))
    }

    fn copy_of(&mut self, tensor: TensorId) -> BufferId {
        let buffer = self.buffer_like(tensor);
        self.copy(&self.contents(tensor), buffer);
        buffer
    }

    /// The tensor for a reader of `element`s. A splat of another width is no splat to it.
    pub fn seen_as(&mut self, tensor: TensorId, element: Element) -> Contents {
        match self.contents(tensor) {
            Contents::Splat(splat) if splat.element.bytes() != element.bytes() => {
                Contents::Stored(Memory::Buffer(self.in_memory(tensor)))
            }
            contents => contents,
        }
    }

    /// A buffer from which the tensor can be read.
    pub fn in_memory(&mut self, tensor: TensorId) -> BufferId {
        let bytes = self.bytes(tensor);
        match self.contents(tensor) {
            Contents::Stored(Memory::Buffer(buffer)) => buffer,
            Contents::Stored(Memory::Table(table)) => *(self.constants.entry(table))
                .or_insert_with_key(|table| self.flow.buffer(bytes, Place::Constant(table.shared()))),
            Contents::Splat(splat) if bytes <= MAX_STORED_SPLAT_BYTES => {
                self.flow.buffer(bytes, Place::Constant(splat.expand(bytes).into()))
            }
            _ => self.copy_of(tensor),
        }
    }

    /// A buffer that holds `tensor`, and that this step may change while it reads `also_read`.
    pub fn writable(&mut self, tensor: TensorId, also_read: &[TensorId]) -> BufferId {
        let is_spent = |owner: &BufferId| {
            self.is_in(tensor, *owner)
                && self.busy_until[owner] == self.step
                && also_read.iter().all(|&other| self.owners[other] != Some(*owner))
        };
        let Some(owner) = self.owners[tensor].filter(is_spent) else { return self.copy_of(tensor) };
        self.written_once.retain(|&buffer| buffer != owner);
        owner
    }

    /// Adds the nest that fills all of `buffer`.
    pub fn copy(&mut self, contents: &Contents, buffer: BufferId) {
        let bytes = self.flow.buffers[buffer].bytes;
        let element = match contents {
            _ if bytes == 0 => return,
            Contents::Undefined => return,
            Contents::Stored(_) => Element::I8,
            Contents::Splat(splat) => match splat.element.bytes() {
                1 => Element::I8,
                2 => Element::I16,
                8 if splat.bits != splat.bits.rotate_left(32) => {
                    let table = Table::new(splat.expand(bytes).into());
                    return self.copy(&Contents::Stored(Memory::Table(table)), buffer);
                }
                _ => Element::I32,
            },
        };
        let mut extents = SINGLE;
        extents[0] = bytes / element.bytes();
        let strides = dense_strides(&extents, element.bytes());
        self.flow.push(Nest::map(self.step, extents, Output { buffer, offset: 0, strides }, |exprs| {
            match contents {
                Contents::Stored(memory) => {
                    exprs.load(element, Access { memory: memory.clone(), offset: 0, strides })
                }
                Contents::Splat(splat) => exprs.constant(element, splat.bits as i64),
                Contents::Undefined => unreachable!("nothing is copied"),
            }
        }));
    }

    pub fn slice(&mut self, source: TensorId, offset: &Offset, result: TensorId) {
        let bytes = self.bytes(result);
        let keeps_elements = |splat: &Splat| {
            let mut all = offset.strides.iter().copied().chain([offset.start, bytes as i64]);
            all.all(|it| it % splat.element.bytes() as i64 == 0)
        };
        let contents = match self.contents(source) {
            whole if bytes == self.bytes(source) => whole,
            Contents::Undefined => Contents::Undefined,
            Contents::Splat(splat) if keeps_elements(&splat) => Contents::Splat(splat),
            Contents::Stored(Memory::Table(table)) if !offset.moves() => {
                let part: Arc<[u8]> = table.bytes()[offset.start as usize..][..bytes].into();
                Contents::Stored(Memory::Table(Table::new(part)))
            }
            _ => {
                let parent = self.in_memory(source);
                Contents::Stored(Memory::Buffer(self.view(parent, offset, result)))
            }
        };
        self.define(result, contents, self.owners[source]);
    }

    pub fn update(&mut self, target: TensorId, part: TensorId, offset: &Offset, result: TensorId) {
        let buffer = self.writable(target, &[part]);
        let (contents, view) = (self.contents(part), self.view(buffer, offset, part));
        self.copy(&contents, view);
        self.hold(result, buffer);
    }

    pub fn begin_repeat(&mut self, count: u32, first: &[TensorId], current: &[TensorId]) {
        let carried: Vec<_> = first.iter().map(|&tensor| self.copy_of(tensor)).collect();
        current.iter().zip(&carried).for_each(|(&tensor, &buffer)| self.hold(tensor, buffer));
        self.flow.items.push(Item::Repeat { count, carried: carried.clone() });
        self.carried.push(carried);
    }

    pub fn end_repeat(&mut self, next: &[TensorId], results: &[TensorId]) {
        let carried = self.carried.pop().expect("an end has a repeat");
        self.assign(carried.iter().copied().zip(next.iter().copied()).collect());
        self.flow.items.push(Item::End);
        results.iter().zip(carried).for_each(|(&tensor, buffer)| self.hold(tensor, buffer));
    }

    /// Puts each tensor in its buffer, as if all at once.
    fn assign(&mut self, mut moves: Vec<(BufferId, TensorId)>) {
        moves.retain(|&(buffer, tensor)| !self.is_in(tensor, buffer));
        let mut source = |&(_, tensor): &(BufferId, TensorId)| {
            if moves.iter().any(|&(overwritten, _)| self.owners[tensor] == Some(overwritten)) {
                Contents::Stored(Memory::Buffer(self.copy_of(tensor)))
            } else {
                self.contents(tensor)
            }
        };
        let sources: Vec<_> = moves.iter().map(&mut source).collect();
        moves.iter().zip(&sources).for_each(|(&(buffer, _), source)| self.copy(source, buffer));
    }

    /// Stores each state whose next value is made and whose old one is spent, so that neither is kept to the end.
    pub fn store_ready_states(&mut self) {
        let is_ready = |&(buffer, next): &(BufferId, TensorId)| {
            self.carried.is_empty() && self.contents[next].is_some() && self.busy_until[&buffer] <= self.step
        };
        let ready;
        (ready, self.states) = self.states.iter().copied().partition(is_ready);
        self.assign(ready);
    }

    /// Leaves the results in their bindings, and stores the rest of the state. Also gives `written_once`.
    pub fn finish(mut self) -> (Flow, Vec<BufferId>) {
        let model = self.model;
        let first = model.inputs.len() + usize::from(!model.states.is_empty());
        for (binding, &output) in (first..).zip(&model.outputs) {
            let is_free = |&owner: &BufferId| {
                self.is_in(output, owner) && self.flow.buffers[owner].place == Place::Free
            };
            let buffer = self.owners[output].filter(is_free).unwrap_or_else(|| self.copy_of(output));
            self.flow.buffers[buffer].place = Place::Binding(binding);
        }
        let states = std::mem::take(&mut self.states);
        self.assign(states);
        let buffer = |&tensor: &TensorId| match self.contents[tensor] {
            Some(Contents::Stored(Memory::Buffer(buffer))) => Some(buffer),
            _ => None,
        };
        self.flow.lengths = model.lengths.iter().filter_map(buffer).collect();
        (self.flow, self.written_once)
    }
}

/// For each tensor, the last step that needs it. Results and the next state are needed after all of them.
fn last_uses(model: &Model) -> Vec<usize> {
    let (mut open, mut repeats) = (Vec::new(), Vec::new());
    // The first step at which each is there. So what a `Repeat` makes is inside it, and what an `End` makes is after it.
    let (mut made, mut used) = (vec![0; model.tensors.len()], vec![0; model.tensors.len()]);
    for (index, step) in model.steps.iter().enumerate() {
        step.reads().into_iter().for_each(|tensor| used[tensor] = index);
        step.makes().into_iter().for_each(|tensor| (made[tensor], used[tensor]) = (index + 1, index));
        match step {
            Step::Repeat { .. } => open.push(index),
            Step::End { .. } => repeats.extend(open.pop().map(|start| (start, index))),
            _ => {}
        }
    }
    for &tensor in model.outputs.iter().chain(model.states.iter().chain(&model.updates).map(|it| &it.next)) {
        used[tensor] = model.steps.len();
    }
    made.into_iter().zip(used).map(|(made, used)| needed_until(&repeats, made, used)).collect()
}
