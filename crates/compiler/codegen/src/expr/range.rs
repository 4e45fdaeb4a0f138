//! Interval analysis, which proves where narrow lanes and 32-bit requantisation are exact.

use coralnpu_graph::{Binary, Cast, Element};

use super::{Exprs, Fixed, Memory, Node, fold};
use crate::loops::moving;

/// The bytes of the largest table whose entries bound a look-up.
const MAX_BOUNDED_TABLE: usize = 4096;

/// Inclusive bounds on the sign-extended bits of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub low: i64,
    pub high: i64,
}

impl Range {
    /// Every signed value of `bits` bits.
    pub fn signed(bits: u32) -> Self {
        Self { low: i64::MIN >> (64 - bits), high: i64::MAX >> (64 - bits) }
    }

    pub fn of(element: Element) -> Self {
        Self::signed(element.bits())
    }

    pub fn within(self, low: i64, high: i64) -> bool {
        low <= self.low && self.high <= high
    }

    pub fn fits(self, bits: u32) -> bool {
        let all = Self::signed(bits);
        self.within(all.low, all.high)
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// The exact range of `f`, which is monotonic in each operand; `None` if it leaves `element`.
    pub fn apply(self, other: Self, element: Element, f: impl Fn(i128, i128) -> i128) -> Option<Self> {
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| f(a.into(), b.into())));
        let corners = corners.as_flattened();
        let low = i64::try_from(*corners.iter().min()?).ok()?;
        let high = i64::try_from(*corners.iter().max()?).ok()?;
        Some(Self { low, high }).filter(|range| range.fits(element.bits()))
    }
}

impl Exprs {
    pub(super) fn bound(&self, element: Element, node: &Node) -> Range {
        self.tighter_bound(element, node).unwrap_or(Range::of(element))
    }

    /// Whether `a op b` always equals its value in unbounded integers.
    pub fn never_wraps(&self, op: Binary, a: super::Expr, b: super::Expr) -> bool {
        binary_bound(op, self.element(a), self.range(a), self.range(b)).is_some()
    }

    fn tighter_bound(&self, element: Element, node: &Node) -> Option<Range> {
        match *node {
            Node::Const(value) => Some(Range { low: value, high: value }),
            Node::Load(ref access) if matches!(access.memory, Memory::Table(_)) => {
                let values = self.read(element, access, &moving(&self.extents, &access.strides));
                Some(Range { low: *values.iter().min()?, high: *values.iter().max()? })
            }
            Node::Accumulator(range) => Some(range),
            _ if element.is_float() => None,
            Node::Gather { memory: Memory::Table(ref table), .. }
                if table.bytes().len() <= MAX_BOUNDED_TABLE =>
            {
                let entries = (0..table.bytes().len())
                    .step_by(element.bytes())
                    .map(|it| table.read(element, it as i64));
                entries.map(|it| Range { low: it, high: it }).reduce(Range::hull)
            }
            Node::Kept(a) => Some(self.range(a)),
            Node::Cast(Cast::Unsigned, a) if self.range(a).low < 0 => {
                let bits = self.element(a).bits();
                (bits < element.bits()).then(|| Range { low: 0, high: (1 << bits) - 1 })
            }
            Node::Cast(Cast::Signed | Cast::Unsigned, a) => {
                Some(self.range(a)).filter(|it| it.fits(element.bits()))
            }
            Node::Binary(op, a, b) => binary_bound(op, element, self.range(a), self.range(b)),
            Node::Fixed(Fixed::MulHighUnsigned, ..) => None,
            Node::Fixed(Fixed::ShiftRound | Fixed::ShiftRoundAway, _, b) if !self.range(b).within(0, 31) => {
                None
            }
            Node::Fixed(op, a, b) => {
                self.range(a).apply(self.range(b), element, |a, b| fold::fixed(op, a as i64, b as i64).into())
            }
            Node::Select(_, a, b) => Some(self.range(a).hull(self.range(b))),
            _ => None,
        }
    }
}

fn binary_bound(op: Binary, element: Element, a: Range, b: Range) -> Option<Range> {
    let is_amount = b.within(0, i64::from(element.bits()) - 1);
    match op {
        Binary::AddI => a.apply(b, element, |a, b| a + b),
        Binary::SubI => a.apply(b, element, |a, b| a - b),
        Binary::MulI => a.apply(b, element, |a, b| a * b),
        Binary::MinSI => a.apply(b, element, i128::min),
        Binary::MaxSI => a.apply(b, element, i128::max),
        Binary::ShlI if is_amount => a.apply(b, element, |a, b| a << b),
        Binary::ShrSI if is_amount => a.apply(b, element, |a, b| a >> b),
        Binary::ShrUI if is_amount && b.low > 0 => {
            Some(Range { low: 0, high: Range::of(element).high >> (b.low - 1) })
        }
        Binary::AndI if b.low >= 0 => Some(Range { low: 0, high: b.high }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use coralnpu_graph::Binary::*;

    use super::*;
    use crate::loops::per_loop;

    #[test]
    fn a_bound_holds_every_result_of_its_operands() {
        let (mut rng, extents) = (fastrand::Rng::with_seed(1), per_loop(|d| if d == 0 { 64 } else { 1 }));
        for _ in 0..3000 {
            let op =
                rng.choice([AddI, SubI, MulI, AndI, OrI, XorI, ShlI, ShrSI, ShrUI, MinSI, MaxSI]).unwrap();
            let mut exprs = Exprs::new(extents);
            let [a, b] = [false, matches!(op, ShlI | ShrSI | ShrUI)].map(|is_shift| {
                let (bits, least) =
                    if is_shift { (rng.u32(0..5), 0) } else { (rng.u32(0..30), rng.i64(-1000..1000)) };
                let values: Vec<i64> = (0..64).map(|_| least + rng.i64(0..=1 << bits)).collect();
                exprs.table(Element::I32, &extents, &values)
            });
            let (bound, results) =
                (exprs.bound(Element::I32, &Node::Binary(op, a, b)), exprs.binary(op, a, b));
            assert!(exprs.range(results).within(bound.low, bound.high), "{op:?} leaves {bound:?}");
        }
    }
}
