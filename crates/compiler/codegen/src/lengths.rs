//! Finds the loops that run along a dimension whose length is known only at run time, so that kernels can stop early.
//!
//! Such a tensor is padded to the dimension's **room**, and the model is right when all of it is computed: it masks what
//! a reduction would take from the padding. So a loop may stop at the length, and leave rubbish behind, provided that every
//! loop that reads its results stops there too. That is followed from each of [`Model::lengths`] through the buffers. If
//! it is lost anywhere, no loop stops early.
//!
//! [`Model::lengths`]: coralnpu_graph::Model::lengths

use rustc_hash::FxHashMap as HashMap;

use crate::expr::{Access, Memory};
use crate::flow::{BufferId, Flow, Item};
use crate::loops::{MAX_LOOPS, UNIT_LOOP};
use crate::nest::{Bound, Nest};

/// A length along which something is reduced is rounded up to a multiple of this, so that blocks stay whole.
const GRAIN: i64 = 8;

/// Repeats are nested no deeper in a cascade.
const DEPTH: usize = 2;

/// How a buffer's bytes lie along a dimension: `first + Σ moves · turn + address / stride % count`.
#[derive(Clone, Copy, PartialEq)]
struct Axis {
    length: BufferId,
    stride: i64,
    count: i64,
    first: i64,
    moves: [i64; DEPTH],
}

/// The same for the steps of a loop, of which `unit` make one along the dimension.
#[derive(Clone, Copy, PartialEq)]
struct Along {
    length: BufferId,
    unit: i64,
    first: i64,
    moves: [i64; DEPTH],
}

/// An access, in the buffer that has its memory.
struct Walk {
    root: BufferId,
    access: Access,
    moves: [i64; DEPTH],
}

enum Found {
    Nothing,
    Loop(usize, Along),
    /// Only the turns of a cascade do.
    Turns(Along),
    /// The loop also runs along what is outside the dimension, after so many steps.
    Joined(usize, usize),
}

struct Tracker<'a> {
    flow: &'a Flow,
    axes: HashMap<BufferId, Vec<Axis>>,
    /// Those of each open repeat.
    turns: Vec<i64>,
    /// Whether a loop takes only one step for each place.
    steps_by_place: bool,
}

/// Gives each dimension loops that run along nothing else, so that cascades are cut between its places.
pub fn separate(flow: &mut Flow) {
    for (position, nest) in tracked(flow, true).unwrap_or_default() {
        flow.items[position] = Item::Nest(Nest { bounds: Vec::new(), ..nest }.into());
    }
}

/// Gives each nest its bounds.
pub fn bound(flow: &mut Flow) {
    let Some(mut nests) = tracked(flow, false) else { return };
    let reduced: Vec<BufferId> = (nests.iter())
        .flat_map(|(_, nest)| nest.bounds.iter().filter(|it| nest.reduces[it.along]).map(|it| it.length))
        .collect();
    for bound in
        nests.iter_mut().flat_map(|(_, nest)| &mut nest.bounds).filter(|it| reduced.contains(&it.length))
    {
        bound.grain = 1 << (room(flow, bound.length) | GRAIN).trailing_zeros();
    }
    nests.into_iter().for_each(|(position, nest)| flow.items[position] = Item::Nest(nest.into()));
}

fn room(flow: &Flow, length: BufferId) -> i64 {
    flow.buffers[length].bytes as i64 / 4
}

fn tracked(flow: &Flow, steps_by_place: bool) -> Option<Vec<(usize, Nest)>> {
    let mut tracker = Tracker { flow, axes: HashMap::default(), turns: Vec::new(), steps_by_place };
    for &length in &flow.lengths {
        let axis = Axis { length, stride: 4, count: room(flow, length), first: 0, moves: [0; DEPTH] };
        (flow.locate(length).0 == length).then(|| tracker.axes.insert(length, vec![axis]))?;
    }
    let mut nests = Vec::new();
    for (position, item) in flow.items.iter().enumerate().filter(|_| !flow.lengths.is_empty()) {
        let is_reached = |it: &BufferId| tracker.axes.contains_key(&flow.locate(*it).0);
        match item {
            Item::Nest(nest) => nests.push((position, tracker.follow(Nest::clone(nest))?)),
            Item::General { .. } if item.buffers().iter().any(is_reached) => return None,
            Item::General { .. } => {}
            Item::Repeat { count, .. } => tracker.turns.push((*count).into()),
            Item::End => drop(tracker.turns.pop()),
        }
    }
    Some(nests)
}

