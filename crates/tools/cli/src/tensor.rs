//! Tensors of the host's element types, and their types.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::Path;
use std::{fmt, fs};

use half::{bf16, f16};

use crate::arguments::joined;
use crate::error::{AtPath, Result};

/// The host's names for ONNX's element types, from number 1.
const ONNX_ELEMENTS: [&str; 13] =
    ["f32", "ui8", "i8", "ui16", "i16", "i32", "i64", "", "i1", "f16", "f64", "ui32", "ui64"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Bool,
    /// Signless, with its bits. It is read as signed.
    Integer(u8),
    Signed(u8),
    Unsigned(u8),
    F16,
    Bf16,
    F32,
    F64,
    /// Two of `F32`.
    Complex64,
}

/// Row-major and little-endian. A boolean takes a byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub element: Element,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// A dimension that is `None` is dynamic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    pub element: Element,
    pub shape: Vec<Option<usize>>,
}

/// The largest difference that is still equal: `absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub absolute: f32,
    pub relative: f32,
}

impl Element {
    pub fn all() -> impl Iterator<Item = Self> {
        let integers =
            [8, 16, 32, 64].map(|bits| [Self::Integer(bits), Self::Signed(bits), Self::Unsigned(bits)]);
        [Self::Bool, Self::F16, Self::Bf16, Self::F32, Self::F64, Self::Complex64]
            .into_iter()
            .chain(integers.into_iter().flatten())
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|element| element.to_string() == name)
    }

    /// From NumPy's name. A signed integer becomes a signless one, as it does in an array.
    pub fn of_numpy(name: &str) -> Option<Self> {
        match name {
            "bool" => Some(Self::Bool),
            _ => Self::named(&name.replace("int", "i").replace("float", "f").replace("complex", "cf")),
        }
    }

    pub fn of_onnx(number: i32) -> Option<Self> {
        Self::named(ONNX_ELEMENTS.get(usize::try_from(number).ok()?.checked_sub(1)?)?)
    }

    /// Its `iree_hal_element_type_t`.
    pub fn code(self) -> u32 {
        let kind = match self {
            Self::Integer(_) => 0x10,
            Self::Signed(_) => 0x11,
            Self::Unsigned(_) => 0x12,
            Self::Bool => 0x13,
            Self::F16 | Self::F32 | Self::F64 => 0x21,
            Self::Bf16 => 0x22,
            Self::Complex64 => 0x23,
        };
        kind << 24 | (8 * self.bytes() as u32)
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Integer(bits) | Self::Signed(bits) | Self::Unsigned(bits) => usize::from(bits / 8),
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::Complex64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// The least and the greatest value of an integer type.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::Bool => Some(0..=1),
            Self::Integer(bits) | Self::Signed(bits) => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Self::Unsigned(bits) => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// The value of one element, if this is a float type.
    pub fn float(self, bytes: &[u8]) -> Option<f64> {
        let bits = bits(bytes);
        match self {
            Self::F16 => Some(f16::from_bits(bits as u16).into()),
            Self::Bf16 => Some(bf16::from_bits(bits as u16).into()),
            Self::F32 => Some(f32::from_bits(bits as u32).into()),
            Self::F64 => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The bits of the element that is nearest to `value`.
    pub fn nearest(self, value: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::Bf16 => bf16::from_f64(value).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            Self::Complex64 => Self::F32.nearest(value),
            _ => value.round() as i64 as u64,
        }
    }

    /// The bytes of that element.
    pub fn encode(self, value: f64) -> impl Iterator<Item = u8> {
        self.nearest(value).to_le_bytes().into_iter().take(self.bytes())
    }

    /// One element as MLIR reads it back. A float that is not finite is spelled as Rust does.
    pub fn show(self, bytes: &[u8]) -> String {
        match (self, self.float(bytes)) {
            (Self::F64, Some(value)) => format!("{value:?}"),
            (_, Some(value)) => format!("{:?}", value as f32),
            (Self::Bool, _) => (bytes[0] != 0).to_string(),
            (Self::Unsigned(_), _) => bits(bytes).to_string(),
            _ => signed(bytes).to_string(),
        }
    }
}

pub fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn signed(bytes: &[u8]) -> i64 {
    let unused = 64 - 8 * bytes.len();
    (bits(bytes) << unused) as i64 >> unused
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("i1"),
            Self::Integer(bits) => write!(f, "i{bits}"),
            Self::Signed(bits) => write!(f, "si{bits}"),
            Self::Unsigned(bits) => write!(f, "ui{bits}"),
            Self::Bf16 => f.write_str("bf16"),
            Self::Complex64 => f.write_str("cf64"),
            Self::F16 | Self::F32 | Self::F64 => write!(f, "f{}", 8 * self.bytes()),
        }
    }
}

impl TensorType {
    /// Reads `2x?xf32`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace("complex<f32>", "cf64");
        let (shape, element) = coralnpu_tokens::split_shape(&text)?;
        Some(Self { element: Element::named(element)?, shape })
    }

    /// The same, with `si8` read as `i8`: the host tells signed integers from signless ones, and NumPy does not.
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
        self.elements().map(|bytes| match (self.element, self.element.float(bytes)) {
            (_, Some(value)) => value,
            (Element::Unsigned(_) | Element::Bool, _) => bits(bytes) as f64,
            _ => signed(bytes) as f64,
        })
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
            Element::Complex64 => {
                Self { element: Element::F32, shape: [&self.shape[..], &[2]].concat(), ..self }
            }
            _ => self,
        }
    }

    /// As in `2x3xf32`.
    pub fn type_name(&self) -> String {
        self.ty().to_string()
    }

    /// Writes the bytes to `path`, and gives the value with which the host's `--input` takes them.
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
