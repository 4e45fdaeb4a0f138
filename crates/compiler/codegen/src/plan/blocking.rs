//! The space of blockings for a nest: where to start, and the moves from one to the next.

use coralnpu_target::{Features, Target, VLEN_BYTES};

use super::matrix_seeds::{self, balanced};
use crate::asm::{Hoist, Width};
use crate::expr::Memory;
use crate::kernel::NarrowSums;
use crate::kernel::matrix::{Factors, SIDE};
use crate::kernel::schedule::{Blocking, Epilogue, Matrix, Method};
use crate::loops::{SINGLE, UNIT_LOOP, volume};
use crate::nest::Nest;

/// The most rows of accumulators, and the most terms in one piece of straight-line code.
const MAX_ROWS: usize = 8;
const MAX_UNROLLED_TERMS: usize = 200;

/// The vector registers, and the most that form one group.
const REGISTERS: usize = 32;
const GROUP: usize = 8;

/// A reduction of up to this many steps starts out with no loop at all.
const SHORT_REDUCTION: usize = 32;

pub struct Space<'a> {
    pub nest: &'a Nest,
    pub narrow: Option<NarrowSums<'a>>,
    parallel: Vec<usize>,
    reductions: Vec<usize>,
    features: Features,
}

impl<'a> Space<'a> {
    pub fn new(nest: &'a Nest, target: &Target) -> Self {
        let (parallel, reductions) = (nest.parallel_loops(), nest.reduction_loops());
        Self { nest, narrow: NarrowSums::of(nest), parallel, reductions, features: target.features }
    }

    /// For each vector loop, lane count and method, blockings from the boldest to the plainest.
    pub fn seeds(&self) -> Vec<Vec<Blocking>> {
        let mut seeds = Vec::new();
        for vector in self.vector_loops() {
            let extent = self.nest.extents()[vector];
            let mut lane_counts = [128, 64, 32, 16, 8, 4].map(|lanes| extent.min(lanes)).to_vec();
            lane_counts.dedup();
            for lanes in lane_counts {
                let mut plain = plain(vector, lanes);
                if self.accumulator_registers(plain) == 2 * GROUP
                    && lanes.is_power_of_two()
                    && self.has_rows_of_totals(vector)
                {
                    plain.segments = 2;
                } else if self.accumulator_registers(plain) > GROUP {
                    continue;
                }
                seeds.push(vec![self.bold(plain), self.unrolled(plain), plain]);
                if self.narrow.is_some() {
                    let narrow = |together| plain.with_method(Method::NarrowSums { together, skips: 0 });
                    seeds.push(
                        [4, 2, 1]
                            .map(|it| self.bold(narrow(it)))
                            .into_iter()
                            .chain([self.unrolled(narrow(1))])
                            .collect(),
                    );
                    seeds.extend(self.windowed(narrow(4)));
                }
                seeds.extend(self.windowed(plain));
            }
        }
        seeds
    }

    pub fn matrix_seeds(&self) -> Vec<Blocking> {
        let start = |vector| plain(vector, 1).with_hoist(Hoist::Everything).with_epilogue(Epilogue::Shared);
        matrix_seeds::seeds(self.nest, self.vector_loops().into_iter().map(start), self.features)
    }

    /// The output's fastest loop, and those along which something that is read is contiguous.
    fn vector_loops(&self) -> Vec<usize> {
        let exprs = &self.nest.exprs;
        let loads = self.nest.loads();
        let is_contiguous = |d: usize| {
            let buffers = loads.iter().filter(|(_, access)| matches!(access.memory, Memory::Buffer(_)));
            buffers.into_iter().any(|(load, access)| access.strides[d] == exprs.element(*load).bytes() as i64)
        };
        let fastest = self.parallel.last().copied().unwrap_or(UNIT_LOOP);
        // Any loop is better than a few lanes.
        let is_narrow = self.nest.extents()[fastest] < 8;
        let is_promising = |d: usize| match self.nest.reduces[d] {
            true => is_contiguous(d) && (is_narrow || self.nest.extents()[d] >= 16),
            false => is_contiguous(d) || is_narrow || Factors::of(self.nest, d).is_some(),
        };
        let others = self.parallel.iter().chain(&self.reductions).copied();
        [fastest].into_iter().chain(others.filter(|&d| d != fastest && is_promising(d))).collect()
    }

