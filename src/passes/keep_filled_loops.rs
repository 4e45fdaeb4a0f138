//! Makes the term of a reduction depend on an input, where it is computed from scalars and loop indices alone.
//!
//! That is what is left of a sum over a fill, once IREE has folded the fill into the body. Its vectoriser gives a
//! lane for each step only to what comes from an input, so that a sum of four ones is one.

use std::collections::HashSet;

use coralnpu_graph::{Binary, FloatPredicate, IntPredicate};
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Dtype, Module, Operation, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::linalg::Linalg;
use crate::read::site::dispatched_functions;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-keep-filled-loops",
        description: "Stops IREE's code generator from dropping steps of a reduction whose term is constant",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    dispatched_functions(module).into_iter().for_each(keep_loops);
    Ok(())
}

/// Does so for every reduction in `root`.
pub fn keep_loops(root: Operation<'_>) {
    let with_free_body = |op: &Operation| matches!(op.name(), "linalg.generic" | "linalg.reduce");
    for linalg in root.walk().into_iter().filter(with_free_body).filter_map(Linalg::new) {
        let elements = elements(&linalg);
        let is_number = |element: &&Value| element.ty().scalar().is_some() && linalg.is_reduction();
        let Some(&element) = elements.iter().find(is_number) else { continue };
        let varying = computed_from(&linalg, elements);
        let accumulators = linalg.body.arguments().split_off(linalg.inputs.len());
        for (combiner, accumulator) in linalg.yields().into_iter().map(Value::producer).zip(accumulators) {
            let Some(combiner) = combiner else { continue };
            let term = match combiner.operands()[..] {
                [first, term] | [term, first] if first == accumulator => term,
                _ => continue,
            };
            if !varying.contains(&term) && term.ty().scalar().is_some() {
                combiner.replace_operand(term, tied_to(Before(combiner), &linalg, term, element));
            }
        }
    }
}

/// The arguments of the body that are elements of input tensors.
fn elements<'m>(linalg: &Linalg<'m>) -> Vec<Value<'m>> {
    let pairs = linalg.body.arguments().into_iter().zip(&linalg.inputs);
    pairs.filter(|(_, input)| input.ty().is_tensor()).map(|(element, _)| element).collect()
}

fn computed_from<'m>(linalg: &Linalg<'m>, elements: Vec<Value<'m>>) -> HashSet<Value<'m>> {
    let mut found = HashSet::from_iter(elements);
    for op in linalg.body.operations() {
        if op.walk().into_iter().flat_map(Operation::operands).any(|operand| found.contains(&operand)) {
            found.extend(op.results());
        }
    }
    found
}

/// `term`, by way of a choice that IREE does not see through until it has vectorised. The element only decides
/// the side that is never taken, since that of a pool's window is undefined.
fn tied_to<'m>(before: Before<'m>, linalg: &Linalg<'m>, term: Value<'m>, element: Value<'m>) -> Value<'m> {
    let step = (linalg.loops().filter(|&index| linalg.reduces(index)))
        .fold(before.index(0), |sum, index| before.binary(Binary::AddI, sum, before.loop_index(index)));
    let zero = before.number(0, element.ty());
    let is_zero = if element.ty().scalar().is_some_and(Dtype::is_float) {
        let equal = FloatPredicate { less: false, equal: true, greater: false, unordered: false };
        before.compare(equal, element, zero)
    } else {
        before.compare_integers(IntPredicate::Eq, element, zero)
    };
    let always = before.compare_integers(IntPredicate::Sge, step, before.index(0));
    before.select(always, term, before.select(is_zero, term, before.number(0, term.ty())))
}
