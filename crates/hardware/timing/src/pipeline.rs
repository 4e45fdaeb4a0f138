//! The scalar core: dispatch groups, the scoreboard and the retirement buffer.

use coralnpu_target::Board;
use coralnpu_target::latency::{memory, scalar};

use crate::backend::Backend;
use crate::fetch::Fetch;
use crate::lsu::Lsu;
use crate::op::Kind;
use crate::resource::{Queue, Rebase, Stage};
use crate::{Cycle, Facts, Op};

/// The instructions that dispatch together in one cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Group {
    cycle: Cycle,
    size: usize,
    /// The integer registers that its members have claimed.
    claimed: u64,
}

/// The whole core. It holds no heap memory, so a clone is one small copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pipeline {
    fetch: Fetch,
    group: Group,
    /// When a reader of each scalar register can dispatch.
    ready: [Cycle; 66],
    multiplier_free: Cycle,
    divider_free: Cycle,
    float_free: Cycle,
    /// The vector configuration cannot be read in a cycle after one in which a vector instruction was
    /// dispatched. These are the last two such cycles, the latest first.
    config_unreadable: [Cycle; 2],
    /// The cycle after the latest `vsetvli`.
    configured: Cycle,
    retirement: Queue<{ scalar::RETIREMENT_BUFFER }>,
    retire: Stage<{ scalar::RETIRE_WIDTH }>,
    pub(crate) lsu: Lsu,
    backend: Backend,
}

impl Pipeline {
    /// An idle core on `board`.
    pub fn new(board: &Board) -> Self {
        Self {
            fetch: Fetch::default(),
            group: Group::default(),
            ready: [0; _],
            multiplier_free: 0,
            divider_free: 0,
            float_free: 0,
            config_unreadable: [0; 2],
            configured: 0,
            retirement: Queue::default(),
            retire: Stage::default(),
            lsu: Lsu::new(board.bus()),
            backend: Backend::new(),
        }
    }

    /// The cycles until all that has been issued has retired.
    pub fn cycles(&self) -> u64 {
        self.retire.last()
    }

    /// The cycle in which the latest instruction was dispatched.
    pub fn now(&self) -> u64 {
        self.group.cycle
    }

    /// The cycle before which nothing can affect what is still to be issued.
    pub(crate) fn horizon(&self) -> Cycle {
        self.now().saturating_sub(Fetch::MEMORY)
    }

    pub(crate) fn rebase(&mut self, rebase: &mut Rebase) {
        self.fetch.rebase(rebase);
        rebase.times([&mut self.group.cycle, &mut self.configured]);
        rebase.times([&mut self.multiplier_free, &mut self.divider_free, &mut self.float_free]);
        rebase.times(&mut self.ready);
        rebase.times(&mut self.config_unreadable);
        self.retirement.rebase(rebase);
        self.retire.rebase(rebase);
        self.lsu.rebase(rebase);
        self.backend.rebase(rebase);
    }

    /// Adds the next instruction in program order.
    #[inline]
    pub fn issue(&mut self, op: &Op, facts: Facts) {
        let cycle = self.dispatch(op, facts.pc);
        let result = self.execute(op, cycle, facts);
        self.ready[usize::from(op.result)] = result + Cycle::from(op.writes_float);
        let retired = self.retire.pass(result + 1);
        self.retirement.hold(retired);
    }

    /// Finds the instruction its place in a group, and returns that group's cycle.
    #[inline(always)]
    fn dispatch(&mut self, op: &Op, pc: u32) -> Cycle {
        let ready = |entry: u8| self.ready[usize::from(entry)];
        let group = self.group;
        let next_group = group.size >= scalar::DISPATCH_WIDTH
            || (op.starts_group && group.size > 0)
            || group.claimed & u64::from(op.conflicts) != 0;
        let mut cycle = (group.cycle + Cycle::from(next_group)).max(self.retirement.room());
        // A full queue holds back every instruction, not only those that would enter it.
        cycle = cycle.max(self.lsu.room()).max(self.backend.room());
        let [first, second, third] = op.sources;
        cycle = cycle.max(ready(first)).max(ready(second)).max(ready(third)).max(ready(op.claim));
        if op.kind != Kind::Alu {
            cycle = cycle.max(self.unit_ready(op));
        }
        cycle = cycle.max(self.fetch.next(pc));
        if op.reads_config {
            cycle = cycle.max(self.configured);
            for unreadable in self.config_unreadable.into_iter().rev() {
                cycle += Cycle::from(cycle == unreadable);
            }
        }
        let joined = if cycle == group.cycle { group } else { Group::default() };
        let size = if op.ends_group { scalar::DISPATCH_WIDTH } else { joined.size + 1 };
        self.group = Group { cycle, size, claimed: joined.claimed | 1u64.unbounded_shl(op.claim.into()) };
        self.fetch.dispatched(cycle);
        cycle
    }

    /// When the unit that `op` needs can take it, and has the operands that are not forwarded.
    #[inline(always)]
    fn unit_ready(&self, op: &Op) -> Cycle {
        let registered = |entry: u8| match self.ready[usize::from(entry)] {
            0 => 0,
            forwarded => forwarded + 1,
        };
        let unit = match op.kind {
            Kind::Multiply => self.multiplier_free,
            Kind::Divide => self.divider_free,
            Kind::Float => self.float_free,
            Kind::Serial => self.retire.last(),
            Kind::Halt => self.retire.last().max(self.backend.idle()),
            Kind::Fence => self.lsu.free,

            _ => 0,
        };
        unit.max(registered(op.unforwarded[0])).max(registered(op.unforwarded[1]))
    }

    /// Returns the cycle of the instruction's result, which is the one before it can retire.
    #[inline(always)]
    fn execute(&mut self, op: &Op, cycle: Cycle, facts: Facts) -> Cycle {
        let result = cycle + Cycle::from(op.latency);
        match op.kind {
            Kind::Alu | Kind::Serial | Kind::Halt | Kind::Fence => {}
            Kind::Multiply => self.multiplier_free = cycle + 1,
            Kind::Divide => {
                self.divider_free = result + Cycle::from(facts.dividend_bits) + 1;
                return self.divider_free - 1;
            }
            Kind::Float => self.float_free = result + Cycle::from(op.writes_float),
            Kind::Branch { predicted_taken } if predicted_taken != facts.taken => self.fetch.redirect(cycle),
            Kind::Branch { predicted_taken: false } => {}
            Kind::Branch { .. } | Kind::Jump => self.fetch.follow_prediction(),
            Kind::Redirect => self.fetch.redirect(cycle),
            Kind::Load => return self.lsu.scalar(cycle, facts, memory::RESPONSE),
            Kind::Store => return self.lsu.scalar(cycle, facts, 1) + 1,
            Kind::Configure => {
                self.enter_vector_unit(cycle);
                self.configured = cycle + 1;
            }
            Kind::Vector => {
                self.enter_vector_unit(cycle);
                return self.backend.issue(&op.vector, cycle, facts, &mut self.lsu);
            }
        }
        result
    }

    #[inline(always)]
    fn enter_vector_unit(&mut self, cycle: Cycle) {
        if self.config_unreadable[0] != cycle + 1 {
            self.config_unreadable = [cycle + 1, self.config_unreadable[0]];
        }
    }
}
