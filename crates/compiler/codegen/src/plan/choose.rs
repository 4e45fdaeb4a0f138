//! Chooses a nest's schedule, by emitting candidates and timing them on the cycle model.

use std::cell::RefCell;

use coralnpu_graph::Element;
use coralnpu_isa::Inst;
use coralnpu_target::{Place, ROW_BYTES, Target};
use rustc_hash::FxHashMap as HashMap;

use super::blocking::{Space, relaxations};
use super::limits::{cap_unrolling, within_bounds};
use super::search::Climber;
use super::tiling::{BlockCost, Tiler, ideal};
use crate::coding::Coding;
use crate::kernel::frame::FRAME_INSTRUCTIONS;
use crate::kernel::operand::Source;
use crate::kernel::schedule::{Blocking, Tiling};
use crate::kernel::turns::GUARD_INSTRUCTIONS;
use crate::kernel::{Blocked, Home, Layout, Purpose, Surroundings, emit};
use crate::loops::volume;
use crate::nest::{BufferId, Nest, Outline};

/// How many of the seeds are improved on the vector unit.
const SEEDS_CLIMBED: usize = 3;

/// More products in a cycle than the vector unit ever does.
const OUT_OF_REACH: u64 = 14;

/// A seed that takes this many times the best one's cycles is given up.
const HOPELESS: u64 = 2;

/// How many candidates are timed with their tiling.
const FINALISTS: usize = 3;

/// The blockings found so far, for a kernel of so many bytes and about so many runs. Models repeat their layers, and the search need not be repeated.
pub type Searched = HashMap<(Outline, u32, u32), Vec<Blocking>>;

/// The blockings of a nest that are worth tiling.
pub struct Options<'a> {
    pub nest: &'a Nest,
    /// What stands for its constants among the buffers, and the DTCM that is enough to hold them.
    pub constants: BufferId,
    pub constant_bytes: usize,
    target: &'a Target,
    space: Space<'a>,
    coding: Option<Coding>,
    candidates: Vec<(Blocked<'a>, BlockCost)>,
    /// Each candidate's best tiling, cheapest first.
    ranked: RefCell<HashMap<Residency, Vec<Ranked>>>,
}

/// Where each buffer of a nest is, and the bytes of its workspace.
type Residency = (Vec<Place>, usize);

#[derive(Clone, Copy)]
pub struct Ranked {
    pub cycles: u64,
    pub workspace_bytes: usize,
    pub constant_bytes: usize,
    blocking: Blocking,
    tiling: Tiling,
}

pub struct Chosen {
    pub instructions: Vec<Inst>,
    pub constants: Vec<u8>,
    pub uses_matrix: bool,
    pub uses_dma: bool,
    pub cycles: u64,
    pub workspace_bytes: usize,
}

/// The first relaxation of `blocking` that fits the registers and ITCM, with its code and its cost.
fn realise<'a>(
    &Space { nest, ref narrow, .. }: &Space<'a>,
    blocking: Blocking,
    tiling: impl Fn(&Blocked) -> Tiling,
    site: &Surroundings,
) -> Option<(Blocked<'a>, Vec<Inst>, BlockCost)> {
    let (plan, code) = relaxations(within_bounds(nest, cap_unrolling(nest, blocking, site.target)))
        .find_map(|blocking| {
            let plan = Blocked::new(nest, blocking)?;
            let code = emit(&Layout::new(&plan, tiling(&plan)), narrow.as_ref(), site)?;
            Some((plan, code))
        })?;
    let instructions = code.instructions();
    let guard = if nest.turns.is_some() { GUARD_INSTRUCTIONS } else { 0 };
    let fits = 4 * (instructions.len() + FRAME_INSTRUCTIONS + guard) <= site.target.kernel_bytes() as usize;
    let code_cycles =
        site.target.external_cycles(4 * instructions.len() as u64) / u64::from(ROW_BYTES) / site.runs;
    fits.then(|| (plan, instructions, BlockCost { cycles: code.cycles(site.target), code_cycles }))
}

