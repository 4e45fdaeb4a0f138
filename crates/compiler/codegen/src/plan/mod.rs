//! Chooses where each buffer lives and how each nest is scheduled.

mod arena;
mod blocking;
mod choose;
mod lifetime;
mod limits;
mod matrix_seeds;
mod memory;
mod residency;
mod search;
mod stages;
mod tiling;
mod value;

use std::collections::BTreeSet;

use coralnpu_graph::{Model, Step};
use coralnpu_image::{Access, Base, Binding};
use coralnpu_target::{Limits, ROW_BYTES, Target};

use self::choose::{Options, Searched};
use self::memory::{Bindings, Memory, append_rows};
pub use self::value::{Address, Plan, Stage, Tuned};
use self::value::{Located, Part};
use crate::flow::{BufferId, Does, Flow, Item, Place};
use crate::kernel::frame::{FRAME_INSTRUCTIONS, Units};
use crate::kernel::{Home, Purpose, Site, scalar};
use crate::lower::has_vectors;
use crate::nest::Nest;

/// What outlasts one attempt at a plan.
pub struct Planner<'a> {
    model: &'a Model,
    target: &'a Target,
    searched: Searched,
    /// The steps that have no schedule within the kernels' share of ITCM, and may take all of it.
    oversized: BTreeSet<usize>,
}

impl<'a> Planner<'a> {
    pub fn new(model: &'a Model, target: &'a Target) -> Self {
        Self { model, target, searched: Searched::default(), oversized: BTreeSet::new() }
    }

    /// On failure, gives the layers for which no schedule fits the core.
    pub fn plan(&mut self, flow: &Flow) -> Result<Plan, BTreeSet<usize>> {
        loop {
            let failed = match self.attempt(flow) {
                Ok(plan) => return Ok(plan),
                Err(steps) => steps,
            };
            if failed.is_subset(&self.oversized) {
                return Err(failed);
            }
            self.oversized.extend(failed);
        }
    }

    fn attempt(&mut self, flow: &Flow) -> Result<Plan, BTreeSet<usize>> {
        let model = self.model;
        let targets: Vec<Target> = flow.items.iter().map(|item| self.target_for(flow, item)).collect();
        let mut search = |(item, target)| {
            let nest = Item::nest(item).filter(|_| has_vectors(target))?;
            Options::new(nest, flow.buffers.len(), target, &mut self.searched)
        };
        let options: Vec<_> = flow.items.iter().zip(&targets).map(&mut search).collect();
        let without = flow.items.iter().zip(&options).filter(|(_, options)| options.is_none());
        let nests = without.filter_map(|(item, _)| item.nest());
        let mut failed: BTreeSet<_> =
            nests.filter(|nest| !scalar::is_copy(nest)).map(|nest| nest.step).collect();
        if !failed.is_empty() {
            return Err(failed);
        }

        let bindings = Bindings {
            inputs: model.inputs.len(),
            states: model.states.len().min(1),
            outputs: model.outputs.len(),
            have_rooms: !model.is_stretch,
        };
        let mut memory = memory::plan(flow, &options, bindings, self.target);
        let general: BTreeSet<_> = flow.items.iter().filter_map(Item::general_step).collect();
        let room = (self.target.kernel_bytes() as usize / 4).saturating_sub(FRAME_INSTRUCTIONS);
        let (mut all, mut parts) = (Vec::new(), Vec::new());
        for (index, item) in flow.items.iter().enumerate() {
            let stage = match item {
                Item::Nest(nest) => {
                    let layer = model
                        .steps
                        .get(nest.step)
                        .and_then(Step::layer)
                        .filter(|_| !general.contains(&nest.step));
                    match part(flow, &mut memory, (index, nest), options[index].as_ref(), &targets[index]) {
                        Some(part) => parts.push((layer, part)),
                        None => failed.extend([nest.step]),
                    }
                    continue;
                }
                Item::General { step, operands } => {
                    let that = |does| {
                        let buffers = operands.iter().filter(|it| it.1 == does);
                        buffers.map(|it| locate(flow, &memory, it.0, self.target)).collect()
                    };
                    Stage::General {
                        layer: model.steps[*step].layer().expect("only a layer is general").clone(),
                        reads: that(Does::Read),
                        writes: that(Does::Write),
                        operands: operands.iter().map(|it| memory.pointers[it.0].clone()).collect(),
                    }
                }
                Item::Repeat { count, .. } => Stage::Repeat(*count),
                Item::End => Stage::End,
            };
            all.extend(stages::kernels(std::mem::take(&mut parts), room).chain([stage]));
        }
        all.extend(stages::kernels(parts, room));
        let bindings = describe_bindings(model, flow, bindings, &memory);
        let plan =
            Plan { stages: all, bindings, arena_bytes: memory.arena_bytes, constants: memory.constants };
        if failed.is_empty() { Ok(plan) } else { Err(failed) }
    }

