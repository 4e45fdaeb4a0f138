//! Dimensions whose length is known only at run time, up to a bound.
//!
//! Each tensor is padded to the dimension's **room**, and operators are lowered as if that were the length. This module
//! follows which axes are padded, and masks the padding wherever an operator would take it into a result. An operator
//! that is not known to keep padding apart is refused.

mod axes;
mod rules;
mod sizes;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use coralnpu_layers::padded::{Dimension, Length, Sizes};
use coralnpu_layers::{Builder, Compare, Dtype, Fault, Result, Value};

use self::axes::{Axes, Part};
use crate::element::Element;
use crate::import::{Call, NodeValue, Slot, map};

/// Kernels take this many places at a time. A dimension with a bound of up to half of it gets no more room than that.
const GRAIN: usize = 16;

pub fn room_for(bound: usize) -> usize {
    if bound <= GRAIN / 2 { bound } else { bound.next_multiple_of(GRAIN) }
}

/// What a tensor has of the lengths.
#[derive(Clone, Default)]
struct Facts<'b> {
    axes: Axes,
    /// For known integers that came from a shape, the [`sizes::Tag`] of each.
    tags: Option<NodeValue<'b>>,
}

#[derive(Clone, Copy)]
enum Fill {
    Zero,
    Least,
    Greatest,
}

pub struct Bounded<'b> {
    builder: &'b Builder,
    /// Each has the bound that the user gave as its `most`.
    pub dimensions: Vec<Dimension<'b>>,
    /// For each room, the vector that tells kernels where they may stop.
    reaches: HashMap<usize, NodeValue<'b>>,
    facts: RefCell<HashMap<&'b str, Facts<'b>>>,
    /// Every length that a tag stands for.
    tagged: RefCell<Vec<Length>>,
    /// The padded tensors that have not yet met the vector that tells kernels where to stop.
    unreached: RefCell<HashSet<&'b str>>,
    /// For each dimension, the most by which an axis is longer than it.
    pub extras: RefCell<Vec<i64>>,
    /// The lengths that the model takes to be equal.
    pub equal: RefCell<Vec<[Length; 2]>>,
}

impl<'b> Bounded<'b> {
    /// `extras` are those that the model will turn out to have.
    pub fn new(builder: &'b Builder, bounds: &[(String, usize)], extras: &[i64]) -> Self {
        let dimension = |(name, most): &(String, usize)| Dimension {
            name: name.clone(),
            most: *most,
            length: builder.argument(&[], Dtype::I32),
        };
        let dimensions: Vec<Dimension> = bounds.iter().map(dimension).collect();
        let mut reaches = HashMap::new();
        for Dimension { name, most, .. } in &dimensions {
            let room = room_for(*most);
            reaches.entry(room).or_insert_with(|| {
                builder.start_layer(name);
                let alike = dimensions.iter().zip(extras).filter(|(it, _)| room_for(it.most) == room);
                let lengths: Vec<_> =
                    alike.map(|(it, &extra)| it.length.map(|length| length + extra)).collect();
                let greatest = |all: &[Value<'b>]| all[1..].iter().fold(all[0], |most, &it| most.max(it));
                NodeValue::new(builder.map_to(&lengths, &[room], greatest).as_length(), Element::I32)
            });
        }
        let (facts, tagged, equal, extras) =
            (RefCell::default(), RefCell::default(), RefCell::default(), extras.to_vec().into());
        Self { builder, dimensions, reaches, facts, tagged, unreached: RefCell::default(), extras, equal }
    }

    fn room(&self, length: Length) -> usize {
        room_for(self.dimensions[length.dimension].most)
    }

    /// An axis of that length.
    fn whole(&self, length: Length) -> Vec<Part> {
        let extra = &mut self.extras.borrow_mut()[length.dimension];
        *extra = length.extra.max(*extra);
        vec![Part { length, room: self.room(length), inner: 1 }]
    }

    /// As an i32.
    fn at_run_time(&self, Length { dimension, extra }: Length) -> NodeValue<'b> {
        NodeValue::new(self.dimensions[dimension].length.map(|it| it + extra), Element::I32)
    }

