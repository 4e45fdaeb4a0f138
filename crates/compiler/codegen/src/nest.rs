//! A loop nest: the one form that every kernel family takes before it is scheduled.
//!
//! For each point of its parallel loops a nest optionally reduces a term over its other loops, then
//! stores one expression of the result. A matmul, a convolution, a pool and a map differ only in
//! their strides and expressions, so nothing here depends on what the op was called.

use std::ops::Range;

use coralnpu_graph::{Binary, Element};

use crate::expr::{Access, Expr, Exprs, Memory, Node};
use crate::loops::{Extents, MAX_LOOPS, PerLoop, Strides, UNIT_LOOP, per_loop};

coralnpu_graph::id! {
    /// Position in the buffers of the [`Flow`](crate::flow::Flow).
    BufferId, "buffer"
}

#[derive(Clone, Debug)]
pub struct Nest {
    /// The step of the model that it belongs to.
    pub step: usize,
    pub exprs: Exprs,
    pub reduces: PerLoop<bool>,
    pub reduction: Option<Reduction>,
    /// What is stored. It reads the reduction's result as [`Node::Accumulator`].
    pub result: Expr,
    /// Never memory that the nest also reads, so computing a point twice is harmless.
    pub output: Output,
    /// Those of the innermost repeat in which it runs, if not in all.
    pub turns: Option<Range<u32>>,
    pub bounds: Vec<Bound>,
}

/// A loop need take no more than `unit` steps for each place from `first + Σ moves · turn` to a length that is known at
/// run time, rounded up to a multiple of `grain`. A reduction must take no more.
#[derive(Clone, Debug)]
pub struct Bound {
    pub along: usize,
    /// Its first word is the length.
    pub length: BufferId,
    pub grain: i64,
    pub unit: i64,
    pub first: i64,
    pub moves: Vec<i64>,
}

/// `init`, combined with `term` at every point of the reduction loops, in any order.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    pub combine: Binary,
    pub init: Expr,
    pub term: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Output {
    pub buffer: BufferId,
    pub offset: i64,
    pub strides: Strides,
}

/// What a nest's speed depends on, which is not its addresses, nor more of its constants than their width.
#[derive(PartialEq, Eq, Hash)]
pub struct Outline {
    extents: Extents,
    reduces: PerLoop<bool>,
    output: Strides,
    bounds: Vec<(usize, i64, i64)>,
    nodes: Vec<(Node, Element, u32, Option<Strides>)>,
}

impl Output {
    pub fn access(&self) -> Access {
        Access { memory: Memory::Buffer(self.buffer), offset: self.offset, strides: self.strides }
    }
}

impl Nest {
    /// A nest that stores the expression made by `build` at every point of `extents`.
    pub fn map(
        step: usize,
        extents: Extents,
        output: Output,
        build: impl FnOnce(&mut Exprs) -> Expr,
    ) -> Self {
        let mut exprs = Exprs::new(extents);
        let result = build(&mut exprs);
        Self {
            step,
            exprs,
            reduces: [false; MAX_LOOPS],
            reduction: None,
            result,
            output,
            turns: None,
            bounds: Vec::new(),
        }
    }

    pub fn extents(&self) -> &Extents {
        &self.exprs.extents
    }

    pub fn parallel_extents(&self) -> Extents {
        per_loop(|d| if self.reduces[d] { 1 } else { self.extents()[d] })
    }

    /// The parallel loops that iterate, from the output's slowest to its fastest.
    pub fn parallel_loops(&self) -> Vec<usize> {
        let mut loops = self.loops(false);
        loops.sort_by_key(|&d| std::cmp::Reverse(self.output.strides[d]));
        loops
    }

    /// The reduction loops that iterate, from the slowest in memory to the fastest.
    pub fn reduction_loops(&self) -> Vec<usize> {
        let mut loops = self.loops(true);
        let loads = self.loads();
        let buffers = || loads.iter().filter(|(_, access)| matches!(access.memory, Memory::Buffer(_)));
        let stride = |d: usize| buffers().map(|(_, access)| access.strides[d]).filter(|&s| s != 0).min();
        loops.sort_by_key(|&d| std::cmp::Reverse(stride(d).unwrap_or(i64::MAX)));
        loops
    }

    pub fn loops(&self, reduces: bool) -> Vec<usize> {
        (0..MAX_LOOPS).filter(|&d| self.reduces[d] == reduces && self.extents()[d] > 1).collect()
    }

    pub fn output_element(&self) -> Element {
        self.exprs.element(self.result)
    }

    /// Every expression that the nest evaluates, operands first.
    pub fn live(&self) -> Vec<Expr> {
        let reduction = self.reduction.iter().flat_map(|it| [it.init, it.term]);
        self.exprs.reachable(reduction.chain([self.result]))
    }

