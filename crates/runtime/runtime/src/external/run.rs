//! Copies a launch into a core, runs its kernels, and copies the results back.

use coralnpu_image::{Codegen, Kernel, Turn};
use coralnpu_stats::simulator::FEATURES_WITHOUT_ZVT;
use coralnpu_stats::{Settings, Simulator};
use coralnpu_target::{DDR, Region};

use super::probe::{BLOCK_ALIGNMENT, BLOCK_BYTES, Probe};
use super::{Core, Cores};
use crate::error::Error;
use crate::launch::{Buffer, Launch};
use crate::record::{Outcome, StackUse};

/// What the stack is filled with, to see how deep it grew.
const STACK_PAINT: [u8; 4] = 0x5ac3_a53c_u32.to_le_bytes();

pub fn launch(
    cores: &mut Cores,
    mut launch: Launch<'_>,
    settings: &Settings,
    mut finished: impl FnMut(&Kernel, Outcome) -> Result<(), Error>,
) -> Result<(), Error> {
    let end = launch.buffers.last().map_or(DDR.base, |(at, buffer)| at + buffer.bytes().len() as u32);
    let block = end.next_multiple_of(BLOCK_ALIGNMENT);
    if !DDR.contains(block, BLOCK_BYTES as u32) {
        return Err(Error::ExternalMemoryFull);
    }
    let ddr = Region { base: DDR.base, size: block - DDR.base + BLOCK_BYTES as u32 };
    let memory = launch.memory;

    // A core that runs one kernel hands its DTCM to the next.
    let mut dtcm = vec![0; 4];
    let addresses = launch.addresses();
    let mut turns = launch.image.turns(&addresses).peekable();
    while turns.peek().is_some() {
        let mut core = cores.take()?;
        core.reserve(&[memory.itcm, memory.dtcm, ddr])?;
        // DTCM goes first: its address tells the Verilator library which core to build.
        core.write(memory.dtcm.base, &dtcm)?;
        for (address, buffer) in launch.buffers.iter().filter(|(_, buffer)| !buffer.bytes().is_empty()) {
            core.write(*address, buffer.bytes())?;
        }
        // Each run loads its kernel again, since its probe takes the ITCM after it.
        for Turn { table, kernel, .. } in turns.by_ref().take(if cores.are_reused() { usize::MAX } else { 1 })
        {
            table.iter().try_for_each(|(address, bytes)| core.write(*address, bytes))?;
            finished(kernel, run_kernel(&mut *core, kernel, memory.itcm, block, settings)?)?;
        }
        for (address, buffer) in &mut launch.buffers {
            if let Buffer::Writable(bytes @ [_, ..]) = buffer {
                core.read(*address, bytes)?;
            }
        }
        if turns.peek().is_some() {
            dtcm.resize(memory.dtcm.size as usize, 0);
            core.read(memory.dtcm.base, &mut dtcm)?;
        }
        cores.idle = cores.are_reused().then_some(core);
    }
    Ok(())
}

fn run_kernel(
    core: &mut dyn Core,
    kernel: &Kernel,
    itcm: Region,
    block: u32,
    settings: &Settings,
) -> Result<Outcome, Error> {
    let mut report = [0; BLOCK_BYTES];
    core.write(block, &report)?;
    let mut stack = STACK_PAINT.repeat(if settings.collect_stack { kernel.stack.len() / 4 } else { 0 });
    if !stack.is_empty() {
        core.write(kernel.stack.start, &stack)?;
    }

    let probe = Probe::new(kernel, itcm, block);
    let start = core.cycles();
    for segment in kernel.segments.iter().chain(probe.iter().flat_map(|probe| &probe.segments)) {
        core.write(segment.address, &segment.bytes)?;
    }
    let entry = probe.as_ref().map_or(kernel.entry, |probe| probe.entry);
    let mut outcome = Outcome { fault: core.run(entry, settings.instruction_limit)?, ..Outcome::default() };
    let total = core.cycles().zip(start).map(|(end, start)| end.saturating_sub(start));

    if let Some(probe) = probe.filter(|_| outcome.fault.is_none()) {
        core.read(block, &mut report)?;
        match probe.read(&report) {
            Some(counts) => {
                (outcome.kernel_cycles, outcome.instructions) = (counts.cycles, counts.instructions)
            }
            None => outcome.fault = Some(trapped(kernel, settings.simulator)),
        }
    }
    outcome.total_cycles = total.unwrap_or_default().max(outcome.kernel_cycles);
    if !stack.is_empty() {
        core.read(kernel.stack.start, &mut stack)?;
    }
    outcome.stack = settings.collect_stack.then(|| {
        let unused = 4 * stack.as_chunks().0.iter().take_while(|&&word| word == STACK_PAINT).count();
        StackUse { peak: (stack.len() - unused) as u32, overflow: unused == 0 && !stack.is_empty() }
    });
    Ok(outcome)
}

fn trapped(kernel: &Kernel, simulator: Simulator) -> String {
    let cause = "the core stopped before the kernel's end";
    if kernel.codegen == Codegen::Zvt && !simulator.always_has_zvt() {
        format!("{cause}; if it has no matrix unit, compile with {FEATURES_WITHOUT_ZVT}")
    } else {
        format!("{cause}; the built-in simulator may say why")
    }
}
