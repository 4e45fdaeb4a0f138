//! An instruction as typed data, and short ways to build the common ones.

use crate::*;

/// One instruction. Offsets are in bytes, and a branch's is from the branch itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    /// `upper` is the 20 bits that become bits 31:12.
    Lui {
        rd: XReg,
        upper: u32,
    },
    Auipc {
        rd: XReg,
        upper: u32,
    },
    Jal {
        rd: XReg,
        offset: i32,
    },
    Jalr {
        rd: XReg,
        base: XReg,
        offset: i32,
    },
    Branch {
        condition: Condition,
        rs1: XReg,
        rs2: XReg,
        offset: i32,
    },
    Load {
        op: LoadOp,
        rd: XReg,
        base: XReg,
        offset: i32,
    },
    Store {
        op: StoreOp,
        src: XReg,
        base: XReg,
        offset: i32,
    },
    Alu {
        op: AluOp,
        rd: XReg,
        rs1: XReg,
        rs2: XReg,
    },
    AluImm {
        op: AluOp,
        rd: XReg,
        rs1: XReg,
        imm: i32,
    },
    Unary {
        op: UnaryOp,
        rd: XReg,
        rs1: XReg,
    },
    Csr {
        op: CsrOp,
        rd: XReg,
        csr: u16,
        src: CsrSource,
    },
    /// Each set is the four bits `iorw`.
    Fence {
        before: u8,
        after: u8,
    },
    System(SystemOp),
    FloatLoad {
        width: FloatWidth,
        rd: FReg,
        base: XReg,
        offset: i32,
    },
    FloatStore {
        width: FloatWidth,
        src: FReg,
        base: XReg,
        offset: i32,
    },
    Float {
        op: FloatOp,
        rd: FReg,
        rs1: FReg,
        rs2: FReg,
        rounding: Rounding,
    },
    Fma {
        op: FmaOp,
        rd: FReg,
        rs1: FReg,
        rs2: FReg,
        rs3: FReg,
        rounding: Rounding,
    },
    FloatUnary {
        op: FloatUnaryOp,
        rd: FReg,
        rs1: FReg,
        rounding: Rounding,
    },
    FloatCompare {
        op: FloatCompareOp,
        rd: XReg,
        rs1: FReg,
        rs2: FReg,
    },
    FloatToX {
        op: FloatToXOp,
        rd: XReg,
        rs1: FReg,
        rounding: Rounding,
    },
    FloatFromX {
        op: FloatFromXOp,
        rd: FReg,
        rs1: XReg,
        rounding: Rounding,
    },
    /// `vtype` is raw, since it may be one that sets `vill`; see [`VType::from_bits`].
    Vsetvli {
        rd: XReg,
        avl: XReg,
        vtype: u32,
    },
    Vsetivli {
        rd: XReg,
        avl: u8,
        vtype: u32,
    },
    Vsetvl {
        rd: XReg,
        avl: XReg,
        vtype: XReg,
    },
    Vector(VectorInst),
    VectorToX {
        op: VectorToXOp,
        rd: XReg,
        vs2: VReg,
        masked: bool,
    },
    /// `vfmv.f.s`
    VectorToF {
        rd: FReg,
        vs2: VReg,
    },
    VectorLoad(VectorAccess),
    VectorStore(VectorAccess),
    Matrix(MatrixInst),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CsrSource {
    X(XReg),
    Imm(u8),
}

/// An operation that writes a vector register: `vd = vs2 op src`, or `vd += src * vs2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorInst {
    pub op: VOp,
    pub vd: VReg,
    /// `v0` if the operation has no such operand.
    pub vs2: VReg,
    pub src: Operand,
    pub masked: bool,
}

/// The operand that makes an instruction `.vv`, `.vx`, `.vf` or `.vi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    V(VReg),
    X(XReg),
    F(FReg),
    Imm(i8),
    None,
}

