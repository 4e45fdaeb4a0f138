//! What the two kinds of block share: the loops over a tile's blocks and over a block's reduction.

use super::evaluate::{Evaluator, Widths};
use super::reader::{Places, Reader};
use super::schedule::{Blocking, Order};
use crate::asm::{Asm, Step, Width};
use crate::loops::{Extents, Point};
use crate::nest::Nest;

/// One pass over the blocks of a tile.
pub struct Pass<'a> {
    pub nest: &'a Nest,
    pub blocking: &'a Blocking,
    pub order: &'a Order,
    pub places: &'a Places,
    pub widths: Widths,
    /// The tile, whose last piece along a reduction loop may be short.
    pub extents: Extents,
    /// Whether an earlier pass left partial sums, and whether this one leaves them for a later pass.
    pub resumes: bool,
    pub suspends: bool,
}

impl Pass<'_> {
    pub fn evaluator<'a>(
        &'a self,
        asm: &'a mut Asm,
        reader: &'a Reader,
        width: Width,
        point: Point,
    ) -> Evaluator<'a> {
        Evaluator::new(asm, &self.nest.exprs, &self.widths, reader, width, point)
    }

    /// Loops over the tile, calling `block` with the extents of each kind of block.
    pub fn for_each_block(&self, asm: &mut Asm, mut block: impl FnMut(&mut Asm, &Extents)) {
        self.blocks_along(asm, &self.order.parallel, &self.blocking.block, &mut block);
    }

    fn blocks_along(
        &self,
        asm: &mut Asm,
        loops: &[usize],
        size: &Extents,
        block: &mut dyn FnMut(&mut Asm, &Extents),
    ) {
        let Some((&d, inner)) = loops.split_first() else { return block(asm, size) };
        let mut body = |asm: &mut Asm, size: &Extents| self.blocks_along(asm, inner, size, block);
        if self.blocking.short_tail == Some(d) {
            return self.with_remainder(asm, d, size, body);
        }
        self.places.remaining.begin_loop(
            asm,
            d,
            [self.extents[d].div_ceil(size[d]), size[d]],
            self.places.steps(d),
        );
        body(asm, size);
        asm.end_loop();
    }

    /// Loops over the whole pieces of `size` along `d`, and then does what is left.
    fn with_remainder(
        &self,
        asm: &mut Asm,
        d: usize,
        size: &Extents,
        mut body: impl FnMut(&mut Asm, &Extents),
    ) {
        let steps = || self.places.steps(d).map(|(cursor, step)| (cursor, Step::by(step.advance)));
        let whole = self.extents[d] / size[d];
        if whole > 0 {
            self.places.remaining.begin_loop(asm, d, [whole, size[d]], steps());
            body(asm, size);
            asm.end_loop();
        }
        let mut rest = *size;
        rest[d] = self.extents[d] % size[d];
        if rest[d] > 0 {
            let skip = |asm: &mut Asm, pieces: i64| {
                steps().for_each(|(cursor, it)| asm.shift(cursor, pieces * it.advance))
            };
            skip(asm, whole as i64);
            body(asm, &rest);
            skip(asm, -(whole as i64));
        }
    }

    /// Whether the reduction is more than one piece of straight-line code.
    pub fn has_reduction_loop(&self) -> bool {
        self.order
            .reductions
            .iter()
            .any(|&d| self.extents[d] > self.blocking.block[d] || self.nest.bound(d).is_some())
    }

    /// Loops over the reduction, calling `unrolled` for a whole piece and for a remainder, with its extents.
    pub fn reduce(&self, asm: &mut Asm, mut unrolled: impl FnMut(&mut Asm, &Extents)) {
        let block = &self.blocking.block;
        let Some((&innermost, outer)) = self.order.reductions.split_last() else {
            return unrolled(asm, block);
        };
        for &d in outer {
            self.places.remaining.begin_loop(
                asm,
                d,
                [self.extents[d] / block[d], block[d]],
                self.places.steps(d),
            );
        }
        self.with_remainder(asm, innermost, block, unrolled);
        asm.end_loops(outer.len());
    }
}
