//! Widens a tile of the matrix unit's float weights as it is staged, so that they cross the bus narrow.
//!
//! A packed tile is blocks of strips of **rows**, each of which is one step of the reduction across a strip's lanes. It is
//! stored by **runs** of blocks that share their scales: for each strip the scales and offsets, and then the run's rows.
//! Of two rows of 4 bits, the first is in the low halves of the bytes.

use coralnpu_isa::{Sew, VOp};
use coralnpu_target::{ROW_BYTES, VLEN_BYTES};

use super::copy::RowCycles;
use super::matrix::SIDE;
use super::pack::Packing;
use super::value::{Value, Vectors};
use crate::asm::{Arg, Asm, Config, Cursor, File, Op, Opcode, Reg, Step, Width};
use crate::coding::{Coding, F16_MASK, F16_REBIAS, F16_SHIFT, Grid};

const WIDE_ROW_BYTES: usize = 4 * SIDE;

/// The rows that the innermost loop aims at, and the bytes that it loads at once.
const UNROLLED_ROWS: usize = 8;
const LOAD_BYTES: usize = 64;

/// The cycles to widen and store a row, and to start a strip of a run.
const ROW_CYCLES: f64 = 10.0;
const RUN_CYCLES: f64 = 12.0;

#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    coding: Coding,
    /// In a tile, in a run, in a block and in a strip of that.
    runs: usize,
    blocks: usize,
    strips: usize,
    rows: usize,
}

impl Decoder {
    /// For a reduction with so many steps in a block and in a tile, which takes so many blocks. `None` if a block
    /// would straddle two groups.
    pub fn new(coding: Coding, packing: &Packing, [in_block, in_tile, blocks]: [usize; 3]) -> Option<Self> {
        let strip_bytes = packing.piece_bytes? as usize;
        let blocks = match coding {
            Coding::Steps { group: Some(group), .. } => {
                // Groups are powers of two.
                let shared = 1usize << (group | in_tile).trailing_zeros();
                shared.is_multiple_of(in_block).then_some(shared / in_block)?
            }
            _ => blocks,
        };
        let (runs, strips) =
            (packing.tile_bytes / packing.block_bytes / blocks, packing.block_bytes / strip_bytes);
        Some(Self { coding, runs, blocks, strips, rows: strip_bytes / WIDE_ROW_BYTES })
    }

    fn row_bytes(self) -> usize {
        SIDE * self.coding.bits() / 8
    }

    fn header_bytes(self) -> usize {
        match self.coding {
            Coding::Steps { bits: 4, .. } => WIDE_ROW_BYTES + SIDE,
            Coding::Steps { .. } => WIDE_ROW_BYTES,
            _ => 0,
        }
    }

    /// Those of one strip of a run, as it is stored.
    fn strip_bytes(self) -> usize {
        self.header_bytes() + self.blocks * self.rows * self.row_bytes()
    }

    /// What whole tiles of so many `wide` bytes take as they are stored.
    pub fn stored(self, wide: usize) -> usize {
        wide / (self.blocks * self.rows * WIDE_ROW_BYTES) * self.strip_bytes()
    }

    /// A quick estimate, for a tile.
    pub fn cycles(self, row: RowCycles) -> f64 {
        let fetch = (self.strip_bytes() / ROW_BYTES as usize) as f64 * row.from;
        (self.runs * self.strips) as f64
            * (fetch + RUN_CYCLES + (self.blocks * self.rows) as f64 * ROW_CYCLES)
    }

    /// Packed tiles as they are stored.
    pub fn encode(self, wide: &[u8]) -> Vec<u8> {
        let (strip_bytes, mut bytes) =
            (self.rows * WIDE_ROW_BYTES, Vec::with_capacity(self.stored(wide.len())));
        for run in wide.chunks(self.blocks * self.strips * strip_bytes) {
            for strip in 0..self.strips {
                let words =
                    run.chunks(strip_bytes).skip(strip).step_by(self.strips).flat_map(|it| it.as_chunks().0);
                self.encode_strip(&words.map(|it| f32::from_le_bytes(*it)).collect::<Vec<_>>(), &mut bytes);
            }
        }
        bytes
    }

    fn encode_strip(self, values: &[f32], bytes: &mut Vec<u8>) {
        const EXACT: &str = "the coding was found from these weights";
        let Coding::Steps { bits, .. } = self.coding else {
            return bytes
                .extend(values.iter().flat_map(|&it| self.coding.half(it).expect(EXACT).to_le_bytes()));
        };
        let lane = |lane: usize| values[lane..].iter().copied().step_by(SIDE).collect::<Vec<_>>();
        let grids: [Grid; SIDE] = std::array::from_fn(|it| Grid::of(&lane(it), bits).expect(EXACT));
        let stored = |at: usize| grids[at % SIDE].stored(values[at]) as u8;
        bytes.extend(grids.iter().flat_map(|it| it.scale.to_le_bytes()));
        if bits == 8 {
            return bytes.extend((0..values.len()).map(stored));
        }
        bytes.extend(grids.iter().map(|it| it.offset as u8));
        let firsts = (0..values.len()).filter(|at| (at / SIDE).is_multiple_of(2));
        bytes.extend(firsts.map(|at| stored(at) & 15 | stored(at + SIDE) << 4));
    }

