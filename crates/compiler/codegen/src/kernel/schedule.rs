//! The choices that turn a nest into code.
//!
//! Each loop of a nest is cut twice: into tiles, whose operands fit DTCM, and each tile into blocks,
//! whose accumulators fit the registers. A block is straight-line code around its reduction loops.

use crate::asm::{Hoist, Width};
use crate::coding::Coding;
use crate::loops::{Extents, MAX_LOOPS, Point, per_loop, points};
use crate::nest::Nest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// Each term goes straight into a vector accumulator.
    Direct,
    /// Small terms are first summed in 16-bit lanes, as many as cannot overflow. That halves the
    /// multipliers' work on int8, and the widening add runs beside them on the adders. So many rows take
    /// each step `together`, which hides one's latency behind the others and shares their changes of element width.
    NarrowSums {
        together: usize,
        /// How many steps a sum may leave to the next, to take a later one that fits.
        skips: usize,
    },
    Matrix(Matrix),
}

/// Zvt tiles, whose columns run along the vector loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    /// Their rows run along `inner`, and then along `outer`.
    pub inner: usize,
    pub outer: Option<usize>,
    pub feed: Feed,
    /// The epilogue finishes a `piece` of up to so many columns at a time, in `drained` rows.
    pub piece: usize,
    pub drained: usize,
    /// Whether those are stored only while the next are read from their tile, for each takes as long as the other.
    pub stores_late: bool,
}

/// How a factor that is a tensor reaches the matrix unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    /// As it is laid out.
    InPlace,
    /// Copied once into whole groups of registers, which load faster. That pays if many blocks use each.
    Panel,
    /// From a copy in which the lanes of a tile are adjacent. The taps of a window share it.
    Transposed,
}

/// How the rows of a block are finished, from the fastest way to the one that needs fewest registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Epilogue {
    /// As `Shared`, and they take each step in turn.
    Together,
    /// They share their per-channel values.
    Shared,
    Separate,
    /// Separately, and half of a vector at a time.
    Halved,
}

/// How a tile is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocking {
    /// The loop that runs along vector lanes. If it reduces, the lanes are combined at the end.
    pub vector: usize,
    /// Lanes along `vector`, rows of accumulators along other parallel loops, and unrolled steps along
    /// reduction loops, of which only the innermost may leave a remainder.
    pub block: Extents,
    /// How many vectors the lanes are cut into, when one group of registers cannot hold their totals.
    pub segments: usize,
    pub method: Method,
    /// Neighbouring vectors are loaded this many registers at a time; with 0, one vector at a time.
    pub burst: usize,
    pub hoist: Hoist,
    pub epilogue: Epilogue,
    /// A loop of rows whose last block has shorter code of its own, instead of overlapping the one before.
    pub short_tail: Option<usize>,
}

/// How a nest is cut to fit DTCM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// At most one reduction loop is cut; partial sums then wait in DTCM.
    pub tile: Extents,
    /// Whether the tiles along the vector loop are the outermost loop, or the innermost parallel one.
    pub vector_outermost: bool,
    /// One bit for each operand that is copied through DTCM, rather than used where it is.
    pub staged: u64,
    /// Those of the staged operands that the DMA engine fetches a tile ahead.
    pub prefetched: u64,
    /// How the matrix unit's weights are stored, if they are widened as they are staged.
    pub coding: Option<Coding>,
}

impl Blocking {
    pub fn with_method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    pub fn with_burst(self, burst: usize) -> Self {
        Self { burst, ..self }
    }

    pub fn with_short_tail(self, short_tail: Option<usize>) -> Self {
        Self { short_tail, ..self }
    }

    pub fn with_epilogue(self, epilogue: Epilogue) -> Self {
        Self { epilogue, ..self }
    }

    pub fn with_hoist(self, hoist: Hoist) -> Self {
        Self { hoist, ..self }
    }

