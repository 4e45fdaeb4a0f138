//! Runs one instruction: the integer ones here, and the rest by handing them to their units.

use coralnpu_isa::{AluOp, Condition, Inst, LoadOp, SystemOp, UnaryOp, XReg};
use coralnpu_target::{DMA_REGISTERS, rows_touched};
use coralnpu_timing::Facts;

use crate::Cause;
use crate::cpu::Cpu;
use crate::program::Slot;

impl Cpu<'_, '_> {
    /// Returns the next pc, and tells `facts` what the pipeline model needs to know.
    #[inline(always)]
    pub fn execute(&mut self, slot: &Slot, facts: &mut Facts) -> Result<u32, Cause> {
        let pc = self.pc;
        match slot.inst {
            Inst::Lui { rd, upper } => self.set_x(rd, upper << 12),
            Inst::Auipc { rd, upper } => self.set_x(rd, pc.wrapping_add(upper << 12)),
            Inst::Jal { rd, offset } => return self.jump(rd, pc.wrapping_add_signed(offset), facts),
            Inst::Jalr { rd, base, offset } => return self.jump(rd, self.address(base, offset) & !1, facts),
            Inst::Branch { condition, rs1, rs2, offset } => {
                if holds(condition, self.x(rs1), self.x(rs2)) {
                    return self.jump(XReg::ZERO, pc.wrapping_add_signed(offset), facts);
                }
            }
            Inst::Load { op, rd, base, offset } => {
                let value = self.load(self.address(base, offset), op.bytes(), facts)?;
                let value = match op {
                    LoadOp::Lb => value as i8 as u32,
                    LoadOp::Lh => value as i16 as u32,
                    LoadOp::Lw | LoadOp::Lbu | LoadOp::Lhu => value,
                };
                self.set_x(rd, value);
            }
            Inst::Store { op, src, base, offset } => {
                self.store(self.address(base, offset), op.bytes(), self.x(src), facts)?;
            }
            Inst::Alu { op, rd, rs1, rs2 } => {
                let value = self.x(rs1);
                facts.dividend_bits = match op {
                    AluOp::Div | AluOp::Rem => significant_bits((value as i32).unsigned_abs()),
                    AluOp::Divu | AluOp::Remu => significant_bits(value),
                    _ => 0,
                };
                self.set_x(rd, alu(op, value, self.x(rs2)));
            }
            Inst::AluImm { op, rd, rs1, imm } => self.set_x(rd, alu(op, self.x(rs1), imm as u32)),
            Inst::Unary { op, rd, rs1 } => self.set_x(rd, unary(op, self.x(rs1))),
            Inst::Csr { op, rd, csr, src } => self.access_csr(op, rd, csr, src, slot.timing)?,
            Inst::Fence { .. } | Inst::System(SystemOp::FenceI | SystemOp::Mpause) => {}
            Inst::System(SystemOp::Ecall) => return Err(Cause::Ecall),
            Inst::System(SystemOp::Ebreak) => return Err(Cause::Ebreak),
            Inst::System(SystemOp::Wfi) => return Err(Cause::Sleep),
            Inst::System(SystemOp::Mret) => return self.jump(XReg::ZERO, self.csrs.mepc(), facts),
            Inst::Vsetvli { rd, avl, vtype } => self.set_vtype_from(rd, avl, vtype),
            Inst::Vsetivli { rd, avl, vtype } => self.set_vtype(rd, avl.into(), vtype),
            Inst::Vsetvl { rd, avl, vtype } => self.set_vtype_from(rd, avl, self.x(vtype)),
            Inst::Vector(ref inst) => self.vector_arithmetic(inst, slot.kernel, facts),
            Inst::VectorToX { op, rd, vs2, masked } => self.set_x(rd, self.vector.to_scalar(op, vs2, masked)),
            Inst::VectorToF { rd, vs2 } => self.f[rd.index()] = self.vector.get(vs2, 0, 4),
            Inst::VectorLoad(ref access) => self.vector_access::<false>(access, facts)?,
            Inst::VectorStore(ref access) => self.vector_access::<true>(access, facts)?,
            Inst::Matrix(inst) => self.execute_matrix(inst, facts)?,
            Inst::FloatLoad { .. }
            | Inst::FloatStore { .. }
            | Inst::Float { .. }
            | Inst::Fma { .. }
            | Inst::FloatUnary { .. }
            | Inst::FloatCompare { .. }
            | Inst::FloatToX { .. }
            | Inst::FloatFromX { .. } => self.execute_float(&slot.inst, facts)?,
        }
        Ok(pc.wrapping_add(4))
    }

    #[inline]
    pub fn address(&self, base: XReg, offset: i32) -> u32 {
        self.x(base).wrapping_add_signed(offset)
    }

