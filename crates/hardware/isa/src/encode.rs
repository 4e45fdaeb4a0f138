//! Instructions to words.

use std::fmt;

use crate::table::{FUNCT3, matrix, scalar, vector};
use crate::*;

/// An instruction that has no encoding: an immediate is out of range, or the form does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EncodeError(pub Inst);

impl fmt::Display for EncodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` has no encoding: an operand is out of range or of the wrong kind", self.0)
    }
}

impl std::error::Error for EncodeError {}

impl Inst {
    pub fn encode(self) -> Result<u32, EncodeError> {
        // A word that decodes to something else has lost an operand's bits, whichever format it has.
        let word = pack(self);
        if Self::decode(word) == Some(self) { Ok(word) } else { Err(EncodeError(self)) }
    }
}

/// `| 31:25 | rs2 24:20 | rs1 19:15 | 14:12 | rd 11:7 | 6:0 |`
const fn r_type(fixed: u32, rd: u32, rs1: u32, rs2: u32) -> u32 {
    fixed | rs2 << 20 | rs1 << 15 | rd << 7
}

/// `| imm 31:20 | rs1 19:15 | 14:12 | rd 11:7 | 6:0 |`
const fn i_type(fixed: u32, rd: u32, rs1: u32, imm: i32) -> u32 {
    r_type(fixed, rd, rs1, imm as u32)
}

/// `| imm[11:5] | rs2 | rs1 | 14:12 | imm[4:0] | 6:0 |`
const fn s_type(fixed: u32, rs1: u32, rs2: u32, imm: i32) -> u32 {
    r_type(fixed, imm as u32 & 31, rs1, rs2) | (imm as u32 >> 5) << 25
}

/// `| imm[12|10:5] | rs2 | rs1 | 14:12 | imm[4:1|11] | 6:0 |`
const fn b_type(fixed: u32, rs1: u32, rs2: u32, imm: i32) -> u32 {
    s_type(fixed, rs1, rs2, (imm >> 1 & 0x800) | (imm & 0x7fe) | (imm >> 11 & 1))
}

/// `| imm[20|10:1|11|19:12] | rd | 6:0 |`
const fn j_type(fixed: u32, rd: u32, imm: i32) -> u32 {
    let imm = imm as u32;
    fixed | (imm >> 20) << 31 | (imm & 0x7fe) << 20 | (imm & 0x800) << 9 | (imm & 0xf_f000) | rd << 7
}

/// Puts the rounding mode into a float row that has one.
const fn rounded(fixed: u32, rounding: Rounding) -> u32 {
    if fixed & FUNCT3 == FUNCT3 { (fixed & !FUNCT3) | (rounding as u32) << 12 } else { fixed }
}

const fn mask_bit(masked: bool) -> u32 {
    if masked { 0 } else { vector::UNMASKED }
}

fn pack(inst: Inst) -> u32 {
    match inst {
        Inst::Lui { rd, upper } => r_type(scalar::LUI | upper << 12, rd.bits(), 0, 0),
        Inst::Auipc { rd, upper } => r_type(scalar::AUIPC | upper << 12, rd.bits(), 0, 0),
        Inst::Jal { rd, offset } => j_type(scalar::JAL, rd.bits(), offset),
        Inst::Jalr { rd, base, offset } => i_type(scalar::JALR, rd.bits(), base.bits(), offset),
        Inst::Branch { condition, rs1, rs2, offset } => {
            b_type(condition.bits(), rs1.bits(), rs2.bits(), offset)
        }
        Inst::Load { op, rd, base, offset } => i_type(op.bits(), rd.bits(), base.bits(), offset),
        Inst::Store { op, src, base, offset } => s_type(op.bits(), base.bits(), src.bits(), offset),
        Inst::Alu { op, rd, rs1, rs2 } => r_type(op.bits(), rd.bits(), rs1.bits(), rs2.bits()),
        Inst::AluImm { op, rd, rs1, imm } => {
            i_type(op.bits() & !scalar::ALU_REGISTER_FORM, rd.bits(), rs1.bits(), imm)
        }
        Inst::Unary { op, rd, rs1 } => r_type(op.bits(), rd.bits(), rs1.bits(), 0),
        Inst::Csr { op, rd, csr, src: CsrSource::X(rs1) } => {
            i_type(op.bits(), rd.bits(), rs1.bits(), csr.into())
        }
        Inst::Csr { op, rd, csr, src: CsrSource::Imm(imm) } => {
            i_type(op.bits() | scalar::CSR_IMMEDIATE_FORM, rd.bits(), imm.into(), csr.into())
        }
        Inst::Fence { before, after } => scalar::FENCE | u32::from(before) << 24 | u32::from(after) << 20,
        Inst::System(op) => op.bits(),
        Inst::FloatLoad { width, rd, base, offset } => {
            i_type(scalar::LOAD_FLOAT | width.bits(), rd.bits(), base.bits(), offset)
        }
        Inst::FloatStore { width, src, base, offset } => {
            s_type(scalar::STORE_FLOAT | width.bits(), base.bits(), src.bits(), offset)
        }
        Inst::Float { op, rd, rs1, rs2, rounding } => {
            r_type(rounded(op.bits(), rounding), rd.bits(), rs1.bits(), rs2.bits())
        }
        Inst::Fma { op, rd, rs1, rs2, rs3, rounding } => {
            r_type(rounded(op.bits(), rounding) | rs3.bits() << 27, rd.bits(), rs1.bits(), rs2.bits())
        }
        Inst::FloatUnary { op, rd, rs1, rounding } => {
            r_type(rounded(op.bits(), rounding), rd.bits(), rs1.bits(), 0)
        }
        Inst::FloatCompare { op, rd, rs1, rs2 } => r_type(op.bits(), rd.bits(), rs1.bits(), rs2.bits()),
        Inst::FloatToX { op, rd, rs1, rounding } => {
            r_type(rounded(op.bits(), rounding), rd.bits(), rs1.bits(), 0)
        }
        Inst::FloatFromX { op, rd, rs1, rounding } => {
            r_type(rounded(op.bits(), rounding), rd.bits(), rs1.bits(), 0)
        }
        Inst::Vsetvli { rd, avl, vtype } => r_type(vector::VSETVLI, rd.bits(), avl.bits(), vtype),
        Inst::Vsetivli { rd, avl, vtype } => r_type(vector::VSETIVLI, rd.bits(), avl.into(), vtype),
        Inst::Vsetvl { rd, avl, vtype } => r_type(vector::VSETVL, rd.bits(), avl.bits(), vtype.bits()),
        Inst::Vector(inst) => pack_vector(inst),
        Inst::VectorToX { op, rd, vs2, masked } => {
            r_type(op.bits() | mask_bit(masked), rd.bits(), 0, vs2.bits())
        }
        Inst::VectorToF { rd, vs2 } => r_type(vector::VFMV_F_S, rd.bits(), 0, vs2.bits()),
        Inst::VectorLoad(access) => pack_access(scalar::LOAD_FLOAT, access),
        Inst::VectorStore(access) => pack_access(scalar::STORE_FLOAT, access),
        Inst::Matrix(inst) => pack_matrix(inst),
    }
}

/// `| funct6 | vm 25 | vs2 | vs1, rs1 or imm | funct3 | vd | 1010111 |`
fn pack_vector(inst: VectorInst) -> u32 {
    let row = inst.op.row();
    let (kind, field) = match (inst.src, row.source) {
        (_, vector::Source::Fixed(code)) => (vector::V, code),
        (Operand::V(vs1), _) => (vector::V, vs1.bits()),
        (Operand::X(rs1), _) => (vector::X, rs1.bits()),
        (Operand::F(rs1), _) => (vector::F, rs1.bits()),
        (Operand::Imm(imm), _) => (vector::I, imm as u32 & 31),
        (Operand::None, _) => (vector::V, 0),
    };
    let fixed = row.funct6 << 26 | mask_bit(inst.masked) | row.funct3(kind) << 12 | vector::OP_V;
    r_type(fixed, inst.vd.bits(), field, inst.vs2.bits())
}

/// `| fields - 1 31:29 | 0 | mode 27:26 | vm | stride, offsets or kind | base | width | data | opcode |`
fn pack_access(opcode: u32, access: VectorAccess) -> u32 {
    let (mode, rs2) = match access.addressing {
        Addressing::Unit => (0, 0),
        Addressing::Whole => (0, vector::ACCESS_WHOLE),
        Addressing::Mask => (0, vector::ACCESS_MASK),
        Addressing::FaultFirst => (0, vector::ACCESS_FAULT_FIRST),
        Addressing::Strided(stride) => (2, stride.bits()),
        Addressing::Indexed { offsets, ordered } => (if ordered { 3 } else { 1 }, offsets.bits()),
    };
    let fields = u32::from(access.fields.wrapping_sub(1));
    let width = vector::ACCESS_WIDTHS[access.width as usize];
    let fixed = fields << 29 | mode << 26 | mask_bit(access.masked) | width << 12 | opcode;
    r_type(fixed, access.data.bits(), access.base.bits(), rs2)
}

fn pack_matrix(inst: MatrixInst) -> u32 {
    match inst {
        MatrixInst::SetType { mtype, vtype } => r_type(matrix::MSETMTYPE, 0, mtype.bits(), vtype.bits()),
        MatrixInst::SetTypeImm { widen, sew, altfmt } => {
            matrix::MSETMTYPEI | u32::from(altfmt) << 28 | u32::from(sew) << 23 | u32::from(widen) << 15
        }
        MatrixInst::SetSize { dim, rd, rs1 } => r_type(dim.bits(), rd.bits(), rs1.bits(), 0),
        MatrixInst::Zero(tile) => matrix::VTZERO | tile.bits() << 8,
        MatrixInst::Discard => matrix::VTDISCARD,
        MatrixInst::ReadSlice { vd, slice } => r_type(matrix::VTMV_V_T, vd.bits(), slice.bits(), 0),
        MatrixInst::WriteSlice { slice, vs2 } => r_type(matrix::VTMV_T_V, 0, slice.bits(), vs2.bits()),
        MatrixInst::Load { width, slice, base } => {
            r_type(matrix::VTLE | (width as u32) << 29, 0, base.bits(), slice.bits())
        }
        MatrixInst::Store { width, slice, base } => {
            r_type(matrix::VTSE | (width as u32) << 29, 0, base.bits(), slice.bits())
        }
        MatrixInst::Multiply { op, tile, a, b } => r_type(op.bits(), tile.bits() << 1, b.bits(), a.bits()),
    }
}
