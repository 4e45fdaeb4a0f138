//! The loops over a nest's tiles, and the copies that bring each tile through DTCM.

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::Element;

use super::block::Pass;
use super::bounded::Remaining;
use super::copy::{RowCycles, Transfer};
use super::evaluate::Widths;
use super::layout::{Arrangement, Blocked, Layout};
use super::pack::Packing;
use super::prefetch::{self, Prefetcher, Stream};
use super::reader::{Place, Places};
use super::schedule::Method;
use super::{Home, NarrowSums, Purpose, Surroundings, matrix, turns, vector};
use crate::asm::{Arg, Asm, Code, Cursor, Step};
use crate::expr::{Expr, Memory, Node};
use crate::loops::{Extents, PerLoop, Strides, dense_strides, per_loop};
use crate::nest::BufferId;

/// The code of a nest, or `None` if its schedule does not fit the registers or the workspace.
pub fn emit(layout: &Layout, narrow: Option<&NarrowSums>, site: &Surroundings) -> Option<Code> {
    if layout.workspace_bytes > site.workspace.len() {
        return None;
    }
    let Blocked { nest, blocking, operands, .. } = layout.plan;
    // The groups of narrow sums hold for blocks that start at multiples of their size.
    let shifts_blocks = |d: usize| !layout.tiling.tile[d].is_multiple_of(blocking.block[d]);
    if matches!(blocking.method, Method::NarrowSums { .. })
        && layout.tiling.split(nest).is_some_and(shifts_blocks)
    {
        return None;
    }
    let divides = |d: usize| !shifts_blocks(d) && nest.extents()[d].is_multiple_of(layout.tiling.tile[d]);
    if !nest.bounds.iter().all(|it| divides(it.along)) {
        return None;
    }
    let mut asm = Asm::new(blocking.hoist);
    let mut emitter = Emitter {
        remaining: Remaining::new(&mut asm, nest, site),
        asm,
        layout,
        narrow,
        site,
        sources: Vec::new(),
        prefetcher: None,
    };
    let guards = emitter.remaining.skip_stripe_past_the_end(&mut emitter.asm, nest);
    for index in 0..operands.len() {
        let (buffer, offset) = emitter.origin(index);
        let cursor = emitter.cursor_in(buffer, offset);
        emitter.sources.push(cursor);
    }

    // An operand is staged inside the innermost loop that moves it.
    let counts = layout.tiling.counts(nest);
    let split = layout.tiling.split(nest);
    let loops = layout.plan.tile_loops(&layout.tiling);
    let depth_of = |index: usize| {
        let moving = loops.iter().chain(&split).enumerate().filter(|(_, d)| operands[index].span[**d] > 1);
        moving.last().map_or(0, |(position, _)| position + 1)
    };
    let inputs_at =
        |depth: usize| (1..operands.len()).filter(|&index| depth_of(index) == depth).collect::<Vec<_>>();
    let tile = layout.tiling.tile;
    emitter.stage_lookups();
    emitter.stage(&inputs_at(0), &tile);
    for (position, &d) in loops.iter().enumerate() {
        let mut steps = emitter.tile_steps(d);
        if position + 1 == loops.len() {
            emitter.prefetcher = emitter.begin_prefetch(&steps, counts[d]);
        }
        steps.extend(emitter.prefetcher.as_ref().map(|it| (it.left, Step::by(-1))));
        emitter.remaining.begin_loop(&mut emitter.asm, d, [counts[d], tile[d]], steps);
        emitter.stage(&inputs_at(position + 1), &tile);
    }
    emitter.prefetcher.iter().for_each(|it| it.start_next(&mut emitter.asm));
    match split {
        Some(d) => emitter.split_reduction(d, counts[d], &inputs_at(loops.len() + 1))?,
        None => emitter.pass(tile, false, false)?,
    }
    emitter.prefetcher.iter().for_each(|it| it.finish_tile(&mut emitter.asm));
    emitter.stage(&[0], &tile);
    emitter.asm.end_loops(loops.len() + guards);
    emitter.asm.finish(site.target, (site.purpose == Purpose::Run).then_some(site.runs))
}

struct Emitter<'a> {
    asm: Asm,
    layout: &'a Layout<'a>,
    narrow: Option<&'a NarrowSums<'a>>,
    site: &'a Surroundings<'a>,
    /// Each operand's current tile, where the operand lives.
    sources: Vec<Cursor>,
    prefetcher: Option<Prefetcher>,
    remaining: Remaining,
}

