//! Where the stored elements of a sparse tensor lie.
//!
//! The tensor is a tree with a level for each of its dimensions, and one more for each that is cut into blocks. A
//! dense level has all children of each node, and a sparse one lists them.

use coralnpu_layers::count;

use super::schema;

#[derive(Clone, Debug, PartialEq)]
pub struct Sparsity {
    /// The dimension of each level. Those from the rank on are the blocks'.
    order: Vec<usize>,
    /// The dimension that each of the blocks' cuts.
    block_axes: Vec<usize>,
    levels: Vec<Level>,
}

#[derive(Clone, Debug, PartialEq)]
enum Level {
    Dense(usize),
    /// Node `n` has the children `indices[segments[n]..segments[n + 1]]`.
    Sparse {
        segments: Vec<usize>,
        indices: Vec<usize>,
    },
}

/// A negative number becomes one that is past any end.
fn list<T: TryInto<usize>>(values: Option<impl IntoIterator<Item = T>>) -> Option<Vec<usize>> {
    Some(values?.into_iter().map(|it| it.try_into().unwrap_or(usize::MAX)).collect())
}

impl Sparsity {
    pub(super) fn read(sparsity: schema::Sparsity) -> Self {
        let level = |it: schema::Level| {
            let segments = (it.segments_as_integers().and_then(|it| list(it.values())))
                .or_else(|| list(it.segments_as_shorts()?.values()))
                .or_else(|| list(it.segments_as_bytes()?.values()));
            let indices = (it.indices_as_integers().and_then(|it| list(it.values())))
                .or_else(|| list(it.indices_as_shorts()?.values()))
                .or_else(|| list(it.indices_as_bytes()?.values()));
            match it.is_sparse() {
                true => Level::Sparse {
                    segments: segments.unwrap_or_default(),
                    indices: indices.unwrap_or_default(),
                },
                false => Level::Dense(it.size().try_into().unwrap_or(0)),
            }
        };
        let [order, block_axes] =
            [sparsity.order(), sparsity.block_axes()].map(|it| list(it).unwrap_or_default());
        Self { order, block_axes, levels: sparsity.levels().into_iter().flatten().map(level).collect() }
    }

    /// The row-major position of each stored element in a tensor of `shape`. `None` if the tree does not fit that.
    pub fn positions(&self, shape: &[usize]) -> Option<Vec<usize>> {
        let rank = shape.len();
        (self.levels.len() == rank + self.block_axes.len() && self.order.len() == self.levels.len())
            .then_some(())?;
        let mut blocks = vec![1; rank];
        for (&dimension, level) in self.order.iter().zip(&self.levels).filter(|(it, _)| **it >= rank) {
            let &Level::Dense(size @ 1..) = level else { return None };
            *blocks.get_mut(*self.block_axes.get(dimension - rank)?)? = size;
        }
        let mut nodes = vec![0];
        for (&dimension, level) in self.order.iter().zip(&self.levels) {
            let (axis, size, step) = match dimension.checked_sub(rank) {
                None => (dimension, shape[dimension] / blocks[dimension], blocks[dimension]),
                Some(block) => (self.block_axes[block], blocks[self.block_axes[block]], 1),
            };
            let (stride, mut children) = (step * count(&shape[axis + 1..]), Vec::new());
            let all: Vec<_> = (0..size.min(count(shape))).collect();
            for (node, start) in nodes.into_iter().enumerate() {
                let indices = match level {
                    Level::Dense(length) => Some(&all[..]).filter(|_| *length == size)?,
                    Level::Sparse { segments, indices } => {
                        indices.get(*segments.get(node)?..*segments.get(node + 1)?)?
                    }
                };
                (children.len() + indices.len() <= count(shape) && indices.iter().all(|&it| it < size))
                    .then_some(())?;
                children.extend(indices.iter().map(|index| start + index * stride));
            }
            nodes = children;
        }
        nodes.iter().all(|&position| position < count(shape)).then_some(nodes)
    }
}
