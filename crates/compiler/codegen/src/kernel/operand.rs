//! The streams of data that a nest reads and writes, each of which needs one pointer.

use coralnpu_graph::{Binary, Element};
use coralnpu_target::ROW_BYTES;

use super::matrix::Factors;
use super::schedule::{Blocking, Feed};
use crate::expr::{Expr, Fixed, Memory, Node};
use crate::loops::{Extents, PerLoop, Strides, moving, per_loop};
use crate::nest::{BufferId, Nest};

/// A tiling's `staged` has one bit for each.
pub const MAX_OPERANDS: usize = 64;

#[derive(Clone, Debug)]
pub struct NestOperand {
    /// The nest's extents along the loops that move it, and 1 along the others.
    pub span: Extents,
    pub source: Source,
}

impl NestOperand {
    pub fn feed(&self) -> Option<Feed> {
        if let Source::Tensor(tensor) = &self.source { tensor.feed } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    Tensor(Tensor),
    /// Constants that vary along the same loops, with the type in which each is stored. They are
    /// interleaved and put in the order of their use at compile time.
    Packed(Vec<(Expr, Element)>),
}

#[derive(Clone, Debug)]
pub struct Tensor {
    /// `None` for the output.
    pub load: Option<Expr>,
    pub buffer: BufferId,
    pub offset: i64,
    pub strides: Strides,
    pub element: Element,
    /// The loops that should be fastest in a staged copy, innermost first.
    pub leads: [Option<usize>; 2],
    /// How it reaches the matrix unit, if it is a factor there.
    pub feed: Option<Feed>,
    /// Whether each loop may stop early.
    pub is_bounded: PerLoop<bool>,
}

/// The output comes first.
pub fn operands(nest: &Nest, blocking: &Blocking) -> Vec<NestOperand> {
    let exprs = &nest.exprs;
    let factors = blocking.matrix().and_then(|matrix| Some((Factors::of(nest, blocking.vector)?, matrix)));
    let tensor = |load: Option<Expr>, buffer, offset, strides: Strides, element| {
        let is = |factor: Expr| load == Some(factor);
        let is_reused =
            nest.loops(false).iter().any(|&d| strides[d] == 0 && nest.extents()[d] > blocking.block[d]);
        let (leads, feed) = match factors.filter(|(it, _)| is(it.left.load) || is(it.right.load)) {
            // Lanes that lie close together are stored faster than their copy would be transposed.
            None if load.is_none() && strides[blocking.vector] <= ROW_BYTES.into() => ([None; 2], None),
            None => ([Some(blocking.vector), None], None),
            Some((_, matrix)) if matrix.feed == Feed::Panel && is_reused => ([None; 2], Some(Feed::Panel)),
            Some((it, matrix)) if matrix.feed == Feed::Transposed && is(it.left.load) => {
                ([Some(matrix.inner), matrix.outer], Some(Feed::Transposed))
            }
            Some(_) => ([None; 2], Some(Feed::InPlace)),
        };
        let is_bounded = per_loop(|d| nest.bound(d).is_some());
        let source =
            Source::Tensor(Tensor { load, buffer, offset, strides, element, leads, feed, is_bounded });
        NestOperand { span: moving(nest.extents(), &strides), source }
    };
    let output = &nest.output;
    let mut all = vec![tensor(None, output.buffer, output.offset, output.strides, nest.output_element())];
    let live = nest.live();
    for (load, access) in nest.loads() {
        if let Memory::Buffer(buffer) = access.memory {
            all.push(tensor(Some(load), buffer, access.offset, access.strides, exprs.element(load)));
            continue;
        }
        let span = exprs.span(load);
        let stored = match factors {
            Some((factors, _)) if load == factors.right.load => factors.element,
            _ => storage(nest, &live, load),
        };
        let is_weight = is_weight(nest, load);
        match all
            .iter_mut()
            .find(|it| it.span == span && matches!(it.source, Source::Packed(_)) && !is_weight)
        {
            Some(NestOperand { source: Source::Packed(tables), .. }) => {
                tables.push((load, stored));
                tables.sort_by_key(|(_, element)| std::cmp::Reverse(element.bytes()));
            }
            _ => all.push(NestOperand { span, source: Source::Packed(vec![(load, stored)]) }),
        }
    }
    all
}

fn is_weight(nest: &Nest, table: Expr) -> bool {
    nest.exprs.span(table).iter().zip(nest.reduces).any(|(&extent, reduces)| reduces && extent > 1)
}

/// Weights are stored as narrow as their values allow, shift amounts as `vnclip` takes them, factors as a
/// widening product does, and offsets in 16 bits. Other constants are few, and are stored at the width at which they are used.
fn storage(nest: &Nest, live: &[Expr], table: Expr) -> Element {
    let exprs = &nest.exprs;
    let shifts_by_it = |&user: &Expr| match *exprs.node(user) {
        Node::Fixed(Fixed::ShiftRound | Fixed::ShiftRoundAway, _, amount) => amount == table,
        _ => false,
    };
    let is_kept = |&user: &Expr| *exprs.node(user) == Node::Kept(table);
    let widens_by_it = |&user: &Expr| {
        exprs
            .as_binary(Binary::MulI, user)
            .is_some_and(|(other, factor)| factor == table && exprs.range(other).fits(16))
    };
    let element = exprs.element(table);
    let narrower: &[Element] = match element {
        _ if element.is_float() => &[],
        Element::I1 => &[Element::I8],
        _ if is_weight(nest, table) => &[Element::I8, Element::I16],
        _ if element == Element::I16 && live.iter().any(widens_by_it) => &[Element::I8],
        _ if live.iter().any(|it| shifts_by_it(it) || is_kept(it) || widens_by_it(it)) => &[Element::I16],
        _ => &[],
    };
    narrower.iter().copied().find(|it| exprs.range(table).fits(it.bits())).unwrap_or(element)
}