    pub fn outline(&self) -> Outline {
        let exprs = &self.exprs;
        let node = |expr| {
            let shape = match exprs.node(expr) {
                Node::Const(_) | Node::Load(_) | Node::Gather { .. } | Node::Accumulator(_) => {
                    Node::Const(exprs.is_known(expr).into())
                }
                other => other.with_operands(|_| Expr::default()),
            };
            let bits = [8, 16]
                .into_iter()
                .find(|&bits| exprs.range(expr).fits(bits) && exprs.as_const(expr).is_none());
            (shape, exprs.element(expr), bits.unwrap_or(32), exprs.access(expr).map(|it| it.strides))
        };
        Outline {
            extents: exprs.extents,
            reduces: self.reduces,
            output: self.output.strides,
            bounds: self.bounds.iter().map(|it| (it.along, it.unit, it.grain)).collect(),
            nodes: self.live().into_iter().map(node).collect(),
        }
    }

    /// How many turns of the outermost repeat each have constants of their own, or 1.
    pub fn slices(&self) -> usize {
        let count = |(_, access): (Expr, &Access)| {
            if let Memory::Table(table) = &access.memory { table.turns().len() } else { 1 }
        };
        self.loads().into_iter().map(count).max().unwrap_or(1)
    }

    pub fn bound(&self, d: usize) -> Option<&Bound> {
        self.bounds.iter().find(|it| it.along == d)
    }

    pub fn uses_floats(&self) -> bool {
        self.live().into_iter().any(|expr| self.exprs.element(expr).is_float())
    }

    pub fn loads(&self) -> Vec<(Expr, &Access)> {
        self.live().into_iter().filter_map(|expr| Some((expr, self.exprs.access(expr)?))).collect()
    }

    /// Whether `tap` is the loop of a window that slides along `row`, so that neighbouring rows share loads.
    pub fn slides(&self, tap: usize, row: usize) -> bool {
        let overlaps = |Access { memory, strides, .. }: &Access| {
            matches!(memory, Memory::Buffer(_))
                && (1..strides[tap] * self.extents()[tap] as i64).contains(&strides[row])
                && strides[row] % strides[tap] == 0
        };
        self.reduces[tap] && self.loads().into_iter().any(|(_, access)| overlaps(access))
    }

    /// From the first byte that `access` reaches to the last.
    pub fn reach(&self, access: &Access, element: Element) -> Range<i64> {
        let moves = || (0..MAX_LOOPS).map(|d| access.strides[d] * (self.extents()[d] as i64 - 1));
        let (down, up): (i64, i64) = (moves().map(|it| it.min(0)).sum(), moves().map(|it| it.max(0)).sum());
        access.offset + down..access.offset + up + element.bytes() as i64
    }

    pub fn buffers_read(&self) -> Vec<BufferId> {
        let buffer = |expr| match self.exprs.node(expr) {
            Node::Load(Access { memory: Memory::Buffer(id), .. })
            | Node::Gather { memory: Memory::Buffer(id), .. } => Some(*id),
            _ => None,
        };
        self.live().into_iter().filter_map(buffer).chain(self.bounds.iter().map(|it| it.length)).collect()
    }

    /// The same nest with loop `d` cut in two, of which the faster has `count` steps. `None` if it has too many loops.
    pub fn with_split_loop(&self, d: usize, count: usize) -> Option<Self> {
        let spare = (0..UNIT_LOOP).find(|&it| self.extents()[it] == 1)?;
        let mut extents = *self.extents();
        (extents[spare], extents[d]) = (extents[d] / count, count);
        let mut nest = self.with_accesses(extents, |access, _| {
            let mut access = access.clone();
            access.strides[spare] = access.strides[d] * count as i64;
            access
        });
        nest.reduces[spare] = self.reduces[d];
        Some(nest)
    }

    /// The same nest over `extents`, with every access, the output too, changed by `change`.
    pub fn with_accesses(&self, extents: Extents, change: impl Fn(&Access, Element) -> Access) -> Self {
        let mut exprs = Exprs::new(extents);
        let mut import = |root| {
            exprs.import(&self.exprs, root, &|exprs, expr| {
                let element = self.exprs.element(expr);
                Some(exprs.load(element, change(self.exprs.access(expr)?, element)))
            })
        };
        let reduction =
            self.reduction.map(|it| Reduction { init: import(it.init), term: import(it.term), ..it });
        let result = import(self.result);
        let access = change(&self.output.access(), self.output_element());
        let buffer = match access.memory {
            Memory::Buffer(id) => id,
            Memory::Table(_) => self.output.buffer,
        };
        let output = Output { buffer, offset: access.offset, strides: access.strides };
        Self {
            step: self.step,
            exprs,
            reduces: self.reduces,
            reduction,
            result,
            output,
            turns: self.turns.clone(),
            bounds: Vec::new(),
        }
    }
}
