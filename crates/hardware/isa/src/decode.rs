//! Words to instructions.

use crate::table::vector::Source;
use crate::table::{FUNCT3, OPCODE, RD, RS1, RS2, matrix, scalar, vector};
use crate::*;

impl Inst {
    /// `None` if the word is not an instruction of this core.
    pub fn decode(word: u32) -> Option<Self> {
        integer(word)
            .or_else(|| control(word))
            .or_else(|| memory(word))
            .or_else(|| float(word))
            .or_else(|| vector_other(word))
            .or_else(|| vector_arithmetic(word).map(Self::Vector))
            .or_else(|| matrix(word).map(Self::Matrix))
    }
}

/// The rd, rs1 and rs2 fields as integer registers.
fn x_fields(word: u32) -> [XReg; 3] {
    [7, 15, 20].map(|shift| XReg::at(word, shift))
}

fn i_immediate(word: u32) -> i32 {
    word as i32 >> 20
}

fn s_immediate(word: u32) -> i32 {
    (i_immediate(word) & !31) | (word >> 7 & 31) as i32
}

fn b_immediate(word: u32) -> i32 {
    let s = s_immediate(word);
    (s & !0x801) | (s & 1) << 11
}

fn j_immediate(word: u32) -> i32 {
    (word as i32 >> 31) << 20 | ((word >> 20 & 0x7fe) | (word >> 9 & 0x800) | (word & 0xf_f000)) as i32
}

fn integer(word: u32) -> Option<Inst> {
    let [rd, rs1, rs2] = x_fields(word);
    match word & OPCODE {
        scalar::LUI => return Some(Inst::Lui { rd, upper: word >> 12 }),
        scalar::AUIPC => return Some(Inst::Auipc { rd, upper: word >> 12 }),
        _ => {}
    }
    if let Some(op) = UnaryOp::find(word & !(RD | RS1)) {
        return Some(Inst::Unary { op, rd, rs1 });
    }
    if let Some(op) = AluOp::find(word & !(RD | RS1 | RS2)) {
        return Some(Inst::Alu { op, rd, rs1, rs2 });
    }
    let twin = word ^ scalar::ALU_REGISTER_FORM;
    if let Some(op) = AluOp::find(twin & !(RD | RS1 | RS2)).filter(|op| op.takes_shift_amount()) {
        return Some(Inst::AluImm { op, rd, rs1, imm: rs2.bits() as i32 });
    }
    let op = AluOp::find(twin & (FUNCT3 | OPCODE)).filter(|op| op.takes_immediate())?;
    Some(Inst::AluImm { op, rd, rs1, imm: i_immediate(word) })
}

fn control(word: u32) -> Option<Inst> {
    let [rd, rs1, rs2] = x_fields(word);
    let fixed = word & (FUNCT3 | OPCODE);
    if word & OPCODE == scalar::JAL {
        Some(Inst::Jal { rd, offset: j_immediate(word) })
    } else if fixed == scalar::JALR {
        Some(Inst::Jalr { rd, base: rs1, offset: i_immediate(word) })
    } else if fixed == scalar::FENCE {
        Some(Inst::Fence { before: (word >> 24 & 15) as u8, after: (word >> 20 & 15) as u8 })
    } else if let Some(condition) = Condition::find(fixed) {
        Some(Inst::Branch { condition, rs1, rs2, offset: b_immediate(word) })
    } else if let Some(op) = CsrOp::find(fixed & !scalar::CSR_IMMEDIATE_FORM) {
        let immediate = word & scalar::CSR_IMMEDIATE_FORM != 0;
        let src = if immediate { CsrSource::Imm(rs1.bits() as u8) } else { CsrSource::X(rs1) };
        Some(Inst::Csr { op, rd, csr: (word >> 20) as u16, src })
    } else {
        SystemOp::find(word).map(Inst::System)
    }
}

