//! An instruction, reduced to what decides its timing.

use coralnpu_isa::{
    AluOp, FloatFromXOp, FloatOp, FloatToXOp, FloatUnaryOp, Inst, MatrixInst, Shape, SystemOp, VType,
    VectorToXOp, XReg,
};
use coralnpu_target::Place;
use coralnpu_target::latency::scalar;

use crate::uop::VectorOp;

/// The vector configuration under which an instruction runs. Scalar instructions ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    pub vtype: VType,
    /// The core shrinks LMUL to the smallest that holds `vl`.
    pub vl: u32,
}

/// What one execution of an instruction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// Only the place within a 16-byte row matters, since the core fetches a row at a time.
    pub pc: u32,
    /// Whether a branch was taken.
    pub taken: bool,
    /// The rows of memory that a load or store touched.
    pub rows: u32,
    /// Where those rows lie.
    pub place: Place,
    /// Whether a vector access starts in the middle of a row.
    pub misaligned: bool,
    /// The significant bits of a division's dividend, or of the largest in a vector.
    pub dividend_bits: u8,
    /// The rows of its tile that a matrix multiply leaves out: 16 less `tm`.
    pub idle_tile_rows: u8,
}

/// Scoreboard entries: the integer registers, the float registers, then these two.
pub(crate) const NO_SOURCE: u8 = 64;
pub(crate) const NO_RESULT: u8 = 65;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Alu,
    Multiply,
    Divide,
    Float,
    Branch {
        predicted_taken: bool,
    },
    /// `jal`, which fetch always predicts.
    Jump,
    /// A jump whose target fetch cannot know.
    Redirect,
    /// Waits for all older instructions to retire.
    Serial,
    /// As `Serial`, and waits for the vector unit to be idle.
    Halt,
    /// Waits for the load/store unit.
    Fence,
    Load,
    Store,
    Configure,
    Vector,
}

/// A predecoded instruction, to be given to [`crate::Pipeline::issue`] any number of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    pub(crate) kind: Kind,
    pub(crate) latency: u8,
    pub(crate) sources: [u8; 3],
    /// Addresses and store data are not forwarded, so they are needed one cycle sooner.
    pub(crate) unforwarded: [u8; 2],
    pub(crate) result: u8,
    /// Float results are not forwarded, so they are ready a cycle after they are made.
    pub(crate) writes_float: bool,
    /// The scoreboard takes bits 11:7 of all but scalar stores and branches for an integer destination,
    /// even when they name `x0`, a vector or a float register.
    pub(crate) claim: u8,
    /// The integer registers that hold this back if an earlier member of its group has claimed them.
    pub(crate) conflicts: u32,
    pub(crate) starts_group: bool,
    pub(crate) ends_group: bool,

    /// Whether dispatch reads the vector configuration, which it cannot do while that may be changing.
    pub(crate) reads_config: bool,
    pub(crate) vector: VectorOp,
}

impl Op {
    /// A vector instruction that is illegal under `config` is timed as if it had no vector operands.
    pub fn new(inst: Inst, config: Config) -> Self {
        let (kind, latency) = classify(inst);
        let registers = inst.scalar_registers();
        let file = |set: coralnpu_isa::RegisterSet| u64::from(set.f) << 32 | u64::from(set.x);
        let mut unlisted = file(registers.reads);
        let claim = claimed_register(inst);
        let vector = if kind == Kind::Vector { VectorOp::new(inst, config) } else { VectorOp::NONE };
        let alone =
            registers.reads.f | registers.writes.f != 0 || matches!(inst, Inst::Csr { .. } | Inst::System(_));
        let writes_float = registers.writes.f != 0;
        Self {
            kind,
            latency: latency.saturating_sub(writes_float.into()),
            writes_float,
            // An empty set has 64 trailing zeros, which is `NO_SOURCE`.
            sources: [(); 3].map(|()| {
                let entry = unlisted.trailing_zeros() as u8;
                unlisted &= unlisted.wrapping_sub(1);
                entry
            }),
            unforwarded: unforwarded(inst).map(|x| if x == XReg::ZERO { NO_SOURCE } else { x.index() as u8 }),
            result: file(registers.writes).checked_ilog2().map_or(NO_RESULT, |entry| entry as u8),
            claim: claim.unwrap_or(NO_SOURCE),
            conflicts: registers.reads.x | u32::from(reads_zero(inst)) | claim.map_or(0, |claim| 1 << claim),
            starts_group: alone || matches!(kind, Kind::Divide | Kind::Fence),
            ends_group: alone
                || matches!(kind, Kind::Branch { .. } | Kind::Jump | Kind::Redirect | Kind::Fence),

            reads_config: vector.accesses_memory() || needs_zero_vstart(inst),
            vector,
        }
    }
}

