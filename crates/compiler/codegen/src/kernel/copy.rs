//! Copies a box of memory, transposing it if its two layouts differ.

use coralnpu_isa::{Sew, VOp};
use coralnpu_target::{Place, ROW_BYTES, Target, VLEN_BYTES};

use super::bounded::Remaining;
use super::value::{Value, Vectors, narrower};
use crate::asm::{Arg, Asm, Config, Cursor, File, Op, Opcode, Reg, Step, Width};

pub const WORD_BYTES: usize = 4;

/// One dimension of a box, with its stride in bytes on either side.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub count: usize,
    pub from: i64,
    pub to: i64,
    /// The loop of the nest that alone runs along it, and how many of its elements a step of that takes.
    pub follows: Option<(usize, usize)>,
}

#[derive(Clone, Debug)]
pub struct Transfer {
    /// Innermost first; never empty.
    axes: Vec<Axis>,
    sew: Sew,
}

/// The cycles that one row takes the load/store unit, on each side of a copy.
#[derive(Clone, Copy, Debug)]
pub struct RowCycles {
    pub from: f64,
    pub to: f64,
}

impl RowCycles {
    /// For a copy into DTCM, which loads eight registers at a time.
    pub fn inward(target: &Target, from: Place) -> Self {
        Self { from: row_cycles(target, from, 8), to: 1.0 }
    }

    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

/// The cycles for each row, when one instruction asks for `rows` of them.
pub fn row_cycles(target: &Target, place: Place, rows: u32) -> f64 {
    target.board.bus().access_cycles(place, rows) as f64 / f64::from(rows)
}

/// The rows that `count` elements touch on average, when their start is a multiple of `alignment`.
pub fn expected_rows(count: usize, stride: i64, element_bytes: usize, alignment: i64) -> f64 {
    let row = i64::from(ROW_BYTES);
    let reach = (count as i64 - 1) * stride + element_bytes as i64;
    let grain = 1 << (alignment | row).trailing_zeros();
    let rows = (reach + grain - 1) / grain * grain + row - grain;
    (rows as f64 / row as f64).min(count as f64)
}

impl Transfer {
    pub fn new(mut axes: Vec<Axis>, element_bytes: usize) -> Self {
        // The bytes of an element are an axis too, so a contiguous run becomes one long axis of bytes.
        axes.insert(0, Axis { count: element_bytes, from: 1, to: 1, follows: None });
        axes.dedup_by(|outer, inner| {
            let count = inner.count as i64;
            let continues =
                inner.follows.is_none() && outer.from == inner.from * count && outer.to == inner.to * count;
            let joins = outer.count == 1 || continues;
            if outer.count > 1 && continues {
                inner.follows = outer.follows.map(|(d, elements)| (d, elements * inner.count));
            }
            inner.count *= if joins { outer.count } else { 1 };
            joins
        });
        match Sew::ALL.into_iter().find(|sew| sew.bytes() as usize == axes[0].count) {
            Some(sew) if axes.len() > 1 => Self { axes: axes.split_off(1), sew },
            _ => Self { axes, sew: Sew::E8 },
        }
    }

    pub fn contiguous(bytes: usize) -> Self {
        Self::new(vec![Axis { count: bytes, from: 1, to: 1, follows: None }], 1)
    }

    pub fn is_contiguous(&self) -> bool {
        self.axes.len() == 1 && self.axes[0].from == 1
    }

    pub fn reversed(mut self) -> Self {
        self.axes.iter_mut().for_each(|axis| std::mem::swap(&mut axis.from, &mut axis.to));
        self
    }
}

/// How a box is moved. A strided access takes a cycle a lane whatever its width, so narrow elements are
/// transposed a word at a time: the neighbours along `across` travel in one lane on the strided side.
#[derive(Clone, Copy, Default)]
struct Route {
    /// The axis that runs along lanes.
    along: usize,
    words: Option<Words>,
}

#[derive(Clone, Copy)]
struct Words {
    across: usize,
    /// Whether words are loaded and split, or joined and stored.
    are_loaded: bool,
}

impl Transfer {
    fn element_bytes(&self) -> usize {
        self.sew.bytes() as usize
    }

    /// The elements in a lane on the side of the loads and of the stores, and the most lanes.
    fn shape(&self, route: Route) -> ([usize; 2], usize) {
        let per_word = WORD_BYTES / self.element_bytes();
        let per_lane =
            route.words.map_or([1, 1], |it| if it.are_loaded { [per_word, 1] } else { [1, per_word] });
        (per_lane, 8 * VLEN_BYTES as usize / self.element_bytes() / per_lane[0] / per_lane[1])
    }

