//! A verified module. Axes are normalised, ranges are clamped, and padding is explicit.

pub use coralnpu_mlir_text::Dtype;

/// Those that Core IR has.
pub const DTYPES: [Dtype; 4] = [Dtype::I32, Dtype::I64, Dtype::F32, Dtype::F64];

coralnpu_graph::id!(
    /// Position in [`Module::instructions`].
    ValueId,
    "v"
);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module<'a> {
    /// Each refers only to earlier ones.
    pub(crate) instructions: Vec<Instruction<'a>>,
    pub(crate) outputs: Vec<ValueId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction<'a> {
    /// Without its `%`.
    pub id: &'a str,
    pub op: Op<'a>,
    pub operands: Vec<ValueId>,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op<'a> {
    /// The name as it is written, with its quotes.
    Input(&'a str),
    Alias,
    /// Row-major.
    Constant(Vec<Number>),
    Binary(Arithmetic),
    Unary(Function),
    /// Without axes, all are reduced. Whether they are kept shows in the type.
    Reduce {
        axes: Vec<usize>,
        mean: bool,
    },
    /// Also `ExpandDims` and `Squeeze`.
    Reshape,
    Transpose(Vec<usize>),
    Index(Vec<usize>),
    Slice(Vec<Range>),
    Gather,
    /// With at least one vector. Of two matrices it is a `MatMul`.
    Dot,
    MatMul,
    /// For the height and the width: a stride, and the padding before and after.
    Conv2d {
        strides: [usize; 2],
        padding: [[usize; 2]; 2],
    },
}

/// An `f32` is held exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Float(f64),
}

/// Its length is the result's extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub start: usize,
    pub step: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Relu,
    Neg,
    Exp,
    Log,
}

impl Type {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn with_shape(&self, shape: impl IntoIterator<Item = usize>) -> Self {
        Self { dtype: self.dtype, shape: shape.into_iter().collect() }
    }
}
