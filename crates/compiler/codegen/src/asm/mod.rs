//! A typed builder of machine code: virtual registers, counted loops and pointers that walk them.

mod allocate;
mod code;
mod estimate;
mod link;
mod lockstep;
mod op;
mod polish;
mod reorder;

use rustc_hash::FxHashMap as HashMap;

use coralnpu_isa::AluOp;
use coralnpu_target::Target;

pub use code::Code;
pub use op::{Arg, Config, File, Op, Opcode, Reg, Width};
use op::{Item, Loop};

/// A pointer that loops move. Inside a loop it stands for the current iteration's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(usize);

/// How a loop moves a cursor, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    pub advance: i64,
    /// How much shorter the step to the last iteration is, which then repeats part of the one before.
    pub overlap: i64,
}

impl Step {
    pub fn by(advance: i64) -> Self {
        Self { advance, overlap: 0 }
    }

    /// Covers `extent` elements, `stride` bytes apart, in pieces of `size`. The last one is moved
    /// back to fit, so that there is no code for a shorter tail.
    pub fn covering(extent: usize, size: usize, stride: i64) -> Self {
        Self {
            advance: size as i64 * stride,
            overlap: (extent.next_multiple_of(size) - extent) as i64 * stride,
        }
    }
}

/// Which loop invariants are computed outside their loops, at the price of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Hoist {
    Nothing,
    Scalars,
    Everything,
}

#[derive(Clone, Copy)]
struct Pointer {
    reg: Reg,
    /// How far the register is ahead of the address that the cursor stands for. A loop does not rewind it.
    skew: i64,
}

#[derive(Default)]
struct Frame {
    items: Vec<Item>,
    values: HashMap<Op, Reg>,
    count: usize,
    steps: Vec<(Cursor, Step)>,
    pointers_before: Vec<Pointer>,
    /// How many of its iterations are left out, if that is known only at run time.
    skipped: Option<Reg>,
}

pub struct Asm {
    frames: Vec<Frame>,
    /// For each loop that is open, whether it has a frame; one that runs once does not.
    open: Vec<bool>,
    /// The file and size of each virtual register.
    groups: Vec<(File, usize)>,
    pointers: Vec<Pointer>,
    hoist: Hoist,
    /// Nothing is hoisted out of the outermost `floor` loops.
    floor: usize,
}

impl Asm {
    pub fn new(hoist: Hoist) -> Self {
        let groups = vec![(File::V, 1)];
        Self {
            frames: vec![Frame::default()],
            open: Vec::new(),
            groups,
            pointers: Vec::new(),
            hoist,
            floor: 0,
        }
    }

    /// The finished code, or `None` if it needs more registers than the target allows. It is polished if given
    /// the number of its `runs`, which takes far longer than all the rest.
    pub fn finish(mut self, target: &Target, runs: Option<u64>) -> Option<Code> {
        let mut items = self.frames.swap_remove(0).items;
        let assignment = allocate::allocate(&items, &self.groups, target.limits.vector_registers)?;
        reorder::reorder(&mut items, &assignment);
        let code = link::link(&items, &assignment)?;
        let Some(runs) = runs else { return Some(code) };
        polish::polish(&mut items, &assignment, code.accesses(target), target, runs as usize);
        [link::link(&items, &assignment)?, code].into_iter().min_by_key(|code| code.cycles(target))
    }

    fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    /// A register, or a group of `count`, that may be written more than once.
    pub fn variable(&mut self, file: File, count: usize) -> Reg {
        // The allocator refuses code with so many registers that this wraps.
        let id = self.groups.len() as u16;
        self.groups.push((file, count));
        Reg { file, id, first: 0, count: count as u8, depth: u8::MAX, epoch: 0 }
    }

    pub fn emit(&mut self, op: Op) {
        let depth = self.depth();
        self.frames[depth].items.push(Item::Op(op));
    }

    /// The result of `op` on registers that do not change: computed once, as far out as allowed.
    pub fn value(&mut self, file: File, count: usize, op: Op) -> Reg {
        let inputs = op.reads().map(|reg| usize::from(reg.depth)).max().unwrap_or(0);
        let is_shareable = inputs <= self.depth();
        if is_shareable && let Some(&known) = self.frames.iter().rev().find_map(|frame| frame.values.get(&op))
        {
            return known;
        }
        let least = if file == File::V { Hoist::Everything } else { Hoist::Scalars };
        let depth = if self.hoist >= least { inputs.max(self.floor).min(self.depth()) } else { self.depth() };
        let reg = Reg { depth: depth as u8, ..self.variable(file, count) };
        self.frames[depth].items.push(Item::Op(op.to(reg)));
        self.frames[depth].values.insert(op, reg);
        reg
    }

