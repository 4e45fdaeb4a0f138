//! Runs a launch on the built-in simulator. The host's buffers are mapped in place.

use std::fmt::Display;

use coralnpu_image::{Kernel, Turn};
use coralnpu_sim::{Cause, Counters, DmaInterval, External, Fault, Machine, Run};
use coralnpu_stats::Settings;
use coralnpu_stats::record::Transfer;
use coralnpu_target::latency::KERNEL_START;
use coralnpu_target::{Board, MemoryMap, ROW_BYTES, rows_touched};

use crate::error::Error;
use crate::launch::{Buffer, Launch};
use crate::record::{Outcome, StackUse};

/// The transfers that a launch records one by one. Past that, those of a kernel are recorded as one.
const MAX_TRANSFERS: usize = 1 << 20;

/// A core and its host's work. What the host copied for a kernel is charged to that kernel.
pub struct Core {
    machine: Machine,
    copied_rows: u64,
}

pub struct Ran {
    pub result: Result<Counters, Fault>,
    pub total_cycles: u64,
    copied_rows: u64,
}

impl Core {
    pub fn new(memory: MemoryMap, board: Board) -> Self {
        Self { machine: Machine::new(memory, board), copied_rows: 0 }
    }

    /// Copies `bytes` into a TCM.
    pub fn copy_in(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        self.machine.write_tcm(address, bytes).map_err(refused)?;
        self.copied_rows += u64::from(rows_touched(address, bytes.len() as u32));
        Ok(())
    }

    pub fn run(&mut self, run: &Run, external: &mut External<'_>) -> Ran {
        let (machine, copied_rows) = (&mut self.machine, std::mem::take(&mut self.copied_rows));
        let result = machine.run(run, external);
        let counters = result.as_ref().unwrap_or_else(|fault| &fault.counters);
        let total_cycles = KERNEL_START + counters.cycles + machine.host_copy_cycles(copied_rows);
        Ran { result, total_cycles, copied_rows }
    }
}

/// Runs each kernel in turn until `finished`, which is told how it went, fails.
pub fn run(
    launch: Launch<'_>,
    settings: &Settings,
    mut finished: impl FnMut(&Kernel, Outcome) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut core = Core::new(launch.memory, launch.board);
    let addresses = launch.addresses();
    let mut external = map(launch.buffers)?;
    let mut transfers_left = MAX_TRANSFERS;
    for Turn { table, loads, kernel } in launch.image.turns(&addresses) {
        let segments = loads.iter().flat_map(|it| &it.segments).map(|it| (it.address, &it.bytes));
        let mut copies = table.iter().map(|(address, bytes)| (*address, bytes)).chain(segments);
        copies.try_for_each(|(address, bytes)| core.copy_in(address, bytes))?;
        let run = Run {
            entry: kernel.entry,
            stack: kernel.stack_region(),
            instruction_limit: settings.instruction_limit,
        };
        let Ran { result, total_cycles, copied_rows } = core.run(&run, &mut external);
        let counters = result.as_ref().unwrap_or_else(|fault| &fault.counters);
        let overflow = matches!(result, Err(Fault { cause: Cause::StackOverflow { .. }, .. }));
        let intervals = if settings.collect_dma { core.machine.dma_intervals() } else { &[] };
        let outcome = Outcome {
            fault: result.as_ref().err().map(Fault::to_string),
            total_cycles,
            kernel_cycles: counters.cycles,
            instructions: counters.instructions,
            external_bytes: Some((counters.external_rows + copied_rows) * u64::from(ROW_BYTES)),
            stack: settings.collect_stack.then_some(StackUse { peak: counters.stack_bytes, overflow }),
            dma: transfers(intervals, &mut transfers_left),
        };
        finished(kernel, outcome)?;
    }
    Ok(())
}

fn transfers(intervals: &[DmaInterval], left: &mut usize) -> Vec<Transfer> {
    let all = intervals.iter().map(|it| Transfer { start: it.start, end: it.end, bytes: it.bytes });
    let Some(rest) = left.checked_sub(intervals.len()) else {
        let joined =
            all.reduce(|sum, it| Transfer { start: sum.start, end: it.end, bytes: sum.bytes + it.bytes });
        return joined.into_iter().collect();
    };
    *left = rest;
    all.collect()
}

pub fn map(buffers: Vec<(u32, Buffer<'_>)>) -> Result<External<'_>, Error> {
    let mut external = External::new();
    for (address, buffer) in buffers {
        match buffer {
            Buffer::ReadOnly(bytes) => external.map_read_only(address, bytes),
            Buffer::Writable(bytes) => external.map_writable(address, bytes),
        }
        .map_err(refused)?;
    }
    Ok(external)
}

fn refused(cause: impl Display) -> Error {
    Error::Refused(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transfers_past_the_limit_of_a_launch_are_joined() {
        let intervals = [0, 10, 20].map(|start| DmaInterval { start, end: start + 5, bytes: 16 });
        let mut left = 4;
        assert_eq!(transfers(&intervals, &mut left).len(), 3);
        assert!(matches!(transfers(&intervals, &mut left)[..], [Transfer { start: 0, end: 25, bytes: 48 }]));
    }
}