fn memory(word: u32) -> Option<Inst> {
    let [rd, base, src] = x_fields(word);
    if let Some(op) = LoadOp::find(word & (FUNCT3 | OPCODE)) {
        return Some(Inst::Load { op, rd, base, offset: i_immediate(word) });
    }
    if let Some(op) = StoreOp::find(word & (FUNCT3 | OPCODE)) {
        return Some(Inst::Store { op, src, base, offset: s_immediate(word) });
    }
    match (word & OPCODE, FloatWidth::find(word & FUNCT3)) {
        (scalar::LOAD_FLOAT, Some(width)) => {
            Some(Inst::FloatLoad { width, rd: FReg::at(word, 7), base, offset: i_immediate(word) })
        }
        (scalar::STORE_FLOAT, Some(width)) => {
            Some(Inst::FloatStore { width, src: FReg::at(word, 20), base, offset: s_immediate(word) })
        }
        (scalar::LOAD_FLOAT, None) => vector_access(word, false).map(Inst::VectorLoad),
        (scalar::STORE_FLOAT, None) => vector_access(word, true).map(Inst::VectorStore),
        _ => None,
    }
}

/// Looks up a float row, whose funct3 is either fixed or the rounding mode.
fn rounded<Op>(fixed: u32, find: fn(u32) -> Option<Op>) -> Option<(Op, Rounding)> {
    find(fixed)
        .map(|op| (op, Rounding::Dynamic))
        .or_else(|| Some((find(fixed | FUNCT3)?, Rounding::from_bits(fixed >> 12 & 7)?)))
}

fn float(word: u32) -> Option<Inst> {
    let [rd, rs1, rs2, rs3] = [7, 15, 20, 27].map(|shift| FReg::at(word, shift));
    let [xd, x1, _] = x_fields(word);
    let (unary, binary) = (word & !(RD | RS1), word & !(RD | RS1 | RS2));
    if let Some((op, rounding)) = rounded(binary, FloatOp::find) {
        Some(Inst::Float { op, rd, rs1, rs2, rounding })
    } else if let Some((op, rounding)) = rounded(binary & !(31 << 27), FmaOp::find) {
        Some(Inst::Fma { op, rd, rs1, rs2, rs3, rounding })
    } else if let Some((op, rounding)) = rounded(unary, FloatUnaryOp::find) {
        Some(Inst::FloatUnary { op, rd, rs1, rounding })
    } else if let Some((op, rounding)) = rounded(unary, FloatToXOp::find) {
        Some(Inst::FloatToX { op, rd: xd, rs1, rounding })
    } else if let Some((op, rounding)) = rounded(unary, FloatFromXOp::find) {
        Some(Inst::FloatFromX { op, rd, rs1: x1, rounding })
    } else {
        FloatCompareOp::find(binary).map(|op| Inst::FloatCompare { op, rd: xd, rs1, rs2 })
    }
}

fn vector_access(word: u32, store: bool) -> Option<VectorAccess> {
    let width = Sew::ALL.into_iter().find(|&sew| vector::ACCESS_WIDTHS[sew as usize] == word >> 12 & 7)?;
    let fields = (word >> 29) as u8 + 1;
    let masked = word & vector::UNMASKED == 0;
    let bytewise = width == Sew::E8;
    let addressing = match (word >> 26 & 7, word >> 20 & 31) {
        (0, 0) => Addressing::Unit,
        (0, vector::ACCESS_FAULT_FIRST) if !store => Addressing::FaultFirst,
        (0, vector::ACCESS_WHOLE) if !masked && fields.is_power_of_two() && (bytewise || !store) => {
            Addressing::Whole
        }
        (0, vector::ACCESS_MASK) if !masked && fields == 1 && bytewise => Addressing::Mask,
        (2, _) => Addressing::Strided(XReg::at(word, 20)),
        (mode @ (1 | 3), _) => Addressing::Indexed { offsets: VReg::at(word, 20), ordered: mode == 3 },
        _ => return None,
    };
    Some(VectorAccess {
        addressing,
        width,
        fields,
        data: VReg::at(word, 7),
        base: XReg::at(word, 15),
        masked,
    })
}

