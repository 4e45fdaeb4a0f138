//! Drops the channels whose values are known, or that nothing uses. Training leaves many with no weight but zero.
//!
//! A **family** is the buffers that hold the same channels: the result of a nest that makes them, and of the nests that
//! work on each channel apart, such as depthwise layers and pools. It ends in nests that sum over the channels. Those take
//! what a known channel would add into the start of their sums, which is exact because integer sums wrap.

use std::collections::BTreeMap;

use coralnpu_graph::{Binary, Element};

use crate::expr::{Access, Expr, Exprs, Memory, Node};
use crate::flow::{BufferId, Does, Flow, Item, Place};
use crate::legalize::reduced_sum;
use crate::loops::{Extents, MAX_LOOPS, SINGLE, dense_strides, moving, offsets, per_loop, volume};
use crate::nest::{Nest, Reduction};

/// The channels that are kept are made up to a multiple of this, so that vectors stay whole and aligned.
const GRAIN: usize = 16;

pub fn drop_constant(flow: &mut Flow) {
    let users = flow.users();
    for position in 0..flow.items.len() {
        let Some(family) = Family::of(flow, &users, position) else { continue };
        let Some((kept, known)) = family.kept(flow) else { continue };
        let changed: Vec<(usize, Nest)> =
            family.members.iter().map(|it| (it.position, family.narrowed(flow, it, &kept, &known))).collect();
        changed.into_iter().for_each(|(position, nest)| flow.items[position] = Item::Nest(nest.into()));
        family
            .buffers
            .keys()
            .for_each(|&it| flow.buffers[it].bytes = flow.buffers[it].bytes / family.count * kept.len());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Its loop over channels is parallel.
    Makes,
    Sums,
    /// It pads every channel alike.
    Fills,
}

struct Member {
    position: usize,
    role: Role,
    /// Its loop over the channels, or for a fill the one along which it is contiguous.
    channel: usize,
}

struct Family {
    count: usize,
    /// The bytes of an element of each.
    buffers: BTreeMap<BufferId, usize>,
    /// In order.
    members: Vec<Member>,
}

/// For each buffer and channel, the value that it has everywhere, if that is known.
type Known = BTreeMap<BufferId, Vec<Option<i64>>>;

fn nest_at(flow: &Flow, position: usize) -> &Nest {
    flow.items[position].nest().expect("a member is a nest")
}

/// The input and the weights of an integer sum of products.
fn factors(nest: &Nest) -> Option<(Expr, Expr)> {
    let Reduction { combine: Binary::AddI, term, .. } = nest.reduction? else { return None };
    nest.exprs
        .as_binary(Binary::MulI, term)
        .filter(|(_, weights)| nest.exprs.access(*weights).is_some() && nest.exprs.is_known(*weights))
}

/// For each step of loop `d`, whether `weights` are zero all through it.
fn zero_along(exprs: &Exprs, weights: Expr, d: usize) -> Vec<bool> {
    let span = exprs.span(weights);
    let (inner, mut zero) = (span[d + 1..].iter().product::<usize>(), vec![true; span[d]]);
    for (index, run) in exprs.values(weights, &span).chunks(inner).enumerate() {
        zero[index % span[d]] &= run.iter().all(|it| *it == 0);
    }
    (0..exprs.extents[d]).map(|it| zero[it % span[d]]).collect()
}

impl Family {
    /// The one whose channels the nest at `first` makes, if every user of them is understood.
    fn of(flow: &Flow, users: &[Vec<(usize, Does)>], first: usize) -> Option<Self> {
        let maker = flow.items[first].nest().filter(|it| factors(it).is_some())?;
        let channel = *maker.parallel_loops().last()?;
        let count = Some(maker.extents()[channel]).filter(|count| *count > GRAIN / 2)?;
        let members = vec![Member { position: first, role: Role::Makes, channel }];
        let mut family = Self { count, buffers: BTreeMap::new(), members };
        let mut pending = vec![first];
        while let Some(position) = pending.pop() {
            let writer = nest_at(flow, position);
            let (buffer, bytes) = (writer.output.buffer, writer.output_element().bytes());
            let has_views = flow
                .buffers
                .iter()
                .any(|it| matches!(it.place, Place::Inside(parent, _) if parent == buffer));
            if flow.buffers[buffer].place != Place::Free
                || has_views
                || !flow.buffers[buffer].bytes.is_multiple_of(count * bytes)
            {
                return None;
            }
            family.buffers.insert(buffer, bytes);
            for &(other, does) in users[buffer].iter().filter(|it| **it != (position, Does::Write)) {
                let nest = flow.items[other].nest()?;
                let (role, channel) = match does {
                    Does::Write if other < position && nest.exprs.as_const(nest.result).is_some() => {
                        (Role::Fills, *nest.parallel_loops().last()?)
                    }
                    Does::Write => return None,
                    Does::Read => {
                        let (_, access) =
                            nest.loads().into_iter().find(|(_, it)| it.memory == Memory::Buffer(buffer))?;
                        let d = (0..MAX_LOOPS)
                            .find(|&d| access.strides[d] == bytes as i64 && nest.extents()[d] == count)?;
                        (if nest.reduces[d] { Role::Sums } else { Role::Makes }, d)
                    }
                };
                if family.members.iter().all(|it| it.position != other) {
                    family.members.push(Member { position: other, role, channel });
                    pending.extend((role == Role::Makes).then_some(other));
                }
            }
        }
        family.members.sort_by_key(|it| it.position);
        family.members.iter().all(|it| family.can_narrow(nest_at(flow, it.position), it)).then_some(family)
    }

    fn can_narrow(&self, nest: &Nest, &Member { role, channel, .. }: &Member) -> bool {
        let is_apart = |access: &Access, element: Element| match access.memory {
            Memory::Buffer(buffer) if self.buffers.get(&buffer) == Some(&element.bytes()) => {
                let mut steps = (0..MAX_LOOPS)
                    .filter(|&d| d != channel)
                    .map(|d| access.strides[d])
                    .chain([access.offset]);
                access.strides[channel] == element.bytes() as i64
                    && nest.extents()[channel].is_multiple_of(self.count)
                    && steps.all(|it| it % (self.count * element.bytes()) as i64 == 0)
            }
            Memory::Buffer(buffer) => access.strides[channel] == 0 && !self.buffers.contains_key(&buffer),
            Memory::Table(_) => true,
        };
        let reads_family = |expr: &Expr| matches!(nest.exprs.access(*expr), Some(Access { memory: Memory::Buffer(it), .. }) if self.buffers.contains_key(it));
        // All that a sum reads of them is a factor of its terms, and what that factor is follows from the channel alone.
        let sums_only = |(input, _): (Expr, Expr)| {
            let elsewhere =
                nest.exprs.reachable(nest.reduction.map(|it| it.init).into_iter().chain([nest.result]));
            let mut loads =
                nest.exprs.reachable([input]).into_iter().filter(|it| nest.exprs.access(*it).is_some());
            !elsewhere.iter().any(reads_family) && loads.all(|it| reads_family(&it))
        };
        nest.live()
            .into_iter()
            .all(|it| !matches!(nest.exprs.node(it), Node::Gather { memory: Memory::Buffer(_), .. }))
            && nest.loads().into_iter().all(|(load, access)| is_apart(access, nest.exprs.element(load)))
            && is_apart(&nest.output.access(), nest.output_element())
            && (role != Role::Sums || factors(nest).is_some_and(sums_only))
    }

    /// The channels to keep, if that is not all of them, and what is known of each.
    fn kept(&self, flow: &Flow) -> Option<(Vec<usize>, Known)> {
        let (mut known, mut is_needed) = (Known::new(), vec![false; self.count]);
        for member in &self.members {
            let nest = nest_at(flow, member.position);
            match member.role {
                Role::Fills => {}
                Role::Makes => {
                    let fills = self
                        .members
                        .iter()
                        .filter(|it| it.role == Role::Fills)
                        .map(|it| nest_at(flow, it.position));
                    let padding: Vec<_> = fills
                        .filter(|it| it.output.buffer == nest.output.buffer)
                        .map(|it| it.exprs.as_const(it.result))
                        .collect();
                    let values = self.results(nest, member.channel, &known).into_iter();
                    known.insert(
                        nest.output.buffer,
                        values.map(|it| it.filter(|_| padding.iter().all(|pad| *pad == it))).collect(),
                    );
                }
                Role::Sums => {
                    let (input, weights) = factors(nest)?;
                    let is_unused = zero_along(&nest.exprs, weights, member.channel);
                    let values = self.evaluate(nest, member.channel, input, &known, None);
                    (0..self.count).for_each(|it| is_needed[it] |= !is_unused[it] && values[it].is_none());
                }
            }
        }
        let needed = is_needed.iter().filter(|it| **it).count();
        let wanted = if needed <= GRAIN / 2 { GRAIN / 2 } else { needed.next_multiple_of(GRAIN) };
        let mut kept: Vec<usize> = (0..self.count).collect();
        kept.sort_by_key(|&it| !is_needed[it]);
        kept.truncate(wanted);
        (wanted < self.count).then_some((kept, known))
    }

    /// `root` of `nest` for each channel, where that is one value. `totals` are those of its reduction.
    fn evaluate(
        &self,
        nest: &Nest,
        channel: usize,
        root: Expr,
        known: &Known,
        totals: Option<&[Option<i64>]>,
    ) -> Vec<Option<i64>> {
        let (source, mut values) = (&nest.exprs, vec![Some(0); self.count]);
        let mut leaves: Vec<(Expr, Vec<Option<i64>>)> = Vec::new();
        let mut along = SINGLE;
        along[channel] = self.count;
        for expr in source.reachable([root]) {
            let leaf = match source.node(expr) {
                Node::Accumulator(_) => totals.map(<[_]>::to_vec),
                Node::Load(Access { memory: Memory::Buffer(buffer), .. }) => known.get(buffer).cloned(),
                Node::Load(_) if volume(&source.span(expr)) > source.span(expr)[channel] => None,
                _ => continue,
            };
            let Some(leaf) = leaf else { return vec![None; self.count] };
            values.iter_mut().zip(&leaf).for_each(|(value, it)| *value = value.and(*it));
            leaves.push((expr, leaf));
        }
        let mut tables = Exprs::new(along);
        let result =
            tables.import(source, root, &|tables, expr| match leaves.iter().find(|it| it.0 == expr) {
                Some((_, leaf)) => Some(tables.table(
                    source.element(expr),
                    &along,
                    &leaf.iter().map(|it| it.unwrap_or(0)).collect::<Vec<_>>(),
                )),
                None => Some(tables.load(source.element(expr), source.access(expr)?.clone())),
            });
        let results = tables.is_known(result).then(|| tables.values(result, &along));
        (0..self.count).map(|it| values[it].and(results.as_ref().map(|all| all[it]))).collect()
    }

    /// What a nest that makes channels stores in each, where that is one value.
    fn results(&self, nest: &Nest, channel: usize, known: &Known) -> Vec<Option<i64>> {
        let totals = factors(nest).zip(nest.reduction).map(|((input, weights), Reduction { init, .. })| {
            let mut scratch = nest.clone();
            let sums = reduced_sum(&mut scratch, weights);
            let sums = self.evaluate(&scratch, channel, sums, known, None);
            let [inits, inputs] = [init, input].map(|it| self.evaluate(nest, channel, it, known, None));
            let is_zero = zero_along(&nest.exprs, weights, channel);
            let total = |it: usize| {
                Some(inits[it]?.wrapping_add(if is_zero[it] {
                    0
                } else {
                    inputs[it]?.wrapping_mul(sums[it]?)
                }))
            };
            (0..self.count).map(total).collect::<Vec<_>>()
        });
        let pooled = || {
            let Reduction { combine, init, term } = nest.reduction?;
            let [inits, terms] = [init, term].map(|it| self.evaluate(nest, channel, it, known, None));
            let steps = (volume(nest.extents()) / volume(&nest.parallel_extents())) as i64;
            let total = |(init, term): (Option<i64>, Option<i64>)| match combine {
                Binary::AddI => Some(init?.wrapping_add(term?.wrapping_mul(steps))),
                Binary::MaxSI => Some(init?.max(term?)),
                _ => None,
            };
            Some(inits.into_iter().zip(terms).map(total).collect())
        };
        self.evaluate(nest, channel, nest.result, known, totals.or_else(pooled).as_deref())
    }

    /// A member with only the channels that are `kept`.
    fn narrowed(&self, flow: &Flow, member: &Member, kept: &[usize], known: &Known) -> Nest {
        let (mut nest, channel) = (nest_at(flow, member.position).clone(), member.channel);
        if let (Role::Sums, Some((input, weights)), Some(reduction)) =
            (member.role, factors(&nest), nest.reduction)
        {
            // A channel that goes is known, or else has no weights.
            let mut dropped: Vec<i64> =
                self.evaluate(&nest, channel, input, known, None).iter().map(|it| it.unwrap_or(0)).collect();
            kept.iter().for_each(|&it| dropped[it] = 0);
            let along = per_loop(|d| if d == channel { self.count } else { 1 });
            let span = per_loop(|d| nest.exprs.span(weights)[d].max(along[d]));
            let channels = offsets(0, &span, &dense_strides(&along, 1));
            let terms = nest.exprs.values(weights, &span).into_iter().zip(channels);
            let terms: Vec<i64> =
                terms.map(|(weight, it)| weight.wrapping_mul(dropped[it as usize])).collect();
            let terms = nest.exprs.table(nest.exprs.element(weights), &span, &terms);
            let sum = reduced_sum(&mut nest, terms);
            nest.reduction =
                Some(Reduction { init: nest.exprs.binary(Binary::AddI, reduction.init, sum), ..reduction });
        }
        let extents: Extents = per_loop(|d| {
            if d == channel { nest.extents()[d] / self.count * kept.len() } else { nest.extents()[d] }
        });
        let shrink = |bytes: i64| bytes / self.count as i64 * kept.len() as i64;
        nest.with_accesses(extents, |access, element| match &access.memory {
            Memory::Buffer(buffer) if self.buffers.contains_key(buffer) => {
                let strides =
                    per_loop(|d| if d == channel { access.strides[d] } else { shrink(access.strides[d]) });
                Access { offset: shrink(access.offset), strides, ..access.clone() }
            }
            Memory::Table(_) if access.strides[channel] != 0 => {
                let span = moving(&extents, &access.strides);
                access.picked(element, &span, channel, |step| kept[step])
            }
            _ => access.clone(),
        })
    }
}
