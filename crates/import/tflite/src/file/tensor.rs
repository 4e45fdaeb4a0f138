//! Tensors, their element types and their quantisation.

use std::borrow::Cow;
use std::fmt;

use super::Sparsity;

/// An element type, as the format numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Element(pub(crate) u8);

/// The name and the bits of each element type. Those without a fixed size have 0.
const ELEMENTS: [(&str, usize); 23] = [
    ("float32", 32),
    ("float16", 16),
    ("int32", 32),
    ("uint8", 8),
    ("int64", 64),
    ("string", 0),
    ("bool", 8),
    ("int16", 16),
    ("complex64", 64),
    ("int8", 8),
    ("float64", 64),
    ("complex128", 128),
    ("uint64", 64),
    ("resource", 0),
    ("variant", 0),
    ("uint32", 32),
    ("uint16", 16),
    ("int4", 4),
    ("bfloat16", 16),
    ("int2", 2),
    ("uint4", 4),
    ("float8_e4m3fn", 8),
    ("float8_e5m2", 8),
];

impl Element {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub const I32: Self = Self(2);
    pub const U8: Self = Self(3);
    pub const I64: Self = Self(4);
    pub const BOOL: Self = Self(6);
    pub const I16: Self = Self(7);
    pub const COMPLEX: Self = Self(8);
    pub const I8: Self = Self(9);
    pub const U64: Self = Self(12);
    pub const RESOURCE: Self = Self(13);
    pub const U32: Self = Self(15);
    pub const U16: Self = Self(16);
    pub const I4: Self = Self(17);
    pub const BF16: Self = Self(18);
    pub const I2: Self = Self(19);

    pub fn is_unsigned(self) -> bool {
        [Self::U8, Self::U16, Self::U32, Self::U64].contains(&self)
    }

    pub fn bits(self) -> Option<usize> {
        ELEMENTS.get(usize::from(self.0)).map(|&(_, bits)| bits).filter(|&bits| bits > 0)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ELEMENTS.get(usize::from(self.0)) {
            Some((name, _)) => formatter.write_str(name),
            None => write!(formatter, "type {}", self.0),
        }
    }
}

/// A real value is `scale * (stored - zero_point)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    /// One for the tensor, or one for each index along `axis`. Never empty.
    pub scales: Vec<f32>,
    /// As many as there are scales.
    pub zero_points: Vec<i64>,
    pub axis: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensor<'a> {
    pub name: String,
    pub element: Element,
    /// A dynamic dimension has the size with which the model was exported, usually 1.
    pub shape: Vec<usize>,
    /// The dimensions that are dynamic.
    pub dynamic: Vec<usize>,
    pub quantization: Option<Quantization>,
    /// A constant's little-endian elements. Empty for any other tensor.
    pub data: Cow<'a, [u8]>,
    /// Whether this is state, which an operator keeps from one run to the next.
    pub is_variable: bool,
    /// If there is one, `data` has only the elements that it names.
    pub sparsity: Option<Sparsity>,
    /// Whether it is quantised in blocks, or in some other way than `quantization` tells.
    pub has_other_quantization: bool,
    /// Whether its data is in another file.
    pub is_external: bool,
}

impl Tensor<'_> {
    pub fn new(name: String, element: Element, shape: Vec<usize>) -> Self {
        Self { name, element, shape, ..Self::default() }
    }

    /// Saturates.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn is_constant(&self) -> bool {
        !self.data.is_empty()
    }

    /// TensorFlow joins the names of fused operations with semicolons. This is the first.
    pub fn short_name(&self) -> &str {
        self.name.split(';').find(|name| !name.is_empty()).unwrap_or_default()
    }
}
