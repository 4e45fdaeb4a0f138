//! Works out where each operand of a nest lies under a tiling, and how the loops walk it.

use coralnpu_target::ROW_BYTES;

use super::copy::Transfer;
use super::decode::Decoder;
use super::footprint::Footprint;
use super::matrix::{Factors, Side};
use super::operand::{MAX_OPERANDS, NestOperand, Source, Tensor, operands};
use super::pack::Packing;
use super::schedule::{Blocking, Feed, Order, Tiling, pieces};
use super::{matrix, prefetch, sew_of, vector};
use crate::expr::{Expr, Memory, Node, Table};
use crate::loops::{Extents, Strides, per_loop, points, volume};
use crate::nest::Nest;

/// Leaves most of the smallest DTCM to tiles.
const MAX_LOOKUP_ROWS: usize = 160;

/// A nest under a blocking, with what follows from that whatever the tiling.
pub struct Blocked<'a> {
    pub nest: &'a Nest,
    pub blocking: Blocking,
    pub order: Order,
    pub operands: Vec<NestOperand>,
    /// If it is on the matrix unit.
    pub factors: Option<Factors>,
    /// Those of the tables that it indexes at run time, if they are worth copying into DTCM.
    pub lookup_bytes: usize,
}

/// One operand under one tile size.
pub enum Arrangement<'a> {
    Tensor(&'a Tensor, Box<Footprint>),
    Packed(Box<Packing>),
}

impl Arrangement<'_> {
    /// Those of a tensor, in its copy if that `is_staged`.
    pub fn strides(&self, is_staged: bool) -> Strides {
        match self {
            Self::Tensor(_, footprint) if is_staged => footprint.strides(),
            Self::Tensor(tensor, _) => tensor.strides,
            Self::Packed(packing) => packing.unit,
        }
    }

    /// The DTCM that it takes when staged.
    pub fn staged_bytes(&self) -> usize {
        match self {
            Self::Tensor(_, footprint) => footprint.bytes.next_multiple_of(ROW_BYTES as usize),
            Self::Packed(packing) => packing.tile_bytes,
        }
    }

    /// The copy into DTCM of a tile of `extents`.
    pub fn transfer(&self, extents: &Extents) -> Transfer {
        match self {
            Self::Tensor(_, footprint) => footprint.transfer(extents),
            Self::Packed(packing) => Transfer::contiguous(packing.tile_bytes),
        }
    }
}

impl<'a> Blocked<'a> {
    pub fn new(nest: &'a Nest, blocking: Blocking) -> Option<Self> {
        let operands = operands(nest, &blocking);
        (operands.len() <= MAX_OPERANDS).then(|| Self {
            nest,
            blocking,
            order: blocking.order(nest),
            operands,
            factors: blocking.matrix().and_then(|_| Factors::of(nest, blocking.vector)),
            lookup_bytes: lookup_bytes(nest),
        })
    }

