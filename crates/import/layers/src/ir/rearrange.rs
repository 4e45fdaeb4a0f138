//! The operations that move elements and compute nothing.

use coralnpu_mlir_text::syntax::commas;
use coralnpu_mlir_text::{Dtype, Subscript};

use super::constant::{Constant, strides};
use super::number::Number;
use super::{Builder, Fault, Tensor, Value, count};

/// The indices that a slice takes along one dimension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub first: usize,
    pub step: isize,
    pub count: usize,
}

/// What a tensor was padded from.
#[derive(Clone)]
pub struct Padding {
    inside: usize,
    amounts: Vec<[usize; 2]>,
    value: Number,
}

impl Run {
    pub fn new(first: usize, count: usize) -> Self {
        Self { first, step: 1, count }
    }

    fn last(self) -> Option<usize> {
        self.first.checked_add_signed(self.step.checked_mul(self.count.saturating_sub(1).try_into().ok()?)?)
    }
}

impl Builder {
    /// The parts one after another along `axis`.
    pub fn concatenate<'b>(&'b self, parts: &[Tensor<'b>], axis: usize) -> Tensor<'b> {
        let Some(first) = parts.first().filter(|first| axis < first.rank()) else {
            self.fail(Fault::Shapes);
            return parts.first().copied().unwrap_or_else(|| self.zeros(&[], Dtype::F32));
        };
        let (mut shape, element) = (first.shape(), first.element());
        let length = |part: &Tensor| part.shape().get(axis).copied().unwrap_or(0);
        let agrees =
            |part: &Tensor| part.shape() == [&shape[..axis], &[length(part)], &shape[axis + 1..]].concat();
        self.require(parts.iter().all(agrees), Fault::Shapes);
        self.require(parts.iter().all(|part| part.element() == element), Fault::Types);
        shape[axis] = parts.iter().map(length).fold(0, usize::saturating_add);
        let parts: Vec<_> = parts.iter().copied().filter(|part| part.count() > 0).collect();
        match (&parts[..], parts.iter().map(|part| part.constant()).collect::<Option<Vec<_>>>()) {
            _ if !self.allows(&shape) || parts.is_empty() => self.zeros(&shape, element),
            (&[only], _) => only,
            (_, Some(_)) if !self.spend(count(&shape) * element.bytes()) => self.zeros(&shape, element),
            (_, Some(constants)) => {
                let (rows, mut bytes) = (count(&shape[..axis]), Vec::new());
                let lengths: Vec<_> = parts.iter().map(|part| part.count() / rows).collect();
                for row in 0..rows {
                    constants
                        .iter()
                        .zip(&lengths)
                        .for_each(|(it, &length)| it.copy_run(row * length, length, &mut bytes));
                }
                self.known(&shape, Constant::new(element, &bytes))
            }
            _ => {
                self.op("tensor.concat", &parts).with("dim", format!("{axis} : i64")).result(&shape, element)
            }
        }
    }

    /// The parts along a new dimension.
    pub fn stack<'b>(&'b self, parts: &[Tensor<'b>], axis: usize) -> Tensor<'b> {
        self.concatenate(&parts.iter().map(|part| part.expand(axis)).collect::<Vec<_>>(), axis)
    }
}

impl<'b> Tensor<'b> {
    pub fn reshape(self, shape: &[usize]) -> Self {
        let builder = self.builder;
        if !builder.allows(shape) || !builder.require(count(shape) == self.count(), Fault::Shapes) {
            return builder.zeros(shape, self.element());
        }
        match self.constant() {
            _ if self.shape() == shape => self,
            Some(constant) => builder.known(shape, constant),
            None => {
                let written = self.written();
                builder.tensor(|out| out.reshape(&written, shape))
            }
        }
    }

    /// With a new dimension of size 1 at `axis`.
    pub fn expand(self, axis: usize) -> Self {
        let mut shape = self.shape();
        self.builder.require(axis <= shape.len(), Fault::Shapes);
        shape.insert(axis.min(shape.len()), 1);
        self.reshape(&shape)
    }

    /// Dimension `i` of the result is dimension `axes[i]` of this tensor.
    pub fn transpose(self, axes: &[usize]) -> Self {
        let old = self.shape();
        let loops: Option<Vec<_>> =
            (0..old.len()).map(|axis| axes.iter().position(|&it| it == axis)).collect();
        let Some(loops) = loops.filter(|_| axes.len() == old.len()) else {
            self.builder.fail(Fault::invalid(format!("{axes:?} is no order of {} dimensions", old.len())));
            return self.builder.zeros(&vec![1; axes.len()], self.element());
        };
        let shape: Vec<_> = axes.iter().map(|&axis| old[axis]).collect();
        if axes.iter().filter(|&&axis| old[axis] > 1).is_sorted() {
            return self.reshape(&shape);
        }
        let moves: Vec<_> = axes.iter().map(|&axis| strides(&old)[axis]).collect();
        self.viewed(&shape, 0, &moves)
            .unwrap_or_else(|| self.builder.generate(&[self.along(loops)], &shape, |it| it[0]))
    }

    /// Takes a run of each dimension.
    pub fn slice(self, runs: &[Run]) -> Self {
        let (builder, old) = (self.builder, self.shape());
        let shape: Vec<_> = runs.iter().map(|run| run.count).collect();
        let is_inside = |(run, &size): (&Run, &usize)| {
            run.count == 0 || run.last().is_some_and(|last| last.max(run.first) < size)
        };
        if !builder.require(runs.len() == old.len() && runs.iter().zip(&old).all(is_inside), Fault::Shapes)
            || count(&shape) == 0
        {
            return builder.zeros(&shape, self.element());
        }
        let runs: Vec<_> =
            runs.iter().map(|&run| if run.count == 1 { Run::new(run.first, 1) } else { run }).collect();
        if runs.iter().zip(&old).all(|(&run, &size)| run == Run::new(0, size)) {
            return self;
        }
        // As a gather from index 0, IREE would fuse it with its source, and then compute only that element of the source.
        if !self.is_known() && runs.iter().any(|run| run.step == 0) {
            let once: Vec<_> =
                runs.iter().map(|&run| if run.step == 0 { Run::new(run.first, 1) } else { run }).collect();
            return self.slice(&once).broadcast_to(&shape);
        }
        let pairs = || runs.iter().zip(strides(&old));
        let moves: Vec<_> = pairs().map(|(run, stride)| run.step * stride).collect();
        let start = pairs().map(|(run, stride)| run.first as isize * stride).sum();
        if let Some(constant) = self.viewed(&shape, start, &moves) {
            return constant;
        }
        if runs.iter().any(|run| run.step < 1) {
            // With no input that follows a loop, IREE would join all of them, and divide to get each index.
            let moved: Vec<_> =
                (0..runs.len()).filter(|&axis| runs[axis] != Run::new(0, old[axis])).collect();
            let table = |&axis: &usize| {
                let Run { first, step, count } = runs[axis];
                builder
                    .generate(&[], &[count], |_| builder.position(0) * step as i64 + first as i64)
                    .along([axis])
            };
            return builder.generate(&moved.iter().map(table).collect::<Vec<_>>(), &shape, |found| {
                let index =
                    |axis| moved.binary_search(&axis).map_or_else(|_| builder.position(axis), |it| found[it]);
                self.at(&(0..runs.len()).map(index).collect::<Vec<_>>())
            });
        }
        let (firsts, steps): (Vec<_>, Vec<_>) = runs.iter().map(|run| (run.first, run.step as usize)).unzip();
        let written = self.written();
        builder.tensor(|out| out.extract_slice(&written, [&firsts, &shape, &steps], &shape))
    }

    /// Takes a run of one dimension.
    pub fn slice_along(self, axis: usize, run: Run) -> Self {
        self.builder.require(axis < self.rank(), Fault::Shapes);
        let run_of = |(other, size)| if other == axis { run } else { Run::new(0, size) };
        self.slice(&self.shape().into_iter().enumerate().map(run_of).collect::<Vec<_>>())
    }

    /// Cuts one dimension to `length`, or adds zeros at its end.
    pub fn fitted(self, axis: usize, length: usize) -> Self {
        let kept = self.shape().get(axis).map_or(0, |&size| size.min(length));
        let amounts: Vec<_> =
            (0..self.rank()).map(|it| [0, if it == axis { length - kept } else { 0 }]).collect();
        self.slice_along(axis, Run::new(0, kept)).pad(&amounts, self.builder.integer(self.element(), 0))
    }

    /// What is at one index of a dimension, without that dimension.
    pub fn pick(self, axis: usize, index: usize) -> Self {
        let others = self.shape().into_iter().enumerate().filter(|&(other, _)| other != axis);
        self.slice_along(axis, Run::new(index, 1)).reshape(&others.map(|it| it.1).collect::<Vec<_>>())
    }

    pub fn reverse(self, axis: usize) -> Self {
        let count = self.shape().get(axis).copied().unwrap_or(0);
        self.slice_along(axis, Run { first: count.saturating_sub(1), step: -1, count })
    }

    /// Repeats the dimensions of size 1, and adds new ones in front, as NumPy does.
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        if count(shape) == self.count()
            && super::broadcast([self.shape(), shape.to_vec()]).is_ok_and(|it| it == shape)
        {
            return self.reshape(shape);
        }
        self.builder.map_to(&[self], shape, |it| it[0])
    }

    /// Repeats the dimensions of size 1 of a constant, which stays one however large it becomes.
    pub fn repeated_to(self, shape: &[usize]) -> Self {
        let old = self.shape();
        let fits =
            old.len() == shape.len() && old.iter().zip(shape).all(|(&old, &new)| old == new || old == 1);
        let moves: Vec<_> =
            old.iter().zip(strides(&old)).map(|(&size, it)| if size == 1 { 0 } else { it }).collect();
        let is_viewed = fits && count(shape) > 0 && self.builder.allows(shape);
        is_viewed.then(|| self.viewed(shape, 0, &moves)).flatten().unwrap_or_else(|| self.broadcast_to(shape))
    }

    /// Repeats each dimension as a whole.
    pub fn tile(self, repeats: &[usize]) -> Self {
        let old = self.shape();
        self.builder.require(repeats.len() == old.len(), Fault::Shapes);
        let blocks: Vec<_> = repeats.iter().zip(&old).flat_map(|(&times, &size)| [times, size]).collect();
        let subscripts = Subscript::loops((0..old.len()).map(|axis| 2 * axis + 1));
        let shape: Vec<_> = blocks.chunks(2).map(count).collect();
        self.builder.generate(&[(self, subscripts)], &blocks, |it| it[0]).reshape(&shape)
    }

    /// Adds the known `value` before and after each dimension.
    pub fn pad(self, amounts: &[[usize; 2]], value: Value<'b>) -> Self {
        let (builder, old, element) = (self.builder, self.shape(), self.element());
        let grown = |(size, [before, after]): (&usize, &[usize; 2])| {
            size.saturating_add(*before).saturating_add(*after)
        };
        let shape: Vec<_> = old.iter().zip(amounts).map(grown).collect();
        builder.require(value.element() == element, Fault::Types);
        if !builder.require(amounts.len() == old.len(), Fault::Shapes)
            || !builder.allows(&shape)
            || self.count() == 0
        {
            return builder.filled(&shape, value);
        }
        if self.is_known() || shape == old {
            return amounts.iter().enumerate().fold(self, |inside, (axis, amounts)| {
                let mut shape = inside.shape();
                let [before, after] = amounts.map(|amount| {
                    shape[axis] = amount;
                    builder.filled(&shape, value)
                });
                builder.concatenate(&[before, inside, after], axis)
            });
        }
        if let Some((inside, inner, _)) = self.as_padded().filter(|it| it.2.known() == value.known()) {
            let both = inner.iter().zip(amounts).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]);
            return inside.pad(&both.collect::<Vec<_>>(), value);
        }
        let list = |side: usize| format!("array<i64: {}>", commas(amounts.iter().map(|it| it[side])));
        let op = builder.op("tensor.pad", &[self]).with("static_low", list(0)).with("static_high", list(1));
        let op = op.scalar_region(&vec![Dtype::Index; shape.len()], "tensor.yield", |_| value);
        let padded = op.segments(&[1, 0, 0]).result(&shape, element);
        let padding =
            value.known().map(|value| Padding { inside: self.index, amounts: amounts.to_vec(), value });
        builder.paddings.borrow_mut().extend(padding.map(|it| (padded.index, it)));
        padded
    }

    /// The operands of [`Self::pad`], if that made this tensor.
    pub fn as_padded(self) -> Option<(Self, Vec<[usize; 2]>, Value<'b>)> {
        let Padding { inside, amounts, value } = self.builder.paddings.borrow().get(&self.index)?.clone();
        Some((Self { index: inside, ..self }, amounts, self.builder.number(self.element(), value)))
    }

    /// The same bytes as elements of another type.
    pub fn bitcast(self, shape: &[usize], element: Dtype) -> Self {
        let (builder, bytes) = (self.builder, self.count().saturating_mul(self.element().bytes()));
        if !builder.allows(shape) || !builder.require(count(shape) * element.bytes() == bytes, Fault::Shapes)
        {
            return builder.zeros(shape, element);
        }
        match self.constant() {
            _ if element.bits() == self.element().bits() => self.map(|x| x.bits_as(element)).reshape(shape),
            Some(constant) if builder.spend(bytes) => {
                let mut bytes = Vec::new();
                constant.copy_run(0, self.count(), &mut bytes);
                builder.constant(shape, element, &bytes)
            }
            _ => builder.op("flow.tensor.bitcast", &[self]).segments(&[1, 0, 0]).result(shape, element),
        }
    }

    /// The same tensor, in memory: IREE fuses nothing across it.
    pub fn stored(self) -> Self {
        match self.is_known() {
            true => self,
            false => self.builder.op("util.optimization_barrier", &[self]).results_like(&[self])[0],
        }
    }

    /// A view of a constant.
    fn viewed(self, shape: &[usize], start: isize, moves: &[isize]) -> Option<Self> {
        let constant = self.constant()?;
        let is_copied =
            constant.as_uniform().is_none() && self.builder.spend(count(shape) * self.element().bytes());
        Some(match is_copied {
            true => self.builder.known(shape, constant.viewed(shape, start, moves)),
            false => self.builder.known(shape, Constant::uniform(constant.element, constant.get(0))),
        })
    }
}
