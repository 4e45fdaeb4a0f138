//! Chooses which buffers stay in DTCM from one nest to the next.

use std::ops::Range;

use coralnpu_target::ROW_BYTES;

use super::choose::Options;
use super::lifetime::Lifetime;
use crate::kernel::Home;

/// How many of the buffers that are live with it one that was left out tries to replace.
const RIVALS: usize = 6;

/// Consecutive items with no general kernel among them.
pub struct Stretch<'a> {
    pub items: Range<usize>,
    /// For every item of the flow: its options if it is a tuned nest, and how often it runs.
    pub options: &'a [Option<Options<'a>>],
    pub times: &'a [u64],
    /// The buffers that could stay, in the order of their first use.
    pub candidates: Vec<&'a Lifetime>,
    pub dtcm: Range<u32>,
}

#[derive(Clone)]
pub struct Residency {
    /// One for each buffer of the flow.
    pub homes: Vec<Home>,
    /// For each item of the stretch: the longest piece of DTCM that no buffer holds, and the bytes that buffers do.
    pub workspaces: Vec<Range<u32>>,
    pub resident_bytes: Vec<u32>,
}

/// DTCM, as the nests run in order.
struct Occupancy {
    memory: Range<u32>,
    /// The addresses of each live buffer, from low to high, and the last nest that uses it.
    taken: Vec<(Range<u32>, usize)>,
}

impl Occupancy {
    fn gaps(&self) -> impl DoubleEndedIterator<Item = Range<u32>> {
        let start =
            |index: usize| index.checked_sub(1).map_or(self.memory.start, |before| self.taken[before].0.end);
        (0..=self.taken.len()).map(move |index| {
            start(index)..self.taken.get(index).map_or(self.memory.end, |next| next.0.start)
        })
    }

    /// Frees what `nest` and later ones do not use.
    fn advance_to(&mut self, nest: usize) {
        self.taken.retain(|(_, last)| *last >= nest);
    }

    /// Takes room at either end of the memory, which leaves the middle in one piece.
    fn take(&mut self, buffer: &Lifetime) -> Option<u32> {
        let bytes = (buffer.bytes as u32).next_multiple_of(ROW_BYTES);
        let fits = |gap: &Range<u32>| gap.len() >= bytes as usize;
        let (low, high) = (self.gaps().find(fits)?.start, self.gaps().rfind(fits)?.end);
        let is_nearer_top = self.memory.end - high < low - self.memory.start;
        let start = if is_nearer_top { high - bytes } else { low };
        let position = self.taken.partition_point(|(other, _)| other.start < start);
        self.taken.insert(position, (start..start + bytes, *buffer.items.end()));
        Some(start)
    }
}

impl Stretch<'_> {
    /// Keeps a buffer in DTCM if that saves more than its neighbours lose by smaller tiles. The others stay at `homes`.
    pub fn plan(&self, homes: Vec<Home>) -> Residency {
        let count = self.items.len();
        let all_external =
            Residency { homes, workspaces: vec![self.dtcm.clone(); count], resident_bytes: vec![0; count] };
        let mut resident = vec![false; all_external.homes.len()];
        let mut best = all_external.clone();
        let mut by_traffic: Vec<&Lifetime> =
            self.candidates.iter().copied().filter(|it| it.bytes <= self.dtcm.len()).collect();
        by_traffic.sort_by_key(|it| {
            std::cmp::Reverse(it.bytes.next_multiple_of(ROW_BYTES as usize) as u64 * it.uses)
        });
        // Moves each of `buffers` to the other memory, if that is faster.
        let mut try_moving = |buffers: &[&Lifetime], resident: &mut [bool]| {
            buffers.iter().for_each(|it| resident[it.buffer] ^= true);
            match self
                .with_resident(&all_external, resident)
                .filter(|trial| self.beats(trial, &best, buffers))
            {
                Some(trial) => best = trial,
                None => buffers.iter().for_each(|it| resident[it.buffer] ^= true),
            }
        };
        by_traffic.iter().for_each(|buffer| try_moving(&[buffer], &mut resident));
        // The first to be taken may have crowded out a neighbour that gains more.
        for outside in &by_traffic {
            for inside in by_traffic.iter().filter(|it| it.overlaps(outside)).take(RIVALS) {
                if resident[inside.buffer] && !resident[outside.buffer] {
                    try_moving(&[outside, inside], &mut resident);
                }
            }
        }
        best
    }

    /// Whether `trial` is faster than `other`, from which it differs in where `moved` are.
    fn beats(&self, trial: &Residency, other: &Residency, moved: &[&Lifetime]) -> bool {
        let room = |plan: &Residency, item: usize| plan.workspaces[item - self.items.start].len();
        let is_affected = |item: &usize| {
            moved.iter().any(|it| it.items.contains(item)) || room(trial, *item) != room(other, *item)
        };
        let nest = |item: usize| Some((item, self.options[item].as_ref()?));
        let affected: Vec<_> = self.items.clone().filter(is_affected).filter_map(nest).collect();
        let best = |plan: &Residency, (item, options): (usize, &Options)| {
            options.ranked(&plan.homes, room(plan, item)).first().copied()
        };
        // If it only moves buffers in, and every tiling still fits, there is no need to search for others.
        let still_fits = |&nest: &(usize, &Options)| {
            best(other, nest).is_some_and(|it| it.workspace_bytes <= room(trial, nest.0))
        };
        if moved.iter().all(|it| !trial.homes[it.names[0].0].is_external()) && affected.iter().all(still_fits)
        {
            return true;
        }
        let cycles = |plan: &Residency| {
            affected
                .iter()
                .map(|&nest| Some(best(plan, nest)?.cycles.saturating_mul(self.times[nest.0])))
                .try_fold(0, |sum: u64, it| Some(sum.saturating_add(it?)))
        };
        cycles(trial).is_some_and(|mine| cycles(other).is_none_or(|theirs| mine < theirs))
    }

    /// `None` if the `resident` buffers do not fit.
    fn with_resident(&self, all_external: &Residency, resident: &[bool]) -> Option<Residency> {
        let mut occupancy = Occupancy { memory: self.dtcm.clone(), taken: Vec::new() };
        let mut plan = all_external.clone();
        let mut buffers = self.candidates.iter().filter(|it| resident[it.buffer]).peekable();
        for (index, item) in self.items.clone().enumerate() {
            occupancy.advance_to(item);
            while let Some(buffer) = buffers.next_if(|it| *it.items.start() == item) {
                let start = occupancy.take(buffer)?;
                buffer
                    .names
                    .iter()
                    .for_each(|&(name, offset)| plan.homes[name] = Home::Dtcm { address: start + offset });
            }
            plan.workspaces[index] = occupancy.gaps().max_by_key(Range::len)?;
            plan.resident_bytes[index] = occupancy.taken.iter().map(|(it, _)| it.end - it.start).sum();
        }
        Some(plan)
    }
}
