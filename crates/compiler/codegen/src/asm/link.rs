//! Turns allocated operations into instructions, adding each `vsetvli` that they need.

use coralnpu_isa::{
    Addressing, AluOp, Condition, FReg, FloatFromXOp, FloatWidth, Inst, LoadOp, MatrixInst, Operand,
    Rounding, Sew, StoreOp, SystemOp, TileDim, VOp, VReg, VectorAccess, XReg,
};
use coralnpu_target::{DMA_REGISTERS, dma};

use super::allocate::Assignment;
use super::code::{Code, Piece};
use super::op::{Arg, Config, File, Item, Loop, Op, Opcode};

const SCRATCH: XReg = XReg::T6;

const FENCE: Inst = Inst::Fence { before: 0b1111, after: 0b1111 };

fn store_word(src: XReg, base: XReg, offset: i32) -> Inst {
    Inst::Store { op: StoreOp::Sw, src, base, offset }
}

/// `None` if an instruction breaks a rule on register groups, for which the core hangs instead of trapping.
pub fn link(items: &[Item], assignment: &Assignment) -> Option<Code> {
    let mut linker = Linker::new(assignment);
    linker.items(items);
    linker.is_legal.then_some(Code { pieces: linker.pieces })
}

/// The instructions of one operation, under whatever configuration it needs.
pub fn expand(op: &Op, assignment: &Assignment) -> Vec<Inst> {
    Linker::new(assignment).nested(|linker| linker.op(op)).instructions()
}

struct Linker<'a> {
    assignment: &'a Assignment,
    /// `None` where it is not known.
    config: Option<Config>,
    pieces: Vec<Piece>,
    is_legal: bool,
}

fn flatten<'a>(items: &'a [Item], ops: &mut Vec<&'a Op>) {
    for item in items {
        match item {
            Item::Op(op) => ops.push(op),
            Item::Barrier => {}
            Item::Loop(it) => flatten(&it.body, ops),
        }
    }
}

/// What to set for the first of `ops`. If any element width will do, it is that of the next to care.
pub fn config_for<'a>(mut ops: impl Iterator<Item = &'a Op>) -> Option<Config> {
    let (first, any_sew) = ops.next()?.needs()?;
    let next =
        ops.filter_map(Op::needs).take_while(|(it, _)| it.width == first.width).find(|(_, any_sew)| !any_sew);
    Some(next.filter(|_| any_sew).map_or(first, |(config, _)| config))
}

fn config_after(ops: &[&Op], mut config: Option<Config>) -> Option<Config> {
    for (index, op) in ops.iter().enumerate() {
        match op.code {
            Opcode::SetMatrix(left) => config = Some(left),
            _ if op.runs_under(config) => {}
            _ => config = config_for(ops[index..].iter().copied()),
        }
    }
    config
}

impl<'a> Linker<'a> {
    fn new(assignment: &'a Assignment) -> Self {
        Self { assignment, config: None, pieces: Vec::new(), is_legal: true }
    }

    fn push(&mut self, insts: impl IntoIterator<Item = Inst>) {
        self.pieces.extend(insts.into_iter().map(Piece::Inst));
    }

