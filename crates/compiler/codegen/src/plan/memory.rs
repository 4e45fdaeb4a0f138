//! Gives each buffer its address: in DTCM, in the arena, in a binding or among the constants.

use std::ops::Range;

use coralnpu_graph::facts::Role;
use coralnpu_image::{Base, Pointer, table};
use coralnpu_target::{ROW_BYTES, Target};

use super::ahead::Ahead;
use super::arena::{self, Block};
use super::choose::Options;
use super::facts::Held;
use super::lifetime::{Lifetime, lifetimes};
use super::limits::usable_dtcm;
use super::residency::Stretch;
use crate::flow::{BufferId, Claim, Flow, Item, Nesting, Place};
use crate::kernel::{Home, prefetch};

/// The search for residency is quadratic in the items of a stretch. A cut costs one trip through external memory.
const MAX_STRETCH: usize = 1024;

/// How many bindings there are of each kind, in their order.
#[derive(Clone, Copy)]
pub struct Bindings {
    pub inputs: usize,
    pub states: usize,
    pub outputs: usize,
    /// Whether the inputs and outputs have room in the arena.
    pub have_rooms: bool,
}

impl Bindings {
    pub fn count(self) -> usize {
        self.inputs + self.states + self.outputs
    }
}

pub struct Memory {
    /// For each buffer, and then for the constants of each item: how tuned code finds it, and where it is if that is outside DTCM.
    pub homes: Vec<Home>,
    pub pointers: Vec<Pointer>,
    /// For each buffer, the bytes that a turn of the repeat at each depth moves it.
    pub moves: Vec<Vec<i64>>,
    /// Where the address table has the turns.
    pub turns_slot: u32,
    /// For each item: the DTCM that it may use for tiles, and the bytes that the table and buffers hold meanwhile.
    pub workspaces: Vec<Range<u32>>,
    pub held_bytes: Vec<u32>,
    /// The room of each binding in the arena.
    pub rooms: Vec<Option<u32>>,
    /// All ones if that is past 4 GiB, so that the image does not fit any memory.
    pub arena_bytes: u32,
    pub held: Vec<Held>,
    /// Those that are not packed for a nest.
    pub constants: Vec<u8>,
}

pub fn plan(
    flow: &Flow,
    options: &[Option<Options>],
    (nestings, aheads): (&[Nesting], &[Option<Ahead>]),
    bindings: Bindings,
    target: &Target,
) -> Memory {
    let times: Vec<u64> = nestings.iter().map(|it| it.runs).collect();
    let lifetimes = lifetimes(flow, &times);
    // A nest's constants could be held for all of the innermost repeat, unless each turn of that has its own,
    // or from when the DMA engine starts to fetch them.
    let held = |(index, options): (usize, &Option<Options>)| {
        let (options, nesting) = (options.as_ref()?, nestings[index]);
        let (buffer, bytes) = (options.constants, options.constant_bytes);
        let (items, bytes, claim) = match (aheads[index], nesting.inner) {
            (Some(ahead), _) => (ahead.during..=index, bytes + prefetch::descriptor_bytes(1), Claim::None),
            (None, Some((start, end))) if bytes > 0 && (nesting.depth > 1 || options.nest.slices() == 1) => {
                (start..=end, bytes, Claim::Expected)
            }
            _ => return None,
        };
        Some(Lifetime {
            buffer,
            bytes,
            items,
            uses: nesting.runs,
            claim,
            names: vec![(buffer, 0)],
            is_pointed_to: false,
        })
    };
    let weights: Vec<Lifetime> = options.iter().enumerate().filter_map(held).collect();
    let moves: Vec<Vec<i64>> = BufferId::all(&flow.buffers).map(|it| flow.locate(it).1.strides).collect();
    let turns_slot = table::binding_offset(bindings.count());
    let reserved =
        table::reserved_bytes(bindings.count() + nestings.iter().map(|it| it.depth).max().unwrap_or(0));
    let dtcm = usable_dtcm(target);
    let dtcm = (dtcm.start + reserved).min(dtcm.end)..dtcm.end;

    let mut homes = vec![Home::External { slot: Base::Arena.slot(), offset: 0 }; flow.buffers.len()];
    homes.resize(homes.len() + times.len(), Home::External { slot: Base::Constants.slot(), offset: 0 });
    let (mut workspaces, mut held_bytes) = (vec![dtcm.clone(); times.len()], vec![reserved; times.len()]);
    for items in stretches(flow) {
        let could_stay = |it: &&Lifetime| {
            flow.buffers.get(it.buffer.0).is_none_or(|it| it.place == Place::Free)
                && !it.is_pointed_to
                && items.contains(it.items.start())
                && items.contains(it.items.end())
        };
        let mut candidates: Vec<_> = lifetimes.iter().chain(&weights).filter(could_stay).collect();
        candidates.sort_by_key(|it| *it.items.start());
        let stretch =
            Stretch { items: items.clone(), options, times: &times, candidates, dtcm: dtcm.clone() };
        let residency = stretch.plan(homes);
        homes = residency.homes;
        workspaces[items.clone()].clone_from_slice(&residency.workspaces);
        held_bytes[items].iter_mut().zip(residency.resident_bytes).for_each(|(held, bytes)| *held += bytes);
    }

    let external: Vec<&Lifetime> = lifetimes.iter().filter(|it| homes[it.names[0].0].is_external()).collect();
    let (offsets, arena_bytes, held) = pack_arena(flow, &external, bindings);
    let mut pointers =
        vec![Pointer { slot: 0, base: Base::Arena, offset: 0, strides: Vec::new() }; homes.len()];
    let mut constants = Vec::new();
    for lifetime in external {
        let (base, start) = match &flow.buffers[lifetime.buffer].place {
            Place::Binding(binding) => (Base::Binding(*binding), 0),
            Place::Constant(bytes) => (Base::Constants, append_rows(&mut constants, bytes)),
            _ => (Base::Arena, offsets[lifetime.buffer].unwrap_or(0)),
        };
        for &(name, offset) in &lifetime.names {
            let offset = start.wrapping_add(offset);
            let mut strides: Vec<_> = moves[name].iter().map(|&stride| stride as i32).collect();
            while strides.pop_if(|stride| *stride == 0).is_some() {}
            homes[name] = Home::External { slot: base.slot(), offset };
            pointers[name] = Pointer { slot: base.slot(), base, offset, strides };
        }
    }
    let mut rooms = vec![None; bindings.count()];
    for (buffer, offset) in flow.buffers.iter().zip(offsets) {
        if let Place::Binding(binding) = buffer.place {
            rooms[binding] = offset;
        }
    }
    Memory { homes, pointers, moves, turns_slot, workspaces, held_bytes, rooms, arena_bytes, held, constants }
}