    fn has_rows_of_totals(&self, vector: usize) -> bool {
        !self.reductions.is_empty() && !self.nest.reduces[vector]
    }

    /// The registers that one row's totals take.
    fn accumulator_registers(&self, blocking: Blocking) -> usize {
        let widest = self.nest.reduction.map_or(self.nest.result, |it| it.init);
        let bytes =
            Width::new(blocking.block[blocking.vector]).capacity * self.nest.exprs.element(widest).bytes();
        bytes.div_ceil(VLEN_BYTES as usize)
    }

    fn steps(&self, blocking: Blocking) -> impl DoubleEndedIterator<Item = usize> {
        self.reductions.iter().copied().filter(move |&d| d != blocking.vector)
    }

    fn row_loops(&self, blocking: Blocking) -> impl DoubleEndedIterator<Item = usize> {
        self.parallel.iter().copied().filter(move |&d| d != blocking.vector)
    }

    /// Only the innermost reduction loop may be unrolled in part.
    fn partly_unrolled_loop(&self, blocking: Blocking) -> Option<usize> {
        self.reductions.last().copied().filter(|_| !self.nest.reduces[blocking.vector])
    }

    fn unrolled(&self, mut blocking: Blocking) -> Blocking {
        let extents = self.nest.extents();
        let mut room = SHORT_REDUCTION;
        for d in self.steps(blocking).rev() {
            if extents[d] > room {
                if room == SHORT_REDUCTION && Some(d) == self.partly_unrolled_loop(blocking) {
                    blocking.block[d] = 8;
                }
                break;
            }
            blocking.block[d] = extents[d];
            room /= extents[d];
        }
        blocking
    }

    /// Half of the registers as accumulators, and everything else turned on.
    fn bold(&self, plain: Blocking) -> Blocking {
        let mut blocking = Blocking {
            burst: 4,
            hoist: Hoist::Scalars,
            epilogue: Epilogue::Together,
            ..self.unrolled(plain)
        };
        if let Some(d) = self.row_loops(plain).next_back() {
            blocking.block[d] =
                (REGISTERS / 2 / self.accumulator_registers(plain)).min(4).min(self.nest.extents()[d]);
        }
        blocking
    }

    /// A patch of outputs under a whole window, which loads each of its inputs once.
    fn windowed(&self, plain: Blocking) -> Option<Vec<Blocking>> {
        let extents = self.nest.extents();
        let loads = self.nest.loads();
        let tap =
            |row: usize| self.steps(plain).find(|&tap| self.nest.slides(tap, row)).map(|tap| (row, tap));
        let [.., (down, down_tap), (across, across_tap)] =
            self.row_loops(plain).filter_map(tap).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let window = [down_tap, across_tap]
            .into_iter()
            .fold(self.bold(plain).with_burst(8), |it, d| resized(it, d, extents[d]));
        let channels = self.partly_unrolled_loop(plain).filter(|d| ![down_tap, across_tap].contains(d));
        let window = channels.map_or(window, |d| {
            resized(window, d, (4 / self.nest.exprs.element(loads[0].0).bytes()).clamp(2, extents[d]))
        });
        let patch = |rows: usize| resized(resized(window, down, 2), across, rows.min(extents[across]));
        let most = (REGISTERS - GROUP) / self.accumulator_registers(plain) / 2;
        Some((2..=most.min(4)).rev().map(patch).filter(|it| self.is_short(it)).collect())
    }

