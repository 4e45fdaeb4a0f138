//! Orders straight-line code so that the load/store unit, the multipliers and the adders overlap.
//!
//! A list scheduler over a rough picture of the core. It only has to find good orders; the planner
//! judges what comes out by the real cycle model.

use coralnpu_isa::{AluOp, Sew, VOp};

use super::allocate::Assignment;
use super::op::{Arg, Config, File, Item, Op, Opcode, Reg, Width};

/// Times are in twelfths of a cycle, since 2, 3 and 4 things happen in one.
const CYCLE: u32 = 12;

/// How far ahead in the source order the scheduler looks.
const WINDOW: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Scalar,
    Memory,
    Adders,
    Multipliers,
    Floats,
    Matrix,
}

struct Cost {
    unit: Unit,
    /// How long it holds up whatever is next, its unit, and its users.
    issue: u32,
    busy: u32,
    latency: u32,
}

fn cost(op: &Op) -> Cost {
    let widest =
        op.reads().chain(op.dest).filter(|reg| reg.file == File::V).map(|reg| u32::from(reg.count)).max();
    let registers = widest.unwrap_or(1);
    let memory = |cycles: u32| Cost {
        unit: Unit::Memory,
        issue: CYCLE / 2,
        busy: cycles * CYCLE,
        latency: (cycles + 3) * CYCLE,
    };
    match op.code {
        Opcode::Alu(AluOp::Mul) | Opcode::MoveToFloat => {
            Cost { unit: Unit::Scalar, issue: CYCLE, busy: 0, latency: 2 * CYCLE }
        }
        Opcode::Alu(_) | Opcode::Reserve => {
            Cost { unit: Unit::Scalar, issue: CYCLE / 8, busy: 0, latency: CYCLE }
        }
        Opcode::Load(_)
        | Opcode::LoadFloat
        | Opcode::StoreWord
        | Opcode::StartDma { .. }
        | Opcode::AwaitDma => memory(3),
        Opcode::LoadVector(_) | Opcode::LoadWhole if op.args[1] == Arg::None => memory(registers + 2),
        Opcode::StoreVector(_) if op.args[1] == Arg::None => memory(registers + 3),
        Opcode::LoadVector(config) | Opcode::StoreVector(config) | Opcode::Gather(config) => {
            memory(config.width.lanes as u32 + 2)
        }
        Opcode::StoreWhole => memory(registers + 3),
        Opcode::LoadSteps { .. } => memory(registers + 17),
        Opcode::LoadWhole | Opcode::LoadSlice | Opcode::StoreSlice => memory(7),
        Opcode::Vector(vector, _) => {
            use VOp::*;
            let (unit, latency) = match vector {
                _ if vector.is_float() => (Unit::Floats, 6),
                Mul | Mulh | Mulhu | Smul | Macc | Wmul | Wmacc => (Unit::Multipliers, 4),
                _ => (Unit::Adders, 4),
            };
            let busy = registers * CYCLE / 2;
            Cost {
                unit,
                issue: (registers * CYCLE / 3).max(CYCLE / 2),
                busy,
                latency: (latency * CYCLE).max(busy),
            }
        }
        Opcode::SetMatrix(_) | Opcode::SetColumns => {
            Cost { unit: Unit::Scalar, issue: 2 * CYCLE, busy: 0, latency: 0 }
        }
        Opcode::ZeroTile(_) | Opcode::Multiply(..) | Opcode::ReadSlice => {
            Cost { unit: Unit::Matrix, issue: CYCLE, busy: 4 * CYCLE, latency: 6 * CYCLE }
        }
    }
}

pub fn reorder(items: &mut [Item], assignment: &Assignment) {
    for run in items.chunk_by_mut(Item::share_a_run) {
        if let [Item::Loop(it)] = run {
            reorder(&mut it.body, assignment);
        }
        let ops = Item::ops(run);
        for (slot, index) in run.iter_mut().zip(order(&ops, assignment)) {
            *slot = Item::Op(ops[index]);
        }
    }
}

