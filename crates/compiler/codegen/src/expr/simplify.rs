//! Algebraic rewrites, applied as each expression is built. None changes a result.

use coralnpu_graph::{Binary, Cast, Element};

use super::{Expr, Exprs, Fixed, Node};

fn commutes(op: Binary) -> bool {
    use Binary::*;
    !matches!(op, SubI | DivSI | DivUI | RemSI | RemUI | ShlI | ShrSI | ShrUI | SubF | DivF | Pow | CopySign)
}

impl Exprs {
    pub(super) fn simplify(&mut self, element: Element, node: &Node) -> Option<Expr> {
        match *node {
            Node::Kept(a) => (!self.is_known(a) || self.as_const(a).is_some()).then_some(a),
            Node::Cast(op, a) => self.simplify_cast(op, element, a),
            Node::Binary(op, a, b) => self.simplify_binary(op, element, a, b),
            Node::Fixed(Fixed::ShiftRound, a, b) if self.as_const(b) == Some(0) => Some(a),
            Node::Select(_, a, b) if a == b => Some(a),
            Node::Select(condition, a, b) => self.as_const(condition).map(|it| if it != 0 { a } else { b }),
            _ => None,
        }
    }

    fn simplify_cast(&mut self, op: Cast, to: Element, a: Expr) -> Option<Expr> {
        let from = self.element(a);
        match (op, self.node(a)) {
            _ if from == to => Some(a),
            (Cast::Unsigned, _) if self.range(a).low >= 0 || to.bits() < from.bits() => {
                Some(self.cast(Cast::Signed, to, a))
            }
            (Cast::Signed, &Node::Cast(Cast::Signed, inner))
                if self.range(inner).fits(from.bits()) || to.bits() < from.bits() =>
            {
                Some(self.cast(Cast::Signed, to, inner))
            }
            (Cast::Bitcast, &Node::Cast(Cast::Bitcast, inner)) => Some(self.cast(Cast::Bitcast, to, inner)),
            _ => None,
        }
    }

    /// Known operands move to the right, and sums collect theirs into one.
    fn simplify_binary(&mut self, op: Binary, element: Element, a: Expr, b: Expr) -> Option<Expr> {
        use Binary::*;
        if commutes(op) && self.is_known(a) && !self.is_known(b) {
            return Some(self.binary(op, b, a));
        }
        match (op, self.as_const(b)) {
            (AddI | SubI | OrI | XorI | ShlI | ShrSI | ShrUI, Some(0)) | (AndI, Some(-1)) => Some(a),
            (MulI | DivSI | DivUI, Some(1)) => Some(a),
            (ShrUI, _) if self.range(a).low >= 0 => Some(self.binary(ShrSI, a, b)),
            (MinUI | MaxUI, _) if self.range(a).low >= 0 && self.range(b).low >= 0 => {
                Some(self.binary(if op == MinUI { MinSI } else { MaxSI }, a, b))
            }
            (ShrSI, Some(1)) => {
                let (shifted, one) = self.as_binary(AddI, a).filter(|_| element == Element::I32)?;
                let (value, amount) = self.as_binary(ShrSI, shifted)?;
                (self.as_const(one) == Some(1) && self.range(amount).within(1, 30)).then(|| {
                    let amount = self.with(AddI, amount, 1);
                    self.fixed(Fixed::ShiftRound, value, amount)
                })
            }
            (MaxSI, _) if self.range(a).low >= self.range(b).high => Some(a),
            (MinSI, _) if self.range(a).high <= self.range(b).low => Some(a),
            (SubI, _) if self.is_known(b) && !self.is_known(a) => {
                let zero = self.constant(element, 0);
                let negated = self.binary(SubI, zero, b);
                Some(self.binary(AddI, a, negated))
            }
            (AddI, _) if self.is_known(b) => {
                let (rest, first) = self.as_binary(AddI, a).filter(|&(_, first)| self.is_known(first))?;
                let both = self.binary(AddI, first, b);
                self.is_known(both).then(|| self.binary(AddI, rest, both))
            }
            (MaxSI, Some(floor)) => {
                let cheaper = self.round_up_if_negatives_clamp(a, floor)?;
                Some(self.binary(MaxSI, cheaper, b))
            }
            _ => None,
        }
    }

    /// Under a ReLU every negative value ends at `floor`, so the way its halves round is of no matter.
    fn round_up_if_negatives_clamp(&mut self, value: Expr, floor: i64) -> Option<Expr> {
        let (shifted, zero_point) = match self.as_binary(Binary::AddI, value) {
            Some((a, b)) if self.never_wraps(Binary::AddI, a, b) => (a, self.as_const(b)?),
            _ => (value, 0),
        };
        let Node::Fixed(Fixed::ShiftRoundAway, a, amount) = *self.node(shifted) else { return None };
        (floor >= zero_point).then(|| {
            let shifted = self.fixed(Fixed::ShiftRound, a, amount);
            self.with(Binary::AddI, shifted, zero_point)
        })
    }
}
