//! Rewrites a nest in terms of what 32-bit vector lanes can do, and folds what is constant.

mod constants;
mod groups;
mod long_sum;
mod math;
mod rescale;
mod tables;
mod weights;
mod wide;

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::Element::{Bf16, F16, F32, I1, I8, I32, I64};
use coralnpu_graph::{Binary, Cast, Element, IntPredicate};
use coralnpu_target::Features;

use crate::error::Unsupported;
use crate::expr::{Access, Expr, Exprs, Memory, Node, Range};
use crate::loops::volume;
use crate::nest::{Nest, Reduction};

pub use constants::reduced_sum;
use math::Math;
use wide::Pair;

const ARITHMETIC_ON_BITS: Unsupported = Unsupported("this arithmetic on i1");

pub fn legalize(nest: &Nest, fast_math: bool, features: Features) -> Result<Nest, Unsupported> {
    let mut nest = constants::fold_into_init(long_sum::narrowed(nest).as_ref().unwrap_or(nest));
    let steps = (volume(nest.extents()) / volume(&nest.parallel_extents())) as i128;
    let mut legalizer = Legalizer {
        exprs: &mut nest.exprs,
        fast_math,
        bare_result: nest.reduction.is_none().then_some(nest.result),
        total: None,
        done: HashMap::default(),
        pairs: HashMap::default(),
    };
    if let Some(Reduction { combine, init, term }) = nest.reduction {
        let (init, term) = (legalizer.legal(init)?, legalizer.legal(term)?);
        let exprs = &legalizer.exprs;
        let element = exprs.element(init);
        let combine = if element == I1 { on_bits(combine)? } else { combine };
        legalizer.total = match combine {
            Binary::AddI => exprs.range(init).apply(exprs.range(term), element, |a, b| a + steps * b),
            Binary::MinSI | Binary::MaxSI => Some(exprs.range(init).hull(exprs.range(term))),
            _ => None,
        };
        nest.reduction = Some(Reduction { combine, init, term });
    }
    let result = legalizer.legal(nest.result)?;
    let result = match nest.exprs.element(result) {
        I1 => zero_or_one(&mut nest.exprs, result, I8),
        _ => result,
    };
    let (results, terms) = (volume(&nest.parallel_extents()), volume(nest.extents()));
    nest.result = tables::tabulate(&mut nest.exprs, result, results);
    if let Some(reduction) = &mut nest.reduction {
        reduction.term = tables::tabulate(&mut nest.exprs, reduction.term, terms);
    }
    let mut nest = groups::joined(&nest, features).unwrap_or(nest);
    weights::narrow(&mut nest);
    Ok(nest)
}

struct Legalizer<'a> {
    exprs: &'a mut Exprs,
    fast_math: bool,
    /// That of a nest with no reduction. A sigmoid there divides, which fits longer vectors and hides the bus.
    bare_result: Option<Expr>,
    /// Bounds on the reduction's result, if any are known.
    total: Option<Range>,
    done: HashMap<Expr, Expr>,
    pairs: HashMap<Expr, Pair>,
}

