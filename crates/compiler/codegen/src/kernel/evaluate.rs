//! Evaluates expressions in vector lanes, each operation at the narrowest width that is exact.

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::{Binary, Cast, Unary};
use coralnpu_isa::{AluOp, Sew, VOp};

use super::reader::{Places, Reader};
use super::total::Total;
use super::value::{Mask, Value, Vectors, narrower, sew_of};
use crate::asm::{Asm, Reg, Width};
use crate::expr::{Expr, Exprs, Fixed, Node, Range};
use crate::loops::Point;
use crate::nest::Nest;

#[derive(Default)]
pub struct Widths {
    /// For each expression, the narrowest lanes that hold it without first computing it in wider ones.
    narrowest: HashMap<Expr, Sew>,
    /// How many times each is an operand or a result.
    uses: HashMap<Expr, usize>,
}

impl Widths {
    pub fn new(nest: &Nest, places: &Places) -> Self {
        let exprs = &nest.exprs;
        let mut widths: HashMap<Expr, Sew> = HashMap::default();
        let mut uses: HashMap<Expr, usize> = HashMap::default();
        let mut count = |expr| *uses.entry(expr).or_default() += 1;
        nest.reduction.iter().flat_map(|it| [it.init, it.term]).chain([nest.result]).for_each(&mut count);
        for expr in nest.live() {
            exprs.node(expr).operands().into_iter().for_each(&mut count);
            let own = sew_of(exprs.element(expr));
            let holding = Sew::ALL.into_iter().find(|sew| exprs.range(expr).fits(sew.bits())).unwrap_or(own);
            let width = match *exprs.node(expr) {
                Node::Load(_) => sew_of(places.loads[&expr].element),
                _ if exprs.element(expr).is_float() => own,
                Node::Const(_) => holding,
                Node::Kept(a) => widths[&a],
                Node::Binary(Binary::MinSI | Binary::MaxSI, _, b) if exprs.as_const(b).is_some() => holding,
                Node::Cast(Cast::Signed | Cast::Unsigned, a) => holding.max(widths[&a]),
                Node::Binary(op, a, b) if is_narrowable(op) => holding.max(widths[&a]).max(widths[&b]),
                Node::Select(_, a, b) => widths[&a].max(widths[&b]),
                _ => own,
            };
            widths.insert(expr, width.min(own));
        }
        Self { narrowest: widths, uses }
    }

    /// Half of `sew`, if that holds each of `operands`.
    pub fn half_holding(&self, sew: Sew, operands: &[Expr]) -> Option<Sew> {
        narrower(sew).filter(|&half| operands.iter().all(|operand| self.narrowest[operand] <= half))
    }
}

/// Whether the low bits of a result follow from narrower, sign-extended operands.
fn is_narrowable(op: Binary) -> bool {
    use Binary::*;
    matches!(op, AddI | SubI | MulI | AndI | OrI | XorI | MinSI | MaxSI | MinUI | MaxUI)
}

