//! Turns a kernel's outcome into its `coralnpu.stats.v1` record.

use coralnpu_image::{Kernel, MemoryMap};
use coralnpu_stats::record::{
    Area, Backend, Cycles, Dispatch, Instret, Memory, OK, SCHEMA, Stack, Status, Transfer,
};
use coralnpu_stats::{Record, Simulator};

/// How a kernel went on any back end. A count that the back end cannot give is zero, or `None` if zero is possible.
#[derive(Default)]
pub struct Outcome {
    pub fault: Option<String>,
    pub total_cycles: u64,
    pub kernel_cycles: u64,
    pub instructions: u64,
    pub external_bytes: Option<u64>,
    pub stack: Option<StackUse>,
    pub dma: Vec<Transfer>,
}

#[derive(Clone, Copy)]
pub struct StackUse {
    pub peak: u32,
    pub overflow: bool,
}

pub fn record(
    kernel: &Kernel,
    map: &MemoryMap,
    outcome: &Outcome,
    used: Simulator,
    requested: Simulator,
) -> Record {
    let mut memory = memory(kernel, map);
    memory.stack.peak = outcome.stack.map(|stack| stack.peak);
    memory.stack.overflow = outcome.stack.map(|stack| stack.overflow);
    let code = if outcome.fault.is_some() { "INTERNAL" } else { OK };
    Record {
        schema: SCHEMA.into(),
        dispatch: Dispatch {
            executable: kernel.executable.clone(),
            name: kernel.name.clone(),
            ordinal: 0,
            layer: kernel.layer.clone(),
            id: kernel.id,
        },
        backend: Backend {
            simulator: used.name().into(),
            requested: (requested != used).then(|| requested.name().into()),
        },
        status: Status { code: code.into(), message: outcome.fault.clone() },
        codegen: kernel.codegen.as_str().into(),
        cycles: Cycles {
            total: outcome.total_cycles,
            kernel: outcome.kernel_cycles,
            basis: used.basis().into(),
        },
        instret: Instret { kernel: outcome.instructions },
        external_bytes: outcome.external_bytes,
        memory,
        dma: outcome.dma.clone(),
        ..Record::default()
    }
}

fn memory(kernel: &Kernel, map: &MemoryMap) -> Memory {
    let data_end = map.dtcm_base + kernel.dtcm_used;
    let stack_start =
        if kernel.stack.is_empty() { map.dtcm_base + map.dtcm_bytes } else { kernel.stack.start };
    Memory {
        itcm: Area { start: 0, size: map.itcm_bytes, used: kernel.code_bytes(map) as u32 },
        dtcm: Area { start: map.dtcm_base, size: map.dtcm_bytes, used: kernel.dtcm_used },
        heap: Area { start: data_end, size: stack_start.saturating_sub(data_end), used: 0 },
        stack: Stack { start: stack_start, size: kernel.stack.len() as u32, peak: None, overflow: None },
    }
}
