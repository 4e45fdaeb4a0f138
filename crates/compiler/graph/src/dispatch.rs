//! One dispatch: the tensor ops between its loads and its stores.

use std::sync::Arc;

use crate::{Body, TensorType};

crate::id! {
    /// Position in [`Dispatch::values`].
    ValueId, "value"
}

#[derive(Clone, Debug, Default)]
pub struct Dispatch {
    /// The whole tensor behind each binding.
    pub bindings: Vec<TensorType>,
    /// Each value refers only to earlier ones.
    pub values: Vec<Value>,
    pub stores: Vec<Store>,
}

impl Dispatch {
    pub fn push(&mut self, ty: TensorType, op: ValueOp) -> ValueId {
        ValueId::push(&mut self.values, Value { ty, op })
    }

    /// Whether it reads any of what the binding held before.
    pub fn loads(&self, binding: usize) -> bool {
        self.values.iter().any(|value| matches!(value.op, ValueOp::Binding(it) if it == binding))
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: TensorType,
    pub op: ValueOp,
}

#[derive(Clone, Debug)]
pub enum ValueOp {
    /// The contents that a binding has when the dispatch starts. A partial load is a `Slice` of it.
    Binding(usize),
    /// Little-endian, row-major elements.
    Constant(Arc<[u8]>),
    /// `linalg.fill` or a splat constant: the element's bits.
    Splat(u64),
    /// `tensor.empty`.
    Undefined,
    /// The same elements under another shape.
    Reshape(ValueId),
    /// The value's type may drop unit dimensions of the slice.
    Slice(ValueId, Slice),
    /// One result of a structured op.
    Structured { op: Arc<Structured>, result: usize },
    /// `linalg.softmax`.
    Softmax { input: ValueId, dimension: usize },
}

/// A box of a tensor; each list has one entry for each dimension of that tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub offsets: Vec<usize>,
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
}

impl Slice {
    pub fn whole(shape: &[usize]) -> Self {
        Self { offsets: vec![0; shape.len()], sizes: shape.to_vec(), strides: vec![1; shape.len()] }
    }
}

/// Writes a value into a box of a binding. The value's type may drop unit dimensions of the box.
#[derive(Clone, Debug)]
pub struct Store {
    pub value: ValueId,
    pub binding: usize,
    pub slice: Slice,
}

/// A structured `linalg` op, named or generic.
#[derive(Clone, Debug)]
pub struct Structured {
    pub loops: Vec<Loop>,
    pub inputs: Vec<Indexed>,
    /// The initial value of each result.
    pub outputs: Vec<Indexed>,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub extent: usize,
    pub reduces: bool,
}

/// An operand and its indexing map: one expression for each of its dimensions.
#[derive(Clone, Debug)]
pub struct Indexed {
    pub value: ValueId,
    pub map: Vec<AffineExpr>,
}

/// `constant + Σ coefficients[i] · loop[i]`, with one coefficient for each loop.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffineExpr {
    pub constant: i64,
    pub coefficients: Vec<i64>,
}

impl AffineExpr {
    /// Loop `index` of `loops`.
    pub fn dimension(index: usize, loops: usize) -> Self {
        Self { constant: 0, coefficients: (0..loops).map(|i| i64::from(i == index)).collect() }
    }
}
