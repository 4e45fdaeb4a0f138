//! The element type and dimensions of an array.

use std::fmt;

use serde::Deserialize;

use crate::error::{Code, Error, Result};

#[derive(Debug, PartialEq)]
pub struct Element {
    /// Its `PJRT_Buffer_Type`.
    pub code: i32,
    /// Its name in MLIR.
    pub name: &'static str,
    /// Its name in the runtime's `HalElementType`.
    pub runtime_name: &'static str,
    pub bytes: usize,
}

const fn element(code: i32, name: &'static str, runtime_name: &'static str, bytes: usize) -> Element {
    Element { code, name, runtime_name, bytes }
}

static ELEMENTS: [Element; 15] = [
    element(1, "i1", "BOOL_8", 1),
    element(2, "i8", "INT_8", 1),
    element(3, "i16", "INT_16", 2),
    element(4, "i32", "INT_32", 4),
    element(5, "i64", "INT_64", 8),
    element(6, "ui8", "UINT_8", 1),
    element(7, "ui16", "UINT_16", 2),
    element(8, "ui32", "UINT_32", 4),
    element(9, "ui64", "UINT_64", 8),
    element(10, "f16", "FLOAT_16", 2),
    element(11, "f32", "FLOAT_32", 4),
    element(12, "f64", "FLOAT_64", 8),
    element(13, "bf16", "BFLOAT_16", 2),
    element(14, "complex<f32>", "COMPLEX_64", 8),
    element(15, "complex<f64>", "COMPLEX_128", 16),
];

impl Element {
    pub fn with_code(code: i32) -> Result<&'static Self> {
        let found = ELEMENTS.iter().find(|element| element.code == code);
        found.ok_or_else(|| unsupported(&format!("number {code} of PJRT")))
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        ELEMENTS.iter().find(|element| element.name == name).ok_or_else(|| unsupported(name))
    }
}

fn unsupported(name: &str) -> Error {
    Code::Unimplemented.because(format!(
        "element type {name} is not supported; use bool, integers of 8 to 64 bits, \
         or real or complex floats of 16 bits or more"
    ))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub element: &'static Element,
    pub dimensions: Vec<i64>,
    pub bytes: usize,
}

/// A shape as the program spells it.
#[derive(Deserialize)]
pub struct TensorType {
    element: String,
    dimensions: Vec<i64>,
}

impl TensorType {
    pub fn shape(self) -> Result<Shape> {
        Shape::new(Element::named(&self.element)?, self.dimensions)
    }
}

impl Shape {
    pub fn new(element: &'static Element, dimensions: Vec<i64>) -> Result<Self> {
        if dimensions.iter().any(|&size| size < 0) {
            return Err(Code::Unimplemented.because("arrays must have static shapes"));
        }
        let bytes = dimensions.iter().try_fold(element.bytes as i64, |bytes, &size| bytes.checked_mul(size));
        match bytes.and_then(|bytes| usize::try_from(bytes).ok()) {
            Some(bytes) => Ok(Self { element, dimensions, bytes }),
            None => Err(Code::ResourceExhausted.because(format!("an array of {dimensions:?} is too large"))),
        }
    }

    /// The bytes from one element to the next along each dimension, in row-major order.
    pub fn dense_strides(&self) -> Vec<i64> {
        let mut strides = vec![self.element.bytes as i64; self.dimensions.len()];
        for axis in (1..strides.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(self.dimensions[axis]);
        }
        strides
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.element.name, self.dimensions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_overflow_or_are_dynamic_are_refused() {
        let code = |dimensions| Shape::new(&ELEMENTS[3], dimensions).unwrap_err().code;
        assert_eq!(code(vec![1 << 31, 1 << 31]), Code::ResourceExhausted);
        assert_eq!(code(vec![2, i64::MIN]), Code::Unimplemented);
    }
}
