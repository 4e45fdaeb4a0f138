//! A nest as a cascade sees it: where its loops read and write, without its arithmetic.

use std::ops::Range;

use coralnpu_graph::{Element, Offset};
use coralnpu_target::Features;

use crate::expr::{Access, Memory, Node};
use crate::flow::{BufferId, Flow, Place};
use crate::kernel::matrix::Factors;
use crate::loops::{Extents, MAX_LOOPS, PerLoop, SINGLE, Strides, dense_strides, per_loop, volume};
use crate::nest::{Nest, Output};

/// How a nest steps through one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    pub buffer: BufferId,
    pub offset: i64,
    pub strides: Strides,
    pub element: Element,
    /// The bytes that each turn adds, of the outer repeat and of the inner.
    pub moves: [i64; 2],
}

#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    Nest(&'a Nest),
    Copy,
    Fill(i64),
}

#[derive(Clone, Debug)]
pub struct Link<'a> {
    pub work: Work<'a>,
    pub step: usize,
    pub extents: Extents,
    /// The parallel loop along which stripes are cut, and the one that is fastest in its output.
    pub slowest: usize,
    pub fastest: usize,
    /// Whether it has shorter code of its own for a stripe that would reach past its loop.
    pub is_exact: bool,
    /// In the order of the nest's loads.
    pub reads: Vec<Walk>,
    pub write: Walk,
    /// Those of the innermost repeat in which it runs, if not in all.
    pub turns: Option<Range<u32>>,
    /// The bytes of constants that it reads in one run.
    pub constant_bytes: usize,
    /// Whether any of those vary along each loop.
    pub constants_vary: PerLoop<bool>,
    /// How many pieces its fastest loop was cut into, which each have constants of their own.
    pub slices: usize,
    pub suits_matrix: bool,
}

impl Walk {
    fn of(buffer: BufferId, Access { offset, strides, .. }: &Access, element: Element) -> Self {
        Self { buffer, offset: *offset, strides: *strides, element, moves: [0; 2] }
    }

    /// From its first byte to its last, over `extents`.
    pub fn reach(&self, extents: &Extents) -> Range<i64> {
        let length: i64 = (0..MAX_LOOPS).map(|d| self.strides[d] * (extents[d] as i64 - 1)).sum();
        self.offset..self.offset + length + self.element.bytes() as i64
    }

    fn access(&self, flow: &mut Flow) -> (BufferId, Access) {
        let mut buffer = self.buffer;
        if self.moves != [0; 2] {
            let offset = Offset { start: 0, strides: self.moves.to_vec() };
            buffer = flow.buffer(flow.buffers[buffer].bytes, Place::Inside(buffer, offset));
        }
        (buffer, Access { memory: Memory::Buffer(buffer), offset: self.offset, strides: self.strides })
    }
}

impl<'a> Link<'a> {
    /// `None` if it has one result or no input, or if it gathers where a value that is out of range could lead it astray.
    pub fn of(nest: &'a Nest, features: Features) -> Option<Self> {
        let (exprs, parallel) = (&nest.exprs, nest.parallel_loops());
        let (slowest, fastest) = (*parallel.first()?, *parallel.last()?);
        let is_safe = |expr| match exprs.node(expr) {
            Node::Gather { memory: Memory::Table(table), offset } => exprs
                .range(*offset)
                .within(0, table.bytes().len() as i64 - exprs.element(expr).bytes() as i64),
            node => !matches!(node, Node::Gather { .. }),
        };
        let factors = Factors::of(nest, fastest).filter(|it| it.suit(features));
        let (mut reads, mut constant_bytes, mut constants_vary) = (Vec::new(), 0, [false; MAX_LOOPS]);
        for (load, access) in nest.loads() {
            match access.memory {
                Memory::Buffer(buffer) => reads.push(Walk::of(buffer, access, exprs.element(load))),
                Memory::Table(_) => {
                    let element = exprs.element(load);
                    let is_weight = nest.loops(true).iter().any(|&d| access.strides[d] != 0);
                    let bytes = [1, 2].into_iter().find(|&it| {
                        is_weight
                            && !element.is_float()
                            && exprs.range(load).high - exprs.range(load).low < 1 << (8 * it)
                    });
                    // The matrix unit takes both factors at one width.
                    let least = factors
                        .filter(|it| it.right.load == load && !element.is_float())
                        .map_or(1, |it| it.element.bytes());
                    constant_bytes += volume(&exprs.span(load))
                        * bytes.map_or(element.bytes(), |it| it as usize).max(least);
                    constants_vary = per_loop(|d| constants_vary[d] || access.strides[d] != 0);
                }
            }
        }
        let is_copy = nest.reduction.is_none() && reads.len() == 1 && exprs.access(nest.result).is_some();
        (!reads.is_empty() && nest.live().into_iter().all(is_safe)).then(|| Self {
            work: if is_copy { Work::Copy } else { Work::Nest(nest) },
            step: nest.step,
            extents: *nest.extents(),
            slowest,
            fastest,
            is_exact: is_copy,
            reads,
            write: Walk::of(nest.output.buffer, &nest.output.access(), nest.output_element()),
            turns: None,
            constant_bytes,
            constants_vary,
            slices: 1,
            suits_matrix: factors.is_some(),
        })
    }