/// The best few blockings of a nest whose operands are all in DTCM.
fn search(nest: &Nest, space: &Space, site: &Surroundings) -> Vec<Blocking> {
    let total = |cost: BlockCost| cost.cycles + cost.code_cycles;
    let mut climber = Climber::new(|blocking| Some(total(realise(space, blocking, ideal, site)?.2)));

    let plainer = |seed| std::iter::once(seed).chain(space.other_rows(seed));
    let mut on_matrix: Vec<_> = (space.matrix_seeds().into_iter())
        .filter_map(|seed| {
            let best =
                |seed| plainer(seed).filter_map(|it| climber.cost(it)).min_by_key(|(cycles, _)| *cycles);
            std::iter::successors(Some(seed), |&it| space.shorter(it)).find_map(best)
        })
        .collect();
    on_matrix.sort_by_key(|(cycles, _)| *cycles);
    let mut blockings: Vec<Blocking> = on_matrix.iter().map(|(_, blocking)| *blocking).collect();
    let products = volume(nest.extents()) as u64;
    if on_matrix.first().is_some_and(|(cycles, _)| cycles.saturating_mul(OUT_OF_REACH) < products) {
        // Should no tiling suit the matrix unit, the plainest code still runs.
        blockings
            .extend(space.seeds().into_iter().rev().find_map(|it| climber.cost(*it.last()?)).map(|it| it.1));
        return blockings;
    }

    let seeds = space.seeds().into_iter();
    let mut seeds: Vec<_> =
        seeds.filter_map(|it| it.into_iter().find_map(|seed| climber.cost(seed))).collect();
    seeds.sort_by_key(|(cycles, _)| *cycles);
    let Some(&(least, first)) = seeds.first() else { return blockings };
    seeds.retain(|(cycles, _)| *cycles < HOPELESS * least);
    // Another lane count needs other tiles, so one gets a turn even if it is slower in DTCM.
    let other_lanes = seeds.iter().position(|(_, seed)| seed.width() != first.width());
    let start = blockings.len();
    for index in (0..seeds.len().min(SEEDS_CLIMBED)).chain(other_lanes) {
        let (_, best) = climber.climb(
            seeds[index],
            &[
                &|it| space.other_loading(it),
                &|it| space.other_rows(it),
                &|it| space.other_tails(it),
                &|it| space.other_unrolling(it),
            ],
        );
        blockings.extend((!blockings.contains(&best)).then_some(best));
    }
    blockings.extend(space.thinned(blockings[start]));
    blockings
}

impl<'a> Options<'a> {
    /// Its `constants` are one of so many `buffers`. `None` if no blocking fits the core.
    pub fn new(
        nest: &'a Nest,
        (constants, buffers): (BufferId, usize),
        runs: u64,
        target: &'a Target,
        searched: &mut Searched,
    ) -> Option<Self> {
        let space = Space::new(nest, target);
        let in_dtcm = Home::Dtcm { address: target.memory.dtcm.base };
        let homes = vec![in_dtcm; buffers];
        let workspace = target.memory.dtcm.base..u32::MAX / 2;
        let purpose = Purpose::TimeBlocks;
        let site = Surroundings {
            target,
            homes: &homes,
            moves: &[],
            turns_slot: 0,
            constants: in_dtcm,
            workspace,
            runs,
            purpose,
        };
        let blockings = searched
            .entry((nest.outline(), target.kernel_bytes(), runs.ilog2()))
            .or_insert_with(|| search(nest, &space, &site));
        let candidates: Vec<_> = (blockings.iter())
            .filter_map(|&blocking| {
                realise(&space, blocking, ideal, &site).map(|(plan, _, cost)| (plan, cost))
            })
            .collect();
        let sizes = candidates.iter().map(|(plan, _)| Layout::new(plan, Tiling::whole(nest)).constant_bytes);
        let least = sizes.clone().min()?;
        let constant_bytes = sizes.filter(|&bytes| bytes <= least * 2).take(2).max()?;
        let factors =
            candidates.iter().find_map(|(plan, _)| plan.factors).filter(|it| it.element == Element::F32);
        let coding = factors.and_then(|it| Coding::of(nest, it.right.load));
        Some(Self {
            nest,
            constants,
            constant_bytes,
            target,
            space,
            coding,
            candidates,
            ranked: RefCell::default(),
        })
    }

    /// Those that it takes with every operand in DTCM.
    pub fn least_cycles(&self) -> u64 {
        self.candidates.iter().map(|(_, cost)| cost.cycles).min().unwrap_or(0)
    }