    /// Has the last operation write `to`, if all that it does is to make `from`.
    pub fn redirect(&mut self, from: Reg, to: Reg) -> Option<()> {
        let Frame { items, values, .. } = self.frames.last_mut()?;
        let Item::Op(op) = items.last_mut()? else { return None };
        (op.dest == Some(from) && op.reads().all(|it| it.id != from.id)).then(|| {
            values.retain(|_, value| value.id != from.id);
            op.dest = Some(to);
        })
    }

    /// Has `emit` make straight-line code for each of `pieces`, and merges those step by step.
    pub fn in_lockstep<T>(
        &mut self,
        pieces: impl IntoIterator<Item = T>,
        mut emit: impl FnMut(&mut Self, T),
    ) {
        let (depth, mut all) = (self.depth(), Vec::new());
        let start = self.frames[depth].items.len();
        for piece in pieces {
            emit(self, piece);
            all.push(Item::ops(&self.frames[depth].items.split_off(start)));
        }
        self.frames[depth].items.extend(lockstep::merge(all).into_iter().map(Item::Op));
    }

    /// Values made so far in this loop's body will be made again when asked for, which frees their registers.
    pub fn forget(&mut self) {
        let depth = self.depth();
        self.frames[depth].values.clear();
    }

    /// Orders what came before ahead of what follows, and hoists nothing past it.
    pub fn barrier(&mut self) {
        let depth = self.depth();
        self.frames[depth].items.push(Item::Barrier);
        self.hoist_no_further();
    }

    /// What follows is hoisted no further out than here, and shares no value with what came before.
    pub fn hoist_no_further(&mut self) {
        self.frames.iter_mut().for_each(|frame| frame.values.clear());
        self.floor = self.depth();
    }

    pub fn alu(&mut self, op: AluOp, a: Reg, b: impl Into<Arg>) -> Reg {
        self.value(File::X, 1, Op::new(Opcode::Alu(op), a, b))
    }

    pub fn constant(&mut self, value: i32) -> Reg {
        self.value(File::X, 1, Op::new(Opcode::Alu(AluOp::Add), Arg::None, value))
    }

    /// A cursor that starts `offset` bytes after `base`, or after address 0.
    pub fn cursor(&mut self, base: Arg, offset: i64) -> Cursor {
        let reg = Reg { depth: self.depth() as u8, ..self.variable(File::X, 1) };
        self.emit(Op::new(Opcode::Alu(AluOp::Add), base, offset as i32).to(reg));
        self.pointers.push(Pointer { reg, skew: 0 });
        Cursor(self.pointers.len() - 1)
    }

    /// Moves a cursor without an instruction.
    pub fn shift(&mut self, cursor: Cursor, bytes: i64) {
        self.pointers[cursor.0].skew -= bytes;
    }

    /// A register that holds the address `offset` bytes after `cursor`. It costs too little to keep.
    pub fn address(&mut self, cursor: Cursor, offset: i64) -> Reg {
        let Pointer { reg, skew } = self.pointers[cursor.0];
        if offset == skew {
            return reg;
        }
        let address = self.variable(File::X, 1);
        self.emit(Op::new(Opcode::Alu(AluOp::Add), reg, (offset - skew) as i32).to(address));
        address
    }

    /// A scalar load from `offset` bytes after `cursor`.
    pub fn load_scalar(&mut self, file: File, code: Opcode, cursor: Cursor, offset: i64) -> Reg {
        let Pointer { reg, skew } = self.pointers[cursor.0];
        let offset = (offset - skew) as i32;
        let near = offset << 20 >> 20;
        let base = if near == offset { reg } else { self.alu(AluOp::Add, reg, offset - near) };
        self.value(file, 1, Op::new(code, base, near))
    }

    /// A vector load from `offset` bytes after `cursor`, into a group of `count`.
    pub fn load_vector(
        &mut self,
        count: usize,
        code: Opcode,
        cursor: Cursor,
        offset: i64,
        stride: Arg,
    ) -> Reg {
        let Pointer { reg, skew } = self.pointers[cursor.0];
        let hoist = self.hoist;
        if hoist < Hoist::Everything {
            self.hoist = Hoist::Nothing;
        }
        let base = if offset == skew { reg } else { self.alu(AluOp::Add, reg, (offset - skew) as i32) };
        self.hoist = hoist;
        self.value(File::V, count, Op::new(code, base, stride))
    }

    /// Opens a loop of `count` iterations, at least one.
    pub fn begin_loop(&mut self, count: usize, steps: impl IntoIterator<Item = (Cursor, Step)>) {
        self.open.push(count > 1);
        if count > 1 {
            self.open_frame(count, steps, None);
        }
    }

