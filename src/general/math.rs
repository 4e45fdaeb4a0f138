//! Gives general kernels the functions of tuned ones, so that the two paths have the same errors and edges.

use coralnpu_graph::Unary;
use coralnpu_math::{Builder, Float};
use coralnpu_mlir::{Module, Operation, Scalar, Value};

use crate::arith::{UNARY, named};
use crate::read::constant;
use crate::scalars::Before;

pub fn expand(module: &Module<'_>, fast_math: bool) {
    for op in module.operation().walk() {
        let [result] = op.results()[..] else { continue };
        if matches!(result.ty().scalar(), Some(Scalar::F32 | Scalar::F16 | Scalar::Bf16))
            && let Some(wide) = in_f32(op, fast_math)
        {
            result.replace_uses_with(Before(op).rounded(wide, result.ty()));
            module.erase(op);
        }
    }
}

fn in_f32(op: Operation<'_>, fast_math: bool) -> Option<Value<'_>> {
    let before = Before(op);
    let operand = |index: usize| Float(&before, before.widened(op.operands()[index]));
    let result = match op.name() {
        // Google's conformance tests expect the roundings of the host's own approximation.
        "math.powf" if fast_math && constant::scalar(op.operands()[1]).is_none() => {
            let (x, y) = (operand(0), operand(1));
            let power = before.op("math.powf", &[before.unary(Unary::AbsF, x.1), y.1], x.1.ty());
            coralnpu_math::pow_given(x, y, Float(&before, power))
        }
        "math.powf" => coralnpu_math::pow(operand(0), operand(1)),
        "math.fpowi" => {
            let exponent = before.op("arith.sitofp", &op.operands()[1..], op.context().f32_type());
            coralnpu_math::pow(operand(0), Float(&before, exponent))
        }
        name => {
            let approximates = |op: &Unary| matches!(op, Unary::Exp | Unary::Tanh | Unary::Erf);
            coralnpu_math::apply(named(&UNARY, name).filter(approximates)?, operand(0), fast_math)?
        }
    };
    Some(result.1)
}
