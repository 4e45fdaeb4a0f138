//! Copies and fills in scalar code, for a core that has no vectors or may not use enough of them.

use coralnpu_isa::{AluOp, Condition, Inst, LoadOp, StoreOp, XReg};

use super::{Home, Surroundings, turns};
use crate::expr::{Memory, Node};
use crate::loops::STILL;
use crate::nest::{BufferId, Nest};

const FROM: XReg = XReg::A0;
const TO: XReg = XReg::A1;
const VALUE: XReg = XReg::A2;
const SPARE: XReg = XReg::T0;

/// `s2`, the first of the ten registers that count loops.
const FIRST_COUNTER: u8 = 18;

/// Whether `nest` only moves or repeats elements.
pub fn is_copy(nest: &Nest) -> bool {
    nest.reduction.is_none() && matches!(nest.exprs.node(nest.result), Node::Load(_) | Node::Const(_))
}

/// The code of such a nest, and its constants.
pub fn emit(nest: &Nest, site: &Surroundings) -> (Vec<Inst>, Vec<u8>) {
    let (mut code, mut constants) = (Vec::new(), Vec::new());
    let source = nest.exprs.access(nest.result);
    point(&mut code, TO, site.homes[nest.output.buffer], nest.output.offset, site);
    follow(&mut code, TO, nest.output.buffer, site);
    match (source, nest.exprs.node(nest.result)) {
        (Some(access), _) => {
            let home = match &access.memory {
                Memory::Buffer(buffer) => site.homes[*buffer],
                Memory::Table(table) => {
                    constants.extend(table.bytes());
                    site.constants
                }
            };
            point(&mut code, FROM, home, access.offset, site);
            if let Memory::Buffer(buffer) = access.memory {
                follow(&mut code, FROM, buffer, site);
            }
        }
        (None, Node::Const(bits)) => code.extend(Inst::li(VALUE, *bits as i32)),
        _ => unreachable!("the nest is a copy"),
    }

    // Outermost first: a count, and its strides in the source and in the output.
    let strides = source.map_or(STILL, |access| access.strides);
    let level = |d: usize| (nest.extents()[d], strides[d], nest.output.strides[d]);
    let mut levels: Vec<_> = nest.parallel_loops().into_iter().map(level).collect();
    let mut bytes = nest.output_element().bytes();
    if let Some(level @ (_, 1, 1)) = levels.last_mut().filter(|(count, ..)| count % 4 == 0) {
        (*level, bytes) = ((level.0 / 4, 4, 4), 4);
    }
    let (load, store) = match bytes {
        1 => (LoadOp::Lbu, StoreOp::Sb),
        2 => (LoadOp::Lhu, StoreOp::Sh),
        _ => (LoadOp::Lw, StoreOp::Sw),
    };

    let counter = |depth: usize| XReg::new(FIRST_COUNTER + depth as u8);
    let mut starts = Vec::new();
    for (depth, &(count, ..)) in levels.iter().enumerate() {
        code.extend(Inst::li(counter(depth), count as i32));
        starts.push(code.len() as i32);
    }
    code.extend(source.map(|_| Inst::Load { op: load, rd: VALUE, base: FROM, offset: 0 }));
    code.push(Inst::Store { op: store, src: VALUE, base: TO, offset: 0 });
    let mut moved = (0, 0);
    for (depth, &(count, from, to)) in levels.iter().enumerate().rev() {
        advance(&mut code, FROM, from - moved.0);
        advance(&mut code, TO, to - moved.1);
        advance(&mut code, counter(depth), -1);
        let offset = 4 * (starts[depth] - code.len() as i32);
        code.push(Inst::Branch { condition: Condition::Ne, rs1: counter(depth), rs2: XReg::ZERO, offset });
        moved = (from * count as i64, to * count as i64);
    }
    (code, constants)
}

fn point(code: &mut Vec<Inst>, register: XReg, home: Home, start: i64, site: &Surroundings) {
    match home {
        Home::Dtcm { address } => code.extend(Inst::li(register, (i64::from(address) + start) as i32)),
        Home::External { slot, offset } => {
            code.extend(Inst::li(register, (site.target.memory.dtcm.base + slot) as i32));
            code.push(Inst::Load { op: LoadOp::Lw, rd: register, base: register, offset: 0 });
            advance(code, register, i64::from(offset) + start);
        }
    }
}

/// Moves `register` as far as the turns so far have moved `buffer`.
fn follow(code: &mut Vec<Inst>, register: XReg, buffer: BufferId, site: &Surroundings) {
    for (depth, &stride) in site.moves[buffer].iter().enumerate().filter(|(_, stride)| **stride != 0) {
        code.extend(turns::load(site, depth).chain(Inst::li(XReg::T1, stride as i32)));
        code.push(Inst::Alu { op: AluOp::Mul, rd: XReg::T0, rs1: XReg::T0, rs2: XReg::T1 });
        code.push(Inst::Alu { op: AluOp::Add, rd: register, rs1: register, rs2: XReg::T0 });
    }
}

fn advance(code: &mut Vec<Inst>, register: XReg, by: i64) {
    match by {
        0 => {}
        -2048..2048 => code.push(Inst::addi(register, register, by as i32)),
        _ => {
            code.extend(Inst::li(SPARE, by as i32));
            code.push(Inst::Alu { op: AluOp::Add, rd: register, rs1: register, rs2: SPARE });
        }
    }
}
