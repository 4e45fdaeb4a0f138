//! Cuts a segment into stripes along each link's slowest loop, which for an image is its rows.
//!
//! Every turn, each link does the same number of iterations, and runs just far enough ahead of those that read its
//! results. So a buffer between them shrinks to a **window**, whose rows that are still needed slide down between turns.
//! Nothing is computed twice.
//!
//! A link's first and last stripes may reach past its loop. It then computes rubbish there, which is either never used
//! or is overwritten with padding. It must not reach past a buffer that is no window, so in that case a copy stands
//! between, for a copy is cheap enough to have code of its own for those turns. Where the rows of that buffer are no
//! one run of bytes, the link itself has such code.

use std::ops::Range;

use coralnpu_target::ROW_BYTES;

use super::link::{Link, Walk, Work};
use super::segment::{Inner, Outside, Segment};
use crate::flow::BufferId;
use crate::loops::{Extents, MAX_LOOPS, STILL, per_loop};

const ROW: i64 = ROW_BYTES as i64;

/// A window slides in pieces that do not overlap, and in no more than these.
const MAX_SLIDES: i64 = 6;

/// The iterations of a link's slowest loop in turn `t` are the `count` from `first + t · count`.
#[derive(Clone, Copy)]
struct Stripe {
    first: i64,
    count: i64,
    extent: i64,
}

impl Stripe {
    fn turns(self) -> Range<i64> {
        (-self.first).div_euclid(self.count)..(self.extent - self.first - 1).div_euclid(self.count) + 1
    }

    /// Which of the iterations of a turn are inside the loop.
    fn inside(self, turn: i64) -> Range<i64> {
        let start = self.first + turn * self.count;
        (-start).max(0)..(self.extent - start).min(self.count)
    }

    fn is_ragged(self) -> bool {
        self.first % self.count != 0 || self.extent % self.count != 0
    }

    /// What `walk` reaches in turn 0.
    fn reach(self, link: &Link, walk: &Walk) -> Range<i64> {
        let (reach, shift) =
            (walk.reach(&with_rows(link, self.count)), self.first * walk.strides[link.slowest]);
        reach.start + shift..reach.end + shift
    }
}