    /// The best tiling of each candidate, cheapest first.
    pub fn ranked(&self, homes: &[Home], workspace_bytes: usize) -> Vec<Ranked> {
        let workspace_bytes = workspace_bytes / self.target.limits.buffers_per_operand as usize;
        let buffers = self.nest.buffers_read().into_iter().chain([self.nest.output.buffer, self.constants]);
        let key = (buffers.map(|buffer| homes[buffer].place()).collect(), workspace_bytes);
        let rank = |(plan, cost): &(Blocked, BlockCost)| {
            let place = |source: &Source| match source {
                Source::Tensor(tensor) => homes[tensor.buffer].place(),
                Source::Packed(_) => homes[self.constants].place(),
            };
            let places = &plan.operands.iter().map(|it| place(&it.source)).collect::<Vec<_>>();
            let coding =
                self.coding.filter(|_| plan.factors.is_some() && homes[self.constants].is_external());
            let (cycles, tiling) =
                Tiler { plan, cost: *cost, target: self.target, places, workspace_bytes, coding }.best()?;
            let Layout { workspace_bytes, constant_bytes, .. } = Layout::new(plan, tiling);
            let fits = constant_bytes <= self.constant_bytes || homes[self.constants].is_external();
            fits.then_some(Ranked {
                cycles,
                workspace_bytes,
                constant_bytes,
                blocking: plan.blocking,
                tiling,
            })
        };
        let mut cache = self.ranked.borrow_mut();
        let ranked = cache.entry(key).or_insert_with(|| {
            let mut ranked: Vec<Ranked> = self.candidates.iter().filter_map(rank).collect();
            ranked.sort_by_key(|it| it.cycles);
            ranked
        });
        ranked.clone()
    }

    pub fn choose(&self, site: &Surroundings) -> Option<Chosen> {
        let nest = self.nest;
        let mut climber = Climber::new(|(blocking, tiling): (Blocking, Tiling)| {
            let holds_a_block = tiling.tile.iter().zip(blocking.block).all(|(tile, block)| block <= *tile);
            let (plan, _, cost) =
                realise(&self.space, Some(blocking).filter(|_| holds_a_block)?, |_| tiling, site)?;
            let fits = site.constants.is_external()
                || Layout::new(&plan, tiling).constant_bytes <= self.constant_bytes;
            fits.then_some(cost.cycles + cost.code_cycles)
        });
        let ranked = self.ranked(site.homes, site.workspace.len());
        // Tile loops and copies take registers and ITCM too, which a much unrolled block may not have left.
        let mut fitting = |blocking: Blocking, tiling: Tiling| {
            [blocking, self.space.compact(blocking)].into_iter().find_map(|it| climber.cost((it, tiling)))
        };
        let finalists = ranked.iter().filter_map(|it| fitting(it.blocking, it.tiling)).take(FINALISTS);
        let best = finalists.min_by_key(|(cycles, _)| *cycles).or_else(|| {
            let mut on_vectors =
                self.candidates.iter().map(|(plan, _)| plan.blocking).filter(|it| !it.is_matrix());
            on_vectors.find_map(|it| fitting(it, Tiling::whole(nest)))
        })?;

        // Memory that is slower than DTCM may favour other loads.
        let with =
            |tiling: Tiling, blockings: Vec<Blocking>| blockings.into_iter().map(|it| (it, tiling)).collect();
        let other_loading = |(it, tiling)| with(tiling, self.space.other_loading(it));
        let other_unrolling = |(it, tiling)| with(tiling, self.space.other_unrolling(it));
        let other_grouping = |(it, tiling)| with(tiling, self.space.other_grouping(it));
        let (_, (blocking, tiling)) =
            climber.climb(best, &[&other_loading, &other_unrolling, &other_grouping]);
        // Polishing may add a few `vsetvli`, for which ITCM may have no room.
        let polished = realise(
            &self.space,
            blocking,
            |_| tiling,
            &Surroundings { purpose: Purpose::Run, ..site.clone() },
        );
        let (plan, instructions, cost) =
            polished.or_else(|| realise(&self.space, blocking, |_| tiling, site))?;
        let layout = Layout::new(&plan, tiling);
        let (constants, workspace_bytes) = (layout.constants(), layout.workspace_bytes);
        Some(Chosen {
            instructions,
            constants,
            cycles: cost.cycles,
            uses_dma: tiling.prefetched != 0,
            uses_matrix: blocking.is_matrix(),
            workspace_bytes,
        })
    }
}