    pub fn emit(self, asm: &mut Asm, from: Cursor, to: Cursor) {
        let Self { runs, blocks, strips, rows, .. } = self;
        let unrolled = (1..=UNROLLED_ROWS / rows).rfind(|it| blocks.is_multiple_of(*it)).unwrap_or(1);
        let block_bytes = strips * rows * WIDE_ROW_BYTES;
        let begin = |asm: &mut Asm, count: usize, stored: usize, wide: usize| {
            asm.begin_loop(count, [(from, Step::by(stored as i64)), (to, Step::by(wide as i64))]);
        };
        asm.barrier();
        begin(asm, runs, strips * self.strip_bytes(), blocks * block_bytes);
        begin(asm, strips, self.strip_bytes(), rows * WIDE_ROW_BYTES);
        let header = self.header_bytes();
        let scales = (header > 0).then(|| load(asm, from, 0, WIDE_ROW_BYTES));
        let offsets = (header > WIDE_ROW_BYTES).then(|| load(asm, from, WIDE_ROW_BYTES, SIDE));
        begin(asm, blocks / unrolled, unrolled * rows * self.row_bytes(), unrolled * block_bytes);
        let all: Vec<usize> = (0..unrolled * rows).collect();
        for chunk in all.chunks(LOAD_BYTES / self.row_bytes()) {
            let loaded =
                load(asm, from, header + chunk[0] * self.row_bytes(), chunk.len() * self.row_bytes());
            let mut vectors = Vectors { asm, width: Width::new(SIDE) };
            let narrow: Vec<Value> =
                (0..chunk.len()).map(|row| self.row(&mut vectors, loaded, row, offsets)).collect();
            for (pair, narrow) in chunk.chunks(2).zip(narrow.chunks(2)) {
                let wide: Vec<Value> =
                    narrow.iter().map(|&it| self.widened(&mut vectors, it, scales)).collect();
                for (row, wide) in pair.iter().zip(wide) {
                    let data = vectors.splat(wide, Sew::E32);
                    let offset = row / rows * block_bytes + row % rows * WIDE_ROW_BYTES;
                    let (sink, config) = (
                        vectors.asm.address(to, offset as i64),
                        Config { width: vectors.width, sew: Sew::E32 },
                    );
                    vectors.asm.emit(Op::new(Opcode::StoreVector(config), sink, Arg::None).with_data(data));
                }
            }
        }
        asm.end_loops(3);
        asm.barrier();
    }

    /// One of the `loaded` rows, in lanes of 8 or 16 bits.
    fn row(self, vectors: &mut Vectors, loaded: Reg, row: usize, offsets: Option<Reg>) -> Value {
        let register = VLEN_BYTES as usize;
        let part =
            Value::Reg(loaded.part(row * self.row_bytes() / register, self.row_bytes().div_ceil(register)));
        let Some(offsets) = offsets else { return part };
        let top = if row.is_multiple_of(2) {
            vectors.apply(VOp::Sll, Sew::E8, part, Value::Const(4))
        } else {
            part
        };
        let stored = vectors.apply(VOp::Sra, Sew::E8, top, Value::Const(4));
        vectors.apply(VOp::Add, Sew::E8, stored, Value::Reg(offsets))
    }

    fn widened(self, vectors: &mut Vectors, narrow: Value, scales: Option<Reg>) -> Value {
        let sew = Sew::E32;
        match scales {
            Some(scales) => {
                let steps = vectors.convert(narrow, Sew::E8, sew, true);
                let steps = vectors.splat(steps, sew);
                let real = vectors.unary(VOp::FcvtFX, sew, steps);
                vectors.apply(VOp::Fmul, sew, real, Value::Reg(scales))
            }
            None if self.coding == Coding::Bf16 => vectors.widen_bf16(narrow),
            None => {
                let word = vectors.convert(narrow, Sew::E16, sew, true);
                let shifted = vectors.apply(VOp::Sll, sew, word, Value::Const(F16_SHIFT));
                let small = vectors.apply(VOp::And, sew, shifted, Value::Const(F16_MASK));
                vectors.apply(VOp::Fmul, sew, small, Value::Const(F16_REBIAS.to_bits() as i32))
            }
        }
    }
}

fn load(asm: &mut Asm, from: Cursor, offset: usize, bytes: usize) -> Reg {
    let (width, address) = (Width::new(bytes), asm.address(from, offset as i64));
    let data = asm.variable(File::V, width.registers(Sew::E8));
    asm.emit(Op::new(Opcode::LoadVector(Config { width, sew: Sew::E8 }), address, Arg::None).to(data));
    data
}
