//! Times code on the cycle model without running it: a loop is followed until it is steady.

use coralnpu_image::Base;
use coralnpu_isa::{Addressing, AluOp, Inst, Lmul, MatrixInst, Sew, TileDim, VType, VectorAccess, XReg};
use coralnpu_target::{BusTiming, DMA_REGISTERS, Place, ROW_BYTES, Target, VLEN_BYTES, rows_touched};
use coralnpu_timing::{Config, Facts, Op, Pipeline};

use super::code::{Code, Piece, branch_if_negative, branch_if_positive};

/// After an iteration this long, the next takes as long again; a shorter one may still be filling queues.
const STEADY_CYCLES: u64 = 300;

/// The iterations of a short loop that are followed, at most.
const FOLLOWED: usize = 4;

/// Stand-ins for the addresses that a launch gives its weights and its other buffers, of 1 GiB at most.
const WEIGHTS: u32 = 0x8000_0000;
const ARENA: u32 = 0xc000_0000;

fn place(address: u32) -> Place {
    match address {
        ARENA.. => Place::Arena,
        WEIGHTS.. => Place::Weights,
        _ if DMA_REGISTERS.contains(address, 4) => Place::Arena,
        _ => Place::Tcm,
    }
}

impl Code {
    /// An estimate of the cycles that it takes.
    pub fn cycles(&self, target: &Target) -> u64 {
        self.walk(target).cycles()
    }

    /// What each load and store touches, in the order of the code.
    pub(super) fn accesses(&self, target: &Target) -> Vec<Facts> {
        self.walk(target).accesses
    }

    fn walk(&self, target: &Target) -> Walker {
        let mut walker = Walker {
            pipeline: Pipeline::new(&target.board),
            skipped_cycles: 0,
            bus: target.board.bus(),
            table: target.memory.dtcm.base,
            dma_due: 0,
            x: [0; 32],
            config: Config { vtype: VType::new(Sew::E8, Lmul::M1), vl: VLEN_BYTES },
            pc: 0,
            accesses: Vec::new(),
        };
        walker.code(self);
        walker
    }
}

/// Follows addresses and configurations, which never depend on data.
struct Walker {
    pipeline: Pipeline,
    skipped_cycles: u64,
    bus: BusTiming,
    /// The address of the address table.
    table: u32,
    /// When the DMA engine will be done, or 0 if it is idle.
    dma_due: u64,
    x: [u32; 32],
    config: Config,
    pc: u32,
    accesses: Vec<Facts>,
}

impl Walker {
    fn cycles(&self) -> u64 {
        self.pipeline.cycles() + self.skipped_cycles
    }

    fn code(&mut self, code: &Code) {
        for piece in &code.pieces {
            match piece {
                Piece::Inst(inst) => self.issue(*inst, false),
                Piece::DmaStarts { cycles } => self.dma_due = self.cycles() + u64::from(*cycles),
                Piece::DmaEnds => {
                    self.skipped_cycles += std::mem::take(&mut self.dma_due).saturating_sub(self.cycles())
                }
                Piece::Loop { count, counter, is_bounded, body, before_last } => {
                    if *is_bounded {
                        self.issue(branch_if_positive(*counter, 8), true);
                    }
                    self.repeat(*count, *counter, body);
                    if !before_last.pieces.is_empty() {
                        self.issue(branch_if_negative(*counter, 8), true);
                        self.code(before_last);
                    }
                }
            }
        }
    }

    fn repeat(&mut self, count: usize, counter: XReg, body: &Code) {
        let (top, first_cycle) = (self.pc, self.cycles());
        let mut after_first = first_cycle;
        for done in 1..=count {
            let (registers, dma_due) = (self.x, self.dma_due);
            self.pc = top;
            self.code(body);
            let left = count - done;
            let now = self.cycles();
            let is_last = left == 0 || done == FOLLOWED || now - first_cycle >= STEADY_CYCLES;
            self.issue(branch_if_positive(counter, top as i32 - self.pc as i32), !is_last);
            if is_last {
                let (cycles, iterations) =
                    if done == 1 { (now - first_cycle, 1) } else { (now - after_first, done - 1) };
                self.skipped_cycles += cycles * left as u64 / iterations as u64;
                self.dma_due += self.dma_due.saturating_sub(dma_due) * left as u64;
                for (now, before) in self.x.iter_mut().zip(registers) {
                    *now = now.wrapping_add(now.wrapping_sub(before).wrapping_mul(left as u32));
                }
                return;
            }
            if done == 1 {
                after_first = now;
            }
        }
    }

