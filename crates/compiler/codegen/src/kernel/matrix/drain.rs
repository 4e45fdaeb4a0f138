//! Reads a block's accumulators row by row, and finishes each as the vector unit would.

use coralnpu_isa::{AluOp, Sew};

use super::{ACCUMULATORS, Block, NEXT_ACCUMULATOR, SIDE, configure};
use crate::asm::{Arg, Asm, Cursor, File, Op, Opcode, Reg, Step, Width};
use crate::kernel::block::Pass;
use crate::kernel::reader::{Place, Reader};
use crate::kernel::schedule::Matrix;
use crate::kernel::value::{Value, sew_of};
use crate::loops::ORIGIN;

/// The rows of all four accumulators are numbered in one run. A row's number times this has its place in the tile
/// at the low end of a selector, and its accumulator at the high end; the mask drops what lies between.
const NEXT_ROW: i64 = 1 + NEXT_ACCUMULATOR / SIDE as i64;
const SELECTOR_MASK: i64 = (ACCUMULATORS as i64 - 1) * NEXT_ACCUMULATOR + SIDE as i64 - 1;

/// The rows whose sums fit the registers beside the constants and the rows that wait.
const MOST_WITH_LATE_STORES: usize = 4;

impl Block<'_> {
    pub(super) fn drain(&self, asm: &mut Asm) {
        let Pass { nest, blocking, places, .. } = self.pass;
        let (Matrix { inner, outer, drained, stores_late, .. }, Some(reduction)) =
            (self.matrix, nest.reduction)
        else {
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
        let late =
            stores_late.then(|| LateStores::new(asm, &reader, width, unrolled, places.output.unit[inner]));
        begin(asm, blocking.vector, width.lanes, Step::by((tiles * down) as i64 * next_tile));
        outer.iter().for_each(|&d| begin(asm, d, 1, Step::by(pitch as i64)));
        begin(asm, inner, unrolled, Step::covering(run, unrolled, 1));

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
            late.iter().for_each(|it| it.store(asm, index));
            Value::Reg(sums.part(0, width.registers(Sew::E32)))
        };
        let finish = |asm: &mut Asm, (index, sums): (usize, Value)| {
            let mut point = ORIGIN;
            point[inner] = index;
            let mut evaluator = self.pass.evaluator(asm, &reader, width, point);
            evaluator.total = match evaluator.get(reduction.init, Sew::E32) {
                Value::Const(0) => sums,
                init => evaluator.vectors.binary(reduction.combine, Sew::E32, sums, init),
            };
            match &late {
                Some(late) => evaluator.set(late.rows[index], nest.result),
                None => evaluator.store(nest.result),
            }
        };
        let together =
            unrolled.div_ceil(unrolled.div_ceil(if stores_late { MOST_WITH_LATE_STORES } else { SIDE }));
        for first in (0..unrolled).step_by(together) {
            configure(asm, Sew::E32, 1, false);
            let sums: Vec<_> =
                (first..unrolled.min(first + together)).map(|it| (it, read(asm, it))).collect();
            asm.in_lockstep(sums, finish);
        }
        late.iter().for_each(|it| it.aim(asm));
        asm.end_loops(2 + outer.iter().len());
        late.iter().for_each(|it| (0..unrolled).for_each(|index| it.store(asm, index)));
    }
}

/// Finished rows that wait in registers. At first those hold rubbish, which goes where the first rows will replace it.
struct LateStores<'a> {
    reader: &'a Reader<'a>,
    width: Width,
    rows: Vec<Reg>,
    /// Where the first belongs, and the bytes from each to the next.
    address: Reg,
    stride: i64,
}

impl<'a> LateStores<'a> {
    fn new(asm: &mut Asm, reader: &'a Reader, width: Width, count: usize, stride: i64) -> Self {
        let registers = width.registers(sew_of(reader.places.output.element));
        let rows: Vec<Reg> = (0..count).map(|_| asm.variable(File::V, registers)).collect();
        rows.iter().for_each(|&row| asm.emit(Op::new(Opcode::Reserve, Arg::None, Arg::None).to(row)));
        let this = Self { reader, width, rows, address: asm.variable(File::X, 1), stride };
        this.aim(asm);
        this
    }

    /// They belong where the output's cursor now is.
    fn aim(&self, asm: &mut Asm) {
        let output = &self.reader.places.output;
        let first = asm.address(output.cursor, output.offset);
        asm.emit(Op::new(Opcode::Alu(AluOp::Add), first, 0).to(self.address));
    }

    fn store(&self, asm: &mut Asm, index: usize) {
        let offset = (index as i64 * self.stride) as i32;
        let address = if offset == 0 { self.address } else { asm.alu(AluOp::Add, self.address, offset) };
        self.reader.store_at(asm, self.rows[index], address, self.width);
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
