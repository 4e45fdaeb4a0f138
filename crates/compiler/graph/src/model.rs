//! A model, or a stretch of one, that is a single launch: its layers, and the copies and loops between them.

use std::sync::Arc;

use crate::{Dispatch, Element, Layer};

crate::id! {
    /// Position in [`Model::tensors`].
    TensorId, "tensor"
}

/// The launch's bindings are its `inputs`, then all its `states` as one if it has any, then its `outputs`.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub tensors: Vec<Tensor>,
    /// Each uses only what earlier ones made, and nothing from inside a `Repeat` that has ended.
    pub steps: Vec<Step>,
    /// Every tensor whose source is [`Source::Input`].
    pub inputs: Vec<TensorId>,
    /// The inputs that are updated in place: the binding of `current` holds `next` after the launch.
    pub updates: Vec<State>,
    pub states: Vec<State>,
    pub outputs: Vec<TensorId>,
    /// For each dimension whose length is known only at run time, an i32 for each place that it has room for, all of which
    /// are that length. Along what is computed from one, no result needs the places beyond, and no reduction their terms.
    pub lengths: Vec<TensorId>,
    /// Whether it is only a stretch of a function. Its inputs and outputs are then always the host's buffers, and
    /// have no room in the arena.
    pub is_stretch: bool,
    /// Whether `exp`, `tanh` and `erf` may be approximated.
    pub fast_math: bool,
}

impl Model {
    pub fn push(&mut self, bytes: usize, source: Source) -> TensorId {
        TensorId::push(&mut self.tensors, Tensor { bytes, source })
    }

    /// The tensor that `tensor` is a changed version of, through steps that each change one where it lies.
    pub fn original(&self, tensor: TensorId) -> TensorId {
        self.steps.iter().enumerate().rev().fold(tensor, |tensor, (index, step)| {
            step.changes(tensor).filter(|&old| self.last_read(old) == Some(index)).unwrap_or(tensor)
        })
    }

    /// The last step that reads `tensor`, or a slice of it.
    fn last_read(&self, tensor: TensorId) -> Option<usize> {
        let readers = self.steps.iter().enumerate().filter(|(_, step)| step.reads().contains(&tensor));
        let until = |(index, step): (usize, &Step)| match step {
            Step::Slice { result, .. } => self.last_read(*result).unwrap_or(index),
            _ => index,
        };
        readers.map(until).max()
    }

    /// Where each state lies in their binding, and last the size of that. Each starts a row of the bus.
    pub fn state_offsets(&self) -> Vec<usize> {
        let (mut offsets, mut end) = (Vec::new(), 0usize);
        for state in &self.states {
            offsets.push(end.next_multiple_of(16));
            end = end.next_multiple_of(16) + self.tensors[state.current].bytes;
        }
        offsets.push(end);
        offsets
    }
}

/// An immutable value. It has no shape, so a reshape between dispatches is the same tensor.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub bytes: usize,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// Made before the launch, at run time.
    Input,
    /// What the call before left.
    State,
    Constant(Arc<[u8]>),
    Splat(Splat),
    /// `flow.tensor.empty`.
    Undefined,
    /// Made by a step.
    Result,
}

/// One element, repeated.
#[derive(Clone, Copy, Debug)]
pub struct Splat {
    pub element: Element,
    pub bits: u64,
}

impl Splat {
    /// A tensor of so many bytes.
    pub fn expand(self, bytes: usize) -> Vec<u8> {
        self.bits.to_le_bytes().into_iter().take(self.element.bytes()).cycle().take(bytes).collect()
    }
}

