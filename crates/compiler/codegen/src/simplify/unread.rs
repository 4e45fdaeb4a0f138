//! Leaves out the results that nothing reads, such as those of every token but the one that a classifier takes.

use std::ops::Range;

use coralnpu_graph::Element;
use coralnpu_target::ROW_BYTES;

use crate::expr::{Access, Memory, Node};
use crate::flow::{BufferId, Does, Flow, Item};
use crate::loops::{MAX_LOOPS, PerLoop, moving, offsets, per_loop, volume};
use crate::nest::Nest;

/// A nest that would keep more than this share of its results keeps its round sizes.
const MOST_KEPT: f64 = 0.85;

/// With a shorter step along the fastest loop, its strided loads cost what is saved.
const LEAST_STEP: usize = 4;

/// From the last nest back, for one that computes less also reads less.
pub fn skip(flow: &mut Flow) {
    let (mut users, is_plain) = (flow.users(), flow.plain_buffers());
    for position in (0..flow.items.len()).rev() {
        let Some(nest) = flow.items[position].nest().filter(|it| is_plain[it.output.buffer]) else {
            continue;
        };
        let (buffer, users) = (nest.output.buffer, &mut users[nest.output.buffer]);
        users.dedup();
        let Some(is_read) = read_bytes(flow, nest, users) else { continue };
        let Some(smaller) = narrowed(nest, &is_read) else { continue };
        let written = flow.written_by(&smaller).bytes;
        flow.items[position] = Item::Nest(smaller.into());
        if users.iter().all(|&(user, does)| (user == position) == (does == Does::Write)) {
            let read = [is_read.iter().position(|it| *it), is_read.iter().rposition(|it| *it)];
            let kept = read
                .into_iter()
                .flatten()
                .fold(written, |all, it| all.start.min(it as i64)..all.end.max(it as i64 + 1));
            trim(flow, buffer, users, kept);
        }
    }
}

/// For each byte of the buffer that `nest` writes, whether it is read. `None` if that may be nearly all.
fn read_bytes(flow: &Flow, nest: &Nest, users: &[(usize, Does)]) -> Option<Vec<bool>> {
    let memory = Memory::Buffer(nest.output.buffer);
    let mut loads: Vec<(&Nest, &Access, Element)> = Vec::new();
    for &(position, _) in users {
        let user = flow.items[position].nest()?;
        for expr in user.live() {
            match user.exprs.node(expr) {
                Node::Load(access) if access.memory == memory => {
                    loads.push((user, access, user.exprs.element(expr)))
                }
                Node::Gather { memory: gathered, .. } if *gathered == memory => return None,
                _ => {}
            }
        }
    }
    let span = |user: &Nest, access: &Access| moving(user.extents(), &access.strides);
    let most =
        loads.iter().map(|(user, access, element)| volume(&span(user, access)) * element.bytes()).max()?;
    let written = volume(&nest.parallel_extents()) * nest.output_element().bytes();
    if most as f64 > MOST_KEPT * written as f64 {
        return None;
    }
    let mut is_read = vec![false; flow.buffers[nest.output.buffer].bytes];
    for (user, access, element) in loads {
        for offset in offsets(access.offset, &span(user, access), &access.strides) {
            is_read.get_mut(offset as usize..)?.get_mut(..element.bytes())?.fill(true);
        }
    }
    Some(is_read)
}

/// `nest` over the fewest evenly spaced steps of each loop that give all that is read.
fn narrowed(nest: &Nest, is_read: &[bool]) -> Option<Nest> {
    let (parallel, bytes) = (nest.parallel_extents(), nest.output_element().bytes());
    let mut is_needed: PerLoop<Vec<bool>> = per_loop(|d| vec![nest.reduces[d]; nest.extents()[d]]);
    for (mut index, offset) in
        offsets(nest.output.offset, &parallel, &nest.output.strides).into_iter().enumerate()
    {
        if is_read.get(offset as usize..)?.get(..bytes)?.contains(&true) {
            for d in (0..MAX_LOOPS).rev() {
                is_needed[d][index % parallel[d]] = true;
                index /= parallel[d];
            }
        }
    }
    let (fastest, mut runs) = (*nest.parallel_loops().last()?, [(0, 1, 1); MAX_LOOPS]);
    for (d, is_needed) in is_needed.iter().enumerate() {
        let needed: Vec<usize> = (0..is_needed.len()).filter(|&it| is_needed[it]).collect();
        let (&first, &last) = needed.first().zip(needed.last())?;
        let is_step = |step: &usize| {
            (d != fastest || *step >= LEAST_STEP)
                && needed.iter().all(|it| (it - first).is_multiple_of(*step))
        };
        let step = needed.get(1).map(|second| second - first).filter(is_step).unwrap_or(1);
        runs[d] = (first, step, (last - first) / step + 1);
    }
    let extents = runs.map(|(.., count)| count);
    (volume(&extents) as f64 <= MOST_KEPT * volume(nest.extents()) as f64).then(|| {
        nest.with_accesses(extents, |access, _| Access {
            memory: access.memory.clone(),
            offset: access.offset + (0..MAX_LOOPS).map(|d| runs[d].0 as i64 * access.strides[d]).sum::<i64>(),
            strides: per_loop(|d| if extents[d] > 1 { runs[d].1 as i64 * access.strides[d] } else { 0 }),
        })
    })
}

/// Shrinks `buffer` to the bytes that are `kept`, from the start of a row.
fn trim(flow: &mut Flow, buffer: BufferId, users: &[(usize, Does)], kept: Range<i64>) {
    let start = kept.start - kept.start % i64::from(ROW_BYTES);
    flow.buffers[buffer].bytes = (kept.end - start) as usize;
    for &(position, _) in users {
        if let Item::Nest(nest) = &mut flow.items[position] {
            **nest = nest.with_accesses(*nest.extents(), |access, _| {
                let shift = if access.memory == Memory::Buffer(buffer) { start } else { 0 };
                Access { offset: access.offset - shift, ..access.clone() }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::Place;
    use crate::loops::dense_strides;
    use crate::nest::Output;

    /// The extents of a copy of 40 rows of 32 bytes, and the bytes of its result, if only these rows of that are read.
    fn left_of(first: i64, step: i64, count: usize) -> ([usize; 2], usize) {
        let mut flow = Flow::default();
        let buffers =
            [Place::Binding(0), Place::Free, Place::Binding(1)].map(|place| flow.buffer(40 * 32, place));
        for (pair, (first, step, count)) in buffers.windows(2).zip([(0, 1, 40), (first, step, count)]) {
            let extents = per_loop(|d| [count, 32].get(d).copied().unwrap_or(1));
            let strides = per_loop(|d| [32 * step, 1].get(d).copied().unwrap_or(0));
            let read = Access { memory: Memory::Buffer(pair[0]), offset: 32 * first, strides };
            let output = Output { buffer: pair[1], offset: 0, strides: dense_strides(&extents, 1) };
            flow.push(Nest::map(0, extents, output, |it| it.load(Element::I8, read)));
        }
        skip(&mut flow);
        let extents = flow.items[0].nest().unwrap().extents();
        ([extents[0], extents[1]], flow.buffers[buffers[1]].bytes)
    }

    #[test]
    fn only_the_rows_that_are_read_are_made_and_kept() {
        assert_eq!(left_of(7, 1, 1), ([1, 32], 32));
        assert_eq!(left_of(3, 5, 4), ([4, 32], 16 * 32));
        assert_eq!(left_of(1, 1, 39), ([40, 32], 40 * 32));
    }
}
