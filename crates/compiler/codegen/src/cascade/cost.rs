//! A rough formula for the cycles and the DTCM of a segment, by which cascades are chosen before any code is made.

use coralnpu_target::{Place, ROW_BYTES, Target};

use super::link::{Link, Walk, Work};
use super::segment::Segment;
use crate::flow::BufferId;
use crate::kernel::copy::{expected_rows, row_cycles};
use crate::kernel::frame::typical_code_bytes;
use crate::kernel::matrix::SIDE;
use crate::loops::{MAX_LOOPS, moving, volume};

/// Cycles to start a kernel and reach its first block, and those of a copy or a fill within one.
const START_CYCLES: f64 = 150.0;
const COPY_START_CYCLES: f64 = 25.0;

/// Cycles for a byte that is copied in DTCM, and for one that is filled.
const COPY_CYCLES: f64 = 0.17;
const FILL_CYCLES: f64 = 0.09;

/// Cycles to finish a result, for a product of bytes on the matrix unit, and for a term on the vector unit.
const RESULT_CYCLES: f64 = 0.7;
const MATRIX_CYCLES: f64 = 1.0 / 130.0;
const TERM_CYCLES: f64 = 0.14;

/// Cycles to start a block of up to 64 channels on the matrix unit.
const BLOCK_CYCLES: f64 = 80.0;

/// The DTCM that is left for the address table, padded constants and tiles.
const SPARE_BYTES: usize = 1536;
const TILE_BYTES: usize = 2048;

/// With less room than this, the share that is added to a layer's work.
const CRAMPED_BYTES: usize = 8192;
const CRAMPED: f64 = 0.4;

/// What is read again around a tile, where windows overlap.
const HALO: f64 = 1.25;

pub struct Costs<'a> {
    pub target: &'a Target,
    pub is_resident: &'a dyn Fn(BufferId) -> bool,
    /// The DTCM that the resident buffers leave.
    pub room: usize,
}

impl Costs<'_> {
    /// `None` if it does not fit.
    pub fn cycles(&self, segment: &Segment) -> Option<f64> {
        let constants = segment.links.iter().map(|it| it.constant_bytes);
        let is_striped = segment.stripes > 1;
        let held = if is_striped { constants.clone().sum() } else { 0 };
        let is_external =
            |walk: &&Walk| segment.inner(walk.buffer).is_none() && !(self.is_resident)(walk.buffer);
        let stages =
            |link: &Link| matches!(link.work, Work::Nest(_)) && link.reads.iter().any(|it| is_external(&it));
        let tiles = if !is_striped || segment.links.iter().any(stages) { TILE_BYTES } else { 0 };
        let room =
            self.room.checked_sub(segment.inner_bytes() + held + held / 8 + SPARE_BYTES + tiles)? + tiles;
        let code: usize = segment.links.iter().map(code_bytes).sum();
        if segment.links.len() > 1 && code > self.target.kernel_bytes() as usize {
            return None;
        }

        let [weights, arena] =
            [Place::Weights, Place::Arena].map(|it| row_cycles(self.target, it, 8) / f64::from(ROW_BYTES));
        let link = |link: &Link| {
            let traffic = |walk: &Walk| bytes_on_bus(link, walk) * (arena + COPY_CYCLES / 2.0);
            let reads: f64 = link.reads.iter().filter(is_external).map(traffic).sum();
            let writes: f64 = [&link.write].into_iter().filter(is_external).map(traffic).sum();
            // If neither the inputs nor the weights fit, one of them is fetched again for each tile of the other.
            let (own, tile) = (link.constant_bytes as f64, 0.7 * room as f64);
            let again = |bytes: f64| (bytes / tile).ceil() - 1.0;
            let repeated =
                if is_striped { 0.0 } else { (reads * again(own)).min(own * weights * again(reads / arena)) };
            // A layer alone that has little room cuts its work into tiles that are too small.
            let is_cramped = segment.links.len() == 1 && room < CRAMPED_BYTES && reads + own > room as f64;
            let repeated = repeated.max(0.0) + if is_cramped { CRAMPED * work(link) } else { 0.0 };
            let turns = link.turns.as_ref().map_or(segment.stripes, |it| it.len());
            let start = if matches!(link.work, Work::Nest(_)) { START_CYCLES } else { COPY_START_CYCLES };
            turns as f64 * (work(link) + reads + writes + repeated) + segment.stripes as f64 * start
        };
        let fetch = |link: &Link| link.reads.iter().map(|it| bytes_on_bus(link, it) * arena).sum::<f64>();
        let before: f64 = segment.before.iter().map(|it| work(it) + fetch(it)).sum();
        let each_slice =
            segment.links.iter().map(link).sum::<f64>() + constants.sum::<usize>() as f64 * weights;
        let slices = segment.slices as f64;
        Some(slices * each_slice + if is_striped { slices * before } else { before } + code as f64 * weights)
    }
}

