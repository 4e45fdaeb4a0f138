//! What the model needs to know about one dispatch.

use coralnpu_dtype::Dtype;

/// A tensor, or a scalar with no dimensions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OperandType {
    /// An integer is signless.
    pub element: Dtype,
    /// `None` if any dimension is dynamic.
    pub shape: Option<Vec<usize>>,
}

impl OperandType {
    /// Bits rounded up to bytes; 0 for a dynamic shape.
    pub fn bytes(&self) -> u64 {
        let Some(shape) = &self.shape else { return 0 };
        let bits = shape
            .iter()
            .fold(u64::from(self.element.stored().bits()), |bits, &size| bits.saturating_mul(size as u64));
        bits.div_ceil(8)
    }
}

/// One dispatch.
#[derive(Clone, Debug)]
pub struct Workload {
    pub root: RootKind,
    /// The operands of the root. A copy has those of the dispatch.
    pub inputs: Vec<OperandType>,
    pub outputs: Vec<OperandType>,
    /// All arguments and results of the dispatch, each once.
    pub buffers: Vec<OperandType>,
    /// Over every structured op, its loop ranges times the operations in its body that are not casts.
    pub ops: u64,
}

impl Workload {
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().fold(0, |bytes, buffer| bytes.saturating_add(buffer.bytes()))
    }
}

/// The main operation of a dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RootKind {
    /// No arithmetic: a copy, a slice or padding.
    Copy,
    Softmax,
    /// A structured op that is none of the below.
    Structured,
    /// A structured op of two inputs that only multiplies and adds, signed or in floating point.
    Contraction(Contraction),
    /// A reduction in which a result does not come straight from the only user of its accumulator, such as argmax.
    TangledReduction,
    /// An operation that is not structured, by name.
    Unstructured(String),
}

/// What decides whether a contraction or a convolution suits the matrix unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contraction {
    /// The types of the two inputs, before any fused `extf` or `extsi`.
    pub factors: [Dtype; 2],
    /// The sizes of the parallel loops that only the first input uses, multiplied.
    pub m: usize,
    /// The same for the second input.
    pub n: usize,
    /// The accumulator starts as zero or is loaded from memory, and is not a broadcast bias.
    pub plain_start: bool,
    /// A reduction in the same dispatch uses the result.
    pub reduced_further: bool,
}
