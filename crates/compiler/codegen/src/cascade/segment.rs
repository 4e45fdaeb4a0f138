//! Consecutive nests, and the buffers that nothing else sees. Cutting it by channels is here, and by rows in `rows`.

use std::collections::BTreeSet;

use coralnpu_graph::Element;

use super::link::{Link, Walk, Work};
use crate::flow::BufferId;
use crate::loops::MAX_LOOPS;

/// A buffer that one link writes and only later ones read.
#[derive(Clone, Copy, Debug)]
pub struct Inner {
    pub buffer: BufferId,
    pub bytes: usize,
    /// What it holds wherever that link does not write.
    pub padding: Option<(Element, i64)>,
    /// Whether it is needed from one turn to the next.
    pub lasts: bool,
}

/// What is known of the buffers outside a segment.
pub struct Outside<'a> {
    pub bytes: &'a dyn Fn(BufferId) -> usize,
    pub is_resident: &'a dyn Fn(BufferId) -> bool,
    /// The first id that is free for a new buffer.
    pub next: BufferId,
}

/// What runs in each turn of the innermost repeat.
#[derive(Clone, Debug)]
pub struct Segment<'a> {
    /// What runs before the first turn.
    pub before: Vec<Link<'a>>,
    pub links: Vec<Link<'a>>,
    pub inner: Vec<Inner>,
    /// The turns along channels or a batch, and those along rows in each of them. With 1 there is no repeat.
    pub slices: usize,
    pub stripes: usize,
}

impl Segment<'_> {
    pub fn inner(&self, buffer: BufferId) -> Option<&Inner> {
        self.inner.iter().find(|it| it.buffer == buffer)
    }

    pub fn last(&self) -> &Link<'_> {
        self.links.last().expect("a segment has links")
    }

    /// Has each link cut along the loop that is slowest in an inner buffer, however it walks those outside.
    pub fn aligned(mut self) -> Option<Self> {
        for index in 0..self.links.len() {
            let link = &self.links[index];
            let walk =
                [&link.write].into_iter().chain(&link.reads).find(|it| self.inner(it.buffer).is_some());
            let parallel = (0..MAX_LOOPS).filter(|&d| link.extents[d] > 1 && link.write.strides[d] != 0);
            self.links[index].slowest = parallel.max_by_key(|&d| walk.unwrap_or(&link.write).strides[d])?;
        }
        Some(self)
    }

    /// Whether several links read one buffer that is in external memory.
    pub fn rereads(&self, outside: &Outside) -> bool {
        let reads = |link: &&Link, buffer| link.reads.iter().any(|it| it.buffer == buffer);
        self.links.iter().flat_map(|it| &it.reads).map(|it| it.buffer).any(|buffer| {
            self.inner(buffer).is_none()
                && !(outside.is_resident)(buffer)
                && self.links.iter().filter(|link| reads(link, buffer)).count() > 1
        })
    }

    /// The number of channels, if each link makes a channel from the same channel of the links before.
    pub fn channels(&self) -> Option<usize> {
        let count = self.last().extents[self.last().fastest];
        let keeps_them_apart = |link: &Link| {
            let is_by_pixel = |walk: &Walk| {
                let (element, others) =
                    (walk.element.bytes() as i64, (0..MAX_LOOPS).filter(|&d| d != link.fastest));
                let mut steps = others.map(|d| walk.strides[d]).chain([walk.offset]);
                walk.strides[link.fastest] == element && steps.all(|it| it % (count as i64 * element) == 0)
            };
            let mut inner =
                link.reads.iter().chain([&link.write]).filter(|it| self.inner(it.buffer).is_some());
            link.extents[link.fastest] == count && inner.all(is_by_pixel)
        };
        let has_one_element = |inner: &Inner| {
            let walks = self.links.iter().flat_map(|link| link.reads.iter().chain([&link.write]));
            let mut sizes = walks.filter(|it| it.buffer == inner.buffer).map(|it| it.element.bytes());
            sizes
                .next()
                .is_some_and(|first| sizes.all(|it| it == first) && inner.bytes.is_multiple_of(first * count))
        };
        (self.links.iter().all(keeps_them_apart) && self.inner.iter().all(has_one_element)).then_some(count)
    }

    /// The same work in `slices` turns, which divide its [`Self::channels`].
    pub fn sliced(&self, slices: usize) -> Self {
        let mut cut = Self { slices, ..self.clone() };
        for link in cut.links.iter_mut().filter(|_| slices > 1) {
            let channel = link.fastest;
            link.extents[channel] /= slices;
            (link.constant_bytes, link.slices) = (link.constant_bytes / slices, slices);
            let count = link.extents[channel] as i64;
            for walk in link.walks_mut() {
                if self.inner(walk.buffer).is_none() {
                    walk.moves[0] = walk.strides[channel] * count;
                    continue;
                }
                walk.offset /= slices as i64;
                (0..MAX_LOOPS).filter(|&d| d != channel).for_each(|d| walk.strides[d] /= slices as i64);
            }
        }
        cut.inner.iter_mut().for_each(|it| it.bytes /= slices);
        cut
    }

    /// The same slices, with what each reads whole from external memory copied once before the first.
    pub fn fetching(mut self, outside: &Outside) -> Option<Self> {
        let is_reread = |walk: &&Walk| {
            walk.moves == [0; 2] && self.inner(walk.buffer).is_none() && !(outside.is_resident)(walk.buffer)
        };
        let sources: BTreeSet<BufferId> =
            self.links.iter().flat_map(|it| &it.reads).filter(is_reread).map(|it| it.buffer).collect();
        for &source in &sources {
            let (buffer, bytes) = (BufferId(outside.next.0 + self.inner.len()), (outside.bytes)(source));
            self.inner.push(Inner { buffer, bytes, padding: None, lasts: true });
            self.before.push(Link::copy(self.links[0].step, (source, 0), buffer, 0..bytes as i64));
            self.links
                .iter_mut()
                .flat_map(|it| &mut it.reads)
                .filter(|it| it.buffer == source)
                .for_each(|it| it.buffer = buffer);
        }
        (!sources.is_empty()).then_some(self)
    }

    /// Sets all of each padded buffer before the first turn. No link writes its padding, so that then lasts.
    pub fn with_padding(mut self) -> Self {
        for inner in &mut self.inner {
            let producer = self.links.iter().find(|link| link.write.buffer == inner.buffer);
            if let Some((padding, producer)) = inner.padding.zip(producer) {
                self.before.push(Link::fill(producer.step, inner.buffer, 0..inner.bytes as i64, padding));
                inner.lasts = true;
            }
        }
        self
    }

    /// The most bytes that its buffers take at one time.
    pub fn inner_bytes(&self) -> usize {
        let uses = |link: &Link, buffer| link.reads.iter().chain([&link.write]).any(|it| it.buffer == buffer);
        let at = |position: usize| {
            let is_live = |it: &&Inner| {
                let (before, after) = (&self.links[..=position], &self.links[position..]);
                it.lasts || [before, after].iter().all(|links| links.iter().any(|link| uses(link, it.buffer)))
            };
            self.inner.iter().filter(is_live).map(|it| it.bytes).sum()
        };
        let computes = |position: &usize| matches!(self.links[*position].work, Work::Nest(_) | Work::Copy);
        (0..self.links.len()).filter(computes).map(at).max().unwrap_or(0)
    }
}