/// Evaluates a nest's expressions at one point of a block.
pub struct Evaluator<'a> {
    pub vectors: Vectors<'a>,
    pub exprs: &'a Exprs,
    pub widths: &'a Widths,
    reader: &'a Reader<'a>,
    point: Point,
    /// The reduction's result, once there is one.
    pub total: Value,
    done: HashMap<(Expr, Sew), Value>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        asm: &'a mut Asm,
        exprs: &'a Exprs,
        widths: &'a Widths,
        reader: &'a Reader<'a>,
        width: Width,
        point: Point,
    ) -> Self {
        Self {
            vectors: Vectors { asm, width },
            exprs,
            widths,
            reader,
            point,
            total: Value::Const(0),
            done: HashMap::default(),
        }
    }

    /// Evaluates `expr` and stores it to the output.
    pub fn store(&mut self, expr: Expr) {
        let sew = sew_of(self.exprs.element(expr));
        let value = self.get(expr, sew);
        let data = self.vectors.splat(value, sew);
        self.reader.store(self.vectors.asm, data, &self.point, self.vectors.width);
    }

    /// Evaluates `expr` into `target`.
    pub fn set(&mut self, target: Reg, expr: Expr) {
        let sew = sew_of(self.exprs.element(expr));
        let value = self.get(expr, sew);
        let data = self.vectors.splat(value, sew);
        if self.vectors.asm.redirect(data, target).is_none() {
            let op = self.vectors.moving(Value::Reg(data), sew);
            self.vectors.asm.emit(op.to(target));
        }
    }

    /// The low `sew` bits of `expr`, sign-extended if it is narrower.
    pub fn get(&mut self, expr: Expr, sew: Sew) -> Value {
        if let Some(&value) = self.done.get(&(expr, sew)) {
            return value;
        }
        let (value, valid) = self.compute(expr, sew);
        let value = self.vectors.convert(value, valid, sew, true);
        self.done.insert((expr, sew), value);
        value
    }

    /// `expr` at whichever width suits it best, given that `wanted` bits are needed.
    fn compute(&mut self, expr: Expr, wanted: Sew) -> (Value, Sew) {
        let exprs = self.exprs;
        let own = sew_of(exprs.element(expr));
        let sew_in = |operand: Expr| sew_of(exprs.element(operand));
        let value = match *exprs.node(expr) {
            Node::Const(bits) => return (Value::Const(bits as i32), Sew::E32),
            Node::Load(_) => {
                return self.reader.load(self.vectors.asm, expr, &self.point, self.vectors.width, wanted);
            }
            Node::Kept(a) => return self.compute(a, wanted),
            Node::Cast(Cast::Signed, a) if wanted <= own || exprs.range(a).fits(own.bits()) => {
                return (self.get(a, wanted), wanted);
            }
            Node::Cast(Cast::Unsigned, a) => {
                let value = self.get(a, sew_in(a));
                return (self.vectors.convert(value, sew_in(a), wanted, false), wanted);
            }
            Node::Binary(op, a, b) => return self.binary(expr, op, [a, b], wanted),
            Node::Select(condition, a, b) => {
                let sew = wanted.min(own);
                let (a, b) = (self.get(a, sew), self.get(b, sew));
                return (self.select(condition, sew, a, b), sew);
            }
            Node::CmpI(..) | Node::CmpF(..) => {
                return (self.select(expr, wanted, Value::Const(-1), Value::Const(0)), wanted);
            }
            _ if wanted != own => self.get(expr, own),
            Node::Accumulator(_) => self.total,
            Node::Cast(Cast::Signed | Cast::Bitcast, a) => self.get(a, own),
            Node::Cast(Cast::Float, a) => {
                let half = self.get(a, Sew::E16);
                self.vectors.widen_bf16(half)
            }
            Node::Cast(Cast::SiToFp, a) => self.unary(VOp::FcvtFX, a),
            Node::Cast(Cast::UiToFp, a) => self.unary(VOp::FcvtFXu, a),
            Node::Cast(Cast::FpToSi, a) => self.unary(VOp::FcvtRtzXF, a),
            Node::Cast(Cast::FpToUi, a) => self.unary(VOp::FcvtRtzXuF, a),
            Node::Unary(Unary::Sqrt, a) => self.unary(VOp::Fsqrt, a),
            // Legalisation leaves only the two that change the sign bit.
            Node::Unary(op, a) => {
                let a = self.get(a, own);
                let (op, bits) = if op == Unary::NegF { (VOp::Xor, i32::MIN) } else { (VOp::And, i32::MAX) };
                self.vectors.apply(op, own, a, Value::Const(bits))
            }
            Node::Fma(a, b, c) => self.fma(a, b, c),
            Node::Fixed(op, a, b) => {
                let (a, b) = (self.shifted_operand(op, a), self.get(b, own));
                let op = match op {
                    Fixed::MulHigh => VOp::Mulh,
                    Fixed::MulHighUnsigned => VOp::Mulhu,
                    Fixed::MulRound => VOp::Smul,
                    Fixed::ShiftRound | Fixed::ShiftRoundAway => VOp::Ssra,
                };
                self.vectors.apply(op, own, a, b)
            }
            Node::Gather { offset, .. } => self.gather(expr, offset),
        };
        (value, own)
    }

    fn gather(&mut self, gather: Expr, offset: Expr) -> Value {
        let sew = sew_of(self.exprs.element(gather));
        if let Some((address, step)) = self.run(gather, offset) {
            return self.vectors.load(address, step, sew);
        }
        let offsets = self.get(offset, Sew::E32);
        let base = self.vectors.asm.address(self.reader.places.gathers[&gather], 0);
        self.vectors.gather(base, offsets, sew)
    }

    /// The address of a gather's first lane and the bytes to the next, if its lanes lie in equal steps upwards.
    fn run(&mut self, gather: Expr, offset: Expr) -> Option<(Reg, i64)> {
        let (exprs, reader) = (self.exprs, self.reader);
        let is_scalar = |&term: &Expr| {
            matches!(exprs.node(term), Node::Const(_) | Node::Load(_) | Node::Kept(_))
                && !self.varies_along_lanes(term)
        };
        let (scalars, others): (Vec<_>, Vec<_>) = exprs.terms(offset).into_iter().partition(is_scalar);
        let [ramp] = others[..] else { return None };
        let (table, first, step) = exprs.as_ramp(ramp, reader.vector).filter(|(.., step)| *step > 0)?;
        let start = match self.vectors.width.lanes == exprs.extents[reader.vector] {
            true => Value::Const(first as i32),
            false => Value::Reg(reader.first_lane(self.vectors.asm, table, &self.point)),
        };
        let mut address = self.vectors.asm.address(reader.places.gathers[&gather], 0);
        let mut parts: Vec<Value> =
            [start].into_iter().chain(scalars.into_iter().map(|it| self.get(it, Sew::E32))).collect();
        parts.sort_by_key(|part| matches!(part, Value::Reg(_)));
        for part in parts {
            address = match part {
                Value::Const(0) => address,
                Value::Const(bytes) => self.vectors.asm.alu(AluOp::Add, address, bytes),
                Value::Reg(bytes) => self.vectors.asm.alu(AluOp::Add, address, bytes),
            };
        }
        Some((address, step))
    }

    fn unary(&mut self, op: VOp, a: Expr) -> Value {
        let a = self.get(a, Sew::E32);
        let a = self.vectors.splat(a, Sew::E32);
        self.vectors.unary(op, Sew::E32, a)
    }

    /// The instruction overwrites an operand: one that is itself such a result and has no other use, or else a copy.
    fn fma(&mut self, a: Expr, b: Expr, c: Expr) -> Value {
        let sew = Sew::E32;
        let is_spent = |expr| matches!(self.exprs.node(expr), Node::Fma(..)) && self.widths.uses[&expr] == 1;
        let (spent_factor, spent_addend) = (is_spent(a), is_spent(c));
        let [c, a, b] = [c, a, b].map(|operand| self.get(operand, sew));
        let (op, result) = match (a, c) {
            (_, Value::Reg(sum)) if spent_addend => (self.vectors.operation(VOp::Fmacc, sew, a, b), sum),
            (Value::Reg(factor), _) if spent_factor => {
                (self.vectors.operation(VOp::Fmadd, sew, c, b), factor)
            }
            _ => (self.vectors.operation(VOp::Fmacc, sew, a, b), self.vectors.variable(c, sew)),
        };
        self.vectors.asm.emit(op.to(result));
        Value::Reg(result)
    }

    /// The first operand of `op`; the core rounds halves up, so a negative one steps down to round away.
    fn shifted_operand(&mut self, op: Fixed, a: Expr) -> Value {
        let value = self.get(a, Sew::E32);
        if op != Fixed::ShiftRoundAway || self.exprs.range(a).low >= 0 {
            return value;
        }
        let sign = self.vectors.apply(VOp::Sra, Sew::E32, value, Value::Const(31));
        self.vectors.apply(VOp::Add, Sew::E32, value, sign)
    }

    fn binary(&mut self, expr: Expr, op: Binary, operands: [Expr; 2], wanted: Sew) -> (Value, Sew) {
        use Binary::*;
        let own = sew_of(self.exprs.element(expr));
        let (result, widest) = (
            self.widths.narrowest[&expr],
            self.widths.narrowest[&operands[0]].max(self.widths.narrowest[&operands[1]]),
        );
        let sew = match op {
            MinSI | MaxSI if result < widest => return (self.saturated(expr, result), result),
            MinSI | MaxSI | MinUI | MaxUI => widest,
            _ if is_narrowable(op) => wanted.max(widest).min(own),
            _ => own,
        };
        let widening = match op {
            AddI => Some(VOp::Wadd),
            SubI => Some(VOp::Wsub),
            MulI => Some(VOp::Wmul),
            _ => None,
        };
        if let Some((op, half)) = widening.zip(self.widths.half_holding(sew, &operands))
            && operands.iter().any(|&operand| self.varies_along_lanes(operand))
        {
            let [a, b] = operands.map(|operand| self.get(operand, half));
            return (self.vectors.apply(op, half, a, b), sew);
        }
        let is_spent_product = |it: Expr| {
            self.exprs.as_binary(MulI, it).is_some_and(|(a, _)| self.varies_along_lanes(a))
                && self.widths.uses[&it] == 1
        };
        if op == AddI && sew == own && operands.into_iter().all(is_spent_product) {
            let mut sum = Total::Shared(Value::Const(0));
            operands.into_iter().for_each(|product| sum.add(self, sew, AddI, product));
            return (sum.value(), sew);
        }
        let [a, b] = operands.map(|operand| self.get(operand, sew));
        (self.vectors.binary(op, sew, a, b), sew)
    }

    fn varies_along_lanes(&self, expr: Expr) -> bool {
        match *self.exprs.node(expr) {
            Node::Const(_) => false,
            Node::Load(_) => self.reader.places.loads[&expr].unit[self.reader.vector] != 0,
            Node::Cast(_, a) | Node::Kept(a) => self.varies_along_lanes(a),
            _ => true,
        }
    }

    /// `expr` clamped to what `sew` holds. Clamping commutes with a minimum and a maximum, so the usual
    /// end of a requantisation becomes two narrowing instructions.
    fn saturated(&mut self, expr: Expr, sew: Sew) -> Value {
        let exprs = self.exprs;
        let limits = Range::signed(sew.bits());
        let node = exprs.node(expr);
        if let Node::Binary(op @ (Binary::MinSI | Binary::MaxSI), a, b) = *node
            && let Some(bound) = exprs.as_const(b)
        {
            let value = self.saturated(a, sew);
            let bound = bound.clamp(limits.low, limits.high);
            let is_idle = bound == if op == Binary::MinSI { limits.high } else { limits.low };
            return if is_idle {
                value
            } else {
                self.vectors.binary(op, sew, value, Value::Const(bound as i32))
            };
        }
        let Some(wider) = sew.wider().filter(|_| self.widths.narrowest[&expr] > sew) else {
            return self.get(expr, sew);
        };
        let (wide, amount) = match *node {
            Node::Fixed(op @ (Fixed::ShiftRound | Fixed::ShiftRoundAway), a, b) if sew == Sew::E16 => {
                (self.shifted_operand(op, a), self.get(b, sew))
            }
            // What saturates at 16 bits is still far outside 8 after a small offset.
            Node::Binary(Binary::AddI, a, b)
                if sew == Sew::E8
                    && self.widths.narrowest[&expr] > wider
                    && exprs.range(b).fits(15)
                    && exprs.never_wraps(Binary::AddI, a, b) =>
            {
                let (a, b) = (self.saturated(a, wider), self.get(b, wider));
                (self.vectors.apply(VOp::Sadd, wider, a, b), Value::Const(0))
            }
            _ => (self.saturated(expr, wider), Value::Const(0)),
        };
        self.vectors.apply(VOp::Nclip, sew, wide, amount)
    }

    fn select(&mut self, condition: Expr, sew: Sew, then: Value, otherwise: Value) -> Value {
        let mask = match *self.exprs.node(condition) {
            Node::CmpI(predicate, a, b) => {
                let sew = self.widths.narrowest[&a].max(self.widths.narrowest[&b]);
                let (a, b) = (self.get(a, sew), self.get(b, sew));
                self.vectors.compare_integers(predicate, sew, a, b)
            }
            Node::CmpF(predicate, a, b) => {
                let (a, b) = (self.get(a, Sew::E32), self.get(b, Sew::E32));
                self.vectors.compare_floats(predicate, a, b)
            }
            _ => {
                let flags = self.get(condition, Sew::E8);
                self.vectors.set_mask(VOp::Msne, Sew::E8, flags, Value::Const(0));
                Mask::Holds
            }
        };
        let (set, clear) = if mask == Mask::Holds { (then, otherwise) } else { (otherwise, then) };
        self.vectors.merge(sew, set, clear)
    }
}
