//! When each buffer's memory is needed.

use std::ops::RangeInclusive;

use crate::flow::{BufferId, Claim, Does, Flow, Item, Place, needed_until};

/// A buffer that is no view, and that some item uses.
#[derive(Clone)]
pub struct Lifetime {
    pub buffer: BufferId,
    pub bytes: usize,
    /// The items from its first use to its last.
    pub items: RangeInclusive<usize>,
    /// How often it is written or read in all, which is at least once.
    pub uses: u64,
    pub claim: Claim,
    /// Itself and its views, each with its offset.
    pub names: Vec<(BufferId, u32)>,
    /// Whether a general kernel uses it, which finds it through a pointer that commands set.
    pub is_pointed_to: bool,
}

impl Lifetime {
    pub fn overlaps(&self, other: &Self) -> bool {
        overlap(&self.items, &other.items)
    }
}

pub fn overlap(a: &RangeInclusive<usize>, b: &RangeInclusive<usize>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
}

/// In the order of their first use. Each item runs so many `times`.
pub fn lifetimes(flow: &Flow, times: &[u64]) -> Vec<Lifetime> {
    let mut found: Vec<Lifetime> = Vec::new();
    let mut positions = vec![None; flow.buffers.len()];
    let repeats = flow.repeats();
    for (index, item) in flow.items.iter().enumerate() {
        for name in item.buffers() {
            let (buffer, offset) = flow.locate(name);
            let position = *positions[buffer].get_or_insert_with(|| {
                let bytes = flow.buffers[buffer].bytes;
                found.push(Lifetime {
                    buffer,
                    bytes,
                    items: index..=index,
                    uses: 1,
                    claim: flow.buffers[buffer].claim,
                    names: Vec::new(),
                    is_pointed_to: false,
                });
                found.len() - 1
            });
            let it = &mut found[position];
            let first = *it.items.start();
            let made = if flow.buffers[buffer].place == Place::Free { first } else { 0 };
            it.items = first..=needed_until(&repeats, made, index).max(*it.items.end());
            it.is_pointed_to |= matches!(item, Item::General { .. });
            if it.names.iter().all(|&(other, _)| other != name) {
                it.names.push((name, offset.start as u32));
            }
        }
        for read in flow.touches(item).into_iter().filter(|touch| touch.does == Does::Read) {
            positions[read.root].iter().for_each(|&position| found[position].uses += times[index]);
        }
    }
    found
}
