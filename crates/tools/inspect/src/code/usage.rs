//! The vector registers that instructions name, and the spills, reloads and copies among them.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use coralnpu_isa::{
    Addressing, FloatWidth, Inst, Lmul, LoadOp, MatrixInst, Operand, Sew, Shape, StoreOp, VOp, VType,
    VectorAccess,
};

use super::graph::Graph;
use super::values::{self, Slot, State, Value};

/// 1, 2, 4 or 8 vector registers from a multiple of that count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegisterGroup {
    pub first: u8,
    pub count: u8,
}

impl RegisterGroup {
    fn set(self) -> u32 {
        ((1 << self.count) - 1) << self.first
    }
}

/// LLVM's name: `V8`, or `V8M4`.
impl fmt::Display for RegisterGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => write!(f, "V{}", self.first),
            count => write!(f, "V{}M{count}", self.first),
        }
    }
}

/// What some instructions do. Each is counted once, however often it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    groups: BTreeSet<RegisterGroup>,
    /// Each `vtype` that an instruction runs under, such as `e32, m4, ta, ma`.
    pub configurations: BTreeSet<String>,
    /// Stores of whole registers to the stack.
    pub vector_spills: usize,
    /// Loads of whole registers from the stack.
    pub vector_reloads: usize,
    pub vector_copies: usize,
    /// Stores and loads of a word at a fixed place on the stack that the function both writes and reads so.
    /// Saving the caller's registers does not count.
    pub scalar_spills: usize,
    pub scalar_reloads: usize,
}

impl Usage {
    /// The groups that are named, except those inside a larger one. No two overlap.
    pub fn groups(&self) -> impl Iterator<Item = RegisterGroup> {
        let is_inside =
            |it: RegisterGroup, other: RegisterGroup| it.count < other.count && it.set() & other.set() != 0;
        self.groups.iter().copied().filter(move |&it| !self.groups.iter().any(|&other| is_inside(it, other)))
    }

    pub fn vector_registers(&self) -> u32 {
        self.groups().map(|group| u32::from(group.count)).sum()
    }

    pub fn has_scalar_spills(&self) -> bool {
        self.scalar_spills + self.scalar_reloads > 0
    }

    pub(super) fn with(mut self, other: &Self) -> Self {
        self.groups.extend(&other.groups);
        self.configurations.extend(other.configurations.iter().cloned());
        self.vector_spills += other.vector_spills;
        self.vector_reloads += other.vector_reloads;
        self.vector_copies += other.vector_copies;
        self.scalar_spills += other.scalar_spills;
        self.scalar_reloads += other.scalar_reloads;
        self
    }

    fn add_vector(&mut self, inst: Inst, state: &State) {
        let is_whole = |access: VectorAccess| access.addressing == Addressing::Whole;
        let is_on_stack = |access: VectorAccess| usize::from(state.value(access.base).is_on_stack());
        match inst {
            Inst::VectorStore(access) if is_whole(access) => self.vector_spills += is_on_stack(access),
            Inst::VectorLoad(access) if is_whole(access) => self.vector_reloads += is_on_stack(access),
            Inst::Vector(it) if matches!(it.op.shape(), Shape::WholeMove(_)) => self.vector_copies += 1,
            _ => {
                let moves =
                    matches!(inst, Inst::Vector(it) if it.op == VOp::Mv && matches!(it.src, Operand::V(_)));
                self.vector_copies += usize::from(moves);
                self.configurations.extend(state.vtype.map(|vtype| vtype.to_string()));
            }
        }
        // Only instructions on whole registers may come before any configuration.
        self.groups.extend(named_groups(inst, state.vtype.unwrap_or(VType::new(Sew::E32, Lmul::M1))));
    }
}

fn named_groups(inst: Inst, vtype: VType) -> Vec<RegisterGroup> {
    let Ok(groups) = inst.groups(vtype) else { return Vec::new() };
    let operands = [groups.vd, groups.vs2, groups.vs1].into_iter().flatten();
    let mut named = Vec::from_iter(groups.masked.then_some(RegisterGroup { first: 0, count: 1 }));
    let data = match inst {
        Inst::VectorLoad(access) | Inst::VectorStore(access) if access.addressing != Addressing::Whole => {
            Some(access)
        }
        _ => None,
    };
    for operand in operands {
        // A segment has a group for each field, and a matrix operand one for each row, with gaps between.
        let (count, spacing) = match (inst, data) {
            (Inst::Matrix(MatrixInst::Multiply { .. }), _) => (vtype.sew.bytes() as u8, 2),
            (_, Some(access)) if access.data == operand.first => {
                ((operand.registers / access.fields).max(1), 1)
            }
            _ => (operand.registers, 1),
        };
        let first = operand.first.index() as u8;
        let firsts = (first..first + operand.registers).step_by(usize::from(count * spacing));
        named.extend(firsts.map(|first| RegisterGroup { first, count }));
    }
    named
}

enum WordAccess {
    Load,
    Store,
}

/// A load or a store of one scalar register at a fixed place on the stack.
fn word_on_stack(inst: Inst, state: &State) -> Option<(WordAccess, Slot)> {
    let (access, base, offset) = match inst {
        Inst::Load { op: LoadOp::Lw, base, offset, .. }
        | Inst::FloatLoad { width: FloatWidth::Word, base, offset, .. } => (WordAccess::Load, base, offset),
        Inst::Store { op: StoreOp::Sw, src, base, offset } if state.value(src) != Value::Callers => {
            (WordAccess::Store, base, offset)
        }
        Inst::FloatStore { width: FloatWidth::Word, src, base, offset }
            if state.callers_floats >> src.index() & 1 == 0 =>
        {
            (WordAccess::Store, base, offset)
        }
        _ => return None,
    };
    match state.value(base).plus(offset) {
        Value::Stack(slot) => Some((access, slot)),
        _ => None,
    }
}

pub fn of_blocks(code: &[Option<Inst>], graph: &Graph, vector_bytes: u32) -> Vec<Usage> {
    let mut usages = vec![Usage::default(); graph.blocks.len()];
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for (block, mut state) in values::at_blocks(code, graph, vector_bytes).into_iter().enumerate() {
        for (index, inst) in graph.blocks[block].insts.clone().filter_map(|index| Some((index, code[index]?)))
        {
            match word_on_stack(inst, &state) {
                Some((WordAccess::Load, slot)) => loads.push((block, slot)),
                Some((WordAccess::Store, slot)) => stores.push((block, slot)),
                None if inst.is_vector() && !inst.configures_vectors() => {
                    usages[block].add_vector(inst, &state)
                }
                None => {}
            }
            state.step(inst, index);
        }
    }
    // A word that is only stored, or only loaded, belongs to a buffer that vector instructions share.
    let slots = |accesses: &[(usize, Slot)]| accesses.iter().map(|&(_, slot)| slot).collect::<HashSet<_>>();
    let spill_slots = &slots(&loads) & &slots(&stores);
    let in_blocks = |accesses: Vec<(usize, Slot)>| {
        accesses.into_iter().filter(|(_, slot)| spill_slots.contains(slot)).map(|(block, _)| block)
    };
    in_blocks(stores).for_each(|block| usages[block].scalar_spills += 1);
    in_blocks(loads).for_each(|block| usages[block].scalar_reloads += 1);
    usages
}