fn with_rows(link: &Link, count: i64) -> Extents {
    per_loop(|d| if d == link.slowest { count as usize } else { link.extents[d] })
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl<'a> Segment<'a> {
    /// Each walk that reads `buffer`, with its link's position.
    fn readers(&self, buffer: BufferId) -> impl Iterator<Item = (usize, &Walk)> {
        let all = self
            .links
            .iter()
            .enumerate()
            .flat_map(|(index, link)| link.reads.iter().map(move |it| (index, it)));
        all.filter(move |(_, walk)| walk.buffer == buffer)
    }

    /// The fewest iterations of each link in a turn with which all keep in step. `None` if they cannot.
    pub fn least_rows(&self) -> Option<Vec<i64>> {
        let mut counts = vec![1i64; self.links.len()];
        for (index, link) in self.links.iter().enumerate().rev() {
            let (stride, row) = (link.write.strides[link.slowest], link.write.reach(&with_rows(link, 1)));
            let is_last = index + 1 == self.links.len();
            if link.constants_vary[link.slowest] || !is_last && row.end - row.start > stride {
                return None;
            }
            if !is_last {
                let advance = |(reader, walk): (usize, &Walk)| {
                    counts[reader] * walk.strides[self.links[reader].slowest]
                };
                let advances: Vec<i64> = self.readers(link.write.buffer).map(advance).collect();
                let advance = *advances
                    .first()
                    .filter(|&&first| first > 0 && advances.iter().all(|it| *it == first))?;
                let scale = stride / gcd(advance, stride);
                counts.iter_mut().try_for_each(|it| {
                    it.checked_mul(scale).filter(|it| *it < 1 << 30).map(|new| *it = new)
                })?;
                counts[index] = advance * scale / stride;
            }
        }
        Some(counts)
    }

    /// The same work in a turn for each item of a batch, such as a head of attention, if no item needs another.
    pub fn batched(&self) -> Option<Self> {
        let (counts, last) = (self.least_rows()?, self.last());
        let turns = last.extents[last.slowest] / counts[counts.len() - 1] as usize;
        let mut cut = Self { slices: turns, ..self.clone() };
        cut.inner.iter_mut().for_each(|it| it.bytes /= turns.max(1));
        for (link, count) in cut.links.iter_mut().zip(counts) {
            let (d, extents) = (link.slowest, with_rows(link, count));
            if link.extents[d] != turns * count as usize {
                return None;
            }
            link.extents = extents;
            for walk in link.walks_mut() {
                let (advance, reach) = (count * walk.strides[d], walk.reach(&extents));
                let is_apart = |inner: &Inner| {
                    inner.padding.is_none()
                        && inner.bytes as i64 == advance * turns as i64
                        && 0 <= reach.start
                        && reach.end <= advance
                };
                match self.inner(walk.buffer) {
                    Some(inner) if !is_apart(inner) => return None,
                    Some(_) => {}
                    None => walk.moves[0] = advance,
                }
                walk.strides[d] *= i64::from(count > 1);
            }
        }
        cut.aligned().filter(|_| turns > 1)
    }

    /// Those in which the last link does `rows` iterations, a multiple of its least, and turn 0 has its first ones.
    fn stripes(&self, rows: i64) -> Option<Vec<Stripe>> {
        let counts = self.least_rows()?;
        let times =
            Some(counts[counts.len() - 1]).filter(|least| rows % least == 0).map(|least| rows / least)?;
        let stripe = |(link, count): (&Link, i64)| Stripe {
            first: 0,
            count: count * times,
            extent: link.extents[link.slowest] as i64,
        };
        let mut stripes: Vec<Stripe> = self.links.iter().zip(counts).map(stripe).collect();
        for (index, link) in self.links.iter().enumerate().rev().skip(1) {
            let ends = self
                .readers(link.write.buffer)
                .map(|(it, walk)| stripes[it].reach(&self.links[it], walk).end);
            let stride = link.write.strides[link.slowest];
            // A copy of bytes ends at a row of the bus.
            let grain = if stride == 1 && matches!(link.work, Work::Copy) { ROW } else { 1 };
            let end =
                (ends.max()? - link.write.offset + stride * grain - 1).div_euclid(stride * grain) * grain;
            stripes[index].first = end - stripes[index].count;
        }
        Some(stripes)
    }

    /// The same work in turns in which the last link does `rows` iterations.
    pub fn striped(&self, rows: i64, outside: &Outside) -> Option<Self> {
        let whole = self.with_copies(&self.stripes(rows)?, outside)?;
        let mut stripes = whole.stripes(rows)?;
        let start = stripes.iter().map(|it| it.turns().start).min()?;
        stripes.iter_mut().for_each(|it| it.first += start * it.count);
        let turns = stripes[stripes.len() - 1].turns().end;

        let mut cut = Self { links: Vec::new(), inner: Vec::new(), stripes: turns as usize, ..whole.clone() };
        let mut bases: Vec<(BufferId, i64)> = Vec::new();
        for (link, &stripe) in whole.links.iter().zip(&stripes) {
            let mut after = Vec::new();
            if let Some(inner) = whole.inner(link.write.buffer) {
                let written = stripe.reach(link, &link.write);
                let read =
                    whole.readers(inner.buffer).map(|(it, walk)| stripes[it].reach(&whole.links[it], walk));
                let needed = read.fold(written, |all, it| all.start.min(it.start)..all.end.max(it.end));
                let window = Window { link, stripe, inner, base: needed.start.div_euclid(ROW) * ROW, needed };
                let slides = window.slides()?;
                let bytes = (window.needed.end - window.base) as usize;
                cut.inner.push(Inner { bytes, lasts: !slides.is_empty(), ..*inner });
                cut.links.extend(slides);
                bases.push((inner.buffer, window.base));
                after = window.mendings(turns);
            }
            let mut add = |active: Range<i64>, inside: Range<i64>, link: &Link<'a>, is_placed: bool| {
                let (active, mut link) = (active.start..active.end.min(turns), link.clone());
                let (d, level) = (link.slowest, usize::from(self.slices > 1));
                if !is_placed {
                    link.extents = with_rows(&link, inside.end - inside.start);
                    for walk in link.walks_mut() {
                        walk.offset += (stripe.first + inside.start) * walk.strides[d];
                        match bases.iter().find(|(buffer, _)| *buffer == walk.buffer) {
                            Some((_, base)) => walk.offset -= base,
                            None => walk.moves[level] = stripe.count * walk.strides[d],
                        }
                    }
                }
                link.turns = (active != (0..turns)).then_some(active.start as u32..active.end as u32);
                cut.links.extend((!active.is_empty()).then_some(link));
            };
            let mut active = stripe.turns();
            if link.is_exact {
                for turn in [active.start, active.end - 1] {
                    if active.contains(&turn) && stripe.inside(turn) != (0..stripe.count) {
                        add(turn..turn + 1, stripe.inside(turn), link, false);
                        active = if turn == active.start { turn + 1..active.end } else { active.start..turn };
                    }
                }
            }
            add(active, 0..stripe.count, link, false);
            after.into_iter().for_each(|(active, fill)| add(active, 0..0, &fill, true));
        }
        (turns > 1).then_some(cut)
    }

    /// Puts a copy between a link and a buffer outside that it would overrun, or would fetch more than once.
    fn with_copies(&self, stripes: &[Stripe], outside: &Outside) -> Option<Self> {
        let mut whole = self.clone();
        let new = |whole: &mut Self, bytes: usize| {
            let buffer = BufferId(outside.next.0 + whole.inner.len());
            whole.inner.push(Inner { buffer, bytes, padding: None, lasts: false });
            buffer
        };
        let mut sources: Vec<BufferId> =
            self.links.iter().flat_map(|it| &it.reads).map(|it| it.buffer).collect();
        sources.sort_unstable();
        sources.dedup();
        for source in sources.into_iter().filter(|&it| self.inner(it).is_none()) {
            let (bytes, readers) = ((outside.bytes)(source), self.readers(source).collect::<Vec<_>>());
            let advance =
                |index: usize, walk: &Walk| stripes[index].count * walk.strides[self.links[index].slowest];
            let overruns = |&&(index, walk): &&(usize, &Walk)| {
                let (link, stripe) = (&self.links[index], stripes[index]);
                let (reach, turns, advance) =
                    (stripe.reach(link, walk), stripe.turns(), advance(index, walk));
                let others = walk.moves[0] * (self.slices as i64 - 1);
                !link.is_exact
                    && (reach.start + turns.start * advance < 0
                        || reach.end + (turns.end - 1) * advance + others > bytes as i64)
            };
            let rereads = |&(index, walk): &(usize, &Walk)| {
                let (reach, advance) = (stripes[index].reach(&self.links[index], walk), advance(index, walk));
                (readers.len() > 1 || reach.end - reach.start > advance) && !(outside.is_resident)(source)
            };
            // A copy takes one run of bytes, with every channel.
            if readers
                .iter()
                .any(|&(index, walk)| walk.moves != [0; 2] || self.links[index].is_scattered(walk))
            {
                let first = whole.links.len() - self.links.len();
                readers
                    .iter()
                    .filter(overruns)
                    .for_each(|(index, _)| whole.links[first + index].is_exact = true);
            } else if readers.iter().any(|it| overruns(&it) || rereads(it)) {
                let copy = new(&mut whole, bytes);
                whole
                    .links
                    .iter_mut()
                    .flat_map(|it| &mut it.reads)
                    .filter(|it| it.buffer == source)
                    .for_each(|it| it.buffer = copy);
                whole.links.insert(0, Link::copy(self.links[0].step, (source, 0), copy, 0..bytes as i64));
            }
        }
        let last = whole.links.len() - 1;
        whole.links[last].is_exact |= self.last().is_scattered(&self.last().write);
        if stripes[stripes.len() - 1].is_ragged() && !whole.links[last].is_exact {
            let Link { write, extents, .. } = whole.links[last];
            let mut loops: Vec<usize> = (0..MAX_LOOPS).filter(|&d| write.strides[d] != 0).collect();
            loops.sort_by_key(|&d| write.strides[d]);
            let (mut strides, mut bytes) = (STILL, write.element.bytes());
            for d in loops {
                strides[d] = bytes as i64;
                bytes *= extents[d];
            }
            let dense = Walk { buffer: new(&mut whole, bytes), offset: 0, strides, moves: [0; 2], ..write };
            let extents = per_loop(|d| if strides[d] == 0 { 1 } else { extents[d] });
            let computing = whole.links[last].clone();
            whole.links.push(Link {
                work: Work::Copy,
                is_exact: true,
                extents,
                reads: vec![dense],
                constant_bytes: 0,
                suits_matrix: false,
                ..computing
            });
            whole.links[last].write = dense;
        }
        Some(whole)
    }
}

