//! Refuses code that needs what a back end lacks, since it would hang there or give wrong results in silence.

use coralnpu_image::{Kernel, Unit};
use coralnpu_stats::Simulator;
use coralnpu_stats::simulator::FEATURES_WITHOUT_ZVT;
use coralnpu_target::MemoryMap;

use crate::error::Error;
use crate::launch::{Launch, describe};

pub fn check(launch: &Launch<'_>, simulator: Simulator, is_library: bool) -> Result<(), Error> {
    let fits = |map: MemoryMap| map.holds(launch.memory);
    let (has_memory, tcms, tcm_flags) = match simulator {
        // Google's library drives only the highmem bitstream, which has nothing at the default DTCM's address.
        Simulator::Fpga => (fits(MemoryMap::HIGHMEM), "DTCM at 0x10000", "--coralnpu-system=highmem"),
        _ => (
            simulator != Simulator::Verilator || fits(MemoryMap::DEFAULT) || fits(MemoryMap::HIGHMEM),
            "larger TCMs",
            "--coralnpu-dtcm-size-kb=32 and no linker script",
        ),
    };
    let first = |needs: &dyn Fn(&Kernel) -> bool| launch.image.kernels.iter().find(|kernel| needs(kernel));
    let lacks = [
        (first(&|it| !is_library && Unit::Matrix.is_used_by(it)), Unit::Matrix.name(), FEATURES_WITHOUT_ZVT),
        (
            first(&|it| !simulator.has_dma() && Unit::Dma.is_used_by(it)),
            Unit::Dma.name(),
            "--coralnpu-dma=off",
        ),
        (first(&|_| !has_memory), tcms, tcm_flags),
    ];
    let lacks: Vec<_> =
        lacks.into_iter().filter_map(|(kernel, part, fix)| Some((kernel?, part, fix))).collect();
    let Some(&(kernel, ..)) = lacks.first() else { return Ok(()) };
    let (parts, flags): (Vec<_>, Vec<_>) = lacks.iter().map(|&(_, part, fix)| (part, fix)).unzip();
    Err(Error::Lacking {
        kernel: describe(kernel),
        simulator: simulator.name(),
        parts: parts.join(" and "),
        flags: flags.join(" "),
    })
}
