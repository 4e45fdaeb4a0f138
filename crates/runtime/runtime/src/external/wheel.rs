//! The Spike of the PyPI package, for when Google's library of it is absent.

use coralnpu_oracle::Oracle;
use coralnpu_stats::Simulator;
use coralnpu_target::Region;

use super::{Core, library};
use crate::error::Error;

pub struct Wheel {
    spike: Oracle,
    instructions: u64,
}

impl Wheel {
    pub fn start() -> Result<Self, Error> {
        let missing = library::not_found(Simulator::Spike);
        let spike = Oracle::spike()
            .map_err(|cause| Error::unavailable(Simulator::Spike, format!("{missing}; and {cause}")))?;
        Ok(Self { spike, instructions: 0 })
    }
}

impl Core for Wheel {
    fn reserve(&mut self, regions: &[Region]) -> Result<(), Error> {
        regions.iter().try_for_each(|region| self.spike.map(*region)).map_err(lost)
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        self.spike.store(address, bytes).map_err(lost)
    }

    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.spike.load(address, bytes).map_err(lost)
    }

    fn run(&mut self, entry: u32, instruction_limit: u64) -> Result<Option<String>, Error> {
        let outcome = self.spike.resume(entry, instruction_limit).map_err(lost)?;
        let instructions = outcome.figure("instructions").unwrap_or_default();
        self.instructions += instructions;
        Ok(match outcome.figure("pc") {
            _ if outcome.halted() => None,
            Some(pc) if outcome.0.starts_with("fault") => Some(format!("pc {pc:#x}: a trap")),
            _ => Some(format!("the core did not stop within {instructions} instructions")),
        })
    }

    fn cycles(&mut self) -> Option<u64> {
        Some(self.instructions)
    }
}

fn lost(cause: std::io::Error) -> Error {
    Error::Refused(format!("Spike's process has gone: {cause}"))
}
