//! Tensors in memory, and the linear subscripts that address them.

use coralnpu_graph::{Slice, TensorType};

use crate::error::Unsupported;
use crate::expr::{Access, Memory};
use crate::loops::{STILL, Strides, per_loop};

pub const RESHAPING_SLICE: Unsupported = Unsupported("a slice that changes its shape");

/// A subscript: `constant + Σ steps[d] · loop[d]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    pub constant: i64,
    pub steps: Strides,
}

impl Index {
    pub fn of_loop(d: usize) -> Self {
        Self { constant: 0, steps: per_loop(|e| i64::from(e == d)) }
    }

    /// `constant + Σ factor · index`.
    pub fn combine<'a>(constant: i64, terms: impl IntoIterator<Item = (&'a i64, &'a Self)>) -> Self {
        terms.into_iter().fold(Self { constant, steps: STILL }, |sum, (factor, index)| Self {
            constant: sum.constant + factor * index.constant,
            steps: per_loop(|d| sum.steps[d] + factor * index.steps[d]),
        })
    }
}

/// A tensor in memory, with a byte stride for each of its dimensions.
#[derive(Clone, Debug)]
pub struct View {
    pub memory: Memory,
    pub offset: i64,
    pub strides: Vec<i64>,
}

impl View {
    pub fn dense(memory: Memory, ty: &TensorType) -> Self {
        let inner = |dim: usize| ty.shape[dim + 1..].iter().product::<usize>() * ty.element.bytes();
        Self { memory, offset: 0, strides: (0..ty.shape.len()).map(|dim| inner(dim) as i64).collect() }
    }

    /// The box `slice`, as a tensor of `shape`.
    pub fn sliced(&self, slice: &Slice, shape: &[usize]) -> Result<Self, Unsupported> {
        let starts = slice.offsets.iter().zip(&self.strides).map(|(&start, stride)| start as i64 * stride);
        let strides = slice.strides.iter().zip(&self.strides).map(|(&step, stride)| step as i64 * stride);
        let strides = realign(&strides.collect::<Vec<_>>(), &slice.sizes, shape).ok_or(RESHAPING_SLICE)?;
        Ok(Self { memory: self.memory.clone(), offset: self.offset + starts.sum::<i64>(), strides })
    }

    pub fn at(&self, indices: &[Index]) -> Access {
        let address = Index::combine(self.offset, self.strides.iter().zip(indices));
        Access { memory: self.memory.clone(), offset: address.constant, strides: address.steps }
    }
}

/// Carries one item for each dimension of `from` over to `to`, if they differ only in unit dimensions.
pub fn realign<T: Copy + Default>(items: &[T], from: &[usize], to: &[usize]) -> Option<Vec<T>> {
    let mut rest = items.iter().zip(from).filter(|(_, size)| **size != 1);
    let carry = |size: &usize| match size {
        1 => Some(T::default()),
        _ => rest.next().filter(|(_, found)| *found == size).map(|(item, _)| *item),
    };
    to.iter().map(carry).collect::<Option<Vec<T>>>().filter(|_| rest.next().is_none())
}
