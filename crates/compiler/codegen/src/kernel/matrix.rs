//! A block on the Zvt matrix unit: up to 2 × 2 tiles of accumulators, drained through the epilogue.

use coralnpu_graph::Element;
use coralnpu_isa::{MatMulOp, Sew, Tile};
use coralnpu_target::VLEN_BYTES;

use super::block::Pass;
use super::factors::Factors;
use super::reader::{Place, Reader};
use super::schedule::{Blocking, Method};
use super::value::{Value, sew_of};
use crate::asm::{Arg, Asm, Config, Cursor, File, Op, Opcode, Reg, Step, Width};
use crate::loops::{Extents, ORIGIN, Point, points};

/// The rows and the columns of a tile.
pub const SIDE: usize = 16;

/// Eight registers hold one multiply's operand twice over: that of two neighbouring tiles.
const GROUP_REGISTERS: usize = 8;
pub const GROUP_BYTES: usize = GROUP_REGISTERS * VLEN_BYTES as usize;

const SLICE_BYTES: usize = 4 * SIDE;

/// How far apart the numbers of the four accumulators are in a slice selector.
const NEXT_ACCUMULATOR: i64 = 4 << 27;

/// The bytes of one block's accumulators, at most.
pub fn partial_bytes(blocking: &Blocking) -> usize {
    let Method::Matrix { inner, outer, .. } = blocking.method else { return 0 };
    let rows = if outer.is_some() || blocking.block[inner] > SIDE { 2 * SIDE } else { SIDE };
    rows * blocking.block[blocking.vector].div_ceil(SIDE) * SLICE_BYTES
}

/// Returns `None` if the block's rows do not fit two tiles as its left operand is laid out.
pub fn emit(asm: &mut Asm, pass: &Pass) -> Option<()> {
    let Method::Matrix { inner, outer, drained } = pass.blocking.method else { return None };
    let factors = Factors::of(pass.nest, pass.blocking.vector)?;
    let [left, right] = [factors.left, factors.right].map(|factor| &pass.places.loads[&factor.load]);
    // The rows of a tile are equally spaced elements. Those between two runs of `inner` are ignored.
    let spacing = left.unit[inner];
    let mut rows = vec![RowLoop { along: inner, count: pass.blocking.block[inner], pitch: 1 }];
    if let Some(outer) = outer {
        let pitch = (spacing > 0 && left.unit[outer] % spacing == 0).then(|| left.unit[outer] / spacing)?;
        rows.insert(0, RowLoop { along: outer, count: pass.blocking.block[outer], pitch });
    }
    let reach = |rows: &[RowLoop]| 1 + rows.iter().map(|it| (it.count as i64 - 1) * it.pitch).sum::<i64>();
    let tiles_down = if reach(&rows) > SIDE as i64 { 2 } else { 1 };
    let is_even = rows[0].count.is_multiple_of(tiles_down);
    rows[0].count /= tiles_down;
    if !is_even || spacing == 0 || reach(&rows) > SIDE as i64 {
        return None;
    }
    let tiles_across = pass.blocking.block[pass.blocking.vector].div_ceil(SIDE);
    let block = Block { pass, factors, left, right, spacing, rows, tiles_down, tiles_across, drained };
    pass.for_each_block(asm, |asm, _| block.emit(asm));
    Some(())
}

/// A loop of the nest along which the rows of one tile run, `pitch` rows apart.
struct RowLoop {
    along: usize,
    count: usize,
    pitch: i64,
}

struct Block<'a> {
    pass: &'a Pass<'a>,
    factors: Factors,
    left: &'a Place,
    right: &'a Place,
    /// Bytes between the left operand's elements for neighbouring rows.
    spacing: i64,
    /// Outermost first. The second tile down continues the first of these.
    rows: Vec<RowLoop>,
    tiles_down: usize,
    tiles_across: usize,
    drained: usize,
}