    /// A quick estimate of its cycles.
    pub fn cycles(&self, row: RowCycles) -> f64 {
        self.cheapest(row).0
    }

    fn cheapest(&self, row: RowCycles) -> (f64, Route) {
        let bytes = self.element_bytes();
        let words = |are_loaded: bool| {
            let holds_words = |axis: &Axis| {
                (if are_loaded { axis.from } else { axis.to }) == bytes as i64
                    && axis.count * bytes >= WORD_BYTES
            };
            let across = self.axes.iter().position(holds_words).filter(|_| bytes < WORD_BYTES)?;
            Some(Some(Words { across, are_loaded }))
        };
        let routes = [Some(None), words(true), words(false)].into_iter().flatten().flat_map(|words| {
            let others = (0..self.axes.len()).filter(move |&along| words.is_none_or(|it| it.across != along));
            others.map(move |along| Route { along, words })
        });
        routes
            .map(|route| (self.cycles_by(route, row), route))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .unwrap_or_default()
    }

    /// The other axes, innermost first, each with the elements that one vector covers along it.
    fn outer_axes(&self, route: Route) -> impl DoubleEndedIterator<Item = (Axis, usize)> {
        let size = move |index| {
            if route.words.is_some_and(|it| it.across == index) {
                WORD_BYTES / self.element_bytes()
            } else {
                1
            }
        };
        (0..self.axes.len())
            .filter(move |&index| index != route.along)
            .map(move |index| (self.axes[index], size(index)))
    }

    fn cycles_by(&self, route: Route, row: RowCycles) -> f64 {
        /// The cycles of a load and of a store besides those of their rows, and of the loop around them.
        const PER_LOAD: f64 = 2.0;
        const PER_STORE: f64 = 3.0;
        const PER_ROUND: f64 = 2.0;
        /// Joining words waits for the loads, and the store for it.
        const PER_JOIN: f64 = 12.0;
        let (axis, ([loaded, stored], most)) = (self.axes[route.along], self.shape(route));
        let rows = |lanes: usize, per_lane: usize, stride: fn(&Axis) -> i64| {
            let alignment = self.outer_axes(route).fold(0, |bits, (it, _)| bits | stride(&it));
            expected_rows(lanes, stride(&axis), per_lane * self.element_bytes(), alignment)
        };
        let round = |lanes: usize| match lanes {
            0 => 0.0,
            _ => {
                let load = PER_LOAD + rows(lanes, loaded, |it| it.from) * row.from;
                let store = PER_STORE + rows(lanes, stored, |it| it.to) * row.to;
                PER_ROUND
                    + stored as f64 * load
                    + loaded as f64 * store
                    + if stored > 1 { PER_JOIN } else { 0.0 }
            }
        };
        let runs: usize = self.outer_axes(route).map(|(it, size)| it.count.div_ceil(size)).product();
        runs as f64 * ((axis.count / most) as f64 * round(most) + round(axis.count % most))
    }

    pub fn emit(&self, asm: &mut Asm, from: Cursor, to: Cursor, row: RowCycles) {
        self.emit_up_to(asm, from, to, row, Remaining::default());
    }