    fn items(&mut self, items: &[Item]) {
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Barrier => {}
                Item::Op(op) => {
                    if !op.runs_under(self.config) {
                        let ops = items[index..]
                            .iter()
                            .map_while(|it| if let Item::Op(op) = it { Some(op) } else { None });
                        self.configure(config_for(ops));
                    }
                    self.op(op);
                }
                Item::Loop(it) => {
                    // Every iteration starts as the one before ended, if that suits it, or else knowing nothing.
                    let mut ops = Vec::new();
                    flatten(&it.body, &mut ops);
                    let end = config_after(&ops, self.config);
                    let first = ops.iter().find(|op| op.needs().is_some() || op.is_matrix());
                    if end != self.config {
                        self.configure(
                            end.filter(|_| first.is_some_and(|op| !op.is_matrix() && op.runs_under(end))),
                        );
                    }
                    let start = self.config;
                    let body = self.nested(|linker| {
                        linker.items(&it.body);
                        if start.is_some() {
                            linker.configure(start);
                        }
                    });
                    let before_last =
                        self.nested(|linker| it.before_last.iter().for_each(|op| linker.op(op)));
                    let counter = self.x(it.counter.into());
                    let Loop { count, is_bounded, .. } = *it;
                    self.pieces.push(Piece::Loop { count, counter, is_bounded, body, before_last });
                    if is_bounded {
                        self.config = start;
                    }
                }
            }
        }
    }

    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Code {
        let outer = std::mem::take(&mut self.pieces);
        build(self);
        Code { pieces: std::mem::replace(&mut self.pieces, outer) }
    }

    fn configure(&mut self, wanted: Option<Config>) {
        let current = std::mem::replace(&mut self.config, wanted);
        let Some(Config { width, sew }) = wanted.filter(|_| wanted != current) else { return };
        let vtype = width.vtype(sew);
        if width.lanes < 32 {
            self.push([Inst::vsetivli(XReg::ZERO, width.lanes as u8, vtype)]);
        } else if current.is_some_and(|it| it.width == width) {
            self.push([Inst::vsetvli(XReg::ZERO, XReg::ZERO, vtype)]);
        } else if width.lanes == width.capacity {
            self.push([Inst::vsetvli(SCRATCH, XReg::ZERO, vtype)]);
        } else {
            self.push(Inst::li(SCRATCH, width.lanes as i32).chain([Inst::vsetvli(
                XReg::ZERO,
                SCRATCH,
                vtype,
            )]));
        }
    }

    /// A missing register is number 0: `x0`, or the `v0` that an unused field holds.
    fn number(&self, arg: Arg) -> u8 {
        if let Arg::Reg(reg) = arg { self.assignment.number(reg) } else { 0 }
    }

    fn x(&self, arg: Arg) -> XReg {
        XReg::new(self.number(arg))
    }

    fn v(&self, arg: Arg) -> VReg {
        VReg::new(self.number(arg))
    }

    fn op(&mut self, op: &Op) {
        let [a, b] = op.args;
        let [dest, data] = [op.dest, op.data].map(|reg| reg.map_or(Arg::None, Arg::Reg));
        let (base, float) = (self.x(a), FReg::new(self.number(dest)));
        let offset = if let Arg::Imm(value) = b { value } else { 0 };
        let addressing = if b == Arg::None { Addressing::Unit } else { Addressing::Strided(self.x(b)) };
        let inst = match op.code {
            Opcode::Alu(alu) => return self.alu(alu, self.x(dest), base, b),
            Opcode::Load(load) => Inst::Load { op: load, rd: self.x(dest), base, offset },
            Opcode::LoadFloat => Inst::FloatLoad { width: FloatWidth::Word, rd: float, base, offset },
            Opcode::StoreWord => store_word(self.x(data), base, offset),
            Opcode::StartDma { cycles } => {
                self.push([FENCE].into_iter().chain(Inst::li(SCRATCH, DMA_REGISTERS.base as i32)));
                self.push([
                    store_word(base, SCRATCH, dma::FIRST_DESCRIPTOR as i32),
                    store_word(self.x(b), SCRATCH, dma::CONTROL as i32),
                ]);
                return self.pieces.push(Piece::DmaStarts { cycles });
            }
            Opcode::Reserve => return,
            Opcode::AwaitDma => return self.await_dma(self.x(dest)),
            Opcode::MoveToFloat => {
                Inst::FloatFromX { op: FloatFromXOp::Move, rd: float, rs1: base, rounding: Rounding::Dynamic }
            }
            // The allocator has given a copy the registers of its source.
            Opcode::Vector(VOp::Mv, _)
                if matches!(b, Arg::Reg(it) if it.file == File::V) && self.v(b) == self.v(dest) =>
            {
                return;
            }
            Opcode::Vector(vector, _) => {
                let last = match b {
                    Arg::None => Operand::None,
                    Arg::Imm(value) => Operand::Imm(value as i8),
                    Arg::Reg(reg) => match reg.file {
                        File::X => self.x(b).into(),
                        File::F => FReg::new(self.number(b)).into(),
                        File::V => self.v(b).into(),
                    },
                };
                Inst::vector(vector, self.v(dest), self.v(a), last)
            }
            Opcode::LoadVector(it) => {
                Inst::VectorLoad(VectorAccess::new(addressing, it.sew, self.v(dest), base))
            }
            Opcode::StoreVector(it) => {
                Inst::VectorStore(VectorAccess::new(addressing, it.sew, self.v(data), base))
            }
            Opcode::Gather(_) => {
                let indexed = Addressing::Indexed { offsets: self.v(b), ordered: false };
                Inst::VectorLoad(VectorAccess::new(indexed, Sew::E32, self.v(dest), base))
            }
            Opcode::LoadWhole => Inst::load_whole(op.dest.map_or(1, |reg| reg.count), self.v(dest), base),
            Opcode::SetMatrix(config) => {
                self.config = Some(config);
                self.push([Inst::Matrix(MatrixInst::SetType { mtype: base, vtype: self.x(b) })]);
                Inst::Matrix(MatrixInst::SetSize { dim: TileDim::N, rd: SCRATCH, rs1: self.x(data) })
            }
            Opcode::SetColumns => {
                Inst::Matrix(MatrixInst::SetSize { dim: TileDim::N, rd: SCRATCH, rs1: base })
            }
            Opcode::LoadSteps { sew, fields } => Inst::VectorLoad(VectorAccess {
                fields,
                ..VectorAccess::new(addressing, sew, self.v(dest), base)
            }),
            Opcode::StoreWhole => Inst::store_whole(op.data.map_or(1, |reg| reg.count), self.v(data), base),
            Opcode::ZeroTile(tile) => Inst::Matrix(MatrixInst::Zero(tile)),
            Opcode::Multiply(op, tile, _) => {
                Inst::Matrix(MatrixInst::Multiply { op, tile, a: self.v(a), b: self.v(b) })
            }
            Opcode::ReadSlice => Inst::Matrix(MatrixInst::ReadSlice { vd: self.v(dest), slice: base }),
            Opcode::LoadSlice => Inst::Matrix(MatrixInst::Load { width: Sew::E32, slice: self.x(b), base }),
            Opcode::StoreSlice => Inst::Matrix(MatrixInst::Store { width: Sew::E32, slice: self.x(b), base }),
        };
        self.is_legal &=
            op.needs().is_none_or(|(Config { width, sew }, _)| inst.groups(width.vtype(sew)).is_ok());
        self.push([inst]);
    }

    fn await_dma(&mut self, status: XReg) {
        let keep = |bits: u32| Inst::AluImm { op: AluOp::And, rd: status, rs1: status, imm: bits as i32 };
        let if_clear =
            |offset| Inst::Branch { condition: Condition::Eq, rs1: status, rs2: XReg::ZERO, offset };
        self.push(Inst::li(SCRATCH, DMA_REGISTERS.base as i32));
        self.pieces.push(Piece::DmaEnds);
        self.push([
            Inst::Load { op: LoadOp::Lw, rd: status, base: SCRATCH, offset: dma::STATUS as i32 },
            keep(dma::DONE | dma::ERROR),
            if_clear(-8),
        ]);
        self.push([keep(dma::ERROR), if_clear(8), Inst::System(SystemOp::Ebreak), FENCE]);
    }

    fn alu(&mut self, op: AluOp, rd: XReg, rs1: XReg, last: Arg) {
        match last {
            Arg::Imm(value) if op == AluOp::Add && rs1 == XReg::ZERO => self.push(Inst::li(rd, value)),
            Arg::Imm(imm) if (-2048..2048).contains(&imm) => self.push([Inst::AluImm { op, rd, rs1, imm }]),
            Arg::Imm(value) => {
                self.push(Inst::li(SCRATCH, value).chain([Inst::Alu { op, rd, rs1, rs2: SCRATCH }]))
            }
            _ => self.push([Inst::Alu { op, rd, rs1, rs2: self.x(last) }]),
        }
    }
}
