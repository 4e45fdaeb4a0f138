//! The code that brings a nest's constants into DTCM before it runs, from where they are stored to its site.

use std::ops::Range;

use super::copy::{RowCycles, Transfer};
use super::tiles::cursor_at;
use super::{Home, Surroundings, prefetch};
use crate::asm::{Asm, Code, Hoist};

/// The core copies those `bytes` of them. Each turn of the outermost repeat has its own, `stride` bytes further on.
pub fn copy(site: &Surroundings, stored: Home, bytes: Range<usize>, stride: usize) -> Option<Code> {
    let mut asm = Asm::new(Hoist::Nothing);
    let from = cursor_at(&mut asm, site, stored, &[stride as i64], bytes.start as i64);
    let to = cursor_at(&mut asm, site, site.constants, &[], bytes.start as i64);
    Transfer::contiguous(bytes.len()).emit(
        &mut asm,
        from,
        to,
        RowCycles::inward(site.target, stored.place()),
    );
    asm.finish(site.target, None)
}

/// The DMA engine fetches their first `bytes` to an `address`, with its descriptor from `room` on. Gives the code that
/// starts it, and that which waits for it.
pub fn fetch(site: &Surroundings, stored: Home, address: u32, bytes: usize, room: u32) -> Option<[Code; 2]> {
    let [mut start, mut wait] = [(); 2].map(|_| Asm::new(Hoist::Nothing));
    let source = cursor_at(&mut start, site, stored, &[], 0);
    prefetch::start(&mut start, source, address, bytes, room);
    prefetch::wait(&mut wait);
    Some([start.finish(site.target, None)?, wait.finish(site.target, None)?])
}