/// For each operation, those that must follow it, and whether they use its result.
pub fn dependents(ops: &[Op], assignment: &Assignment) -> Vec<Vec<(usize, bool)>> {
    // Any `vsetvli` clears the matrix configuration, so matrix operations keep their place among
    // configured ones. That is one more register, which the first write and the second read.
    const MATRIX_STATE: usize = 3 * 32;
    let numbers = |reg: Reg| {
        let first = reg.file as usize * 32 + usize::from(assignment.number(reg));
        first..first + usize::from(reg.count)
    };
    // What needs just the configuration that all of them have sets no other, and so is free to move among them.
    let mut configs = ops.iter().filter_map(|op| Some((op.matrix_config()?, op.code)));
    let reading = Config { width: Width::new(16), sew: Sew::E32 };
    let only_reads =
        configs.all(|(it, code)| it == reading && matches!(code, Opcode::SetMatrix(_) | Opcode::ReadSlice));
    let reconfigures = |op: &Op| op.needs().is_some() && !(only_reads && op.runs_under(Some(reading)));
    let mut writer = [None::<usize>; MATRIX_STATE + 1];
    let mut readers = vec![Vec::new(); MATRIX_STATE + 1];
    let mut edges: Vec<Vec<(usize, bool)>> = vec![Vec::new(); ops.len()];
    for (index, op) in ops.iter().enumerate() {
        let mut after = |earlier: usize, uses_result: bool| match edges[earlier].last_mut() {
            _ if earlier == index => {}
            Some((last, already)) if *last == index => *already |= uses_result,
            _ => edges[earlier].push((index, uses_result)),
        };
        for number in op.reads().flat_map(numbers).chain(reconfigures(op).then_some(MATRIX_STATE)) {
            writer[number].into_iter().for_each(|it| after(it, number != MATRIX_STATE));
            readers[number].push(index);
        }
        for number in op.dest.into_iter().flat_map(numbers).chain(op.is_matrix().then_some(MATRIX_STATE)) {
            readers[number].drain(..).chain(writer[number].replace(index)).for_each(|it| after(it, false));
        }
    }
    edges
}

fn order(ops: &[Op], assignment: &Assignment) -> Vec<usize> {
    let costs: Vec<Cost> = ops.iter().map(cost).collect();
    let edges = dependents(ops, assignment);
    let delay = |index: usize, uses_result: bool| if uses_result { costs[index].latency } else { 0 };
    let mut waits_for = vec![0; ops.len()];
    let mut height = vec![0; ops.len()];
    for index in (0..ops.len()).rev() {
        for &(next, uses_result) in &edges[index] {
            waits_for[next] += 1;
            height[index] = height[index].max(height[next] + delay(index, uses_result) + costs[index].issue);
        }
    }
    let mut ready_at = vec![0; ops.len()];
    let mut free_at = [0; Unit::Matrix as usize + 1];
    let (mut now, mut config) = (0, None::<Config>);
    let mut pending: Vec<usize> = (0..ops.len()).collect();
    let mut order = Vec::with_capacity(ops.len());
    loop {
        let start = |index: usize| {
            let switch = if ops[index].runs_under(config) { 0 } else { CYCLE };
            (now + switch).max(ready_at[index]).max(free_at[costs[index].unit as usize])
        };
        let candidates = pending.iter().take(WINDOW).enumerate().filter(|(_, index)| waits_for[**index] == 0);
        let Some((position, &index)) =
            candidates.min_by_key(|(_, index)| (start(**index), std::cmp::Reverse(height[**index])))
        else {
            return order;
        };
        let begins = start(index);
        if !ops[index].runs_under(config) {
            config = ops[index].needs().map(|(wanted, _)| wanted);
        }
        if let Opcode::SetMatrix(left) = ops[index].code {
            config = Some(left);
        }
        now = begins + costs[index].issue;
        free_at[costs[index].unit as usize] = begins + costs[index].busy;
        for &(next, uses_result) in &edges[index] {
            waits_for[next] -= 1;
            ready_at[next] = ready_at[next].max(begins + delay(index, uses_result));
        }
        pending.remove(position);
        order.push(index);
    }
}
