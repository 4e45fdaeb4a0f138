//! Keeps the indices of a gather inside its tensor, as StableHLO defines and JAX relies on.
//!
//! IREE leaves that out for a gather of whole rows, and for every other kind of input. It then reads garbage,
//! and the NPU would fault. An index is clamped last, after a format has counted a negative one from the end.

use coralnpu_graph::{Binary, IntPredicate};
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Module, Operation, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::reach::{Origin, Reach, Reaches};
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-clamp-gathers",
        description: "Keeps the indices of gathers inside their tensors",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let ops = program(module);
    let reaches = Reaches::new(&ops);
    for op in ops {
        match op.name() {
            "tensor.extract" => clamp_extract(op, &reaches),
            "iree_linalg_ext.gather" => clamp_gather(op),
            _ => {}
        }
    }
    Ok(())
}

fn clamp_extract<'m>(extract: Operation<'m>, reaches: &Reaches<'m>) {
    let (operands, before) = (extract.operands(), Before(extract));
    let tensor = operands[0];
    for (axis, (&index, size)) in operands[1..].iter().zip(tensor.ty().dimensions()).enumerate() {
        let Reach { interval: (low, high), origin } = reaches.of(index);
        // A clamp would hide a plain copy from the code generators, so a position needs evidence against it.
        if origin == Origin::Unfollowed || (origin == Origin::Positions && size.is_none()) {
            continue;
        }
        // On the NPU, a large unsigned index would look negative.
        let is_unsigned = index.produced_by("arith.index_castui").is_some();
        let mut clamped = index;
        if size.is_none_or(|size| high >= size as i128) {
            let minimum = if is_unsigned { Binary::MinUI } else { Binary::MinSI };
            clamped = before.binary(minimum, clamped, last_index(bounds_of(extract), tensor, axis));
        }
        if low < 0 && !is_unsigned {
            clamped = before.binary(Binary::MaxSI, clamped, before.index(0));
        }
        extract.set_operand(1 + axis, clamped);
    }
}

/// Outside a structured op's body, unless the body itself makes the tensor.
fn bounds_of(extract: Operation<'_>) -> Before<'_> {
    let is_local = extract.operands()[0].producer().is_some_and(|op| op.block() == extract.block());
    Before(extract.parent().filter(|op| !is_local && op.indexing_maps().is_some()).unwrap_or(extract))
}

fn last_index<'m>(before: Before<'m>, tensor: Value<'m>, axis: usize) -> Value<'m> {
    before.binary(Binary::SubI, before.dimension(tensor, axis), before.index(1))
}

/// Where it indexes several axes, the last dimension of its indices runs over those.
fn clamp_gather(gather: Operation<'_>) {
    let (before, [source, indices, ..]) = (Before(gather), &gather.operands()[..]) else { return };
    let axes = gather.attribute("dimension_map").and_then(Attribute::as_integers).unwrap_or_default();
    let limits: Vec<_> = axes.iter().map(|&axis| last_index(before, *source, axis as usize)).collect();
    let Some((&first, others)) = limits.split_first().filter(|_| indices.ty().is_tensor()) else { return };
    let clamped = before.tabulate(indices.ty().element(), &before.shape(*indices), |body, position| {
        let last = others.iter().enumerate().fold(first, |last, (other, &limit)| {
            let component = position[position.len() - 1];
            let is_other = body.compare_integers(IntPredicate::Eq, component, body.index(other + 1));
            body.select(is_other, limit, last)
        });
        let index = body.cast_index(body.extract(*indices, position), body.context().index_type());
        let inside = body.binary(Binary::MaxSI, body.binary(Binary::MinSI, index, last), body.index(0));
        body.cast_index(inside, indices.ty().element())
    });
    gather.set_operand(1, clamped);
}
