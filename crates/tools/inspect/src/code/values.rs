//! What is known before each instruction: constants, addresses of the stack, and the vector configuration.

use std::collections::BTreeSet;

use coralnpu_isa::{AluOp, Inst, MatrixInst, VType, XReg, csr};

use super::graph::Graph;

/// `ra`, `t0` to `t6` and `a0` to `a7`, which a call may change.
const CALLER_SAVED: u32 = 0xf003_fce2;

/// `msetmtype` takes the choice of number format above the usual bits of `vtype`.
const VTYPE_BITS: u32 = 0xff;

/// A place on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The instruction that aligned the stack pointer, if the place is counted from its result.
    aligned_at: Option<usize>,
    offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Constant(i32),
    Stack(Slot),
    SomewhereOnStack,
    /// What the caller left in a register that the function must restore.
    Callers,
    Unknown,
}

impl Value {
    pub fn is_on_stack(self) -> bool {
        matches!(self, Self::Stack(_) | Self::SomewhereOnStack)
    }

    pub fn plus(self, amount: i32) -> Self {
        match self {
            Self::Constant(value) => Self::Constant(value.wrapping_add(amount)),
            Self::Stack(slot) => Self::Stack(Slot { offset: slot.offset.wrapping_add(amount), ..slot }),
            Self::SomewhereOnStack => self,
            Self::Callers | Self::Unknown => Self::Unknown,
        }
    }

    fn join(self, other: Self) -> Self {
        match self {
            _ if self == other => self,
            _ if self.is_on_stack() && other.is_on_stack() => Self::SomewhereOnStack,
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct State {
    x: [Value; 32],
    /// One bit for each float register that still holds what the caller left in it.
    pub callers_floats: u32,
    /// What some path brings. Where an instruction depends on it, the compiler has made all paths agree.
    pub vtype: Option<VType>,
    vector_bytes: u32,
}

impl State {
    fn at_entry(vector_bytes: u32) -> Self {
        let is_kept = |register: usize| CALLER_SAVED >> register & 1 == 0 || register == XReg::RA.index();
        let mut x =
            std::array::from_fn(|register| if is_kept(register) { Value::Callers } else { Value::Unknown });
        x[XReg::ZERO.index()] = Value::Constant(0);
        x[XReg::SP.index()] = Value::Stack(Slot { aligned_at: None, offset: 0 });
        Self { x, callers_floats: u32::MAX, vtype: None, vector_bytes }
    }

    pub fn value(&self, register: XReg) -> Value {
        self.x[register.index()]
    }

    /// Moves past `inst`, which is at `index`.
    pub fn step(&mut self, inst: Inst, index: usize) {
        let result = self.result(inst, index);
        let held = |register| match self.value(register) {
            Value::Constant(bits) => VType::from_bits(bits as u32 & VTYPE_BITS),
            _ => None,
        };
        self.vtype = match inst {
            Inst::Vsetvli { vtype, .. } | Inst::Vsetivli { vtype, .. } => VType::from_bits(vtype),
            Inst::Vsetvl { vtype, .. } | Inst::Matrix(MatrixInst::SetType { vtype, .. }) => held(vtype),
            _ => self.vtype,
        };
        let mut writes = inst.scalar_registers().writes;
        if matches!(inst, Inst::Jal { rd: XReg::RA, .. } | Inst::Jalr { rd: XReg::RA, .. }) {
            writes.x = CALLER_SAVED;
        }
        (1..32)
            .filter(|register| writes.x >> register & 1 == 1)
            .for_each(|register| self.x[register] = result);
        self.callers_floats &= !writes.f;
    }

    fn result(&self, inst: Inst, index: usize) -> Value {
        use Value::*;
        let (op, left, right) = match inst {
            Inst::Lui { upper, .. } => return Constant((upper << 12) as i32),
            Inst::Csr { csr: csr::VLENB, .. } => return Constant(self.vector_bytes as i32),
            Inst::Csr { csr: csr::VTYPE, .. } => {
                return self.vtype.map_or(Unknown, |it| Constant(it.bits() as i32));
            }
            Inst::AluImm { op, rs1, imm, .. } => (op, self.value(rs1), Constant(imm)),
            Inst::Alu { op, rs1, rs2, .. } => (op, self.value(rs1), self.value(rs2)),
            _ => return Unknown,
        };
        match (op, left, right) {
            (AluOp::Add, value, Constant(amount)) | (AluOp::Add, Constant(amount), value) => {
                value.plus(amount)
            }
            (AluOp::Sub, value, Constant(amount)) => value.plus(amount.wrapping_neg()),
            (AluOp::Mul, Constant(a), Constant(b)) => Constant(a.wrapping_mul(b)),
            (AluOp::Sll, Constant(a), Constant(b)) => Constant(a.wrapping_shl(b as u32)),
            (AluOp::Srl, Constant(a), Constant(b)) => Constant((a as u32).wrapping_shr(b as u32) as i32),
            // Whatever sets the stack pointer, it points at the stack.
            _ if inst.scalar_registers().writes.x == 1 << XReg::SP.index() => {
                Stack(Slot { aligned_at: Some(index), offset: 0 })
            }
            (AluOp::Add, ..) if left.is_on_stack() || right.is_on_stack() => SomewhereOnStack,
            _ => Unknown,
        }
    }

    fn join(&self, other: &Self) -> Self {
        Self {
            x: std::array::from_fn(|register| self.x[register].join(other.x[register])),
            callers_floats: self.callers_floats & other.callers_floats,
            vtype: self.vtype.or(other.vtype),
            vector_bytes: self.vector_bytes,
        }
    }
}

/// The state at the start of each block.
pub fn at_blocks(code: &[Option<Inst>], graph: &Graph, vector_bytes: u32) -> Vec<State> {
    let mut states = vec![None; graph.blocks.len()];
    states[graph.entry] = Some(State::at_entry(vector_bytes));
    let mut pending = BTreeSet::from([graph.entry]);
    while let Some(block) = pending.pop_first() {
        let mut state = states[block].clone().expect("a block is pending once it has a state");
        for index in graph.blocks[block].insts.clone() {
            code[index].into_iter().for_each(|inst| state.step(inst, index));
        }
        for &next in &graph.blocks[block].successors {
            let joined =
                Some(states[next].as_ref().map_or_else(|| state.clone(), |known| known.join(&state)));
            if states[next] != joined {
                states[next] = joined;
                pending.insert(next);
            }
        }
    }
    states.into_iter().map(|state| state.expect("the entry reaches every block")).collect()
}
