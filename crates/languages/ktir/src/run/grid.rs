//! Runs the cores so that the outcome is that of running them in the order of their ids.
//!
//! Threads run cores ahead of their turn, on memory as it stands and with their stores held back. In its turn, a
//! core's stores are applied if it read nothing that has been written meanwhile; otherwise it runs again.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::thread;

use super::Options;
use super::core::Core;
use super::inter_tile::exchange;
use super::memory::{Footprint, Log, Memory, Port};
use crate::Result;
use crate::ir::Function;
use crate::latency::Counters;
use crate::tensor::Tensor;

/// Threads cost more than they save for a core that touches fewer elements.
const MIN_ELEMENTS_FOR_THREADS: u64 = 1 << 16;

/// How many cores each thread runs before their stores are applied.
const CORES_PER_THREAD: usize = 4;

static PROCESSORS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

pub fn run(
    function: &Function,
    arguments: &[Tensor],
    memory: &mut Memory,
    options: &Options,
) -> Result<Vec<Counters>> {
    let mut cores: Vec<_> =
        (0..function.cores()).map(|id| Core::new(id, function, arguments, options)).collect();
    loop {
        let before = cores[0].meter.elements;
        cores[0].resume(&mut Port::Direct(memory))?;
        let is_heavy = cores[0].meter.elements - before >= MIN_ELEMENTS_FOR_THREADS;
        let mut threads = match options.threads {
            0 if is_heavy => *PROCESSORS,
            threads => threads.clamp(1, cores.len()),
        };
        for wave in cores[1..].chunks_mut(threads * CORES_PER_THREAD) {
            if !run_wave(wave, memory, threads)? {
                threads = 1;
            }
        }
        memory.synchronise();
        if !exchange(&mut cores, &mut Port::Direct(memory))? {
            return Ok(cores.into_iter().map(|core| core.meter.counters).collect());
        }
    }
}

/// Gives whether running ahead was right for all of them.
fn run_wave(cores: &mut [Core], memory: &mut Memory, threads: usize) -> Result<bool> {
    let attempts: Vec<_> = cores.iter().map(|_| OnceLock::new()).collect();
    if threads > 1 {
        let next = AtomicUsize::new(0);
        let work = || {
            let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for index in claims.take_while(|&index| index < cores.len()) {
                let (mut core, mut log) = (cores[index].clone(), Log::default());
                let ending = core.resume(&mut Port::Deferred(memory, &mut log));
                _ = attempts[index].set((core, log, ending));
            }
        };
        thread::scope(|scope| {
            // If no thread can be had, this one does it all.
            (1..threads.min(cores.len()))
                .for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
    }
    memory.written = Footprint::default();
    let mut all_stand = true;
    for (core, attempt) in cores.iter_mut().zip(attempts) {
        match attempt.into_inner() {
            Some((ahead, log, ending)) if !log.is_void && !log.read.meets(&memory.written) => {
                log.writes.iter().try_for_each(|write| memory.write(core.id, write))?;
                *core = ending.map(|()| ahead)?;
            }
            _ => all_stand = core.resume(&mut Port::Direct(memory)).map(|()| false)?,
        }
    }
    Ok(all_stand)
}
