//! Fetches the next tile by DMA while the core computes on this one.
//!
//! The prefetched operands have two banks in DTCM, which trade places after each tile. The engine has
//! no 2-D mode, so only tiles that are one aligned run of bytes are fetched this way.

use coralnpu_isa::AluOp;
use coralnpu_target::{Place, ROW_BYTES, Target, dma};

use super::layout::{Arrangement, Blocked};
use super::schedule::{Feed, Tiling};
use crate::asm::{Arg, Asm, Cursor, File, Op, Opcode, Reg, Step};

const DESCRIPTOR_BYTES: usize = dma::DESCRIPTOR_BYTES as usize;

/// The offsets of a descriptor's words. The poll words after them go unread.
const SOURCE: i32 = 0;
const DESTINATION: i32 = 4;
const LENGTH: i32 = 8;
const NEXT: i32 = 12;

/// In the length word: beats of one row.
const ROW_BEATS: i32 = (ROW_BYTES.ilog2() << 24) as i32;

/// The DTCM that the descriptors of `operands` take, with room to align them.
pub fn descriptor_bytes(operands: u64) -> usize {
    if operands == 0 { 0 } else { (operands.count_ones() as usize + 1) * DESCRIPTOR_BYTES }
}

/// The cycles in which the engine reads one descriptor, and brings its `bytes` into DTCM.
pub fn cycles(target: &Target, from: Place, bytes: usize) -> u64 {
    let bus = target.board.bus();
    bus.dma_descriptor_cycles(Place::Tcm)
        + bytes as u64 / u64::from(ROW_BYTES) * bus.dma_beat_cycles(from, Place::Tcm)
}

/// One bit for each input whose tiles along the innermost tile loop the engine could fetch.
pub fn possible(plan: &Blocked, tiling: &Tiling, arrangements: &[Arrangement]) -> u64 {
    let loops = plan.tile_loops(tiling);
    let (Some(&innermost), None) = (loops.last(), tiling.split(plan.nest)) else { return 0 };
    if !plan.nest.bounds.is_empty() {
        return 0;
    }
    let (extents, tile) = (plan.nest.extents(), &tiling.tile);
    let is_aligned = |bytes: i64| bytes % i64::from(ROW_BYTES) == 0;
    let is_possible = |arrangement: &Arrangement| match arrangement {
        Arrangement::Packed(_) => tiling.coding.is_none(),
        Arrangement::Tensor(tensor, footprint) => {
            let step = |d: usize| Step::covering(extents[d], tile[d], tensor.strides[d]);
            footprint.transfer(tile).is_contiguous()
                && [tensor.offset, footprint.bytes as i64].into_iter().all(is_aligned)
                && loops.iter().all(|&d| is_aligned(step(d).advance) && is_aligned(step(d).overlap))
                && step(innermost).overlap == 0
        }
    };
    let bit = |index: usize| {
        let operand = &plan.operands[index];
        let has_panel = operand.feed() == Some(Feed::Panel);
        u64::from(operand.span[innermost] > 1 && !has_panel && is_possible(&arrangements[index])) << index
    };
    (1..arrangements.len()).map(bit).sum()
}

/// One operand that is prefetched.
pub struct Stream {
    pub source: Cursor,
    /// From one tile to the next.
    pub advance: i64,
    /// Where it is in a bank.
    pub offset: usize,
    pub bytes: usize,
    /// What one tile takes the engine.
    pub cycles: u64,
}

pub struct Prefetcher {
    streams: Vec<Stream>,
    descriptors: i32,
    /// The sum of the two banks' addresses.
    both_banks: i32,
    /// The bank that the core reads.
    pub bank: Reg,
    /// Counts the tiles that are still to be fetched.
    pub left: Cursor,
}

