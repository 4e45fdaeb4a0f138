//! KTIR: the reader, the printer, the lowering, and the interpreter where a run is short.

use coralnpu_ktir::ir::{Block, Dtype, Function, Kind, Op, Pointers, ValueId};
use coralnpu_ktir::latency::{Pipeline, Report};
use coralnpu_ktir::run::{Argument, Array, Number, Options, run};
use coralnpu_ktir::{print, read};

use crate::told;

/// The product's own limits allow runs of hours.
const MAX_WORK: f64 = 1e5;

const ARRAY_BYTES: usize = 4096;

pub fn ktir(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    _ = (read::is_ktir(&text), read::has_custom_syntax(&text));
    let Some(module) = told(read::read(&text)) else { return false };
    for function in &module.functions {
        told(read::read_located(&print::print(function, "f.mlir")));
        if function.cores() as f64 * work(function, &function.body) <= MAX_WORK {
            told(coralnpu_ktir_lower::lower(function, "f.mlir"));
            interpret(function);
        }
    }
    true
}

fn interpret(function: &Function) {
    let element = |views: &Vec<&Op>| views.first().map(|op| function.ty(op.results[0]).element().stored());
    let contents: Vec<_> =
        (0..ARRAY_BYTES).map(|index| u8::from(index % 8 == 0) * (index / 8 % 5) as u8).collect();
    let views = Pointers::of(function).views(function);
    let mut arrays: Vec<(Option<Dtype>, _)> =
        views.iter().map(|it| (element(it), contents.clone())).collect();
    let arguments = arrays.iter_mut().map(|(element, bytes)| match *element {
        Some(element) => Some(Argument::Array(Array { element, bytes })),
        None => Some(Argument::Scalar(Number::Integer(1))),
    });
    let options = Options { threads: 1, trace: true, ..Options::default() };
    if let Some(outcome) = told(run(function, arguments.collect(), &options)) {
        Report::new(&options.hardware, &outcome.counters, Pipeline::Overlapped);
    }
}

/// Roughly the elements that one core computes. A loop whose bounds are not constants has no end.
fn work(function: &Function, block: &Block) -> f64 {
    let elements = |&value: &ValueId| function.ty(value).elements() as f64;
    let cost = |op: &Op| {
        let own = op.operands.iter().chain(&op.results).map(elements).fold(1.0, f64::max);
        let inside: f64 = op.blocks().iter().map(|block| work(function, block)).sum();
        match &op.kind {
            Kind::For(_) => own + trips(function, op).unwrap_or(f64::INFINITY) * (inside + 1.0),
            Kind::Structured(op) => own + op.extents.iter().map(|&it| it as f64).product::<f64>() * inside,
            Kind::Matmul => own * own.sqrt(),
            _ => own + inside,
        }
    };
    block.ops.iter().map(cost).sum()
}

fn trips(function: &Function, op: &Op) -> Option<f64> {
    let constant = |index: usize| match &function.body.producer(op.operands[index])?.kind {
        Kind::Constant(value) => Some(value.data.integers()[0] as f64),
        _ => None,
    };
    // A start or a step that is not constant is rarely hostile, so such loops are worth the risk of a slow input.
    Some((constant(1)? - constant(0).unwrap_or(0.0)).max(1.0) / constant(2).unwrap_or(1.0).max(1.0) + 1.0)
}
