//! Holds each key of a description to what hardware can be, and makes a target of them.

use std::ops::RangeInclusive;

use coralnpu_target::{
    BUFFER_ALIGNMENT, Board, DMA_REGISTERS, EXTERNAL, Features, Limits, Memory, MemoryMap, Name, Region,
    Target,
};
use toml::Spanned;

use crate::Fault;
use crate::description::{self, Description, Key};

/// No kernel is shorter.
const LEAST_KERNEL_BYTES: u32 = 256;

const MAX_MEMORY_KIB: u32 = 2 << 20;

pub fn target(file: &Description, stem: &str) -> Result<Target, Fault> {
    let MemoryMap { itcm, dtcm } = MemoryMap::HIGHMEM;
    let memory = MemoryMap::sized(
        number(required(&file.itcm_kib, "itcm_kib")?, "itcm_kib", 1..=itcm.size >> 10)? << 10,
        number(required(&file.dtcm_kib, "dtcm_kib")?, "dtcm_kib", 1..=dtcm.size >> 10)? << 10,
    );
    let kernel_bytes = |bytes| number(bytes, "kernel_bytes", LEAST_KERNEL_BYTES..=memory.itcm.size);
    let kernel_bytes = file.kernel_bytes.as_ref().map(kernel_bytes).transpose()?;
    let board = board(file, stem)?;
    let fetch = file.fetch_by_dma.as_ref().filter(|fetch| *fetch.get_ref());
    if let Some(fetch) = fetch.filter(|_| !board.has_dma_engine) {
        return Err(Fault::new(fetch.span(), "fetch_by_dma needs dma_engine = true"));
    }
    Ok(Target {
        memory,
        features: features(required(&file.features, "features")?)?,
        board,
        fetches_by_dma: fetch.is_some(),
        limits: Limits { kernel_bytes, ..Limits::default() },
    })
}

fn board(file: &Description, stem: &str) -> Result<Board, Fault> {
    let has_dma_engine = *required(&file.dma_engine, "dma_engine")?.get_ref();
    let (weights, arena) = (required(&file.weights, "weights")?, required(&file.arena, "arena")?);
    let overflow = file.overflow.as_ref();
    if let Some(overflow) = overflow.filter(|it| [weights, arena].contains(it)) {
        let cause = "overflow must not be the memory of the weights or of the arena; change it, or remove it";
        return Err(Fault::new(overflow.span(), cause));
    }
    let memories = memories(file, has_dma_engine)?;
    let find =
        |wanted: &Spanned<String>| {
            memories.iter().find(|(name, _)| *name == wanted).map(|&(_, memory)| memory).ok_or_else(|| {
                Fault::new(wanted.span(), format!("there is no [memory.{}]", wanted.get_ref()))
            })
        };
    let requests = required(&file.requests_in_flight, "requests_in_flight")?;
    Ok(Board {
        name: file.name.as_ref().map_or(Ok(Name::new(stem)), name)?,
        clock_khz: clock_khz(required(&file.clock_mhz, "clock_mhz")?)?,
        requests_in_flight: number(requests, "requests_in_flight", Board::REQUESTS_IN_FLIGHT)?,
        has_dma_engine,
        weights: find(weights)?,
        arena: find(arena)?,
        overflow: overflow.map(find).transpose()?.map(|memory| memory.region),
    })
}

/// Those that the file itself describes, and those of its base that it uses.
fn memories(file: &Description, has_dma_engine: bool) -> Result<Vec<(&Spanned<String>, Memory)>, Fault> {
    let used = [&file.weights, &file.arena, &file.overflow].map(Option::as_ref);
    let mut all: Vec<_> = file.memory.iter().collect();
    all.retain(|(name, _)| !name.span().is_empty() || used.contains(&Some(name)));
    // Of two that overlap, the later in the file is at fault.
    all.sort_by_key(|(name, _)| name.span().start);
    let mut memories: Vec<(&Spanned<String>, Memory)> = Vec::new();
    for (name, keys) in all {
        let memory = memory(name, keys)?;
        let others =
            memories.iter().map(|(name, other)| (format!("[memory.{}]", name.get_ref()), other.region));
        let engine = has_dma_engine.then(|| ("the DMA engine's registers".into(), DMA_REGISTERS));
        if let Some((other, region)) = others.chain(engine).find(|(_, region)| region.overlaps(memory.region))
        {
            let (own, theirs) = (range(memory.region), range(region));
            let cause = format!("[memory.{}] at {own} overlaps {other} at {theirs}", name.get_ref());
            return Err(Fault::new(name.span(), cause));
        }
        memories.push((name, memory));
    }
    Ok(memories)
}

