//! Gives general kernels the functions of tuned ones, so that the two paths have the same errors and edges.

use coralnpu_graph::Unary;
use coralnpu_math::Float;
use coralnpu_mlir::Module;

use crate::arith::{UNARY, named};
use crate::scalars::{Before, replace_in_f32};

pub fn expand(module: &Module<'_>, fast_math: bool) {
    replace_in_f32(module, module.operation(), |op| {
        let function =
            named(&UNARY, op.name()).filter(|op| matches!(op, Unary::Exp | Unary::Tanh | Unary::Erf))?;
        let before = Before(op);
        Some(coralnpu_math::apply(function, Float(&before, before.widened(op.operands()[0])), fast_math)?.1)
    });
}
