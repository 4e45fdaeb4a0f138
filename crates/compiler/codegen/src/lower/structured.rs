//! Reads a structured op's indexing maps and body into the expressions of a nest.

use rustc_hash::FxHashMap as HashMap;

use coralnpu_graph::{AffineExpr, Binary, Cast, Element, ScalarId, ScalarOp, Structured};

use super::dispatch::{DispatchLowering, Draft};
use super::view::Index;
use crate::error::Unsupported;
use crate::expr::{Expr, Exprs, Node, Range, wrap};
use crate::loops::{Extents, STILL};
use crate::nest::Reduction;

const NOT_A_PERMUTATION: Unsupported = Unsupported("an output map that is not a permutation");

/// One point of a structured op, and the scalars of its body that have been read so far.
struct Instance<'a> {
    op: &'a Structured,
    loops: Vec<Index>,
    scalars: HashMap<ScalarId, Expr>,
}

impl DispatchLowering<'_> {
    /// The element at `indices` of one result of `op`. A reduction becomes the draft's.
    pub fn inline(
        &mut self,
        draft: &mut Draft,
        op: &Structured,
        result: usize,
        indices: &[Index],
    ) -> Result<Expr, Unsupported> {
        // IREE leaves this of a sum whose weights are all zero.
        if is_accumulator(op, result, op.body.yields[result]) {
            return self.read(draft, op.outputs[result].value, indices);
        }
        let mut loops = Vec::new();
        for (d, it) in op.loops.iter().enumerate() {
            let only_this = AffineExpr::dimension(d, op.loops.len());
            loops.push(match op.outputs[result].map.iter().position(|expr| *expr == only_this) {
                Some(dim) if !it.reduces => indices[dim],
                None if it.reduces || it.extent == 1 => draft.add_loop(it.extent, true)?,
                _ => return Err(NOT_A_PERMUTATION),
            });
        }
        let output = &op.outputs[result];
        if subscripts(&output.map, &loops) != indices {
            return Err(NOT_A_PERMUTATION);
        }
        let mut instance = Instance { op, loops, scalars: HashMap::default() };
        let yielded = op.body.yields[result];
        if !op.loops.iter().any(|it| it.reduces && it.extent > 1) {
            return self.scalar(draft, &mut instance, yielded);
        }

        let (combine, term) = split_reduction(op, result)?;
        draft.has_reduction = true;
        let mut init = self.read(draft, output.value, indices)?;
        let element = draft.exprs.element(init);
        let term = match op.body.scalars[term].op {
            // The products of a 16-bit sum are not rounded either.
            ScalarOp::Binary(Binary::MulF, a, b) if element != Element::F32 => {
                let [a, b] = [self.scalar(draft, &mut instance, a)?, self.scalar(draft, &mut instance, b)?]
                    .map(|factor| widened(&mut draft.exprs, factor));
                draft.exprs.binary(Binary::MulF, a, b)
            }
            _ => self.scalar(draft, &mut instance, term)?,
        };
        let (combine, term) = if combine == Binary::SubI {
            let zero = draft.exprs.constant(element, 0);
            (Binary::AddI, draft.exprs.binary(Binary::SubI, zero, term))
        } else {
            (combine, widened(&mut draft.exprs, term))
        };
        init = widened(&mut draft.exprs, init);
        draft.reduction = Some(Reduction { combine, init, term });
        let wide = draft.exprs.element(init);
        let total = draft.exprs.make(wide, Node::Accumulator(Range::of(wide)));
        Ok(draft.exprs.cast(Cast::Float, element, total))
    }

    fn scalar(&mut self, draft: &mut Draft, at: &mut Instance, id: ScalarId) -> Result<Expr, Unsupported> {
        if let Some(&expr) = at.scalars.get(&id) {
            return Ok(expr);
        }
        let op = at.op;
        let element = op.body.scalars[id].element;
        let mut operand = |id| self.scalar(draft, at, id);
        let node = match op.body.scalars[id].op {
            ScalarOp::Cast(cast, a) => Node::Cast(cast, operand(a)?),
            ScalarOp::Unary(unary, a) => Node::Unary(unary, operand(a)?),
            ScalarOp::Binary(binary, a, b) => Node::Binary(binary, operand(a)?, operand(b)?),
            ScalarOp::Fma(a, b, c) => Node::Fma(operand(a)?, operand(b)?, operand(c)?),
            ScalarOp::CmpI(predicate, a, b) => Node::CmpI(predicate, operand(a)?, operand(b)?),
            ScalarOp::CmpF(predicate, a, b) => Node::CmpF(predicate, operand(a)?, operand(b)?),
            ScalarOp::Select(condition, a, b) => Node::Select(operand(condition)?, operand(a)?, operand(b)?),
            ScalarOp::Constant(bits) => return Ok(draft.exprs.constant(element, bits as i64)),
            ScalarOp::Index(d) => return draft.exprs.ramp(at.loops[d].constant, &at.loops[d].steps),
            ScalarOp::Argument(position) => {
                let argument = (op.inputs.iter().chain(&op.outputs).nth(position))
                    .ok_or(Unsupported("a body with more arguments than operands"))?;
                let expr = self.read(draft, argument.value, &subscripts(&argument.map, &at.loops))?;
                at.scalars.insert(id, expr);
                return Ok(expr);
            }
            ScalarOp::Extract { tensor, ref indices } => {
                let shape = &self.dispatch.values[tensor].ty.shape;
                let linear = linear_scalars(at);
                let subscript = |(&id, &size): (&ScalarId, _)| {
                    linear[id].filter(|it| is_inside(it, &draft.exprs.extents, size))
                };
                if let Some(subscripts) = indices.iter().zip(shape).map(subscript).collect::<Option<Vec<_>>>()
                {
                    return self.load(draft, tensor, &subscripts);
                }
                let view = self.dense(tensor)?;
                let (mut walk, mut terms) = (Index::default(), Vec::new());
                for (&index, stride) in indices.iter().zip(&view.strides) {
                    match linear[index] {
                        Some(it) => walk = Index::combine(0, [(&1, &walk), (stride, &it)]),
                        None => {
                            let index = self.scalar(draft, at, index)?;
                            terms.push(draft.exprs.with(Binary::MulI, index, *stride));
                        }
                    }
                }
                let terms = self.with_run_starts_stored(draft, &walk, terms);
                Node::Gather {
                    memory: view.memory,
                    offset: draft.exprs.offset(walk.constant, &walk.steps, terms)?,
                }
            }
        };
        let expr = draft.exprs.make(element, node);
        at.scalars.insert(id, expr);
        Ok(expr)
    }
}