    #[inline]
    fn jump(&mut self, link: XReg, target: u32, facts: &mut Facts) -> Result<u32, Cause> {
        if !target.is_multiple_of(4) {
            return Err(Cause::MisalignedJump { target });
        }
        self.set_x(link, self.pc.wrapping_add(4));
        facts.taken = true;
        Ok(target)
    }

    /// Records that an instruction has touched `rows` rows of the memory that holds `address`.
    #[inline]
    pub fn touch(&mut self, address: u32, rows: u32, facts: &mut Facts) {
        facts.rows += rows;
        let place = self.bus.board.place(address);
        if place.is_external() {
            facts.place = place;
            let cycles = |rows| self.bus.board.bus().access_cycles(place, rows);
            self.bus_cycles += cycles(facts.rows) - cycles(facts.rows - rows);
            self.external_rows += u64::from(rows);
        }
    }

    #[inline]
    pub fn load(&mut self, address: u32, len: u32, facts: &mut Facts) -> Result<u32, Cause> {
        match self.bus.load(address, len) {
            Err(_) if self.is_dma_register(address, len) => self.access_dma(address, None, facts),
            result => result.inspect(|_| self.touch(address, rows_touched(address, len), facts)),
        }
    }

    #[inline]
    pub fn store(&mut self, address: u32, len: u32, value: u32, facts: &mut Facts) -> Result<(), Cause> {
        match self.bus.store(address, len, value) {
            Err(_) if self.is_dma_register(address, len) => {
                self.access_dma(address, Some(value), facts).map(drop)
            }
            result => result.inspect(|()| self.touch(address, rows_touched(address, len), facts)),
        }
    }

    fn is_dma_register(&self, address: u32, len: u32) -> bool {
        self.bus.board.has_dma_engine
            && len == 4
            && address.is_multiple_of(4)
            && DMA_REGISTERS.contains(address, len)
    }
}

pub fn significant_bits(value: u32) -> u8 {
    (32 - value.leading_zeros()) as u8
}

#[inline]
fn holds(condition: Condition, a: u32, b: u32) -> bool {
    match condition {
        Condition::Eq => a == b,
        Condition::Ne => a != b,
        Condition::Lt => (a as i32) < b as i32,
        Condition::Ge => a as i32 >= b as i32,
        Condition::Ltu => a < b,
        Condition::Geu => a >= b,
    }
}

#[inline(always)]
pub fn alu(op: AluOp, a: u32, b: u32) -> u32 {
    let (signed_a, signed_b) = (a as i32, b as i32);
    match op {
        AluOp::Add => a.wrapping_add(b),
        AluOp::Sub => a.wrapping_sub(b),
        AluOp::Sll => a.wrapping_shl(b),
        AluOp::Slt => (signed_a < signed_b).into(),
        AluOp::Sltu => (a < b).into(),
        AluOp::Xor => a ^ b,
        AluOp::Srl => a.wrapping_shr(b),
        AluOp::Sra => signed_a.wrapping_shr(b) as u32,
        AluOp::Or => a | b,
        AluOp::And => a & b,
        AluOp::Mul => a.wrapping_mul(b),
        AluOp::Mulh => ((i64::from(signed_a) * i64::from(signed_b)) >> 32) as u32,
        AluOp::Mulhsu => ((i64::from(signed_a) * i64::from(b)) >> 32) as u32,
        AluOp::Mulhu => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        AluOp::Div if b == 0 => u32::MAX,
        AluOp::Div => signed_a.wrapping_div(signed_b) as u32,
        AluOp::Divu => a.checked_div(b).unwrap_or(u32::MAX),
        AluOp::Rem if b == 0 => a,
        AluOp::Rem => signed_a.wrapping_rem(signed_b) as u32,
        AluOp::Remu => a.checked_rem(b).unwrap_or(a),
        AluOp::Andn => a & !b,
        AluOp::Orn => a | !b,
        AluOp::Xnor => !(a ^ b),
        AluOp::Min => signed_a.min(signed_b) as u32,
        AluOp::Minu => a.min(b),
        AluOp::Max => signed_a.max(signed_b) as u32,
        AluOp::Maxu => a.max(b),
        AluOp::Rol => a.rotate_left(b),
        AluOp::Ror => a.rotate_right(b),
    }
}

fn unary(op: UnaryOp, a: u32) -> u32 {
    match op {
        UnaryOp::Clz => a.leading_zeros(),
        UnaryOp::Ctz => a.trailing_zeros(),
        UnaryOp::Cpop => a.count_ones(),
        UnaryOp::SextB => a as i8 as u32,
        UnaryOp::SextH => a as i16 as u32,
        UnaryOp::ZextH => a & 0xffff,
        UnaryOp::OrcB => u32::from_le_bytes(a.to_le_bytes().map(|byte| if byte == 0 { 0 } else { 0xff })),
        UnaryOp::Rev8 => a.swap_bytes(),
    }
}
