//! Legal instructions that the RTL is measured to get wrong.

use std::fmt;

use coralnpu_isa::{Addressing, Inst, Operand, Sew, Shape, VOp, VType, VectorToXOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Erratum {
    NarrowMoveToScalar,
    HalfWidthConversion,
    WholeRegisterWithoutVtype,
    ZeroLength,
    IrregularSegment,
    ShortIndexedAccess,
}

impl Erratum {
    /// What the core would get wrong in `inst`, under the given `vtype` and `vl`.
    pub(crate) fn find(inst: Inst, vtype: Option<VType>, vl: u32) -> Option<Self> {
        let sew = vtype.map(|vtype| vtype.sew);
        match inst {
            Inst::VectorLoad(access) | Inst::VectorStore(access) => match access.addressing {
                Addressing::Whole => vtype.is_none().then_some(Self::WholeRegisterWithoutVtype),
                Addressing::Indexed { .. } | Addressing::FaultFirst if access.fields > 1 => {
                    Some(Self::IrregularSegment)
                }
                Addressing::Indexed { .. } if sew != Some(Sew::E8) && (1..=2).contains(&vl) => {
                    Some(Self::ShortIndexedAccess)
                }
                _ => (vl == 0).then_some(Self::ZeroLength),
            },
            Inst::VectorToX { op: VectorToXOp::Move, .. } => {
                (sew != Some(Sew::E32)).then_some(Self::NarrowMoveToScalar)
            }
            Inst::Vector(inst) => match (inst.op.shape(), inst.src) {
                (Shape::WholeMove(_), _) => None,
                (Shape::Widen | Shape::Narrow, Operand::None)
                    if !matches!(inst.op, VOp::FwcvtBf16 | VOp::FncvtBf16) =>
                {
                    Some(Self::HalfWidthConversion)
                }
                _ => (vl == 0).then_some(Self::ZeroLength),
            },
            _ => None,
        }
    }
}

impl fmt::Display for Erratum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NarrowMoveToScalar => "zero-extends an 8- or 16-bit element instead of sign-extending it",
            Self::HalfWidthConversion => "does not convert between 16-bit integers and f32",
            Self::WholeRegisterWithoutVtype => "traps or hangs on a whole-register access before vsetvli",
            Self::ShortIndexedAccess => {
                "gives garbage or hangs on an indexed access of 1 or 2 elements wider than a byte"
            }
            Self::ZeroLength => "never retires a vector instruction whose vl is 0",
            Self::IrregularSegment => "corrupts registers or hangs on indexed and fault-only-first segments",
        })
    }
}
