//! Finds the tile size, loop order and staged operands that move the least data.
//!
//! There are thousands of tilings, so they are ranked by a formula; the cycle model judges the winners.

use coralnpu_target::{Place, ROW_BYTES, Target};

use crate::asm::Hoist;
use crate::coding::Coding;
use crate::kernel::copy::{RowCycles, expected_rows, row_cycles};
use crate::kernel::matrix::GROUP_BYTES;
use crate::kernel::schedule::{Tiling, pieces};
use crate::kernel::{Arrangement, Blocked, prefetch};
use crate::loops::{Extents, MAX_LOOPS, Strides, per_loop, volume};

/// Cycles to start a tile, each of its columns of blocks, and each copy.
const TILE_CYCLES: f64 = 15.0;
const COLUMN_CYCLES: f64 = 25.0;
const COPY_CYCLES: f64 = 8.0;

/// Cycles to start the DMA engine and to see that it is done.
const DMA_CYCLES: f64 = 100.0;

/// The code of a copy, in rows.
const COPY_CODE_ROWS: u64 = 3;

/// The most tilings that are ranked for one blocking.
const MAX_TILINGS: usize = 1500;

/// What the blocks of a nest cost with every operand in DTCM.
#[derive(Clone, Copy)]
pub struct BlockCost {
    pub cycles: u64,
    /// The cycles that loading its code takes.
    pub code_cycles: u64,
}

/// The cycles that the blocks spend on one operand, used in place or staged, and those of each copy that stages it.
struct OperandCost {
    in_place: f64,
    staged: f64,
    copy: f64,
}

/// One tile, in which the operands that gain by it are transposed: what [`BlockCost`] is measured on.
pub fn ideal(plan: &Blocked) -> Tiling {
    let whole = Tiling::whole(plan.nest);
    let blocks = pieces(&whole.tile, &plan.blocking.block);
    let gains = |(operand, arrangement): (usize, &Arrangement)| {
        let Arrangement::Tensor(tensor, _) = arrangement else { return 0 };
        let is_reused = tensor.feed.is_none()
            && (0..MAX_LOOPS).any(|d| blocks[d] > 2 && tensor.strides[d] == 0 && !plan.nest.reduces[d]);
        u64::from(is_reused && tensor.strides[plan.blocking.vector] > tensor.element.bytes() as i64)
            << operand
    };
    let transposed: u64 = plan.arrange(&whole.tile).iter().enumerate().map(gains).sum();
    Tiling { staged: transposed | plan.always_staged(), ..whole }
}

pub struct Tiler<'a> {
    pub plan: &'a Blocked<'a>,
    pub cost: BlockCost,
    pub target: &'a Target,
    /// Where each operand lives.
    pub places: &'a [Place],
    pub workspace_bytes: usize,
    /// How the matrix unit's weights could be stored.
    pub coding: Option<Coding>,
}

