//! Packs buffers into the arena, so that two share memory only if they are never needed together.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use coralnpu_target::ROW_BYTES;

use super::lifetime::overlap;

pub struct Block {
    pub bytes: u64,
    pub items: RangeInclusive<usize>,
}

/// The offset of each block, which starts a row, and the size of the arena. It takes the best of a few greedy orders.
pub fn pack(blocks: &[Block]) -> (Vec<u64>, u64) {
    let length = |block: &Block| (block.items.end() - block.items.start() + 1) as u64;
    type Key<'a> = &'a dyn Fn(&Block) -> Reverse<u64>;
    let keys: [Key; 4] = [
        &|block| Reverse(block.bytes),
        &|block| Reverse(block.bytes * length(block)),
        &|block| Reverse(u64::MAX - *block.items.start() as u64),
        // A block that ends inside a row wastes nothing if it is the last.
        &|block| Reverse(block.bytes.wrapping_sub(1) % u64::from(ROW_BYTES)),
    ];
    let packings = keys.map(|key| {
        let mut order: Vec<usize> = (0..blocks.len()).collect();
        order.sort_by_key(|&index| key(&blocks[index]));
        lowest_first(blocks, &order)
    });
    packings.into_iter().min_by_key(|(_, bytes)| *bytes).expect("there is an order")
}

/// Puts each block in turn in the lowest gap that holds it.
fn lowest_first(blocks: &[Block], order: &[usize]) -> (Vec<u64>, u64) {
    let mut offsets = vec![0; blocks.len()];
    // From low to high.
    let mut placed: Vec<(Range<u64>, &Block)> = Vec::new();
    for &index in order {
        let (block, mut start) = (&blocks[index], 0);
        for (taken, _) in placed.iter().filter(|(_, other)| overlap(&block.items, &other.items)) {
            if start + block.bytes <= taken.start {
                break;
            }
            start = start.max(taken.end.next_multiple_of(ROW_BYTES.into()));
        }
        offsets[index] = start;
        placed.insert(
            placed.partition_point(|(other, _)| other.start < start),
            (start..start + block.bytes, block),
        );
    }
    (offsets, placed.iter().map(|(taken, _)| taken.end).max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_that_are_needed_together_never_share_a_byte() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut block = || {
                let first = rng.usize(..20);
                Block { bytes: rng.u64(1..500), items: first..=first + rng.usize(..6) }
            };
            let blocks: Vec<_> = (0..30).map(|_| block()).collect();
            let (offsets, bytes) = pack(&blocks);
            for (a, b) in (0..30).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let is_below = |low: usize, high: usize| offsets[low] + blocks[low].bytes <= offsets[high];
                assert!(
                    !overlap(&blocks[a].items, &blocks[b].items) || is_below(a, b) || is_below(b, a),
                    "seed {seed}"
                );
                assert!(offsets[a] % 16 == 0 && offsets[a] + blocks[a].bytes <= bytes, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_chain_takes_its_largest_pair() {
        let sizes = [160, 640, 320, 480, 16];
        let blocks: Vec<_> =
            (0..).zip(sizes).map(|(index, bytes)| Block { bytes, items: index..=index + 1 }).collect();
        assert_eq!(pack(&blocks).1, 640 + 320);
    }
}
