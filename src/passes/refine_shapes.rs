//! Carries static shapes through StableHLO operations and into a function's results, for `coralnpu check-gen`.
//!
//! The canonicaliser does that for linalg. StableHLO's shape inference is not in IREE's C API, but its
//! verifiers are, and they name the shapes that they want.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, OperationBuilder, Type, Value};

use super::{Pass, PassResult};
use crate::options::Options;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-refine-shapes",
        description: "Makes the results of StableHLO operations and of functions static where their operands are",
    },
    run,
};

/// A size that no result has.
const WRONG_SIZE: usize = 1_000_000_007;

/// Their regions take nothing and give the results.
const BRANCHES: [&str; 2] = ["stablehlo.case", "stablehlo.if"];

/// Their types are tied to others that stay dynamic.
const LEFT_ALONE: [&str; 2] = ["stablehlo.tuple", "stablehlo.while"];

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for function in module.operation().children().into_iter().filter(|op| op.name() == "func.func") {
        refine_inside(function)?;
        if let ([_], Some(end)) = (&function.blocks()[..], function.child("func.return")) {
            skip_casts(end);
            function.set_signature(&types(&end.operands()));
        }
    }
    Ok(())
}

fn refine_inside(parent: Operation<'_>) -> PassResult<'_> {
    for op in parent.blocks().into_iter().flat_map(|block| block.operations()) {
        let is_hlo = op.name().starts_with("stablehlo.") || op.name().starts_with("chlo.");
        if BRANCHES.contains(&op.name()) {
            refine_inside(op)?;
        }
        if is_hlo && !LEFT_ALONE.contains(&op.name()) {
            skip_casts(op);
            op.verify().map_err(|cause| op.location().error(cause))?;
            refine(op);
        }
    }
    Ok(())
}

fn types<'m>(values: &[Value<'m>]) -> Vec<Type<'m>> {
    values.iter().map(|value| value.ty()).collect()
}

fn skip_casts(op: Operation<'_>) {
    for (position, operand) in op.operands().into_iter().enumerate() {
        let source = operand.produced_by("tensor.cast").map(|cast| cast.operands()[0]);
        if let Some(source) = source.filter(|source| source.ty().shape().is_some()) {
            op.set_operand(position, source);
        }
    }
}

/// Gives `op` the static results that its verifier insists on. Its users get them through casts.
fn refine(op: Operation<'_>) {
    let (results, declared) = (op.results(), types(&op.results()));
    if !declared.iter().all(|ty| ty.is_tensor()) || declared.iter().all(|ty| ty.shape().is_some()) {
        return;
    }
    let attempt = |shapes: &[Vec<usize>]| {
        for ((result, ty), shape) in results.iter().zip(&declared).zip(shapes) {
            result.set_type(ty.element().tensor_of(shape));
        }
        op.verify()
    };
    let wrong = |ty: &Type<'_>| ty.dimensions().into_iter().map(|size| size.unwrap_or(WRONG_SIZE)).collect();
    // A verifier that takes any size says nothing about the right one.
    let complaint = attempt(&declared.iter().map(wrong).collect::<Vec<_>>()).err();
    let is_refined = complaint.is_some_and(|complaint| {
        let mut shapes = shapes_in(&complaint);
        shapes.extend(op.operands().iter().filter_map(|operand| operand.ty().shape()));
        let fits = |shapes: &&[Vec<usize>]| {
            shapes.iter().zip(&declared).all(|(shape, ty)| shape.len() == ty.dimensions().len())
        };
        shapes.windows(results.len()).filter(fits).any(|shapes| attempt(shapes).is_ok())
    });
    for (&result, &ty) in results.iter().zip(&declared) {
        if is_refined {
            let cast = OperationBuilder::new("tensor.cast", op.location()).operands(&[result]).results(&[ty]);
            let cast = cast.insert_before(op);
            cast.move_after(op);
            result.replace_uses_with(cast.result());
            cast.set_operand(0, result);
        } else {
            result.set_type(ty);
        }
    }
}

/// Each `tensor<2x3xf32>` and `[2, 3]` of a message, in order.
fn shapes_in(message: &str) -> Vec<Vec<usize>> {
    let sizes = |text: &str| text.split(['x', ',', ']']).map_while(|size| size.trim().parse().ok()).collect();
    message.split(['<', '[']).skip(1).map(sizes).collect()
}
