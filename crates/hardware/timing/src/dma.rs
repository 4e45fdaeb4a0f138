//! The time that the DMA engine has to work with. No RTL of it could be run, so this is an estimate.

use crate::{CachedPipeline, Cycle};

/// The engine does one bus transaction at a time, and the core goes first.
#[derive(Clone, Copy, Debug, Default)]
pub struct DmaClock {
    /// Cycles in which the engine had the bus and that it has not yet spent.
    credit: u64,
    now: Cycle,
    core_cycles: u64,
}

impl DmaClock {
    /// Catches up with `pipeline`, whose loads and stores have had the bus for `core_cycles` in all.
    pub fn advance(&mut self, pipeline: &mut CachedPipeline, core_cycles: u64) {
        let now = pipeline.read(|pipeline| pipeline.now().max(pipeline.lsu.free));
        self.credit += (now - self.now).saturating_sub(core_cycles - self.core_cycles);
        (self.now, self.core_cycles) = (now, core_cycles);
    }

    /// Forgets the time that has passed: the engine was idle or waiting.
    pub fn restart(&mut self) {
        self.credit = 0;
    }

    /// The cycle up to which the engine has worked.
    pub fn reached(&self) -> Cycle {
        self.now - self.credit
    }

    /// Pays for work of `cycles`, if there has been time for it all.
    pub fn spend(&mut self, cycles: u64) -> bool {
        self.credit.checked_sub(cycles).map(|left| self.credit = left).is_some()
    }
}
