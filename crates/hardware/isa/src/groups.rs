//! The vector register groups of an instruction under a `vtype`, and the rules that they must obey.

use std::fmt;

use crate::*;

/// The registers of one vector operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    pub first: VReg,
    /// All the fields of a segment, or all the rows of a matrix operand.
    pub registers: u8,
    /// Bits in an element: 1 for a mask.
    pub element_bits: u8,
    /// Whether the elements fill only part of a register.
    fractional: bool,
}

/// The vector operands of an instruction. Store data and matrix sources count as sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Groups {
    pub vd: Option<Group>,
    pub vs2: Option<Group>,
    pub vs1: Option<Group>,
    /// Whether `vd` is also an input.
    pub accumulates: bool,
    /// Whether `v0` is an input.
    pub masked: bool,
}

/// Why a vector instruction is illegal under a `vtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupError {
    ElementWidth,
    TooManyRegisters,
    Misaligned(VReg),
    Overlap,
}

impl fmt::Display for GroupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ElementWidth => f.write_str("it does not exist at this element width"),
            Self::TooManyRegisters => f.write_str("an operand needs more than 8 registers or runs past v31"),
            Self::Misaligned(first) => write!(f, "the register group at {first} is misaligned"),
            Self::Overlap => f.write_str("its destination overlaps a source or the mask"),
        }
    }
}

impl std::error::Error for GroupError {}

impl Group {
    /// One bit for each register.
    pub const fn set(self) -> u32 {
        ((1 << self.registers) - 1) << self.first.index()
    }

    const fn single(first: VReg, element_bits: u32) -> Self {
        Self { first, registers: 1, element_bits: element_bits as u8, fractional: false }
    }

    const fn mask(first: VReg) -> Self {
        Self::single(first, 1)
    }

    fn whole(first: VReg, registers: u8, width: Sew) -> Result<Self, GroupError> {
        if !first.index().is_multiple_of(registers.into()) {
            return Err(GroupError::Misaligned(first));
        }
        Ok(Self { registers, ..Self::single(first, width.bits()) })
    }

    /// The group that holds VLMAX elements of `1 << shift` times SEW.
    fn scaled(first: VReg, vtype: VType, shift: i32) -> Result<Self, GroupError> {
        let width = Sew::from_log2(vtype.sew as i32 + shift).ok_or(GroupError::ElementWidth)?;
        let lmul = Lmul::from_log2(vtype.lmul as i32 + shift).ok_or(GroupError::TooManyRegisters)?;
        Ok(Self { fractional: lmul < Lmul::M1, ..Self::whole(first, lmul.registers() as u8, width)? })
    }

    fn overlaps(self, other: Self) -> bool {
        self.set() & other.set() != 0
    }

    /// The general rule, from section 5.2 of the vector specification, for a destination and a source.
    fn may_share(self, source: Self) -> bool {
        let end = |group: Self| group.first.index() + usize::from(group.registers);
        !self.overlaps(source)
            || self.element_bits == source.element_bits
            || (self.element_bits < source.element_bits && self.first == source.first)
            || (self.element_bits > source.element_bits && !source.fractional && end(self) == end(source))
    }
}

impl Groups {
    /// Checks that the sources obey `allowed`, and that a masked instruction does not overwrite its mask.
    fn checked(self, allowed: fn(Group, Group) -> bool) -> Result<Self, GroupError> {
        let Some(vd) = self.vd else { return Ok(self) };
        let sources_fit = [self.vs2, self.vs1].into_iter().flatten().all(|source| allowed(vd, source));
        if sources_fit && !(self.masked && vd.first == VReg::V0) {
            Ok(self)
        } else {
            Err(GroupError::Overlap)
        }
    }
}

fn disjoint(a: Group, b: Group) -> bool {
    !a.overlaps(b)
}

impl Inst {
    /// The vector operands under `vtype`, or the rule that they break. The core hangs on such a breach.
    pub fn groups(self, vtype: VType) -> Result<Groups, GroupError> {
        let source = |vs2, masked| Ok(Groups { vs2: Some(vs2), masked, ..Groups::default() });
        match self {
            Self::Vector(inst) => arithmetic(inst, vtype),
            Self::VectorToX { op: VectorToXOp::Move, vs2, .. } => {
                source(Group::single(vs2, vtype.sew.bits()), false)
            }
            Self::VectorToX { vs2, masked, .. } => source(Group::mask(vs2), masked),
            Self::VectorToF { vs2, .. } if vtype.sew == Sew::E32 => source(Group::single(vs2, 32), false),
            Self::VectorToF { .. } => Err(GroupError::ElementWidth),
            Self::VectorLoad(access) => {
                let (data, vs2) = access_groups(access, vtype)?;
                let groups = Groups { vd: Some(data), vs2, masked: access.masked, ..Groups::default() };
                groups.checked(if access.fields > 1 { disjoint } else { Group::may_share })
            }
            Self::VectorStore(access) => {
                let (data, vs2) = access_groups(access, vtype)?;
                Ok(Groups { vs1: Some(data), vs2, masked: access.masked, ..Groups::default() })
            }
            Self::Matrix(MatrixInst::ReadSlice { vd, .. }) => {
                Ok(Groups { vd: Some(Group::scaled(vd, vtype, 0)?), ..Groups::default() })
            }
            Self::Matrix(MatrixInst::WriteSlice { vs2, .. }) => source(Group::scaled(vs2, vtype, 0)?, false),
            Self::Matrix(MatrixInst::Multiply { a, b, .. }) => {
                let (vs2, vs1) = (Some(matrix_rows(a, vtype)?), Some(matrix_rows(b, vtype)?));
                Ok(Groups { vs2, vs1, ..Groups::default() })
            }
            _ => Ok(Groups::default()),
        }
    }
}

