//! Cuts a nest into nests that each do some steps of one parallel loop.

use std::ops::Range;

use crate::expr::Expr;
use crate::flow::{Flow, Item};
use crate::loops::{moving, volume};
use crate::nest::Nest;

/// The weights in the leading pieces of a recurrent product. The code of more would not fit ITCM beside the cell's.
const PIECE_BYTES: [usize; 2] = [24 << 10, 8 << 10];

/// Fewer weights stay in DTCM whole, and of more too small a share would.
const WEIGHT_BYTES: Range<usize> = 16 << 10..256 << 10;

/// The steps of a reduction that are worth unrolling.
const UNROLLED: usize = 16;

pub fn piece(nest: &Nest, d: usize, steps: Range<usize>) -> Nest {
    let mut extents = *nest.extents();
    extents[d] = steps.len();
    nest.with_accesses(extents, |access, _| {
        let mut access = access.clone();
        access.offset += steps.start as i64 * access.strides[d];
        access.strides[d] *= i64::from(steps.len() > 1);
        access
    })
}

/// The pieces of a product inside a repeat, whose weights may not fit DTCM. The planner holds all of a nest's
/// constants there or none, so it can then hold a part.
pub fn by_weights(flow: &Flow, nest: &Nest) -> Option<Vec<Nest>> {
    let exprs = &nest.exprs;
    let is_weight =
        |&it: &Expr| exprs.is_known(it) && nest.loops(true).iter().any(|&d| exprs.span(it)[d] > 1);
    let weights = exprs.reachable([nest.reduction?.term]).into_iter().find(is_weight)?;
    let (span, element) = (exprs.span(weights), exprs.element(weights));
    let bytes =
        volume(&span) * if !element.is_float() && exprs.range(weights).fits(8) { 1 } else { element.bytes() };
    let depth =
        |item: &Item| i32::from(matches!(item, Item::Repeat { .. })) - i32::from(matches!(item, Item::End));
    if !WEIGHT_BYTES.contains(&bytes) || flow.items.iter().map(depth).sum::<i32>() == 0 {
        return None;
    }
    let d = nest.loops(false).into_iter().max_by_key(|&d| span[d])?;
    let unit_bytes = bytes / span[d];
    let mut ends = vec![0];
    for piece_bytes in PIECE_BYTES {
        // Weights are padded to a power of two of units.
        let end = ends[ends.len() - 1] + (1 << (piece_bytes / unit_bytes).checked_ilog2()?);
        ends.extend((end < span[d]).then_some(end));
    }
    ends.push(span[d]);
    Some(ends.windows(2).map(|ends| without_remainder(piece(nest, d, ends[0]..ends[1]))).collect())
}

/// The last steps of an unrolled reduction take the room of a whole block of weights. So it is cut into a loop that
/// is unrolled whole and a loop around that, with the weights in an order that keeps the two apart.
fn without_remainder(nest: Nest) -> Nest {
    let [d] = nest.loops(true)[..] else { return nest };
    let (extent, count) = (nest.extents()[d], 1 << nest.extents()[d].trailing_zeros());
    let is_ragged = (4..=UNROLLED).contains(&count) && count < extent;
    let Some(split) = is_ragged.then(|| nest.with_split_loop(d, count)).flatten() else { return nest };
    split.with_accesses(*split.extents(), |access, element| {
        access.picked(element, &moving(split.extents(), &access.strides), d, |step| step)
    })
}
