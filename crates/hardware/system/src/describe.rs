//! Writes a system as the text of a file.

use coralnpu_target::{Memory, Target};

/// [`parse`](crate::parse) gives the same target for it, but for the name, which is the file's.
pub fn describe(target: &Target) -> String {
    let Target { memory, features, board, fetches_by_dma, limits } = target;
    let weights = if board.weights == board.arena { "arena" } else { "weights" };
    let mut lines = vec![
        format!("clock_mhz = {:?}", f64::from(board.clock_khz) / 1000.0),
        format!("features = \"{features}\""),
        format!("itcm_kib = {}\ndtcm_kib = {}", memory.itcm.size >> 10, memory.dtcm.size >> 10),
        format!("requests_in_flight = {}", board.requests_in_flight),
        format!("dma_engine = {}\nfetch_by_dma = {fetches_by_dma}", board.has_dma_engine),
        format!("weights = \"{weights}\"\narena = \"arena\""),
    ];
    lines.extend(limits.kernel_bytes.map(|bytes| format!("kernel_bytes = {bytes}")));
    lines.extend(board.overflow.map(|_| "overflow = \"overflow\"".into()));
    let memories = [
        ("arena", Some(board.arena)),
        ("weights", Some(board.weights).filter(|it| *it != board.arena)),
        ("overflow", board.overflow.map(|region| Memory { region, ..board.arena })),
    ];
    lines.extend(memories.into_iter().filter_map(|(name, memory)| {
        let Memory { region, latency } = memory?;
        let (address, size) = (region.base, region.size.div_ceil(1024));
        Some(format!("\n[memory.{name}]\naddress = {address:#x}\nsize_kib = {size}\nlatency = {latency}"))
    }));
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::{BUILT_IN, parse};

    #[test]
    fn a_system_is_read_back() {
        let own = "base = 'rvv'\nclock_mhz = 62.5\nkernel_bytes = 4000\ndma_engine = false\nweights = 'ddr'";
        for text in BUILT_IN.iter().map(|it| it.text).chain([own]) {
            let target = parse(text, Path::new("board")).unwrap();
            assert_eq!(parse(&super::describe(&target), Path::new("board")), Ok(target), "{text}");
        }
    }
}