macro_rules! operand_from {
    ($($variant:ident $type:ty),*) => {$(
        impl From<$type> for Operand {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}

operand_from!(V VReg, X XReg, F FReg, Imm i8);

/// A vector load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorAccess {
    pub addressing: Addressing,
    /// The width of an element, or of an index.
    pub width: Sew,
    /// Fields in a segment, or registers in a whole-register access: 1 to 8.
    pub fields: u8,
    pub data: VReg,
    pub base: XReg,
    pub masked: bool,
}

impl VectorAccess {
    /// An unmasked access of one field.
    pub const fn new(addressing: Addressing, width: Sew, data: VReg, base: XReg) -> Self {
        Self { addressing, width, fields: 1, data, base, masked: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Addressing {
    Unit,
    FaultFirst,
    Strided(XReg),
    Indexed { offsets: VReg, ordered: bool },
    Whole,
    Mask,
}

/// An instruction of the matrix unit. A `slice` register selects a row or a column of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixInst {
    /// `msetmtype`
    SetType { mtype: XReg, vtype: XReg },
    /// `msetmtypei`; `widen` and `sew` are the two-bit fields.
    SetTypeImm { widen: u8, sew: u8, altfmt: bool },
    /// `msettn`, `msettm`, `msettk`
    SetSize { dim: TileDim, rd: XReg, rs1: XReg },
    /// `vtzero`
    Zero(Tile),
    /// `vtdiscard`
    Discard,
    /// `vtmv.v.t`
    ReadSlice { vd: VReg, slice: XReg },
    /// `vtmv.t.v`
    WriteSlice { slice: XReg, vs2: VReg },
    /// `vtle`
    Load { width: Sew, slice: XReg, base: XReg },
    /// `vtse`
    Store { width: Sew, slice: XReg, base: XReg },
    /// `tile[m][n] += sum over k of a[k][m] * b[k][n]`
    Multiply { op: MatMulOp, tile: Tile, a: VReg, b: VReg },
}

impl Inst {
    /// Halts the core cleanly.
    pub const MPAUSE: Self = Self::System(SystemOp::Mpause);

    pub const fn addi(rd: XReg, rs1: XReg, imm: i32) -> Self {
        Self::AluImm { op: AluOp::Add, rd, rs1, imm }
    }

    /// The one or two instructions that put `value` in `rd`.
    pub fn li(rd: XReg, value: i32) -> impl Iterator<Item = Self> {
        let low = value << 20 >> 20;
        let upper = value.wrapping_sub(low) as u32 >> 12;
        let lui = (upper != 0).then_some(Self::Lui { rd, upper });
        let addi = (low != 0 || upper == 0).then_some(Self::addi(rd, lui.map_or(XReg::ZERO, |_| rd), low));
        lui.into_iter().chain(addi)
    }

    pub const fn csrwi(csr: u16, value: u8) -> Self {
        Self::Csr { op: CsrOp::Write, rd: XReg::ZERO, csr, src: CsrSource::Imm(value) }
    }

    pub const fn vsetvli(rd: XReg, avl: XReg, vtype: VType) -> Self {
        Self::Vsetvli { rd, avl, vtype: vtype.bits() }
    }

    pub const fn vsetivli(rd: XReg, avl: u8, vtype: VType) -> Self {
        Self::Vsetivli { rd, avl, vtype: vtype.bits() }
    }

    /// `vd = vs2 op src`, in this order for multiply-adds too. Merges and adds with carry read `v0`.
    pub fn vector(op: VOp, vd: VReg, vs2: VReg, src: impl Into<Operand>) -> Self {
        Self::Vector(VectorInst { op, vd, vs2, src: src.into(), masked: op.shape() == Shape::Carry })
    }

    /// An operation on `vs2` alone, such as `vsext.vf2` or `vmv4r.v`.
    pub fn vector_unary(op: VOp, vd: VReg, vs2: VReg) -> Self {
        Self::vector(op, vd, vs2, Operand::None)
    }

    /// `vmv.v.v`, `vmv.v.x`, `vmv.v.i` or `vfmv.v.f`.
    pub fn vmv(vd: VReg, src: impl Into<Operand>) -> Self {
        let src = src.into();
        Self::vector(if matches!(src, Operand::F(_)) { VOp::Fmv } else { VOp::Mv }, vd, VReg::V0, src)
    }

    pub const fn vle(width: Sew, vd: VReg, base: XReg) -> Self {
        Self::VectorLoad(VectorAccess::new(Addressing::Unit, width, vd, base))
    }

    pub const fn vse(width: Sew, src: VReg, base: XReg) -> Self {
        Self::VectorStore(VectorAccess::new(Addressing::Unit, width, src, base))
    }

    /// `vl<registers>re8.v`
    pub const fn load_whole(registers: u8, vd: VReg, base: XReg) -> Self {
        let access = VectorAccess::new(Addressing::Whole, Sew::E8, vd, base);
        Self::VectorLoad(VectorAccess { fields: registers, ..access })
    }

    /// `vs<registers>r.v`
    pub const fn store_whole(registers: u8, src: VReg, base: XReg) -> Self {
        let access = VectorAccess::new(Addressing::Whole, Sew::E8, src, base);
        Self::VectorStore(VectorAccess { fields: registers, ..access })
    }

    /// Whether the instruction goes to the vector or matrix unit.
    pub const fn is_vector(self) -> bool {
        self.configures_vectors()
            || matches!(
                self,
                Self::Vector(_)
                    | Self::VectorToX { .. }
                    | Self::VectorToF { .. }
                    | Self::VectorLoad(_)
                    | Self::VectorStore(_)
                    | Self::Matrix(_)
            )
    }

    /// Whether the instruction is one of `vset*` and `mset*`.
    pub const fn configures_vectors(self) -> bool {
        matches!(
            self,
            Self::Vsetvli { .. }
                | Self::Vsetivli { .. }
                | Self::Vsetvl { .. }
                | Self::Matrix(
                    MatrixInst::SetType { .. } | MatrixInst::SetTypeImm { .. } | MatrixInst::SetSize { .. }
                )
        )
    }

    /// The same instruction under the mask in `v0`. One that takes no mask is returned as it is.
    pub const fn masked(mut self) -> Self {
        if let Self::Vector(VectorInst { masked, .. })
        | Self::VectorToX { masked, .. }
        | Self::VectorLoad(VectorAccess { masked, .. })
        | Self::VectorStore(VectorAccess { masked, .. }) = &mut self
        {
            *masked = true;
        }
        self
    }
}
