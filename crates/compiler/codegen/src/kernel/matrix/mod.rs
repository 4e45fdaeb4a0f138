//! A block on the Zvt matrix unit: up to four tiles of accumulators, drained through the epilogue.

mod drain;
mod factors;
mod side;

use coralnpu_graph::Element;
use coralnpu_isa::{MatMulOp, Sew, Tile};
use coralnpu_target::VLEN_BYTES;
use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};

pub use self::factors::Factors;
pub use self::side::{GROUP_CYCLES, Side};
use self::side::{Loader, Source, steps_in_group};
use super::block::Pass;
use super::reader::Place;
use super::schedule::Matrix;
use super::value::{Value, Vectors, sew_of};
use crate::asm::{Arg, Asm, Config, Cursor, Op, Opcode, Reg, Step, Width};
use crate::loops::{Extents, Point, points};

/// The rows and the columns of a tile.
pub const SIDE: usize = 16;

pub const ACCUMULATORS: usize = 4;

const GROUP_REGISTERS: usize = 8;
pub const GROUP_BYTES: usize = GROUP_REGISTERS * VLEN_BYTES as usize;

const SLICE_BYTES: usize = 4 * SIDE;
pub const TILE_BYTES: usize = SIDE * SLICE_BYTES;

/// How far apart the numbers of the accumulators are in a slice selector.
const NEXT_ACCUMULATOR: i64 = 4 << 27;

/// `sides` are the rows' and the columns'. Returns `None` if they need more tiles than there are.
pub fn emit(asm: &mut Asm, pass: &Pass, matrix: Matrix, sides: &[Side; 2]) -> Option<()> {
    let factors = Factors::of(pass.nest, pass.blocking.vector)?;
    let places = [factors.left, factors.right].map(|factor| &pass.places.loads[&factor.load]);
    let block = Block { pass, matrix, factors, places, sides };
    (block.tiles() <= ACCUMULATORS).then(|| pass.for_each_block(asm, |asm, _| block.emit(asm)))
}

/// Copies a factor from `source` into the output of `pass`, as the groups that its blocks will load.
pub fn fill_panel(asm: &mut Asm, pass: &Pass, source: &Place, side: &Side) {
    let (sew, panel) = (sew_of(source.element), &pass.places.output);
    configure(asm, sew, 1, false);
    pass.for_each_block(asm, |asm, _| {
        pass.reduce(asm, |asm, extents| {
            let mut loader = Loader { asm, sew, lanes: SIDE };
            for steps in points(&pass.order.steps, extents).chunks(steps_in_group(sew)) {
                for strip in 0..side.strips.len() {
                    let group = loader.group(source, side, strip, steps);
                    let start = panel.group_at(strip, &steps[0]).expect("a panel has groups");
                    let address = loader.asm.address(panel.cursor, start);
                    loader.asm.emit(Op::new(Opcode::StoreWhole, address, Arg::None).with_data(group));
                }
            }
            loader.set_lanes(SIDE);
        })
    });
}

/// Full tiles of 32-bit accumulators, fed `depth` steps of `sew` elements at a time.
fn configure(asm: &mut Asm, sew: Sew, depth: usize, alternate_format: bool) {
    let config = Config { width: Width::new(SIDE), sew };
    let widening = 3 - sew as usize;
    let mtype = asm.constant((SIDE << 10 | depth << 5 | widening) as i32);
    let vtype = asm.constant((u32::from(alternate_format) << 8 | config.width.vtype(sew).bits()) as i32);
    let columns = asm.constant(SIDE as i32);
    asm.emit(Op::new(Opcode::SetMatrix(config), mtype, vtype).with_data(columns));
}

struct Block<'a> {
    pass: &'a Pass<'a>,
    matrix: Matrix,
    factors: Factors,
    /// For the rows, and for the columns.
    places: [&'a Place; 2],
    sides: &'a [Side; 2],
}