impl Legalizer<'_> {
    fn legal(&mut self, expr: Expr) -> Result<Expr, Unsupported> {
        if let Some(&done) = self.done.get(&expr) {
            return Ok(done);
        }
        let element = self.exprs.element(expr);
        let node = self.exprs.node(expr).clone();
        let operands = node.operands();
        let gelu = math::gelu_argument(self.exprs, expr).filter(|_| self.fast_math);
        let logistic = math::logistic_exponent(self.exprs, expr)
            .filter(|_| self.fast_math && self.bare_result != Some(expr));
        let done = match element {
            _ if let Some(x) = logistic => {
                let x = self.legal(x)?;
                Math::new(self.exprs).over_one_plus_exp(x)
            }
            _ if let Some(x) = gelu => {
                let x = self.legal(x)?;
                Math::new(self.exprs).gelu(x)
            }
            I64 => return Err(Unsupported("64-bit results")),
            _ if operands.iter().any(|&operand| self.exprs.element(operand) == I64) => {
                self.narrow_of_wide(element, &node)?
            }
            _ => {
                operands.iter().try_for_each(|&operand| self.legal(operand).map(drop))?;
                let node = node.with_operands(|operand| self.done[&operand]);
                self.build(element, node)?
            }
        };
        self.done.insert(expr, done);
        Ok(done)
    }

    /// The legal form of `node`, whose operands are legal.
    fn build(&mut self, element: Element, node: Node) -> Result<Expr, Unsupported> {
        let exprs = &mut *self.exprs;
        let is_narrow_float = |element| matches!(element, Some(Bf16 | F16));
        let from = node.operands().last().map(|&operand| exprs.element(operand));
        Ok(match node {
            Node::Accumulator(range) => exprs.make(element, Node::Accumulator(self.total.unwrap_or(range))),
            // Tiles are staged and walked upwards, so a reversed read is a gather.
            Node::Load(Access { memory, offset, strides }) if strides.iter().any(|&stride| stride < 0) => {
                let offset = exprs.offset(offset, &strides, Vec::new())?;
                let gather = exprs.make(element, Node::Gather { memory, offset });
                let gather = exprs.node(gather).clone();
                self.build(element, gather)?
            }
            Node::Load(Access { memory: Memory::Buffer(_), .. }) | Node::Gather { .. } if element == I1 => {
                let byte = exprs.make(I8, node);
                low_bit(exprs, byte)
            }
            Node::Cast(Cast::Signed, a) if element == I1 => low_bit(exprs, a),
            Node::Cast(Cast::Unsigned, a) if from == Some(I1) => zero_or_one(exprs, a, element),
            Node::Cast(op @ (Cast::SiToFp | Cast::UiToFp), a) => {
                let extend = if op == Cast::SiToFp { Cast::Signed } else { Cast::Unsigned };
                let word = self.build(I32, Node::Cast(extend, a))?;
                let float = self.exprs.cast(op, F32, word);
                Math::new(self.exprs).rounded(element, float)
            }
            Node::Cast(op @ (Cast::FpToSi | Cast::FpToUi), a) => {
                let float = Math::new(exprs).widened(a);
                let word = exprs.cast(op, I32, float);
                self.build(element, Node::Cast(Cast::Signed, word))?
            }
            Node::Cast(Cast::Float, a) => {
                let math = Math::new(exprs);
                math.rounded(element, math.widened(a))
            }
            Node::Unary(..) | Node::Binary(..) | Node::Fma(..) | Node::CmpF(..) if is_narrow_float(from) => {
                let wide = node.with_operands(|operand| Math::new(exprs).widened(operand));
                let result = self.build(if element == I1 { I1 } else { F32 }, wide)?;
                Math::new(self.exprs).rounded(element, result)
            }
            Node::Unary(..) if element == I1 => return Err(ARITHMETIC_ON_BITS),
            Node::Binary(op, a, b) if element == I1 => exprs.binary(on_bits(op)?, a, b),
            Node::Unary(op, a) => Math::new(exprs).function(op, a, self.fast_math),
            Node::Binary(Binary::Pow, a, b) => Math::new(exprs).pow(a, b),
            _ => exprs.make(element, node),
        })
    }
}

/// The logical operation that `op` is on `i1`, where true is 1 if unsigned and -1 if signed.
fn on_bits(op: Binary) -> Result<Binary, Unsupported> {
    use Binary::*;
    match op {
        AndI | MulI | MinUI | MaxSI => Ok(AndI),
        OrI | MaxUI | MinSI => Ok(OrI),
        XorI | AddI | SubI => Ok(XorI),
        _ => Err(ARITHMETIC_ON_BITS),
    }
}

fn low_bit(exprs: &mut Exprs, value: Expr) -> Expr {
    if exprs.element(value) == I1 {
        return value;
    }
    let bit = exprs.with(Binary::AndI, value, 1);
    exprs.compare_with(IntPredicate::Ne, bit, 0)
}

fn zero_or_one(exprs: &mut Exprs, condition: Expr, element: Element) -> Expr {
    if let Node::CmpI(IntPredicate::Ne, bit, zero) = *exprs.node(condition)
        && exprs.as_const(zero) == Some(0)
        && exprs.range(bit).within(0, 1)
    {
        return exprs.cast(Cast::Signed, element, bit);
    }
    let (one, zero) = (exprs.constant(element, 1), exprs.constant(element, 0));
    exprs.select(condition, one, zero)
}