/// Adds `bytes` in whole rows, and gives where they start.
pub fn append_rows(constants: &mut Vec<u8>, bytes: &[u8]) -> u32 {
    let start = constants.len();
    constants.extend(bytes);
    constants.resize(constants.len().next_multiple_of(ROW_BYTES as usize), 0);
    start as u32
}

fn stretches(flow: &Flow) -> Vec<Range<usize>> {
    let mut all = vec![Range::default()];
    for (index, item) in flow.items.iter().enumerate() {
        match all.last_mut() {
            _ if matches!(item, Item::General { .. }) => {}
            Some(last) if last.end == index && last.len() < MAX_STRETCH => last.end += 1,
            _ => all.push(index..index + 1),
        }
    }
    all
}

/// The offset of each buffer that has room in the arena, its size, and what it holds.
///
/// An input is there from before the first item, and a result until after the last.
fn pack_arena(flow: &Flow, external: &[&Lifetime], bindings: Bindings) -> (Vec<Option<u32>>, u32, Vec<Held>) {
    let mut used = vec![None; flow.buffers.len()];
    external.iter().for_each(|it| used[it.buffer] = Some((*it.items.start(), *it.items.end())));
    let end = flow.items.len();
    let block = |buffer: BufferId| {
        let items = match flow.buffers[buffer].place {
            Place::Free => used[buffer].map(|(first, last)| first..=last)?,
            _ if !bindings.have_rooms => return None,
            Place::Binding(it) if it < bindings.inputs => 0..=used[buffer].map_or(0, |(_, last)| last),
            Place::Binding(it) if it >= bindings.inputs + bindings.states => {
                used[buffer].map_or(end, |it| it.0)..=end
            }
            _ => return None,
        };
        Some((buffer, Block { bytes: flow.buffers[buffer].bytes as u64, items }))
    };
    let (buffers, blocks): (Vec<_>, Vec<_>) = BufferId::all(&flow.buffers).filter_map(block).unzip();
    let (starts, bytes) = arena::pack(&blocks);
    let mut offsets = vec![None; flow.buffers.len()];
    let Ok(bytes) = u32::try_from(bytes) else { return (offsets, u32::MAX, Vec::new()) };
    let held = |((&buffer, Block { bytes, items }), &offset): ((&BufferId, Block), &u64)| {
        let role = match flow.buffers[buffer].place {
            Place::Binding(it) if it < bindings.inputs => Role::Input,
            Place::Binding(_) => Role::Result,
            _ => Role::Tensor,
        };
        Held { offset, bytes, items, role }
    };
    let held = buffers.iter().zip(blocks).zip(&starts).map(held).collect();
    buffers.into_iter().zip(starts).for_each(|(buffer, start)| offsets[buffer] = Some(start as u32));
    (offsets, bytes, held)
}
