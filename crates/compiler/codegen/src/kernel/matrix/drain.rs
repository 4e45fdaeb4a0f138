//! Reads a block's accumulators row by row, and finishes each as the vector unit would.

use coralnpu_isa::{AluOp, Sew};

use super::{ACCUMULATORS, Block, NEXT_ACCUMULATOR, SIDE, configure};
use crate::asm::{Arg, Asm, Cursor, File, Op, Opcode, Reg, Step, Width};
use crate::kernel::block::Pass;
use crate::kernel::reader::{Place, Reader};
use crate::kernel::schedule::Matrix;
use crate::kernel::value::Value;
use crate::loops::ORIGIN;

/// The rows of all four accumulators are numbered in one run. A row's number times this has its place in the tile
/// at the low end of a selector, and its accumulator at the high end; the mask drops what lies between.
const NEXT_ROW: i64 = 1 + NEXT_ACCUMULATOR / SIDE as i64;
const SELECTOR_MASK: i64 = (ACCUMULATORS as i64 - 1) * NEXT_ACCUMULATOR + SIDE as i64 - 1;

impl Block<'_> {
    pub(super) fn drain(&self, asm: &mut Asm) {
        let Pass { nest, blocking, places, .. } = self.pass;
        let (Matrix { inner, outer, drained, .. }, Some(reduction)) = (self.matrix, nest.reduction) else {
            return;
        };
        let (reader, width) = (Reader::new(places, blocking.vector), Width::new(blocking.piece()));
        asm.barrier();
        let row = asm.cursor(Arg::None, 0);
        let is_factor = |place: &&Place| self.places.iter().any(|factor| factor.cursor == place.cursor);
        let mut walkers: Vec<&Place> =
            places.loads.values().filter(|place| !is_factor(place)).chain([&places.output]).collect();
        walkers.sort_by_key(|place| place.cursor);
        walkers.dedup_by_key(|place| place.cursor);
        let begin = |asm: &mut Asm, along: usize, size: usize, rows: Step| {
            let step = |place: &Place| match place.piece_bytes.filter(|_| along == blocking.vector) {
                Some(bytes) => Step::by(bytes),
                None => Step::covering(blocking.block[along], size, place.unit[along]),
            };
            let steps = walkers.iter().map(|place| (place.cursor, step(place)));
            asm.begin_loop(blocking.block[along].div_ceil(size), steps.chain([(row, rows)]));
        };
        let (tiles, down) = (width.lanes.div_ceil(SIDE), self.sides[0].strips.len());
        let (run, pitch) = (blocking.block[inner], self.sides[0].pitch);
        let unrolled = drained.min(run);
        let is_a_number = down > 1;
        let may_cross = is_a_number && [run, pitch, SIDE].iter().any(|it| it % unrolled != 0);
        let next_tile = if is_a_number { SIDE as i64 } else { NEXT_ACCUMULATOR };
        begin(asm, blocking.vector, width.lanes, Step::by((tiles * down) as i64 * next_tile));
        outer.iter().for_each(|&d| begin(asm, d, 1, Step::by(pitch as i64)));
        begin(asm, inner, unrolled, Step::covering(run, unrolled, 1));

        configure(asm, Sew::E32, 1, false);
        let (selectors, registers) =
            (Selectors { row, is_a_number, may_cross }, Width::new(SIDE).registers(Sew::E32));
        let read = |asm: &mut Asm, index: usize| {
            let sums = asm.variable(File::V, registers * tiles);
            for tile in 0..tiles {
                let selector = selectors.at(asm, index as i64, (tile * down) as i64);
                asm.emit(
                    Op::new(Opcode::ReadSlice, selector, Arg::None)
                        .to(sums.part(tile * registers, registers)),
                );
            }
            Value::Reg(sums.part(0, width.registers(Sew::E32)))
        };
        let sums: Vec<Value> = (0..unrolled).map(|index| read(asm, index)).collect();
        asm.in_lockstep(sums.into_iter().enumerate(), |asm, (index, sums)| {
            let mut point = ORIGIN;
            point[inner] = index;
            let mut evaluator = self.pass.evaluator(asm, &reader, width, point);
            evaluator.total = match evaluator.get(reduction.init, Sew::E32) {
                Value::Const(0) => sums,
                init => evaluator.vectors.binary(reduction.combine, Sew::E32, sums, init),
            };
            evaluator.store(nest.result);
        });
        asm.end_loops(2 + outer.iter().len());
    }
}

/// Gives the selectors of rows that follow a cursor's.
struct Selectors {
    row: Cursor,
    /// Whether the cursor counts rows. Otherwise it stays within the first tile, and is a selector itself.
    is_a_number: bool,
    /// Whether the rows that are read together may lie in different tiles.
    may_cross: bool,
}

impl Selectors {
    /// That of the row `index` after the cursor's, so many `tiles` further on.
    fn at(&self, asm: &mut Asm, index: i64, tiles: i64) -> Reg {
        let plus = |asm: &mut Asm, reg: Reg, value: i64| match value as i32 {
            0 => reg,
            small @ -2048..2048 => asm.alu(AluOp::Add, reg, small),
            large => {
                let large = asm.constant(large);
                asm.alu(AluOp::Add, reg, large)
            }
        };
        let mut first = asm.address(self.row, 0);
        if self.is_a_number {
            let [next_row, mask] = [NEXT_ROW, SELECTOR_MASK].map(|it| asm.constant(it as i32));
            first = asm.alu(AluOp::Mul, first, next_row);
            first = plus(asm, first, if self.may_cross { index * NEXT_ROW } else { 0 });
            first = asm.alu(AluOp::And, first, mask);
        }
        let beside = plus(asm, first, tiles * NEXT_ACCUMULATOR);
        plus(asm, beside, if self.may_cross { 0 } else { index })
    }
}