    pub fn arrange(&self, tile: &Extents) -> Vec<Arrangement<'_>> {
        (self.operands.iter())
            .map(|operand| match &operand.source {
                Source::Tensor(tensor) => Arrangement::Tensor(tensor, Box::new(Footprint::new(tensor, tile))),
                Source::Packed(tables) => {
                    let packing =
                        Packing::new(self.nest, &operand.span, tables, &self.blocking, &self.order, tile);
                    Arrangement::Packed(Box::new(packing))
                }
            })
            .collect()
    }

    /// The operands that every tiling must stage.
    pub fn always_staged(&self) -> u64 {
        let must = |operand: &NestOperand| matches!(&operand.source, Source::Tensor(tensor) if tensor.feed == Some(Feed::Transposed));
        self.operands.iter().enumerate().map(|(index, operand)| u64::from(must(operand)) << index).sum()
    }

    fn operand_of(&self, load: Expr) -> Option<usize> {
        self.operands.iter().position(|operand| match &operand.source {
            Source::Tensor(tensor) => tensor.load == Some(load),
            Source::Packed(tables) => tables.iter().any(|(table, _)| *table == load),
        })
    }

    /// The operand that `tiling` has widened, and how, if its tiles allow that.
    pub fn decoder(&self, tiling: &Tiling, arrangements: &[Arrangement]) -> Option<(usize, Decoder)> {
        let (coding, index) = (tiling.coding?, self.operand_of(self.factors?.right.load)?);
        let Arrangement::Packed(packing) = &arrangements[index] else { return None };
        let pieces = pieces(&tiling.tile, &self.blocking.block);
        let steps = |sizes: &Extents| self.order.reductions.iter().map(|&d| sizes[d]).product();
        let sizes = [&self.blocking.block, &tiling.tile, &pieces].map(steps);
        Some((index, Decoder::new(coding, packing, sizes)?))
    }

    pub fn has_panel(&self, load: Expr) -> bool {
        self.operand_of(load).is_some_and(|index| self.operands[index].feed() == Some(Feed::Panel))
    }

    /// The rows and the columns of the matrix unit's tiles, each with its factor's strides, if those of `staged` are.
    pub fn sides(&self, arrangements: &[Arrangement], staged: u64) -> Option<[(Side, Strides); 2]> {
        let (matrix, factors) = (self.blocking.matrix()?, self.factors?);
        let strides = |load| self.operand_of(load).map(|it| arrangements[it].strides(staged >> it & 1 == 1));
        let (left, right) = (strides(factors.left.load)?, strides(factors.right.load)?);
        Some([
            (Side::rows(&self.blocking, matrix, &left), left),
            (Side::columns(&self.blocking, &right), right),
        ])
    }

    /// For an operand that has a panel: its side, its strides, and the panel of a `tile`.
    pub fn panel(
        &self,
        operand: usize,
        arrangements: &[Arrangement],
        staged: u64,
        tile: &Extents,
    ) -> Option<(Side, Strides, Packing)> {
        let NestOperand {
            span,
            source: Source::Tensor(Tensor { load: Some(load), element, feed: Some(Feed::Panel), .. }),
        } = &self.operands[operand]
        else {
            return None;
        };
        let [left, right] = self.sides(arrangements, staged)?;
        let (side, strides) = if *load == self.factors?.left.load { left } else { right };
        let schedule = (&self.blocking, &self.order);
        let packing =
            Packing::with_strips(self.nest, span, &[(*load, *element)], schedule, tile, side.strips.len());
        Some((side, strides, packing))
    }

    /// About how long it takes to fill an operand's panel, if it has one.
    pub fn panel_cycles(
        &self,
        operand: usize,
        arrangements: &[Arrangement],
        staged: u64,
        tile: &Extents,
    ) -> f64 {
        self.panel(operand, arrangements, staged, tile).map_or(0.0, |(side, strides, panel)| {
            let steps = points(&self.order.steps, &self.blocking.block);
            let loads = side.cycles(&steps, &strides, sew_of(panel.fields[0].1));
            let stores = (panel.block_bytes / matrix::GROUP_BYTES) as f64 * (matrix::GROUP_CYCLES + 1.0);
            (panel.tile_bytes / panel.block_bytes) as f64 * (loads + stores)
        })
    }

    /// The parallel loops that have more than one tile, outermost first.
    pub fn tile_loops(&self, tiling: &Tiling) -> Vec<usize> {
        let mut loops = self.order.tiles(tiling.vector_outermost);
        loops.retain(|&d| tiling.tile[d] < self.nest.extents()[d]);
        loops
    }

    /// The work in a tile, in whole blocks.
    pub fn work(&self, tile: &Extents) -> f64 {
        let blocks = self.blocks(tile);
        let used = |d: usize| tile[d] as f64 / (blocks[d] * self.blocking.block[d]) as f64;
        volume(&blocks) as f64 * self.blocking.short_tail.map_or(1.0, used)
    }

    /// The bytes of one block's accumulators.
    pub fn partial_bytes(&self) -> usize {
        match self.blocking.is_matrix() {
            true => {
                let lanes = self.blocking.block[self.blocking.vector];
                let is_single = lanes <= matrix::SIDE
                    && volume(&per_loop(|d| if self.nest.reduces[d] { 1 } else { self.blocking.block[d] }))
                        <= lanes * matrix::SIDE
                    && self.blocking.matrix().is_some_and(|it| it.outer.is_none());
                matrix::TILE_BYTES * if is_single { 1 } else { matrix::ACCUMULATORS }
            }
            false => vector::partial_bytes(self.nest, &self.blocking),
        }
    }

    /// The blocks in a tile, along its parallel loops.
    pub fn blocks(&self, tile: &Extents) -> Extents {
        let blocks = pieces(tile, &self.blocking.block);
        per_loop(|d| if self.nest.reduces[d] { 1 } else { blocks[d] })
    }

    /// The DTCM that a tiling needs besides its staged operands.
    pub fn other_bytes(&self, tiling: &Tiling, arrangements: &[Arrangement]) -> usize {
        let partial =
            tiling.split(self.nest).map_or(0, |_| volume(&self.blocks(&tiling.tile)) * self.partial_bytes());
        let panels = (0..arrangements.len())
            .filter_map(|it| self.panel(it, arrangements, tiling.staged, &tiling.tile));
        partial + self.lookup_bytes + panels.map(|(.., panel)| panel.tile_bytes).sum::<usize>()
    }
}

/// Each lane of a gather outside DTCM takes as long as copying a row does.
fn lookup_bytes(nest: &Nest) -> usize {
    let mut tables: Vec<&Table> = Vec::new();
    for expr in nest.live() {
        if let Node::Gather { memory: Memory::Table(table), .. } = nest.exprs.node(expr) {
            tables.extend((!tables.contains(&table)).then_some(table));
        }
    }
    let rows: usize = tables.iter().map(|it| it.bytes().len().div_ceil(ROW_BYTES as usize)).sum();
    if rows < volume(&nest.parallel_extents()) && rows <= MAX_LOOKUP_ROWS {
        rows * ROW_BYTES as usize
    } else {
        0
    }
}

