//! Instructions as assembly text, in the syntax of LLVM's assembler with no aliases.

use std::fmt::{self, Display, Formatter, Write};

use crate::*;

/// A listing of the little-endian code in `bytes`, loaded at `base`: address, word and text on each line.
pub fn disassemble(bytes: &[u8], base: u32) -> String {
    let (words, rest) = bytes.as_chunks::<4>();
    let mut listing = String::new();
    let mut address = base;
    for word in words.iter().map(|&word| u32::from_le_bytes(word)) {
        let text = match Inst::decode(word) {
            Some(inst @ (Inst::Branch { offset, .. } | Inst::Jal { offset, .. })) => {
                format!("{inst}  # {:#x}", address.wrapping_add_signed(offset))
            }
            Some(inst) => inst.to_string(),
            None => format!(".word {word:#010x}"),
        };
        listing += &format!("{address:8x}:  {word:08x}  {text}\n");
        address = address.wrapping_add(4);
    }
    for byte in rest {
        listing += &format!("{address:8x}:  {byte:02x}        .byte {byte:#04x}\n");
        address = address.wrapping_add(1);
    }
    listing
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Lui { rd, upper } => write!(f, "lui {rd}, {upper:#x}"),
            Self::Auipc { rd, upper } => write!(f, "auipc {rd}, {upper:#x}"),
            Self::Jal { rd, offset } => write!(f, "jal {rd}, {offset}"),
            Self::Jalr { rd, base, offset } => write!(f, "jalr {rd}, {offset}({base})"),
            Self::Branch { condition, rs1, rs2, offset } => {
                write!(f, "{} {rs1}, {rs2}, {offset}", condition.mnemonic())
            }
            Self::Load { op, rd, base, offset } => write!(f, "{} {rd}, {offset}({base})", op.mnemonic()),
            Self::Store { op, src, base, offset } => write!(f, "{} {src}, {offset}({base})", op.mnemonic()),
            Self::Alu { op, rd, rs1, rs2 } => write!(f, "{} {rd}, {rs1}, {rs2}", op.mnemonic()),
            Self::AluImm { op: AluOp::Sltu, rd, rs1, imm } => write!(f, "sltiu {rd}, {rs1}, {imm}"),
            Self::AluImm { op, rd, rs1, imm } => write!(f, "{}i {rd}, {rs1}, {imm}", op.mnemonic()),
            Self::Unary { op, rd, rs1 } => write!(f, "{} {rd}, {rs1}", op.mnemonic()),
            Self::Csr { op, rd, csr, src } => {
                let csr = csr::name(csr).map_or_else(|| format!("{csr:#x}"), str::to_owned);
                match src {
                    CsrSource::X(rs1) => write!(f, "{} {rd}, {csr}, {rs1}", op.mnemonic()),
                    CsrSource::Imm(imm) => write!(f, "{}i {rd}, {csr}, {imm}", op.mnemonic()),
                }
            }
            Self::Fence { before, after } => write!(f, "fence {}, {}", fence_set(before), fence_set(after)),
            Self::System(op) => f.write_str(op.mnemonic()),
            Self::FloatLoad { width, rd, base, offset } => {
                write!(f, "fl{} {rd}, {offset}({base})", width.mnemonic())
            }
            Self::FloatStore { width, src, base, offset } => {
                write!(f, "fs{} {src}, {offset}({base})", width.mnemonic())
            }
            Self::Float { op, rd, rs1, rs2, rounding } => {
                write!(f, "{} {rd}, {rs1}, {rs2}{}", op.mnemonic(), suffix(rounding))
            }
            Self::Fma { op, rd, rs1, rs2, rs3, rounding } => {
                write!(f, "{} {rd}, {rs1}, {rs2}, {rs3}{}", op.mnemonic(), suffix(rounding))
            }
            // Assemblers take a bare `fcvt.s.bf16`, which is exact, to mean `rne`.
            Self::FloatUnary { op: op @ FloatUnaryOp::FromBf16, rd, rs1, rounding: Rounding::Dynamic } => {
                write!(f, "{} {rd}, {rs1}, dyn", op.mnemonic())
            }
            Self::FloatUnary { op, rd, rs1, rounding } => {
                write!(f, "{} {rd}, {rs1}{}", op.mnemonic(), suffix(rounding))
            }
            Self::FloatCompare { op, rd, rs1, rs2 } => write!(f, "{} {rd}, {rs1}, {rs2}", op.mnemonic()),
            Self::FloatToX { op, rd, rs1, rounding } => {
                write!(f, "{} {rd}, {rs1}{}", op.mnemonic(), suffix(rounding))
            }
            Self::FloatFromX { op, rd, rs1, rounding } => {
                write!(f, "{} {rd}, {rs1}{}", op.mnemonic(), suffix(rounding))
            }
            Self::Vsetvli { rd, avl, vtype } => write!(f, "vsetvli {rd}, {avl}, {}", vtype_text(vtype)),
            Self::Vsetivli { rd, avl, vtype } => write!(f, "vsetivli {rd}, {avl}, {}", vtype_text(vtype)),
            Self::Vsetvl { rd, avl, vtype } => write!(f, "vsetvl {rd}, {avl}, {vtype}"),
            Self::Vector(inst) => inst.fmt(f),
            Self::VectorToX { op, rd, vs2, masked } => {
                write!(f, "{} {rd}, {vs2}{}", op.mnemonic(), mask_text(masked))
            }
            Self::VectorToF { rd, vs2 } => write!(f, "vfmv.f.s {rd}, {vs2}"),
            Self::VectorLoad(access) => write_access(f, 'l', access),
            Self::VectorStore(access) => write_access(f, 's', access),
            Self::Matrix(inst) => inst.fmt(f),
        }
    }
}

