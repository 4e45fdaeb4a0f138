//! Replaces each KTIR kernel by a function on tensors.
//!
//! The KTIR reader takes the function as IREE prints it, so the rules of the dialect are stated once.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Diagnostic, Module, Operation};

use super::{Pass, PassResult};
use crate::options::Options;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-lower-ktdp",
        description: "Lowers KTIR kernels to linalg on tensors",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let is_kernel = |op: &Operation| {
        op.name() == "func.func" && op.walk().iter().any(|it| it.name().starts_with("ktdp."))
    };
    for kernel in module.operation().children().into_iter().filter(is_kernel) {
        let lowered = lower(kernel)?;
        module
            .parse_before(&lowered, kernel)
            .ok_or_else(|| kernel.location().error("IREE refuses the lowered kernel"))?;
        module.erase(kernel);
    }
    Ok(())
}

fn lower(kernel: Operation<'_>) -> Result<String, Diagnostic<'_>> {
    let file = kernel.location().first_position().unwrap_or_default().file;
    let read = coralnpu_ktir::read::read_located(&kernel.to_located_text());
    // The reader's own errors are placed in the printed text, which the user never sees.
    let read = read.map_err(|error| kernel.location().error(error.message))?;
    coralnpu_ktir_lower::lower(&read.functions[0], &file).map_err(|error| {
        let place = format!("{file}:{}", error.position);
        let op = kernel.walk().into_iter().find(|op| op.location().position().as_ref() == Some(&place));
        op.unwrap_or(kernel).location().error(error.message)
    })
}