impl Tiler<'_> {
    /// The cheapest tiling, and about how many cycles it takes.
    pub fn best(&self) -> Option<(u64, Tiling)> {
        let nest = self.plan.nest;
        let ideal = ideal(self.plan);
        let arrangements = self.plan.arrange(&ideal.tile);
        let already_counted: f64 = (arrangements.iter().enumerate())
            .map(|(index, it)| self.access_rows(index, it, &ideal.tile, ideal.is_staged(index)))
            .sum();
        let unbounded = Tiler { workspace_bytes: usize::MAX, ..*self }.rank(ideal.tile)?;
        let cheapest = |best: Option<(f64, Tiling)>, tiles: Vec<Extents>| {
            tiles
                .into_iter()
                .filter_map(|tile| self.rank(tile))
                .chain(best)
                .min_by(|a, b| a.0.total_cmp(&b.0))
        };
        let is_near =
            |best: Option<(f64, Tiling)>, share: f64| best.is_some_and(|it| it.0 <= unbounded.0 * share);
        let mut best = self.rank(ideal.tile);
        if !is_near(best, 1.0) || self.target.fetches_by_dma {
            best = cheapest(best, self.tiles(None));
        }
        let longest = self
            .plan
            .order
            .reductions
            .iter()
            .copied()
            .max_by_key(|&d| nest.extents()[d] / self.plan.blocking.block[d]);
        if !is_near(best, 1.08) && longest.is_some() && !nest.reduces[self.plan.blocking.vector] {
            best = cheapest(best, self.tiles(longest));
        }
        best.map(|(cycles, tiling)| ((cycles - already_counted).max(0.0) as u64, tiling))
    }

    /// Tile sizes along the parallel loops and along `split`.
    fn tiles(&self, split: Option<usize>) -> Vec<Extents> {
        let Blocked { nest, blocking, order, .. } = self.plan;
        // Two runs of rows share a matrix tile only if the first is whole.
        let pinned = blocking.matrix().filter(|it| it.outer.is_some()).map(|it| it.inner);
        let loops: Vec<usize> =
            order.parallel.iter().copied().chain(split).filter(|&d| Some(d) != pinned).collect();
        let mut choices: Vec<Vec<usize>> = loops
            .iter()
            .map(|&d| match nest.bound(d) {
                Some(_) => dividing_sizes(nest.extents()[d], blocking.block[d]),
                None => sizes(nest.extents()[d], blocking.block[d], blocking.short_tail == Some(d)),
            })
            .collect();
        while choices.iter().map(Vec::len).product::<usize>() > MAX_TILINGS {
            let Some(longest) = choices.iter_mut().max_by_key(|sizes| sizes.len()) else { break };
            let last = longest.len() - 1;
            *longest = (longest.iter().enumerate())
                .filter(|(i, _)| (last - i) % 2 == 0 || (*i == 0 && last > 1))
                .map(|it| *it.1)
                .collect();
        }
        loops.iter().zip(choices).fold(vec![*nest.extents()], |tiles, (&d, sizes)| {
            let cut = |tile: Extents| {
                sizes.iter().map(move |&size| per_loop(|e| if e == d { size } else { tile[e] }))
            };
            tiles.into_iter().flat_map(cut).collect()
        })
    }

    /// The cycles of the best tiling with tiles of this size, if any fits the workspace.
    fn rank(&self, tile: Extents) -> Option<(f64, Tiling)> {
        let codings = self.coding.map(Some).into_iter().chain([None]);
        codings.filter_map(|coding| self.rank_with(tile, coding)).min_by(|a, b| a.0.total_cmp(&b.0))
    }

    fn rank_with(&self, tile: Extents, coding: Option<Coding>) -> Option<(f64, Tiling)> {
        let arrangements = self.plan.arrange(&tile);
        // The matrix unit's loads take a part of each row that they touch, which only DTCM is quick enough for.
        let is_fed =
            |index: usize| self.plan.operands[index].feed().is_some() && self.places[index].is_external();
        let fed: u64 = (0..arrangements.len()).map(|index| u64::from(is_fed(index)) << index).sum();
        let staged = self.plan.always_staged() | fed;
        let mut least = Tiling { tile, vector_outermost: true, staged, prefetched: 0, coding };
        let decoder = self.plan.decoder(&least, &arrangements);
        if coding.is_some() {
            least.staged |= 1 << decoder?.0;
        }
        let mut room = self.workspace_bytes.checked_sub(self.plan.other_bytes(&least, &arrangements))?;
        for (index, arrangement) in arrangements.iter().enumerate() {
            room = room.checked_sub(if least.is_staged(index) { arrangement.staged_bytes() } else { 0 })?;
        }
        let counts = least.counts(self.plan.nest);
        let compute = self.compute_cycles(&least, &counts);
        let mut costs: Vec<_> =
            arrangements.iter().enumerate().map(|(index, it)| self.operand_cost(index, it, &tile)).collect();
        if let Some((index, decoder)) = decoder {
            costs[index].copy = decoder.cycles(RowCycles::inward(self.target, self.places[index]));
        }
        let panels: Vec<_> = (0..arrangements.len())
            .map(|it| self.plan.panel_cycles(it, &arrangements, least.staged, &tile))
            .collect();

        let in_order = |vector_outermost: bool| {
            let (mut tiling, mut room) = (least, room);
            tiling.vector_outermost = vector_outermost;
            let mut cycles = compute + costs.iter().map(|cost| cost.in_place).sum::<f64>();
            for (index, gain) in self.gains_of_staging(&tiling, &counts, &arrangements, &costs) {
                let bytes = arrangements[index].staged_bytes();
                if !tiling.is_staged(index) && gain > 0.0 && bytes <= room {
                    room -= bytes;
                    tiling.staged |= 1 << index;
                }
                cycles -= if tiling.is_staged(index) { gain } else { 0.0 };
            }
            let loops = self.loops(&tiling);
            for (index, panel) in panels.iter().enumerate() {
                cycles += panel * visits(&loops, &counts, &self.plan.operands[index].span);
            }
            let tile_cycles = compute / volume(&counts) as f64;
            if let Some((saved, operands)) =
                self.prefetching(&tiling, &arrangements, &costs, room, tile_cycles)
            {
                (cycles, tiling.prefetched) = (cycles - saved, operands);
            }
            (cycles, tiling)
        };
        let orders =
            [true, false].into_iter().take(if counts[self.plan.blocking.vector] > 1 { 2 } else { 1 });
        orders.map(in_order).min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The cycles of the blocks and of the loops around them. A split reduction takes several passes over each block.
    fn compute_cycles(&self, tiling: &Tiling, counts: &Extents) -> f64 {
        let Blocked { nest, blocking, .. } = self.plan;
        let passes = tiling.split(nest).map_or(1, |d| counts[d]) as f64;
        let tiles = volume(counts) as f64;
        let blocks = self.plan.blocks(&tiling.tile);
        let between_passes = 3.0 * self.plan.partial_bytes() as f64 / f64::from(ROW_BYTES) + COLUMN_CYCLES;
        self.cost.cycles as f64 * tiles / passes * self.plan.work(&tiling.tile)
            / self.plan.work(nest.extents())
            + self.cost.code_cycles as f64 * passes.min(3.0)
            + tiles * (TILE_CYCLES + blocks[blocking.vector] as f64 * COLUMN_CYCLES)
            + tiles / passes * volume(&blocks) as f64 * (passes - 1.0) * between_passes
    }

    fn operand_cost(&self, index: usize, arrangement: &Arrangement, tile: &Extents) -> OperandCost {
        let row = RowCycles::inward(self.target, self.places[index]);
        let rows = |staged| self.access_rows(index, arrangement, tile, staged);
        OperandCost {
            in_place: rows(false)
                * row_cycles(self.target, self.places[index], self.rows_at_once(index, arrangement)),
            staged: rows(true) + self.target.external_cycles(COPY_CODE_ROWS) as f64,
            copy: arrangement.transfer(tile).cycles(row) + COPY_CYCLES,
        }
    }

    /// About how many rows one of the blocks' own loads or stores of an operand asks for.
    fn rows_at_once(&self, index: usize, arrangement: &Arrangement) -> u32 {
        let Blocked { blocking, operands, .. } = self.plan;
        let lanes = blocking.block[blocking.vector].min(operands[index].span[blocking.vector]);
        let rows = match arrangement {
            Arrangement::Tensor(tensor, _) => {
                expected_rows(lanes, tensor.strides[blocking.vector], tensor.element.bytes(), 0) as usize
            }
            Arrangement::Packed(packing) if packing.is_padded => GROUP_BYTES / ROW_BYTES as usize,
            Arrangement::Packed(packing) => {
                packing.fields.first().map_or(0, |(_, element, _)| lanes * element.bytes())
                    / ROW_BYTES as usize
            }
        };
        rows.max(1) as u32
    }

    /// The loops over tiles, outermost first.
    fn loops(&self, tiling: &Tiling) -> Vec<usize> {
        self.plan
            .order
            .tiles(tiling.vector_outermost)
            .into_iter()
            .chain(tiling.split(self.plan.nest))
            .collect()
    }

    /// Each operand with the cycles that staging it saves, from the most for each byte of DTCM down.
    fn gains_of_staging(
        &self,
        tiling: &Tiling,
        counts: &Extents,
        arrangements: &[Arrangement],
        costs: &[OperandCost],
    ) -> Vec<(usize, f64)> {
        let loops = self.loops(tiling);
        let gain = |(index, cost): (usize, &OperandCost)| {
            (
                index,
                cost.in_place
                    - cost.staged
                    - cost.copy * visits(&loops, counts, &self.plan.operands[index].span),
            )
        };
        let mut gains: Vec<_> = costs.iter().enumerate().map(gain).collect();
        let density = |&(index, gain): &(usize, f64)| gain / arrangements[index].staged_bytes() as f64;
        gains.sort_by(|a, b| density(b).total_cmp(&density(a)));
        gains
    }

    /// The cycles that the DMA engine would save, and the operands that it would fetch, if `room` holds
    /// a second copy of them.
    fn prefetching(
        &self,
        tiling: &Tiling,
        arrangements: &[Arrangement],
        costs: &[OperandCost],
        room: usize,
        tile_cycles: f64,
    ) -> Option<(f64, u64)> {
        if !self.target.fetches_by_dma {
            return None;
        }
        let external: u64 =
            self.places.iter().enumerate().map(|(i, it)| u64::from(it.is_external()) << i).sum();
        let operands = prefetch::possible(self.plan, tiling, arrangements) & tiling.staged & external;
        let each = || (0..costs.len()).filter(|index| operands >> index & 1 == 1);
        let bytes: usize = each().map(|index| arrangements[index].staged_bytes()).sum();
        let copy: f64 = each().map(|index| costs[index].copy).sum();
        let counts = tiling.counts(self.plan.nest);
        let in_a_row = counts[*self.plan.tile_loops(tiling).last()?] as f64;
        // The engine is slower than the core's own copy, and the first tile of a row has no work to hide behind.
        let fetch = |index: usize| {
            prefetch::cycles(self.target, self.places[index], arrangements[index].staged_bytes())
        };
        let fetch = each().map(fetch).sum::<u64>() as f64;
        let waited = fetch - fetch.min(tile_cycles) * (1.0 - 1.0 / in_a_row);
        let saved = volume(&counts) as f64 * (copy - waited - DMA_CYCLES);
        (saved > 0.0 && bytes + prefetch::descriptor_bytes(operands) <= room).then_some((saved, operands))
    }

    /// The rows of memory that the blocks' own loads or stores of an operand touch, over the whole nest.
    fn access_rows(&self, index: usize, arrangement: &Arrangement, tile: &Extents, staged: bool) -> f64 {
        let Blocked { nest, blocking, order, operands, .. } = self.plan;
        let span = &operands[index].span;
        let block = per_loop(|d| blocking.block[d].min(span[d]));
        let lanes = block[blocking.vector];
        let steps = (volume(&block) / lanes) as f64;
        let scalar_loads = |bytes: usize| (steps * bytes as f64 / 4.0).ceil();
        let per_block = match arrangement {
            Arrangement::Tensor(tensor, _) if tensor.feed.is_some() => return 0.0,
            Arrangement::Tensor(tensor, _) if lanes == 1 => scalar_loads(tensor.element.bytes()),
            Arrangement::Tensor(tensor, footprint) => {
                let strides: Strides = if staged { footprint.strides() } else { tensor.strides };
                let starts =
                    (0..MAX_LOOPS).map(|d| strides[d] * if d == blocking.vector { lanes as i64 } else { 1 });
                let alignment =
                    starts.fold(if staged { 0 } else { tensor.offset }, |bits, start| bits | start);
                steps * expected_rows(lanes, strides[blocking.vector], tensor.element.bytes(), alignment)
            }
            Arrangement::Packed(packing) if lanes == 1 => scalar_loads(packing.block_bytes) / steps,
            Arrangement::Packed(packing) if packing.is_padded => {
                packing.block_bytes as f64 / f64::from(ROW_BYTES)
            }
            Arrangement::Packed(packing) => {
                let rows = |bytes: usize| expected_rows(lanes, bytes as i64, bytes, (lanes * bytes) as i64);
                steps * packing.fields.iter().map(|(_, element, _)| rows(element.bytes())).sum::<f64>()
            }
        };
        let (tiles, blocks) = (pieces(nest.extents(), tile), pieces(tile, &blocking.block));
        let reduces = order.reductions.iter().any(|&d| span[d] > 1);
        let loops = order.parallel.iter().chain(order.reductions.iter().filter(|_| reduces));
        let is_hoisted = blocking.hoist == Hoist::Everything && !blocking.is_matrix();
        let repeats: f64 = loops.clone().map(|&d| tiles[d] as f64).product();
        let loops: Vec<usize> = loops.copied().collect();
        per_block * repeats * visits(&loops, &blocks, if is_hoisted { span } else { nest.extents() })
    }
}