fn arithmetic(inst: VectorInst, vtype: VType) -> Result<Groups, GroupError> {
    use Shape::*;
    let shape = inst.op.shape();
    let changes_width = matches!(shape, Widen | WidenAccumulate | Narrow);
    if inst.op.is_float() && vtype.sew != if changes_width { Sew::E16 } else { Sew::E32 } {
        return Err(GroupError::ElementWidth);
    }
    let scaled = |first, shift| Group::scaled(first, vtype, shift);
    let scalar = |first| {
        let width = if shape == WidenReduce { vtype.sew.wider() } else { Some(vtype.sew) };
        width.map(|width| Group::single(first, width.bits())).ok_or(GroupError::ElementWidth)
    };
    let vd = match shape {
        Widen | WidenAccumulate | Wide => scaled(inst.vd, 1)?,
        Compare | CarryOut | MaskLogic | MaskScan => Group::mask(inst.vd),
        Reduce | WidenReduce | FromScalar => scalar(inst.vd)?,
        WholeMove(registers) => Group::whole(inst.vd, registers, vtype.sew)?,
        _ => scaled(inst.vd, 0)?,
    };
    let vs2 = match shape {
        Move | FromScalar | Index => None,
        Wide | Narrow => Some(scaled(inst.vs2, 1)?),
        Extend(factor) => Some(scaled(inst.vs2, -(factor.ilog2() as i32))?),
        MaskLogic | MaskScan | Iota => Some(Group::mask(inst.vs2)),
        WholeMove(registers) => Some(Group::whole(inst.vs2, registers, vtype.sew)?),
        _ => Some(scaled(inst.vs2, 0)?),
    };
    let vs1 = match (inst.src, shape) {
        (Operand::V(vs1), Reduce | WidenReduce) => Some(scalar(vs1)?),
        (Operand::V(vs1), MaskLogic | Compress) => Some(Group::mask(vs1)),
        (Operand::V(vs1), Gather16) => Some(scaled(vs1, Sew::E16 as i32 - vtype.sew as i32)?),
        (Operand::V(vs1), _) => Some(scaled(vs1, 0)?),
        _ => None,
    };
    let accumulates = matches!(shape, Accumulate | WidenAccumulate);
    let groups = Groups { vd: Some(vd), vs2, vs1, accumulates, masked: inst.masked };
    match shape {
        Reduce | WidenReduce => Ok(groups),
        // These may overwrite their own mask.
        Compare | CarryOut => Groups { masked: false, ..groups }.checked(Group::may_share).and(Ok(groups)),
        MaskScan | Iota | Gather | Gather16 | SlideUp | Compress => groups.checked(disjoint),
        _ => groups.checked(Group::may_share),
    }
}

/// The data, with all its fields, and the offsets of an indexed access.
fn access_groups(access: VectorAccess, vtype: VType) -> Result<(Group, Option<Group>), GroupError> {
    let shift = access.width as i32 - vtype.sew as i32;
    let (field, offsets) = match access.addressing {
        Addressing::Whole => return Ok((Group::whole(access.data, access.fields, access.width)?, None)),
        Addressing::Mask => return Ok((Group::mask(access.data), None)),
        Addressing::Indexed { offsets, .. } => {
            (Group::scaled(access.data, vtype, 0)?, Some(Group::scaled(offsets, vtype, shift)?))
        }
        _ => (Group::scaled(access.data, vtype, shift)?, None),
    };
    let registers = field.registers.saturating_mul(access.fields);
    if registers > 8 || access.data.index() + usize::from(registers) > 32 {
        return Err(GroupError::TooManyRegisters);
    }
    Ok((Group { registers, ..field }, offsets))
}

/// From the first to the last row of a multiply's operand. Rows start every `2 * sew.bytes()` registers.
fn matrix_rows(first: VReg, vtype: VType) -> Result<Group, GroupError> {
    let row = vtype.sew.bytes() as u8;
    if first.index() % 8 >= 2 * usize::from(row) {
        return Err(GroupError::Misaligned(first));
    }
    Ok(Group { registers: 8 - row, ..Group::whole(first, row, vtype.sew)? })
}