/// Configuration, and moves out of the vector registers.
fn vector_other(word: u32) -> Option<Inst> {
    let [rd, avl, rs2] = x_fields(word);
    let (vs2, masked) = (VReg::at(word, 20), word & vector::UNMASKED == 0);
    if word & (1 << 31 | FUNCT3 | OPCODE) == vector::VSETVLI {
        Some(Inst::Vsetvli { rd, avl, vtype: word >> 20 })
    } else if word & (3 << 30 | FUNCT3 | OPCODE) == vector::VSETIVLI {
        Some(Inst::Vsetivli { rd, avl: avl.bits() as u8, vtype: word >> 20 & 0x3ff })
    } else if word & !(RD | RS1 | RS2) == vector::VSETVL {
        Some(Inst::Vsetvl { rd, avl, vtype: rs2 })
    } else if word & !(RD | RS2) == vector::VFMV_F_S {
        Some(Inst::VectorToF { rd: FReg::at(word, 7), vs2 })
    } else {
        let op = VectorToXOp::find(word & !(RD | RS2 | vector::UNMASKED))?;
        (!masked || op != VectorToXOp::Move).then_some(Inst::VectorToX { op, rd, vs2, masked })
    }
}

fn vector_arithmetic(word: u32) -> Option<VectorInst> {
    if word & OPCODE != vector::OP_V {
        return None;
    }
    let (vd, vs2, masked) = (VReg::at(word, 7), VReg::at(word, 20), word & vector::UNMASKED == 0);
    let (funct3, field) = (word >> 12 & 7, word >> 15 & 31);
    let operands = [
        (vector::V, Operand::V(VReg::at(word, 15))),
        (vector::X, Operand::X(XReg::at(word, 15))),
        (vector::F, Operand::F(FReg::at(word, 15))),
        (vector::I, Operand::Imm((field as i8) << 3 >> 3)),
        (vector::U, Operand::Imm(field as i8)),
    ];
    VOp::ALL.iter().filter(|op| op.row().funct6 == word >> 26).find_map(|&op| {
        let row = op.row();
        let src = match row.source {
            Source::Fixed(code) => {
                (code == field && row.funct3(vector::V) == funct3).then_some(Operand::None)?
            }
            Source::Any(kinds) => {
                operands.iter().find(|&&(kind, _)| kinds & kind != 0 && row.funct3(kind) == funct3)?.1
            }
        };
        let exists = row.shape.allows(masked) && (row.shape.has_vs2() || vs2 == VReg::V0);
        exists.then_some(VectorInst { op, vd, vs2, src, masked })
    })
}

fn matrix(word: u32) -> Option<MatrixInst> {
    let [rd, rs1, rs2] = x_fields(word);
    let (tile, vs2) = (Tile::at(word, 8), VReg::at(word, 20));
    let is = |fixed: u32, fields: u32| word & !fields == fixed;
    let width = Sew::from_log2((word >> 29) as i32);
    Some(if is(matrix::MSETMTYPE, RS1 | RS2) {
        MatrixInst::SetType { mtype: rs1, vtype: rs2 }
    } else if is(matrix::MSETMTYPEI, matrix::MSETMTYPEI_FIELDS) {
        let [widen, sew] = [15, 23].map(|shift| (word >> shift & 3) as u8);
        MatrixInst::SetTypeImm { widen, sew, altfmt: word >> 28 & 1 != 0 }
    } else if let Some(dim) = TileDim::find(word & !(RD | RS1)) {
        MatrixInst::SetSize { dim, rd, rs1 }
    } else if is(matrix::VTZERO, matrix::TILE) {
        MatrixInst::Zero(tile)
    } else if word == matrix::VTDISCARD {
        MatrixInst::Discard
    } else if is(matrix::VTMV_V_T, RD | RS1) {
        MatrixInst::ReadSlice { vd: VReg::at(word, 7), slice: rs1 }
    } else if is(matrix::VTMV_T_V, RS1 | RS2) {
        MatrixInst::WriteSlice { slice: rs1, vs2 }
    } else if is(matrix::VTLE, matrix::WIDTH | RS1 | RS2) {
        MatrixInst::Load { width: width?, slice: rs2, base: rs1 }
    } else if is(matrix::VTSE, matrix::WIDTH | RS1 | RS2) {
        MatrixInst::Store { width: width?, slice: rs2, base: rs1 }
    } else {
        let op = MatMulOp::find(word & !(matrix::TILE | RS1 | RS2))?;
        MatrixInst::Multiply { op, tile, a: vs2, b: VReg::at(word, 15) }
    })
}
