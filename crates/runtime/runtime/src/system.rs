//! The system that a launch runs on: the one that it was compiled for, unless the settings name another.

use coralnpu_image::{Image, Unit};
use coralnpu_stats::Settings;
use coralnpu_target::{Board, DDR, Memory, MemoryMap, Region, Target};

use crate::error::Error;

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
    if !system.memory.holds(image.memory.into()) {
        Some(format!(
            "{} KiB of ITCM and {} KiB of DTCM at {:#x}",
            itcm.size >> 10,
            dtcm.size >> 10,
            dtcm.base
        ))
    } else {
        let is_lacking =
            |unit: &Unit| !unit.is_in(system) && image.kernels.iter().any(|it| unit.is_used_by(it));
        Unit::ALL.into_iter().find(is_lacking).map(|unit| unit.name().into())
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
