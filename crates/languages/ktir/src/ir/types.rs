//! The types of values.

use std::fmt;

use coralnpu_mlir_text::Dtype;

use super::IntegerSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Scalar(Dtype),
    Tensor(Vec<usize>, Dtype),
    /// A `memref`; `None` is a dynamic extent.
    View(Vec<Option<usize>>, Dtype),
    Tile(Vec<usize>),
    /// The type of the partial result, and the set of groups.
    Future(Box<Type>, IntegerSet),
}

/// The type that KTIR has for `dtype`, if any. Memory has no signs, so `si8` and `ui8` are both `i8`.
pub fn supported(dtype: Dtype) -> Option<Dtype> {
    let dtype = dtype.signless();
    let is_integer = matches!(dtype, Dtype::Integer(1 | 8 | 16 | 32 | 64) | Dtype::Index);
    (is_integer || matches!(dtype, Dtype::F16 | Dtype::Bf16 | Dtype::F32)).then_some(dtype)
}

/// The same from a name, in which any integer type may have a sign.
pub fn dtype_named(name: &str) -> Option<Dtype> {
    supported(Dtype::named(
        name.strip_prefix(['s', 'u']).filter(|rest| rest.starts_with('i')).unwrap_or(name),
    )?)
}

impl Type {
    pub const INDEX: Self = Self::Scalar(Dtype::Index);

    pub fn element(&self) -> Dtype {
        match self {
            Self::Scalar(element) | Self::Tensor(_, element) | Self::View(_, element) => *element,
            Self::Tile(_) => Dtype::Index,
            Self::Future(partial, _) => partial.element(),
        }
    }

    /// Empty for all but tensors and tiles.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Tensor(shape, _) | Self::Tile(shape) => shape,
            _ => &[],
        }
    }

    pub fn rank(&self) -> usize {
        if let Self::View(extents, _) = self { extents.len() } else { self.shape().len() }
    }

    pub fn elements(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn is_tensor(&self) -> bool {
        matches!(self, Self::Tensor(..))
    }

    /// Whether it is a scalar or a tensor.
    pub fn is_data(&self) -> bool {
        matches!(self, Self::Scalar(_) | Self::Tensor(..))
    }

    pub fn is_view(&self) -> bool {
        matches!(self, Self::View(..))
    }

    /// The same scalar or tensor, of other elements.
    pub fn with_element(&self, element: Dtype) -> Self {
        if self.is_tensor() { Self::Tensor(self.shape().to_vec(), element) } else { Self::Scalar(element) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape: String = self.shape().iter().map(|extent| format!("{extent}x")).collect();
        match self {
            Self::Scalar(element) => element.fmt(out),
            Self::Tensor(_, element) => write!(out, "tensor<{shape}{element}>"),
            Self::View(extents, element) => {
                let extent = |it: &Option<usize>| it.map_or("?x".into(), |extent| format!("{extent}x"));
                write!(out, "memref<{}{element}>", extents.iter().map(extent).collect::<String>())
            }
            Self::Tile(_) => write!(out, "!ktdp.access_tile<{shape}index>"),
            Self::Future(partial, groups) => write!(out, "!ktdp.tile_future<{partial}, groups = {groups}>"),
        }
    }
}
