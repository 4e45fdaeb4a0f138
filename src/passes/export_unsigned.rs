//! Gives the unsigned results of an ONNX model their type back.
//!
//! IREE's conversion of Torch makes the buffers itself, and drops all attributes but those for reflection.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Module, Operation};

use super::keep_unsigned_results::{REFLECTION, RESULT_SIGNS};
use super::{Pass, PassResult};
use crate::options::Options;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-export-unsigned",
        description: "Exports as unsigned the results that were recorded so",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for function in module.operation().children() {
        let signs = function.attribute(REFLECTION).and_then(|it| it.get(RESULT_SIGNS));
        let Some(signs) = signs.and_then(Attribute::as_string) else { continue };
        for exit in function.walk().into_iter().filter(|op| op.name() == "util.return") {
            let unsigned = exit.operands().into_iter().zip(signs.chars()).filter(|&(_, sign)| sign == 'u');
            for export in unsigned.filter_map(|(result, _)| result.produced_by("hal.tensor.export")) {
                retype(export);
            }
        }
    }
    Ok(())
}

fn retype(export: Operation<'_>) -> Option<()> {
    let ty = export.attribute("source_encoding")?.as_type()?;
    let element = export.context().parse_type(&format!("ui{}", ty.element().scalar()?.stored().bits()))?;
    export.set_attribute("source_encoding", element.tensor_with(ty.dimensions()).to_attribute());
    Some(())
}
