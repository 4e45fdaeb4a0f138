//! Recognises the reductions that the matrix unit can do, from their term and their strides.

use coralnpu_graph::{Binary, Cast, Element};
use coralnpu_target::Features;

use crate::expr::{Expr, Exprs, Node, Range};
use crate::nest::Nest;

#[derive(Clone, Copy)]
pub struct Factor {
    pub load: Expr,
    pub signed: bool,
}

/// A reduction's term as the matrix unit sees it: `left` varies along rows, and `right` along lanes.
#[derive(Clone, Copy)]
pub struct Factors {
    pub left: Factor,
    pub right: Factor,
    /// What both are stored as.
    pub element: Element,
    /// What `right` is stored less, so that it fits. Each multiply is followed by one with this.
    pub offset: i64,
}

impl Factors {
    pub fn of(nest: &Nest, vector: usize) -> Option<Self> {
        let exprs = &nest.exprs;
        let reduction = nest.reduction.filter(|_| !nest.reduces[vector])?;
        let (a, b) = match (reduction.combine, exprs.element(reduction.term)) {
            (Binary::AddI, Element::I32) => exprs.as_binary(Binary::MulI, reduction.term)?,
            (Binary::AddF, Element::F32) => exprs.as_binary(Binary::MulF, reduction.term)?,
            _ => return None,
        };
        let strides = |factor: Factor| exprs.access(factor.load).map(|access| access.strides);
        let (a, b) = (factor(exprs, a), factor(exprs, b));
        let (left, mut right) = if strides(a)?[vector] == 0 { (a, b) } else { (b, a) };
        let element = exprs.element(left.load);
        let mut offset = 0;
        let is_stored_so = match element {
            _ if !exprs.is_known(right.load) => exprs.element(right.load) == element,
            Element::Bf16 => {
                exprs.values(right.load, &exprs.span(right.load)).iter().all(|bits| bits & 0xffff == 0)
            }
            Element::F32 => true,
            _ => {
                let range = exprs.range(right.load);
                let (limits, is_unsigned) = (Range::of(element), range.within(0, u8::MAX.into()));
                right.signed = range.fits(element.bits()) || !is_unsigned;
                if right.signed {
                    offset = (range.high - limits.high).max(0) + (range.low - limits.low).min(0);
                }
                let stored = Range { low: range.low - offset, high: range.high - offset };
                !right.signed || stored.hull(Range { low: offset, high: offset }).fits(element.bits())
            }
        };
        let exists = match element {
            Element::I8 | Element::Bf16 | Element::F32 => true,
            Element::I16 => left.signed && right.signed,
            _ => false,
        };
        let is_outer_product = strides(left)?[vector] == 0 && strides(right)?[vector] != 0;
        // Packed steps are loaded in groups, so each step needs weights of its own.
        let reduces = |factor| strides(factor).is_some_and(|it| nest.loops(true).iter().all(|&d| it[d] != 0));
        let used_elsewhere = exprs
            .reachable([reduction.init, nest.result])
            .iter()
            .any(|it| [left.load, right.load].contains(it));
        (is_stored_so
            && exists
            && is_outer_product
            && !nest.loops(true).is_empty()
            && reduces(right)
            && !used_elsewhere
            && !exprs.is_known(left.load))
        .then_some(Self { left, right, element, offset })
    }

    /// Whether a core with these features has a multiply for them.
    pub fn suit(&self, features: Features) -> bool {
        match self.element {
            Element::I16 => features.zvtbase && features.zvti16i32mm,
            Element::Bf16 => features.zvtbase && features.zvtf16f32mm,
            _ => features.zvtbase,
        }
    }

    /// The steps of the reduction that one multiply takes.
    pub fn depth(&self) -> usize {
        4 / self.element.bytes()
    }
}

fn factor(exprs: &Exprs, expr: Expr) -> Factor {
    match *exprs.node(expr) {
        Node::Cast(op @ (Cast::Signed | Cast::Unsigned | Cast::Float), load) => {
            Factor { load, signed: op != Cast::Unsigned }
        }
        _ => Factor { load: expr, signed: true },
    }
}
