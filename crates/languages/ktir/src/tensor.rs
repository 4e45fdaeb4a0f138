//! Values as the interpreter holds them: floats of any type as `f32`, integers as `i64`.

use std::ops::Deref;
use std::sync::Arc;

use crate::float::{self, round_to_bf16, round_to_f16};
use crate::ir::Dtype;

/// Elements that are cheap to share, and need no allocation when there is one.
#[derive(Clone, Debug, PartialEq)]
pub enum Lanes<T> {
    One([T; 1]),
    Many(Arc<Vec<T>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Floats(Lanes<f32>),
    Integers(Lanes<i64>),
}

/// Row-major. A scalar has no dimensions.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub data: Data,
}

/// Applies an expression that is generic in the elements to either kind of [`Data`].
macro_rules! each_kind {
    ($data:expr, $lanes:ident => $body:expr) => {
        match $data {
            Data::Floats($lanes) => Data::Floats($body.into()),
            Data::Integers($lanes) => Data::Integers($body.into()),
        }
    };
}

impl<T> Lanes<T> {
    #[inline]
    pub fn collect(mut items: impl ExactSizeIterator<Item = T>) -> Self {
        match items.len() {
            1 => Self::One([items.next().expect("there is one item")]),
            _ => items.collect::<Vec<_>>().into(),
        }
    }
}

impl<T> From<Vec<T>> for Lanes<T> {
    fn from(items: Vec<T>) -> Self {
        Self::Many(Arc::new(items))
    }
}

impl<T> Deref for Lanes<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(item) => item,
            Self::Many(items) => items,
        }
    }
}

impl Data {
    /// The values, rounded to `element`.
    #[inline]
    pub fn rounded(element: Dtype, values: impl ExactSizeIterator<Item = f32>) -> Self {
        Self::Floats(match element {
            Dtype::F16 => Lanes::collect(values.map(round_to_f16)),
            Dtype::Bf16 => Lanes::collect(values.map(round_to_bf16)),
            _ => Lanes::collect(values),
        })
    }

    /// The values, wrapped to `element`.
    #[inline]
    pub fn wrapped(element: Dtype, values: impl ExactSizeIterator<Item = i64>) -> Self {
        let spare = 64 - element.bits();
        Self::Integers(Lanes::collect(values.map(|value| value << spare >> spare)))
    }

    /// Empty if it holds integers.
    pub fn floats(&self) -> &[f32] {
        if let Self::Floats(lanes) = self { lanes } else { &[] }
    }

    /// Empty if it holds floats.
    pub fn integers(&self) -> &[i64] {
        if let Self::Integers(lanes) = self { lanes } else { &[] }
    }

    /// The elements of all `parts`, which are of one kind.
    pub fn joined(element: Dtype, parts: &[&Self]) -> Self {
        if element.is_float() {
            Self::Floats(parts.iter().flat_map(|it| it.floats()).copied().collect::<Vec<_>>().into())
        } else {
            Self::Integers(parts.iter().flat_map(|it| it.integers()).copied().collect::<Vec<_>>().into())
        }
    }
}

pub fn dense_strides(shape: &[usize]) -> Vec<i64> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as i64).collect()
}

/// Calls `visit` with `start + Σ index · stride` for each index of `shape`, in row-major order.
pub fn visit_offsets(start: i64, shape: &[usize], strides: &[i64], visit: &mut impl FnMut(i64)) {
    match shape {
        [] => visit(start),
        [extent, inner @ ..] => (0..*extent as i64).for_each(|index| {
            visit_offsets(start.wrapping_add(index.wrapping_mul(strides[0])), inner, &strides[1..], visit);
        }),
    }
}

fn strided<T: Copy>(items: &[T], start: i64, shape: &[usize], strides: &[i64]) -> Vec<T> {
    let mut result = Vec::with_capacity(shape.iter().product());
    let Some(last) = shape.iter().rposition(|&extent| extent != 1) else {
        return vec![items[start as usize]];
    };
    let (length, step) = (shape[last], strides[last]);
    if !shape.contains(&0) {
        visit_offsets(start, &shape[..last], strides, &mut |row| match step {
            0 => result.resize(result.len() + length, items[row as usize]),
            1 => result.extend_from_slice(&items[row as usize..][..length]),
            _ => result.extend((0..length as i64).map(|index| items[(row + index * step) as usize])),
        });
    }
    result
}