/// The iterations of `loops`, down to the innermost that moves an operand.
fn visits(loops: &[usize], counts: &Extents, span: &Extents) -> f64 {
    let deepest = loops.iter().rposition(|&d| counts[d] > 1 && span[d] > 1);
    loops[..deepest.map_or(0, |position| position + 1)].iter().map(|&d| counts[d] as f64).product()
}

/// Tile sizes in whole blocks, from the whole extent down to one block, each about 4/5 of the last.
/// With a `short_tail` the last block of a tile need not be whole.
fn sizes(extent: usize, block: usize, short_tail: bool) -> Vec<usize> {
    let blocks = extent.div_ceil(block);
    let counts =
        std::iter::successors(Some(1), |&count| (count < blocks).then(|| (count + 1).max(count * 5 / 4)));
    let grain = if short_tail { 1 } else { block };
    let mut sizes: Vec<usize> =
        counts.map(|count| extent.div_ceil(count).next_multiple_of(grain).clamp(block, extent)).collect();
    sizes.dedup();
    sizes
}

/// The same for a loop that may stop early, whose tiles do not overlap.
fn dividing_sizes(extent: usize, block: usize) -> Vec<usize> {
    let blocks = extent / block;
    (1..=blocks).filter(|count| blocks.is_multiple_of(*count)).map(|count| extent / count).collect()
}
