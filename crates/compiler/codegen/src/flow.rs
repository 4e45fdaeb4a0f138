//! A model once it is lowered: nests and general kernels in the order in which they run, and the buffers between them.

use std::ops::Range;
use std::sync::Arc;

use coralnpu_graph::Offset;

use crate::expr::{Access, Memory, Node};
pub use crate::nest::BufferId;
use crate::nest::Nest;

#[derive(Debug, Default)]
pub struct Flow {
    pub buffers: Vec<Buffer>,
    pub items: Vec<Item>,
    /// Those of the model's lengths.
    pub lengths: Vec<BufferId>,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub bytes: usize,
    pub place: Place,
    pub claim: Claim,
}

/// How much the cascades count on a buffer being in DTCM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    None,
    /// They were cut to leave room for it.
    Expected,
    /// It holds what passes between the layers of one.
    Needed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Wherever the planner puts it.
    Free,
    Binding(usize),
    /// Among the image's constants, as it is and not packed for a nest.
    Constant(Arc<[u8]>),
    /// It is a view of another buffer.
    Inside(BufferId, Offset),
}

#[derive(Debug)]
pub enum Item {
    Nest(Box<Nest>),
    /// A kernel that we did not write. It takes all of DTCM, and has a buffer for each of its bindings.
    General {
        step: usize,
        operands: Vec<(BufferId, Does)>,
    },
    /// What `carried` holds is kept from one turn to the next.
    Repeat {
        count: u32,
        carried: Vec<BufferId>,
    },
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Does {
    Read,
    Write,
}

/// What an item does to a buffer that is no view.
#[derive(Clone, Debug)]
pub struct Touch {
    pub root: BufferId,
    /// Holds every byte that it may reach.
    pub bytes: Range<i64>,
    pub does: Does,
}

/// The repeats around an item.
#[derive(Clone, Copy)]
pub struct Nesting {
    pub depth: usize,
    /// How often it runs.
    pub runs: u64,
    /// The positions of the innermost `Repeat` and its `End`, and of the outermost.
    pub inner: Option<(usize, usize)>,
    pub outer: Option<(usize, usize)>,
}

impl Item {
    pub fn nest(&self) -> Option<&Nest> {
        if let Self::Nest(nest) = self { Some(nest) } else { None }
    }

    pub fn general_step(&self) -> Option<usize> {
        if let Self::General { step, .. } = self { Some(*step) } else { None }
    }

    /// The buffers that it names, views as they are.
    pub fn buffers(&self) -> Vec<BufferId> {
        match self {
            Self::Nest(nest) => nest.buffers_read().into_iter().chain([nest.output.buffer]).collect(),
            Self::General { operands, .. } => operands.iter().map(|(buffer, _)| *buffer).collect(),
            Self::Repeat { carried, .. } => carried.clone(),
            Self::End => Vec::new(),
        }
    }
}

impl Flow {
    pub fn buffer(&mut self, bytes: usize, place: Place) -> BufferId {
        BufferId::push(&mut self.buffers, Buffer { bytes, place, claim: Claim::None })
    }

    pub fn push(&mut self, nest: Nest) {
        self.items.push(Item::Nest(Box::new(nest)));
    }

    /// The buffer that has the memory of `buffer`, and where in it that is.
    pub fn locate(&self, mut buffer: BufferId) -> (BufferId, Offset) {
        let mut total = Offset::default();
        while let Place::Inside(parent, offset) = &self.buffers[buffer].place {
            (buffer, total) = (*parent, total.plus(1, offset).expect("a view is inside its buffer"));
        }
        (buffer, total)
    }

    pub fn touches(&self, item: &Item) -> Vec<Touch> {
        let whole = |buffer: BufferId, does| self.touch(buffer, 0..self.buffers[buffer].bytes as i64, does);
        match item {
            Item::Nest(nest) => {
                let read = |expr| match nest.exprs.node(expr) {
                    Node::Load(access @ Access { memory: Memory::Buffer(buffer), .. }) => {
                        Some(self.touch(*buffer, nest.reach(access, nest.exprs.element(expr)), Does::Read))
                    }
                    Node::Gather { memory: Memory::Buffer(buffer), .. } => Some(whole(*buffer, Does::Read)),
                    _ => None,
                };
                let lengths = nest.bounds.iter().map(|it| whole(it.length, Does::Read));
                nest.live()
                    .into_iter()
                    .filter_map(read)
                    .chain(lengths)
                    .chain([self.written_by(nest)])
                    .collect()
            }
            Item::General { operands, .. } => {
                operands.iter().map(|&(buffer, does)| whole(buffer, does)).collect()
            }
            Item::Repeat { carried, .. } => {
                carried.iter().map(|&buffer| whole(buffer, Does::Write)).collect()
            }
            Item::End => Vec::new(),
        }
    }

    /// For each buffer that is no view, the positions of the items that touch it, in order.
    pub fn users(&self) -> Vec<Vec<(usize, Does)>> {
        let mut users = vec![Vec::new(); self.buffers.len()];
        for (position, item) in self.items.iter().enumerate() {
            self.touches(item).iter().for_each(|it| users[it.root].push((position, it.does)));
        }
        users
    }

    /// For each buffer, whether the planner places it, no view shows it and it is no length.
    pub fn plain_buffers(&self) -> Vec<bool> {
        let mut is_plain: Vec<bool> = self.buffers.iter().map(|it| it.place == Place::Free).collect();
        for buffer in &self.buffers {
            if let Place::Inside(parent, _) = buffer.place {
                is_plain[parent] = false;
            }
        }
        self.lengths.iter().for_each(|&it| is_plain[it] = false);
        is_plain
    }

    pub fn written_by(&self, nest: &Nest) -> Touch {
        self.touch(nest.output.buffer, nest.reach(&nest.output.access(), nest.output_element()), Does::Write)
    }

    fn touch(&self, buffer: BufferId, bytes: Range<i64>, does: Does) -> Touch {
        let (root, offset) = self.locate(buffer);
        let moved = offset.start + bytes.start..offset.start + bytes.end;
        Touch { root, bytes: if offset.moves() { 0..self.buffers[root].bytes as i64 } else { moved }, does }
    }

    /// One for each item.
    pub fn nestings(&self) -> Vec<Nesting> {
        let mut all = vec![Nesting { depth: 0, runs: 1, inner: None, outer: None }; self.items.len()];
        for (start, end) in self.repeats() {
            let Item::Repeat { count, .. } = self.items[start] else { continue };
            for it in &mut all[start + 1..=end] {
                let repeat = Some((start, end));
                *it = Nesting {
                    depth: it.depth + 1,
                    runs: it.runs * u64::from(count),
                    inner: it.inner.or(repeat),
                    outer: repeat,
                };
            }
        }
        all
    }

    /// The positions of each `Repeat` and its `End`, inner ones first.
    pub fn repeats(&self) -> Vec<(usize, usize)> {
        let (mut open, mut all) = (Vec::new(), Vec::new());
        for (position, item) in self.items.iter().enumerate() {
            match item {
                Item::Repeat { .. } => open.push(position),
                Item::End => all.extend(open.pop().map(|start| (start, position))),
                _ => {}
            }
        }
        all
    }
}

/// The last position that needs what was made at `made` and is last used at `used`: a repeat uses it in every turn.
pub fn needed_until(repeats: &[(usize, usize)], made: usize, used: usize) -> usize {
    let around = repeats.iter().filter(|&&(start, end)| made <= start && (start..end).contains(&used));
    around.map(|&(_, end)| end).max().unwrap_or(used)
}