impl Block<'_> {
    fn tiles(&self) -> usize {
        self.sides[0].strips.len() * self.sides[1].strips.len()
    }

    fn emit(&self, asm: &mut Asm) {
        let partial = self.pass.places.partial;
        let offsets = (self.factors.offset != 0).then(|| {
            let sew = sew_of(self.factors.element);
            let mut vectors = Vectors { asm, width: Width::new(GROUP_BYTES / sew.bytes() as usize) };
            vectors.variable(Value::Const(self.factors.offset as i32), sew)
        });
        self.configure(asm, self.factors.depth());
        match partial.filter(|_| self.pass.resumes) {
            Some(cursor) => self.move_accumulators(asm, Opcode::LoadSlice, cursor),
            None => (0..self.tiles())
                .for_each(|it| asm.emit(Op::new(Opcode::ZeroTile(tile(it)), Arg::None, Arg::None))),
        }
        self.pass.reduce(asm, |asm, extents| self.multiply(asm, extents, offsets));
        match partial.filter(|_| self.pass.suspends) {
            Some(cursor) => self.move_accumulators(asm, Opcode::StoreSlice, cursor),
            None => self.drain(asm),
        }
    }

    fn configure(&self, asm: &mut Asm, depth: usize) {
        let sew = sew_of(self.factors.element);
        configure(asm, sew, depth, sew != Sew::E32 && self.factors.right.signed);
    }

    fn move_accumulators(&self, asm: &mut Asm, code: Opcode, memory: Cursor) {
        let slice = asm.cursor(Arg::None, 0);
        asm.begin_loop(
            self.tiles(),
            [(slice, Step::by(NEXT_ACCUMULATOR)), (memory, Step::by(TILE_BYTES as i64))],
        );
        asm.begin_loop(SIDE, [(slice, Step::by(1)), (memory, Step::by(SLICE_BYTES as i64))]);
        let (address, selector) = (asm.address(memory, 0), asm.address(slice, 0));
        asm.emit(Op::new(code, address, selector));
        asm.end_loops(2);
    }

    /// Those of the rows and of the columns that make a tile.
    fn strips(&self, tile: usize) -> [usize; 2] {
        let down = self.sides[0].strips.len();
        [tile % down, tile / down]
    }

    fn source(&self, side: usize, strip: usize, steps: &[Point]) -> Source {
        match self.places[side].group_at(strip, &steps[0]) {
            Some(start) => (vec![start], SIDE),
            None => self.sides[side].source(strip, steps, &self.places[side].unit),
        }
    }

    /// Each group of steps with each tile. Where one column of tiles shares rows of a window, each is used up at once.
    fn in_order<'p>(&self, groups: impl Iterator<Item = &'p [Point]>) -> Vec<(&'p [Point], usize)> {
        let mut all: Vec<_> =
            groups.flat_map(|steps| (0..self.tiles()).map(move |tile| (steps, tile))).collect();
        let rows = |&(steps, tile): &(&[Point], usize)| self.source(0, tile, steps);
        if self.sides[1].strips.len() == 1 && all.iter().map(rows).collect::<HashSet<_>>().len() < all.len() {
            all.sort_by_key(rows);
        }
        all
    }

    /// `offsets` is a group that holds the factors' offset, if they have one.
    fn multiply(&self, asm: &mut Asm, extents: &Extents, offsets: Option<Reg>) {
        let Factors { left, right, element, .. } = self.factors;
        let (sew, full) = (sew_of(element), self.factors.depth());
        let op = match element {
            Element::F32 => MatMulOp::F32,
            Element::Bf16 => MatMulOp::Bf16,
            _ if left.signed => MatMulOp::Signed,
            _ => MatMulOp::Unsigned,
        };
        // Packed integers end in zeros, so it does not matter what the other factor has there.
        let ends_in_zeros =
            !element.is_float() && offsets.is_none() && self.pass.nest.exprs.is_known(right.load);
        let (mut loader, mut depth) = (Loader { asm, sew, lanes: SIDE }, full);
        let all_steps = points(&self.pass.order.steps, extents);
        let mut groups: [HashMap<Source, Reg>; 2] = Default::default();
        for (steps, index) in self.in_order(all_steps.chunks(steps_in_group(sew))) {
            let [rows, columns] = [0, 1].map(|side| {
                let (place, strip) = (self.places[side], self.strips(index)[side]);
                let load = || loader.group(place, &self.sides[side], strip, steps);
                *groups[side].entry(self.source(side, strip, steps)).or_insert_with(load)
            });
            loader.set_lanes(SIDE);
            for phase in 0..steps.len().min(2) {
                let wanted = if ends_in_zeros { full } else { (steps.len() - phase).div_ceil(2) };
                if std::mem::replace(&mut depth, wanted) != wanted {
                    self.configure(loader.asm, depth);
                }
                let first = phase * sew.bytes() as usize;
                for columns in [columns].into_iter().chain(offsets) {
                    let [a, b] = [rows, columns].map(|group| group.part(first, GROUP_REGISTERS - first));
                    loader.asm.emit(Op::new(Opcode::Multiply(op, tile(index), sew), a, b));
                }
            }
        }
        if depth != full {
            self.configure(asm, full);
        }
    }
}

/// Accumulators are numbered down the first column of tiles, and then down the next.
fn tile(accumulator: usize) -> Tile {
    Tile::new(4 * accumulator as u8)
}
