//! Which axes of a tensor are padded.

use coralnpu_layers::padded::Length;
use coralnpu_layers::{Result, count};

use super::{Bounded, refusal};

/// A dimension within an axis: position `i` there is its place `i / inner % room`.
#[derive(Clone, Copy, PartialEq)]
pub struct Part {
    pub length: Length,
    pub room: usize,
    pub inner: usize,
}

/// The parts of each axis, the outermost first. Those that are left out at the end have none.
#[derive(Clone, Default)]
pub struct Axes(pub Vec<Vec<Part>>);

impl Axes {
    pub fn of(&self, axis: usize) -> &[Part] {
        self.0.get(axis).map_or(&[], Vec::as_slice)
    }

    pub fn parts(&self) -> impl Iterator<Item = (usize, Part)> {
        self.0.iter().enumerate().flat_map(|(axis, parts)| parts.iter().map(move |&part| (axis, part)))
    }

    pub fn is_static(&self) -> bool {
        self.parts().next().is_none()
    }

    pub fn are_static(&self, axes: impl IntoIterator<Item = usize>) -> Result<()> {
        axes.into_iter().all(|axis| self.of(axis).is_empty()).then_some(()).ok_or_else(refusal)
    }

    /// The length of an axis of this `size`, if it is one dimension and no more.
    pub fn length(&self, axis: usize, size: usize) -> Option<Length> {
        if let &[part] = self.of(axis) { (part.room == size).then_some(part.length) } else { None }
    }

    pub fn picked(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        Self(axes.into_iter().map(|axis| self.of(axis).to_vec()).collect())
    }

    pub fn with(&self, axis: usize, parts: Vec<Part>) -> Self {
        let mut all = self.picked(0..self.0.len().max(axis + 1));
        all.0[axis] = parts;
        all
    }

    /// Those of the same elements in another shape. Each dimension must stay within one axis.
    pub fn reshaped(&self, old: &[usize], new: &[usize]) -> Result<Self> {
        let mut all = vec![Vec::new(); new.len()];
        for (axis, part) in self.parts() {
            let stride = part.inner * count(&old[axis + 1..]);
            let holds = |&axis: &usize| {
                stride.is_multiple_of(count(&new[axis + 1..]))
                    && count(&new[axis..]).is_multiple_of(stride * part.room)
            };
            let axis = (0..new.len()).find(holds).ok_or_else(refusal)?;
            all[axis].push(Part { inner: stride / count(&new[axis + 1..]), ..part });
        }
        Ok(Self(all))
    }
}

impl Bounded<'_> {
    /// For two axes that a model takes to be equally long.
    pub(super) fn match_up(&self, a: &[Part], b: &[Part]) -> Result<()> {
        if !a.iter().map(|it| (it.room, it.inner)).eq(b.iter().map(|it| (it.room, it.inner))) {
            return Err(refusal());
        }
        let mut equal = self.equal.borrow_mut();
        for pair in a.iter().zip(b).map(|(a, b)| [a.length, b.length]) {
            if pair[0] != pair[1] && !equal.contains(&pair) {
                equal.push(pair);
            }
        }
        Ok(())
    }

    /// Those of the result of broadcasting tensors of these shapes.
    pub(super) fn broadcast(&self, tensors: &[(Vec<usize>, Axes)]) -> Result<Axes> {
        let rank = tensors.iter().map(|it| it.0.len()).max().unwrap_or(0);
        let parts = |axis: usize| {
            let own = tensors.iter().filter_map(|(shape, axes)| {
                let axis = (axis + shape.len()).checked_sub(rank)?;
                (shape[axis] != 1).then(|| axes.of(axis))
            });
            let own: Vec<&[Part]> = own.collect();
            own.windows(2).try_for_each(|pair| self.match_up(pair[0], pair[1]))?;
            Ok(own.first().map_or(Vec::new(), |it| it.to_vec()))
        };
        (0..rank).map(parts).collect::<Result<_>>().map(Axes)
    }
}