fn fence_set(set: u8) -> String {
    let letters: String =
        "iorw".chars().zip([8, 4, 2, 1]).filter(|it| set & it.1 != 0).map(|it| it.0).collect();
    if letters.is_empty() { "0".to_owned() } else { letters }
}

fn suffix(rounding: Rounding) -> &'static str {
    [", rne", ", rtz", ", rdn", ", rup", ", rmm"].get(rounding as usize).unwrap_or(&"")
}

fn vtype_text(bits: u32) -> String {
    VType::from_bits(bits).map_or_else(|| bits.to_string(), |vtype| vtype.to_string())
}

fn mask_text(masked: bool) -> &'static str {
    if masked { ", v0.t" } else { "" }
}

impl Display for VectorInst {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { op, vd, vs2, src, masked } = *self;
        let (stem, shape) = (op.row().stem, op.shape());
        let (kind, src) = match src {
            Operand::V(vs1) => ('v', vs1.to_string()),
            Operand::X(rs1) => ('x', rs1.to_string()),
            Operand::F(rs1) => ('f', rs1.to_string()),
            Operand::Imm(imm) => ('i', imm.to_string()),
            Operand::None if shape.has_vs2() => return write!(f, "{stem} {vd}, {vs2}{}", mask_text(masked)),
            Operand::None => return write!(f, "{stem} {vd}{}", mask_text(masked)),
        };
        match shape {
            Shape::Carry | Shape::CarryOut if masked => {
                return write!(f, "{stem}.v{kind}m {vd}, {vs2}, {src}, v0");
            }
            Shape::Move | Shape::FromScalar => write!(f, "{stem}.{kind} {vd}, {src}"),
            Shape::Accumulate | Shape::WidenAccumulate => write!(f, "{stem}.v{kind} {vd}, {src}, {vs2}"),
            Shape::Wide | Shape::Narrow => write!(f, "{stem}.w{kind} {vd}, {vs2}, {src}"),
            Shape::Reduce | Shape::WidenReduce => write!(f, "{stem}.vs {vd}, {vs2}, {src}"),
            Shape::MaskLogic => write!(f, "{stem}.mm {vd}, {vs2}, {src}"),
            Shape::Compress => write!(f, "{stem}.vm {vd}, {vs2}, {src}"),
            _ => write!(f, "{stem}.v{kind} {vd}, {vs2}, {src}"),
        }?;
        f.write_str(mask_text(masked))
    }
}

/// `direction` is the second letter of the mnemonic.
fn write_access(f: &mut Formatter<'_>, direction: char, access: VectorAccess) -> fmt::Result {
    let VectorAccess { addressing, width, fields, data, base, masked } = access;
    let bits = width.bits();
    let segment = if fields == 1 { String::new() } else { format!("seg{fields}") };
    f.write_char('v')?;
    f.write_char(direction)?;
    match addressing {
        Addressing::Unit => write!(f, "{segment}e{bits}.v {data}, ({base})"),
        Addressing::FaultFirst => write!(f, "{segment}e{bits}ff.v {data}, ({base})"),
        Addressing::Strided(stride) => write!(f, "s{segment}e{bits}.v {data}, ({base}), {stride}"),
        Addressing::Indexed { offsets, ordered } => {
            let order = if ordered { 'o' } else { 'u' };
            write!(f, "{order}x{segment}ei{bits}.v {data}, ({base}), {offsets}")
        }
        Addressing::Whole if direction == 's' => write!(f, "{fields}r.v {data}, ({base})"),
        Addressing::Whole => write!(f, "{fields}re{bits}.v {data}, ({base})"),
        Addressing::Mask => write!(f, "m.v {data}, ({base})"),
    }?;
    f.write_str(mask_text(masked))
}

impl Display for MatrixInst {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SetType { mtype, vtype } => write!(f, "msetmtype {mtype}, {vtype}"),
            Self::SetTypeImm { widen, sew, altfmt } => {
                write!(f, "msetmtypei {widen}, {sew}, {}", u8::from(altfmt))
            }
            Self::SetSize { dim, rd, rs1 } => write!(f, "{} {rd}, {rs1}", dim.mnemonic()),
            Self::Zero(tile) => write!(f, "vtzero {tile}"),
            Self::Discard => f.write_str("vtdiscard"),
            Self::ReadSlice { vd, slice } => write!(f, "vtmv.v.t {vd}, {slice}"),
            Self::WriteSlice { slice, vs2 } => write!(f, "vtmv.t.v {slice}, {vs2}"),
            Self::Load { width, slice, base } => write!(f, "vtle{} {slice}, ({base})", width.bits()),
            Self::Store { width, slice, base } => write!(f, "vtse{} {slice}, ({base})", width.bits()),
            Self::Multiply { op, tile, a, b } => write!(f, "{} {tile}, {a}, {b}", op.mnemonic()),
        }
    }
}
