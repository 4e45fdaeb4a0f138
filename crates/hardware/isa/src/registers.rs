//! The registers that an instruction reads and writes.

use crate::*;

/// One bit for each register of each file. `x0` is never a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet {
    pub x: u32,
    pub f: u32,
    pub v: u32,
}

impl RegisterSet {
    fn x<const N: usize>(registers: [XReg; N]) -> Self {
        Self { x: registers.iter().fold(0, |set, x| set | 1 << x.index()) & !1, ..Self::default() }
    }

    fn f<const N: usize>(registers: [FReg; N]) -> Self {
        Self { f: registers.iter().fold(0, |set, f| set | 1 << f.index()), ..Self::default() }
    }
}

/// An instruction's inputs and outputs. Tiles, `vl`, `vtype` and other CSRs are not listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
}

impl Inst {
    /// The registers read and written under `vtype`. `vd` is read if it is accumulated into or masked.
    pub fn registers(self, vtype: VType) -> Result<Registers, GroupError> {
        let Registers { mut reads, mut writes } = self.scalar_registers();
        let groups = self.groups(vtype)?;
        let is_multiply = matches!(self, Self::Matrix(MatrixInst::Multiply { .. }));
        let set = |group: Option<Group>| match group {
            Some(group) if is_multiply => [0x55, 0x33, 0x0f][vtype.sew as usize] << group.first.index(),
            group => group.map_or(0, Group::set),
        };
        writes.v = set(groups.vd);
        reads.v = set(groups.vs2) | set(groups.vs1) | u32::from(groups.masked);
        if groups.accumulates || groups.masked {
            reads.v |= writes.v;
        }
        Ok(Registers { reads, writes })
    }

    /// The integer and float registers read and written, which do not depend on `vtype`.
    pub fn scalar_registers(self) -> Registers {
        use RegisterSet as Set;
        let none = Set::default();
        let (reads, writes) = match self {
            Self::Lui { rd, .. }
            | Self::Auipc { rd, .. }
            | Self::Jal { rd, .. }
            | Self::Csr { rd, src: CsrSource::Imm(_), .. }
            | Self::Vsetivli { rd, .. }
            | Self::VectorToX { rd, .. } => (none, Set::x([rd])),
            Self::Jalr { rd, base: rs1, .. }
            | Self::Load { rd, base: rs1, .. }
            | Self::AluImm { rd, rs1, .. }
            | Self::Unary { rd, rs1, .. }
            | Self::Csr { rd, src: CsrSource::X(rs1), .. }
            | Self::Vsetvli { rd, avl: rs1, .. }
            | Self::Matrix(MatrixInst::SetSize { rd, rs1, .. }) => (Set::x([rs1]), Set::x([rd])),
            Self::Alu { rd, rs1, rs2, .. } | Self::Vsetvl { rd, avl: rs1, vtype: rs2 } => {
                (Set::x([rs1, rs2]), Set::x([rd]))
            }
            Self::Branch { rs1, rs2, .. }
            | Self::Store { base: rs1, src: rs2, .. }
            | Self::VectorLoad(VectorAccess { base: rs1, addressing: Addressing::Strided(rs2), .. })
            | Self::VectorStore(VectorAccess { base: rs1, addressing: Addressing::Strided(rs2), .. })
            | Self::Matrix(
                MatrixInst::SetType { mtype: rs1, vtype: rs2 }
                | MatrixInst::Load { base: rs1, slice: rs2, .. }
                | MatrixInst::Store { base: rs1, slice: rs2, .. },
            ) => (Set::x([rs1, rs2]), none),
            Self::Vector(VectorInst { src: Operand::X(rs1), .. })
            | Self::VectorLoad(VectorAccess { base: rs1, .. })
            | Self::VectorStore(VectorAccess { base: rs1, .. })
            | Self::Matrix(
                MatrixInst::ReadSlice { slice: rs1, .. } | MatrixInst::WriteSlice { slice: rs1, .. },
            ) => (Set::x([rs1]), none),
            Self::Vector(VectorInst { src: Operand::F(rs1), .. }) => (Set::f([rs1]), none),
            Self::VectorToF { rd, .. } => (none, Set::f([rd])),
            Self::FloatLoad { rd, base: rs1, .. } | Self::FloatFromX { rd, rs1, .. } => {
                (Set::x([rs1]), Set::f([rd]))
            }
            Self::FloatStore { src, base, .. } => (Set { f: 1 << src.index(), ..Set::x([base]) }, none),
            Self::Float { rd, rs1, rs2, .. } => (Set::f([rs1, rs2]), Set::f([rd])),
            Self::Fma { rd, rs1, rs2, rs3, .. } => (Set::f([rs1, rs2, rs3]), Set::f([rd])),
            Self::FloatUnary { rd, rs1, .. } => (Set::f([rs1]), Set::f([rd])),
            Self::FloatCompare { rd, rs1, rs2, .. } => (Set::f([rs1, rs2]), Set::x([rd])),
            Self::FloatToX { rd, rs1, .. } => (Set::f([rs1]), Set::x([rd])),
            Self::Fence { .. } | Self::System(_) | Self::Vector(_) | Self::Matrix(_) => (none, none),
        };
        Registers { reads, writes }
    }
}
