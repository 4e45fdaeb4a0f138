//! A vector instruction, split into micro-operations of one register each.

use coralnpu_isa::{
    Addressing, Group, Groups, Inst, Lmul, MatrixInst, Sew, Shape, VOp, VType, VectorAccess, VectorToXOp,
};
use coralnpu_target::VLEN_BYTES;
use coralnpu_target::latency::matrix;
use coralnpu_target::latency::vector::{self, Cost};

use crate::Config;

/// Scoreboard entries: the vector registers, then these two.
pub const NO_SOURCE: u8 = 32;
pub const NO_RESULT: u8 = 33;

/// The units that have a reservation station.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Alu,
    Multiplier,
    Float,
    Divider,
    Permuter,
    Matrix,
}

/// What sets an instruction apart from others on its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Plain,
    /// Only one of the unit's two lanes can do it.
    OneLane,
    /// Takes longer for larger dividends.
    Divide,
    /// Reads the register file itself, so waits until all older micro-operations have retired.
    Permute,
    /// Only the last micro-operation has a result.
    Reduce,
    /// As `Reduce`, one element at a time.
    FloatReduce,
    MatrixMultiply,
    /// Waits for the multiplies to drain.
    TileAccess,
    Memory(Access),
    /// Has a scalar result, which only the first micro-operation to retire in a cycle can deliver.
    ToScalar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub store: bool,
    /// Whether the load/store unit needs something from the register file: data, offsets or a mask.
    pub sends: bool,
    /// Fields in a segment. Their registers all go in before the rows move, and all come out after.
    pub fields: u8,
    pub spread: Spread,
    pub tile: bool,
}

