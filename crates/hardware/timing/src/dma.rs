//! The time that the DMA engine has to work with. No RTL of it could be run, so this is an estimate.

use coralnpu_target::latency::external_row_cycles;

use crate::{CachedPipeline, Cycle};

/// The engine does one bus transaction at a time, each at the cost of the core's, and the core goes first.
#[derive(Clone, Copy, Debug)]
pub struct DmaClock {
    /// Cycles in which the engine had the bus and that it has not yet spent.
    credit: u64,
    now: Cycle,
    core_rows: u64,
    external_row_cycles: u64,
}

impl DmaClock {
    pub fn new(external_latency: u32) -> Self {
        Self { credit: 0, now: 0, core_rows: 0, external_row_cycles: external_row_cycles(external_latency) }
    }

    /// Catches up with `pipeline`, whose loads and stores have touched `core_rows` external rows in all.
    pub fn advance(&mut self, pipeline: &mut CachedPipeline, core_rows: u64) {
        let now = pipeline.read(|pipeline| pipeline.now().max(pipeline.lsu.free));
        self.credit +=
            (now - self.now).saturating_sub((core_rows - self.core_rows) * self.external_row_cycles);
        (self.now, self.core_rows) = (now, core_rows);
    }

    /// Forgets the time that has passed: the engine was idle or waiting.
    pub fn restart(&mut self) {
        self.credit = 0;
    }

    /// The cycle up to which the engine has worked.
    pub fn reached(&self) -> Cycle {
        self.now - self.credit
    }

    /// Pays for transactions inside and outside the TCMs, if there has been time for them all.
    pub fn spend(&mut self, tcm_rows: u32, external_rows: u32) -> bool {
        let cost = u64::from(tcm_rows) + u64::from(external_rows) * self.external_row_cycles;
        self.credit.checked_sub(cost).map(|left| self.credit = left).is_some()
    }
}
