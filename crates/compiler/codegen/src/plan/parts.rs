//! Gives each nest its code, once every buffer has its place.

use coralnpu_graph::facts::Demand;
use coralnpu_image::Base;
use coralnpu_target::Target;

use super::choose::Options;
use super::facts::demand;
use super::memory::{Memory, append_rows};
use super::value::{Address, Located, Part};
use crate::asm::Code;
use crate::flow::{BufferId, Flow, Nesting};
use crate::kernel::frame::{FRAME_INSTRUCTIONS, Units};
use crate::kernel::{Home, Purpose, Surroundings, constants, scalar, turns};
use crate::nest::Nest;

/// The code of the nest at an index, and any that brings its constants into DTCM before it or its repeat. Adds the
/// constants to `memory`. The DMA engine fetches up to so many of them during an `earlier` part.
pub fn parts(
    flow: &Flow,
    memory: &mut Memory,
    (index, nest): (usize, &Nest),
    nesting: Nesting,
    earlier: Option<(&mut Part, usize)>,
    options: Option<&Options>,
    target: &Target,
) -> Option<(Part, Option<Part>)> {
    let stored = Home::External { slot: Base::Constants.slot(), offset: memory.constants.len() as u32 };
    let held = options.map(|it| memory.homes[it.constants]).filter(|home| !home.is_external());
    let site = Surroundings {
        target,
        homes: &memory.homes,
        moves: &memory.moves,
        turns_slot: memory.turns_slot,
        constants: held.unwrap_or(stored),
        workspace: memory.workspaces[index].clone(),
        runs: nesting.runs,
        purpose: Purpose::Compare,
    };
    let mut reads = Vec::new();
    for read in nest.buffers_read().into_iter().map(|buffer| locate(flow, memory, buffer, target)) {
        reads.extend((!reads.contains(&read)).then_some(read));
    }
    let writes = locate(flow, memory, nest.output.buffer, target);
    let moves =
        |depth: usize| reads.iter().chain([&writes]).any(|it| it.moves.get(depth).is_some_and(|it| *it != 0));
    let needs_turn = |&depth: &usize| {
        moves(depth) || depth == 0 && nest.slices() > 1 || depth + 1 == nesting.depth && nest.turns.is_some()
    };
    let mut part = Part {
        instructions: Vec::new(),
        units: Units::default(),
        cycles: None,
        demand: Demand::default(),
        constant_bytes: 0,
        dtcm_bytes: memory.held_bytes[index],
        turns: nest.turns.clone(),
        pointers: (0..nesting.depth)
            .filter(needs_turn)
            .map(|it| turns::pointer(memory.turns_slot, it))
            .collect(),
        reads,
        writes,
    };
    let (constants, mut before);
    before = None;
    match options.and_then(|options| options.choose(&site)) {
        Some(chosen) => {
            part.units = Units {
                vectors: true,
                floats: nest.uses_floats(),
                matrix: chosen.uses_matrix,
                dma: chosen.uses_dma,
            };
            part.dtcm_bytes += chosen.workspace_bytes as u32;
            (part.instructions, part.cycles, constants) =
                (chosen.instructions, Some(chosen.cycles), chosen.constants);
            if let Some(Home::Dtcm { address }) = held.filter(|_| !constants.is_empty()) {
                let bytes = constants.len() / nest.slices();
                let mut fetched = 0;
                if let Some((earlier, most)) = earlier.filter(|(it, _)| !it.units.dma) {
                    let room = address + options?.constant_bytes as u32;
                    let code = constants::fetch(&site, stored, address, most.min(bytes), room)?;
                    fetched = surround(earlier, code, target).map_or(0, |_| most.min(bytes));
                }
                let stride = if nest.slices() > 1 { bytes } else { 0 };
                let code = (fetched < bytes).then(|| constants::copy(&site, stored, fetched..bytes, stride));
                before = code.map(|it| it.expect("a copy fits the registers")).map(|code| Part {
                    instructions: code.instructions(),
                    units: Units { vectors: true, ..Units::default() },
                    cycles: Some(code.cycles(target)),
                    demand: Demand::default(),
                    constant_bytes: 0,
                    dtcm_bytes: memory.held_bytes[index],
                    turns: None,
                    pointers: (nest.slices() > 1)
                        .then(|| turns::pointer(memory.turns_slot, 0))
                        .into_iter()
                        .collect(),
                    reads: Vec::new(),
                    writes: Located {
                        bytes,
                        at: Address::Dtcm(address - target.memory.dtcm.base),
                        moves: Vec::new(),
                    },
                });
            }
        }
        None if scalar::is_copy(nest) => {
            (part.instructions, constants) =
                scalar::emit(nest, &Surroundings { constants: stored, ..site.clone() })
        }
        None => return None,
    }
    if let Some(turns) = &nest.turns {
        part.instructions = turns::guarded(part.instructions, &site, nesting.depth - 1, turns);
    }
    (part.demand, part.constant_bytes) = (demand(nest, part.units.matrix), constants.len());
    append_rows(&mut memory.constants, &constants);
    part.instructions.iter().all(|inst| inst.encode().is_ok()).then_some((part, before))
}

/// Puts the code that starts the DMA engine before a part's own, and that which waits after, if ITCM has room.
fn surround(part: &mut Part, code: [Code; 2], target: &Target) -> Option<()> {
    let [start, wait] = code.each_ref().map(Code::instructions);
    let all = [&start[..], &part.instructions, &wait].concat();
    (4 * (all.len() + FRAME_INSTRUCTIONS) <= target.kernel_bytes() as usize).then(|| {
        part.cycles = part.cycles.map(|own| own + code.iter().map(|it| it.cycles(target)).sum::<u64>());
        (part.instructions, part.units.dma) = (all, true);
    })
}

pub fn locate(flow: &Flow, memory: &Memory, buffer: BufferId, target: &Target) -> Located {
    let at = match memory.homes[buffer] {
        Home::Dtcm { address } => Address::Dtcm(address - target.memory.dtcm.base),
        Home::External { .. } => {
            Address::External(memory.pointers[buffer].base, memory.pointers[buffer].offset)
        }
    };
    Located { bytes: flow.buffers[buffer].bytes, at, moves: memory.moves[buffer].clone() }
}