    /// Opens a loop of up to `count` iterations, whose steps do not overlap. It has only as many, of `size` elements
    /// each, as cover the number that the cursor `left` stands for times `scale`. That may be none.
    pub fn begin_bounded_loop(
        &mut self,
        count: usize,
        left: Cursor,
        [scale, size]: [usize; 2],
        steps: impl IntoIterator<Item = (Cursor, Step)>,
    ) {
        let at_least_zero = |asm: &mut Self, value: Reg| {
            let below = asm.alu(AluOp::Sra, value, 31);
            let keep = asm.alu(AluOp::Xor, below, -1);
            asm.alu(AluOp::And, value, keep)
        };
        let Pointer { reg, skew } = self.pointers[left.0];
        let elements = if scale == 1 { reg } else { self.with_constant(AluOp::Mul, reg, scale as i32) };
        let above = self.alu(AluOp::Add, elements, (size as i64 - 1 - skew * scale as i64) as i32);
        let needed = match size.is_power_of_two() {
            true => self.alu(AluOp::Sra, above, size.ilog2() as i32),
            false => self.with_constant(AluOp::Div, above, size as i32),
        };
        let (needed, all) = (at_least_zero(self, needed), self.constant(count as i32));
        let spare = self.alu(AluOp::Sub, all, needed);
        let skipped = at_least_zero(self, spare);
        self.open.push(true);
        self.open_frame(count, steps, Some(skipped));
    }

    fn with_constant(&mut self, op: AluOp, a: Reg, b: i32) -> Reg {
        let b = self.constant(b);
        self.alu(op, a, b)
    }

    fn open_frame(
        &mut self,
        count: usize,
        steps: impl IntoIterator<Item = (Cursor, Step)>,
        skipped: Option<Reg>,
    ) {
        let steps: Vec<_> = steps.into_iter().filter(|(_, step)| step.advance != 0).collect();
        let pointers_before = self.pointers.clone();
        self.frames.push(Frame { count, steps: steps.clone(), pointers_before, skipped, ..Frame::default() });
        steps.into_iter().for_each(|(cursor, _)| self.mark_changed(cursor.0));
    }

    /// Closes the innermost loop. Each cursor again stands for the address that it had before.
    pub fn end_loop(&mut self) {
        if self.open.pop() != Some(true) {
            return;
        }
        let Some(Frame { mut items, count, steps, pointers_before, skipped, .. }) = self.frames.pop() else {
            return;
        };
        let add = |reg: Reg, bytes: i64| Op::new(Opcode::Alu(AluOp::Add), reg, bytes as i32).to(reg);
        let mut before_last = Vec::new();
        for (index, before) in pointers_before.into_iter().enumerate() {
            let step = steps.iter().find(|(cursor, _)| cursor.0 == index).map_or(Step::default(), |it| it.1);
            let remaining = step.advance - (self.pointers[index].skew - before.skew);
            items.extend((remaining != 0).then(|| Item::Op(add(before.reg, remaining))));
            before_last.extend((step.overlap != 0).then(|| add(before.reg, -step.overlap)));
            self.pointers[index].skew = before.skew + count as i64 * step.advance - step.overlap;
            if self.pointers[index].reg != before.reg {
                self.mark_changed(index);
            }
        }
        let counter = self.variable(File::X, 1);
        let turns = count - usize::from(!before_last.is_empty());
        self.emit(Op::new(Opcode::Alu(AluOp::Add), Arg::None, turns as i32).to(counter));
        skipped.iter().for_each(|&it| self.emit(Op::new(Opcode::Alu(AluOp::Sub), counter, it).to(counter)));
        items.push(Item::Op(add(counter, -1)));
        let (depth, is_bounded) = (self.depth(), skipped.is_some());
        self.frames[depth].items.push(Item::Loop(Loop {
            count,
            counter,
            is_bounded,
            body: items,
            before_last,
        }));
        // The cursors end up where every iteration would have left them.
        for (skipped, (cursor, step)) in
            skipped.into_iter().flat_map(|it| steps.iter().map(move |step| (it, step)))
        {
            let (bytes, reg) = (self.variable(File::X, 1), self.pointers[cursor.0].reg);
            self.emit(Op::new(Opcode::Alu(AluOp::Add), Arg::None, step.advance as i32).to(bytes));
            self.emit(Op::new(Opcode::Alu(AluOp::Mul), bytes, skipped).to(bytes));
            self.emit(Op::new(Opcode::Alu(AluOp::Add), reg, bytes).to(reg));
        }
        self.floor = self.floor.min(depth);
    }

    pub fn end_loops(&mut self, count: usize) {
        (0..count).for_each(|_| self.end_loop());
    }

    fn mark_changed(&mut self, pointer: usize) {
        let depth = self.depth() as u8;
        let reg = &mut self.pointers[pointer].reg;
        (reg.depth, reg.epoch) = (depth, reg.epoch + 1);
    }
}
