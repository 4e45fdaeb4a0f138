//! The flags that describe the NPU, and how much of it a kernel may use.

use std::io::{self, Read};
use std::path::Path;

use coralnpu_target::{Features, Limits, MemoryMap, Partition, Target};

use super::OptionError;
use super::settings::{Setting, Settings};

/// No linker script is longer.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// From this limit, the default, the code generators unroll as far as pays and fits ITCM.
const FREE_UNROLLING: u32 = 32;

pub fn parse(settings: &Settings) -> Result<Target, OptionError> {
    let memory = memory(settings.get("linker-script-path"), settings.get("dtcm-size-kb"))?;
    Ok(Target {
        memory,
        features: features(settings.get("target-cpu-features"))?,
        fetches_by_dma: settings.get("dma").choice(&[("on", true), ("off", false)])?,
        limits: limits(settings, memory)?,
        ..Target::default()
    })
}

fn features(setting: &Setting) -> Result<Features, OptionError> {
    let features: Features = setting.text().parse().map_err(|error| setting.error(error))?;
    if !features.m {
        return Err(setting.error("the list must have +m"));
    }
    Ok(features)
}

fn memory(script: &Setting, dtcm: &Setting) -> Result<MemoryMap, OptionError> {
    let map = script.path().map_or(Ok(MemoryMap::DEFAULT), |path| read_script(&path, script))?;
    if !dtcm.is_given() {
        return Ok(map);
    }
    // The map refuses 0 with its own range of sizes. For any other bad value, 0 is not worth suggesting.
    let kib = dtcm.count().or_else(|_| dtcm.positive())?;
    map.with_dtcm_kib(kib).map_err(|error| match MemoryMap::HIGHMEM.with_dtcm_kib(kib) {
        Ok(_) => dtcm.error(format!("{error}; add --coralnpu-linker-script-path=coralnpu_tcm_highmem.ld")),
        Err(_) => dtcm.error(error),
    })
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

fn limits(settings: &Settings, memory: MemoryMap) -> Result<Limits, OptionError> {
    let unroll = settings.get("max-loop-unrolling");
    Ok(Limits {
        partition: partition(settings.get("stack-size-kb"), settings.get("dtcm-reserve-kb"), memory)?,
        buffers_per_operand: settings.get("dtcm-buffers-per-operand").positive()?,
        vector_registers: (settings.get("num-vector-registers").positive()?)
            .min(Limits::default().vector_registers),
        max_unroll: Some(unroll.positive()?).filter(|&copies| copies < FREE_UNROLLING),
        kernel_bytes: None,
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
