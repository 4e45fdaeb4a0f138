//! Ends a nest's loops early where they run along a dimension whose length is known only at run time.

use coralnpu_isa::{AluOp, LoadOp};

use super::tiles::cursor_at;
use super::{Surroundings, turns};
use crate::asm::{Asm, Cursor, File, Opcode, Step};
use crate::loops::{MAX_LOOPS, PerLoop};
use crate::nest::Nest;

/// For each bounded loop, a cursor that counts its steps from the current one to the last that is needed.
#[derive(Clone, Copy, Default)]
pub struct Remaining(PerLoop<Option<Cursor>>);

impl Remaining {
    pub fn new(asm: &mut Asm, nest: &Nest, site: &Surroundings) -> Self {
        let mut cursors = [None; MAX_LOOPS];
        for bound in &nest.bounds {
            let at = cursor_at(asm, site, site.homes[bound.length], &[], 0);
            let length = asm.load_scalar(File::X, Opcode::Load(LoadOp::Lw), at, 0);
            let above = asm.alu(AluOp::Add, length, bound.grain as i32 - 1);
            let rounded = asm.alu(AluOp::And, above, -bound.grain as i32);
            let back: Vec<i64> = bound.moves.iter().map(|it| -it).collect();
            let left = turns::moved(asm, site, Some(rounded), &back).unwrap_or(rounded);
            let unit = asm.constant(bound.unit as i32);
            let steps = asm.alu(AluOp::Mul, left, unit);
            cursors[bound.along] = Some(asm.cursor(steps.into(), -bound.first * bound.unit));
        }
        Self(cursors)
    }

    /// Opens loops that run once, or not at all if the nest is a stripe that begins after the length. Gives how many.
    pub fn skip_stripe_past_the_end(&self, asm: &mut Asm, nest: &Nest) -> usize {
        let stripes =
            nest.bounds.iter().filter(|it| !nest.reduces[it.along] && it.moves.iter().any(|it| *it != 0));
        let lefts: Vec<Cursor> = stripes.filter_map(|it| self.0[it.along]).collect();
        lefts.iter().for_each(|&left| asm.begin_bounded_loop(1, left, [1, 1], []));
        asm.hoist_no_further();
        lefts.len()
    }

    pub fn of(&self, d: usize) -> Option<Cursor> {
        self.0[d]
    }

    /// The same for the loops that `keeps` accepts.
    pub fn only(mut self, keeps: impl Fn(usize) -> bool) -> Self {
        (0..MAX_LOOPS).filter(|&d| !keeps(d)).for_each(|d| self.0[d] = None);
        self
    }

    /// Opens a loop over `count` pieces of `size` along `d`.
    pub fn begin_loop(
        &self,
        asm: &mut Asm,
        d: usize,
        [count, size]: [usize; 2],
        steps: impl IntoIterator<Item = (Cursor, Step)>,
    ) {
        match self.0[d] {
            Some(left) => {
                let steps = steps.into_iter().chain([(left, Step::by(-(size as i64)))]);
                asm.begin_bounded_loop(count, left, [1, size], steps);
            }
            None => asm.begin_loop(count, steps),
        }
    }
}
