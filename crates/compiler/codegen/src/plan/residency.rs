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

impl<'a> Stretch<'a> {
    /// Keeps a buffer in DTCM if that saves more than its neighbours lose by smaller tiles. The others stay at `homes`.
    pub fn plan(&self, homes: Vec<Home>) -> Residency {
        let count = self.items.len();
        let all_external =
            Residency { homes, workspaces: vec![self.dtcm.clone(); count], resident_bytes: vec![0; count] };
        let mut resident = vec![false; all_external.homes.len()];
        let mut best = all_external.clone();
        let mut by_traffic: Vec<&Lifetime> =
            self.candidates.iter().copied().filter(|it| it.bytes <= self.dtcm.len()).collect();
        by_traffic.sort_by_key(|it| std::cmp::Reverse((it.claim, u64::from(rows(it)) * it.uses)));
        // Moves each of `buffers` to the other memory, if that is faster.
        let mut try_moving = |buffers: &[&Lifetime], resident: &mut [bool]| {
            buffers.iter().for_each(|it| resident[it.buffer] ^= true);
            // Laying all out anew may pack better, but may also upset a tight fit far away.
            let trials: [&dyn Fn() -> Option<Residency>; 2] =
                [&|| self.with_one_more(&all_external, &best, buffers), &|| {
                    self.with_resident(&all_external, resident)
                }];
            match trials.iter().filter_map(|trial| trial()).find(|trial| self.beats(trial, &best, buffers)) {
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
        // What made way for one may have left room for more.
        for buffer in &by_traffic {
            if !resident[buffer.buffer] {
                try_moving(&[buffer], &mut resident);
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
            let (item, options) = nest;
            let held = if trial.homes[options.constants].is_external() {
                usize::MAX
            } else {
                options.constant_bytes
            };
            best(other, nest)
                .is_some_and(|it| it.workspace_bytes <= room(trial, item) && it.constant_bytes <= held)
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
        let mut placed: Vec<(&Lifetime, u32)> = Vec::new();
        for buffer in self.candidates.iter().filter(|it| resident[it.buffer]) {
            // Either end of the memory, which leaves the middle in one piece.
            let starts = self.starts(&placed, buffer);
            let distance = |start: &u32| (start - self.dtcm.start).min(self.dtcm.end - start - rows(buffer));
            placed.push((buffer, starts.into_iter().min_by_key(distance)?));
        }
        Some(self.laid_out(all_external, &placed))
    }

    /// `plan` with the first of `moved` put where it leaves the most room, and without the others.
    fn with_one_more(
        &self,
        all_external: &Residency,
        plan: &Residency,
        moved: &[&Lifetime],
    ) -> Option<Residency> {
        let address = |it: &&'a Lifetime| match plan.homes[it.names[0].0] {
            Home::Dtcm { address } if moved.iter().all(|other| other.buffer != it.buffer) => {
                Some((*it, address - it.names[0].1))
            }
            _ => None,
        };
        let (buffer, mut placed): (_, Vec<_>) =
            (moved[0], self.candidates.iter().filter_map(address).collect());
        let near: Vec<_> = placed.iter().copied().filter(|it| it.0.overlaps(buffer)).collect();
        let room = |&start: &u32| {
            let all = [&near[..], &[(buffer, start)]].concat();
            let rooms = buffer.items.clone().map(|item| self.workspace(&all, item).0.len());
            rooms.fold((usize::MAX, 0), |(least, sum), it| (least.min(it), sum + it))
        };
        placed.push((buffer, self.starts(&near, buffer).into_iter().rev().max_by_key(room)?));
        Some(self.laid_out(all_external, &placed))
    }

    /// The free pieces of DTCM between `placed`, from low to high.
    fn gaps<'b>(&self, placed: impl Iterator<Item = &'b (&'b Lifetime, u32)>) -> Vec<Range<u32>> {
        let mut taken: Vec<_> = placed.map(|&(buffer, start)| (start, start + rows(buffer))).collect();
        taken.sort_unstable();
        let mut free = self.dtcm.start;
        let ends = taken.into_iter().chain([(self.dtcm.end, self.dtcm.end)]);
        ends.map(|(start, end)| {
            let gap = free..start.max(free);
            free = free.max(end);
            gap
        })
        .collect()
    }

    /// Where `buffer` could start: at either end of each gap that it fits for all of its life.
    fn starts(&self, placed: &[(&Lifetime, u32)], buffer: &Lifetime) -> Vec<u32> {
        let gaps = self.gaps(placed.iter().filter(|it| it.0.overlaps(buffer))).into_iter();
        gaps.filter(|gap| gap.len() >= rows(buffer) as usize)
            .flat_map(|gap| [gap.start, gap.end - rows(buffer)])
            .collect()
    }

    /// The longest piece of DTCM that no buffer holds during an item, and the bytes that buffers do.
    fn workspace(&self, placed: &[(&Lifetime, u32)], item: usize) -> (Range<u32>, u32) {
        let live = || placed.iter().filter(|it| it.0.items.contains(&item));
        (
            self.gaps(live()).into_iter().max_by_key(Range::len).unwrap_or_default(),
            live().map(|it| rows(it.0)).sum(),
        )
    }

    fn laid_out(&self, all_external: &Residency, placed: &[(&Lifetime, u32)]) -> Residency {
        let (mut homes, mut live) = (all_external.homes.clone(), vec![Vec::new(); self.items.len()]);
        for &(buffer, start) in placed {
            buffer
                .names
                .iter()
                .for_each(|&(name, offset)| homes[name] = Home::Dtcm { address: start + offset });
            buffer.items.clone().for_each(|item| live[item - self.items.start].push((buffer, start)));
        }
        let (workspaces, resident_bytes) =
            self.items.clone().zip(live).map(|(item, live)| self.workspace(&live, item)).unzip();
        Residency { homes, workspaces, resident_bytes }
    }
}

/// Its bytes, in whole rows.
fn rows(buffer: &Lifetime) -> u32 {
    (buffer.bytes as u32).next_multiple_of(ROW_BYTES)
}