    fn target_for(&self, flow: &Flow, item: &Item) -> Target {
        // The DMA engine moves whole rows.
        let starts_a_row = |buffer: BufferId| {
            let (_, offset) = flow.locate(buffer);
            offset.strides.iter().chain([&offset.start]).all(|it| it % i64::from(ROW_BYTES) == 0)
        };
        let Target { memory, fetches_by_dma, limits, .. } = *self.target;
        let is_oversized = item.nest().is_some_and(|nest| self.oversized.contains(&nest.step));
        Target {
            fetches_by_dma: fetches_by_dma && item.buffers().into_iter().all(starts_a_row),
            limits: if is_oversized {
                Limits { kernel_bytes: Some(memory.itcm.size), ..limits }
            } else {
                limits
            },
            ..*self.target
        }
    }
}

/// Chooses the code of the nest at an index, and adds its constants to `memory`.
fn part(
    flow: &Flow,
    memory: &mut Memory,
    (index, nest): (usize, &Nest),
    options: Option<&Options>,
    target: &Target,
) -> Option<Part> {
    let site = Site {
        target,
        homes: &memory.homes,
        constants: Home::External { slot: Base::Constants.slot(), offset: memory.constants.len() as u32 },
        workspace: memory.workspaces[index].clone(),
        purpose: Purpose::Compare,
    };
    let mut reads = Vec::new();
    for read in nest.buffers_read().into_iter().map(|buffer| locate(flow, memory, buffer, target)) {
        reads.extend((!reads.contains(&read)).then_some(read));
    }
    let mut part = Part {
        instructions: Vec::new(),
        units: Units::default(),
        cycles: None,
        dtcm_bytes: memory.held_bytes[index],
        reads,
        writes: locate(flow, memory, nest.output.buffer, target),
    };
    let constants;
    match options.and_then(|options| options.choose(&site)) {
        Some(chosen) => {
            part.units = Units { vectors: true, floats: nest.uses_floats(), matrix: chosen.uses_matrix };
            part.dtcm_bytes += chosen.workspace_bytes as u32;
            (part.instructions, part.cycles, constants) =
                (chosen.instructions, Some(chosen.cycles), chosen.constants);
        }
        None if scalar::is_copy(nest) => (part.instructions, constants) = scalar::emit(nest, &site),
        None => return None,
    }
    append_rows(&mut memory.constants, &constants);
    Some(part).filter(|part| part.instructions.iter().all(|inst| inst.encode().is_ok()))
}

fn locate(flow: &Flow, memory: &Memory, buffer: BufferId, target: &Target) -> Located {
    let at = match memory.homes[buffer] {
        Home::Dtcm { address } => Address::Dtcm(address - target.memory.dtcm.base),
        Home::External { .. } => Address::External(memory.pointers[buffer].clone()),
    };
    Located { bytes: flow.buffers[buffer].bytes, at }
}

fn describe_bindings(model: &Model, flow: &Flow, bindings: Bindings, memory: &Memory) -> Vec<Binding> {
    let is_updated = |input| model.updates.iter().any(|update| update.current == input);
    let inputs = model.inputs.iter().map(|&it| if is_updated(it) { Access::ReadWrite } else { Access::Read });
    let mut all: Vec<_> = inputs
        .chain(vec![Access::ReadWrite; bindings.states])
        .chain(vec![Access::Write; bindings.outputs])
        .zip(&memory.rooms)
        .map(|(access, &arena_offset)| Binding { bytes: 0, access, arena_offset })
        .collect();
    for buffer in &flow.buffers {
        if let Place::Binding(binding) = buffer.place {
            all[binding].bytes = buffer.bytes as u32;
        }
    }
    all
}
