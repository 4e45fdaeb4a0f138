//! Spells out the float functions that IREE's code generator gets wrong, for the CPU and for general kernels.
//!
//! Its power is `exp(y · log x)`, so NaN for a negative base. The others fail for large arguments or at their edges.

use coralnpu_graph::{Binary, IntPredicate};
use coralnpu_math::{Builder, Float, repaired};
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Module, Operation};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::constant;
use crate::read::site::dispatched_functions;
use crate::scalars::{Before, replace_in_f32};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-repair-math",
        description: "Spells out the float functions that IREE's code generator gets wrong",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    if !targets_vmvx(module) {
        dispatched_functions(module).into_iter().for_each(|function| repair(module, function));
    }
    Ok(())
}

/// Does so for every function in `root`.
pub fn repair<'m>(module: &'m Module<'_>, root: Operation<'m>) {
    replace_in_f32(module, root, |op| {
        let before = Before(op);
        let operand = |index: usize| Float(&before, before.widened(op.operands()[index]));
        let stock = |name, x: Float<'_, Before<'m>>| Float(&before, before.op(name, &[x.1], x.1.ty()));
        let result = match op.name() {
            "math.powf" | "math.fpowi" => power(&before, operand(0)),
            "math.sin" => stock("math.sin", repaired::small_angle(operand(0))),
            "math.cos" => stock("math.cos", repaired::small_angle(operand(0))),
            "math.tan" => stock("math.tan", repaired::small_angle(operand(0))),
            "math.atan2" => repaired::atan2(operand(0), operand(1), |x| stock("math.atan", x)),
            "math.cbrt" => repaired::cbrt(operand(0), |x| stock("math.cbrt", x)),
            "math.sinh" => repaired::sinh(operand(0)),
            "math.cosh" => repaired::cosh(operand(0)),
            "math.asinh" => repaired::asinh(operand(0)),
            "math.acosh" => repaired::acosh(operand(0)),
            "math.log10" => repaired::log10(operand(0)),
            "math.trunc" => repaired::trunc(operand(0)),
            _ => return None,
        };
        Some(result.1)
    });
}

fn power<'b, 'm>(before: &'b Before<'m>, base: Float<'b, Before<'m>>) -> Float<'b, Before<'m>> {
    let exponent = before.0.operands()[1];
    if let Some(simple) = constant::number(exponent).and_then(|y| coralnpu_math::simple_pow(base, y as f32)) {
        return simple;
    }
    if before.0.name() == "math.powf" {
        return coralnpu_math::pow(base, Float(before, before.widened(exponent)));
    }
    // A large exponent is even as a float, so the sign comes from the integer.
    let rounded = before.op("arith.sitofp", &[exponent], base.1.ty());
    let size = coralnpu_math::pow(base, Float(before, rounded)).1;
    let low_bit = before.binary(Binary::AndI, exponent, before.number(1, exponent.ty()));
    let is_odd = before.compare_integers(IntPredicate::Ne, low_bit, before.number(0, exponent.ty()));
    Float(before, before.select(is_odd, before.binary(Binary::CopySign, size, base.1), size))
}

/// Whether a device is IREE's interpreter, which lacks operations that the formulas need.
pub fn targets_vmvx(module: &Module<'_>) -> bool {
    let is_device = |op: &Operation| {
        op.attribute("type").and_then(Attribute::as_type).is_some_and(|ty| ty.to_string() == "!hal.device")
    };
    let devices = module.operation().children().into_iter().filter(is_device);
    devices.filter_map(|op| op.attribute("initial_value")).any(|it| it.to_string().contains("\"vmvx"))
}