/// The part of an inner buffer that is in DTCM.
struct Window<'a, 'b> {
    /// What writes it.
    link: &'b Link<'a>,
    stripe: Stripe,
    inner: &'b Inner,
    /// The bytes of the whole buffer that turn 0 needs, and the one that is then at its start.
    needed: Range<i64>,
    base: i64,
}

impl<'a> Window<'a, '_> {
    fn advance(&self) -> i64 {
        self.stripe.count * self.link.write.strides[self.link.slowest]
    }

    fn slides(&self) -> Option<Vec<Link<'a>>> {
        let (advance, buffer) = (self.advance(), self.inner.buffer);
        let kept = self.needed.start - self.base..self.needed.end - self.base - advance;
        let slide = |start: i64| {
            Link::copy(
                self.link.step,
                (buffer, start + advance),
                buffer,
                start..kept.end.min(start + advance),
            )
        };
        (kept.end - kept.start <= MAX_SLIDES * advance)
            .then(|| kept.clone().step_by(advance as usize).map(slide).collect())
    }

    /// The fills that put padding where the link writes rows that are outside its loop, or would have.
    fn mendings(&self, turns: i64) -> Vec<(Range<i64>, Link<'a>)> {
        let Self { link, stripe, inner, base, .. } = *self;
        let Some(padding) = inner.padding else { return Vec::new() };
        let (stride, row) = (link.write.strides[link.slowest], link.write.reach(&with_rows(link, 1)));
        let start = stripe.reach(link, &link.write).start - base;
        let fill = |active: Range<i64>, rows: Range<i64>| {
            let bytes = start + rows.start * stride..start + (rows.end - 1) * stride + row.end - row.start;
            (!rows.is_empty()).then(|| (active, Link::fill(link.step, inner.buffer, bytes, padding)))
        };
        let (first, last) = (stripe.turns().start, stripe.turns().end - 1);
        let mut fills = Vec::new();
        if row.end - stride > 0 && !link.is_exact {
            fills.push(fill(first..first + 1, 0..stripe.inside(first).start));
        }
        if row.start + stripe.extent * stride < inner.bytes as i64 {
            fills.push(fill(last..last + 1, stripe.inside(last).end..stripe.count));
            fills.push(fill(last + 1..turns, 0..stripe.count));
        }
        fills.into_iter().flatten().collect()
    }
}
