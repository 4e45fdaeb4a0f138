//! Chooses where each buffer lives and how each nest is scheduled.

mod ahead;
mod arena;
mod blocking;
mod choose;
mod facts;
mod lifetime;
mod limits;
mod matrix_seeds;
mod memory;
mod parts;
mod residency;
mod search;
mod stages;
mod tiling;
mod value;

use std::collections::BTreeSet;

use coralnpu_graph::{Layer, Model, Step};
use coralnpu_image::{Access, Binding};
use coralnpu_target::{Limits, ROW_BYTES, Target};

use self::choose::{Options, Searched};
pub use self::limits::usable_dtcm;
use self::memory::{Bindings, Memory};
use self::parts::{locate, parts};
use self::value::Part;
pub use self::value::{Plan, Stage, Tuned};
use crate::flow::{BufferId, Does, Flow, Item, Nesting, Place};
use crate::kernel::frame::{FRAME_INSTRUCTIONS, typical_code_bytes};
use crate::kernel::scalar;
use crate::lower::has_vectors;

/// What outlasts one attempt at a plan.
pub struct Planner<'a> {
    model: &'a Model,
    target: Target,
    searched: Searched,
    /// The steps that have no schedule within the kernels' share of ITCM, and may take all of it.
    oversized: BTreeSet<usize>,
}

impl<'a> Planner<'a> {
    pub fn new(model: &'a Model, target: &Target) -> Self {
        Self { model, target: *target, searched: Searched::default(), oversized: BTreeSet::new() }
    }

    /// On failure, gives the layers for which no schedule fits the core.
    pub fn plan(&mut self, flow: &Flow) -> Result<Plan, BTreeSet<usize>> {
        let plan = self.fitting(flow)?;
        if !self.target.fetches_by_dma {
            return Ok(plan);
        }
        // Room for what the engine fetches is taken from tiles and tensors, which now and then costs more than it saves.
        self.target.fetches_by_dma = false;
        let without = self.fitting(flow);
        self.target.fetches_by_dma = true;
        Ok(without.ok().filter(|it| it.cycles(&self.target) <= plan.cycles(&self.target)).unwrap_or(plan))
    }

    fn fitting(&mut self, flow: &Flow) -> Result<Plan, BTreeSet<usize>> {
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
        let nestings = flow.nestings();
        let targets: Vec<Target> =
            (flow.items.iter().zip(&nestings)).map(|(item, &it)| self.target_for(flow, item, it)).collect();
        let search = |(index, item): (usize, _)| {
            let nest = Item::nest(item).filter(|_| has_vectors(&targets[index]))?;
            let ids = (BufferId(flow.buffers.len() + index), flow.buffers.len() + flow.items.len());
            Options::new(nest, ids, nestings[index].runs, &targets[index], &mut self.searched)
        };
        let options: Vec<_> = flow.items.iter().enumerate().map(search).collect();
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
        let aheads = ahead::find(&options, &nestings, &self.target);
        let mut memory = memory::plan(flow, &options, (&nestings, &aheads), bindings, &self.target);
        let general: BTreeSet<_> = flow.items.iter().filter_map(Item::general_step).collect();
        let room = (self.target.kernel_bytes() as usize / 4).saturating_sub(FRAME_INSTRUCTIONS);
        // For each item: the code of a nest, or for a repeat that which brings constants into DTCM before it.
        let mut code: Vec<Vec<(Option<&Layer>, Part)>> = flow.items.iter().map(|_| Vec::new()).collect();
        for (index, nest) in
            flow.items.iter().enumerate().filter_map(|(index, item)| Some((index, item.nest()?)))
        {
            let layer =
                model.steps.get(nest.step).and_then(Step::layer).filter(|_| !general.contains(&nest.step));
            let (nesting, options) = (nestings[index], options[index].as_ref());
            let earlier = aheads[index].and_then(|it| Some((&mut code[it.during].last_mut()?.1, it.bytes)));
            let Some((own, before)) =
                parts(flow, &mut memory, (index, nest), nesting, earlier, options, &targets[index])
            else {
                failed.insert(nest.step);
                continue;
            };
            code[nesting.inner.map_or(index, |(start, _)| start)].extend(before.map(|part| (layer, part)));
            code[index].push((layer, own));
        }
        let (mut all, mut parts) = (Vec::new(), Vec::new());
        for (item, code) in flow.items.iter().zip(code) {
            parts.extend(code);
            let stage = match item {
                Item::Nest(_) => continue,
                Item::General { step, operands } => {
                    let that = |does| {
                        let buffers = operands.iter().filter(|it| it.1 == does);
                        buffers.map(|it| locate(flow, &memory, it.0, &self.target)).collect()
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
        let arena = facts::blocks(model, flow, &memory.held);
        let plan = Plan {
            stages: all,
            bindings,
            arena,
            arena_bytes: memory.arena_bytes,
            constants: memory.constants,
        };
        if failed.is_empty() { Ok(plan) } else { Err(failed) }
    }

    fn target_for(&self, flow: &Flow, item: &Item, nesting: Nesting) -> Target {
        // The DMA engine moves whole rows.
        let starts_a_row = |buffer: BufferId| {
            let (_, offset) = flow.locate(buffer);
            offset.strides.iter().chain([&offset.start]).all(|it| it % i64::from(ROW_BYTES) == 0)
        };
        let Target { memory, fetches_by_dma, limits, .. } = self.target;
        let is_oversized = item.nest().is_some_and(|nest| self.oversized.contains(&nest.step));
        // The kernels of a repeat are loaded once if they fit together, so each keeps to its share if that is enough.
        let share = |(start, end): (usize, usize)| {
            let (copies, others): (Vec<_>, Vec<_>) =
                flow.items[start..end].iter().filter_map(Item::nest).partition(|nest| scalar::is_copy(nest));
            let room =
                (self.target.kernel_bytes() as usize).checked_sub(copies.len() * typical_code_bytes(None))?;
            let all: usize = others.into_iter().map(|nest| typical_code_bytes(Some(nest))).sum();
            let own = typical_code_bytes(Some(item.nest().filter(|nest| !scalar::is_copy(nest))?));
            (all <= room).then(|| (own * room / all) as u32)
        };
        let kernel_bytes = if is_oversized { Some(memory.itcm.size) } else { nesting.outer.and_then(share) };
        Target {
            fetches_by_dma: fetches_by_dma && item.buffers().into_iter().all(starts_a_row),
            limits: Limits { kernel_bytes: kernel_bytes.or(limits.kernel_bytes), ..limits },
            ..self.target
        }
    }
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
