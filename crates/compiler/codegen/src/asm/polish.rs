//! Improves the order of hot code by trial on the cycle model.
//!
//! The list scheduler cannot see the core's queues, above all the retirement buffer, whose 16 entries
//! usually set the pace. So a window slides over each hot run, and within it operations are moved at
//! random, keeping each move that the model finds no slower. The generator has a fixed seed.

use coralnpu_isa::{Inst, Lmul, Sew, VType, XReg};
use coralnpu_target::Target;
use coralnpu_timing::{self as timing, Facts, Pipeline};

use super::allocate::Assignment;
use super::code::branch_if_positive;
use super::link::{config_for, expand};
use super::op::{Config, Item, Op, Opcode};
use super::reorder::dependents;

/// Operations that may move at a time, those after them that are timed too, and how far one moves.
const WINDOW: usize = 24;
const LOOKAHEAD: usize = 20;
const REACH: u64 = 12;

/// Each operation gets this many trials for each time that it runs, within these limits.
const TRIALS_PER_REPEAT: usize = 4;
const TRIALS_PER_OP: std::ops::RangeInclusive<usize> = 16..=128;

/// `accesses` gives the rows that each load and store touches, in the order of the code.
pub fn polish(
    items: &mut [Item],
    assignment: &Assignment,
    accesses: Vec<Facts>,
    target: &Target,
    runs: usize,
) {
    Polisher { assignment, accesses: accesses.into_iter(), target, random: 0x9e37_79b9_7f4a_7c15 }
        .items(items, runs);
}

struct Polisher<'a> {
    assignment: &'a Assignment,
    accesses: std::vec::IntoIter<Facts>,
    target: &'a Target,
    random: u64,
}

impl Polisher<'_> {
    fn items(&mut self, items: &mut [Item], repeats: usize) {
        let length = items.len();
        for run in items.chunk_by_mut(Item::share_a_run) {
            if let [Item::Loop(it)] = run {
                self.items(&mut it.body, repeats.saturating_mul(it.count));
            }
            let ops = Item::ops(run);
            let facts: Vec<Facts> = ops
                .iter()
                .map(|op| op.accesses_memory().then(|| self.accesses.next()).flatten().unwrap_or_default())
                .collect();
            let trials_per_op = repeats.saturating_mul(TRIALS_PER_REPEAT).min(*TRIALS_PER_OP.end());
            if ops.len() > 2 && TRIALS_PER_OP.contains(&trials_per_op) {
                let order =
                    self.improve(&Run::new(&ops, facts, self.assignment, ops.len() == length), trials_per_op);
                run.iter_mut().zip(order).for_each(|(slot, index)| *slot = Item::Op(ops[index]));
            }
        }
    }

    fn below(&mut self, limit: u64) -> usize {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (self.random % limit) as usize
    }

    fn improve(&mut self, run: &Run, trials_per_op: usize) -> Vec<usize> {
        let length = run.ops.len();
        let mut order: Vec<usize> = (0..length).collect();
        let mut before = State { pipeline: Pipeline::new(&self.target.board), config: None, pc: 0 };
        if run.is_loop {
            run.time(&mut before, &order, 0..length);
        }
        for start in (0..length).step_by(WINDOW / 2) {
            let end = (start + WINDOW).min(length);
            let timed = start..if run.is_loop { end + LOOKAHEAD } else { (end + LOOKAHEAD).min(length) };
            let cost = |order: &[usize]| {
                let mut state = before.clone();
                run.time(&mut state, order, timed.clone());
                state.pipeline.cycles() + state.pipeline.now()
            };
            let mut best = cost(&order);
            for _ in 0..trials_per_op * (end - start) / 2 {
                let window = &mut order[start..end];
                let (from, distance, is_down) =
                    (self.below(window.len() as u64), 1 + self.below(REACH), self.below(2) == 0);
                let is_free = |other: &&usize| !run.are_ordered(window[from], **other);
                let span = match is_down {
                    true => {
                        from..=from + window[from + 1..].iter().take(distance).take_while(is_free).count()
                    }
                    false => {
                        from - window[..from].iter().rev().take(distance).take_while(is_free).count()..=from
                    }
                };
                if span.start() == span.end() {
                    continue;
                }
                let rotate = |order: &mut [usize], left: bool| {
                    let moved = &mut order[start..end][span.clone()];
                    if left { moved.rotate_left(1) } else { moved.rotate_right(1) }
                };
                rotate(&mut order, is_down);
                match cost(&order) {
                    trial if trial <= best => best = trial,
                    _ => rotate(&mut order, !is_down),
                }
            }
            if end == length {
                break;
            }
            run.time(&mut before, &order, start..start + WINDOW / 2);
        }
        order
    }
}

#[derive(Clone)]
struct State {
    pipeline: Pipeline,
    config: Option<Config>,
    pc: u32,
}

impl State {
    fn issue(&mut self, op: &timing::Op, facts: Facts) {
        self.pipeline.issue(op, Facts { pc: self.pc, ..facts });
        self.pc += 4;
    }
}

/// Straight-line code, decoded once for the model.
struct Run<'a> {
    ops: &'a [Op],
    decoded: Vec<Vec<timing::Op>>,
    facts: Vec<Facts>,
    edges: Vec<Vec<(usize, bool)>>,
    /// Whether it is the whole body of a loop, and so follows itself.
    is_loop: bool,
    switch: timing::Op,
    branch: timing::Op,
}

impl<'a> Run<'a> {
    fn new(ops: &'a [Op], facts: Vec<Facts>, assignment: &Assignment, is_loop: bool) -> Self {
        let plain = timing::Config { vtype: VType::new(Sew::E8, Lmul::M1), vl: 16 };
        let for_model =
            |Config { width, sew }| timing::Config { vtype: width.vtype(sew), vl: width.lanes as u32 };
        let decode = |op: &Op| {
            let config = op.needs().map(|(config, _)| config).or(op.matrix_config()).map_or(plain, for_model);
            expand(op, assignment).into_iter().map(|inst| timing::Op::new(inst, config)).collect()
        };
        Self {
            ops,
            decoded: ops.iter().map(decode).collect(),
            facts,
            edges: dependents(ops, assignment),
            is_loop,
            switch: timing::Op::new(Inst::vsetvli(XReg::ZERO, XReg::ZERO, plain.vtype), plain),
            branch: timing::Op::new(branch_if_positive(XReg::SP, -4), plain),
        }
    }

    fn are_ordered(&self, a: usize, b: usize) -> bool {
        self.edges[a.min(b)].iter().any(|(later, _)| *later == a.max(b))
    }

    /// Issues the operations at `positions`, which wrap around the loop.
    fn time(&self, state: &mut State, order: &[usize], positions: std::ops::Range<usize>) {
        let mut position = positions.start;
        for _ in positions {
            let index = order[position];
            let op = &self.ops[index];
            if let Opcode::SetMatrix(config) = op.code {
                state.config = Some(config);
            } else if !op.runs_under(state.config) {
                state.config = config_for(order[position..].iter().map(|&next| &self.ops[next]));
                state.issue(&self.switch, Facts::default());
            }
            self.decoded[index].iter().for_each(|decoded| state.issue(decoded, self.facts[index]));
            position += 1;
            if position == order.len() && self.is_loop {
                state.issue(&self.branch, Facts { taken: true, ..Facts::default() });
                (position, state.pc) = (0, 0);
            }
        }
    }
}