    /// The same, but it may leave out what lies beyond the `remaining` steps of a loop.
    pub fn emit_up_to(&self, asm: &mut Asm, from: Cursor, to: Cursor, row: RowCycles, remaining: Remaining) {
        let route = self.cheapest(row).1;
        let (axis, ([loaded, stored], most)) = (self.axes[route.along], self.shape(route));
        let across = route.words.map_or(axis, |it| self.axes[it.across]);
        let [load_sew, store_sew] =
            [loaded, stored].map(|per_lane| if per_lane > 1 { Sew::E32 } else { self.sew });
        let round = |asm: &mut Asm, first: usize, lanes: usize| {
            let width = Width::new(lanes);
            let mut load = |index: usize| {
                let data = asm.variable(File::V, width.registers(load_sew));
                let source = asm.address(from, first as i64 * axis.from + index as i64 * across.from);
                let stride = stride_of(asm, axis.from, load_sew);
                asm.emit(
                    Op::new(Opcode::LoadVector(Config { width, sew: load_sew }), source, stride).to(data),
                );
                data
            };
            let parts: Vec<Reg> = (0..stored).map(&mut load).collect();
            let whole = join(&mut Vectors { asm, width }, &parts, self.sew);
            for (index, data) in
                split(&mut Vectors { asm, width }, whole, load_sew, self.sew).into_iter().enumerate()
            {
                let sink = asm.address(to, first as i64 * axis.to + index as i64 * across.to);
                let stride = stride_of(asm, axis.to, store_sew);
                asm.emit(
                    Op::new(Opcode::StoreVector(Config { width, sew: store_sew }), sink, stride)
                        .with_data(data),
                );
            }
        };
        let begin = |asm: &mut Asm, axis: Axis, count: usize, size: usize| {
            let steps = [(from, axis.from), (to, axis.to)]
                .map(|(cursor, stride)| (cursor, Step::covering(count, size, stride)));
            let left = axis.follows.and_then(|(d, elements)| Some((remaining.of(d)?, elements)));
            match left.filter(|_| count.is_multiple_of(size)) {
                Some((left, elements)) => asm.begin_bounded_loop(count / size, left, [elements, size], steps),
                None => asm.begin_loop(count.div_ceil(size), steps),
            }
        };
        asm.barrier();
        self.outer_axes(route).rev().for_each(|(axis, size)| begin(asm, axis, axis.count, size));
        let rest = axis.count % most;
        if axis.count >= most {
            begin(asm, axis, axis.count - rest, most);
            round(asm, 0, most);
            asm.end_loop();
        }
        if rest > 0 {
            round(asm, axis.count - rest, rest);
        }
        asm.end_loops(self.axes.len() - 1);
        asm.barrier();
    }
}

/// Lanes that each hold one element of every one of `parts`, the first lowest.
fn join(vectors: &mut Vectors, parts: &[Reg], sew: Sew) -> Reg {
    let Some(wider) = sew.wider().filter(|_| parts.len() > 1) else { return parts[0] };
    // low + high · 2ⁿ is low + high, plus high · (2ⁿ - 1), which is all ones.
    let pair = |pair: &[Reg]| {
        let both = vectors.asm.variable(File::V, vectors.width.registers(wider));
        for (op, other) in [(VOp::Waddu, Value::Reg(pair[0])), (VOp::Wmaccu, Value::Const(-1))] {
            let op = vectors.operation(op, sew, Value::Reg(pair[1]), other);
            vectors.asm.emit(op.to(both));
        }
        both
    };
    let pairs: Vec<Reg> = parts.chunks(2).map(pair).collect();
    join(vectors, &pairs, wider)
}

/// The `part`-wide pieces of each lane of `whole`, lowest first.
fn split(vectors: &mut Vectors, whole: Reg, sew: Sew, part: Sew) -> Vec<Reg> {
    let Some(half) = narrower(sew).filter(|_| sew > part) else { return vec![whole] };
    let pieces = |shift: u32| {
        let piece = vectors.apply(VOp::Nsra, half, Value::Reg(whole), Value::Const(shift as i32));
        let piece = vectors.splat(piece, half);
        split(vectors, piece, half, part)
    };
    [0, half.bits()].into_iter().flat_map(pieces).collect()
}

/// The stride argument of a vector access: none if the elements are adjacent.
pub fn stride_of(asm: &mut Asm, stride: i64, sew: Sew) -> Arg {
    if stride == i64::from(sew.bytes()) { Arg::None } else { asm.constant(stride as i32).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(axes: &[(usize, i64, i64)], element_bytes: usize) -> (Vec<usize>, Sew) {
        let axes = axes.iter().map(|&(count, from, to)| Axis { count, from, to, follows: None }).collect();
        let transfer = Transfer::new(axes, element_bytes);
        (transfer.axes.iter().map(|it| it.count).collect(), transfer.sew)
    }

    #[test]
    fn what_is_adjacent_on_both_sides_is_one_run() {
        assert_eq!(counts(&[(10, 4, 4), (3, 40, 40)], 4), (vec![120], Sew::E8));
        assert_eq!(counts(&[(10, 4, 4), (3, 64, 40)], 4), (vec![40, 3], Sew::E8));
        assert_eq!(counts(&[(10, 2, 6), (3, 20, 2)], 2), (vec![10, 3], Sew::E16));
    }

    #[test]
    fn the_expected_rows_are_the_mean_over_every_start() {
        for (count, stride, bytes, alignment) in
            [(16, 1, 1, 16), (16, 1, 1, 1), (5, 4, 4, 4), (9, 6, 2, 2), (3, 48, 4, 4)]
        {
            let rows = |start: i64| {
                let ends = (0..count)
                    .flat_map(|lane| [0, bytes - 1].map(|byte| (start + lane * stride + byte) / 16));
                ends.collect::<std::collections::BTreeSet<_>>().len() as f64
            };
            let mean = (0..16).step_by(alignment).map(rows).sum::<f64>() * alignment as f64 / 16.0;
            assert_eq!(
                expected_rows(count as usize, stride, bytes as usize, alignment as i64),
                mean,
                "{count} by {stride}"
            );
        }
    }
}
