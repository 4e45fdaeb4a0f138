//! A verified module. Axes are normalised, ranges are clamped, and padding is explicit.

/// Position in [`Module::instructions`].
pub type ValueId = usize;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dtype {
    I32,
    I64,
    F32,
    F64,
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

impl Dtype {
    pub const ALL: [Self; 4] = [Self::I32, Self::I64, Self::F32, Self::F64];

    pub fn name(self) -> &'static str {
        ["i32", "i64", "f32", "f64"][self as usize]
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn holds(self, value: i64) -> bool {
        self != Self::I32 || i32::try_from(value).is_ok()
    }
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
