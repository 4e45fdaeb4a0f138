//! A list of instructions, with short ways to add those that the sequencer is made of.

use coralnpu_isa::{
    AluOp, Condition, CsrOp, CsrSource, Inst, Lmul, LoadOp, Sew, StoreOp, VReg, VType, XReg, csr,
};
use coralnpu_target::ROW_BYTES;

pub const NOP: Inst = Inst::addi(XReg::ZERO, XReg::ZERO, 0);

/// A position in a [`Code`], in instructions.
#[derive(Clone, Copy)]
pub struct Label(pub usize);

#[derive(Clone, Default)]
pub struct Code(pub Vec<Inst>);

impl Label {
    pub fn bytes(self) -> u32 {
        4 * self.0 as u32
    }
}

/// Always two instructions, so that the size of code does not depend on the addresses in it.
pub fn set(rd: XReg, value: u32) -> [Inst; 2] {
    let low = (value as i32) << 20 >> 20;
    [Inst::Lui { rd, upper: value.wrapping_sub(low as u32) >> 12 }, Inst::addi(rd, rd, low)]
}

impl Code {
    pub fn here(&self) -> Label {
        Label(self.0.len())
    }

    pub fn add(&mut self, insts: impl IntoIterator<Item = Inst>) -> &mut Self {
        self.0.extend(insts);
        self
    }

    pub fn li(&mut self, rd: XReg, value: u32) -> &mut Self {
        self.add(Inst::li(rd, value as i32))
    }

    pub fn addi(&mut self, rd: XReg, rs1: XReg, imm: i32) -> &mut Self {
        self.add([Inst::addi(rd, rs1, imm)])
    }

    pub fn alu(&mut self, op: AluOp, rd: XReg, rs1: XReg, rs2: XReg) -> &mut Self {
        self.add([Inst::Alu { op, rd, rs1, rs2 }])
    }

    pub fn alu_imm(&mut self, op: AluOp, rd: XReg, rs1: XReg, imm: u32) -> &mut Self {
        self.add([Inst::AluImm { op, rd, rs1, imm: imm as i32 }])
    }

    pub fn lw(&mut self, rd: XReg, base: XReg, offset: u32) -> &mut Self {
        self.add([Inst::Load { op: LoadOp::Lw, rd, base, offset: offset as i32 }])
    }

    pub fn sw(&mut self, src: XReg, base: XReg, offset: u32) -> &mut Self {
        self.add([Inst::Store { op: StoreOp::Sw, src, base, offset: offset as i32 }])
    }

    pub fn csr(&mut self, op: CsrOp, rd: XReg, csr: u16, rs1: XReg) -> &mut Self {
        self.add([Inst::Csr { op, rd, csr, src: CsrSource::X(rs1) }])
    }

    pub fn csrr(&mut self, rd: XReg, csr: u16) -> &mut Self {
        self.csr(CsrOp::Set, rd, csr, XReg::ZERO)
    }

    pub fn csrw(&mut self, csr: u16, rs1: XReg) -> &mut Self {
        self.csr(CsrOp::Write, XReg::ZERO, csr, rs1)
    }

    pub fn jr(&mut self, base: XReg, offset: u32) -> &mut Self {
        self.add([Inst::Jalr { rd: XReg::ZERO, base, offset: offset as i32 }])
    }

    pub fn jal(&mut self, rd: XReg, target: Label) -> &mut Self {
        self.add([Inst::Jal { rd, offset: offset(self.here(), target) }])
    }

    pub fn branch(&mut self, condition: Condition, rs1: XReg, rs2: XReg, target: Label) -> &mut Self {
        self.add([Inst::Branch { condition, rs1, rs2, offset: offset(self.here(), target) }])
    }

    /// Makes the jump or branch at `from` go to `target`.
    pub fn aim(&mut self, from: Label, target: Label) {
        let (Inst::Jal { offset: own, .. } | Inst::Branch { offset: own, .. }) = &mut self.0[from.0] else {
            unreachable!("only jumps and branches are aimed")
        };
        *own = offset(from, target);
    }

    /// Skips `body` if the condition holds.
    pub fn unless(&mut self, condition: Condition, rs1: XReg, rs2: XReg, body: impl FnOnce(&mut Self)) {
        let branch = self.here();
        body(self.branch(condition, rs1, rs2, branch));
        self.aim(branch, self.here());
    }

    pub fn turn_units_on(&mut self) -> &mut Self {
        self.li(XReg::T0, csr::FLOAT_AND_VECTOR_ON as u32).csr(CsrOp::Set, XReg::ZERO, csr::MSTATUS, XReg::T0)
    }

    /// A routine that copies `a2` bytes from `a1` to `a0`, leaves both past the end, and returns to `t0`.
    pub fn copy_routine(&mut self, has_vectors: bool) -> Label {
        use XReg as X;
        let start = self.here();
        let advance = |code: &mut Self, top| {
            code.alu(AluOp::Add, X::A0, X::A0, X::T2).alu(AluOp::Add, X::A1, X::A1, X::T2);
            code.alu(AluOp::Sub, X::A2, X::A2, X::T2).branch(Condition::Geu, X::A2, X::T2, top);
        };
        if has_vectors {
            // The core hangs on a `vl` of 0, and reads one of 128 as 0.
            self.unless(Condition::Eq, X::A2, X::ZERO, |code| {
                let top = code.here();
                code.add([Inst::vsetvli(X::T2, X::A2, VType::new(Sew::E8, Lmul::M4))]);
                code.add([Inst::vle(Sew::E8, VReg::V0, X::A1), Inst::vse(Sew::E8, VReg::V0, X::A0)]);
                code.alu(AluOp::Add, X::A0, X::A0, X::T2).alu(AluOp::Add, X::A1, X::A1, X::T2);
                code.alu(AluOp::Sub, X::A2, X::A2, X::T2).branch(Condition::Ne, X::A2, X::ZERO, top);
            });
        } else {
            for (load, store) in [(LoadOp::Lw, StoreOp::Sw), (LoadOp::Lbu, StoreOp::Sb)] {
                self.li(X::T2, load.bytes()).unless(Condition::Ltu, X::A2, X::T2, |code| {
                    let top = code.here();
                    code.add([Inst::Load { op: load, rd: X::A3, base: X::A1, offset: 0 }]);
                    advance(code.add([Inst::Store { op: store, src: X::A3, base: X::A0, offset: 0 }]), top);
                });
            }
        }
        self.jr(X::T0, 0);
        start
    }

    pub fn fill_row(&mut self) -> &mut Self {
        self.0.resize(self.0.len().next_multiple_of(ROW_BYTES as usize / 4), NOP);
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        coralnpu_link::encode(&self.0)
    }
}

fn offset(from: Label, to: Label) -> i32 {
    to.bytes() as i32 - from.bytes() as i32
}
