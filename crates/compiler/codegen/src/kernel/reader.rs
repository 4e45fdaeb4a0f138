//! Loads the operands of a block and stores its results.

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::Element;
use coralnpu_isa::{AluOp, LoadOp, Sew};
use coralnpu_target::VLEN_BYTES;

use super::bounded::Remaining;
use super::copy::{self, stride_of};
use super::schedule::Blocking;
use super::value::{Value, sew_of};
use crate::asm::{Arg, Asm, Config, Cursor, File, Op, Opcode, Reg, Step, Width};
use crate::expr::Expr;
use crate::loops::{PerLoop, Point, Strides, offset_of};

const WORD_BYTES: i64 = copy::WORD_BYTES as i64;

/// Where one tensor or table is, relative to the block that is being computed.
#[derive(Clone, Debug)]
pub struct Place {
    pub cursor: Cursor,
    pub offset: i64,
    /// The strides within a block.
    pub unit: Strides,
    pub element: Element,
    /// Whether each vector is followed by padding up to a whole register group.
    pub is_padded: bool,
    /// If it is laid out for the matrix unit: the bytes from each strip of a factor to the next, or else from each
    /// piece of the epilogue.
    pub piece_bytes: Option<i64>,
}

impl Place {
    /// Where a strip's group of registers starts, if it is laid out in those.
    pub fn group_at(&self, strip: usize, step: &Point) -> Option<i64> {
        Some(self.offset_at(step) + strip as i64 * self.piece_bytes?)
    }

    pub fn offset_at(&self, point: &Point) -> i64 {
        self.offset + offset_of(point, &self.unit)
    }
}

/// Everything that the blocks of a tile address.
pub struct Places {
    pub output: Place,
    pub loads: HashMap<Expr, Place>,
    /// The start of what each gather indexes.
    pub gathers: HashMap<Expr, Cursor>,
    /// How the loops over blocks move each cursor.
    pub walks: Vec<(Cursor, PerLoop<Step>)>,
    /// Where accumulators wait between the tiles of a reduction.
    pub partial: Option<Cursor>,
    pub remaining: Remaining,
}

impl Places {
    pub fn steps(&self, d: usize) -> impl Iterator<Item = (Cursor, Step)> {
        self.walks.iter().map(move |(cursor, steps)| (*cursor, steps[d]))
    }
}

/// Reads operands at the points of a block, with lanes along one loop.
pub struct Reader<'a> {
    pub places: &'a Places,
    pub vector: usize,
    /// For each operand, the offsets at which loads of several scalars or vectors start.
    merged: HashMap<Expr, Vec<i64>>,
    burst: usize,
}

impl<'a> Reader<'a> {
    pub fn new(places: &'a Places, vector: usize) -> Self {
        Self { places, vector, merged: HashMap::default(), burst: 0 }
    }

    /// A reader that loads neighbours at `points` together, since each load holds the one load/store
    /// unit for two cycles besides its rows: narrow scalars as a word, and vectors as a burst of registers.
    pub fn merging_loads(places: &'a Places, blocking: &Blocking, width: Width, points: &[Point]) -> Self {
        let Blocking { vector, burst, .. } = *blocking;
        let burst_bytes = (burst * VLEN_BYTES as usize) as i64;
        let merged = places.loads.iter().map(|(&load, place)| {
            let mut needed: Vec<i64> = points.iter().map(|point| place.offset_at(point)).collect();
            needed.sort_unstable();
            needed.dedup();
            let element_bytes = place.element.bytes() as i64;
            let group_bytes = (width.registers(sew_of(place.element)) * VLEN_BYTES as usize) as i64;
            let fills_group = place.is_padded || width.lanes as i64 * element_bytes == group_bytes;
            let starts = match place.unit[vector] {
                0 => words(&needed, element_bytes),
                stride if stride == element_bytes && fills_group => bursts(&needed, group_bytes, burst_bytes),
                _ => Vec::new(),
            };
            (load, starts)
        });
        Self { places, vector, merged: merged.collect(), burst }
    }

    /// The start of the merged load of `bytes` that holds `load` at `offset`, if there is one.
    fn merged_start(&self, load: Expr, offset: i64, bytes: i64, grain: i64) -> Option<i64> {
        let holds = |start: &i64| (0..bytes).contains(&(offset - start)) && (offset - start) % grain == 0;
        self.merged.get(&load)?.iter().copied().find(holds)
    }

