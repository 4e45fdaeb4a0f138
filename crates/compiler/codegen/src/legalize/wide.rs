//! 64-bit integers as pairs of 32-bit lanes, for what is not a recognised requantisation.

use coralnpu_graph::Binary::{
    AddI, AndI, MaxSI, MaxUI, MinSI, MinUI, MulI, OrI, ShlI, ShrSI, ShrUI, SubI, XorI,
};
use coralnpu_graph::Element::{I1, I32};
use coralnpu_graph::IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
use coralnpu_graph::{Binary, Cast, Element, IntPredicate};

use super::Legalizer;
use crate::error::Unsupported;
use crate::expr::{Access, Expr, Exprs, Fixed, Node};

const UNSUPPORTED: Unsupported = Unsupported("this 64-bit operation");

#[derive(Clone, Copy)]
pub struct Pair {
    low: Expr,
    high: Expr,
}

impl Legalizer<'_> {
    /// The legal form of a narrower result that has 64-bit operands.
    pub(super) fn narrow_of_wide(&mut self, element: Element, node: &Node) -> Result<Expr, Unsupported> {
        match *node {
            Node::Cast(op, a)
                if op == Cast::Signed || (op == Cast::SiToFp && self.exprs.range(a).fits(32)) =>
            {
                let a = if op == Cast::Signed { self.with_signed_shift(a, element) } else { a };
                let low = self.pair(a)?.low;
                self.build(element, Node::Cast(op, low))
            }
            Node::CmpI(predicate, a, b) => {
                let (a, b) = (self.pair(a)?, self.pair(b)?);
                Ok(compare(self.exprs, predicate, a, b))
            }
            _ => Err(UNSUPPORTED),
        }
    }

    /// IREE makes a shift unsigned when the bits that it brings in are dropped. This undoes that.
    fn with_signed_shift(&mut self, wide: Expr, kept: Element) -> Expr {
        match self.exprs.as_binary(ShrUI, wide) {
            Some((value, amount)) if self.exprs.range(amount).within(0, (64 - kept.bits()).into()) => {
                self.exprs.binary(ShrSI, value, amount)
            }
            _ => wide,
        }
    }

    fn pair(&mut self, expr: Expr) -> Result<Pair, Unsupported> {
        if let Some(&pair) = self.pairs.get(&expr) {
            return Ok(pair);
        }
        let mut pair = self.split(expr)?;
        if self.exprs.range(expr).fits(32) {
            pair = extended(self.exprs, pair.low);
        }
        self.pairs.insert(expr, pair);
        Ok(pair)
    }

    fn in_one_word(&mut self, op: Binary, a: Expr, b: Expr) -> Option<Expr> {
        match op {
            ShrSI => self.rescale(a, b),
            MinSI => self.saturated_product(a, b),
            _ => None,
        }
    }

    fn split(&mut self, expr: Expr) -> Result<Pair, Unsupported> {
        if self.exprs.is_known(expr) {
            let high = self.exprs.with(ShrSI, expr, 32);
            let [low, high] = [expr, high].map(|half| self.exprs.cast(Cast::Signed, I32, half));
            return Ok(Pair { low, high });
        }
        Ok(match self.exprs.node(expr).clone() {
            Node::Load(access) => {
                let high = Node::Load(Access { offset: access.offset + 4, ..access.clone() });
                Pair { low: self.build(I32, Node::Load(access))?, high: self.build(I32, high)? }
            }
            Node::Gather { memory, offset } => {
                let low = self.legal(offset)?;
                let high = self.exprs.with(AddI, low, 4);
                let [low, high] = [low, high]
                    .map(|offset| self.exprs.make(I32, Node::Gather { memory: memory.clone(), offset }));
                Pair { low, high }
            }
            Node::Cast(op @ (Cast::Signed | Cast::Unsigned), a) => {
                let a = self.legal(a)?;
                let low = self.build(I32, Node::Cast(op, a))?;
                match op {
                    Cast::Signed => extended(self.exprs, low),
                    _ => Pair { low, high: self.exprs.constant(I32, 0) },
                }
            }
            Node::Select(condition, a, b) => {
                let (condition, a, b) = (self.legal(condition)?, self.pair(a)?, self.pair(b)?);
                select(self.exprs, condition, a, b)
            }
            Node::Binary(op, a, b) => match self.in_one_word(op, a, b) {
                Some(word) => extended(self.exprs, word),
                None => {
                    let (a, b) = (self.pair(a)?, self.pair(b)?);
                    binary(self.exprs, op, a, b)?
                }
            },
            _ => return Err(UNSUPPORTED),
        })
    }
}