impl Tracker<'_> {
    fn walk(&self, access: &Access) -> Option<Walk> {
        let Memory::Buffer(buffer) = access.memory else { return None };
        let (root, offset) = self.flow.locate(buffer);
        let access = Access { offset: access.offset + offset.start, ..access.clone() };
        Some(Walk {
            root,
            access,
            moves: std::array::from_fn(|it| offset.strides.get(it).copied().unwrap_or(0)),
        })
    }

    fn follow(&mut self, mut nest: Nest) -> Option<Nest> {
        let mut loops: [Option<Along>; MAX_LOOPS] = [None; MAX_LOOPS];
        let reads: Vec<Walk> = nest.loads().into_iter().filter_map(|(_, access)| self.walk(access)).collect();
        for walk in &reads {
            for &axis in self.axes.get(&walk.root).into_iter().flatten() {
                match self.find(&nest, walk, axis)? {
                    Found::Nothing => {}
                    Found::Turns(along) => {
                        let is_free = |&d: &usize| {
                            nest.extents()[d] == 1
                                && !nest.reduces[d]
                                && loops[d].is_none_or(|it| it == along)
                        };
                        loops[(0..UNIT_LOOP).rfind(is_free)?] = Some(along);
                    }
                    Found::Loop(d, along)
                        if self.steps_by_place && along.unit > 1 && nest.extents()[d] as i64 > along.unit =>
                    {
                        return self.follow(nest.with_split_loop(d, along.unit as usize)?);
                    }
                    Found::Loop(d, along) => (*loops[d].get_or_insert(along) == along).then_some(())?,
                    Found::Joined(d, count) => return self.follow(nest.with_split_loop(d, count)?),
                }
            }
        }
        let write = self.walk(&nest.output.access())?;
        for (d, along) in loops.into_iter().enumerate().filter_map(|(d, it)| Some((d, it?))) {
            let Along { length, unit, first, moves } = along;
            if !nest.reduces[d] {
                let axis = self.written(&nest, &write, d, along)?;
                let known = self.axes.entry(write.root).or_default();
                match known.iter().find(|it| it.stride == axis.stride) {
                    Some(other) => (*other == axis).then_some(())?,
                    None => known.push(axis),
                }
            }
            nest.bounds.push(Bound { along: d, length, grain: 1, unit, first, moves: moves.to_vec() });
        }
        Some(nest)
    }

    /// The loop with which `walk` goes along `axis`. `None` if it does so in some other way.
    fn find(&self, nest: &Nest, Walk { access, moves, .. }: &Walk, axis: Axis) -> Option<Found> {
        let (Axis { length, stride, count, .. }, period) = (axis, axis.stride * axis.count);
        let span = |d: usize| access.strides[d] * nest.extents()[d] as i64;
        let (along, inner): (Vec<usize>, Vec<usize>) =
            (0..MAX_LOOPS).filter(|&d| access.strides[d] % period != 0).partition(|&d| span(d) > stride);
        let turns = |depth: usize| self.turns.get(depth).map_or(0, |it| it - 1);
        let within: i64 = (inner.into_iter().map(|d| span(d) - access.strides[d]))
            .chain((0..DEPTH).map(|it| moves[it] % stride * turns(it)))
            .sum();
        let digit = |bytes: i64| bytes / stride % count;
        let (first, steps) = (digit(access.offset), moves.map(digit));
        let last = first + (0..DEPTH).map(|it| steps[it] * turns(it)).sum::<i64>();
        let moves = std::array::from_fn(|it| steps[it] + axis.moves[it]);
        let found = |unit| Along { length, unit, first: first + axis.first, moves };
        let step = along.first().map_or(stride, |&d| access.strides[d]);
        if self.turns.len() > DEPTH || access.offset < 0 || access.offset % stride + within >= step {
            return None;
        }
        match along[..] {
            // It reads one place, which the model names.
            [] if moves == [0; DEPTH] => Some(Found::Nothing),
            [] => (last < count).then(|| Found::Turns(found(1))),
            [d] if stride % step != 0 || span(d) % stride != 0 => None,
            [d] if span(d) > period => {
                (span(d) % period == 0).then_some(Found::Joined(d, (period / step) as usize))
            }
            [d] => (last + span(d) / stride <= count).then(|| Found::Loop(d, found(stride / step))),
            _ => None,
        }
    }

    /// The axis that loop `d` writes: of a whole tensor, or else of a cascade's window.
    fn written(&self, nest: &Nest, write: &Walk, d: usize, along: Along) -> Option<Axis> {
        let (length, places) = (along.length, nest.extents()[d] as i64 / along.unit);
        let moved = (0..DEPTH).find(|&it| along.moves[it] != 0).map(|it| write.moves[it] / along.moves[it]);
        let stride = match (write.access.strides[d] * along.unit, moved) {
            // All of the buffer is one place.
            (0, None | Some(0)) => 1 << u32::BITS,
            (0, Some(stride)) | (stride, _) => stride,
        };
        let whole = Axis { length, stride, count: room(self.flow, length), first: 0, moves: [0; DEPTH] };
        let window = Axis { count: places, first: along.first, moves: along.moves, ..whole };
        let agrees = |axis: &Axis| match self.find(nest, write, *axis) {
            Some(Found::Loop(e, it)) => (e, it) == (d, along),
            Some(Found::Turns(it)) => places == 1 && it == Along { unit: 1, ..along },
            _ => false,
        };
        [whole].into_iter().chain((write.moves == [0; DEPTH]).then_some(window)).find(agrees)
    }
}

