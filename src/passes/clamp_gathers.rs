//! Clamps the indices that a gather reads from a tensor, as StableHLO defines and JAX relies on.
//!
//! The host leaves that out for a gather of whole rows. It then reads garbage, and the NPU would fault.

use coralnpu_graph::Binary;
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::linalg::Linalg;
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
    for linalg in program(module).into_iter().filter_map(Linalg::new) {
        let is_read = |index: Value<'m>| {
            index
                .produced_by("arith.index_cast")
                .is_some_and(|cast| linalg.body.arguments().contains(&cast.operands()[0]))
        };
        for extract in linalg.body.operations().into_iter().filter(|op| op.name() == "tensor.extract") {
            let (operands, inside) = (extract.operands(), Before(extract));
            // The bounds are computed once, unless the body itself makes the tensor.
            let is_local = operands[0].producer().is_some_and(|op| op.block() == Some(linalg.body));
            let bounds = if is_local { inside } else { Before(linalg.op) };
            for (axis, &index) in operands[1..].iter().enumerate().filter(|(_, index)| is_read(**index)) {
                let last = bounds.binary(Binary::SubI, bounds.dimension(operands[0], axis), bounds.index(1));
                let below_end = inside.binary(Binary::MinSI, index, last);
                extract.set_operand(1 + axis, inside.binary(Binary::MaxSI, below_end, bounds.index(0)));
            }
        }
    }
    Ok(())
}
