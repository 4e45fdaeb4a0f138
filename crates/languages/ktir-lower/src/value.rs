//! A value of the kernel, for all points of the open axes at once.
//!
//! Its dimensions are told apart by labels and not by their order, and it lacks those along which it is the same.
//! So splats, broadcasts and transposes emit nothing.

use coralnpu_ktir::ir::Dtype;
use coralnpu_ktir::tensor::{Tensor, dense_strides};

use crate::builder::Ssa;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// Of the grid or of a loop. Inner ones have greater numbers.
    Axis(usize),
    /// Of the tile itself.
    Dimension(usize),
}

/// No value has a label of extent 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub name: Name,
    pub extent: usize,
}

#[derive(Clone, Debug)]
pub enum Held {
    Known(Tensor),
    /// A tensor, or a scalar of the host.
    Computed(Ssa),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub held: Held,
    pub labels: Vec<Label>,
    pub element: Dtype,
}

pub fn extents(labels: &[Label]) -> Vec<usize> {
    labels.iter().map(|label| label.extent).collect()
}

pub fn volume(labels: &[Label]) -> usize {
    labels.iter().fold(1, |volume, label| volume.saturating_mul(label.extent))
}

pub fn dimension(index: usize, extent: usize) -> Label {
    Label { name: Name::Dimension(index), extent }
}

/// The labels of a tile of this shape.
pub fn dimensions(shape: &[usize]) -> Vec<Label> {
    (0..shape.len()).filter(|&axis| shape[axis] != 1).map(|axis| dimension(axis, shape[axis])).collect()
}

/// All labels of the lists: in the order of one that has them all, or else sorted.
pub fn union<'l>(lists: impl IntoIterator<Item = &'l [Label]>) -> Vec<Label> {
    let lists: Vec<_> = lists.into_iter().collect();
    let mut all = lists.concat();
    all.sort_unstable();
    all.dedup();
    lists.into_iter().find(|list| list.len() == all.len()).map_or(all, <[Label]>::to_vec)
}

/// The step in a dense tensor with the labels `own` for each of `labels`.
pub fn strides(own: &[Label], labels: &[Label]) -> Vec<i64> {
    let dense = dense_strides(&extents(own));
    labels.iter().map(|label| own.iter().position(|it| it == label).map_or(0, |axis| dense[axis])).collect()
}

impl Value {
    pub fn known(scalar: Tensor, element: Dtype) -> Self {
        Self { held: Held::Known(scalar), labels: Vec::new(), element }
    }

    pub fn index(value: i64) -> Self {
        Self::known(Tensor::integer(value), Dtype::Index)
    }

    pub fn truth() -> Self {
        Self::known(Tensor::integer(-1), Dtype::I1)
    }

    pub fn zero(element: Dtype) -> Self {
        Self::known(Tensor::zero(element), element)
    }

    pub fn host(scalar: Ssa) -> Self {
        Self { element: scalar.element(), labels: Vec::new(), held: Held::Computed(scalar) }
    }

    /// Drops the labels along which the table does not change.
    pub fn table(mut table: Tensor, labels: &[Label], element: Dtype) -> Self {
        table = table.reshaped(&extents(labels));
        let mut kept = Vec::new();
        for (axis, label) in labels.iter().enumerate() {
            let first = table.narrowed(axis, 0, 1);
            if first.broadcast(&table.shape).bits(element) == table.bits(element) {
                table = first;
            } else {
                kept.push(*label);
            }
        }
        Self { held: Held::Known(table.reshaped(&extents(&kept))), labels: kept, element }
    }

    /// `first + step · i` at index `i` of the label.
    pub fn ramp(label: Label, first: i64, step: i64) -> Self {
        let values =
            (0..label.extent as i64).map(|index| first.wrapping_add(index.wrapping_mul(step))).collect();
        Self::table(Tensor::of_integers(&[label.extent], values), &[label], Dtype::Index)
    }

    pub fn as_table(&self) -> Option<&Tensor> {
        if let Held::Known(table) = &self.held { Some(table) } else { None }
    }

    /// The one value that it has everywhere.
    pub fn as_constant(&self) -> Option<&Tensor> {
        self.as_table().filter(|_| self.labels.is_empty())
    }

    pub fn as_integer(&self) -> Option<i64> {
        self.as_constant()?.data.integers().first().copied()
    }

    pub fn as_host(&self) -> Option<&Ssa> {
        if let Held::Computed(scalar) = &self.held
            && !scalar.is_tensor()
        {
            Some(scalar)
        } else {
            None
        }
    }

    pub fn is_zero(&self) -> bool {
        self.as_constant().is_some_and(|it| it.data.integers() == [0] || it.data.floats() == [0.0])
    }

    /// Its table with exactly these labels, among which are its own.
    pub fn spread(&self, labels: &[Label]) -> Option<Tensor> {
        Some(self.as_table()?.strided(0, &extents(labels), &strides(&self.labels, labels)))
    }

    /// A table as its first entry and a slope for each label, if it is that regular.
    pub fn affine(&self) -> Option<(i64, Vec<i64>)> {
        let (entries, dense) = (self.as_table()?.data.integers(), dense_strides(&extents(&self.labels)));
        let slopes: Vec<_> =
            dense.iter().map(|&next| entries[next as usize].wrapping_sub(entries[0])).collect();
        let (mut rest, mut fits) = (entries.iter(), true);
        coralnpu_ktir::tensor::visit_offsets(entries[0], &extents(&self.labels), &slopes, &mut |it| {
            fits &= rest.next() == Some(&it)
        });
        fits.then_some((entries[0], slopes))
    }

    /// Gives the labels new names.
    pub fn renamed(&self, rename: impl Fn(Name) -> Name) -> Self {
        let labels = self
            .labels
            .iter()
            .map(|label| Label { name: rename(label.name), extent: label.extent })
            .collect();
        Self { held: self.held.clone(), labels, element: self.element }
    }

    /// Names the tile's dimension `d` as `names[d]`.
    pub fn along(&self, names: &[Name]) -> Self {
        self.renamed(|name| if let Name::Dimension(index) = name { names[index] } else { name })
    }

    pub fn axes(&self) -> Vec<Label> {
        self.labels.iter().copied().filter(|label| matches!(label.name, Name::Axis(_))).collect()
    }
}