fn extended(exprs: &mut Exprs, low: Expr) -> Pair {
    Pair { low, high: exprs.with(ShrSI, low, 31) }
}

fn is_extended(exprs: &mut Exprs, pair: Pair) -> bool {
    extended(exprs, pair.low).high == pair.high
}

fn select(exprs: &mut Exprs, condition: Expr, a: Pair, b: Pair) -> Pair {
    Pair { low: exprs.select(condition, a.low, b.low), high: exprs.select(condition, a.high, b.high) }
}

fn compare(exprs: &mut Exprs, predicate: IntPredicate, a: Pair, b: Pair) -> Expr {
    let unsigned = match predicate {
        Slt => Ult,
        Sle => Ule,
        Sgt => Ugt,
        Sge => Uge,
        other => other,
    };
    if is_extended(exprs, a) && is_extended(exprs, b) {
        return exprs.compare(predicate, a.low, b.low);
    }
    let same_high = exprs.compare(Eq, a.high, b.high);
    let by_low = exprs.compare(unsigned, a.low, b.low);
    let by_high = exprs.compare(predicate, a.high, b.high);
    exprs.make(I1, Node::Select(same_high, by_low, by_high))
}

fn binary(exprs: &mut Exprs, op: Binary, a: Pair, b: Pair) -> Result<Pair, Unsupported> {
    Ok(match op {
        AndI | OrI | XorI => {
            Pair { low: exprs.binary(op, a.low, b.low), high: exprs.binary(op, a.high, b.high) }
        }
        AddI | SubI => {
            let (low, high) = (exprs.binary(op, a.low, b.low), exprs.binary(op, a.high, b.high));
            let carries =
                if op == AddI { exprs.compare(Ult, low, b.low) } else { exprs.compare(Ult, a.low, b.low) };
            let carried = exprs.with(op, high, 1);
            Pair { low, high: exprs.select(carries, carried, high) }
        }
        MulI => {
            let high = if is_extended(exprs, a) && is_extended(exprs, b) {
                exprs.fixed(Fixed::MulHigh, a.low, b.low)
            } else {
                [(a.low, b.high), (a.high, b.low)].into_iter().fold(
                    exprs.fixed(Fixed::MulHighUnsigned, a.low, b.low),
                    |sum, (a, b)| {
                        let cross = exprs.binary(MulI, a, b);
                        exprs.binary(AddI, sum, cross)
                    },
                )
            };
            Pair { low: exprs.binary(MulI, a.low, b.low), high }
        }
        ShlI | ShrSI | ShrUI => shift(exprs, op, a, b.low),
        MinSI | MaxSI | MinUI | MaxUI => {
            let predicate = match op {
                MinSI => Slt,
                MaxSI => Sgt,
                MinUI => Ult,
                _ => Ugt,
            };
            let first = compare(exprs, predicate, a, b);
            select(exprs, first, a, b)
        }
        _ => return Err(UNSUPPORTED),
    })
}

fn shift(exprs: &mut Exprs, op: Binary, value: Pair, amount: Expr) -> Pair {
    // Bits leave `source` for `sink`.
    let (source, sink, along, against) =
        if op == ShlI { (value.low, value.high, ShlI, ShrUI) } else { (value.high, value.low, ShrUI, ShlI) };
    let within = exprs.with(AndI, amount, 31);
    let words = exprs.with(AndI, amount, 32);
    let crosses = exprs.compare_with(Ne, words, 0);
    // A shift by 32 - within, in two steps, since a lane cannot shift by 32.
    let complement = exprs.with(XorI, within, 31);
    let carried = exprs.with(against, source, 1);
    let carried = exprs.binary(against, carried, complement);
    let kept = exprs.binary(along, sink, within);
    let near = exprs.binary(OrI, kept, carried);
    let moved = exprs.binary(op, source, within);
    let vacated = if op == ShrSI { exprs.with(ShrSI, source, 31) } else { exprs.constant(I32, 0) };
    let (source, sink) = (exprs.select(crosses, vacated, moved), exprs.select(crosses, moved, near));
    if op == ShlI { Pair { low: source, high: sink } } else { Pair { low: sink, high: source } }
}
