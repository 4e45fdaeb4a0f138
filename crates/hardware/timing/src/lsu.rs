//! The load/store unit. It serves one instruction at a time, scalar or vector.

use coralnpu_target::BusTiming;
use coralnpu_target::latency::memory;

use crate::resource::{Queue, Rebase};
use crate::{Cycle, Facts};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lsu {
    queue: Queue<{ memory::QUEUE }>,
    /// The first cycle in which another instruction can start.
    pub free: Cycle,
    pub bus: BusTiming,
}

impl Lsu {
    pub fn new(bus: BusTiming) -> Self {
        Self { queue: Queue::default(), free: 0, bus }
    }

    pub fn rebase(&mut self, rebase: &mut Rebase) {
        self.queue.rebase(rebase);
        rebase.times([&mut self.free]);
    }

    #[inline]
    pub fn room(&self) -> Cycle {
        self.queue.room()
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
            self.start(cycle) + self.bus.access_cycles(facts.place, facts.rows.max(1)) + Cycle::from(tail);
        self.free - 1
    }
}
