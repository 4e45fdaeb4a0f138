//! The values that a program's integers can take, by interval arithmetic.

use std::collections::HashMap;

use coralnpu_mlir::{Attribute, Dtype, Operation, Type, Value};

use super::constant;
use super::linalg::Linalg;

/// What a scalar is computed from. An operation has the last origin of any of its operands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Constants and the indices of static loops, through arithmetic that the intervals follow.
    Positions,
    /// Also dynamic sizes, or other arithmetic.
    Unfollowed,
    /// Also an argument, or an element of a tensor.
    Data,
}

/// The least and the greatest value, read as signed.
type Interval = (i128, i128);

#[derive(Clone, Copy)]
pub struct Reach {
    pub interval: Interval,
    pub origin: Origin,
}

pub struct Reaches<'m>(HashMap<Value<'m>, Reach>);

impl<'m> Reaches<'m> {
    /// `ops` are in program order.
    pub fn new(ops: &[Operation<'m>]) -> Self {
        let mut reaches = Self(HashMap::new());
        for &op in ops {
            if let [result] = op.results()[..]
                && result.ty().scalar().is_some()
            {
                let reach = reaches.of_result(op);
                reaches.0.insert(result, reach);
            }
        }
        reaches
    }

    pub fn of(&self, value: Value<'m>) -> Reach {
        let unknown = || Reach { interval: everything(value.ty()), origin: Origin::Data };
        self.0.get(&value).copied().unwrap_or_else(unknown)
    }

    fn of_result(&self, op: Operation<'m>) -> Reach {
        let ty = op.result().ty();
        let operands: Vec<_> = op.operands().into_iter().map(|operand| self.of(operand)).collect();
        let origin = match op.name().split_once('.') {
            Some((_, "dim" | "buffer_view.dim")) => Origin::Unfollowed,
            Some(("arith" | "math" | "affine" | "linalg", _)) => {
                operands.iter().map(|it| it.origin).max().unwrap_or(Origin::Positions)
            }
            _ => Origin::Data,
        };
        let intervals: Vec<_> = operands.iter().map(|it| it.interval).collect();
        // An index has 32 bits on the NPU, and wraps there first.
        let (least, most) = if ty.scalar() == Some(Dtype::Index) { signed(32) } else { everything(ty) };
        match interval(op, &intervals).filter(|&(low, high)| least <= low && high <= most) {
            Some(interval) => Reach { interval, origin },
            None => Reach { interval: everything(ty), origin: origin.max(Origin::Unfollowed) },
        }
    }
}

/// Of the result of `op`, if that does not wrap.
fn interval(op: Operation<'_>, operands: &[Interval]) -> Option<Interval> {
    let corners = |(a, b): Interval, (c, d): Interval, apply: fn(i128, i128) -> i128| {
        let values = [apply(a, c), apply(a, d), apply(b, c), apply(b, d)];
        Some((*values.iter().min()?, *values.iter().max()?))
    };
    match (op.name().strip_prefix("arith.").unwrap_or(op.name()), operands) {
        ("constant", []) => {
            let value = constant::attribute_of(op.result())?.as_integer()?.into();
            Some((value, value))
        }
        ("linalg.index", []) => {
            let dimension = op.attribute("dim").and_then(Attribute::as_integer)?;
            Some((0, Linalg::new(op.parent()?)?.extent(dimension as usize)? as i128 - 1))
        }
        ("cmpi", _) => Some(signed(1)),
        ("extsi" | "trunci" | "index_cast", &[a]) => Some(a),
        ("extui" | "index_castui", &[a]) => {
            Some(if a.0 >= 0 { a } else { (0, 2 * everything(op.operands()[0].ty()).1 + 1) })
        }
        ("select", &[_, a, b]) => Some((a.0.min(b.0), a.1.max(b.1))),
        ("addi", &[a, b]) => corners(a, b, |a, b| a + b),
        ("subi", &[a, b]) => corners(a, b, |a, b| a - b),
        ("muli", &[a, b]) => corners(a, b, |a, b| a * b),
        ("minsi", &[a, b]) => corners(a, b, i128::min),
        ("maxsi", &[a, b]) => corners(a, b, i128::max),
        ("andi" | "minui", &[_, b]) if b.0 >= 0 => Some((0, b.1)),
        ("divsi", &[a, b]) if b.0 > 0 => corners(a, b, |a, b| a / b),
        ("divui", &[a, b]) if a.0 >= 0 && b.0 > 0 => corners(a, b, |a, b| a / b),
        ("remsi" | "remui", &[a, b]) if a.0 >= 0 && b.0 > 0 => Some((0, a.1.min(b.1 - 1))),
        ("shrsi", &[a, b]) if b.0 >= 0 && b.1 < 32 => corners(a, b, |a, b| a >> b),
        ("shrui", &[a, b]) if a.0 >= 0 && b.0 >= 0 && b.1 < 32 => corners(a, b, |a, b| a >> b),
        _ => None,
    }
}

/// Wider integers than IREE's indices count as those: no index is made from their upper bits.
fn everything(ty: Type<'_>) -> Interval {
    match ty.scalar() {
        Some(Dtype::Integer(bits) | Dtype::Unsigned(bits)) => signed(bits.clamp(1, 64)),
        _ => signed(64),
    }
}

fn signed(bits: u32) -> Interval {
    (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
}