    /// One that writes `bytes` of `buffer` from end to end.
    fn flat(work: Work<'a>, step: usize, buffer: BufferId, bytes: Range<i64>, element: Element) -> Self {
        let mut extents = SINGLE;
        extents[0] = (bytes.end - bytes.start) as usize / element.bytes();
        let strides = dense_strides(&extents, element.bytes());
        Self {
            work,
            step,
            extents,
            slowest: 0,
            fastest: 0,
            is_exact: true,
            reads: Vec::new(),
            write: Walk { buffer, offset: bytes.start, strides, element, moves: [0; 2] },
            turns: None,
            constant_bytes: 0,
            constants_vary: [false; MAX_LOOPS],
            slices: 1,
            suits_matrix: false,
        }
    }

    pub fn fill(step: usize, buffer: BufferId, bytes: Range<i64>, (element, value): (Element, i64)) -> Self {
        Self::flat(Work::Fill(value), step, buffer, bytes, element)
    }

    /// One that copies from an offset in a buffer to `bytes` of another.
    pub fn copy(step: usize, (from, offset): (BufferId, i64), to: BufferId, bytes: Range<i64>) -> Self {
        let link = Self::flat(Work::Copy, step, to, bytes, Element::I8);
        Self { reads: vec![Walk { buffer: from, offset, ..link.write }], ..link }
    }

    pub fn walks_mut(&mut self) -> impl Iterator<Item = &mut Walk> {
        self.reads.iter_mut().chain([&mut self.write])
    }

    /// Whether `walk` has no rows, or has them in several planes, as an image with its channels first does.
    pub fn is_scattered(&self, walk: &Walk) -> bool {
        let plane = walk.strides[self.slowest] * self.extents[self.slowest] as i64;
        plane == 0 || (0..MAX_LOOPS).any(|d| self.extents[d] > 1 && walk.strides[d] >= plane)
    }

    pub fn nest(&self, flow: &mut Flow) -> Nest {
        let (buffer, write) = self.write.access(flow);
        let reads: Vec<Access> = self.reads.iter().map(|it| it.access(flow).1).collect();
        let strides = per_loop(|d| if self.extents[d] > 1 { write.strides[d] } else { 0 });
        let (output, element) = (Output { buffer, offset: write.offset, strides }, self.write.element);
        let nest = match self.work {
            Work::Copy => Nest::map(self.step, self.extents, output, |it| it.load(element, reads[0].clone())),
            Work::Fill(value) => Nest::map(self.step, self.extents, output, |it| it.constant(element, value)),
            Work::Nest(nest) => {
                let mut loads = nest.loads();
                loads.retain(|(_, access)| matches!(access.memory, Memory::Buffer(_)));
                let relocate = |access: &Access, _| match &access.memory {
                    Memory::Table(table) if self.slices > 1 && access.strides[self.fastest] != 0 => {
                        let stride = access.strides[self.fastest] * self.extents[self.fastest] as i64;
                        Access {
                            memory: Memory::Table(table.in_turns(self.slices, stride)),
                            ..access.clone()
                        }
                    }
                    _ => {
                        loads.iter().position(|(_, it)| *it == access).map_or(access, |it| &reads[it]).clone()
                    }
                };
                Nest { output, ..nest.with_accesses(self.extents, relocate) }
            }
        };
        Nest { turns: self.turns.clone(), ..nest }
    }
}
