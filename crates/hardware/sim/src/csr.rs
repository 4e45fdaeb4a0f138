//! The control and status registers.

use std::collections::BTreeMap;

use coralnpu_isa::csr::*;
use coralnpu_isa::{CsrOp, CsrSource, XReg};
use coralnpu_target::VLEN_BYTES;
use coralnpu_timing::{Facts, OpId};

use crate::Cause;
use crate::cpu::Cpu;

// Fields of mstatus: 0 is off, 1 initial, 2 clean and 3 dirty.
pub const VECTOR_STATUS: u32 = 3 << 9;
pub const FLOAT_STATUS: u32 = 3 << 13;
pub const MATRIX_STATUS: u32 = 3 << 29;
const INITIAL: u32 = 1 << 9 | 1 << 13 | 1 << 29;

pub const BAD_ROUNDING: Cause = Cause::IllegalState("frm holds a reserved rounding mode");

/// The registers that belong to no unit.
pub struct Csrs {
    mstatus: u32,
    /// What software has added to `mcycle` and `minstret` by writing them.
    counter_offsets: [u64; 2],
    /// Registers that only hold a value here, since traps, interrupts and the debugger are not simulated.
    plain: BTreeMap<u16, u32>,
}

impl Csrs {
    pub fn new() -> Self {
        Self { mstatus: INITIAL, counter_offsets: [0; 2], plain: BTreeMap::new() }
    }

    #[inline]
    pub fn is_on(&self, status: u32) -> bool {
        self.mstatus & status != 0
    }

    pub fn set_dirty(&mut self, status: u32) {
        self.mstatus |= status;
    }

    pub fn set_initial(&mut self, status: u32) {
        self.mstatus = (self.mstatus & !status) | (INITIAL & status);
    }

    pub fn mepc(&self) -> u32 {
        self.plain(MEPC)
    }

    fn plain(&self, csr: u16) -> u32 {
        self.plain.get(&csr).copied().unwrap_or(0)
    }
}

/// Which of `mcycle` and `minstret` a counter's CSR is, and the shift of the half that it shows.
fn counter_half(csr: u16) -> (usize, u32) {
    (usize::from(csr & 2 != 0), if csr & 0x80 == 0 { 0 } else { 32 })
}

impl Cpu<'_, '_> {
    pub fn access_csr(
        &mut self,
        op: CsrOp,
        rd: XReg,
        csr: u16,
        src: CsrSource,
        timing: OpId,
    ) -> Result<(), Cause> {
        let (operand, names_zero) = match src {
            CsrSource::X(rs1) => (self.x(rs1), rs1 == XReg::ZERO),
            CsrSource::Imm(imm) => (imm.into(), imm == 0),
        };
        let cycle = match csr {
            MCYCLE | MCYCLEH => {
                self.pipeline.dispatch_cycle(timing, Facts { pc: self.pc, ..Facts::default() })
            }
            _ => 0,
        };
        let old = self.read_csr(csr, [cycle, self.instructions])?;
        if op == CsrOp::Write || !names_zero {
            let new = match op {
                CsrOp::Write => operand,
                CsrOp::Set => old | operand,
                CsrOp::Clear => old & !operand,
            };
            self.write_csr(csr, new, [cycle, self.instructions + 1])?;
            self.update_context();
        }
        self.set_x(rd, old);
        Ok(())
    }

    fn read_csr(&self, csr: u16, counts: [u64; 2]) -> Result<u32, Cause> {
        let (vector, float) = (&self.vector, &self.vector.float);
        Ok(match csr {
            FFLAGS..=FCSR if !self.csrs.is_on(FLOAT_STATUS) => {
                return Err(Cause::IllegalState("mstatus.FS is off"));
            }
            VSTART..=VXRM | VL..=VLENB if !self.csrs.is_on(VECTOR_STATUS) => {
                return Err(Cause::IllegalState("mstatus.VS is off"));
            }
            FFLAGS => float.flags,
            FRM => float.frm,
            FCSR => float.frm << 5 | float.flags,
            VSTART => vector.vstart,
            VXSAT => vector.vxsat.into(),
            VXRM => vector.vxrm,
            VL => vector.vl,
            VTYPE => {
                vector.vtype.map_or(1 << 31, |vtype| vtype.bits() | u32::from(self.matrix.altfmt()) << 8)
            }
            VLENB => VLEN_BYTES,
            MTYPE => self.matrix.mtype(),
            // The previous privilege is always machine mode.
            MSTATUS => self.csrs.mstatus | 3 << 11,
            MISA => 0x4020_1120,
            MVENDORID => 0x426,
            MCYCLE | MCYCLEH | MINSTRET | MINSTRETH => {
                let (counter, shift) = counter_half(csr);
                (counts[counter].wrapping_add(self.csrs.counter_offsets[counter]) >> shift) as u32
            }
            // mie, mtvec, mstatush, the trap registers, triggers, debug, context words, mpc, msp and the ids.
            0x304 | MTVEC | 0x310 | 0x340..=0x344 | 0x7a0..=0x7a4 | 0x7b0..=0x7b3 | 0x7c0..=0x7c7 => {
                self.csrs.plain(csr)
            }
            0x7e0 | 0x7e1 | 0xf12..=0xf14 | 0xfc0 | 0xfc4 | 0xfc8 | 0xfcc | 0xfd0 | 0xfd4 => {
                self.csrs.plain(csr)
            }
            _ => return Err(Cause::UnknownCsr(csr)),
        })
    }

    fn write_csr(&mut self, csr: u16, value: u32, counts: [u64; 2]) -> Result<(), Cause> {
        let vector = &mut self.vector;
        match csr {
            0xc00.. => return Err(Cause::ReadOnlyCsr(csr)),
            FFLAGS => vector.float.flags = value & 31,
            FRM => vector.float.frm = value & 7,
            FCSR => (vector.float.frm, vector.float.flags) = (value >> 5 & 7, value & 31),
            VSTART => vector.vstart = value & 127,
            VXSAT => vector.vxsat = value & 1 != 0,
            VXRM => vector.vxrm = value & 3,
            MSTATUS => self.csrs.mstatus = value & (VECTOR_STATUS | FLOAT_STATUS | MATRIX_STATUS | 0x88),
            MISA => {}
            MCYCLE | MCYCLEH | MINSTRET | MINSTRETH => {
                let (counter, shift) = counter_half(csr);
                let offset = &mut self.csrs.counter_offsets[counter];
                let other_half = counts[counter].wrapping_add(*offset) & !(0xffff_ffff << shift);
                *offset = (other_half | u64::from(value) << shift).wrapping_sub(counts[counter]);
            }
            _ => drop(self.csrs.plain.insert(csr, value)),
        }
        Ok(())
    }
}
