//! The load/store unit. It serves one instruction at a time, scalar or vector, and one row at a time.

use coralnpu_target::latency::{external_row_cycles, memory};

use crate::resource::{Queue, Rebase};
use crate::{Cycle, Facts};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lsu {
    queue: Queue<{ memory::QUEUE }>,
    /// The first cycle in which another instruction can start.
    pub free: Cycle,
    external_row_cycles: u64,
}

impl Lsu {
    pub fn new(external_latency: u32) -> Self {
        Self { queue: Queue::default(), free: 0, external_row_cycles: external_row_cycles(external_latency) }
    }

    pub fn rebase(&mut self, rebase: &mut Rebase) {
        self.queue.rebase(rebase);
        rebase.times([&mut self.free]);
    }

    #[inline]
    pub fn room(&self) -> Cycle {
        self.queue.room()
    }

    #[inline]
    pub fn row_cycles(&self, facts: Facts) -> u64 {
        if facts.external { self.external_row_cycles } else { 1 }
    }

    /// Queues an instruction that was dispatched in `cycle`, and returns the cycle in which it starts.
    #[inline]
    pub fn start(&mut self, cycle: Cycle) -> Cycle {
        let start = self.free.max(cycle + Cycle::from(memory::ISSUE));
        self.queue.hold(start);
        start
    }

    /// Runs a scalar access that ends `tail` cycles after its last on the bus, and returns when it does.
    #[inline]
    pub fn scalar(&mut self, cycle: Cycle, facts: Facts, tail: u8) -> Cycle {
        self.free =
            self.start(cycle) + u64::from(facts.rows.max(1)) * self.row_cycles(facts) + Cycle::from(tail);
        self.free - 1
    }
}
