//! Removes copies of whole buffers, so that a producer writes straight inside the next layer's padding, a
//! concatenation, a transposition, a carried tensor or the state.

use std::ops::Range;

use coralnpu_graph::{Element, Offset};
use coralnpu_target::Target;

use super::reshape::collapsed;
use crate::expr::{Access, Memory, Node};
use crate::flow::{BufferId, Does, Flow, Item, Place, Touch, needed_until};
use crate::loops::{Extents, MAX_LOOPS, STILL, dense_strides, per_loop, volume};
use crate::nest::{Nest, Output};

/// A buffer of up to this share of DTCM is likely to stay there.
const LIKELY_RESIDENT: usize = 4;

/// A producer that wrote fewer adjacent elements than these would leave lanes idle.
const LEAST_RUN: usize = 16;

/// Removes each copy of a whole buffer by moving that buffer to where it was copied.
///
/// In the buffers of `written_once`, no two nests write the same byte.
pub fn forward_copies(flow: &mut Flow, written_once: Vec<BufferId>, target: &Target) {
    let touches = flow.items.iter().map(|item| flow.touches(item)).collect();
    let dtcm_bytes = target.memory.dtcm.size as usize;
    let mut forwarder = Forwarder { flow, touches, written_once, dtcm_bytes };
    let mut position = 0;
    while position < forwarder.flow.items.len() {
        if forwarder.forward(position).is_none() {
            position += 1;
        }
    }
}

struct Forwarder<'a> {
    flow: &'a mut Flow,
    /// Those of each item.
    touches: Vec<Vec<Touch>>,
    written_once: Vec<BufferId>,
    dtcm_bytes: usize,
}

