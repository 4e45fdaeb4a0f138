//! Machine operations on virtual registers.

use coralnpu_isa::{AluOp, Lmul, LoadOp, MatMulOp, Sew, Shape, Tile, VOp, VType};
use coralnpu_target::VLEN_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    X,
    F,
    V,
}

/// A virtual register, a group of vector registers, or a part of such a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg {
    pub file: File,
    pub(super) id: u16,
    /// The first register of the part, and how many it has.
    pub(super) first: u8,
    pub(super) count: u8,
    /// The number of enclosing loops when it got its value.
    pub(super) depth: u8,
    /// Tells apart the successive values of a register that is changed in place.
    pub(super) epoch: u16,
}

impl Reg {
    /// `v0`, which holds the mask. It never has an outer loop's depth, so no use of it is hoisted.
    pub const MASK: Self = Self { file: File::V, id: 0, first: 0, count: 1, depth: u8::MAX, epoch: 0 };

    pub fn part(self, first: usize, count: usize) -> Self {
        Self { first: self.first + first as u8, count: count as u8, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arg {
    None,
    Reg(Reg),
    Imm(i32),
}

impl From<Reg> for Arg {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<i32> for Arg {
    fn from(value: i32) -> Self {
        Self::Imm(value)
    }
}

/// How many lanes vector instructions work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Width {
    pub lanes: usize,
    /// The lanes that a register group has room for, at every element width: a power of two.
    pub capacity: usize,
    /// Whether the other lanes of a destination must keep their values.
    pub keeps_tail: bool,
}

impl Width {
    pub fn new(lanes: usize) -> Self {
        Self { lanes, capacity: lanes.next_power_of_two().max(4), keeps_tail: false }
    }

    /// The registers in a group; more than 8 is not a legal group.
    pub fn registers(self, sew: Sew) -> usize {
        (self.capacity * sew.bytes() as usize).div_ceil(VLEN_BYTES as usize)
    }

    pub fn vtype(self, sew: Sew) -> VType {
        let vtype = VType::new(sew, Lmul::holding(self.capacity as u32 * sew.bytes()).unwrap_or(Lmul::M8));
        if self.keeps_tail { vtype.undisturbed() } else { vtype }
    }
}

/// What `vl` and `vtype` hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    pub width: Width,
    pub sew: Sew,
}

/// What an operation does, and what its two arguments are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    /// A register or nothing, and a register or any immediate.
    Alu(AluOp),
    /// A base and an offset.
    Load(LoadOp),
    LoadFloat,
    /// A base and an offset; the data is `Op::data`.
    StoreWord,
    /// The first descriptor's address, and a value for the control register.
    StartDma {
        cycles: u32,
    },
    /// Uses its destination for the engine's status, and halts with a fault if that is an error.
    AwaitDma,
    /// No instruction: from here on its destination is in use, with whatever it holds.
    Reserve,
    /// The bits of an integer register.
    MoveToFloat,
    /// `vs2`, and the last operand.
    Vector(VOp, Config),
    /// A base, and a stride unless the elements are adjacent.
    LoadVector(Config),
    /// A base and byte offsets.
    Gather(Config),
    /// A base. Fills the destination, whatever the configuration.
    LoadWhole,
    /// As `LoadVector`; the data is `Op::data`.
    StoreVector(Config),
    /// `mtype` and `vtype`; then `Op::data` gives the columns. Leaves this configuration.
    SetMatrix(Config),
    /// The columns alone, which are also the lanes of `LoadSteps`. They are set back before any other vector operation.
    SetColumns,
    /// A base, and a stride unless the segments are adjacent. It runs under the matrix unit's configuration.
    LoadSteps {
        sew: Sew,
        fields: u8,
    },
    /// A base; all of `Op::data` is stored.
    StoreWhole,
    ZeroTile(Tile),
    /// The two operands, of elements this wide.
    Multiply(MatMulOp, Tile, Sew),
    /// A slice selector.
    ReadSlice,
    /// A base and a slice selector.
    LoadSlice,
    StoreSlice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub code: Opcode,
    pub dest: Option<Reg>,
    pub args: [Arg; 2],
    pub data: Option<Reg>,
}

impl Op {
    pub fn new(code: Opcode, a: impl Into<Arg>, b: impl Into<Arg>) -> Self {
        Self { code, dest: None, args: [a.into(), b.into()], data: None }
    }