fn overwritten<T: Copy>(items: &[T], new: &[T], start: i64, shape: &[usize], strides: &[i64]) -> Vec<T> {
    let (mut result, mut next) = (items.to_vec(), 0);
    visit_offsets(start, shape, strides, &mut |offset| {
        result[offset as usize] = new[next];
        next += 1;
    });
    result
}

impl Tensor {
    pub fn scalar(data: Data) -> Self {
        Self { shape: Vec::new(), data }
    }

    pub fn integer(value: i64) -> Self {
        Self::scalar(Data::Integers(Lanes::One([value])))
    }

    pub fn float(element: Dtype, value: f32) -> Self {
        Self::scalar(Data::rounded(element, [value].into_iter()))
    }

    pub fn zero(element: Dtype) -> Self {
        if element.is_float() { Self::float(element, 0.0) } else { Self::integer(0) }
    }

    pub fn of_integers(shape: &[usize], values: Vec<i64>) -> Self {
        Self { shape: shape.to_vec(), data: Data::Integers(values.into()) }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), data: self.data.clone() }
    }

    /// The elements at `start + Σ index · stride`, all of which must exist.
    pub fn strided(&self, start: i64, shape: &[usize], strides: &[i64]) -> Self {
        if start == 0 && self.elements() == shape.iter().product() && strides == dense_strides(shape) {
            return self.reshaped(shape);
        }
        Self { shape: shape.to_vec(), data: each_kind!(&self.data, it => strided(it, start, shape, strides)) }
    }

    /// A copy in which the elements that [`Self::strided`] would give are those of `new`.
    pub fn overwritten(&self, new: &Data, start: i64, shape: &[usize], strides: &[i64]) -> Self {
        let data = match &self.data {
            Data::Floats(old) => Data::Floats(overwritten(old, new.floats(), start, shape, strides).into()),
            Data::Integers(old) => {
                Data::Integers(overwritten(old, new.integers(), start, shape, strides).into())
            }
        };
        Self { shape: self.shape.clone(), data }
    }

    /// The elements at `offsets`, all of which must exist.
    pub fn gathered(&self, shape: &[usize], offsets: &[i64]) -> Self {
        let data = each_kind!(&self.data, it => Lanes::collect(offsets.iter().map(|&at| it[at as usize])));
        Self { shape: shape.to_vec(), data }
    }

    /// Repeats a scalar, or the dimensions of extent 1 of a tensor of the same rank.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        if self.shape == shape {
            return self.clone();
        }
        let mut strides = dense_strides(&self.shape);
        strides.iter_mut().zip(&self.shape).filter(|(_, extent)| **extent == 1).for_each(|(it, _)| *it = 0);
        strides.resize(shape.len(), 0);
        self.strided(0, shape, &strides)
    }

    /// The least shape that all of `tensors` broadcast to.
    pub fn common_shape<'t>(tensors: impl IntoIterator<Item = &'t Self>) -> Vec<usize> {
        let mut common = Vec::new();
        for tensor in tensors {
            common.resize(common.len().max(tensor.shape.len()), 1);
            common.iter_mut().zip(&tensor.shape).filter(|(it, _)| **it == 1).for_each(|(it, own)| *it = *own);
        }
        common
    }

    /// The indices `start..start + length` of one axis.
    pub fn narrowed(&self, axis: usize, start: usize, length: usize) -> Self {
        let (strides, mut shape) = (dense_strides(&self.shape), self.shape.clone());
        shape[axis] = length;
        self.strided(start as i64 * strides[axis], &shape, &strides)
    }

    /// The bits of each element, zero-extended.
    pub fn bits(&self, element: Dtype) -> Vec<u64> {
        match &self.data {
            Data::Floats(values) => values.iter().map(|&value| float::to_bits(element, value)).collect(),
            Data::Integers(values) => values.iter().map(|&value| element.unsigned(value)).collect(),
        }
    }
}
