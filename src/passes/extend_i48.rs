//! Keeps the sign of 48-bit constants, such as the biases of 16x8 models.
//!
//! IREE's TOSA conversion widens i48 to i64 with zeros. So a negative constant becomes an i64 one here, behind
//! a cast to i48 that nothing folds, and that vanishes when both its types are i64.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Dtype, Elements, Module, Operation};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-extend-i48",
        description: "Sign-extends negative i48 constants, which IREE would zero-extend",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for op in module.operation().walk().into_iter().filter(|op| op.name() == "tosa.const") {
        let Some(wide) = extended(op) else { continue };
        let before = Before(op);
        let constant = before.constant(wide, wide.elements_type().expect("it is a tensor"));
        op.result().replace_uses_with(before.op(
            "builtin.unrealized_conversion_cast",
            &[constant],
            op.result().ty(),
        ));
        module.erase(op);
    }
    Ok(())
}

/// The values as i64, if they are i48 and one is negative.
fn extended(constant: Operation<'_>) -> Option<Attribute<'_>> {
    let ty = constant.result().ty();
    let shape = ty.shape().filter(|_| ty.element().scalar() == Some(Dtype::Integer(48)))?;
    let elements = constant.attribute("values")?.as_elements()?;
    let (Elements::Splat(bytes) | Elements::Dense(bytes)) = elements;
    let extend = |&[a, b, c, d, e, f]: &[u8; 6]| i64::from_le_bytes([0, 0, a, b, c, d, e, f]) >> 16;
    let values = bytes.as_chunks().0.iter().map(extend);
    let negative = values.clone().find(|&value| value < 0)?;
    let context = constant.context();
    match elements {
        Elements::Splat(_) => context.i64(negative).splat(&shape),
        Elements::Dense(_) => {
            let bytes: Vec<_> = values.flat_map(i64::to_le_bytes).collect();
            context.integer_type(64).tensor_of(&shape).filled_with(&bytes)
        }
    }
}