fn memory(name: &Spanned<String>, keys: &description::Memory) -> Result<Memory, Fault> {
    let lacks = |key: &str| Fault::new(name.span(), format!("[memory.{}] has no {key}", name.get_ref()));
    let given = |value: &Key<i64>, key| value.clone().ok_or_else(|| lacks(key));
    let address = given(&keys.address, "address")?;
    let is_possible = |base: &u32| *base >= EXTERNAL.base && base.is_multiple_of(BUFFER_ALIGNMENT);
    let base = u32::try_from(*address.get_ref()).ok().filter(is_possible).ok_or_else(|| {
        let cause = format!(
            "address must be a multiple of {BUFFER_ALIGNMENT} in 32 bits, from {:#x}: the core's own lie below",
            EXTERNAL.base
        );
        Fault::new(address.span(), cause)
    })?;
    let size = number(&given(&keys.size_kib, "size_kib")?, "size_kib", 1..=MAX_MEMORY_KIB)? << 10;
    if u64::from(base) + u64::from(size) > 1 << 32 {
        return Err(Fault::new(name.span(), format!("[memory.{}] ends past 4 GiB", name.get_ref())));
    }
    // The end of a region is an address, so the very last byte is left unused.
    let region = Region { base, size: size.min(EXTERNAL.end() - base) };
    Ok(Memory { region, latency: number(&given(&keys.latency, "latency")?, "latency", Board::LATENCIES)? })
}

fn range(region: Region) -> String {
    format!("{:#x}..{:#x}", region.base, region.end())
}

fn required<'a, T>(value: &'a Key<T>, key: &str) -> Result<&'a Spanned<T>, Fault> {
    let cause =
        || format!("has no {key}; give it, or start from a built-in system with base = \"reference\"");
    value.as_ref().ok_or_else(|| Fault::new(0..0, cause()))
}

fn number(value: &Spanned<i64>, key: &str, range: RangeInclusive<u32>) -> Result<u32, Fault> {
    let given = *value.get_ref();
    u32::try_from(given).ok().filter(|number| range.contains(number)).ok_or_else(|| {
        Fault::new(value.span(), format!("{key} must be {} to {}, not {given}", range.start(), range.end()))
    })
}

fn clock_khz(mhz: &Spanned<f64>) -> Result<u32, Fault> {
    let khz = (mhz.get_ref() * 1000.0).round() as u32;
    let [least, most] =
        [Board::CLOCKS_KHZ.start(), Board::CLOCKS_KHZ.end()].map(|&khz| f64::from(khz) / 1000.0);
    let cause = || format!("clock_mhz must be {least} to {most}, not {:?}", mhz.get_ref());
    Board::CLOCKS_KHZ.contains(&khz).then_some(khz).ok_or_else(|| Fault::new(mhz.span(), cause()))
}

fn name(text: &Spanned<String>) -> Result<Name, Fault> {
    let name = Name::new(text.get_ref());
    let is_kept = name.as_str() == text.get_ref() && !name.as_str().is_empty();
    let cause = || format!("name must be 1 to {} bytes of printable text", Name::MAX_BYTES);
    is_kept.then_some(name).ok_or_else(|| Fault::new(text.span(), cause()))
}

fn features(list: &Spanned<String>) -> Result<Features, Fault> {
    let features: Features = list.get_ref().parse().map_err(|cause| Fault::new(list.span(), cause))?;
    if features.m { Ok(features) } else { Err(Fault::new(list.span(), "features must have +m")) }
}
