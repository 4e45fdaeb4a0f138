//! Tensors, their element types and their quantisation.

use std::borrow::Cow;
use std::fmt;

use crate::model::Stored;

/// An element type, as the format numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Element(pub(crate) u8);

/// The name and the bits of each element type. Those without a fixed size have 0.
const ELEMENTS: [(&str, usize); 19] = [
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
];

impl Element {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub const I32: Self = Self(2);
    pub const U8: Self = Self(3);
    pub const I64: Self = Self(4);
    pub const BOOL: Self = Self(6);
    pub const I16: Self = Self(7);
    pub const I8: Self = Self(9);
    pub const I4: Self = Self(17);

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
    pub(crate) has_rank: bool,
    pub(crate) sparsity: Option<Stored>,
    pub(crate) details: Option<(u8, Stored)>,
}

impl Tensor<'_> {
    pub fn new(name: String, element: Element, shape: Vec<usize>) -> Self {
        Self { name, element, shape, has_rank: true, ..Self::default() }
    }

    /// Saturates.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn is_constant(&self) -> bool {
        !self.data.is_empty()
    }

    /// Whether the data is sparse, or quantised in blocks, and so cannot be read element by element.
    pub fn is_encoded(&self) -> bool {
        self.sparsity.is_some() || self.details.is_some()
    }

    /// The stored values of an integer constant.
    pub fn integers(&self) -> Option<Vec<i64>> {
        let nibbles = |&byte: &u8| [(byte << 4) as i8 >> 4, byte as i8 >> 4].map(i64::from);
        match self.element {
            Element::I4 if self.is_constant() && !self.is_encoded() => {
                Some(self.data.iter().flat_map(nibbles).take(self.elements()).collect())
            }
            Element::I8 => self.decode(|bytes| i8::from_le_bytes(bytes).into()),
            Element::U8 | Element::BOOL => self.decode(|bytes| u8::from_le_bytes(bytes).into()),
            Element::I16 => self.decode(|bytes| i16::from_le_bytes(bytes).into()),
            Element::I32 => self.decode(|bytes| i32::from_le_bytes(bytes).into()),
            Element::I64 => self.decode(i64::from_le_bytes),
            _ => None,
        }
    }

    /// The real values of a float32 or quantised constant.
    pub fn reals(&self) -> Option<Vec<f32>> {
        if self.element == Element::F32 {
            return self.decode(f32::from_le_bytes);
        }
        let Quantization { scales, zero_points, axis } = self.quantization.as_ref()?;
        let stride =
            self.shape.iter().skip(axis + 1).fold(1, |stride: usize, &size| stride.saturating_mul(size));
        let real = |(index, stored): (usize, i64)| {
            let channel = index / stride % scales.len();
            scales[channel] * stored.saturating_sub(zero_points[channel]) as f32
        };
        Some(self.integers()?.into_iter().enumerate().map(real).collect())
    }

    fn decode<const N: usize, T>(&self, element: fn([u8; N]) -> T) -> Option<Vec<T>> {
        let readable = self.is_constant() && !self.is_encoded();
        readable.then(|| self.data.as_chunks().0.iter().copied().map(element).take(self.elements()).collect())
    }
}
