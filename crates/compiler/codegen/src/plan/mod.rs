//! Chooses where each buffer lives and how each nest is scheduled.

mod blocking;
mod choose;
mod limits;
mod memory;
mod search;
mod tiling;

use coralnpu_image::{Base, table};
use coralnpu_isa::Inst;
use coralnpu_target::Target;

use crate::error::{Cause, Error};
use crate::kernel::{Home, Purpose, Site};
use crate::nest::Program;
use choose::{Options, Searched};

pub struct PlannedNest {
    pub instructions: Vec<Inst>,
    pub uses_matrix: bool,
    /// The DTCM that is in use while it runs.
    pub dtcm_bytes: u32,
}

pub struct Planned {
    /// One for each nest of the program.
    pub nests: Vec<PlannedNest>,
    pub constants: Vec<u8>,
    pub scratch_bytes: u32,
}

pub fn plan(program: &Program, bindings: usize, target: &Target) -> Result<Planned, Error> {
    let too_large = |step| Error { step, cause: Cause::TooLarge };
    let mut searched = Searched::default();
    let options = (program.nests.iter())
        .map(|nest| {
            Options::new(nest, program.buffers.len(), target, &mut searched).ok_or(too_large(nest.step))
        })
        .collect::<Result<Vec<_>, _>>()?;
    let reserved = table::reserved_bytes(bindings);
    let dtcm = limits::usable_dtcm(target);
    let memory = memory::plan(program, &options, dtcm.start + reserved..dtcm.end);

    let mut planned =
        Planned { nests: Vec::new(), constants: Vec::new(), scratch_bytes: memory.scratch_bytes };
    for (index, options) in options.iter().enumerate() {
        let constants =
            Home::External { slot: Base::Constants.slot(), offset: planned.constants.len() as u32 };
        let workspace = memory.workspaces[index].clone();
        let site = Site { target, homes: &memory.homes, constants, workspace, purpose: Purpose::Compare };
        let chosen = options.choose(&site).ok_or(too_large(program.nests[index].step))?;
        planned.constants.extend(chosen.constants);
        planned.nests.push(PlannedNest {
            instructions: chosen.instructions,
            uses_matrix: chosen.uses_matrix,
            dtcm_bytes: reserved + memory.resident_bytes[index] + chosen.workspace_bytes as u32,
        });
    }
    Ok(planned)
}
