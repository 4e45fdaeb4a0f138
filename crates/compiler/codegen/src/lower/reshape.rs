//! Reshapes a nest's loops so that vectors are long.

use crate::expr::{Access, Memory, Table};
use crate::loops::{Strides, dense_strides, moving, offsets};
use crate::nest::Nest;

/// The lanes of the widest group of accumulators.
const FULL_VECTOR: usize = 32;

/// Joins pairs of loops that step through all memory as one longer loop would.
pub fn collapsed(mut nest: Nest) -> Nest {
    while let Some((outer, inner)) = collapsible(&nest) {
        let mut extents = *nest.extents();
        extents[inner] *= std::mem::replace(&mut extents[outer], 1);
        nest = nest.with_accesses(extents, |access, _| {
            let mut access = access.clone();
            access.strides[outer] = 0;
            access
        });
    }
    nest
}

fn collapsible(nest: &Nest) -> Option<(usize, usize)> {
    let mut all: Vec<Strides> = nest.loads().iter().map(|(_, access)| access.strides).collect();
    all.push(nest.output.strides);
    let parallel = nest.loops(false);
    // A window's loop stays apart, so that neighbouring outputs can share what they load.
    let slides = |d: usize| parallel.iter().any(|&row| nest.slides(d, row));
    [nest.loops(false), nest.loops(true)].iter().find_map(|loops| {
        let mut pairs = loops.iter().flat_map(|&outer| loops.iter().map(move |&inner| (outer, inner)));
        pairs.find(|&(outer, inner)| {
            outer != inner
                && !slides(outer)
                && all.iter().all(|s| s[outer] == s[inner] * nest.extents()[inner] as i64)
        })
    })
}

/// With few channels, puts several pixels in one vector. Only per-channel constants keep the two
/// loops from collapsing, and they are repeated.
pub fn widened(nest: Nest) -> Nest {
    let [.., pixels, channels] = nest.parallel_loops()[..] else { return nest };
    let mut extents = *nest.extents();
    let width = extents[channels];
    let continues = |access: &Access| match access.memory {
        Memory::Buffer(_) => access.strides[pixels] == access.strides[channels] * width as i64,
        Memory::Table(_) => access.strides[pixels] == 0,
    };
    let is_possible =
        nest.slices() == 1 && continues(&nest.output.access()) && nest.loads().iter().all(|(_, access)| continues(access));
    let repeats = (2..=FULL_VECTOR / width).rev().find(|&repeats| extents[pixels].is_multiple_of(repeats));
    let Some(repeats) = repeats.filter(|_| is_possible) else { return nest };
    extents[pixels] /= repeats;
    extents[channels] *= repeats;
    nest.with_accesses(extents, |access, element| match &access.memory {
        Memory::Table(table) if access.strides[channels] != 0 => {
            let span = moving(&extents, &access.strides);
            let (mut others, mut lanes) = (access.strides, [0; _]);
            lanes[channels] = 1;
            let stride = std::mem::take(&mut others[channels]);
            let values: Vec<i64> =
                (offsets(access.offset, &span, &others).into_iter().zip(offsets(0, &span, &lanes)))
                    .map(|(start, lane)| table.read(element, start + lane % width as i64 * stride))
                    .collect();
            let memory = Memory::Table(Table::of_values(element, &values));
            Access { memory, offset: 0, strides: dense_strides(&span, element.bytes()) }
        }
        _ => {
            let mut access = access.clone();
            access.strides[pixels] *= if extents[pixels] > 1 { repeats as i64 } else { 0 };
            access
        }
    })
}