impl Block<'_> {
    fn accumulator(&self, down: usize, across: usize) -> usize {
        down * self.tiles_across + across
    }

    fn emit(&self, asm: &mut Asm) {
        let partial = self.pass.places.partial;
        let depth = self.factors.depth();
        self.configure(asm, sew_of(self.factors.element), depth);
        match partial.filter(|_| self.pass.resumes) {
            Some(cursor) => self.move_accumulators(asm, Opcode::LoadSlice, cursor),
            None => (0..self.tiles_down * self.tiles_across)
                .for_each(|index| asm.emit(Op::new(Opcode::ZeroTile(tile(index)), Arg::None, Arg::None))),
        }
        self.pass.reduce(asm, |asm, extents| self.multiply(asm, extents));
        match partial.filter(|_| self.pass.suspends) {
            Some(cursor) => self.move_accumulators(asm, Opcode::StoreSlice, cursor),
            None => self.drain(asm),
        }
    }

    /// Full tiles of 32-bit accumulators, fed `depth` rows of `sew` elements at a time.
    fn configure(&self, asm: &mut Asm, sew: Sew, depth: usize) {
        let config = Config { width: Width::new(SIDE), sew };
        let widening = 3 - sew as usize;
        let alternate_format = sew != Sew::E32 && self.factors.right.signed;
        let mtype = asm.constant((SIDE << 10 | depth << 5 | widening) as i32);
        let vtype = asm.constant((u32::from(alternate_format) << 8 | config.width.vtype(sew).bits()) as i32);
        let columns = asm.constant(SIDE as i32);
        asm.emit(Op::new(Opcode::SetMatrix(config), mtype, vtype).with_data(columns));
    }

    fn move_accumulators(&self, asm: &mut Asm, code: Opcode, memory: Cursor) {
        let slice = asm.cursor(Arg::None, 0);
        let tile_steps =
            [(slice, Step::by(NEXT_ACCUMULATOR)), (memory, Step::by((SIDE * SLICE_BYTES) as i64))];
        asm.begin_loop(self.tiles_down * self.tiles_across, tile_steps);
        asm.begin_loop(SIDE, [(slice, Step::by(1)), (memory, Step::by(SLICE_BYTES as i64))]);
        let (address, selector) = (asm.address(memory, 0), asm.address(slice, 0));
        asm.emit(Op::new(code, address, selector));
        asm.end_loops(2);
    }

    fn multiply(&self, asm: &mut Asm, extents: &Extents) {
        let sew = sew_of(self.factors.element);
        let (full, row_registers) = (self.factors.depth(), sew.bytes() as usize);
        let op = match self.factors.element {
            Element::F32 => MatMulOp::F32,
            Element::Bf16 => MatMulOp::Bf16,
            _ if self.factors.left.signed => MatMulOp::Signed,
            _ => MatMulOp::Unsigned,
        };
        let side = |group: Reg, index: usize| {
            group.part(index * row_registers, GROUP_REGISTERS - index * row_registers)
        };
        // Packed weights come a whole group at a time. One tile across leaves room in it for twice the
        // steps, of which the even ones make one multiply and the odd ones another.
        let is_packed = self.right.is_padded;
        let interleaved = if is_packed { 2 / self.tiles_across } else { 1 };
        let mut depth = full;
        for chunk in points(&self.pass.order.steps, extents).chunks(full * interleaved) {
            let vector = self.pass.blocking.vector;
            let right = match is_packed {
                true => asm.load_vector(
                    GROUP_REGISTERS,
                    Opcode::LoadWhole,
                    self.right.cursor,
                    self.right.offset_at(&chunk[0]),
                    Arg::None,
                ),
                false => {
                    let spacing = self.right.unit[vector];
                    self.load_rows(asm, self.right, chunk, spacing, self.tiles_across, SIDE as i64 * spacing)
                }
            };
            for phase in 0..interleaved.min(chunk.len()) {
                let steps: Vec<Point> = chunk.iter().skip(phase).step_by(interleaved).copied().collect();
                let distance = self.rows[0].count as i64 * self.left.unit[self.rows[0].along];
                let left = self.load_rows(asm, self.left, &steps, self.spacing, self.tiles_down, distance);
                if std::mem::replace(&mut depth, steps.len()) != depth {
                    self.configure(asm, sew, depth);
                }
                for (down, across) in
                    (0..self.tiles_down).flat_map(|down| (0..self.tiles_across).map(move |it| (down, it)))
                {
                    let code = Opcode::Multiply(op, tile(self.accumulator(down, across)), sew);
                    asm.emit(Op::new(code, side(left, down), side(right, across + phase)));
                }
            }
        }
        if depth != full {
            self.configure(asm, sew, full);
        }
    }

    /// A group with a row for each of `steps`, for one or two `tiles` that are `distance` bytes apart.
    fn load_rows(
        &self,
        asm: &mut Asm,
        place: &Place,
        steps: &[Point],
        spacing: i64,
        tiles: usize,
        distance: i64,
    ) -> Reg {
        let sew = sew_of(place.element);
        let row_registers = sew.bytes() as usize;
        let is_dense = spacing == i64::from(sew.bytes());
        let together = if is_dense && distance == SIDE as i64 * spacing { tiles } else { 1 };
        let group = asm.variable(File::V, GROUP_REGISTERS);
        for (row, step) in steps.iter().enumerate() {
            for tile in (0..tiles).step_by(together) {
                let address = asm.address(place.cursor, place.offset_at(step) + tile as i64 * distance);
                let op = match is_dense {
                    true => Op::new(Opcode::LoadWhole, address, Arg::None),
                    false => Op::new(
                        Opcode::LoadVector(Config { width: Width::new(SIDE), sew }),
                        address,
                        asm.constant(spacing as i32),
                    ),
                };
                asm.emit(op.to(group.part((2 * row + tile) * row_registers, together * row_registers)));
            }
        }
        group
    }

    /// Reads the accumulators row by row, and finishes each as the vector unit would.
    fn drain(&self, asm: &mut Asm) {
        let Pass { nest, blocking, places, .. } = self.pass;
        let Some(reduction) = nest.reduction else { return };
        let reader = Reader::new(places, blocking.vector);
        let width = blocking.width();
        asm.hoist_no_further();
        let slice = asm.cursor(Arg::None, 0);
        let is_factor = |place: &&Place| [self.left.cursor, self.right.cursor].contains(&place.cursor);
        let mut walkers: Vec<&Place> =
            places.loads.values().filter(|place| !is_factor(place)).chain([&places.output]).collect();
        walkers.sort_by_key(|place| place.cursor);
        walkers.dedup_by_key(|place| place.cursor);
        let begin = |asm: &mut Asm, along: usize, extent: usize, size: usize, slices: Step| {
            let steps =
                walkers.iter().map(|place| (place.cursor, Step::covering(extent, size, place.unit[along])));
            asm.begin_loop(extent.div_ceil(size), steps.chain([(slice, slices)]));
        };
        let RowLoop { along, count, .. } = self.rows[0];
        begin(
            asm,
            along,
            count * self.tiles_down,
            count,
            Step::by(self.tiles_across as i64 * NEXT_ACCUMULATOR),
        );
        let Some((innermost, outer)) = self.rows.split_last() else { return };
        outer.iter().for_each(|it| begin(asm, it.along, it.count, 1, Step::by(it.pitch)));
        let unrolled = self.drained.min(innermost.count);
        begin(asm, innermost.along, innermost.count, unrolled, Step::covering(innermost.count, unrolled, 1));

        self.configure(asm, Sew::E32, 1);
        let tile_registers = Width::new(SIDE).registers(Sew::E32);
        let mut read = |row: usize| {
            let sums = asm.variable(File::V, tile_registers * self.tiles_across);
            for across in 0..self.tiles_across {
                let selector = asm.address(slice, row as i64 + across as i64 * NEXT_ACCUMULATOR);
                asm.emit(
                    Op::new(Opcode::ReadSlice, selector, Arg::None)
                        .to(sums.part(across * tile_registers, tile_registers)),
                );
            }
            sums.part(0, width.registers(Sew::E32))
        };
        let sums: Vec<Reg> = (0..unrolled).map(&mut read).collect();
        for (row, sums) in sums.into_iter().enumerate() {
            let mut point = ORIGIN;
            point[innermost.along] = row;
            let mut evaluator = self.pass.evaluator(asm, &reader, width, point);
            evaluator.total = match evaluator.get(reduction.init, Sew::E32) {
                Value::Const(0) => Value::Reg(sums),
                init => evaluator.vectors.binary(reduction.combine, Sew::E32, Value::Reg(sums), init),
            };
            evaluator.store(nest.result);
        }
        asm.end_loops(1 + self.rows.len());
    }
}

fn tile(accumulator: usize) -> Tile {
    Tile::new(4 * accumulator as u8)
}
