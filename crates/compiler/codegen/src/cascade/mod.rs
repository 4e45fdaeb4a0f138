//! Runs several layers piece by piece, so that the tensors between them never leave DTCM.
//!
//! A **cascade** is a repeat around smaller copies of consecutive nests. It is cut into stripes of rows, into slices of
//! channels, or into stripes within slices or within the items of a batch. Dynamic programming over a formula chooses where cascades begin and end,
//! how each is cut, and with that which whole tensors are expected to stay in DTCM. The planner has the last word.

mod cost;
mod link;
mod rows;
mod segment;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use coralnpu_graph::Element;
use coralnpu_target::Target;

use self::cost::Costs;
use self::link::Link;
use self::segment::{Inner, Outside, Segment};
use crate::flow::{Buffer, BufferId, Claim, Does, Flow, Item, Place};
use crate::kernel::matrix::SIDE;
use crate::nest::Nest;

/// The most nests in a cascade. Their code must fit ITCM together, which is the tighter limit unless that is large.
const MAX_LINKS: usize = 10;

/// How many sets of resident buffers are followed past each nest.
const STATES: usize = 4;

/// With more stripes than this, a ragged last one wastes little.
const MAX_EVEN_STRIPES: i64 = 32;

/// The formula is rough, so a cascade must gain this share to be taken.
const MARGIN: f64 = 1.02;

pub fn form(flow: &mut Flow, target: &Target, dtcm_bytes: usize) {
    let items = std::mem::take(&mut flow.items);
    let survey = Survey::new(flow, &items, target);
    let mut replaced = vec![false; items.len()];
    let mut made: BTreeMap<usize, Vec<Item>> = BTreeMap::new();
    for (links, path) in survey.choose(target, dtcm_bytes) {
        path.resident.iter().for_each(|&it| flow.buffers[it].claim = Claim::Expected);
        let Some(segment) = path.cascade else { continue };
        let positions = &survey.positions[links];
        let fills =
            segment.inner.iter().filter_map(|it| survey.uses.get(it.buffer.0)).flat_map(|it| &it.fills);
        positions.iter().chain(fills).for_each(|&position| replaced[position] = true);
        made.insert(positions[positions.len() - 1], repeats(flow, segment, BufferId(survey.uses.len())));
    }
    for (position, item) in items.into_iter().enumerate() {
        flow.items.extend(
            made.remove(&position).into_iter().flatten().chain((!replaced[position]).then_some(item)),
        );
    }
}

/// The items of a cascade. Its buffers from `first_new` on are yet to be made.
fn repeats(flow: &mut Flow, mut segment: Segment, first_new: BufferId) -> Vec<Item> {
    let mut new = BTreeMap::new();
    for inner in &mut segment.inner {
        if inner.buffer >= first_new {
            inner.buffer = *new.entry(inner.buffer).or_insert(flow.buffer(0, Place::Free));
        }
        flow.buffers[inner.buffer] = Buffer { bytes: inner.bytes, place: Place::Free, claim: Claim::Needed };
    }
    let walks = segment.before.iter_mut().chain(&mut segment.links).flat_map(Link::walks_mut);
    walks.for_each(|walk| walk.buffer = *new.get(&walk.buffer).unwrap_or(&walk.buffer));

    let mut nests = |links: &[Link]| -> Vec<Item> {
        links.iter().map(|link| Item::Nest(link.nest(flow).into())).collect()
    };
    let (before, body) = (nests(&segment.before), nests(&segment.links));
    let outputs = segment.links.iter().map(|it| it.write.buffer).filter(|&it| segment.inner(it).is_none());
    let outputs: Vec<BufferId> = outputs.collect();
    let lasting = segment.inner.iter().filter(|it| it.lasts).map(|it| it.buffer).chain(outputs.clone());
    let repeat = |count: usize, carried, body: Vec<Item>| {
        [Item::Repeat { count: count as u32, carried }].into_iter().chain(body).chain([Item::End])
    };
    let turns = if segment.stripes > 1 { segment.stripes } else { segment.slices };
    let inner = before.into_iter().chain(repeat(turns, lasting.collect(), body)).collect();
    if segment.stripes > 1 && segment.slices > 1 {
        repeat(segment.slices, outputs, inner).collect()
    } else {
        inner
    }
}

/// The positions of the items that use a buffer that is no view.
#[derive(Clone, Default)]
struct Uses {
    fills: Vec<usize>,
    writers: Vec<usize>,
    readers: Vec<usize>,
}

struct Survey<'a> {
    items: &'a [Item],
    buffers: Vec<Buffer>,
    roots: Vec<BufferId>,
    is_plain: Vec<bool>,
    /// Whether a dimension has a length that is known only at run time. Stripes are then all alike.
    has_lengths: bool,
    uses: Vec<Uses>,
    /// Every item but the fills, and each as a link if it can be one.
    positions: Vec<usize>,
    links: Vec<Option<Link<'a>>>,
}

