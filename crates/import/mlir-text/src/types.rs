//! Values and their types.

use std::fmt::{self, Display, Formatter};

use coralnpu_dtype::Dtype;

use crate::syntax::tensor_type;

/// An extent that is known only at run time.
pub const DYNAMIC: usize = usize::MAX;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    element: Dtype,
    /// `None` for a scalar.
    shape: Option<Vec<usize>>,
}

/// `%0`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(pub(crate) usize);

/// It displays as its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    pub(crate) name: Name,
    pub(crate) ty: Type,
}

impl Type {
    pub fn scalar(element: Dtype) -> Self {
        Self { element, shape: None }
    }

    pub fn tensor(shape: &[usize], element: Dtype) -> Self {
        Self { element, shape: Some(shape.to_vec()) }
    }
}

impl Value {
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn element(&self) -> Dtype {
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
    pub fn resized(&self, shape: &[usize]) -> Type {
        Type::tensor(shape, self.element())
    }
}

impl Display for Type {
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

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
