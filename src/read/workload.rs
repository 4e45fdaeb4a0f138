//! Sums up a dispatch for the roofline model.

use coralnpu_mlir::{Dtype, Operation, Type, Value};
use coralnpu_placement::{Contraction, OperandType, RootKind, Workload};

use super::constant;
use super::linalg::Linalg;
use super::site::Site;
use crate::arith::{CASTS, named};

/// A maximum, a difference, an exponential, a sum and a quotient.
const SOFTMAX_OPS_PER_ELEMENT: u64 = 5;

pub fn read(site: &Site<'_>) -> Workload {
    let bindings = site.bindings();
    let ops = site.function.children();
    let (root, inputs, outputs) = match find_root(&ops) {
        Some(op) => {
            let (operands, results) = (op.operands(), op.results());
            let inputs = operands[..operands.len().saturating_sub(results.len())].to_vec();
            (classify(op), inputs, results)
        }
        None => (RootKind::Copy, site.arguments(), site.op.results()),
    };
    let describe = |values: Vec<Value>| values.into_iter().map(|value| operand(value.ty())).collect();
    Workload {
        root,
        inputs: describe(inputs),
        outputs: describe(outputs),
        buffers: bindings.iter().map(|binding| operand(binding.ty())).collect(),
        ops: site.function.walk().into_iter().map(count_ops).fold(0, u64::saturating_add),
    }
}

/// IREE's choice: the last op that reduces or is not structured, else the last elementwise one, else packing.
fn find_root<'m>(ops: &[Operation<'m>]) -> Option<Operation<'m>> {
    let last = |test: &dyn Fn(Operation<'m>) -> bool| ops.iter().copied().rfind(|&op| test(op));
    let packs = |op: Operation| matches!(op.name(), "linalg.pack" | "linalg.unpack");
    let computes = |op: Operation| {
        let dialect = op.name().split('.').next().unwrap_or_default();
        matches!(dialect, "linalg" | "iree_linalg_ext" | "iree_encoding" | "scf") && !packs(op)
    };
    last(&|op| Linalg::new(op).map_or_else(|| computes(op), |linalg| linalg.is_reduction()))
        .or_else(|| last(&|op| Linalg::new(op).is_some() && op.name() != "linalg.fill"))
        .or_else(|| last(&packs))
        .or_else(|| last(&|op| op.name() == "linalg.fill"))
}

fn classify(op: Operation<'_>) -> RootKind {
    match Linalg::new(op) {
        None if op.name() == "linalg.softmax" => RootKind::Softmax,
        None if op.name() == "iree_linalg_ext.gather" => RootKind::Structured,
        None if op.name() == "iree_linalg_ext.arg_compare" => RootKind::TangledReduction,
        None => RootKind::Unstructured(op.name().to_owned()),
        Some(linalg) if !linalg.is_reduction() => RootKind::Structured,
        Some(linalg) if !combines_simply(&linalg) => RootKind::TangledReduction,
        Some(linalg) => contraction(&linalg).map_or(RootKind::Structured, RootKind::Contraction),
    }
}

/// Whether each result comes straight from the only user of its accumulator.
fn combines_simply(linalg: &Linalg<'_>) -> bool {
    let accumulators = linalg.body.arguments().into_iter().skip(linalg.inputs.len());
    accumulators.zip(linalg.yields()).all(|(accumulator, result)| {
        matches!(accumulator.users()[..], [combiner] if result.producer() == Some(combiner))
    })
}

fn contraction<'m>(linalg: &Linalg<'m>) -> Option<Contraction> {
    let [left, right, accumulator] = linalg.body.arguments().try_into().ok()?;
    let [result] = linalg.yields().try_into().ok()?;
    let operands_of = |value: Value<'m>, names: [&str; 2]| {
        value.producer().filter(|op| names.contains(&op.name())).map(Operation::operands)
    };
    let product =
        operands_of(result, ["arith.addi", "arith.addf"])?.into_iter().find(|&term| term != accumulator)?;
    let factors: Vec<_> =
        operands_of(product, ["arith.muli", "arith.mulf"])?.into_iter().map(before_extension).collect();
    if factors != [left, right] && factors != [right, left] {
        return None;
    }

    let size = |own: usize, other: usize| {
        let only_own = |&index: &usize| linalg.maps[own].uses(index) && !linalg.maps[other].uses(index);
        let mut loops = linalg.loops().filter(only_own).filter(|&index| !linalg.reduces(index));
        loops.try_fold(1usize, |size, index| Some(size.saturating_mul(linalg.extent(index)?)))
    };
    let start = linalg.outputs[0].producer();
    Some(Contraction {
        factors: [0, 1].map(|index| element(before_fused_extension(linalg.inputs[index]).ty().element())),
        m: size(0, 1)?,
        n: size(1, 0)?,
        plain_start: start.is_some_and(|op| match op.name() {
            "linalg.fill" => constant::scalar(op.operands()[0]) == Some(0),
            name => name == "iree_tensor_ext.dispatch.tensor.load",
        }),
        reduced_further: reaches_reduction(linalg.op),
    })
}

fn before_extension(scalar: Value<'_>) -> Value<'_> {
    let extension = scalar.producer().filter(|op| matches!(op.name(), "arith.extsi" | "arith.extf"));
    extension.map_or(scalar, |op| op.operands()[0])
}

/// Looks through an elementwise op that only widens its input.
fn before_fused_extension(tensor: Value<'_>) -> Value<'_> {
    let widens = |linalg: &Linalg| {
        linalg.inputs.len() == 1
            && linalg.yields().into_iter().map(before_extension).eq([linalg.body.arguments()[0]])
    };
    tensor.producer().and_then(Linalg::new).filter(widens).map_or(tensor, |linalg| linalg.inputs[0])
}

fn reaches_reduction(op: Operation<'_>) -> bool {
    let mut reached = vec![op];
    for later in op.block().map(|block| block.operations()).unwrap_or_default() {
        if later.operands().iter().filter_map(|operand| operand.producer()).any(|it| reached.contains(&it)) {
            reached.push(later);
        }
    }
    reached[1..]
        .iter()
        .any(|&op| op.name() == "linalg.softmax" || Linalg::new(op).is_some_and(|it| it.is_reduction()))
}

fn count_ops(op: Operation<'_>) -> u64 {
    let points = |sizes: Vec<Option<usize>>| {
        sizes.iter().map(|size| size.unwrap_or(0) as u64).fold(1, u64::saturating_mul)
    };
    if op.name() == "linalg.softmax" {
        return points(op.operands()[0].ty().dimensions()).saturating_mul(SOFTMAX_OPS_PER_ELEMENT);
    }
    let Some(linalg) = Linalg::new(op) else { return 0 };
    let body = linalg.body.operations().into_iter().map(Operation::name);
    let each = body.filter(|name| *name != "linalg.yield" && named(&CASTS, name).is_none()).count().max(1);
    points(linalg.loops().map(|index| linalg.extent(index)).collect()).saturating_mul(each as u64)
}

fn operand(ty: Type<'_>) -> OperandType {
    OperandType { element: element(ty.element()), shape: ty.shape().filter(|_| !ty.has_encoding()) }
}

fn element(ty: Type<'_>) -> Dtype {
    ty.scalar().map_or(Dtype::Other, Dtype::signless)
}
