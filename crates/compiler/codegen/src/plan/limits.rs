//! Holds the planner to the user's limits, and to those of lengths that are known only at run time.

use std::ops::Range;

use coralnpu_target::Target;

use crate::kernel::matrix::SIDE;
use crate::kernel::schedule::{Blocking, Method};
use crate::nest::{Bound, Nest};

/// The addresses of DTCM that the address table, tiles and resident buffers share.
pub fn usable_dtcm(target: &Target) -> Range<u32> {
    let dtcm = target.memory.dtcm;
    dtcm.base..dtcm.base + target.limits.partition.map_or(dtcm.size, |it| it.tile_bytes(dtcm.size))
}

/// `blocking` with blocks that divide each loop that may stop early, and that pass its end by little or, in a
/// reduction, not at all.
pub fn within_bounds(nest: &Nest, mut blocking: Blocking) -> Blocking {
    for &Bound { along: d, unit, grain, .. } in &nest.bounds {
        let fits = |&size: &usize| {
            nest.extents()[d].is_multiple_of(size)
                && if nest.reduces[d] {
                    (unit * grain) % size as i64 == 0
                } else {
                    size <= SIDE * unit as usize
                }
        };
        let size = (1..=blocking.block[d]).rfind(fits).unwrap_or(1);
        if std::mem::replace(&mut blocking.block[d], size) != size && d == blocking.vector {
            blocking.segments = 1;
        }
        blocking.short_tail.take_if(|it| *it == d);
    }
    blocking
}

/// `blocking` with no loop unrolled further than the limit. Lanes, and the rows of a matrix tile, are not unrolling.
pub fn cap_unrolling(nest: &Nest, mut blocking: Blocking, target: &Target) -> Blocking {
    let Some(most) = target.limits.max_unroll.map(|most| most as usize) else { return blocking };
    let order = blocking.order(nest);
    // Any other reduction loop is unrolled whole or not at all.
    let partial = order.reductions.last().copied();
    // The matrix unit loads packed steps in groups, so a remainder's must have no gaps between them.
    let leaves_gaps = blocking.is_matrix() && partial.is_some_and(|d| blocking.block[d] > most);
    for d in order.steps {
        if blocking.block[d] > most || leaves_gaps {
            blocking.block[d] = if Some(d) == partial { most } else { 1 };
        }
    }
    match &mut blocking.method {
        Method::Matrix(matrix) => matrix.drained = most.min(matrix.drained),
        _ => {
            for d in order.rows {
                if blocking.block[d] > most {
                    (blocking.block[d], blocking.short_tail) = (most, None);
                }
            }
        }
    }
    blocking
}
