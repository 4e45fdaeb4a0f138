//! Plans memory across the nests of a chain: which buffers stay in DTCM, and where the others go.

use std::ops::{Range, RangeInclusive};

use coralnpu_image::{Base, table};
use coralnpu_target::ROW_BYTES;

use super::choose::Options;
use crate::kernel::Home;
use crate::nest::{BufferId, Program};

/// How many of the buffers that are live with it one that was left out tries to replace.
const RIVALS: usize = 6;

#[derive(Clone)]
pub struct MemoryPlan {
    pub homes: Vec<Home>,
    /// For each nest: the longest stretch of DTCM that no buffer holds, and the bytes that buffers do.
    pub workspaces: Vec<Range<u32>>,
    pub resident_bytes: Vec<u32>,
    pub scratch_bytes: u32,
}

/// A buffer that only the chain uses.
#[derive(Clone)]
struct Temporary {
    id: BufferId,
    bytes: u32,
    /// The nests from its first use to its last.
    lifetime: RangeInclusive<usize>,
    uses: usize,
}

impl Temporary {
    fn overlaps(&self, other: &Self) -> bool {
        self.lifetime.start() <= other.lifetime.end() && other.lifetime.start() <= self.lifetime.end()
    }
}

/// One memory, as the nests run in order.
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

    /// Takes room at either end of the memory if `from_both_ends`, which leaves the middle in one piece.
    fn take(&mut self, buffer: &Temporary, from_both_ends: bool) -> Option<u32> {
        let fits = |gap: &Range<u32>| gap.len() >= buffer.bytes as usize;
        let (low, high) = (self.gaps().find(fits)?.start, self.gaps().rfind(fits)?.end);
        let is_nearer_top = from_both_ends && self.memory.end - high < low - self.memory.start;
        let start = if is_nearer_top { high - buffer.bytes } else { low };
        let position = self.taken.partition_point(|(other, _)| other.start < start);
        self.taken.insert(position, (start..start + buffer.bytes, *buffer.lifetime.end()));
        Some(start)
    }
}

/// Keeps a buffer in DTCM if that saves more than its neighbours lose by smaller tiles.
pub fn plan(program: &Program, options: &[Options], dtcm: Range<u32>) -> MemoryPlan {
    let temporaries = temporaries(program);
    let mut resident = vec![false; program.buffers.len()];
    let all_external = MemoryPlan::new(program, &dtcm);
    let mut best = all_external.clone();
    let mut by_traffic: Vec<&Temporary> =
        temporaries.iter().filter(|it| it.bytes as usize <= dtcm.len()).collect();
    by_traffic.sort_by_key(|it| std::cmp::Reverse(it.bytes as usize * it.uses));
    // Moves each of `buffers` to the other memory, if that is faster.
    let mut try_moving = |buffers: &[&Temporary], resident: &mut [bool]| {
        buffers.iter().for_each(|it| resident[it.id] ^= true);
        match all_external
            .with_resident(&temporaries, resident, &dtcm)
            .filter(|trial| trial.beats(&best, buffers, options))
        {
            Some(trial) => best = trial,
            None => buffers.iter().for_each(|it| resident[it.id] ^= true),
        }
    };
    by_traffic.iter().for_each(|buffer| try_moving(&[buffer], &mut resident));
    // The first to be taken may have crowded out a neighbour that gains more.
    for outside in &by_traffic {
        for inside in by_traffic.iter().filter(|it| it.overlaps(outside)).take(RIVALS) {
            if resident[inside.id] && !resident[outside.id] {
                try_moving(&[outside, inside], &mut resident);
            }
        }
    }

    let mut scratch = Occupancy { memory: 0..u32::MAX, taken: Vec::new() };
    for buffer in temporaries.iter().filter(|it| !resident[it.id]) {
        scratch.advance_to(*buffer.lifetime.start());
        // Past 4 GiB there is no room; the image then does not fit external memory.
        let offset = scratch.take(buffer, false).unwrap_or(u32::MAX - buffer.bytes);
        best.homes[buffer.id] = Home::External { slot: Base::Arena.slot(), offset };
        best.scratch_bytes = best.scratch_bytes.max(offset + buffer.bytes);
    }
    best
}