fn code_bytes(link: &Link) -> usize {
    typical_code_bytes(if let Work::Nest(nest) = link.work { Some(nest) } else { None })
}

fn work(link: &Link) -> f64 {
    let results = volume(&moving(&link.extents, &link.write.strides));
    let (terms, bytes) = (volume(&link.extents) as f64, (results * link.write.element.bytes()) as f64);
    match link.work {
        Work::Copy => bytes * COPY_CYCLES,
        Work::Fill(_) => bytes * FILL_CYCLES,
        Work::Nest(_) if link.suits_matrix => {
            let (channels, width) = (link.extents[link.fastest], link.reads[0].element.bytes() as f64);
            let pixels = results / channels;
            let filled = (pixels.next_multiple_of(SIDE) * channels.next_multiple_of(SIDE)) as f64;
            // Few channels share each load of the other factor among few products.
            let narrow = 1.0 + SIDE as f64 / channels.min(4 * SIDE) as f64;
            let blocks = (filled / (4 * SIDE * SIDE) as f64).ceil();
            filled * terms / results as f64 * width * MATRIX_CYCLES * narrow
                + results as f64 * RESULT_CYCLES
                + blocks * BLOCK_CYCLES
        }
        Work::Nest(_) => {
            let lanes = link.extents[link.fastest];
            // Half vectors take a fifth longer, and so do those that straddle rows.
            let whole = lanes.next_multiple_of(2 * SIDE) as f64 / lanes as f64;
            let halves = 1.2 * lanes.next_multiple_of(SIDE) as f64 / lanes as f64;
            let straddles = if lanes.is_multiple_of(SIDE) { 1.0 } else { 1.2 };
            // Unless it is sliced, a vector may hold several pixels.
            let idle = if link.slices > 1 { whole.min(halves) * straddles } else { 1.0 };
            (terms * TERM_CYCLES + results as f64 * RESULT_CYCLES) * idle
        }
    }
}

/// In whole rows, for one run of `link`.
fn bytes_on_bus(link: &Link, walk: &Walk) -> f64 {
    let (reach, element) = (walk.reach(&link.extents), walk.element.bytes());
    let (span, lanes) = ((reach.end - reach.start) as f64, link.extents[link.fastest]);
    let touched = (volume(&moving(&link.extents, &walk.strides)) * element) as f64;
    if walk.moves[0] == (lanes * element) as i64 && walk.strides[link.fastest] == element as i64 {
        // A slice of the channels.
        let others =
            walk.strides.iter().filter(|it| **it != element as i64).fold(walk.moves[0], |bits, it| bits | it);
        let rows = expected_rows(lanes, element as i64, element, others);
        return touched.min(span) * rows * f64::from(ROW_BYTES) / (lanes * element) as f64;
    }
    if touched > span {
        return span * HALO;
    }
    if !link.is_scattered(walk) {
        return touched;
    }
    let mut run = element;
    while let Some(d) = (0..MAX_LOOPS).find(|&d| link.extents[d] > 1 && walk.strides[d] == run as i64) {
        run *= link.extents[d];
    }
    touched * expected_rows(run, 1, 1, run as i64) * f64::from(ROW_BYTES) / run as f64
}