    /// The lanes of one vector.
    pub fn width(&self) -> Width {
        Width::new(self.block[self.vector] / self.segments)
    }

    pub fn matrix(&self) -> Option<Matrix> {
        if let Method::Matrix(matrix) = self.method { Some(matrix) } else { None }
    }

    pub fn is_matrix(&self) -> bool {
        self.matrix().is_some()
    }

    /// The lanes of a block that are finished together.
    pub fn piece(&self) -> usize {
        self.block[self.vector].min(self.matrix().map_or(usize::MAX, |it| it.piece))
    }

    /// The first lane of each piece. The last is moved back to fit.
    pub fn piece_starts(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (lanes, piece) = (self.block[self.vector], self.piece());
        (0..lanes).step_by(piece).map(move |start| start.min(lanes - piece))
    }

    /// The order in which a blocking visits `nest`.
    pub fn order(&self, nest: &Nest) -> Order {
        let others = |loops: Vec<usize>| loops.into_iter().filter(|&d| d != self.vector).collect::<Vec<_>>();
        let (rows, reductions) = (others(nest.parallel_loops()), others(nest.reduction_loops()));
        // A window's taps go innermost, so that what neighbouring rows share is soon finished with.
        let slides = |d: usize| rows.iter().any(|&row| self.block[row] > 1 && nest.slides(d, row));
        let mut steps = reductions.clone();
        if !self.is_matrix() {
            steps.sort_by_key(|&d| slides(d));
        }
        let (parallel, reductions) = match nest.reduces[self.vector] {
            true => (rows.clone(), [&reductions[..], &[self.vector]].concat()),
            false => ([&[self.vector], &rows[..]].concat(), reductions),
        };
        Order { parallel, reductions, rows, steps }
    }
}

/// Lists of loops, outermost first.
pub struct Order {
    /// The loops over a tile's blocks.
    pub parallel: Vec<usize>,
    /// The loops inside a block.
    pub reductions: Vec<usize>,
    /// The parallel and the reduction loops that are unrolled in a block.
    pub rows: Vec<usize>,
    pub steps: Vec<usize>,
}

impl Order {
    /// The parallel loops over tiles.
    pub fn tiles(&self, vector_outermost: bool) -> Vec<usize> {
        let mut loops = self.parallel.clone();
        if !vector_outermost && loops.len() > self.rows.len() {
            loops.rotate_left(1);
        }
        loops
    }

    /// Where each vector of a `block` starts.
    pub fn vectors(&self, blocking: &Blocking, block: &Extents) -> Vec<Point> {
        let (vector, lanes) = (blocking.vector, blocking.width().lanes);
        let segments = |row: Point| {
            (0..blocking.segments).map(move |i| per_loop(|d| if d == vector { i * lanes } else { row[d] }))
        };
        points(&self.rows, block).into_iter().flat_map(segments).collect()
    }
}

impl Tiling {
    /// One tile, with every operand used where it is.
    pub fn whole(nest: &Nest) -> Self {
        Self { tile: *nest.extents(), vector_outermost: true, staged: 0, prefetched: 0, coding: None }
    }

    pub fn is_staged(&self, operand: usize) -> bool {
        self.staged >> operand & 1 == 1
    }

    pub fn is_prefetched(&self, operand: usize) -> bool {
        self.prefetched >> operand & 1 == 1
    }

    pub fn counts(&self, nest: &Nest) -> Extents {
        pieces(nest.extents(), &self.tile)
    }

    /// The reduction loop that is cut, if any.
    pub fn split(&self, nest: &Nest) -> Option<usize> {
        (0..MAX_LOOPS).find(|&d| nest.reduces[d] && self.tile[d] < nest.extents()[d])
    }
}

/// How many pieces of `size` cover `extents`.
pub fn pieces(extents: &Extents, size: &Extents) -> Extents {
    per_loop(|d| extents[d].div_ceil(size[d]))
}