/// In the order of their first use.
fn temporaries(program: &Program) -> Vec<Temporary> {
    let mut found: Vec<Temporary> = Vec::new();
    for (index, nest) in program.nests.iter().enumerate() {
        let buffers = nest.buffers_read().into_iter().chain([nest.output.buffer]);
        for id in buffers.filter(|&id| program.buffers[id].binding.is_none()) {
            match found.iter_mut().rfind(|it| it.id == id) {
                Some(it) => {
                    it.lifetime = *it.lifetime.start()..=index;
                    it.uses += usize::from(id != nest.output.buffer);
                }
                None => {
                    let bytes = (program.buffers[id].bytes as u32).next_multiple_of(ROW_BYTES);
                    found.push(Temporary { id, bytes, lifetime: index..=index, uses: 1 });
                }
            }
        }
    }
    found
}

impl MemoryPlan {
    /// Everything in external memory; the temporaries' offsets there come last.
    fn new(program: &Program, dtcm: &Range<u32>) -> Self {
        let home = |binding: Option<usize>| Home::External {
            slot: binding.map_or(Base::Arena.slot(), table::binding_offset),
            offset: 0,
        };
        let nests = program.nests.len();
        Self {
            homes: program.buffers.iter().map(|buffer| home(buffer.binding)).collect(),
            workspaces: vec![dtcm.clone(); nests],
            resident_bytes: vec![0; nests],
            scratch_bytes: 0,
        }
    }

    /// Whether it is faster than `other`, from which it differs in where `moved` are.
    fn beats(&self, other: &Self, moved: &[&Temporary], options: &[Options]) -> bool {
        let is_affected = |nest: &usize| {
            moved.iter().any(|it| it.lifetime.contains(nest))
                || self.workspaces[*nest].len() != other.workspaces[*nest].len()
        };
        let affected: Vec<usize> = (0..options.len()).filter(is_affected).collect();
        let best = |plan: &Self, nest: usize| {
            options[nest].ranked(&plan.homes, plan.workspaces[nest].len()).first().copied()
        };
        // If it only moves buffers in, and every tiling still fits, there is no need to search for others.
        let still_fits = |&nest: &usize| {
            best(other, nest).is_some_and(|it| it.workspace_bytes <= self.workspaces[nest].len())
        };
        if moved.iter().all(|it| !self.homes[it.id].is_external()) && affected.iter().all(still_fits) {
            return true;
        }
        let cycles = |plan: &Self| {
            affected.iter().map(|&nest| best(plan, nest).map(|it| it.cycles)).sum::<Option<u64>>()
        };
        cycles(self).is_some_and(|mine| cycles(other).is_none_or(|theirs| mine < theirs))
    }

    /// `None` if the `resident` buffers do not fit.
    fn with_resident(&self, temporaries: &[Temporary], resident: &[bool], dtcm: &Range<u32>) -> Option<Self> {
        let mut occupancy = Occupancy { memory: dtcm.clone(), taken: Vec::new() };
        let mut plan = self.clone();
        let mut buffers = temporaries.iter().filter(|it| resident[it.id]).peekable();
        for nest in 0..plan.workspaces.len() {
            occupancy.advance_to(nest);
            while let Some(buffer) = buffers.next_if(|it| *it.lifetime.start() == nest) {
                plan.homes[buffer.id] = Home::Dtcm { address: occupancy.take(buffer, true)? };
            }
            plan.workspaces[nest] = occupancy.gaps().max_by_key(Range::len)?;
            plan.resident_bytes[nest] = occupancy.taken.iter().map(|(it, _)| it.end - it.start).sum();
        }
        Some(plan)
    }
}
