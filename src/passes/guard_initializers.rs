//! Keeps the faults of IREE's code generator out of the constants that it evaluates.
//!
//! The evaluator compiles each initializer in a pipeline that has no passes of ours. So functions and reductions are
//! repaired beforehand, and barriers stop it from fusing a slice into a gather, or a fill into a reduction.

use std::collections::HashSet;

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Elements, Module, Operation, Value};

use super::{Pass, PassResult, keep_filled_loops, repair_math};
use crate::options::Options;
use crate::read::constant;
use crate::read::linalg::Linalg;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-guard-initializers",
        description: "Keeps the faults of IREE's code generator out of the constants that it evaluates",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let repairs_math = !repair_math::targets_vmvx(module);
    for initializer in module.operation().children().into_iter().filter(|op| op.name() == "util.initializer")
    {
        let ops = initializer.walk();
        let uniform = made_of_splats(&ops);
        for linalg in ops.into_iter().filter_map(Linalg::new) {
            hide_gathered(&linalg);
            for (position, &input) in linalg.inputs.iter().enumerate() {
                if linalg.is_reduction() && uniform.contains(&input) {
                    linalg.op.set_operand(position, Before(linalg.op).barrier(input));
                }
            }
            keep_filled_loops::keep_loops(linalg.op);
            if repairs_math {
                repair_math::repair(module, linalg.op);
            }
        }
    }
    Ok(())
}

/// The tensors that no global and no constant with different elements goes into.
fn made_of_splats<'m>(ops: &[Operation<'m>]) -> HashSet<Value<'m>> {
    let mut found = HashSet::new();
    for op in ops.iter().filter(|op| op.name() != "util.global.load") {
        let is_splat = |value: Attribute| matches!(value.as_elements(), Some(Elements::Splat(_)));
        let from_splats = op.operands().iter().all(|it| !it.ty().is_tensor() || found.contains(it));
        let tensors = op.results().into_iter().filter(|result| result.ty().is_tensor());
        found.extend(tensors.filter(|&it| from_splats && constant::attribute_of(it).is_none_or(is_splat)));
    }
    found
}

/// Puts a barrier on each computed tensor that the body gathers from.
fn hide_gathered(linalg: &Linalg<'_>) {
    let is_computed = |op: Operation| {
        !op.operands().is_empty()
            && op.name() != "util.optimization_barrier"
            && !op.ancestors().any(|parent| parent == linalg.op)
    };
    let extracts: Vec<_> = linalg.op.walk().into_iter().filter(|op| op.name() == "tensor.extract").collect();
    for extract in &extracts {
        let source = extract.operands()[0];
        if source.producer().is_some_and(is_computed) {
            let hidden = Before(linalg.op).barrier(source);
            extracts.iter().for_each(|other| other.replace_operand(source, hidden));
        }
    }
}