/// The core has no 16-bit float arithmetic, so such a reduction accumulates in f32 and rounds once.
///
/// `coralnpu-promote-bf16` has widened plain sums and products for every device. That leaves maxima, minima,
/// bodies with other ops, and dispatches that the program had already outlined.
fn widened(exprs: &mut Exprs, value: Expr) -> Expr {
    match exprs.element(value) {
        Element::Bf16 | Element::F16 => exprs.cast(Cast::Float, Element::F32, value),
        _ => value,
    }
}

fn subscripts(map: &[AffineExpr], loops: &[Index]) -> Vec<Index> {
    map.iter().map(|expr| Index::combine(expr.constant, expr.coefficients.iter().zip(loops))).collect()
}

/// For each scalar of the body, the subscript that it is, if it is linear in the loops.
fn linear_scalars(at: &Instance) -> Vec<Option<Index>> {
    let mut found: Vec<Option<Index>> = Vec::new();
    for scalar in &at.op.body.scalars {
        let linear = || match scalar.op {
            _ if !matches!(scalar.element, Element::I32 | Element::I64) => None,
            ScalarOp::Index(d) => Some(at.loops[d]),
            ScalarOp::Constant(bits) => {
                Some(Index { constant: wrap(bits as i64, scalar.element), steps: STILL })
            }
            ScalarOp::Cast(Cast::Signed, a) => found[a],
            ScalarOp::Binary(op, a, b) => match (op, found[a]?, found[b]?) {
                (Binary::AddI, a, b) => Some(Index::combine(0, [(&1, &a), (&1, &b)])),
                (Binary::SubI, a, b) => Some(Index::combine(0, [(&1, &a), (&-1, &b)])),
                (Binary::MulI, other, Index { constant, steps: STILL })
                | (Binary::MulI, Index { constant, steps: STILL }, other) => {
                    Some(Index::combine(0, [(&constant, &other)]))
                }
                _ => None,
            },
            _ => None,
        };
        let is_small =
            |index: &Index| index.steps.iter().chain([&index.constant]).all(|&it| i32::try_from(it).is_ok());
        found.push(linear().filter(is_small));
    }
    found
}

/// Whether `index` stays below `size` at every point of `extents`.
fn is_inside(index: &Index, extents: &Extents, size: usize) -> bool {
    let reaches = || index.steps.iter().zip(extents).map(|(step, &extent)| step * (extent as i64 - 1));
    index.constant + reaches().filter(|&reach| reach < 0).sum::<i64>() >= 0
        && index.constant + reaches().filter(|&reach| reach > 0).sum::<i64>() < size as i64
}

fn is_accumulator(op: &Structured, result: usize, id: ScalarId) -> bool {
    matches!(op.body.scalars[id].op, ScalarOp::Argument(it) if it == op.inputs.len() + result)
}

/// Splits a result into an associative operation, or a subtraction of integers, and a term that no accumulator flows into.
fn split_reduction(op: &Structured, result: usize) -> Result<(Binary, ScalarId), Unsupported> {
    use Binary::*;
    let scalars = &op.body.scalars;
    let mut carries: Vec<bool> = Vec::new();
    for scalar in scalars {
        carries.push(match scalar.op {
            ScalarOp::Argument(position) => position >= op.inputs.len(),
            ScalarOp::Constant(_) | ScalarOp::Index(_) => false,
            ScalarOp::Extract { ref indices, .. } => indices.iter().any(|&index| carries[index]),
            ScalarOp::Cast(_, a) | ScalarOp::Unary(_, a) => carries[a],
            ScalarOp::Binary(_, a, b) | ScalarOp::CmpI(_, a, b) | ScalarOp::CmpF(_, a, b) => {
                carries[a] || carries[b]
            }
            ScalarOp::Select(a, b, c) | ScalarOp::Fma(a, b, c) => carries[a] || carries[b] || carries[c],
        });
    }
    // What IREE makes of a sum whose weights are all -1.
    if let ScalarOp::Binary(SubI, own, term) = scalars[op.body.yields[result]].op
        && is_accumulator(op, result, own)
        && !carries[term]
    {
        return Ok((SubI, term));
    }
    if let ScalarOp::Binary(
        combine @ (AddI | MulI | AndI | OrI | XorI | MinSI | MaxSI | MinUI | MaxUI | AddF | MulF | MinimumF
        | MaximumF | MinNumF | MaxNumF),
        a,
        b,
    ) = scalars[op.body.yields[result]].op
        && let Some((_, term)) = [(a, b), (b, a)]
            .into_iter()
            .find(|&(own, term)| is_accumulator(op, result, own) && !carries[term])
    {
        return Ok((combine, term));
    }
    Err(Unsupported("a reduction that is not one associative operation"))
}
