//! Assigns physical registers. It never spills: the planner tries a smaller block instead.

use std::ops::Range;

use super::op::{File, Item, Op, Reg};

/// `x0` and `sp` are not ours, and the linker keeps `t6` for wide immediates.
const RESERVED_X: u32 = 1 | 1 << 2 | 1 << 31;

/// The core's scoreboard takes a vector destination for the integer register of the same number, and
/// stalls on it. Groups start at these numbers.
const MISTAKEN_FOR_GROUPS: u32 = 0x1111_1111;

/// The first physical register of each virtual one.
pub struct Assignment(Vec<u8>);

impl Assignment {
    pub fn number(&self, reg: Reg) -> u8 {
        self.0[usize::from(reg.id)] + reg.first
    }
}

/// When each register is live. An operation reads at an even time, and writes at the next.
struct Lifetimes {
    spans: Vec<Option<Range<usize>>>,
    spans_loop: Vec<bool>,
    now: usize,
}

impl Lifetimes {
    fn touch(&mut self, reg: Reg, time: usize) {
        let span = self.spans[usize::from(reg.id)].get_or_insert(time..time);
        span.end = span.end.max(time + 1);
    }

    fn op(&mut self, op: &Op) {
        op.reads().for_each(|reg| self.touch(reg, self.now));
        if let Some(dest) = op.dest {
            self.touch(dest, self.now + usize::from(!op.clobbers_early()));
        }
        // The destination of a merge must not be its mask either.
        if op.reads().any(|reg| reg == Reg::MASK) {
            self.touch(Reg::MASK, self.now + 1);
        }
        self.now += 2;
    }

    fn items(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Op(op) => self.op(op),
                Item::Barrier => {}
                Item::Loop(it) => {
                    let start = self.now;
                    self.items(&it.body);
                    it.before_last.iter().for_each(|op| self.op(op));
                    for (span, spans_loop) in self.spans.iter_mut().zip(&mut self.spans_loop) {
                        if let Some(span) =
                            span.as_mut().filter(|span| span.start < start && span.end > start)
                        {
                            (span.end, *spans_loop) = (self.now, true);
                        }
                    }
                }
            }
        }
    }
}

/// Uses only the first `vector_registers` of the vector file.
pub fn allocate(items: &[Item], groups: &[(File, usize)], vector_registers: u32) -> Option<Assignment> {
    if groups.len() > usize::from(u16::MAX) || groups.iter().any(|(_, size)| *size > 8) {
        return None;
    }
    let mut lifetimes =
        Lifetimes { spans: vec![None; groups.len()], spans_loop: vec![false; groups.len()], now: 0 };
    lifetimes.items(items);
    let mut numbers = vec![0; groups.len()];
    for file in [File::V, File::X, File::F] {
        let mut wanted: Vec<Wanted> = (groups.iter().zip(&lifetimes.spans).enumerate().skip(1))
            .filter(|(_, (group, _))| group.0 == file)
            .filter_map(|(id, (group, span))| {
                Some(Wanted { id, size: group.1, span: span.clone()?, spans_loop: lifetimes.spans_loop[id] })
            })
            .collect();
        let never = match file {
            File::X => RESERVED_X,
            File::V => u32::MAX.unbounded_shl(vector_registers),
            File::F => 0,
        };
        let mut reserved = vec![never; lifetimes.now + 1];
        if let (File::V, Some(masked)) = (file, &lifetimes.spans[usize::from(Reg::MASK.id)]) {
            reserved[masked.clone()].fill(never | 1);
        }
        // Rotating through registers leaves the scheduler free to overlap neighbours, but fragments
        // the file. Each attempt rotates fewer of the groups.
        wanted.sort_by_key(|it| (!it.spans_loop, std::cmp::Reverse(it.size), it.span.start));
        let attempt = |wanted: &[Wanted], numbers: &mut [u8], largest_rotated| {
            assign(wanted, reserved.clone(), largest_rotated, numbers)
        };
        let unmistaken = reserved.iter().map(|taken| taken | MISTAKEN_FOR_GROUPS);
        if file == File::X && assign(&wanted, unmistaken.collect(), 1, &mut numbers).is_some() {
            continue;
        }
        if [8, 4, 2, 0].into_iter().all(|largest| attempt(&wanted, &mut numbers, largest).is_none()) {
            wanted.sort_by_key(|it| (std::cmp::Reverse(it.size), it.span.start));
            attempt(&wanted, &mut numbers, 0)?;
        }
    }
    Some(Assignment(numbers))
}

struct Wanted {
    id: usize,
    size: usize,
    span: Range<usize>,
    spans_loop: bool,
}

/// `busy` has the registers that are already taken at each time.
fn assign(wanted: &[Wanted], mut busy: Vec<u32>, largest_rotated: usize, numbers: &mut [u8]) -> Option<()> {
    /// How far back a register's last use still matters to the scheduler.
    const HISTORY: usize = 96;

    for it in wanted {
        let group = |first: usize| (u32::MAX >> (32 - it.size)) << first;
        let free_of = |taken: u32| (0..32).step_by(it.size).rev().find(|&first| taken & group(first) == 0);
        let mut taken = busy[it.span.clone()].iter().fold(0, |all, now| all | now);
        let mut first = free_of(taken)?;
        if !it.spans_loop && it.size <= largest_rotated {
            for distance in 1..HISTORY {
                let around = [it.span.start.checked_sub(distance), Some(it.span.end + distance / 2)];
                taken |=
                    around.into_iter().filter_map(|time| busy.get(time?)).fold(0, |all, then| all | then);
                if taken & group(first) != 0 {
                    let Some(idle_longer) = free_of(taken) else { break };
                    first = idle_longer;
                }
            }
        }
        busy[it.span.clone()].iter_mut().for_each(|now| *now |= group(first));
        numbers[it.id] = first as u8;
    }
    Some(())
}
