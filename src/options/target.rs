//! The flags that describe the NPU, and how much of it a kernel may use.

use std::io::{self, Read};
use std::path::Path;

use coralnpu_target::{Board, Features, Limits, MemoryMap, Partition, Target};

use super::OptionError;
use super::settings::{Setting, Settings};

/// No linker script is longer.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// From this limit, the default, the code generators unroll as far as pays and fits ITCM.
const FREE_UNROLLING: u32 = 32;

/// The system, changed by each flag that was given.
pub fn parse(settings: &Settings) -> Result<Target, OptionError> {
    let name = settings.get("system");
    let mut target =
        name.path().map_or(Ok(Target::default()), coralnpu_system::load).map_err(|it| name.error(it))?;
    target.memory = memory(target.memory, settings.get("linker-script-path"), settings.get("dtcm-size-kb"))?;
    let [list, dma, latency] =
        ["target-cpu-features", "dma", "memory-latency"].map(|name| settings.get(name));
    if list.is_present() {
        target.features = features(list)?;
    }
    if dma.is_present() {
        target.fetches_by_dma = dma.choice(&[("on", true), ("off", false)])?;
        if target.fetches_by_dma && !target.board.has_dma_engine {
            return Err(dma.error(format!("the system '{}' has no DMA engine", target.board.name)));
        }
    }
    if latency.is_present() {
        target.board = target.board.with_latency(latency.within(Board::LATENCIES, "cycles")?);
    }
    Ok(Target { limits: limits(settings, &target)?, ..target })
}

fn features(setting: &Setting) -> Result<Features, OptionError> {
    let features: Features = setting.text().parse().map_err(|error| setting.error(error))?;
    if !features.m {
        return Err(setting.error("the list must have +m"));
    }
    Ok(features)
}

/// A script gives addresses as well as sizes. Any other size of DTCM has the address that the core is built with.
fn memory(system: MemoryMap, script: &Setting, dtcm: &Setting) -> Result<MemoryMap, OptionError> {
    let map = script.path().map_or(Ok(system), |path| read_script(&path, script))?;
    if !dtcm.is_given() {
        return Ok(map);
    }
    let bytes = dtcm.within(1..=MemoryMap::HIGHMEM.dtcm.size >> 10, "KiB")? << 10;
    Ok(if bytes == map.dtcm.size { map } else { MemoryMap::sized(map.itcm.size, bytes) })
}

fn read_script(path: &Path, setting: &Setting) -> Result<MemoryMap, OptionError> {
    let mut text = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_SCRIPT_BYTES).read_to_end(&mut text)) {
        Ok(_) => coralnpu_link::read_memory_map(&String::from_utf8_lossy(&text))
            .map_err(|error| setting.error(error)),
        Err(error) => (path.file_name().and_then(|name| name.to_str()))
            .filter(|_| error.kind() == io::ErrorKind::NotFound)
            .and_then(coralnpu_link::builtin_memory_map)
            .ok_or_else(|| setting.error(error)),
    }
}

fn limits(settings: &Settings, target: &Target) -> Result<Limits, OptionError> {
    let (unroll, memory) = (settings.get("max-loop-unrolling"), target.memory);
    Ok(Limits {
        partition: partition(settings.get("stack-size-kb"), settings.get("dtcm-reserve-kb"), memory)?,
        buffers_per_operand: settings.get("dtcm-buffers-per-operand").positive()?,
        vector_registers: (settings.get("num-vector-registers").positive()?)
            .min(Limits::default().vector_registers),
        max_unroll: Some(unroll.positive()?).filter(|&copies| copies < FREE_UNROLLING),
        kernel_bytes: target.limits.kernel_bytes.map(|bytes| bytes.min(memory.itcm.size)),
    })
}

/// With both flags at their defaults there is none: tuned kernels have no stack, and the others' is known exactly.
fn partition(
    stack: &Setting,
    reserve: &Setting,
    memory: MemoryMap,
) -> Result<Option<Partition>, OptionError> {
    let (stack_kib, reserve_kib) = (stack.positive()?, reserve.count()?);
    let changed = match (stack.unless_default(stack_kib), reserve.unless_default(reserve_kib)) {
        (None, None) => return Ok(None),
        (Some(_), None) => stack,
        (Some(_), Some(_)) if stack_kib > reserve_kib => stack,
        (_, Some(_)) => reserve,
    };
    let partition = Partition {
        stack_bytes: stack_kib.saturating_mul(1024),
        reserve_bytes: reserve_kib.saturating_mul(1024),
    };
    if partition.tile_bytes(memory.dtcm.size) == 0 {
        return Err(changed.error(format!(
            "{stack_kib} KiB of stack and {reserve_kib} KiB of reserve leave less than {} KiB of the {} KiB of DTCM \
             for tiles",
            Partition::GRANULE_BYTES >> 10,
            memory.dtcm.size >> 10
        )));
    }
    Ok(Some(partition))
}