/// How the rows of an access are shared among its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// One row for each.
    Consecutive,
    /// In proportion to their elements.
    Even,
    /// Any row may hold elements of the first.
    Scattered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uop {
    pub sources: [u8; 3],
    pub result: u8,
    /// The elements below `vl` in this micro-operation and all before it.
    pub elements: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorOp {
    pub unit: Unit,
    pub class: Class,
    pub cost: Cost,
    pub masked: bool,
    /// Ports of the register file that each micro-operation takes.
    pub reads: u8,
    count: u8,
    uops: [Uop; 8],
}

impl VectorOp {
    pub const NONE: Self = Self {
        unit: Unit::Alu,
        class: Class::Plain,
        cost: vector::LOGIC,
        masked: false,
        reads: 0,
        count: 1,
        uops: [Uop { sources: [NO_SOURCE; 3], result: NO_RESULT, elements: 0 }; 8],
    };

    pub fn new(inst: Inst, config: Config) -> Self {
        let vtype = shrink(config);
        let groups = inst.groups(vtype).unwrap_or_default();
        let (unit, class, cost) = match inst {
            Inst::Vector(inst) => route(inst.op),
            Inst::VectorLoad(access) => (Unit::Alu, memory_class(access, false), vector::LOGIC),
            Inst::VectorStore(access) => (Unit::Alu, memory_class(access, true), vector::LOGIC),
            Inst::Matrix(inst) => (Unit::Matrix, matrix_class(inst), matrix::STEP),
            Inst::VectorToX { op: VectorToXOp::Cpop, .. } => {
                (Unit::Permuter, Class::ToScalar, vector::REDUCE)
            }
            _ => (Unit::Alu, Class::ToScalar, vector::LOGIC),
        };
        let operands = [groups.vd, groups.vs2, groups.vs1].into_iter().flatten();
        let widest = operands.map(|group| group.registers).max().unwrap_or(1);
        let count = match inst {
            Inst::Vector(inst) if inst.op.shape() == Shape::WidenReduce && vtype.lmul >= Lmul::M1 => {
                2 * widest
            }
            Inst::Matrix(MatrixInst::Multiply { .. } | MatrixInst::Zero(_)) => 4,
            Inst::Matrix(MatrixInst::Load { width, .. } | MatrixInst::Store { width, .. }) => {
                (config.vl.clamp(1, 16).next_power_of_two() * width.bytes()).div_ceil(VLEN_BYTES) as u8
            }
            _ => widest,
        };
        // There is room for 8, so 16 micro-operations become 8 that take twice as long.
        let cost =
            if count > 8 { Cost { busy: 2 * cost.busy, latency: cost.latency + cost.busy } } else { cost };
        let count = count.min(8);
        let uops = std::array::from_fn(|index| match (inst, index as u8) {
            (Inst::Matrix(MatrixInst::Multiply { .. }), index) => multiply_uop(groups, vtype.sew, index % 4),
            (_, index) => {
                let index = index % count;
                let elements = config.vl.min(vtype.vlmax() * u32::from(index + 1) / u32::from(count));
                uop(groups, class, index, count, elements as u8)
            }
        });
        let reads = uops[0].sources.iter().filter(|&&source| source != NO_SOURCE).count() as u8;
        Self { unit, class, cost, masked: groups.masked, reads, count, uops }
    }

    #[inline]
    pub fn uops(&self) -> &[Uop] {
        &self.uops[..self.count.into()]
    }

    pub fn accesses_memory(&self) -> bool {
        matches!(self.class, Class::Memory(_))
    }
}

/// The configuration with the smallest LMUL that holds `vl`.
fn shrink(Config { vtype, vl }: Config) -> VType {
    let lmul = Lmul::holding(vl.max(4).saturating_mul(vtype.sew.bytes())).unwrap_or(vtype.lmul);
    VType { lmul: lmul.min(vtype.lmul), ..vtype }
}

fn uop(groups: Groups, class: Class, index: u8, count: u8, elements: u8) -> Uop {
    // A narrower operand gives each of its registers to several micro-operations in turn.
    let part = |group: Group| {
        let offset = match class {
            Class::Memory(Access { fields: fields @ 2.., .. }) if group.registers == count => {
                index % fields * (count / fields) + index / fields
            }
            _ => index * group.registers / count,
        };
        group.first.index() as u8 + offset
    };
    let sources = [groups.vs2, groups.vs1, groups.vd.filter(|_| groups.accumulates)];
    Uop {
        sources: sources.map(|group| group.map_or(NO_SOURCE, part)),
        result: groups.vd.map_or(NO_RESULT, part),
        elements,
    }
}

/// Each quarter of a matrix multiply reads one of the four registers of each operand.
fn multiply_uop(groups: Groups, sew: Sew, index: u8) -> Uop {
    let row = sew.bytes() as u8;
    let part = |group: Group| group.first.index() as u8 + index / row * 2 * row + index % row;
    Uop {
        sources: [groups.vs2, groups.vs1, None].map(|group| group.map_or(NO_SOURCE, part)),
        result: NO_RESULT,
        elements: 0,
    }
}

fn memory_class(access: VectorAccess, store: bool) -> Class {
    let spread = match access.addressing {
        Addressing::Indexed { .. } => Spread::Scattered,
        Addressing::Strided(_) => Spread::Even,
        _ => Spread::Consecutive,
    };
    let fields = if access.addressing == Addressing::Whole { 1 } else { access.fields.max(1) };
    Class::Memory(Access {
        store,
        sends: store || access.masked || spread == Spread::Scattered,
        fields,
        spread,
        tile: false,
    })
}

fn matrix_class(inst: MatrixInst) -> Class {
    match inst {
        MatrixInst::Multiply { .. } => Class::MatrixMultiply,
        MatrixInst::Load { .. } | MatrixInst::Store { .. } => {
            let store = matches!(inst, MatrixInst::Store { .. });
            Class::Memory(Access { store, sends: store, fields: 1, spread: Spread::Consecutive, tile: true })
        }
        _ => Class::TileAccess,
    }
}

fn route(op: VOp) -> (Unit, Class, Cost) {
    use VOp::*;
    match (op, op.shape()) {
        (_, Shape::Reduce) if op.is_float() => (Unit::Permuter, Class::FloatReduce, vector::FLOAT_REDUCE),
        (_, Shape::Reduce | Shape::WidenReduce) => (Unit::Permuter, Class::Reduce, vector::REDUCE),
        (_, Shape::Iota) => (Unit::Permuter, Class::Plain, vector::REDUCE),
        (_, Shape::Gather | Shape::Gather16 | Shape::Compress) => {
            (Unit::Permuter, Class::Permute, vector::GATHER)
        }
        (_, Shape::SlideDown) => (Unit::Permuter, Class::Permute, vector::SLIDE_DOWN),
        (_, Shape::SlideUp) => (Unit::Permuter, Class::Permute, vector::SLIDE_UP),
        (Div | Divu | Rem | Remu, _) => (Unit::Divider, Class::Divide, vector::DIVIDE),
        (Fdiv | Frdiv | Fsqrt, _) => (Unit::Divider, Class::Plain, vector::FLOAT_DIVIDE),
        (Frec7 | Frsqrt7, _) => (Unit::Float, Class::OneLane, vector::FLOAT_ESTIMATE),
        (Fmv | Fmerge | FmvSF, _) => (Unit::Alu, Class::Plain, vector::LOGIC),
        (_, Shape::Compare) if op.is_float() => (Unit::Float, Class::OneLane, vector::FLOAT),
        _ if op.is_float() => (Unit::Float, Class::Plain, vector::FLOAT),
        (_, Shape::Compare | Shape::CarryOut) => (Unit::Alu, Class::OneLane, vector::ADD),
        (Mul | Mulh | Mulhu | Mulhsu | Smul | Wmul | Wmulu | Wmulsu, _)
        | (_, Shape::Accumulate | Shape::WidenAccumulate) => {
            (Unit::Multiplier, Class::Plain, vector::MULTIPLY)
        }
        (And | Or | Xor | Sll | Srl | Sra | Ssrl | Ssra | Merge, _) => {
            (Unit::Alu, Class::Plain, vector::LOGIC)
        }
        (_, Shape::Same | Shape::Widen | Shape::Wide | Shape::Carry) => {
            (Unit::Alu, Class::Plain, vector::ADD)
        }
        _ => (Unit::Alu, Class::Plain, vector::LOGIC),
    }
}
