//! Values and their types.

use std::fmt::{self, Display, Formatter};

use crate::syntax::tensor_type;

/// An extent that is known only at run time.
pub const DYNAMIC: usize = usize::MAX;

/// The type of one number: a [`Scalar`], or that of a language whose own types carry more rules.
pub trait Element: Copy + PartialEq + Display {
    const I1: Self;
    const INDEX: Self;

    fn is_float(self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    I1,
    I8,
    I16,
    I32,
    I64,
    Index,
    F16,
    F32,
    F64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type<E = Scalar> {
    element: E,
    /// `None` for a scalar.
    shape: Option<Vec<usize>>,
}

/// `%0`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(pub(crate) usize);

/// It displays as its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value<E = Scalar> {
    pub(crate) name: Name,
    pub(crate) ty: Type<E>,
}

impl Scalar {
    pub fn bits(self) -> u32 {
        match self {
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::Index | Self::F64 => 64,
        }
    }

    /// In memory, where a truth value takes a whole byte.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The least and the greatest value of a signed integer type.
    pub fn limits(self) -> [i64; 2] {
        [i64::MIN, i64::MAX].map(|limit| limit >> (64 - self.bits()))
    }
}

impl Element for Scalar {
    const I1: Self = Self::I1;
    const INDEX: Self = Self::Index;

    fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

impl<E> Type<E> {
    pub fn scalar(element: E) -> Self {
        Self { element, shape: None }
    }

    pub fn tensor(shape: &[usize], element: E) -> Self {
        Self { element, shape: Some(shape.to_vec()) }
    }
}

impl<E: Element> Value<E> {
    pub fn ty(&self) -> &Type<E> {
        &self.ty
    }

    pub fn element(&self) -> E {
        self.ty.element
    }

    /// Empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        self.ty.shape.as_deref().unwrap_or_default()
    }

    pub fn is_tensor(&self) -> bool {
        self.ty.shape.is_some()
    }

    /// The type of its elements in another shape.
    pub fn resized(&self, shape: &[usize]) -> Type<E> {
        Type::tensor(shape, self.element())
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(["i1", "i8", "i16", "i32", "i64", "index", "f16", "f32", "f64"][*self as usize])
    }
}

impl<E: Element> Display for Type<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.shape {
            Some(shape) => tensor_type(shape, self.element).fmt(f),
            None => self.element.fmt(f),
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("%").and_then(|()| self.0.fmt(f))
    }
}

impl<E> Display for Value<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
