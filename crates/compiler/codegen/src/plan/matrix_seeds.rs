//! The blockings on the matrix unit that are worth emitting, picked from all shapes of four tiles by a formula.

use coralnpu_target::Features;

use super::limits::within_bounds;
use crate::kernel::matrix::{ACCUMULATORS, Factors, GROUP_BYTES, GROUP_CYCLES, SIDE, Side};
use crate::kernel::schedule::{Blocking, Feed, Matrix, Method, pieces};
use crate::kernel::{Blocked, sew_of};
use crate::loops::{MAX_LOOPS, points, volume};
use crate::nest::Nest;

/// The most steps in one piece of straight-line code, as groups.
const UNROLLED_GROUPS: usize = 6;

/// The cycles to start a block and its draining, and to drain one row of a tile.
const BLOCK_CYCLES: f64 = 70.0;
const ROW_CYCLES: f64 = 9.0;

/// A shape that takes this many times the best one's cycles is dropped.
const HOPELESS: f64 = 1.6;

/// Each of `starts` has a vector loop, and nothing unrolled.
pub fn seeds(nest: &Nest, starts: impl Iterator<Item = Blocking>, features: Features) -> Vec<Blocking> {
    let mut all: Vec<(f64, Blocking)> = Vec::new();
    for start in starts {
        let Some(factors) = Factors::of(nest, start.vector).filter(|it| it.suit(features)) else { continue };
        let shapes = shapes(nest, unrolled(nest, start, factors), factors);
        let windows: Vec<Blocking> = shapes.iter().filter_map(|&it| windowed(nest, it, factors)).collect();
        let shapes = shapes.into_iter().chain(windows).map(|it| within_bounds(nest, it));
        all.extend(shapes.filter_map(|blocking| Some((cycles(nest, blocking, factors)?, blocking))));
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some(&(least, _)) = all.first() else { return Vec::new() };
    // Which feed and width is best depends on where the operands will be, so each has its best shape tried.
    // A window's has the more code, so it comes beside the others.
    let kind = |it: &Blocking| {
        let is_windowed = it
            .matrix()
            .and_then(|it| it.outer)
            .is_some_and(|row| (0..MAX_LOOPS).any(|tap| it.block[tap] > 1 && nest.slides(tap, row)));
        (it.matrix().map(|matrix| matrix.feed), it.block[it.vector].div_ceil(SIDE).min(2), is_windowed)
    };
    let mut kept: Vec<Blocking> = Vec::new();
    for (_, blocking) in all.into_iter().take_while(|(cycles, _)| *cycles < HOPELESS * least) {
        kept.extend(kept.iter().all(|other| kind(other) != kind(&blocking)).then_some(blocking));
    }
    kept
}

/// Unrolls the innermost reduction loops whole while that is short, or else the innermost by two groups.
fn unrolled(nest: &Nest, mut blocking: Blocking, factors: Factors) -> Blocking {
    let group = GROUP_BYTES / SIDE / factors.element.bytes();
    let mut steps = 1;
    for d in nest.reduction_loops().into_iter().rev() {
        let (extent, is_ragged) = (nest.extents()[d], steps % group != 0);
        if steps * extent > group * if is_ragged || extent % group != 0 { UNROLLED_GROUPS } else { 2 }
            || !is_ragged
        {
            if steps == 1 {
                blocking.block[d] = if extent.is_multiple_of(2 * group) { 2 * group } else { group };
            }
            break;
        }
        (blocking.block[d], steps) = (extent, steps * extent);
    }
    blocking
}

/// The same columns in tiles that lie one behind another under a window. Those then share their loads.
fn windowed(nest: &Nest, mut blocking: Blocking, factors: Factors) -> Option<Blocking> {
    let (extents, group) = (nest.extents(), GROUP_BYTES / SIDE / factors.element.bytes());
    let matrix = blocking.matrix().filter(|it| it.feed == Feed::InPlace && it.outer.is_none())?;
    let (reductions, rows) = (nest.reduction_loops(), nest.parallel_loops());
    let channels = *reductions.last().filter(|&&d| extents[d].is_multiple_of(group))?;
    let tap = |row: usize| {
        reductions.iter().find(|&&tap| nest.slides(tap, row) && tap != channels).map(|&tap| (row, tap))
    };
    // Tiles that lie one behind another have the same columns.
    let columns = nest.exprs.access(factors.right.load)?.strides;
    let (outer, tap) = rows.into_iter().filter(|&d| d != matrix.inner && columns[d] == 0).find_map(tap)?;
    let most = ACCUMULATORS / blocking.block[blocking.vector].div_ceil(SIDE);
    reductions.iter().for_each(|&d| blocking.block[d] = 1);
    (blocking.block[tap], blocking.block[channels]) = (extents[tap], group);
    blocking.block[matrix.inner] = balanced(extents[matrix.inner], SIDE);
    blocking.block[outer] = balanced(extents[outer], most);
    // One column of tiles keeps a group of weights in the registers for each tap.
    (most == 2 || most > 2 && extents[tap] <= 3)
        .then(|| blocking.with_method(Method::Matrix(Matrix { outer: Some(outer), ..matrix })))
}

fn shapes(nest: &Nest, start: Blocking, factors: Factors) -> Vec<Blocking> {
    let extents = nest.extents();
    let strides = |load| nest.exprs.access(load).expect("a factor is a load").strides;
    let (left, right) = (strides(factors.left.load), strides(factors.right.load));
    let rows: Vec<usize> =
        nest.parallel_loops().into_iter().filter(|&d| left[d] != 0 && right[d] == 0).collect();
    let slides = rows.iter().any(|&row| (0..MAX_LOOPS).any(|tap| nest.slides(tap, row)));
    let feeds = [Feed::InPlace, Feed::Panel].into_iter();
    let feeds = feeds.chain((slides && factors.element.bytes() > 1).then_some(Feed::Transposed));
    let mut all = Vec::new();
    for (feed, across) in feeds.flat_map(|feed| (1..=ACCUMULATORS).map(move |across| (feed, across))) {
        let (most, columns) = (ACCUMULATORS / across * SIDE, extents[start.vector]);
        for &inner in &rows {
            let mut shape = |outer: Option<usize>, count: usize| {
                let matrix = Matrix { inner, outer, feed, piece: SIDE, drained: 4, stores_late: false };
                let mut blocking = start.with_method(Method::Matrix(matrix));
                blocking.block[start.vector] =
                    balanced(columns, across * SIDE).next_multiple_of(SIDE).min(columns);
                blocking.block[inner] = extents[inner];
                let cut = outer.unwrap_or(inner);
                blocking.block[cut] = balanced(extents[cut], count);
                all.extend((!all.contains(&blocking)).then_some(blocking));
            };
            (SIDE..=most).step_by(SIDE).for_each(|count| shape(None, count));
            for &outer in rows.iter().filter(|&&d| d != inner) {
                (2..=most / extents[inner]).for_each(|count| shape(Some(outer), count));
            }
        }
    }
    all
}

/// With every operand in DTCM. `None` if it needs too many tiles.
fn cycles(nest: &Nest, blocking: Blocking, factors: Factors) -> Option<f64> {
    let plan = Blocked::new(nest, blocking)?;
    let arrangements = plan.arrange(nest.extents());
    let sides = plan.sides(&arrangements, plan.always_staged())?;
    let tiles = sides[0].0.strips.len() * sides[1].0.strips.len();
    let (steps, sew) = (points(&plan.order.steps, &blocking.block), sew_of(factors.element));
    let loads = |(side, strides): &(Side, _), load| match nest.exprs.is_known(load) || plan.has_panel(load) {
        true => {
            GROUP_CYCLES
                * (side.strips.len() * (steps.len() * factors.element.bytes() * SIDE).div_ceil(GROUP_BYTES))
                    as f64
        }
        false => side.cycles(&steps, strides, sew),
    };
    let passes = volume(&pieces(nest.extents(), &blocking.block)) as f64;
    let rows =
        volume(&blocking.block) / steps.len() / blocking.block[blocking.vector] * sides[1].0.strips.len();
    let blocks = volume(&plan.blocks(nest.extents())) as f64;
    let panels: f64 =
        (0..arrangements.len()).map(|it| plan.panel_cycles(it, &arrangements, 0, nest.extents())).sum();
    // A row of results that is not adjacent in memory is stored an element at a time.
    let is_adjacent = nest.output.strides[blocking.vector] == nest.output_element().bytes() as i64;
    let row_cycles = ROW_CYCLES + if is_adjacent { 0.0 } else { SIDE as f64 };
    let multiplies = passes * (loads(&sides[0], factors.left.load) + loads(&sides[1], factors.right.load));
    (tiles <= ACCUMULATORS)
        .then_some(multiplies + blocks * (BLOCK_CYCLES + rows as f64 * row_cycles) + panels)
}

/// The smallest piece that covers `extent` in as few pieces as `most` does.
pub fn balanced(extent: usize, most: usize) -> usize {
    extent.div_ceil(extent.div_ceil(most))
}
