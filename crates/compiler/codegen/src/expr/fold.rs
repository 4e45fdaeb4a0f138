//! Evaluates, at compile time, operations whose operands are all constants or constant tables.

use coralnpu_graph::{Binary, Cast, Element, IntPredicate, Unary};

use super::{Access, Expr, Exprs, Fixed, Memory, Node};
use crate::error::Unsupported;
use crate::loops::{Extents, MAX_LOOPS, SINGLE, Strides, moving, offsets, per_loop, volume};

/// Enough for a value for each pixel, as an average pool with padding has for its divisor.
const MAX_GROWN_TABLE: usize = 1 << 16;

/// A loop's index is a table, which costs the compiler memory that no weights in the source account for.
const MAX_RAMP: usize = 1 << 22;

/// The low bits of `value` that `element` holds, sign-extended.
pub fn wrap(value: i64, element: Element) -> i64 {
    let spare = 64 - element.bits();
    (value << spare) >> spare
}

fn unsigned(value: i64, element: Element) -> u64 {
    value as u64 & (u64::MAX >> (64 - element.bits()))
}

fn float(bits: i64) -> f32 {
    f32::from_bits(bits as u32)
}

fn bits(value: f32) -> i64 {
    value.to_bits().into()
}

impl Exprs {
    /// The loops along which a known expression varies.
    pub fn span(&self, known: Expr) -> Extents {
        self.access(known).map_or(SINGLE, |access| moving(&self.extents, &access.strides))
    }

    /// A known expression at every point of `extents`, in row-major order, and so for each turn of its table.
    pub fn values(&self, known: Expr, extents: &Extents) -> Vec<i64> {
        match self.access(known) {
            Some(access) => self.read(self.element(known), access, extents),
            None => vec![self.as_const(known).unwrap_or_default(); volume(extents)],
        }
    }

    pub(super) fn read(&self, element: Element, access: &Access, extents: &Extents) -> Vec<i64> {
        let Memory::Table(table) = &access.memory else { return Vec::new() };
        let mut turns = table.turns().map(|start| offsets(access.offset + start, extents, &access.strides));
        let mut values = turns.next().unwrap_or_default();
        values.extend(turns.flatten());
        values.iter_mut().for_each(|value| *value = table.read(element, *value));
        values
    }

    /// The known expression that takes `values` at the points of `extents`, in row-major order.
    pub fn table(&mut self, element: Element, extents: &Extents, values: &[i64]) -> Expr {
        self.load(element, Access::of_values(element, extents, values))
    }

    /// `start + Σ steps[d] · loop[d]`, as a sum of one small table for each loop that moves it.
    pub fn ramp(&mut self, start: i64, steps: &Strides) -> Result<Expr, Unsupported> {
        let mut sum = self.constant(Element::I32, start);
        for d in (0..MAX_LOOPS).filter(|&d| steps[d] != 0) {
            if self.extents[d] > MAX_RAMP {
                return Err(Unsupported("an index or a reversal along more than 2^22 elements"));
            }
            let mut along = SINGLE;
            along[d] = self.extents[d];
            let values: Vec<i64> = (0..along[d] as i64).map(|i| i * steps[d]).collect();
            let table = self.table(Element::I32, &along, &values);
            sum = self.binary(Binary::AddI, sum, table);
        }
        Ok(sum)
    }

    /// Folds `node`, unless that takes a large table where its operands' are smaller.
    pub(super) fn fold(&mut self, element: Element, node: &Node) -> Option<Expr> {
        let operands = node.operands();
        let turns = |operand| matches!(self.access(operand), Some(Access { memory: Memory::Table(it), .. }) if it.turns().len() > 1);
        if matches!(node, Node::Kept(_))
            || !operands.iter().all(|&operand| self.is_known(operand) && !turns(operand))
        {
            return None;
        }
        let from = self.element(*operands.last()?);
        let spans: Vec<Extents> = operands.iter().map(|&operand| self.span(operand)).collect();
        let span = per_loop(|d| spans.iter().map(|span| span[d]).max().unwrap_or(1));
        if !spans.contains(&span) && volume(&span) > MAX_GROWN_TABLE {
            return None;
        }
        let columns: Vec<Vec<i64>> = operands.iter().map(|&operand| self.values(operand, &span)).collect();
        let column = |index: usize| &columns[index.min(columns.len() - 1)];
        let values = (column(0).iter().zip(column(1)).zip(column(2)))
            .map(|((&a, &b), &c)| Some(wrap(evaluate(node, from, element, [a, b, c])?, element)))
            .collect::<Option<Vec<i64>>>()?;
        Some(self.table(element, &span, &values))
    }
}