    /// The same blocking with its reduction barely unrolled, which allows thin tiles along it.
    pub fn thinned(&self, blocking: Blocking) -> Option<Blocking> {
        let d = self
            .partly_unrolled_loop(blocking)
            .filter(|&d| blocking.block[d] > 4 && self.nest.extents()[d] >= 32)?;
        Some(resized(blocking, d, 4))
    }

    /// The same rows in the least code and the fewest scalar registers.
    pub fn compact(&self, blocking: Blocking) -> Blocking {
        let steps = |d: usize| {
            if Some(d) == self.partly_unrolled_loop(blocking) { blocking.block[d].min(4) } else { 1 }
        };
        self.steps(blocking).fold(blocking.with_short_tail(None), |it, d| resized(it, d, steps(d)))
    }

    /// A blocking on the matrix unit with one loop fewer unrolled, if it has several.
    pub fn shorter(&self, blocking: Blocking) -> Option<Blocking> {
        let mut unrolled = self.steps(blocking).filter(|&d| blocking.block[d] > 1);
        unrolled.next().filter(|_| unrolled.next().is_some()).map(|d| resized(blocking, d, 1))
    }

    pub fn other_rows(&self, blocking: Blocking) -> Vec<Blocking> {
        if let Some(matrix) = blocking.matrix() {
            // Two tiles are drained side by side only where that leaves the tiles as they are.
            let lanes = blocking.block[blocking.vector];
            let pairs = lanes > SIDE && (lanes < 2 * SIDE || lanes.is_multiple_of(2 * SIDE));
            let with = |piece, stores_late| {
                move |drained| {
                    blocking.with_method(Method::Matrix(Matrix { piece, drained, stores_late, ..matrix }))
                }
            };
            let run = blocking.block[matrix.inner];
            let late = [2, 3, 4]
                .into_iter()
                .chain([5, 6, 7].into_iter().find(|it| run.is_multiple_of(*it) && !run.is_multiple_of(4)));
            let late = late.map(with(SIDE, true)).filter(|_| lanes >= SIDE);
            let others = [1, 2, 4].map(with(SIDE, false));
            return late.chain(others).chain(pairs.then(|| with(2 * SIDE, false)(1))).collect();
        }
        let most = ((REGISTERS - 1) / self.accumulator_registers(blocking)).min(MAX_ROWS);
        let mut single = blocking.with_short_tail(None);
        self.row_loops(blocking).for_each(|d| single.block[d] = 1);
        let along =
            |d: usize| (1..=most.min(self.nest.extents()[d])).map(move |rows| resized(single, d, rows));
        self.row_loops(blocking).rev().take(2).flat_map(along).filter(|it| self.is_short(it)).collect()
    }

    /// Packed constants are laid out for a last block that overlaps, so none may vary along a short tail.
    pub fn other_tails(&self, blocking: Blocking) -> Vec<Blocking> {
        let exprs = &self.nest.exprs;
        let is_ragged =
            |d: &usize| !self.nest.extents()[*d].is_multiple_of(blocking.block[*d]) && !blocking.is_matrix();
        let has_constants =
            |d: usize| self.nest.loads().iter().any(|(load, it)| exprs.is_known(*load) && it.strides[d] != 0);
        self.row_loops(blocking)
            .filter(is_ragged)
            .filter(|&d| !has_constants(d))
            .map(|d| blocking.with_short_tail(Some(d)))
            .collect()
    }

    pub fn other_unrolling(&self, blocking: Blocking) -> Vec<Blocking> {
        let extents = self.nest.extents();
        let mut trials = Vec::new();
        if blocking.is_matrix() {
            return trials;
        }
        let partial = self.partly_unrolled_loop(blocking);
        for d in self.steps(blocking) {
            let now = blocking.block[d];
            if Some(d) == partial {
                let sizes = [now.next_power_of_two() / 2, (now + 1).next_power_of_two()];
                trials.extend(sizes.map(|size| resized(blocking, d, size.clamp(1, extents[d]))));
            } else if now > 1 {
                trials.push(resized(blocking, d, 1));
            } else {
                // Unrolling a window instead of its channels keeps the code the same size.
                let whole = resized(blocking, d, extents[d]);
                trials.push(whole);
                trials.extend(partial.map(|inner| {
                    resized(
                        whole,
                        inner,
                        blocking.block[inner].div_ceil(extents[d]).next_power_of_two().min(extents[inner]),
                    )
                }));
            }
        }
        trials.retain(|it| self.is_short(it));
        trials
    }