impl Forwarder<'_> {
    /// Removes the item at `position`, if it is such a copy and every user of its source can follow.
    fn forward(&mut self, position: usize) -> Option<()> {
        let copy = self.flow.items[position].nest()?;
        let reordered = in_order_of_source(copy).filter(|_| self.flow.lengths.is_empty());
        let (transposes, copy) = (reordered.is_some(), reordered.unwrap_or_else(|| copy.clone()));
        let from = whole_source(self.flow, &copy)?;
        let to = copy.output.buffer;
        let uses =
            |index: &usize| *index != position && self.touches[*index].iter().any(|it| it.root == from);
        let users: Vec<usize> = (0..self.touches.len()).filter(uses).collect();
        let producer = *users.first().filter(|_| !transposes || users.len() == 1)?;
        if !self.is_safe(position, from, &users, &copy) || !self.is_worthwhile(from, &users, to) {
            return None;
        }

        let embedding = Embedding::of(&collapsed(copy.clone()))?;
        let relocate = |&index: &usize| embedding.nest(self.flow.items[index].nest()?, from);
        let has_views =
            self.flow.buffers.iter().any(|it| matches!(it.place, Place::Inside(parent, _) if parent == from));
        match users.iter().map(relocate).collect::<Option<Vec<_>>>().filter(|_| !has_views) {
            Some(nests) => users
                .iter()
                .zip(nests)
                .for_each(|(&index, it)| self.flow.items[index] = Item::Nest(it.into())),
            None if embedding.levels.len() == 1 => {
                self.flow.buffers[from].place = Place::Inside(to, Offset::fixed(copy.output.offset));
            }
            None => return None,
        }
        users.iter().for_each(|&index| self.touches[index] = self.flow.touches(&self.flow.items[index]));
        self.flow.items.remove(position);
        self.touches.remove(position);

        if self.written_once.contains(&to) {
            self.join_borders(producer, position, copy.step, to);
        }
        if !self.written_once.contains(&from) {
            let (root, _) = self.flow.locate(to);
            self.written_once.retain(|&buffer| buffer != root);
        }
        Some(())
    }

    /// Whether the bytes that `copy` writes are free for as long as `users` need `from`.
    fn is_safe(&self, position: usize, from: BufferId, users: &[usize], copy: &Nest) -> bool {
        let (first, last) = (users[0], users[users.len() - 1].max(position));
        let (repeats, written) = (self.flow.repeats(), self.flow.written_by(copy));
        let writes_source =
            |&index: &usize| self.touches[index].iter().any(|it| it.root == from && it.does == Does::Write);
        let is_from_before_the_turn = repeats
            .iter()
            .any(|&(start, end)| (first..end).contains(&start) && (start..end).contains(&position));
        if written.root == from
            || is_from_before_the_turn
            || users.iter().filter(|&&index| index > position).any(writes_source)
        {
            return false;
        }
        // A concatenation that is begun earlier could lose a place in DTCM that it only just has.
        let bytes = self.flow.buffers[written.root].bytes;
        let may_share = bytes <= self.dtcm_bytes / LIKELY_RESIDENT || bytes > self.dtcm_bytes;
        let disturbs = |index: usize| {
            let overlaps = |it: &&Touch| {
                it.root == written.root
                    && it.bytes.start < written.bytes.end
                    && written.bytes.start < it.bytes.end
            };
            index != position
                && self.touches[index]
                    .iter()
                    .filter(overlaps)
                    .any(|it| index < position || it.does == Does::Write)
                && !self.flow.items[index].nest().is_some_and(|nest| may_share && self.is_beside(nest, copy))
        };
        self.written_once.contains(&copy.output.buffer)
            || !(first..=needed_until(&repeats, position, last)).any(disturbs)
    }

    /// Whether `nest` keeps to other columns of the rows that `copy` writes, as the parts of a concatenation do.
    fn is_beside(&self, nest: &Nest, copy: &Nest) -> bool {
        let (to, written) = (copy.output.buffer, copy.output.access());
        let is_there = |buffer: BufferId| self.flow.locate(buffer).0 == self.flow.locate(to).0;
        let is_apart = |pitch: i64| {
            let own = columns(copy, &written, copy.output_element(), pitch)?;
            let mut all = accesses(nest, is_there)?.into_iter();
            Some(all.all(|(element, access)| {
                match access.memory {
                    Memory::Buffer(buffer) if buffer == to => columns(nest, &access, element, pitch)
                        .is_some_and(|other| other.end <= own.start || own.end <= other.start),
                    Memory::Buffer(buffer) => !is_there(buffer),
                    Memory::Table(_) => true,
                }
            }))
        };
        self.flow.lengths.is_empty()
            && written.strides.into_iter().any(|pitch| pitch > 0 && is_apart(pitch) == Some(true))
    }

    /// Readers of a buffer that might stay in DTCM are not sent to one that cannot.
    fn is_worthwhile(&self, from: BufferId, users: &[usize], to: BufferId) -> bool {
        let (root, offset) = self.flow.locate(to);
        let is_external = offset.moves() || self.flow.buffers[root].place != Place::Free;
        let reads = |&index: &usize| {
            self.flow.items[index].nest().is_some()
                && self.touches[index].iter().any(|it| it.root == from && it.does == Does::Read)
        };
        !(is_external
            && self.flow.buffers[from].bytes <= self.dtcm_bytes / LIKELY_RESIDENT
            && users.iter().any(reads))
    }

    /// Moves the fills of `padded` that `step` made, and that come before `end`, into the kernel of `producer`.
    fn join_borders(&mut self, producer: usize, end: usize, step: usize, padded: BufferId) {
        let Some(joined) = self.flow.items[producer].nest().map(|nest| nest.step) else { return };
        for index in producer + 1..end {
            let Item::Nest(nest) = &mut self.flow.items[index] else { continue };
            if nest.step == step && nest.output.buffer == padded && nest.loads().is_empty() {
                nest.step = joined;
                self.flow.items[producer..=index].rotate_right(1);
                self.touches[producer..=index].rotate_right(1);
            }
        }
    }
}

/// What `nest` writes and loads. `None` if it gathers from a buffer that `matters`.
fn accesses(nest: &Nest, matters: impl Fn(BufferId) -> bool) -> Option<Vec<(Element, Access)>> {
    let mut all = vec![(nest.output_element(), nest.output.access())];
    for expr in nest.live() {
        match nest.exprs.node(expr) {
            Node::Load(access) => all.push((nest.exprs.element(expr), access.clone())),
            Node::Gather { memory: Memory::Buffer(buffer), .. } if matters(*buffer) => return None,
            _ => {}
        }
    }
    Some(all)
}

/// The bytes that `access` reaches in any row of `pitch` bytes, unless it runs over a row's end.
fn columns(nest: &Nest, access: &Access, element: Element, pitch: i64) -> Option<Range<i64>> {
    let strides = access.strides.map(|stride| stride % pitch);
    let reach = nest.reach(&Access { offset: access.offset % pitch, strides, ..access.clone() }, element);
    (0 <= reach.start && reach.end <= pitch).then_some(reach)
}