/// `None` for what is first rewritten in terms of other operations.
fn evaluate(node: &Node, from: Element, to: Element, [a, b, c]: [i64; 3]) -> Option<i64> {
    let f32_operands = from == Element::F32;
    Some(match *node {
        Node::Gather { memory: Memory::Table(ref table), .. } => table.read(to, a),
        Node::Cast(Cast::Signed | Cast::Bitcast, _) => a,
        Node::Cast(Cast::Unsigned, _) => unsigned(a, from) as i64,
        Node::Cast(Cast::Float, _) if (from, to) == (Element::Bf16, Element::F32) => a << 16,
        Node::Cast(Cast::SiToFp, _) if to == Element::F32 => bits(a as f32),
        Node::Cast(Cast::UiToFp, _) if to == Element::F32 => bits(unsigned(a, from) as f32),
        Node::Cast(Cast::FpToSi, _) if f32_operands => float(a) as i64,
        Node::Cast(Cast::FpToUi, _) if f32_operands => float(a) as u64 as i64,
        Node::Unary(Unary::Ctlz, _) => (unsigned(a, from).leading_zeros() - (64 - from.bits())).into(),
        Node::Unary(Unary::NegF, _) if f32_operands => bits(-float(a)),
        Node::Unary(Unary::AbsF, _) if f32_operands => bits(float(a).abs()),
        Node::Unary(Unary::Sqrt, _) if f32_operands => bits(float(a).sqrt()),
        Node::Binary(op, ..) if f32_operands => bits(float_binary(op, float(a), float(b))?),
        Node::Binary(op, ..) => integer_binary(op, from, a, b)?,
        Node::Fma(..) if f32_operands => bits(float(a).mul_add(float(b), float(c))),
        Node::Fixed(op, ..) => fixed(op, a, b),
        Node::CmpI(predicate, ..) => integer_compare(predicate, from, a, b).into(),
        Node::CmpF(predicate, ..) if f32_operands => {
            predicate.for_order(float(a).partial_cmp(&float(b))).into()
        }
        Node::Select(..) if a != 0 => b,
        Node::Select(..) => c,
        _ => return None,
    })
}

fn float_binary(op: Binary, a: f32, b: f32) -> Option<f32> {
    let ordered = !(a.is_nan() || b.is_nan());
    Some(match op {
        Binary::AddF => a + b,
        Binary::SubF => a - b,
        Binary::MulF => a * b,
        Binary::DivF => a / b,
        Binary::CopySign => a.copysign(b),
        Binary::MinimumF | Binary::MinNumF if ordered => std::cmp::min_by(a, b, f32::total_cmp),
        Binary::MaximumF | Binary::MaxNumF if ordered => std::cmp::max_by(a, b, f32::total_cmp),
        Binary::MinimumF | Binary::MaximumF => f32::NAN,
        Binary::MinNumF | Binary::MaxNumF => a.max(b),
        _ => return None,
    })
}

/// Where `arith` leaves the result undefined, this gives what the core would.
fn integer_binary(op: Binary, element: Element, a: i64, b: i64) -> Option<i64> {
    let (ua, ub) = (unsigned(a, element), unsigned(b, element));
    let amount = b as u32 & (element.bits() - 1);
    Some(match op {
        Binary::AddI => a.wrapping_add(b),
        Binary::SubI => a.wrapping_sub(b),
        Binary::MulI => a.wrapping_mul(b),
        Binary::DivSI | Binary::DivUI if b == 0 => -1,
        Binary::RemSI | Binary::RemUI if b == 0 => a,
        Binary::DivSI => a.wrapping_div(b),
        Binary::RemSI => a.wrapping_rem(b),
        Binary::DivUI => (ua / ub) as i64,
        Binary::RemUI => (ua % ub) as i64,
        Binary::AndI => a & b,
        Binary::OrI => a | b,
        Binary::XorI => a ^ b,
        Binary::ShlI => a << amount,
        Binary::ShrSI => a >> amount,
        Binary::ShrUI => (ua >> amount) as i64,
        Binary::MinSI => a.min(b),
        Binary::MaxSI => a.max(b),
        Binary::MinUI => ua.min(ub) as i64,
        Binary::MaxUI => ua.max(ub) as i64,
        _ => return None,
    })
}

pub(super) fn fixed(op: Fixed, a: i64, b: i64) -> i64 {
    let amount = b & 31;
    let half = (1 << amount) >> 1;
    match op {
        Fixed::MulHigh => (a * b) >> 32,
        Fixed::MulHighUnsigned => ((unsigned(a, Element::I32) * unsigned(b, Element::I32)) >> 32) as i64,
        Fixed::MulRound => ((a * b + (1 << 30)) >> 31).min(i32::MAX.into()),
        Fixed::ShiftRound => (a + half) >> amount,
        Fixed::ShiftRoundAway => (a + half - i64::from(a < 0)) >> amount,
    }
}

fn integer_compare(predicate: IntPredicate, element: Element, a: i64, b: i64) -> bool {
    let (ua, ub) = (unsigned(a, element), unsigned(b, element));
    match predicate {
        IntPredicate::Eq => a == b,
        IntPredicate::Ne => a != b,
        IntPredicate::Slt => a < b,
        IntPredicate::Sle => a <= b,
        IntPredicate::Sgt => a > b,
        IntPredicate::Sge => a >= b,
        IntPredicate::Ult => ua < ub,
        IntPredicate::Ule => ua <= ub,
        IntPredicate::Ugt => ua > ub,
        IntPredicate::Uge => ua >= ub,
    }
}