fn classify(inst: Inst) -> (Kind, u8) {
    use AluOp::*;
    match inst {
        Inst::Alu { op: Mul | Mulh | Mulhsu | Mulhu, .. } => (Kind::Multiply, scalar::MULTIPLY),
        Inst::Alu { op: Div | Divu | Rem | Remu, .. } => (Kind::Divide, scalar::DIVIDE),
        Inst::Branch { offset, .. } => (Kind::Branch { predicted_taken: offset < 0 }, scalar::ALU),
        Inst::Jal { .. } => (Kind::Jump, scalar::ALU),
        Inst::Jalr { .. } | Inst::System(SystemOp::Mret | SystemOp::FenceI) => (Kind::Redirect, scalar::ALU),
        Inst::System(SystemOp::Mpause) => (Kind::Halt, scalar::ALU),
        Inst::Csr { .. } | Inst::System(_) => (Kind::Serial, scalar::ALU),
        Inst::Fence { .. } => (Kind::Fence, scalar::ALU),
        Inst::Load { .. } | Inst::FloatLoad { .. } => (Kind::Load, 0),
        Inst::Store { .. } | Inst::FloatStore { .. } => (Kind::Store, 0),
        Inst::Float { op: FloatOp::Div, .. } | Inst::FloatUnary { op: FloatUnaryOp::Sqrt, .. } => {
            (Kind::Float, scalar::FLOAT_DIVIDE)
        }
        Inst::FloatUnary { .. }
        | Inst::FloatToX { op: FloatToXOp::Convert | FloatToXOp::ConvertUnsigned, .. }
        | Inst::FloatFromX { op: FloatFromXOp::Convert | FloatFromXOp::ConvertUnsigned, .. } => {
            (Kind::Float, scalar::FLOAT_CONVERT)
        }
        Inst::Float { .. }
        | Inst::Fma { .. }
        | Inst::FloatCompare { .. }
        | Inst::FloatToX { .. }
        | Inst::FloatFromX { .. } => (Kind::Float, scalar::FLOAT),
        _ if inst.configures_vectors() => (Kind::Configure, scalar::ALU),
        _ if inst.is_vector() => (Kind::Vector, 0),
        _ => (Kind::Alu, scalar::ALU),
    }
}

fn claimed_register(inst: Inst) -> Option<u8> {
    let number = match inst {
        Inst::Store { .. } | Inst::Branch { .. } => return None,
        Inst::FloatStore { offset, .. } => offset as usize % 32,
        Inst::Vector(inst) => inst.vd.index(),
        Inst::VectorLoad(access) | Inst::VectorStore(access) => access.data.index(),
        Inst::Matrix(MatrixInst::ReadSlice { vd, .. }) => vd.index(),
        Inst::Matrix(MatrixInst::Zero(tile) | MatrixInst::Multiply { tile, .. }) => 2 * tile.index(),
        _ => {
            let writes = inst.scalar_registers().writes;
            (writes.x | writes.f).checked_ilog2().unwrap_or(0) as usize
        }
    };
    Some(number as u8)
}

fn reads_zero(inst: Inst) -> bool {
    match inst {
        Inst::Alu { rs1, rs2, .. } | Inst::Branch { rs1, rs2, .. } => rs1 == XReg::ZERO || rs2 == XReg::ZERO,
        Inst::AluImm { rs1, .. } | Inst::Store { src: rs1, .. } | Inst::Vsetvli { avl: rs1, .. } => {
            rs1 == XReg::ZERO
        }
        Inst::Vector(inst) => inst.src == XReg::ZERO.into(),
        _ => false,
    }
}

fn unforwarded(inst: Inst) -> [XReg; 2] {
    match inst {
        Inst::Store { base, src, .. } => [base, src],
        Inst::Jalr { base, .. }
        | Inst::Load { base, .. }
        | Inst::FloatLoad { base, .. }
        | Inst::FloatStore { base, .. }
        | Inst::Matrix(MatrixInst::Load { base, .. } | MatrixInst::Store { base, .. }) => [base, XReg::ZERO],
        Inst::VectorLoad(access) | Inst::VectorStore(access) => [access.base, XReg::ZERO],
        _ => [XReg::ZERO; 2],
    }
}

fn needs_zero_vstart(inst: Inst) -> bool {
    match inst {
        Inst::Vector(inst) => {
            matches!(inst.op.shape(), Shape::Reduce | Shape::Compress | Shape::MaskScan | Shape::Iota)
        }
        Inst::VectorToX { op, .. } => op != VectorToXOp::Move,
        _ => false,
    }
}
