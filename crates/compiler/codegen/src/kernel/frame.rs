//! The code around a kernel's nests. It has no absolute address, so a kernel runs wherever it is copied.

use coralnpu_isa::{CsrOp, CsrSource, Inst, Lmul, Sew, SystemOp, VType, XReg, csr};

use super::scalar;
use crate::nest::Nest;

/// The most instructions that a kernel has besides its nests'.
pub const FRAME_INSTRUCTIONS: usize = 10;

/// About how many bytes of code a nest takes, if it is not made to do with less. `None` is a copy or a fill.
pub fn typical_code_bytes(nest: Option<&Nest>) -> usize {
    let Some(nest) = nest.filter(|it| !scalar::is_copy(it)) else { return 100 };
    let arithmetic = 16 * nest.live().len();
    if nest.reduction.is_some() { 640 + arithmetic } else { 120 + arithmetic }
}

/// The parts of the core that some code needs turned on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Units {
    pub vectors: bool,
    pub floats: bool,
    pub matrix: bool,
    pub dma: bool,
}

impl Units {
    pub fn with(self, other: Self) -> Self {
        Self {
            vectors: self.vectors || other.vectors,
            floats: self.floats || other.floats,
            matrix: self.matrix || other.matrix,
            dma: self.dma || other.dma,
        }
    }
}

/// A whole kernel, whose entry is its first byte.
pub fn encode(body: impl Iterator<Item = Inst>, units: Units) -> Vec<u8> {
    let from_t0 = |op, csr| Inst::Csr { op, rd: XReg::ZERO, csr, src: CsrSource::X(XReg::T0) };
    // A trap halts the core with its fault bit set, at the `ebreak` that the jump skips.
    let mut insts = vec![
        Inst::Jal { rd: XReg::T0, offset: 8 },
        Inst::System(SystemOp::Ebreak),
        from_t0(CsrOp::Write, csr::MTVEC),
    ];
    if units.vectors {
        insts.extend(Inst::li(
            XReg::T0,
            csr::FLOAT_AND_VECTOR_ON | if units.matrix { csr::MATRIX_ON } else { 0 },
        ));
        insts.push(from_t0(CsrOp::Set, csr::MSTATUS));
        // Fixed point rounds halves up, and floats round to nearest even.
        insts.push(Inst::csrwi(csr::VXRM, 0));
        insts.extend(units.floats.then_some(Inst::csrwi(csr::FRM, 0)));
        // The RTL traps on a whole-register load that comes before any configuration.
        insts.push(Inst::vsetivli(XReg::ZERO, 16, VType::new(Sew::E8, Lmul::M1)));
    }
    let all = insts.into_iter().chain(body).chain([Inst::MPAUSE]);
    all.flat_map(|inst| inst.encode().expect("the planner takes only code that encodes").to_le_bytes())
        .collect()
}
