//! Removes copies of whole buffers, so that a producer writes straight inside the next layer's padding.

use super::reshape::collapsed;
use crate::expr::{Access, Memory, Node};
use crate::loops::{Extents, MAX_LOOPS, STILL, dense_strides, volume};
use crate::nest::{BufferId, Nest, Output, Program};

/// Removes each copy of a whole buffer by moving that buffer to where it was copied.
///
/// In the buffers of `written_once`, no two nests write the same byte.
pub fn forward_copies(program: &mut Program, written_once: &[BufferId]) {
    let mut written_once = written_once.to_vec();
    let mut position = 0;
    while position < program.nests.len() {
        if forward(program, position, &mut written_once).is_none() {
            position += 1;
        }
    }
}

/// Removes the nest at `position`, if it is such a copy and every user of its source can follow.
fn forward(program: &mut Program, position: usize, written_once: &mut Vec<BufferId>) -> Option<()> {
    let copy = &program.nests[position];
    let source = copy.exprs.access(copy.result).filter(|_| copy.reduction.is_none())?;
    let Memory::Buffer(from) = source.memory else { return None };
    let to = copy.output.buffer;
    let element_bytes = copy.output_element().bytes();
    let is_whole = source.offset == 0
        && source.strides == dense_strides(copy.extents(), element_bytes)
        && volume(copy.extents()) * element_bytes == program.buffers[from].bytes;
    if !is_whole || program.buffers[from].binding.is_some() {
        return None;
    }
    let (earlier, later) = (&program.nests[..position], &program.nests[position + 1..]);
    let is_handed_over = earlier.iter().all(|nest| nest.output.buffer != to)
        && later.iter().all(|nest| !nest.buffers_read().contains(&from));
    if !is_handed_over && !written_once.contains(&to) {
        return None;
    }

    let embedding = Embedding::of(&collapsed(copy.clone()))?;
    let mut moved = Vec::new();
    for (index, nest) in program.nests.iter().enumerate() {
        if index == position || (nest.output.buffer != from && !nest.buffers_read().contains(&from)) {
            continue;
        }
        let mut accesses = vec![(nest.output_element(), nest.output.access())];
        for expr in nest.live() {
            match nest.exprs.node(expr) {
                Node::Load(access) => accesses.push((nest.exprs.element(expr), access.clone())),
                Node::Gather { memory, .. } if *memory == Memory::Buffer(from) => return None,
                _ => {}
            }
        }
        let relocate = |access: &Access, bytes: usize| match access.memory {
            Memory::Buffer(id) if id == from => embedding.relocate(access, nest.extents(), bytes),
            _ => Some(access.clone()),
        };
        accesses.iter().try_for_each(|(element, access)| relocate(access, element.bytes()).map(drop))?;
        moved.push((
            index,
            nest.with_accesses(*nest.extents(), |it, _| relocate(it, 1).unwrap_or_else(|| it.clone())),
        ));
    }
    let (producer, step) = moved.first().map(|(index, nest)| (*index, nest.step))?;
    let borders: Vec<usize> =
        (producer..position).filter(|&index| earlier[index].output.buffer == to).collect();
    for (index, nest) in moved {
        program.nests[index] = nest;
    }
    program.nests.remove(position);
    // The border joins the producer's kernel.
    for index in borders {
        program.nests[index].step = step;
        program.nests[producer..=index].rotate_right(1);
    }
    if !written_once.contains(&from) {
        written_once.retain(|&buffer| buffer != to);
    }
    Some(())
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
