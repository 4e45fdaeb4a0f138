//! The sizes that a model reads from a shape, computes with, and makes other shapes of.
//!
//! They stay known, with the room in the place of each length. Beside them goes a tensor of tags, on which an operator that
//! only moves elements is run as well.

use coralnpu_layers::padded::Length;
use coralnpu_layers::{Compare, Dtype, Fault, Result};

use super::axes::Axes;
use super::{Bounded, Facts, refusal, single, with};
use crate::element::Element;
use crate::import::{Call, NodeValue};
use crate::operators::{shape, slice};

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    Known,
    /// A multiple of lengths, which is good only for `Reshape`.
    Product,
    Is(Length),
}

/// With its value where each length is the room.
type Size = (Tag, i64);

type Outcome<'b> = (NodeValue<'b>, Facts<'b>);

fn numbers(x: &NodeValue) -> Result<Vec<i64>> {
    x.tensor().map(|it| x.element.number(it).to(Dtype::I64)).integers().ok_or_else(refusal)
}

impl<'b> Bounded<'b> {
    fn known(&self, shape: &[usize], element: Element, values: &[i64]) -> Result<NodeValue<'b>> {
        let wide = NodeValue::new(self.builder.integers(shape, Dtype::I64, values), Element::I64);
        super::super::convert::cast(&wide, element)
    }

    fn as_tensor(&self, shape: &[usize], tags: &[Tag]) -> Result<NodeValue<'b>> {
        let mut tagged = self.tagged.borrow_mut();
        let number = |tag: &Tag| match *tag {
            Tag::Known => 0,
            Tag::Product => -1,
            Tag::Is(length) => {
                tagged.push(length);
                tagged.len() as i64
            }
        };
        self.known(shape, Element::I64, &tags.iter().map(number).collect::<Vec<_>>())
    }

    fn read(&self, tags: &NodeValue<'b>) -> Result<Vec<Tag>> {
        let tag = |number: i64| match number {
            0 => Tag::Known,
            -1 => Tag::Product,
            _ => Tag::Is(self.tagged.borrow()[number as usize - 1]),
        };
        Ok(numbers(tags)?.into_iter().map(tag).collect())
    }

    fn tag_tensor(&self, call: &Call<'b>, facts: &[Facts<'b>], index: usize) -> Result<NodeValue<'b>> {
        let zeros =
            || Ok(NodeValue::new(self.builder.zeros(&call.input(index)?.shape(), Dtype::I64), Element::I64));
        facts.get(index).and_then(|it| it.tags.clone()).map_or_else(zeros, Ok)
    }

    pub(super) fn tags(&self, call: &Call<'b>, facts: &[Facts<'b>], index: usize) -> Result<Vec<Tag>> {
        self.read(&self.tag_tensor(call, facts, index)?)
    }

    fn tagged(&self, result: NodeValue<'b>, tags: NodeValue<'b>) -> Result<Outcome<'b>> {
        let has_any = self.read(&tags)?.iter().any(|it| *it != Tag::Known);
        Ok((result, Facts { axes: Axes::default(), tags: has_any.then_some(tags) }))
    }

    /// The values that `sizes` have at run time.
    pub(super) fn with_lengths(&self, sizes: &NodeValue<'b>, tags: &NodeValue<'b>) -> Result<NodeValue<'b>> {
        let (all, builder) = (self.read(tags)?, self.builder);
        let words = all.iter().enumerate().try_fold(sizes.indices()?, |sizes, (index, tag)| match *tag {
            Tag::Known => Ok(sizes),
            Tag::Product => Err(refusal()),
            Tag::Is(length) => {
                let marks: Vec<i64> = (0..all.len()).map(|it| (it == index).into()).collect();
                let operands = [
                    sizes,
                    builder.integers(&sizes.shape(), Dtype::I32, &marks),
                    self.at_run_time(length).tensor(),
                ];
                Ok(builder
                    .map(operands, |[size, mark, length]| mark.is(Compare::Equal, 1).select(length, size)))
            }
        })?;
        Ok(sizes.like(words))
    }

    /// The axes of a tensor whose shape an input gives.
    fn axes_of_shape(&self, call: &Call<'b>, facts: &[Facts<'b>], index: usize) -> Result<Axes> {
        let axis = |tag| match tag {
            Tag::Known => Ok(Vec::new()),
            Tag::Product => Err(refusal()),
            Tag::Is(length) => Ok(self.whole(length)),
        };
        self.tags(call, facts, index)?.into_iter().map(axis).collect::<Result<_>>().map(Axes)
    }

    /// `None` unless the node gives sizes, or takes them as sizes.
    pub(super) fn on_sizes(&self, call: &Call<'b>, facts: &[Facts<'b>]) -> Result<Option<Outcome<'b>>> {
        let has_tags = |index: usize| facts.get(index).is_some_and(|it| it.tags.is_some());
        let are_known = (0..facts.len()).filter_map(|it| call.optional(it)).all(|it| it.form.is_known())
            && facts.iter().all(|it| it.axes.is_static());
        let only =
            |inputs: &[usize]| are_known && (0..facts.len()).all(|it| inputs.contains(&it) || !has_tags(it));
        let moved = |inputs: &[usize]| {
            let tags: Vec<_> = inputs
                .iter()
                .map(|&it| Ok((it, self.tag_tensor(call, facts, it)?)))
                .collect::<Result<_>>()?;
            self.tagged(single(call)?, single(&with(call, tags))?)
        };
        let shaped = |result: NodeValue<'b>, axes: Axes| Ok((result, Facts { axes, tags: None }));
        let is_wide = |element: Option<Element>| matches!(element, Some(Element::Signed(32 | 64)));
        Some(match &*call.node.operator() {
            "Shape" => self.shape(call, &facts[0].axes),
            "Gather" | "Identity" | "Reshape" | "Slice" | "Squeeze" | "Unsqueeze" if only(&[0]) => {
                moved(&[0])
            }
            "Concat" if are_known => moved(&Vec::from_iter(0..facts.len())),
            "Where" if only(&[1, 2]) => moved(&[1, 2]),
            "Cast" if are_known && is_wide(call.element("to")?) => {
                self.tagged(single(call)?, self.tag_tensor(call, facts, 0)?)
            }
            name @ ("Add" | "Div" | "Equal" | "Mul" | "Sub") if are_known => {
                return self.arithmetic(name, call, facts);
            }
            "ConstantOfShape" => shaped(single(call)?, self.axes_of_shape(call, facts, 0)?),
            "Expand" if !has_tags(0) => {
                let both = [
                    (call.input(0)?.shape(), facts[0].axes.clone()),
                    (call.sizes(1)?, self.axes_of_shape(call, facts, 1)?),
                ];
                shaped(single(call)?, self.broadcast(&both)?)
            }
            "Reshape" if !has_tags(0) => self.reshape(call, facts),
            "Range" => self.range(call, facts),
            "Slice" if !has_tags(0) => self.slice(call, facts),
            _ => return Ok(None),
        })
        .transpose()
    }

    fn shape(&self, call: &Call<'b>, axes: &Axes) -> Result<Outcome<'b>> {
        let (x, result) = (call.input(0)?, single(call)?);
        let tag = |axis: usize| match axes.length(axis, x.shape()[axis]) {
            Some(length) => Tag::Is(length),
            None if axes.of(axis).is_empty() => Tag::Known,
            None => Tag::Product,
        };
        let tags: Vec<Tag> = shape::told(call, x.rank()).map(tag).collect();
        self.tagged(result, self.as_tensor(&[tags.len()], &tags)?)
    }

    /// `None` if the result depends on the lengths in a way that no tag tells.
    fn arithmetic(&self, name: &str, call: &Call<'b>, facts: &[Facts<'b>]) -> Result<Option<Outcome<'b>>> {
        let result = single(call)?;
        let spread = |x: NodeValue<'b>| x.moved(|it| Ok(it.broadcast_to(&result.shape())));
        let [left, right] = [0, 1].map(|index| -> Result<Vec<Size>> {
            let tags = self.read(&spread(self.tag_tensor(call, facts, index)?)?)?;
            Ok(tags.into_iter().zip(numbers(&spread(call.input(index)?.clone())?)?).collect())
        });
        let longer = |length: Length, more: i64| {
            let extra =
                length.extra.checked_add(more).filter(|it| it.unsigned_abs() < self.room(length) as u64)?;
            Some((Tag::Is(Length { extra, ..length }), self.room(length) as i64))
        };
        let each = |((a, b), value): ((Size, Size), i64)| match (name, a, b) {
            (_, (Tag::Known, _), (Tag::Known, _)) => Some((Tag::Known, value)),
            ("Add", (Tag::Is(it), _), (Tag::Known, more)) | ("Add", (Tag::Known, more), (Tag::Is(it), _)) => {
                longer(it, more)
            }
            ("Sub", (Tag::Is(it), _), (Tag::Known, less)) => longer(it, less.checked_neg()?),
            ("Mul" | "Div", (tag, _), (Tag::Known, 1)) | ("Mul", (Tag::Known, 1), (tag, _)) => {
                Some((tag, value))
            }
            ("Mul", ..) => Some((Tag::Product, value)),
            ("Div", (Tag::Product, _), (Tag::Known, _)) => Some((Tag::Product, value)),
            // This is how a shape is searched for -1.
            ("Equal", _, (Tag::Known, ..0)) => Some((Tag::Known, 0)),
            _ => None,
        };
        let all: Option<Vec<_>> = left?.into_iter().zip(right?).zip(numbers(&result)?).map(each).collect();
        let Some((tags, values)): Option<(Vec<_>, Vec<_>)> = all.map(|it| it.into_iter().unzip()) else {
            return Ok(None);
        };
        let values = self.known(&result.shape(), result.element, &values)?;
        self.tagged(values, self.as_tensor(&result.shape(), &tags)?).map(Some)
    }

    /// Each dimension must end up in an axis whose size follows the length.
    fn reshape(&self, call: &Call<'b>, facts: &[Facts<'b>]) -> Result<Outcome<'b>> {
        let (old, result) = (call.input(0)?.shape(), single(call)?);
        let axes = facts[0].axes.reshaped(&old, &result.shape())?;
        for (axis, (tag, size)) in self.tags(call, facts, 1)?.into_iter().zip(call.integers(1)?).enumerate() {
            match tag {
                Tag::Is(length) => self.match_up(axes.of(axis), &self.whole(length))?,
                Tag::Product if !axes.of(axis).is_empty() => {}
                Tag::Known if size == 0 => self.match_up(axes.of(axis), facts[0].axes.of(axis))?,
                Tag::Known if size == -1 || axes.of(axis).is_empty() => {}
                _ => return Err(refusal()),
            }
        }
        Ok((result, Facts { axes, tags: None }))
    }

    fn range(&self, call: &Call<'b>, facts: &[Facts<'b>]) -> Result<Outcome<'b>> {
        let ([start, end, step], element) =
            ([0, 1, 2].map(|it| self.tags(call, facts, it)), call.input(0)?.element);
        let counting =
            |first: i64, count: usize| self.known(&[count], element, &Vec::from_iter((first..).take(count)));
        match (&start?[..], &end?[..], &step?[..], call.integer(2)?) {
            ([Tag::Known], &[Tag::Is(end)], [Tag::Known], 1)
                if (0..self.room(end) as i64).contains(&call.integer(0)?) =>
            {
                let first = call.integer(0)?;
                let axes = Axes(vec![self.whole(Length { extra: end.extra - first, ..end })]);
                Ok((counting(first, self.room(end))?, Facts { axes, tags: None }))
            }
            (&[Tag::Is(start)], &[Tag::Is(end)], [Tag::Known], 1) if start.dimension == end.dimension => {
                let steps = counting(0, (end.extra - start.extra).max(0) as usize)?;
                let places = self
                    .builder
                    .map([steps.indices()?, self.at_run_time(start).tensor()], |[step, first]| step + first);
                Ok((steps.like(places), Facts::default()))
            }
            _ => Err(refusal()),
        }
    }

    /// Along a dimension, it takes all, the first place, or the first places up to a length.
    fn slice(&self, call: &Call<'b>, facts: &[Facts<'b>]) -> Result<Outcome<'b>> {
        if [1, 3, 4].into_iter().any(|it| facts.get(it).is_some_and(|it| it.tags.is_some())) {
            return Err(refusal());
        }
        let (x, cuts) = (call.input(0)?, slice::cuts(call)?);
        let ends =
            call.optional(2).map_or(Ok(vec![Tag::Known; cuts.len()]), |_| self.tags(call, facts, 2))?;
        let (mut axes, mut result) = (facts[0].axes.clone(), single(call)?);
        for ((axis, [start, end, step]), tag) in cuts.into_iter().zip(ends) {
            let (size, own) = (x.shape()[axis], facts[0].axes.of(axis));
            let most = |length: Length| self.dimensions[length.dimension].most;
            match (tag, facts[0].axes.length(axis, size)) {
                (Tag::Known, _) if own.is_empty() => {}
                _ if (start, step) != (0, 1) => return Err(refusal()),
                (Tag::Known, Some(length)) if end >= most(length) as i64 => {}
                (Tag::Known, Some(_)) if end == 1 => axes = axes.with(axis, Vec::new()),
                (Tag::Is(length), Some(_)) => self.match_up(own, &self.whole(length))?,
                (Tag::Is(length), None) if own.is_empty() && size < most(length) => {
                    let name = &self.dimensions[length.dimension].name;
                    return Err(Fault::invalid(format!(
                        "it has only {size} places, fewer than the bound of {name:?}"
                    )));
                }
                (Tag::Is(length), None) if own.is_empty() => axes = axes.with(axis, self.whole(length)),
                _ => return Err(refusal()),
            }
            if let &[part] = axes.of(axis)
                && result.shape()[axis] < part.room
            {
                let mut amounts = vec![[0; 2]; x.rank()];
                amounts[axis][1] = part.room - result.shape()[axis];
                result = result.moved(|it| Ok(it.pad(&amounts, self.builder.integer(it.element(), 0))))?;
            }
        }
        Ok((result, Facts { axes, tags: None }))
    }
}
