//! Under fast math, makes `erfc` on the NPU `1 - erf`. StableHLO spells it out, with three polynomials and two divisions.

use std::collections::{HashMap, HashSet};

use coralnpu_graph::{Binary, Unary};
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Dtype, Module, Operation, Value};

use super::{Pass, PassResult};
use crate::arith::float_predicates;
use crate::options::Options;
use crate::read::constant;
use crate::read::site::Site;
use crate::record::Record;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-shorten-erfc",
        description: "Turns erfc, and StableHLO's expansion of it, into 1 - erf in NPU dispatches",
    },
    run,
};

/// The expansion has about 60 operations and 30 constants.
const MAX_VALUES: usize = 128;

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let (npu, host): (Vec<_>, Vec<_>) =
        Site::all(module).into_iter().partition(|site| Record::pending(site.op).is_some());
    let mut left_alone: HashSet<_> = host.iter().map(|site| site.function).collect();
    for site in npu.iter().filter(|site| options.fast_math && left_alone.insert(site.function)) {
        for op in site.function.walk() {
            let Some(x) = argument_of_erfc(op) else { continue };
            let before = Before(op);
            let erf = before.unary(Unary::Erf, before.widened(x));
            let erfc = before.binary(Binary::SubF, before.float(1.0), erf);
            op.result().replace_uses_with(before.rounded(erfc, x.ty()));
            erase_with_operands(module, op);
        }
    }
    Ok(())
}

/// The expansion ends in a choice on `|x| < 1`. What looks so is taken for it if it has the values of `erfc`.
fn argument_of_erfc(op: Operation<'_>) -> Option<Value<'_>> {
    let [result] = op.results()[..] else { return None };
    match (op.name(), result.ty().scalar()?) {
        ("math.erfc", Dtype::F32 | Dtype::F16 | Dtype::Bf16) => Some(op.operands()[0]),
        ("arith.select", Dtype::F32) => {
            let size = op.operands()[0].produced_by("arith.cmpf")?.operands()[0];
            let x = size.produced_by("math.absf").filter(|_| size.ty() == result.ty())?.operands()[0];
            let near = (-160..=160).map(|step| step as f32 / 32.0);
            let far = (3..64).flat_map(|power| [2f32.powi(power), -2f32.powi(power)]);
            let agrees = |at: f32| {
                let value = evaluate(result, &mut HashMap::from([(x, at)]), 0);
                value.is_some_and(|value| (value - libm::erfcf(at)).abs() < 5e-7)
            };
            near.chain(far).all(agrees).then_some(x)
        }
        _ => None,
    }
}

/// A condition is 0 or 1. Gives `None` for an operation that the expansion does not use.
fn evaluate<'m>(value: Value<'m>, known: &mut HashMap<Value<'m>, f32>, depth: usize) -> Option<f32> {
    if let Some(&number) = known.get(&value) {
        return Some(number);
    }
    let op = value.producer().filter(|_| depth + known.len() < MAX_VALUES)?;
    let operands: Option<Vec<_>> =
        op.operands().into_iter().map(|it| evaluate(it, known, depth + 1)).collect();
    let number = match (op.name(), &operands?[..]) {
        ("arith.constant", []) => constant::attribute_of(value)?.as_float()? as f32,
        ("arith.negf", [a]) => -a,
        ("math.absf", [a]) => a.abs(),
        ("math.exp", [a]) => a.exp(),
        ("arith.addf", [a, b]) => a + b,
        ("arith.subf", [a, b]) => a - b,
        ("arith.mulf", [a, b]) => a * b,
        ("arith.divf", [a, b]) => a / b,
        ("arith.cmpf", [a, b]) => {
            let holds = float_predicates()[op.attribute("predicate")?.as_integer()? as usize];
            f32::from(holds.for_order(a.partial_cmp(b)))
        }
        ("arith.select", &[condition, a, b]) => {
            if condition != 0.0 {
                a
            } else {
                b
            }
        }
        _ => return None,
    };
    known.insert(value, number);
    Some(number)
}

/// Also erases the scalar arithmetic that only it used.
fn erase_with_operands<'m>(module: &'m Module<'_>, op: Operation<'m>) {
    let operands = op.operands();
    module.erase(op);
    for producer in operands.into_iter().filter_map(Value::producer) {
        if producer.is_unused() && producer.block().is_some() {
            erase_with_operands(module, producer);
        }
    }
}
