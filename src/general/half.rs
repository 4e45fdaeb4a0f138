//! Makes the 16-bit float arithmetic of a general kernel exact. IREE would convert each `f16` in a call that
//! flushes subnormals to zero, and would not round a `bf16` that the same kernel goes on to use.

use coralnpu_graph::{Cast, Element};
use coralnpu_math::{Builder, Float, Int, narrow};
use coralnpu_mlir::{Dtype, Module, Operation, Value};

use crate::arith::{BINARY, UNARY, float_predicates, named};
use crate::read::linalg::Linalg;
use crate::scalars::Before;

/// Operations whose result needs no rounding.
const EXACT: [&str; 6] =
    ["arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf", "arith.negf", "math.absf"];

pub fn widen(module: &Module<'_>) {
    for linalg in module.operation().walk().into_iter().filter_map(Linalg::new) {
        let is_reduction = linalg.is_reduction();
        for op in linalg.body.operations() {
            let (&[result], operands) = (&op.results()[..], op.operands()) else { continue };
            // IREE vectorises a reduction only if it knows the operation that combines it.
            let combines = is_reduction && result.users().iter().any(|it| it.name() == "linalg.yield");
            let has_half = !is_reduction && operands.iter().chain([&result]).any(|&it| is_half(it));
            let rounds = !combines && is_bf16(result) && !EXACT.contains(&op.name());
            if (has_half || rounds)
                && let Some(wide) = in_f32(op, &operands)
            {
                let is_narrow = is_half(result) || is_bf16(result);
                result.replace_uses_with(if is_narrow { rounded(&Before(op), wide, result) } else { wide });
                module.erase(op);
            }
        }
    }
}

fn is_bf16(value: Value<'_>) -> bool {
    value.ty().scalar() == Some(Dtype::Bf16)
}

fn is_half(value: Value<'_>) -> bool {
    value.ty().scalar() == Some(Dtype::F16)
}

fn in_f32<'m>(op: Operation<'m>, operands: &[Value<'m>]) -> Option<Value<'m>> {
    let (before, f32) = (Before(op), op.context().f32_type());
    let wide = |index: usize| widened(&before, operands[index]);
    Some(match op.name() {
        "arith.extf" if op.result().ty() == f32 => wide(0),
        "arith.truncf" if operands[0].ty() == f32 && op.attribute("roundingmode").is_none() => operands[0],
        "arith.sitofp" if is_bf16(op.result()) => before.op("arith.sitofp", operands, f32),
        "arith.uitofp" if is_bf16(op.result()) => before.op("arith.uitofp", operands, f32),
        "math.fma" => before.fma(wide(0), wide(1), wide(2)),
        "arith.cmpf" => before.compare(
            float_predicates()[op.attribute("predicate")?.as_integer()? as usize],
            wide(0),
            wide(1),
        ),
        name if operands.len() == 1 => before.unary(named(&UNARY, name)?, wide(0)),
        name => before.binary(named(&BINARY, name)?, wide(0), wide(1)),
    })
}

fn widened<'m>(before: &Before<'m>, half: Value<'m>) -> Value<'m> {
    if !is_half(half) {
        return before.widened(half);
    }
    let bits = before.cast(Cast::Bitcast, Element::I16, half);
    narrow::from_f16(Int(before, before.cast(Cast::Signed, Element::I32, bits))).1
}

/// `wide` in the type of `like`.
fn rounded<'m>(before: &Before<'m>, wide: Value<'m>, like: Value<'m>) -> Value<'m> {
    let word = if is_half(like) { narrow::to_f16 } else { narrow::to_bf16 }(Float(before, wide)).1;
    let bits = before.op("arith.trunci", &[word], before.context().integer_type(16));
    before.op("arith.bitcast", &[bits], like.ty())
}