    /// The value of `load` at `point`, and the width to which its bits are valid, at least its stored one.
    pub fn load(&self, asm: &mut Asm, load: Expr, point: &Point, width: Width, wanted: Sew) -> (Value, Sew) {
        let place = &self.places.loads[&load];
        let (offset, sew) = (place.offset_at(point), sew_of(place.element));
        if place.unit[self.vector] != 0 {
            return (Value::Reg(self.load_vector(asm, load, offset, Config { width, sew })), sew);
        }
        let Some(start) = self.merged_start(load, offset, WORD_BYTES, place.element.bytes() as i64) else {
            let (file, code) = match place.element {
                Element::F32 => (File::F, Opcode::LoadFloat),
                _ => (File::X, scalar_load(sew)),
            };
            return (Value::Reg(asm.load_scalar(file, code, place.cursor, offset)), Sew::E32);
        };
        let word = asm.load_scalar(File::X, Opcode::Load(LoadOp::Lw), place.cursor, start);
        let below = 8 * (offset - start) as i32;
        let above = 32 - sew.bits() as i32 - below;
        if above > 0 && wanted > sew {
            let top = asm.alu(AluOp::Sll, word, above);
            return (Value::Reg(asm.alu(AluOp::Sra, top, above + below)), Sew::E32);
        }
        let low = if below == 0 { word } else { asm.alu(AluOp::Sra, word, below) };
        (Value::Reg(low), if above == 0 { Sew::E32 } else { sew })
    }

    /// What an integer `load` has in its first lane at `point`.
    pub fn first_lane(&self, asm: &mut Asm, load: Expr, point: &Point) -> Reg {
        let place = &self.places.loads[&load];
        asm.load_scalar(File::X, scalar_load(sew_of(place.element)), place.cursor, place.offset_at(point))
    }

    fn load_vector(&self, asm: &mut Asm, load: Expr, offset: i64, config: Config) -> Reg {
        let (place, registers) = (&self.places.loads[&load], config.width.registers(config.sew));
        let bytes = |registers: usize| (registers * VLEN_BYTES as usize) as i64;
        if let Some(start) = self.merged_start(load, offset, bytes(self.burst), bytes(registers)) {
            let group = asm.load_vector(self.burst, Opcode::LoadWhole, place.cursor, start, Arg::None);
            return group.part(((offset - start) / bytes(1)) as usize, registers);
        }
        let stride = stride_of(asm, place.unit[self.vector], config.sew);
        asm.load_vector(registers, Opcode::LoadVector(config), place.cursor, offset, stride)
    }

    pub fn store(&self, asm: &mut Asm, data: Reg, point: &Point, width: Width) {
        let place = &self.places.output;
        let address = asm.address(place.cursor, place.offset_at(point));
        self.store_at(asm, data, address, width);
    }

    pub fn store_at(&self, asm: &mut Asm, data: Reg, address: Reg, width: Width) {
        let place = &self.places.output;
        let sew = sew_of(place.element);
        let stride = if width.lanes > 1 { stride_of(asm, place.unit[self.vector], sew) } else { Arg::None };
        asm.emit(Op::new(Opcode::StoreVector(Config { width, sew }), address, stride).with_data(data));
    }
}

fn scalar_load(sew: Sew) -> Opcode {
    Opcode::Load([LoadOp::Lb, LoadOp::Lh, LoadOp::Lw][sew as usize])
}

/// The words that each hold several of the sorted `offsets`, and end no later than the last of them.
fn words(mut offsets: &[i64], element_bytes: i64) -> Vec<i64> {
    let end = offsets.last().map_or(0, |last| last + element_bytes);
    let mut starts = Vec::new();
    while let Some(&first) = offsets.first() {
        let inside = offsets.partition_point(|offset| *offset < first + WORD_BYTES);
        starts.extend((inside > 1 && first + WORD_BYTES <= end).then_some(first));
        offsets = &offsets[inside..];
    }
    starts
}

/// The bursts that vectors of `vector_bytes` at the sorted `offsets` fill without a gap.
fn bursts(offsets: &[i64], vector_bytes: i64, burst_bytes: i64) -> Vec<i64> {
    let vectors = (burst_bytes / vector_bytes) as usize;
    if vectors < 2 {
        return Vec::new();
    }
    let runs = offsets.chunk_by(|a, b| a + vector_bytes == *b);
    runs.flat_map(|run| run.chunks_exact(vectors).map(|burst| burst[0])).collect()
}