    pub fn other_loading(&self, blocking: Blocking) -> Vec<Blocking> {
        if blocking.is_matrix() {
            return vec![blocking.with_hoist(Hoist::Scalars)];
        }
        let mut trials = [Hoist::Everything, Hoist::Scalars, Hoist::Nothing]
            .map(|hoist| blocking.with_hoist(hoist))
            .to_vec();
        if !self.reductions.is_empty() {
            trials.extend([0, 2, 4, 8].map(|burst| blocking.with_burst(burst)));
        }
        if let Method::NarrowSums { skips, .. } = blocking.method {
            let rows: usize = self.row_loops(blocking).map(|d| blocking.block[d]).product();
            trials.extend(
                (1..=rows.min(4))
                    .map(|together| blocking.with_method(Method::NarrowSums { together, skips })),
            );
        }
        let extent = self.nest.extents()[blocking.vector];
        trials.push(resized(blocking, blocking.vector, balanced(extent, blocking.block[blocking.vector])));
        trials.retain(|it| (!self.nest.reduces[it.vector] && it.segments == 1) || it.block == blocking.block);
        trials
    }

    /// Only those that need fewer wide additions.
    pub fn other_grouping(&self, blocking: Blocking) -> Vec<Blocking> {
        let (Method::NarrowSums { together, skips }, Some(narrow)) = (blocking.method, &self.narrow) else {
            return Vec::new();
        };
        let loops = blocking.order(self.nest).steps;
        let count = |skips| narrow.groups(&loops, &blocking.block, skips).len();
        let mut least = count(skips);
        let fewer = [1, 2, 4, 8].into_iter().filter(|&it| {
            count(it) < least && {
                least = count(it);
                true
            }
        });
        let with = |skips| {
            [together, 1].map(|together| blocking.with_method(Method::NarrowSums { together, skips }))
        };
        fewer.flat_map(with).collect()
    }

    fn is_short(&self, blocking: &Blocking) -> bool {
        volume(&blocking.block) / blocking.width().lanes <= MAX_UNROLLED_TERMS
    }
}

/// The same blocking with ever fewer registers spent on keeping values, starting with itself.
pub fn relaxations(blocking: Blocking) -> impl Iterator<Item = Blocking> {
    std::iter::successors(Some(blocking), |&it| match it.hoist {
        Hoist::Everything => Some(it.with_hoist(Hoist::Scalars)),
        _ if it.epilogue == Epilogue::Together => Some(it.with_epilogue(Epilogue::Shared)),
        _ if it.epilogue == Epilogue::Shared && !it.is_matrix() => Some(it.with_epilogue(Epilogue::Separate)),
        _ if it.epilogue == Epilogue::Separate && it.width().lanes > 8 => {
            Some(it.with_epilogue(Epilogue::Halved))
        }
        _ if it.burst > 0 => Some(it.with_burst(0).with_epilogue(Epilogue::Together)),
        Hoist::Scalars => Some(it.with_hoist(Hoist::Nothing)),
        Hoist::Nothing => None,
    })
}

fn plain(vector: usize, lanes: usize) -> Blocking {
    let single = Blocking {
        vector,
        block: SINGLE,
        segments: 1,
        method: Method::Direct,
        burst: 0,
        hoist: Hoist::Nothing,
        epilogue: Epilogue::Separate,
        short_tail: None,
    };
    resized(single, vector, lanes)
}

fn resized(mut blocking: Blocking, d: usize, size: usize) -> Blocking {
    blocking.block[d] = size;
    blocking
}