impl Prefetcher {
    /// Fetches the first of `tiles` into the bank at `address`. The second bank and the descriptors follow it.
    pub fn begin(asm: &mut Asm, streams: Vec<Stream>, address: u32, tiles: usize) -> Self {
        let bank_bytes: usize = streams.iter().map(|it| it.bytes).sum();
        let descriptors = (address as usize + 2 * bank_bytes).next_multiple_of(DESCRIPTOR_BYTES) as i32;
        let bank = asm.variable(File::X, 1);
        asm.emit(Op::new(Opcode::Alu(AluOp::Add), Arg::None, address as i32).to(bank));
        let left = asm.cursor(Arg::None, tiles as i64 - 1);
        let this =
            Self { streams, descriptors, both_banks: 2 * address as i32 + bank_bytes as i32, bank, left };
        for (index, stream) in this.streams.iter().enumerate() {
            let next = if index + 1 < this.streams.len() { this.descriptor(index + 1) } else { 0 };
            for (field, value) in [(LENGTH, stream.bytes as i32 | ROW_BEATS), (NEXT, next)] {
                let value = asm.constant(value);
                this.write(asm, index, field, value);
            }
        }
        let control = asm.constant((dma::ENABLE | dma::START) as i32);
        this.fetch(asm, 0, bank, control);
        wait(asm);
        this
    }

    /// Starts to fetch the next tile, if there is one.
    pub fn start_next(&self, asm: &mut Asm) {
        let (zero, left) = (asm.constant(0), asm.address(self.left, 0));
        let has_next = asm.alu(AluOp::Sltu, zero, left);
        let start = asm.alu(AluOp::Sll, has_next, dma::START.ilog2() as i32);
        let (control, other) = (asm.alu(AluOp::Or, start, dma::ENABLE as i32), self.other_bank(asm));
        self.fetch(asm, 1, other, control);
    }

    /// Waits for the next tile, and makes its bank the core's.
    pub fn finish_tile(&self, asm: &mut Asm) {
        wait(asm);
        let other = self.other_bank(asm);
        asm.emit(Op::new(Opcode::Alu(AluOp::Add), other, 0).to(self.bank));
    }

    fn other_bank(&self, asm: &mut Asm) -> Reg {
        let both = asm.constant(self.both_banks);
        asm.alu(AluOp::Sub, both, self.bank)
    }

    fn descriptor(&self, index: usize) -> i32 {
        self.descriptors + (index * DESCRIPTOR_BYTES) as i32
    }

    fn write(&self, asm: &mut Asm, index: usize, field: i32, value: Reg) {
        let first = asm.constant(self.descriptors);
        let offset = self.descriptor(index) - self.descriptors + field;
        asm.emit(Op::new(Opcode::StoreWord, first, offset).with_data(value));
    }

    fn fetch(&self, asm: &mut Asm, tiles_ahead: i64, bank: Reg, control: Reg) {
        for (index, stream) in self.streams.iter().enumerate() {
            let source = asm.address(stream.source, tiles_ahead * stream.advance);
            self.write(asm, index, SOURCE, source);
            let destination = asm.alu(AluOp::Add, bank, stream.offset as i32);
            self.write(asm, index, DESTINATION, destination);
        }
        let first = asm.constant(self.descriptors);
        let cycles = self.streams.iter().map(|it| it.cycles).sum::<u64>().try_into().unwrap_or(u32::MAX);
        asm.barrier();
        asm.emit(Op::new(Opcode::StartDma { cycles }, first, control));
        asm.barrier();
    }
}

/// Starts to fetch `bytes` from a cursor to an `address` in DTCM. The descriptor goes in the DTCM from `room` on.
pub fn start(asm: &mut Asm, source: Cursor, address: u32, bytes: usize, room: u32) {
    let first = asm.constant(room.next_multiple_of(dma::DESCRIPTOR_BYTES) as i32);
    let [to, length, next] = [address as i32, bytes as i32 | ROW_BEATS, 0].map(|it| asm.constant(it));
    for (field, value) in
        [(SOURCE, asm.address(source, 0)), (DESTINATION, to), (LENGTH, length), (NEXT, next)]
    {
        asm.emit(Op::new(Opcode::StoreWord, first, field).with_data(value));
    }
    let control = asm.constant((dma::ENABLE | dma::START) as i32);
    asm.barrier();
    asm.emit(Op::new(Opcode::StartDma { cycles: 0 }, first, control));
}

pub fn wait(asm: &mut Asm) {
    let status = asm.variable(File::X, 1);
    asm.barrier();
    asm.emit(Op::new(Opcode::AwaitDma, Arg::None, Arg::None).to(status));
    asm.barrier();
}