    /// An input of the model, which has one of the dimensions, or none, along each axis.
    pub fn input(
        &self,
        name: &'b str,
        x: &NodeValue<'b>,
        dimensions: &[Option<usize>],
    ) -> Result<NodeValue<'b>> {
        let axis = |it: &Option<usize>| {
            it.map_or(Vec::new(), |dimension| self.whole(Length { dimension, extra: 0 }))
        };
        let axes = Axes(dimensions.iter().map(axis).collect());
        self.define(name, x, Facts { axes, tags: None }, false)
    }

    /// Unless a tensor `is_reached` already, the first that the NPU can compute becomes so.
    fn define(
        &self,
        name: &'b str,
        x: &NodeValue<'b>,
        facts: Facts<'b>,
        is_reached: bool,
    ) -> Result<NodeValue<'b>> {
        let waits = x.element == Element::I64 || x.form.is_known();
        let x = if is_reached || waits { x.clone() } else { self.reaching(x, &facts.axes)? };
        if !facts.axes.is_static() || facts.tags.is_some() {
            self.unreached.borrow_mut().extend((waits && !is_reached).then_some(name));
            self.facts.borrow_mut().insert(name, facts);
        }
        Ok(x)
    }

    /// The same values up to each length, computed from the vector that has it. That lets kernels stop there.
    fn reaching(&self, x: &NodeValue<'b>, axes: &Axes) -> Result<NodeValue<'b>> {
        axes.parts().try_fold(x.clone(), |x, (axis, part)| {
            let places = self.places(&x, axis, part);
            let reach = self.reaches[&part.room].reshape(&places.shape())?;
            map([&x, &places, &reach], x.element, |[it, place, reach]| {
                place.is(Compare::Less, reach).select(it, x.element.zero())
            })
        })
    }

    /// For each position along an axis of `x`, its place in the dimension of one part of that.
    fn places(&self, x: &NodeValue<'b>, axis: usize, part: Part) -> NodeValue<'b> {
        let size = x.shape()[axis];
        let shape: Vec<usize> = (0..x.rank()).map(|it| if it == axis { size } else { 1 }).collect();
        let places: Vec<i64> = (0..size).map(|it| (it / part.inner % part.room) as i64).collect();
        NodeValue::new(self.builder.integers(&shape, Dtype::I32, &places), Element::I32)
    }

    /// `x` with `fill` in the padding along some of its axes.
    fn masked(&self, x: &NodeValue<'b>, axes: &Axes, along: &[usize], fill: Fill) -> Result<NodeValue<'b>> {
        axes.parts().filter(|(axis, _)| along.contains(axis)).try_fold(x.clone(), |x, (axis, part)| {
            let operands = [&x, &self.places(&x, axis, part), &self.at_run_time(part.length)];
            map(operands, x.element, |[it, place, length]| {
                let is_inside = place.is(Compare::Less, length);
                match fill {
                    Fill::Zero => is_inside.select(it, x.element.zero()),
                    Fill::Least if x.element.is_float() => is_inside.select(it, f32::NEG_INFINITY),
                    Fill::Greatest if x.element.is_float() => is_inside.select(it, f32::INFINITY),
                    Fill::Least => is_inside.select(it, it.element().limits()[0]),
                    Fill::Greatest => is_inside.select(it, it.element().limits()[1]),
                }
            })
        })
    }

    pub fn has_facts(&self, name: &str) -> bool {
        self.facts.borrow().contains_key(name)
    }

    /// A result of the model.
    pub fn output(&self, name: &str, y: NodeValue<'b>) -> Result<(NodeValue<'b>, Sizes)> {
        let Facts { axes, tags } = self.facts.borrow().get(name).cloned().unwrap_or_default();
        let size = |(axis, size): (usize, usize)| match axes.of(axis) {
            [] => Ok(None),
            &[Part { length, room, inner }] if room * inner == size => Ok(Some((length, inner))),
            _ => Err(Fault::unsupported("it has a dimension with a bound inside another")),
        };
        let sizes = y.shape().into_iter().enumerate().map(size).collect::<Result<_>>()?;
        Ok((tags.map_or(Ok(y.clone()), |tags| self.with_lengths(&y, &tags))?, sizes))
    }

    pub fn lower(&self, call: &Call<'b>) -> Result<Vec<Slot<'b>>> {
        if !call.node.input.iter().any(|it| self.has_facts(it)) {
            return super::lower(call);
        }
        let facts = |name: &String| self.facts.borrow().get(&**name).cloned().unwrap_or_default();
        let facts: Vec<Facts> = call.node.input.iter().map(facts).collect();
        let results = match self.on_sizes(call, &facts)? {
            Some(result) => vec![result],
            None => self.on_data(call, &facts)?,
        };
        let padded = call.node.input.iter().zip(&facts).filter(|(_, facts)| !facts.axes.is_static());
        let is_reached = padded.into_iter().any(|(it, _)| !self.unreached.borrow().contains(&**it));
        let define = |(name, (result, facts)): (&'b String, _)| {
            self.define(name, &result, facts, is_reached).map(Slot::from)
        };
        call.node.output.iter().zip(results).map(define).collect()
    }
}

pub fn refusal() -> Fault {
    Fault::unsupported("it cannot take a length that is known only at run time; give --dim one size")
}

/// The results as they are with the room for the length.
fn plain<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    super::lower(call)?.into_iter().map(Slot::operand).collect()
}

fn single<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    plain(call)?.into_iter().next().ok_or(Fault::Shapes)
}

/// The same node with some other inputs.
fn with<'b>(call: &Call<'b>, changed: impl IntoIterator<Item = (usize, NodeValue<'b>)>) -> Call<'b> {
    let mut inputs: Vec<_> = (0..call.slots.len()).map(|it| call.optional(it).cloned()).collect();
    for (index, input) in changed {
        inputs.resize(inputs.len().max(index + 1), None);
        inputs[index] = Some(input);
    }
    call.with_inputs(inputs)
}