/// A transposition with its loops in the order in which its source lies, if it moves long runs of elements.
fn in_order_of_source(copy: &Nest) -> Option<Nest> {
    copy.exprs.access(copy.result).filter(|_| copy.reduction.is_none())?;
    let copy = collapsed(copy.clone());
    let (source, loops) = (copy.exprs.access(copy.result)?.strides, copy.loops(false));
    let mut sorted = loops.clone();
    sorted.sort_by_key(|&d| -source[d]);
    let fastest = *sorted.last()?;
    let has_runs = source[fastest] == copy.output.strides[fastest] && copy.extents()[fastest] >= LEAST_RUN;
    let from = per_loop(|d| loops.iter().position(|&it| it == d).map_or(d, |at| sorted[at]));
    let reordered =
        |access: &Access, _| Access { strides: from.map(|d| access.strides[d]), ..access.clone() };
    (has_runs && sorted != loops).then(|| copy.with_accesses(from.map(|d| copy.extents()[d]), reordered))
}

/// The buffer that `copy` reads from end to end, if the planner is free to place it.
fn whole_source(flow: &Flow, copy: &Nest) -> Option<BufferId> {
    let source = copy.exprs.access(copy.result).filter(|_| copy.reduction.is_none())?;
    let Memory::Buffer(from) = source.memory else { return None };
    let element_bytes = copy.output_element().bytes();
    let is_whole = source.offset == 0
        && source.strides == dense_strides(copy.extents(), element_bytes)
        && volume(copy.extents()) * element_bytes == flow.buffers[from].bytes;
    (is_whole && flow.buffers[from].place == Place::Free && !flow.lengths.contains(&from)).then_some(from)
}

/// Where the bytes of a dense buffer lie in a larger one.
struct Embedding {
    output: Output,
    /// Outermost first: a count, its stride in the dense buffer, and its stride in the larger one.
    levels: Vec<(i64, i64, i64)>,
}

impl Embedding {
    fn of(copy: &Nest) -> Option<Self> {
        let source = copy.exprs.access(copy.result)?;
        let mut levels: Vec<(i64, i64, i64)> = (0..MAX_LOOPS)
            .filter(|&d| copy.extents()[d] > 1)
            .map(|d| (copy.extents()[d] as i64, source.strides[d], copy.output.strides[d]))
            .collect();
        let run = match levels.pop_if(|(_, dense, sparse)| dense == sparse) {
            Some((count, stride, _)) => count * stride,
            None => copy.output_element().bytes() as i64,
        };
        levels.push((run, 1, 1));
        Some(Self { output: copy.output, levels })
    }

    /// `nest` with the larger buffer in place of `dense`, if all its accesses can follow.
    fn nest(&self, nest: &Nest, dense: BufferId) -> Option<Nest> {
        let accesses = accesses(nest, |buffer| buffer == dense)?;
        // A loop that runs on over the ends of rows becomes a loop over rows around a loop within one.
        for (_, access) in accesses.iter().filter(|(_, it)| it.memory == Memory::Buffer(dense)) {
            for (d, &(_, row, _)) in
                (0..MAX_LOOPS).flat_map(|d| self.levels.iter().map(move |level| (d, level)))
            {
                let (stride, reach) = (access.strides[d], access.strides[d] * nest.extents()[d] as i64);
                if 0 < stride && stride < row && row < reach && row % stride == 0 && reach % row == 0 {
                    return self.nest(&nest.with_split_loop(d, (row / stride) as usize)?, dense);
                }
            }
        }
        let relocate = |access: &Access, bytes: usize| match access.memory {
            Memory::Buffer(id) if id == dense => self.relocate(access, nest.extents(), bytes),
            _ => Some(access.clone()),
        };
        accesses.iter().try_for_each(|(element, access)| relocate(access, element.bytes()).map(drop))?;
        Some(nest.with_accesses(*nest.extents(), |it, _| relocate(it, 1).unwrap_or_else(|| it.clone())))
    }

    /// `None` if the access is not affine in the larger buffer, because a loop runs over a row's end.
    fn relocate(&self, access: &Access, extents: &Extents, element_bytes: usize) -> Option<Access> {
        let mut moved = Access { strides: STILL, ..self.output.access() };
        let mut rest = access.clone();
        for &(count, dense, sparse) in &self.levels {
            let mut reach = rest.offset / dense + if dense == 1 { element_bytes as i64 - 1 } else { 0 };
            moved.offset += rest.offset / dense * sparse;
            rest.offset %= dense;
            for (d, stride) in rest.strides.iter_mut().enumerate() {
                let digit = Some(*stride / dense).filter(|_| *stride >= 0)?;
                reach += digit * (extents[d] as i64 - 1);
                moved.strides[d] += digit * sparse;
                *stride %= dense;
            }
            if reach >= count {
                return None;
            }
        }
        Some(moved)
    }
}
