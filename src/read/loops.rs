//! Loops whose turns the program alone decides, and the integers that are computed from their counters.

use std::iter::successors;

use coralnpu_graph::Offset;
use coralnpu_mlir::{Operation, Value};

use super::constant;
use super::site::BARRIER;

/// An integer is followed through so many operations.
const MAX_OPERATIONS: usize = 12;

/// An `scf.for` with constant bounds.
#[derive(Clone, Copy)]
pub struct Counted<'m> {
    pub op: Operation<'m>,
    pub count: u32,
    first: i64,
    step: i64,
}

impl<'m> Counted<'m> {
    pub fn read(op: Operation<'m>) -> Option<Self> {
        let operands = (op.name() == "scf.for").then(|| op.operands())?;
        // A negative bound reads as a huge one.
        let bound =
            |index: usize| constant::scalar(operands[index]).filter(|&bound| bound <= i32::MAX as u64);
        let (first, step) = (bound(0)?, bound(2).filter(|&step| step > 0)?);
        let count = bound(1)?.saturating_sub(first).div_ceil(step) as u32;
        Some(Self { op, count, first: first as i64, step: step as i64 })
    }
}

/// How often an operation runs in one call of its function. `None` under a condition, or in a loop that is not counted.
pub fn repeats(op: Operation<'_>) -> Option<u64> {
    let mut around = successors(op.parent(), |op| op.parent()).take_while(|op| op.name().starts_with("scf."));
    around.try_fold(1u64, |count, parent| count.checked_mul(Counted::read(parent)?.count.into()))
}

/// The least and the greatest value of `offset` within `loops`, the outermost first.
pub fn bounds(offset: &Offset, loops: &[Counted<'_>]) -> (i128, i128) {
    let moves = || {
        offset.strides.iter().zip(loops).map(|(&stride, it)| i128::from(stride) * (i128::from(it.count) - 1))
    };
    let end =
        |pick: fn(i128, i128) -> i128| i128::from(offset.start) + moves().map(|it| pick(it, 0)).sum::<i128>();
    (end(i128::min), end(i128::max))
}

/// An integer as a linear function of the turns of `loops`, if it is one that is never negative and fits its type.
pub fn linear<'m>(value: Value<'m>, loops: &[Counted<'m>]) -> Option<Offset> {
    follow(value, loops, MAX_OPERATIONS).filter(|offset| bounds(offset, loops).0 >= 0)
}

fn follow<'m>(value: Value<'m>, loops: &[Counted<'m>], operations: usize) -> Option<Offset> {
    let bits = value.ty().scalar().filter(|it| !it.is_float())?.bits().min(32);
    let Some(op) = value.producer() else {
        let depth =
            loops.iter().position(|it| it.op.body().is_some_and(|body| body.arguments()[0] == value))?;
        return Some(Offset {
            start: loops[depth].first,
            strides: [vec![0; depth], vec![loops[depth].step]].concat(),
        });
    };
    let operand = |index: usize| follow(op.operands()[index], loops, operations.checked_sub(1)?);
    let result = match op.name() {
        "arith.constant" => Offset::fixed(constant::attribute_of(value)?.as_integer()?),
        "arith.addi" => operand(0)?.plus(1, &operand(1)?)?,
        "arith.subi" => operand(0)?.plus(-1, &operand(1)?)?,
        "arith.muli" => match (operand(0)?, operand(1)?) {
            (factor, other) | (other, factor) if !factor.moves() => {
                Offset::default().plus(factor.start, &other)?
            }
            _ => return None,
        },
        // A clamp that never takes effect, as around the start of a slice.
        name @ ("arith.minsi" | "arith.maxsi") => {
            let (a, b) = (operand(0)?, operand(1)?);
            let (least, most) = bounds(&a.plus(-1, &b)?, loops);
            let is_first_less = (most <= 0 || least >= 0).then_some(most <= 0)?;
            if is_first_less == (name == "arith.minsi") { a } else { b }
        }
        "arith.index_cast" | "arith.extsi" | "arith.trunci" => operand(0)?,
        "arith.index_castui" | "arith.extui" => operand(0).filter(|it| bounds(it, loops).0 >= 0)?,
        BARRIER if op.results().len() == 1 => operand(0)?,
        _ => return None,
    };
    let ((least, most), limit) = (bounds(&result, loops), 1 << (bits - 1));
    (-limit <= least && most < limit).then_some(result)
}
