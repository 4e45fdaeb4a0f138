//! Tensors as IREE's tools take and give them, and their types.

use std::ffi::OsString;
use std::path::Path;
use std::{fmt, fs};

pub use coralnpu_dtype::{Dtype, bits};

use crate::arguments::joined;
use crate::dtype;
use crate::error::{AtPath, Result};

/// Row-major and little-endian. A boolean takes a byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub element: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// A dimension that is `None` is dynamic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    pub element: Dtype,
    pub shape: Vec<Option<usize>>,
}

/// The largest difference that is still equal: `absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub absolute: f32,
    pub relative: f32,
}

impl TensorType {
    /// Reads `2x?xf32`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace("complex<f32>", "cf64");
        let (shape, element) = coralnpu_tokens::split_shape(&text)?;
        Some(Self { element: dtype::named(element)?, shape })
    }

    /// The same, with `si8` read as `i8`: IREE tells signed integers from signless ones, and NumPy does not.
    pub fn parse_signless(text: &str) -> Option<Self> {
        Self::parse(&text.replace("si", "i"))
    }

    pub fn admits(&self, shape: &[usize]) -> bool {
        self.shape.len() == shape.len()
            && self.shape.iter().zip(shape).all(|(own, size)| own.is_none_or(|own| own == *size))
    }

    /// The size of a tensor, if the shape is static.
    pub fn bytes(&self) -> Option<usize> {
        self.shape.iter().try_fold(self.element.bytes(), |bytes, &size| Some(bytes.saturating_mul(size?)))
    }

    /// The tensor of this type, if `bytes` are that many.
    pub fn tensor(&self, bytes: Vec<u8>) -> Option<Tensor> {
        let shape = self.shape.iter().copied().collect::<Option<_>>()?;
        (self.bytes()? == bytes.len()).then_some(Tensor { element: self.element, shape, bytes })
    }

    /// As in `tensor<2x?xf32>`.
    pub fn in_mlir(&self) -> String {
        format!("tensor<{self}>")
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = self.shape.iter().map(|size| size.map_or("?x".into(), |size| format!("{size}x")));
        write!(f, "{}{}", sizes.collect::<String>(), self.element)
    }
}

impl Tolerance {
    /// A NaN equals only a NaN, and an infinity only itself.
    pub fn accepts(self, got: f64, expected: f64) -> bool {
        let limit = f64::from(self.absolute) + f64::from(self.relative) * expected.abs();
        got == expected
            || got.is_nan() && expected.is_nan()
            || expected.is_finite() && (got - expected).abs() <= limit
    }
}

impl Tensor {
    pub fn elements(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.element.bytes())
    }

    /// The value of each element. A complex tensor needs [`Self::into_reals`] first.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.elements().map(|bytes| self.element.number(bytes))
    }

    pub fn ty(&self) -> TensorType {
        TensorType { element: self.element, shape: self.shape.iter().copied().map(Some).collect() }
    }

    /// The tensors on a new first axis, if there are any and all have one type.
    pub fn stack<'a>(mut rows: impl Iterator<Item = &'a Self>) -> Option<Self> {
        let first = rows.next()?;
        let mut stack = Self { shape: [&[1], &first.shape[..]].concat(), ..first.clone() };
        for row in rows {
            (row.ty() == first.ty()).then_some(())?;
            stack.shape[0] += 1;
            stack.bytes.extend(&row.bytes);
        }
        Some(stack)
    }

    /// The size of each of [`Self::rows`].
    pub fn row_bytes(&self) -> usize {
        self.shape.iter().skip(1).fold(self.element.bytes(), |bytes, &size| bytes.saturating_mul(size))
    }

    /// The tensors along the first axis.
    pub fn rows(&self) -> impl Iterator<Item = Self> {
        (0..self.shape.first().copied().unwrap_or(0)).map(|index| self.row(index))
    }

    pub fn row(&self, index: usize) -> Self {
        let size = self.row_bytes();
        Self {
            element: self.element,
            shape: self.shape[1..].to_vec(),
            bytes: self.bytes[index * size..][..size].to_vec(),
        }
    }

    /// The same, but that a complex number becomes its two parts, on a new last axis.
    pub fn into_reals(self) -> Self {
        match self.element {
            Dtype::Complex64 => Self { element: Dtype::F32, shape: [&self.shape[..], &[2]].concat(), ..self },
            _ => self,
        }
    }

    /// As in `2x3xf32`.
    pub fn type_name(&self) -> String {
        self.ty().to_string()
    }

    /// Writes the bytes to `path`, and gives the value with which IREE's `--input` takes them.
    pub fn save(&self, path: &Path) -> Result<OsString> {
        fs::write(path, &self.bytes).at(path)?;
        Ok(joined(self.type_name() + "=@", path))
    }

    /// Says how this differs from `expected`. Without a tolerance, the bits must be the same.
    pub fn difference(&self, expected: &Self, tolerance: Option<Tolerance>) -> Option<String> {
        if (self.element, &self.shape) != (expected.element, &expected.shape) {
            return Some(format!("got {}, expected {}", self.type_name(), expected.type_name()));
        }
        let element = self.element;
        let differs = |&(_, (got, wanted)): &(usize, (&[u8], &[u8]))| match (
            tolerance,
            element.float(got).zip(element.float(wanted)),
        ) {
            (Some(tolerance), Some((got, wanted))) => !tolerance.accepts(got, wanted),
            _ => got != wanted,
        };
        let mut wrong = self.elements().zip(expected.elements()).enumerate().filter(differs);
        let (index, (got, wanted)) = wrong.next()?;
        Some(format!(
            "{} of {} elements differ, first at {:?}: got {}, expected {}",
            wrong.count() + 1,
            self.elements().len(),
            self.position(index),
            element.show(got),
            element.show(wanted)
        ))
    }

    /// The coordinates of the element at a row-major index.
    pub fn position(&self, index: usize) -> Vec<usize> {
        let stride = |axis: usize| self.shape[axis + 1..].iter().product::<usize>();
        (0..self.shape.len()).map(|axis| index / stride(axis) % self.shape[axis]).collect()
    }
}
