//! Reshapes a nest's loops so that vectors are long.

use coralnpu_graph::Element;
use coralnpu_target::Features;

use crate::expr::{Access, Memory};
use crate::kernel::matrix::{Factors, SIDE};
use crate::loops::{Extents, Point, Strides, moving, offset_of, per_loop, points, volume};
use crate::nest::Nest;

/// The lanes of the widest group of accumulators.
const FULL_VECTOR: usize = 32;

/// The most lanes over which constants are repeated, and the pixels whose work takes as long as fetching one more copy.
const MAX_REPEATED_LANES: usize = 192;
const PIXELS_PER_COPY: f64 = 8.0;

/// With fewer results, the zeros of a band cost more than it saves.
const LEAST_BANDED: usize = 256;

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

/// Puts several pixels in one vector where the channels alone would leave lanes idle. Only per-channel constants keep
/// the two loops from collapsing, and they are repeated.
pub fn widened(nest: Nest, runs: u64) -> Nest {
    let [.., pixels, channels] = nest.parallel_loops()[..] else { return nest };
    let (width, count) = (nest.extents()[channels], nest.extents()[pixels]);
    let all_pixels = volume(&nest.parallel_extents()) / width * runs as usize;
    let cost = |repeats: usize| {
        let lanes = (repeats * width).next_multiple_of(FULL_VECTOR) as f64 / (repeats * width) as f64;
        lanes + (repeats - 1) as f64 * PIXELS_PER_COPY / all_pixels as f64
    };
    let most = (MAX_REPEATED_LANES / width).max(1);
    let repeats =
        (1..=most).filter(|it| count.is_multiple_of(*it)).min_by(|a, b| cost(*a).total_cmp(&cost(*b)));
    let is_possible = nest.slices() == 1
        && nest.loads().iter().all(|(_, access)| continues(&nest, access, pixels, channels));
    match repeats.filter(|repeats| {
        *repeats > 1 && is_possible && continues(&nest, &nest.output.access(), pixels, channels)
    }) {
        Some(repeats) => nest.with_accesses(joined(&nest, pixels, channels, repeats), |access, element| {
            repeated(&nest, access, element, (pixels, channels), repeats)
        }),
        None => nest,
    }
}

/// Whether the channels of the next pixel follow this one's, or are the same constants.
fn continues(nest: &Nest, access: &Access, pixels: usize, channels: usize) -> bool {
    match access.memory {
        Memory::Buffer(_) => {
            access.strides[pixels] == access.strides[channels] * nest.extents()[channels] as i64
        }
        Memory::Table(_) => access.strides[pixels] == 0,
    }
}

fn joined(nest: &Nest, pixels: usize, channels: usize, repeats: usize) -> Extents {
    let mut extents = *nest.extents();
    extents[pixels] /= repeats;
    extents[channels] *= repeats;
    extents
}

/// An access that [`continues`], once the channels' loop runs over so many pixels.
fn repeated(
    nest: &Nest,
    access: &Access,
    element: Element,
    (pixels, channels): (usize, usize),
    repeats: usize,
) -> Access {
    let extents = joined(nest, pixels, channels, repeats);
    if matches!(access.memory, Memory::Table(_)) && access.strides[channels] != 0 {
        return access.picked(element, &moving(&extents, &access.strides), channels, |lane| {
            lane % nest.extents()[channels]
        });
    }
    let mut access = access.clone();
    access.strides[pixels] *= if extents[pixels] > 1 { repeats as i64 } else { 0 };
    access
}

/// Fills the columns of the matrix unit with several pixels where a layer has few channels. Their windows are taken as
/// one longer window, with weights of zero where a pixel's own does not reach.
pub fn banded(nest: Nest, features: Features) -> Nest {
    let [.., pixels, channels] = nest.parallel_loops()[..] else { return nest };
    let (width, count) = (nest.extents()[channels], nest.extents()[pixels]);
    let repeats = (2..=SIDE / width).rev().find(|it| count.is_multiple_of(*it) && count / it >= 2);
    let factors = Factors::of(&nest, channels).filter(|it| it.suit(features) && !it.element.is_float());
    let (Some(repeats), Some(Factors { left, right, element, .. })) = (repeats, factors) else { return nest };
    let [input, weights] = [left, right].map(|it| nest.exprs.access(it.load).expect("a factor is a load"));

    // The reduction loops that make one run of adjacent elements, the fastest first.
    let (mut run, mut length) = (Vec::new(), 1);
    while let Some(d) =
        nest.loops(true).into_iter().find(|&d| input.strides[d] == (length * element.bytes()) as i64)
    {
        run.push(d);
        length *= nest.extents()[d];
    }
    let advance = input.strides[pixels] as usize / element.bytes();
    let others = nest.loads().into_iter().map(|(_, access)| access).filter(|access| *access != input);
    let is_possible = nest.exprs.is_known(right.load)
        && nest.slices() == 1
        && volume(&nest.parallel_extents()) >= LEAST_BANDED
        && others.chain([&nest.output.access()]).all(|access| continues(&nest, access, pixels, channels));
    let (Some(&fastest), true) = (run.first(), is_possible && (1..=length).contains(&advance)) else {
        return nest;
    };

    let mut extents = joined(&nest, pixels, channels, repeats);
    run.iter().for_each(|&d| extents[d] = 1);
    extents[fastest] = length + (repeats - 1) * advance;
    nest.with_accesses(extents, |access, element| {
        let (Memory::Table(table), true) = (&access.memory, access == weights) else {
            return repeated(&nest, access, element, (pixels, channels), repeats);
        };
        let weight = |mut point: Point| {
            let mut step =
                point[fastest].checked_sub(point[channels] / width * advance).filter(|it| *it < length)?;
            point[channels] %= width;
            run.iter().for_each(|&d| (point[d], step) = (step % nest.extents()[d], step / nest.extents()[d]));
            Some(table.read(element, access.offset + offset_of(&point, &access.strides)))
        };
        let span = moving(&extents, &access.strides);
        let values: Vec<i64> =
            points(&per_loop(|d| d), &span).into_iter().map(|it| weight(it).unwrap_or(0)).collect();
        Access::of_values(element, &span, &values)
    })
}