#[cfg(test)]
mod tests {
    use coralnpu_graph::Element::I32;

    use super::*;
    use crate::flow::Place;
    use crate::loops::per_loop;
    use crate::nest::Output;

    /// Copies the words of the last buffer, by loops with these extents and strides in words, into a new one.
    fn copy(flow: &mut Flow, loops: &[(usize, i64)]) {
        let (from, extents) =
            (BufferId(flow.buffers.len() - 1), per_loop(|d| loops.get(d).map_or(1, |it| it.0)));
        let buffer = flow.buffer(4 * crate::loops::volume(&extents), Place::Free);
        let output = Output { buffer, offset: 0, strides: crate::loops::dense_strides(&extents, 4) };
        let read = Access {
            memory: Memory::Buffer(from),
            offset: 0,
            strides: per_loop(|d| loops.get(d).map_or(0, |it| 4 * it.1)),
        };
        flow.push(Nest::map(0, extents, output, |it| it.load(I32, read)));
    }

    /// For each nest, the extent and the unit of each bounded loop. The first makes `[3, length, 5]`, with room for 16.
    fn bounds_with(loops: &[(usize, i64)]) -> Vec<Vec<(usize, i64)>> {
        let mut flow = Flow::default();
        flow.lengths = vec![flow.buffer(4 * 16, Place::Free)];
        copy(&mut flow, &[(3, 0), (16, 1), (5, 0)]);
        copy(&mut flow, loops);
        bound(&mut flow);
        let each = |nest: &Nest| nest.bounds.iter().map(|it| (nest.extents()[it.along], it.unit)).collect();
        flow.items.iter().filter_map(Item::nest).map(each).collect()
    }

    #[test]
    fn a_length_is_followed_through_a_transposition_and_out_of_a_flat_loop() {
        assert_eq!(bounds_with(&[(5, 1), (16, 5), (3, 80)]), [[(16, 1)], [(16, 1)]]);
        assert_eq!(bounds_with(&[(240, 1)]), [[(16, 1)], [(80, 5)]]);
    }

    #[test]
    fn where_it_is_lost_no_loop_stops_early() {
        for loops in [&[(8, 10)][..], &[(14, 5), (3, 5)], &[(20, 5)]] {
            assert_eq!(bounds_with(loops), [[], []], "{loops:?}");
        }
    }
}