    fn issue(&mut self, inst: Inst, taken: bool) {
        let (address, rows) = self.access(inst).unwrap_or((0, 0));
        let facts = Facts { pc: self.pc, taken, rows, place: place(address), ..Facts::default() };
        self.pipeline.issue(&Op::new(inst, self.config), facts);
        // The engine shares the bus with the core, which goes first.
        if facts.place.is_external() && self.dma_due > 0 && !DMA_REGISTERS.contains(address, 4) {
            self.dma_due += self.bus.access_cycles(facts.place, rows);
        }
        if rows > 0
            && !DMA_REGISTERS.contains(address, 4)
            && self.accesses.last().is_none_or(|last| last.pc < self.pc)
        {
            self.accesses.push(facts);
        }
        self.pc += 4;
        let x = |reg: XReg| self.x[reg.index()];
        let (rd, value) = match inst {
            Inst::Lui { rd, upper } => (rd, upper << 12),
            Inst::AluImm { op: AluOp::Add, rd, rs1, imm } => (rd, x(rs1).wrapping_add_signed(imm)),
            Inst::Alu { op: AluOp::Add, rd, rs1, rs2 } => (rd, x(rs1).wrapping_add(x(rs2))),
            Inst::Alu { op: AluOp::Sub, rd, rs1, rs2 } => (rd, x(rs1).wrapping_sub(x(rs2))),
            Inst::Alu { op: AluOp::Mul, rd, rs1, rs2 } => (rd, x(rs1).wrapping_mul(x(rs2))),
            // This is how a bounded loop finds the iterations that it leaves out. It is timed with all of them.
            Inst::Alu { op: AluOp::And, rd, .. } => (rd, 0),
            // The only loaded values that become addresses are those of the address table.
            Inst::Load { rd, .. } if address == self.table + Base::Constants.slot() => (rd, WEIGHTS),
            Inst::Load { rd, .. } => (rd, ARENA),
            Inst::Vsetivli { avl, vtype, .. } => return self.configure(vtype, avl.into()),
            Inst::Vsetvli { rd: XReg::ZERO, avl: XReg::ZERO, vtype } => {
                return self.configure(vtype, self.config.vl);
            }
            Inst::Vsetvli { avl: XReg::ZERO, vtype, .. } => return self.configure(vtype, u32::MAX),
            Inst::Vsetvli { avl, vtype, .. } => return self.configure(vtype, x(avl)),
            Inst::Matrix(MatrixInst::SetType { vtype, .. }) => {
                return self.configure(x(vtype) & 0xff, u32::MAX);
            }
            Inst::Matrix(MatrixInst::SetSize { dim: TileDim::N, rs1, .. }) => return self.config.vl = x(rs1),
            _ => return,
        };
        self.x[rd.index()] = value;
    }

    fn configure(&mut self, vtype: u32, lanes: u32) {
        if let Some(vtype) = VType::from_bits(vtype) {
            self.config = Config { vtype, vl: lanes.min(vtype.vlmax()) };
        }
    }

    /// The address at which `inst` starts, and the rows that it touches.
    fn access(&self, inst: Inst) -> Option<(u32, u32)> {
        let x = |reg: XReg| self.x[reg.index()];
        let lanes = self.config.vl;
        let (address, bytes) = match inst {
            Inst::Load { op, base, offset, .. } => (x(base).wrapping_add_signed(offset), op.bytes()),
            Inst::Store { base, offset, .. } if x(base) == DMA_REGISTERS.base => (x(base) + offset as u32, 4),
            Inst::FloatLoad { base, offset, .. } => (x(base).wrapping_add_signed(offset), 4),
            Inst::Matrix(MatrixInst::Load { width, base, .. } | MatrixInst::Store { width, base, .. }) => {
                (x(base), lanes * width.bytes())
            }
            Inst::VectorLoad(access) | Inst::VectorStore(access) => {
                let VectorAccess { addressing, width, fields, base, .. } = access;
                let segment = u32::from(fields) * width.bytes();
                match addressing {
                    Addressing::Whole => (x(base), u32::from(fields) * VLEN_BYTES),
                    Addressing::Strided(stride) if x(stride) < ROW_BYTES + segment => {
                        (x(base), (lanes - 1) * x(stride) + segment)
                    }
                    Addressing::Strided(stride) => {
                        let rows = |lane: u32| {
                            rows_touched(x(base).wrapping_add(lane.wrapping_mul(x(stride))), segment)
                        };
                        return Some((x(base), (0..lanes).map(rows).sum()));
                    }
                    Addressing::Indexed { .. } => return Some((x(base), lanes)),
                    _ => (x(base), lanes * segment),
                }
            }
            _ => return None,
        };
        Some((address, rows_touched(address, bytes)))
    }
}
