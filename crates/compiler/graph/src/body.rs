//! The scalar body of a structured op. Names and meanings are those of `arith` and `math`.

use std::cmp::Ordering;

use crate::{Element, ValueId};

crate::id! {
    /// Position in [`Body::scalars`].
    ScalarId, "scalar"
}

/// Straight-line scalar code; each scalar refers only to earlier ones.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub scalars: Vec<Scalar>,
    /// One for each output of the op.
    pub yields: Vec<ScalarId>,
}

impl Body {
    pub fn push(&mut self, element: Element, op: ScalarOp) -> ScalarId {
        ScalarId::push(&mut self.scalars, Scalar { element, op })
    }
}

#[derive(Clone, Debug)]
pub struct Scalar {
    pub element: Element,
    pub op: ScalarOp,
}

#[derive(Clone, Debug)]
pub enum ScalarOp {
    /// A block argument: the op's inputs, then its outputs.
    Argument(usize),
    /// The value's bits, zero-extended.
    Constant(u64),
    /// `linalg.index`.
    Index(usize),
    /// `tensor.extract`.
    Extract {
        tensor: ValueId,
        indices: Vec<ScalarId>,
    },
    Cast(Cast, ScalarId),
    Unary(Unary, ScalarId),
    Binary(Binary, ScalarId, ScalarId),
    /// `a · b + c`, rounded once.
    Fma(ScalarId, ScalarId, ScalarId),
    CmpI(IntPredicate, ScalarId, ScalarId),
    CmpF(FloatPredicate, ScalarId, ScalarId),
    /// Condition, value if true, value if false.
    Select(ScalarId, ScalarId, ScalarId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cast {
    /// `extsi`, `trunci` and `index_cast`.
    Signed,
    /// `extui` and `index_castui`.
    Unsigned,
    /// `extf` and `truncf`.
    Float,
    SiToFp,
    UiToFp,
    FpToSi,
    FpToUi,
    Bitcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    AbsI,
    Ctlz,
    NegF,
    AbsF,
    Sqrt,
    Rsqrt,
    Exp,
    ExpM1,
    Log,
    Log1p,
    Tanh,
    Erf,
    Floor,
    Ceil,
    /// Ties away from zero.
    Round,
    RoundEven,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    AddI,
    SubI,
    MulI,
    DivSI,
    DivUI,
    RemSI,
    RemUI,
    AndI,
    OrI,
    XorI,
    ShlI,
    ShrSI,
    ShrUI,
    MinSI,
    MaxSI,
    MinUI,
    MaxUI,
    AddF,
    SubF,
    MulF,
    DivF,
    Pow,
    CopySign,
    /// NaN if either operand is.
    MinimumF,
    MaximumF,
    /// NaN only if both operands are.
    MinNumF,
    MaxNumF,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntPredicate {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

/// The outcomes of a float comparison for which it is true: `oge` is `greater` and `equal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatPredicate {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl FloatPredicate {
    /// Its value for operands in this order, which is `None` if either is NaN.
    pub fn for_order(self, order: Option<Ordering>) -> bool {
        match order {
            Some(Ordering::Less) => self.less,
            Some(Ordering::Equal) => self.equal,
            Some(Ordering::Greater) => self.greater,
            None => self.unordered,
        }
    }
}
