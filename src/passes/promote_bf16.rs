//! Makes bf16 contractions, convolutions, sums and products accumulate in f32 and round once, on every device.
//!
//! With an NPU, whose core has no f16 arithmetic, it does the same for f16.

use std::collections::HashMap;

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Dtype, Module, Value};

use super::{Pass, PassResult};
use crate::devices::Devices;
use crate::options::Options;
use crate::read::linalg::Linalg;
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-promote-bf16",
        description: "Makes bf16 sums and products accumulate in f32",
    },
    run,
};

const ACCUMULATING: [&str; 2] = ["arith.addf", "arith.mulf"];

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let has_npu = Devices::read(module).is_some();
    let is_promoted =
        |linalg: &Linalg| accumulates(linalg, Dtype::Bf16) || (has_npu && accumulates(linalg, Dtype::F16));
    for linalg in program(module).into_iter().filter_map(Linalg::new).filter(is_promoted) {
        // IREE's code generator would keep the f32 result of a dynamic shape on its stack.
        if has_npu || linalg.op.operands().iter().all(|operand| operand.ty().shape().is_some()) {
            let result = linalg.op.result();
            result.replace_uses_with(Before(linalg.op).rounded(in_f32(&linalg), result.ty()));
            module.erase(linalg.op);
        }
    }
    Ok(())
}

fn accumulates(linalg: &Linalg<'_>, element: Dtype) -> bool {
    let is_narrow = |value: Value| value.ty().element().scalar() == Some(element);
    let body = linalg.body.operations();
    let arithmetic = &body[..body.len() - 1];
    matches!(linalg.outputs[..], [output] if is_narrow(output))
        && linalg.is_reduction()
        && !arithmetic.is_empty()
        && arithmetic.iter().all(|op| ACCUMULATING.contains(&op.name()) && is_narrow(op.result()))
}

/// The same reduction as a `linalg.generic` with an f32 result.
fn in_f32<'m>(linalg: &Linalg<'m>) -> Value<'m> {
    let before = Before(linalg.op);
    let start = widened_start(before, linalg.outputs[0]);
    let reduces: Vec<_> = linalg.loops().map(|index| linalg.reduces(index)).collect();
    before.generic(&linalg.inputs, start, &linalg.maps, &reduces, |body, elements| {
        copy_widened(linalg, body, elements)
    })
}

/// Copies the body, with `elements` for its arguments. Gives what it yields.
fn copy_widened<'m>(linalg: &Linalg<'m>, body: Before<'m>, elements: &[Value<'m>]) -> Value<'m> {
    let mut copies: HashMap<_, _> =
        linalg.body.arguments().into_iter().zip(elements.iter().copied()).collect();
    let widened = |copies: &HashMap<_, _>, value| body.widened(*copies.get(&value).unwrap_or(&value));
    for op in linalg.body.operations() {
        if let Some(name) = ACCUMULATING.into_iter().find(|&name| name == op.name()) {
            let operands: Vec<_> = op.operands().into_iter().map(|it| widened(&copies, it)).collect();
            copies.insert(op.result(), body.op(name, &operands, body.context().f32_type()));
        }
    }
    widened(&copies, linalg.yields()[0])
}

/// A fill stays one, so that IREE still fuses it into the reduction.
fn widened_start<'m>(before: Before<'m>, start: Value<'m>) -> Value<'m> {
    let filler = start.produced_by("linalg.fill").map(|fill| fill.operands()[0]);
    match filler.filter(|filler| filler.ty() == start.ty().element()) {
        Some(filler) => {
            let shape = before.shape(start);
            before.fill(before.widened(filler), &shape)
        }
        None => before.op(
            "arith.extf",
            &[start],
            before.context().f32_type().tensor_with(start.ty().dimensions()),
        ),
    }
}
