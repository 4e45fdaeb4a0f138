//! Finds the nests whose constants the DMA engine could fetch while an earlier nest computes.

use coralnpu_target::{Place, ROW_BYTES, Target};

use super::choose::Options;
use crate::flow::Nesting;
use crate::kernel::{prefetch, scalar};
use crate::loops::volume;

/// With fewer, to start the engine and to wait for it takes longer than to copy them.
const LEAST_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub struct Ahead {
    /// The item during which the engine works, and how many bytes it can fetch in that time.
    pub during: usize,
    pub bytes: usize,
}

/// One for each item.
pub fn find(options: &[Option<Options>], nestings: &[Nesting], target: &Target) -> Vec<Option<Ahead>> {
    let rows = |count: usize| prefetch::cycles(target, Place::Weights, count * ROW_BYTES as usize);
    let mut last: Option<Ahead> = None;
    let each = |(index, (options, nesting)): (usize, (&Option<Options>, &Nesting))| {
        let Some(options) = options.as_ref().filter(|_| nesting.depth == 0 && target.fetches_by_dma) else {
            last = None;
            return None;
        };
        if scalar::is_copy(options.nest) {
            return None;
        }
        let is_worthwhile =
            |it: &Ahead| options.constant_bytes >= LEAST_BYTES && 2 * it.bytes >= options.constant_bytes;
        let ahead = last.filter(is_worthwhile);
        // A nest that uses each constant once keeps the bus busy with them, and the engine shares that bus.
        let streams = ahead.is_none() && volume(options.nest.extents()) <= options.constant_bytes;
        let hidden = options.least_cycles().saturating_sub(rows(0)) / (rows(1) - rows(0));
        last = (!streams).then_some(Ahead { during: index, bytes: hidden as usize * ROW_BYTES as usize });
        ahead
    };
    options.iter().zip(nestings).enumerate().map(each).collect()
}