    pub fn to(self, dest: Reg) -> Self {
        Self { dest: Some(dest), ..self }
    }

    pub fn with_data(self, data: Reg) -> Self {
        Self { data: Some(data), ..self }
    }

    pub(super) fn shape(&self) -> Option<Shape> {
        match self.code {
            Opcode::Vector(op, _) => Some(op.shape()),
            _ => None,
        }
    }

    pub(super) fn reads(&self) -> impl Iterator<Item = Reg> {
        let args = self.args.map(|arg| if let Arg::Reg(reg) = arg { Some(reg) } else { None });
        let implied = match self.shape() {
            Some(Shape::Accumulate | Shape::WidenAccumulate) => self.dest,
            Some(Shape::Carry) => Some(Reg::MASK),
            _ => self.data,
        };
        args.into_iter().chain([implied]).flatten()
    }

    /// Whether the destination must not share a register with a source.
    pub(super) fn clobbers_early(&self) -> bool {
        matches!(self.code, Opcode::Gather(_))
            || self.shape().is_some_and(|shape| !matches!(shape, Shape::Same | Shape::Move | Shape::Carry))
    }

    /// The configuration that it needs, and whether any element width will do.
    pub(super) fn needs(&self) -> Option<(Config, bool)> {
        match self.code {
            Opcode::Vector(_, config) | Opcode::Gather(config) => Some((config, false)),
            Opcode::LoadVector(config) | Opcode::StoreVector(config) => Some((config, true)),
            _ => None,
        }
    }

    pub(super) fn runs_under(&self, current: Option<Config>) -> bool {
        self.needs().is_none_or(|(wanted, any_sew)| {
            current.is_some_and(|it| it.width == wanted.width && (any_sew || it.sew == wanted.sew))
        })
    }

    /// For an operation of the matrix unit, a configuration under which it runs.
    pub(super) fn matrix_config(&self) -> Option<Config> {
        use Opcode::*;
        let sew = match self.code {
            SetMatrix(Config { sew, .. }) | Multiply(.., sew) | LoadSteps { sew, .. } => sew,
            SetColumns | ZeroTile(_) | ReadSlice | LoadSlice | StoreSlice => Sew::E32,
            _ => return None,
        };
        Some(Config { width: Width::new(16), sew })
    }

    pub(super) fn is_matrix(&self) -> bool {
        self.matrix_config().is_some()
    }

    pub(super) fn accesses_memory(&self) -> bool {
        use Opcode::*;
        matches!(
            self.code,
            Load(_)
                | LoadFloat
                | LoadVector(_)
                | Gather(_)
                | LoadWhole
                | LoadSteps { .. }
                | StoreWhole
                | StoreVector(_)
                | LoadSlice
                | StoreSlice
        )
    }
}

#[derive(Clone, Debug)]
pub enum Item {
    Op(Op),
    /// Nothing is scheduled across it. Stores and the loads that follow them need one between.
    Barrier,
    Loop(Loop),
}

impl Item {
    pub fn share_a_run(&self, next: &Self) -> bool {
        matches!((self, next), (Self::Op(_), Self::Op(_)))
    }

    /// The operations at the start of `items`.
    pub fn ops(items: &[Self]) -> Vec<Op> {
        items.iter().map_while(|item| if let Self::Op(op) = item { Some(*op) } else { None }).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// At least 2, unless it `is_bounded`.
    pub count: usize,
    pub counter: Reg,
    /// Whether its counter may start below `count`, and at 0.
    pub is_bounded: bool,
    pub body: Vec<Item>,
    /// Runs once, before the last iteration.
    pub before_last: Vec<Op>,
}