/// The cheapest way found to a position with some buffers in DTCM.
#[derive(Clone)]
struct Path<'a> {
    cycles: f64,
    resident: Vec<BufferId>,
    /// The position and the path before its last segment, and that segment if it is a cascade.
    from: (usize, usize),
    cascade: Option<Segment<'a>>,
}

fn fill_value(nest: &Nest) -> Option<(Element, i64)> {
    Some((nest.output_element(), nest.exprs.as_const(nest.result).filter(|_| nest.reduction.is_none())?))
}

impl<'a> Survey<'a> {
    fn new(flow: &Flow, items: &'a [Item], target: &Target) -> Self {
        let roots: Vec<BufferId> = BufferId::all(&flow.buffers).map(|it| flow.locate(it).0).collect();
        let mut uses = vec![Uses::default(); roots.len()];
        let is_plain = flow.plain_buffers();
        let (mut positions, mut links, mut depth) = (Vec::new(), Vec::new(), 0);
        for (position, item) in items.iter().enumerate() {
            depth += i32::from(matches!(item, Item::Repeat { .. })) - i32::from(matches!(item, Item::End));
            let nest = item.nest().filter(|_| depth == 0);
            if let Some(fill) = nest.filter(|it| fill_value(it).is_some()) {
                uses[roots[fill.output.buffer]].fills.push(position);
                continue;
            }
            for touch in flow.touches(item) {
                let uses = &mut uses[touch.root];
                if touch.does == Does::Read { &mut uses.readers } else { &mut uses.writers }.push(position);
            }
            positions.push(position);
            links.push(nest.and_then(|it| Link::of(it, target.features)));
        }
        let has_lengths = !flow.lengths.is_empty();
        Self { items, buffers: flow.buffers.clone(), roots, is_plain, has_lengths, uses, positions, links }
    }

    /// `None` unless all that the links but the last write is theirs alone.
    fn segment(&self, links: Range<usize>) -> Option<Segment<'a>> {
        let span = self.positions[links.start]..=self.positions[links.end - 1];
        let all: Vec<Link> = self.links[links.clone()].iter().cloned().collect::<Option<_>>()?;
        let inner = |(link, &position): (&Link, &usize)| {
            let (buffer, Uses { fills, writers, readers }) =
                (link.write.buffer, &self.uses[link.write.buffer]);
            let values: Vec<_> = fills.iter().filter_map(|&it| fill_value(self.items[it].nest()?)).collect();
            let is_own = self.is_plain[buffer]
                && *writers == [position]
                && !readers.is_empty()
                && readers.iter().all(|it| span.contains(it) && *it > position)
                && fills.iter().all(|it| *it < position)
                && values.iter().all(|it| *it == values[0] && it.0.bytes() == link.write.element.bytes());
            is_own.then(|| Inner {
                buffer,
                bytes: self.buffers[buffer].bytes,
                padding: values.first().copied(),
                lasts: false,
            })
        };
        let (last, rest) = all.split_last()?;
        let inner: Vec<Inner> = rest.iter().zip(&self.positions[links]).map(inner).collect::<Option<_>>()?;
        // The links run where the last one stood, after any fills between them, and while the last one writes.
        let is_disturbed = |buffer: BufferId| {
            let root = self.roots[buffer];
            inner.iter().all(|it| it.buffer != root)
                && (root == self.roots[last.write.buffer]
                    || self.uses[root].fills.iter().any(|it| span.contains(it)))
        };
        let is_safe =
            rest.is_empty() || !all.iter().flat_map(|it| &it.reads).any(|it| is_disturbed(it.buffer));
        Segment { before: Vec::new(), links: all, inner, slices: 1, stripes: 1 }.aligned().filter(|_| is_safe)
    }

    /// The steps of the cheapest path, each with the links that it takes.
    fn choose(&self, target: &Target, dtcm_bytes: usize) -> Vec<(Range<usize>, Path<'a>)> {
        let mut paths = vec![vec![Path { cycles: 0.0, resident: Vec::new(), from: (0, 0), cascade: None }]];
        for end in 1..=self.links.len() {
            let mut found = Vec::new();
            for start in (end.saturating_sub(MAX_LINKS)..end).rev() {
                let Some(segment) = self.segment(start..end) else { continue };
                for (index, path) in paths[start].iter().enumerate() {
                    found.extend(self.extend(path, (start, index), &segment, target, dtcm_bytes));
                }
            }
            // What is no link, or fits nowhere, costs the same on every path.
            if found.is_empty() {
                let is_general = self.items[self.positions[end - 1]].general_step().is_some();
                found.extend(paths[end - 1].iter().enumerate().map(|(index, path)| Path {
                    cycles: path.cycles,
                    resident: if is_general { Vec::new() } else { path.resident.clone() },
                    from: (end - 1, index),
                    cascade: None,
                }));
            }
            found.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
            let mut best: Vec<Path> = Vec::new();
            for mut path in found {
                path.resident.retain(|&it| self.uses[it].readers.last() > Some(&self.positions[end - 1]));
                let is_wanted = best.len() < STATES || path.resident.is_empty();
                best.extend(
                    (is_wanted && best.iter().all(|it| it.resident != path.resident)).then_some(path),
                );
            }
            paths.push(best);
        }
        let (mut at, mut steps) = ((self.links.len(), 0), Vec::new());
        while at.0 > 0 {
            let (end, path) = (at.0, paths[at.0].swap_remove(at.1));
            at = path.from;
            steps.push((at.0..end, path));
        }
        steps
    }

    /// The paths that follow `path` with `segment`, whose result stays in DTCM or does not.
    fn extend(
        &self,
        path: &Path,
        from: (usize, usize),
        segment: &Segment<'a>,
        target: &Target,
        dtcm_bytes: usize,
    ) -> Vec<Path<'a>> {
        let output = self.roots[segment.last().write.buffer];
        let mut choices = vec![path.resident.clone()];
        if self.buffers[output].place == Place::Free && !path.resident.contains(&output) {
            choices.push([&path.resident[..], &[output]].concat());
        }
        let follow = |resident: Vec<BufferId>| {
            let room = dtcm_bytes.checked_sub(resident.iter().map(|&it| self.buffers[it].bytes).sum())?;
            let is_resident = |buffer: BufferId| resident.contains(&self.roots[buffer]);
            let costs = Costs { target, is_resident: &is_resident, room };
            let (cycles, cascade) = if segment.links.len() == 1 {
                (costs.cycles(segment)?, None)
            } else {
                let bytes = |buffer: BufferId| self.buffers[buffer].bytes;
                let outside =
                    Outside { bytes: &bytes, is_resident: &is_resident, next: BufferId(self.uses.len()) };
                cheapest_cut(segment, &outside, &costs, self.has_lengths)
                    .map(|(cycles, cut)| (cycles * MARGIN, Some(cut)))?
            };
            Some(Path { cycles: path.cycles + cycles, resident, from, cascade })
        };
        choices.into_iter().filter_map(follow).collect()
    }
}

