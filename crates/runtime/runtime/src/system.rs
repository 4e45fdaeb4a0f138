//! The system that a launch runs on: the one that it was compiled for, unless the settings name another.

use coralnpu_image::{Codegen, Image};
use coralnpu_stats::Settings;
use coralnpu_target::{Board, DDR, Memory, MemoryMap, Region, Target};

use crate::error::Error;
use crate::external::uses_dma;

pub struct System {
    chosen: Option<Target>,
    latency: Option<u32>,
}

impl System {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let chosen = (!settings.system.is_empty()).then(|| coralnpu_system::load(&settings.system));
        Ok(Self { chosen: chosen.transpose()?, latency: settings.memory_latency })
    }

    /// The board for a launch, if it can run it.
    pub fn board(&self, image: &Image<&[u8]>) -> Result<Board, Error> {
        if let Some(chosen) = &self.chosen
            && let Some(part) = lacking(chosen, image)
        {
            return Err(Error::OtherSystem { compiled: image.board.name, chosen: chosen.board.name, part });
        }
        let board = self.chosen.map_or(image.board, |chosen| chosen.board);
        board.lay_out(image.footprint())?;
        Ok(self.latency.map_or(board, |latency| board.with_latency(latency)))
    }
}

fn lacking(system: &Target, image: &Image<&[u8]>) -> Option<String> {
    let MemoryMap { itcm, dtcm } = image.memory.into();
    let has = |codegen| image.kernels.iter().any(|kernel| kernel.codegen == codegen);
    if !system.memory.holds(image.memory.into()) {
        Some(format!(
            "{} KiB of ITCM and {} KiB of DTCM at {:#x}",
            itcm.size >> 10,
            dtcm.size >> 10,
            dtcm.base
        ))
    } else if !system.features.zvtbase && has(Codegen::Zvt) {
        Some("the matrix unit (Zvt)".into())
    } else if !system.features.zve32x && has(Codegen::Rvv) {
        Some("the vector unit".into())
    } else {
        (!system.board.has_dma_engine && image.kernels.iter().any(uses_dma)).then(|| "the DMA engine".into())
    }
}

/// The board with its memories where a simulator maps a launch: the `constants`, and all that follows them in DDR.
pub fn as_mapped(board: Board, constants: Region) -> Board {
    let rest = Region { base: constants.end(), size: DDR.end() - constants.end() };
    Board {
        weights: Memory { region: constants, ..board.weights },
        arena: Memory { region: rest, ..board.arena },
        overflow: None,
        ..board
    }
}