/// A tensor that one call hands to the next.
#[derive(Clone, Copy, Debug)]
pub struct State {
    pub current: TensorId,
    pub next: TensorId,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// One use of a dispatch, with an operand for each of its bindings. Without the dispatch it gets no tuned code.
    Layer { layer: Layer, dispatch: Option<Arc<Dispatch>>, operands: Vec<LayerOperand> },
    /// `result` is the bytes of `source` from `offset`.
    Slice { source: TensorId, offset: Offset, result: TensorId },
    /// `result` is `target`, with `part` in place of its bytes from `offset`.
    Update { target: TensorId, part: TensorId, offset: Offset, result: TensorId },
    /// Runs the steps up to its `End` so many times, and at least once. They see `current`, which starts as `first`.
    Repeat { count: u32, first: Vec<TensorId>, current: Vec<TensorId> },
    /// Makes `next` the current tensors. After the last turn they are `results`.
    End { next: Vec<TensorId>, results: Vec<TensorId> },
}

impl Step {
    pub fn reads(&self) -> Vec<TensorId> {
        match self {
            Self::Layer { operands, .. } => operands.iter().filter_map(|it| it.before).collect(),
            Self::Slice { source, .. } => vec![*source],
            Self::Update { target, part, .. } => vec![*target, *part],
            Self::Repeat { first: tensors, .. } | Self::End { next: tensors, .. } => tensors.clone(),
        }
    }

    pub fn makes(&self) -> Vec<TensorId> {
        match self {
            Self::Layer { operands, .. } => operands.iter().filter_map(|it| it.after).collect(),
            Self::Slice { result, .. } | Self::Update { result, .. } => vec![*result],
            Self::Repeat { current: tensors, .. } | Self::End { results: tensors, .. } => tensors.clone(),
        }
    }

    /// The tensor that it changes in place to make `result`, if nothing else needs that.
    fn changes(&self, result: TensorId) -> Option<TensorId> {
        match self {
            Self::Update { target, result: own, .. } => (*own == result).then_some(*target),
            Self::Layer { dispatch, operands, .. } => {
                let binding = operands.iter().position(|it| it.after == Some(result))?;
                operands[binding].before.filter(|_| dispatch.as_ref().is_none_or(|it| !it.loads(binding)))
            }
            _ => None,
        }
    }

    pub fn layer(&self) -> Option<&Layer> {
        if let Self::Layer { layer, .. } = self { Some(layer) } else { None }
    }
}

/// What a binding holds before and after a layer. A read-write binding has both.
#[derive(Clone, Copy, Debug)]
pub struct LayerOperand {
    pub before: Option<TensorId>,
    pub after: Option<TensorId>,
}

/// `start + Σ strides[d] · (turns made by the Repeat at depth d)`. Strides that are left out at the end are 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    pub start: i64,
    pub strides: Vec<i64>,
}

impl Offset {
    pub fn fixed(start: i64) -> Self {
        Self { start, strides: Vec::new() }
    }

    pub fn moves(&self) -> bool {
        self.strides.iter().any(|&stride| stride != 0)
    }

    /// `self + factor · other`, unless that overflows.
    pub fn plus(&self, factor: i64, other: &Self) -> Option<Self> {
        let sum = |own: i64, other: i64| own.checked_add(factor.checked_mul(other)?);
        let stride = |it: &Self, depth: usize| it.strides.get(depth).copied().unwrap_or(0);
        let depths = 0..self.strides.len().max(other.strides.len());
        let strides = depths.map(|depth| sum(stride(self, depth), stride(other, depth)));
        Some(Self { start: sum(self.start, other.start)?, strides: strides.collect::<Option<_>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_is_in_place_only_if_the_old_tensor_is_spent() {
        let update = |target, part, result| {
            let [target, part, result] = [target, part, result].map(TensorId);
            Step::Update { target, part, offset: Offset::default(), result }
        };
        let slice = |source, result| Step::Slice {
            source: TensorId(source),
            offset: Offset::default(),
            result: TensorId(result),
        };
        let original = |steps, tensor| Model { steps, ..Model::default() }.original(TensorId(tensor)).0;
        assert_eq!(original(vec![update(0, 1, 2), update(2, 1, 3)], 3), 0);
        assert_eq!(original(vec![update(0, 1, 2), update(2, 0, 3)], 3), 2);
        assert_eq!(original(vec![slice(0, 4), update(0, 1, 2), update(2, 4, 3)], 3), 2);
    }
}