fn cheapest_cut<'a>(
    segment: &Segment<'a>,
    outside: &Outside,
    costs: &Costs,
    has_lengths: bool,
) -> Option<(f64, Segment<'a>)> {
    let mut best: Option<(f64, Segment)> = None;
    // If it all fits as it is, cutting it only pays where that saves fetching something again.
    if !segment.rereads(outside) && costs.cycles(&segment.clone().with_padding()).is_some() {
        return None;
    }
    let mut offer = |cut: Segment<'a>| {
        let cut = cut.with_padding();
        let Some(cycles) = costs.cycles(&cut) else { return false };
        let is_uneven = |link: &Link| link.turns.is_some();
        if !(has_lengths && cut.stripes > 1 && cut.links.iter().any(is_uneven))
            && best.as_ref().is_none_or(|(least, _)| cycles < *least)
        {
            best = Some((cycles, cut));
        }
        true
    };
    let channels = segment.channels().unwrap_or(1);
    let is_even = |slices: &usize| {
        *slices == 1 || channels.is_multiple_of(*slices) && (channels / slices).is_multiple_of(SIDE / 2)
    };
    for slices in (1..=(channels / SIDE).max(1)).filter(is_even) {
        let sliced = segment.sliced(slices);
        if slices > 1 && offer(sliced.clone()) {
            sliced.fetching(outside).map(&mut offer);
            continue;
        }
        offer_stripes(&sliced, outside, &mut offer);
    }
    if let Some(batched) = segment.batched() {
        offer_stripes(&batched, outside, &mut offer);
    }
    best
}

/// Offers ever longer stripes, for as long as `offer` says that they fit.
fn offer_stripes<'a>(segment: &Segment<'a>, outside: &Outside, offer: &mut impl FnMut(Segment<'a>) -> bool) {
    let Some(least) = segment.least_rows().and_then(|it| it.last().copied()) else { return };
    let extent = segment.last().extents[segment.last().slowest] as i64;
    // Every count up to eight, then ever fewer, and those that leave no remainder.
    let sparse = std::iter::successors(Some(1), |it| Some(it + 1 + it / 8)).map(|it| it * least);
    let divisors = (2..=MAX_EVEN_STRIPES).filter(|it| extent % (it * least) == 0).map(|it| extent / it);
    let mut misfits = 0;
    for rows in sparse.take_while(|rows| *rows < extent).chain(divisors).collect::<BTreeSet<_>>() {
        misfits += i32::from(!segment.striped(rows, outside).is_some_and(&mut *offer));
        if misfits > 2 {
            break;
        }
    }
}
