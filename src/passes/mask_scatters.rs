//! Drops the updates of a scatter whose indices are out of range, as StableHLO defines and JAX relies on.
//!
//! IREE would write them wherever they point.

use coralnpu_graph::{Binary, IntPredicate};
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Module, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-mask-scatters",
        description: "Drops the updates of scatters that are out of range",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for scatter in program(module).into_iter().filter(|op| op.name() == "iree_linalg_ext.scatter") {
        // With a fourth operand, it has a mask already.
        if let [updates, indices, target] = scatter.operands()[..]
            && let Some(axes) = scatter.attribute("dimension_map").and_then(Attribute::as_integers)
            && target.ty().is_tensor()
        {
            let slice_rank = target.ty().dimensions().len() - axes.len();
            let batch_rank = updates.ty().dimensions().len() - slice_rank;
            let sizes: Vec<_> =
                axes.iter().map(|&axis| Before(scatter).dimension(target, axis as usize)).collect();
            scatter.set_operands(&[
                updates,
                indices,
                in_range(Before(scatter), indices, batch_rank, &sizes),
                target,
            ]);
        }
    }
    Ok(())
}

/// For each update, whether each of its indices is below its one of `sizes`. One index needs no dimension of its own.
fn in_range<'m>(before: Before<'m>, indices: Value<'m>, batch_rank: usize, sizes: &[Value<'m>]) -> Value<'m> {
    let (context, shape) = (before.context(), before.shape(indices));
    before.tabulate(context.integer_type(1), &shape[..batch_rank], |body, update| {
        let fits = |(component, &size): (usize, &Value<'m>)| {
            let component = (shape.len() > batch_rank).then(|| body.index(component));
            let index = body.extract(indices, &[update, component.as_slice()].concat());
            let index = body.op("arith.index_cast", &[index], context.index_type());
            // A negative index is large when it is read as unsigned.
            body.compare_integers(IntPredicate::Ult, index, size)
        };
        let all = sizes.iter().enumerate().map(fits).reduce(|all, one| body.binary(Binary::AndI, all, one));
        all.expect("the verifier refuses a scatter with no indices")
    })
}
