//! Consecutive dispatches that share one launch, so that their tensors can stay in DTCM.

use std::sync::Arc;

use crate::Dispatch;

/// Position in [`Chain::tensors`].
pub type TensorId = usize;

/// The launch's bindings are its `inputs`, read-only, followed by its `outputs`, write-only.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub tensors: Vec<Tensor>,
    pub steps: Vec<Step>,
    /// Every tensor whose source is [`Source::Input`].
    pub inputs: Vec<TensorId>,
    /// The results of steps that are used after the chain, each once.
    pub outputs: Vec<TensorId>,
    /// Whether `exp`, `tanh` and `erf` may be approximated.
    pub fast_math: bool,
}

impl Chain {
    pub fn push(&mut self, bytes: usize, source: Source) -> TensorId {
        self.tensors.push(Tensor { bytes, source });
        self.tensors.len() - 1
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
    /// Made before the chain, at run time.
    Input,
    Constant(Arc<[u8]>),
    /// `flow.tensor.splat`: the element's bits.
    Splat(u64),
    /// `flow.tensor.empty`.
    Undefined,
    /// Written by a step.
    Result,
}

/// One use of a dispatch.
#[derive(Clone, Debug)]
pub struct Step {
    pub executable: String,
    pub export: String,
    /// The model's own name for the layer, or its source location.
    pub layer: String,
    pub dispatch: Arc<Dispatch>,
    /// One for each binding of the dispatch.
    pub operands: Vec<Operand>,
}

/// What a binding holds before and after a step. A read-write binding has both.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub before: Option<TensorId>,
    pub after: Option<TensorId>,
}
