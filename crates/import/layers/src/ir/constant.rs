//! The contents of a tensor that is known.

use std::rc::Rc;

use coralnpu_mlir_text::Dtype;
use coralnpu_mlir_text::syntax::dense_bytes;

use super::count;
use super::number::Number;

/// Little-endian elements in row-major order, or only one if all are the same. It has no shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Constant {
    pub element: Dtype,
    bytes: Rc<[u8]>,
}

/// The distance in elements along each dimension of a row-major tensor.
pub fn strides(shape: &[usize]) -> Vec<isize> {
    (1..=shape.len()).map(|axis| count(&shape[axis..]) as isize).collect()
}

/// Moves `point` to the next one within `extents`, in row-major order. After the last it gives false.
pub fn advance(point: &mut [usize], extents: &[usize]) -> bool {
    point.iter_mut().zip(extents).rev().any(|(index, &extent)| {
        *index = (*index + 1) % extent;
        *index > 0
    })
}

impl Constant {
    /// An empty tensor is held as one of zeros.
    pub fn new(element: Dtype, bytes: &[u8]) -> Self {
        let size = element.bytes();
        match bytes.get(size..) {
            None => Self::uniform(element, Number::of(0, element)),
            Some(rest) if bytes.starts_with(rest) => Self { element, bytes: bytes[..size].into() },
            Some(_) => Self { element, bytes: bytes.into() },
        }
    }

    pub fn uniform(element: Dtype, number: Number) -> Self {
        Self { element, bytes: number.bytes(element).collect() }
    }

    /// The one element, if all are the same.
    pub fn as_uniform(&self) -> Option<Number> {
        (self.bytes.len() == self.element.bytes()).then(|| self.get(0))
    }

    pub fn get(&self, index: usize) -> Number {
        Number::read(self.bytes_at(index), self.element)
    }

    /// Adds `length` elements from `start` to `bytes`.
    pub fn copy_run(&self, start: usize, length: usize, bytes: &mut Vec<u8>) {
        let size = self.element.bytes();
        match self.as_uniform() {
            Some(_) => bytes.extend(self.bytes.iter().cycle().take(length * size)),
            None => bytes.extend_from_slice(&self.bytes[start * size..][..length * size]),
        }
    }

    /// The elements at `start` and along `strides`, as a tensor of `shape`, which is not empty.
    pub fn viewed(&self, shape: &[usize], start: isize, strides: &[isize]) -> Self {
        let (&length, outer) = shape.split_last().unwrap_or((&1, &[]));
        let (step, mut point) = (strides.last().copied().unwrap_or(0), vec![0; outer.len()]);
        let mut bytes = Vec::with_capacity(count(shape) * self.element.bytes());
        loop {
            let row =
                start + point.iter().zip(strides).map(|(&index, step)| index as isize * step).sum::<isize>();
            match step {
                1 => self.copy_run(row as usize, length, &mut bytes),
                _ => (0..length as isize)
                    .for_each(|it| bytes.extend(self.bytes_at((row + it * step) as usize))),
            }
            if !advance(&mut point, outer) {
                return Self::new(self.element, &bytes);
            }
        }
    }

    /// MLIR's attribute, without its type.
    pub fn literal(&self) -> String {
        match self.as_uniform().filter(|_| self.element == Dtype::I1) {
            Some(truth) => format!("dense<{}>", truth == Number::Integer(1)),
            None => dense_bytes(self.bytes.iter().copied()),
        }
    }

    fn bytes_at(&self, index: usize) -> &[u8] {
        let size = self.element.bytes();
        if self.bytes.len() == size { &self.bytes } else { &self.bytes[index * size..][..size] }
    }
}