/// A plan under a tiling, with offsets into the workspace and into the nest's constants.
pub struct Layout<'a> {
    pub plan: &'a Blocked<'a>,
    pub tiling: Tiling,
    pub arrangements: Vec<Arrangement<'a>>,
    /// For each operand, where it is staged and, if it is packed, where it comes from.
    pub staged_at: Vec<Option<usize>>,
    pub packed_at: Vec<usize>,
    /// The packed operand that is widened as it is staged.
    decoder: Option<(usize, Decoder)>,
    /// For each operand, its panel and where that is.
    pub panels: Vec<Option<(Side, Packing, usize)>>,
    /// The tables that are indexed at run time.
    pub lookups: Vec<(Expr, &'a Table, usize)>,
    /// Where they are staged, as they lie among the constants.
    pub lookups_at: usize,
    pub partial_at: usize,
    pub workspace_bytes: usize,
    /// Those of one slice.
    pub constant_bytes: usize,
}

impl<'a> Layout<'a> {
    pub fn new(plan: &'a Blocked<'a>, tiling: Tiling) -> Self {
        let arrangements = plan.arrange(&tiling.tile);
        let take = |used: &mut usize, bytes: usize| {
            std::mem::replace(used, *used + bytes.next_multiple_of(ROW_BYTES as usize))
        };
        let (mut workspace, mut constants) = (0, 0);
        let mut staged_at = vec![None; arrangements.len()];
        for prefetched in [true, false] {
            for index in (0..arrangements.len())
                .filter(|&it| tiling.is_staged(it) && tiling.is_prefetched(it) == prefetched)
            {
                staged_at[index] = Some(take(&mut workspace, arrangements[index].staged_bytes()));
            }
            // The two banks of prefetched operands come first.
            if prefetched {
                workspace = 2 * workspace + prefetch::descriptor_bytes(tiling.prefetched);
            }
        }
        let decoder = plan.decoder(&tiling, &arrangements);
        let stored_bytes = |(index, arrangement): (usize, &Arrangement)| match (arrangement, decoder) {
            (Arrangement::Packed(it), Some((coded, decoder))) if coded == index => decoder.stored(it.bytes),
            (Arrangement::Packed(it), _) => it.bytes,
            (Arrangement::Tensor(..), _) => 0,
        };
        let packed_at =
            arrangements.iter().enumerate().map(|it| take(&mut constants, stored_bytes(it))).collect();
        let mut lookups: Vec<(Expr, &Table, usize)> = Vec::new();
        for expr in plan.nest.live() {
            if let Node::Gather { memory: Memory::Table(table), .. } = plan.nest.exprs.node(expr) {
                let earlier =
                    lookups.iter().find(|(_, other, _)| *other == table).map(|(.., offset)| *offset);
                lookups.push((
                    expr,
                    table,
                    earlier.unwrap_or_else(|| take(&mut constants, table.bytes().len())),
                ));
            }
        }
        let workspace_bytes = workspace + plan.other_bytes(&tiling, &arrangements);
        let lookups_at = take(&mut workspace, plan.lookup_bytes);
        let panel = |index: usize| {
            let (side, _, packing) = plan.panel(index, &arrangements, tiling.staged, &tiling.tile)?;
            let offset = take(&mut workspace, packing.tile_bytes);
            Some((side, packing, offset))
        };
        let panels = (0..arrangements.len()).map(panel).collect();
        Self {
            plan,
            tiling,
            arrangements,
            staged_at,
            packed_at,
            decoder,
            panels,
            lookups,
            lookups_at,
            partial_at: workspace,
            workspace_bytes,
            constant_bytes: constants,
        }
    }

    pub fn decoder(&self, operand: usize) -> Option<Decoder> {
        self.decoder.filter(|it| it.0 == operand).map(|it| it.1)
    }

    /// The nest's constants as its code expects them, for each of its slices.
    pub fn constants(&self) -> Vec<u8> {
        (0..self.plan.nest.slices()).map(|turn| self.constants_in(turn)).collect::<Vec<_>>().concat()
    }

    fn constants_in(&self, turn: usize) -> Vec<u8> {
        let Blocked { nest, blocking, operands, .. } = self.plan;
        let mut bytes = vec![0; self.constant_bytes];
        let mut put = |offset: usize, data: &[u8]| bytes[offset..][..data.len()].copy_from_slice(data);
        for (index, arrangement) in self.arrangements.iter().enumerate() {
            if let Arrangement::Packed(packing) = arrangement {
                let data = packing.data(nest, &operands[index].span, blocking, &self.tiling.tile, turn);
                put(
                    self.packed_at[index],
                    self.decoder(index).map(|it| it.encode(&data)).as_ref().unwrap_or(&data),
                );
            }
        }
        self.lookups.iter().for_each(|(_, table, offset)| put(*offset, table.bytes()));
        bytes
    }
}