impl Emitter<'_> {
    /// An operand's buffer, unless it is among the constants, and its offset there.
    fn origin(&self, operand: usize) -> (Option<BufferId>, i64) {
        match &self.layout.arrangements[operand] {
            Arrangement::Tensor(tensor, _) => (Some(tensor.buffer), tensor.offset),
            Arrangement::Packed(_) => (None, self.layout.packed_at[operand] as i64),
        }
    }

    fn home(&self, operand: usize) -> Home {
        self.origin(operand).0.map_or(self.site.constants, |buffer| self.site.homes[buffer])
    }

    /// For an operand or a gather in `buffer`, or else among the constants.
    fn cursor_in(&mut self, buffer: Option<BufferId>, start: i64) -> Cursor {
        let Surroundings { homes, moves, constants, .. } = *self.site;
        let is_sliced = constants.is_external() && self.layout.plan.nest.slices() > 1;
        let slice = [if is_sliced { self.layout.constant_bytes as i64 } else { 0 }];
        let (home, moves) = buffer
            .map_or((constants, &slice[..]), |it| (homes[it], moves.get(it.0).map_or(&[], |it| &it[..])));
        cursor_at(&mut self.asm, self.site, home, moves, start)
    }

    fn in_workspace(&mut self, offset: usize) -> Cursor {
        self.asm.cursor(Arg::None, i64::from(self.site.workspace.start) + offset as i64)
    }

    /// Steps of `size` over `extents`, for a tensor with `strides`.
    fn steps(&self, extents: &Extents, size: &Extents, strides: &Strides) -> PerLoop<Step> {
        per_loop(|d| match self.layout.plan.nest.reduces[d] {
            true => Step::by(size[d] as i64 * strides[d]),
            false => Step::covering(extents[d], size[d], strides[d]),
        })
    }

    fn tile_steps(&self, d: usize) -> Vec<(Cursor, Step)> {
        let Layout { plan, tiling, arrangements, .. } = self.layout;
        let step = |(index, arrangement): (usize, &Arrangement)| match arrangement {
            Arrangement::Tensor(tensor, _) => {
                self.steps(plan.nest.extents(), &tiling.tile, &tensor.strides)[d]
            }
            Arrangement::Packed(packing) => Step::by(
                self.layout
                    .decoder(index)
                    .map_or(packing.tile[d], |it| it.stored(packing.tile[d] as usize) as i64),
            ),
        };
        self.sources.iter().copied().zip(arrangements.iter().enumerate().map(step)).collect()
    }

    fn begin_prefetch(&mut self, steps: &[(Cursor, Step)], tiles: usize) -> Option<Prefetcher> {
        let Layout { tiling, arrangements, staged_at, .. } = self.layout;
        let stream = |index: usize| {
            let (source, Step { advance, .. }) = steps[index];
            let bytes = arrangements[index].staged_bytes();
            Some(Stream {
                source,
                advance,
                offset: staged_at[index]?,
                bytes,
                cycles: prefetch::cycles(self.site.target, self.home(index).place(), bytes),
            })
        };
        let streams: Vec<Stream> =
            (0..steps.len()).filter(|&it| tiling.is_prefetched(it)).filter_map(stream).collect();
        (!streams.is_empty())
            .then(|| Prefetcher::begin(&mut self.asm, streams, self.site.workspace.start, tiles))
    }

    /// Copies in those of `operands` that are staged; or, for the output, copies it out.
    fn stage(&mut self, operands: &[usize], extents: &Extents) {
        for &index in operands.iter().filter(|_| self.site.purpose != Purpose::TimeBlocks) {
            if let Some(offset) =
                self.layout.staged_at[index].filter(|_| !self.layout.tiling.is_prefetched(index))
            {
                let (source, local) = (self.sources[index], self.in_workspace(offset));
                let transfer = self.layout.arrangements[index].transfer(extents);
                let row = RowCycles::inward(self.site.target, self.home(index).place());
                match self.layout.decoder(index) {
                    Some(decoder) => decoder.emit(&mut self.asm, source, local),
                    None if index == 0 => transfer.reversed().emit_up_to(
                        &mut self.asm,
                        local,
                        source,
                        row.reversed(),
                        self.remaining,
                    ),
                    None => transfer.emit_up_to(&mut self.asm, source, local, row, self.remaining),
                }
            }
            self.fill_panel(index, extents);
        }
    }

    fn fill_panel(&mut self, index: usize, extents: &Extents) {
        let Some((side, packing, offset)) = &self.layout.panels[index] else { return };
        let Blocked { nest, blocking, order, operands, .. } = self.layout.plan;
        self.asm.barrier();
        let (source, steps) = self.tensor_place(index);
        let cursor = self.in_workspace(*offset);
        let output = packed_place(packing, cursor, packing.fields[0], blocking.vector, false);
        let walks = vec![(source.cursor, steps), (cursor, packing.block.map(Step::by))];
        let remaining = self.remaining.only(|d| operands[index].span[d] > 1);
        let places = Places {
            output,
            loads: HashMap::default(),
            gathers: HashMap::default(),
            walks,
            partial: None,
            remaining,
        };
        let extents = per_loop(|d| if operands[index].span[d] > 1 { extents[d] } else { blocking.block[d] });
        let widths = Widths::default();
        let pass =
            Pass { nest, blocking, order, places: &places, widths, extents, resumes: false, suspends: false };
        matrix::fill_panel(&mut self.asm, &pass, &source, side);
        self.asm.barrier();
    }

    /// The first, the middle and the last tiles along reduction loop `d` each have their own code.
    fn split_reduction(&mut self, d: usize, count: usize, inputs: &[usize]) -> Option<()> {
        let mut steps = self.tile_steps(d);
        steps.extend(self.remaining.of(d).map(|it| (it, Step::by(-(self.layout.tiling.tile[d] as i64)))));
        let skip = |asm: &mut Asm, tiles: i64| {
            steps.iter().for_each(|(cursor, it)| asm.shift(*cursor, tiles * it.advance))
        };
        let mut tile = self.layout.tiling.tile;
        let middle = count - 2;
        self.stage(inputs, &tile);
        self.pass(tile, false, true)?;
        skip(&mut self.asm, 1);
        if middle > 0 {
            self.asm.begin_loop(middle, steps.clone());
            self.stage(inputs, &tile);
            self.pass(tile, true, true)?;
            self.asm.end_loop();
        }
        skip(&mut self.asm, middle as i64);
        tile[d] = self.layout.plan.nest.extents()[d] - (count - 1) * tile[d];
        self.stage(inputs, &tile);
        self.pass(tile, true, false)?;
        skip(&mut self.asm, 1 - count as i64);
        Some(())
    }

    fn pass(&mut self, extents: Extents, resumes: bool, suspends: bool) -> Option<()> {
        let Blocked { nest, blocking, order, .. } = self.layout.plan;
        self.asm.hoist_no_further();
        let places = self.places(resumes || suspends)?;
        let widths = Widths::new(nest, &places);
        let pass = Pass { nest, blocking, order, places: &places, widths, extents, resumes, suspends };
        match blocking.matrix() {
            Some(it) => {
                let sides = self.layout.plan.sides(&self.layout.arrangements, self.layout.tiling.staged)?;
                matrix::emit(&mut self.asm, &pass, it, &sides.map(|(side, _)| side))?;
            }
            None => vector::emit(&mut self.asm, &pass, self.narrow),
        }
        self.asm.barrier();
        Some(())
    }

    /// The start of an operand's tile, in its copy if it is staged.
    fn tile_cursor(&mut self, index: usize) -> Cursor {
        match (self.layout.staged_at[index], &self.prefetcher) {
            (Some(offset), Some(it)) if self.layout.tiling.is_prefetched(index) => {
                self.asm.cursor(it.bank.into(), offset as i64)
            }
            (Some(offset), _) => self.in_workspace(offset),
            (None, _) => self.sources[index],
        }
    }

    /// Also gives how the loops over blocks move it.
    fn tensor_place(&mut self, index: usize) -> (Place, PerLoop<Step>) {
        let Layout { plan, tiling, arrangements, .. } = self.layout;
        let Arrangement::Tensor(tensor, _) = &arrangements[index] else { unreachable!("it is a tensor") };
        let (cursor, unit) = (self.tile_cursor(index), arrangements[index].strides(tiling.is_staged(index)));
        let place =
            Place { cursor, offset: 0, unit, element: tensor.element, is_padded: false, piece_bytes: None };
        (place, self.steps(&tiling.tile, &plan.blocking.block, &unit))
    }

    fn places(&mut self, has_partial: bool) -> Option<Places> {
        let Layout { plan, tiling, arrangements, panels, partial_at, .. } = self.layout;
        let vector = plan.blocking.vector;
        let (mut output, mut loads, mut walks) = (None, HashMap::default(), Vec::new());
        for (index, arrangement) in arrangements.iter().enumerate() {
            let (packing, cursor) = match (arrangement, &panels[index]) {
                (_, Some((_, packing, offset))) => (packing, self.in_workspace(*offset)),
                (Arrangement::Packed(packing), _) => (&**packing, self.tile_cursor(index)),
                (Arrangement::Tensor(tensor, _), _) => {
                    let (place, steps) = self.tensor_place(index);
                    walks.push((place.cursor, steps));
                    match tensor.load {
                        Some(load) => drop(loads.insert(load, place)),
                        None => output = Some(place),
                    }
                    continue;
                }
            };
            walks.push((cursor, packing.block.map(Step::by)));
            let has_lanes = plan.operands[index].span[vector] > 1;
            loads.extend(
                packing.fields.iter().map(|&it| (it.0, packed_place(packing, cursor, it, vector, has_lanes))),
            );
        }
        let partial = has_partial.then(|| self.in_workspace(*partial_at));
        let partial_strides = dense_strides(&plan.blocks(&tiling.tile), plan.partial_bytes());
        walks.extend(partial.map(|cursor| (cursor, partial_strides.map(Step::by))));
        Some(Places {
            output: output?,
            loads,
            gathers: self.gathers(),
            walks,
            partial,
            remaining: self.remaining,
        })
    }

    /// Where the tables that are indexed at run time start among the constants, if they are copied from there.
    fn staged_lookups(&self) -> Option<usize> {
        let is_staged = self.layout.plan.lookup_bytes > 0 && self.site.constants.is_external();
        self.layout.lookups.first().filter(|_| is_staged).map(|&(.., offset)| offset)
    }

    fn stage_lookups(&mut self) {
        if let Some(first) = self.staged_lookups() {
            let (from, to) = (self.cursor_in(None, first as i64), self.in_workspace(self.layout.lookups_at));
            let row = RowCycles::inward(self.site.target, self.site.constants.place());
            Transfer::contiguous(self.layout.plan.lookup_bytes).emit(&mut self.asm, from, to, row);
        }
    }

    fn gathers(&mut self) -> HashMap<Expr, Cursor> {
        let nest = self.layout.plan.nest;
        let tables = self.layout.lookups.iter().map(|&(gather, _, offset)| (gather, (None, offset as i64)));
        let buffers = nest.live().into_iter().filter_map(|gather| match nest.exprs.node(gather) {
            Node::Gather { memory: Memory::Buffer(buffer), .. } => Some((gather, (Some(*buffer), 0))),
            _ => None,
        });
        let starts: Vec<(Expr, (Option<BufferId>, i64))> = tables.chain(buffers).collect();
        let mut cursors = HashMap::default();
        let mut cursor = |start: (Option<BufferId>, i64)| {
            *cursors.entry(start).or_insert_with(|| match (start.0, self.staged_lookups()) {
                (None, Some(first)) => self.in_workspace(self.layout.lookups_at + start.1 as usize - first),
                _ => self.cursor_in(start.0, start.1),
            })
        };
        starts.into_iter().map(|(gather, start)| (gather, cursor(start))).collect()
    }
}

pub fn cursor_at(asm: &mut Asm, site: &Surroundings, home: Home, moves: &[i64], start: i64) -> Cursor {
    let (base, offset) = match home {
        Home::Dtcm { address } => (None, address),
        Home::External { slot, offset } => (Some(turns::table_word(asm, site, slot)), offset),
    };
    let base = turns::moved(asm, site, base, moves);
    asm.cursor(base.map_or(Arg::None, Arg::Reg), i64::from(offset) + start)
}

fn packed_place(
    packing: &Packing,
    cursor: Cursor,
    (_, element, offset): (Expr, Element, i64),
    vector: usize,
    has_lanes: bool,
) -> Place {
    let mut unit = packing.unit;
    unit[vector] = if has_lanes { element.bytes() as i64 } else { 0 };
    Place { cursor, offset, unit, element, is_padded: packing.is_padded, piece_bytes: packing.piece_bytes }
}
