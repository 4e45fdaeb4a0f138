//! Gives the size of `--coralnpu-batch` to each argument of a public function whose first dimension is dynamic.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::site::public_functions;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-fix-batch",
        description: "Makes the dynamic batch of each argument static",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let Some(batch) = options.batch else { return Ok(()) };
    let fixed: usize = public_functions(module).into_iter().filter_map(|function| fix(function, batch)).sum();
    if fixed == 0 {
        return Err(module
            .operation()
            .location()
            .error("there is no input with a dynamic batch for --batch to set"));
    }
    Ok(())
}

/// Gives how many arguments it changed. The body sees them through casts, which IREE folds into it.
fn fix(function: Operation<'_>, batch: usize) -> Option<usize> {
    let body = function.body()?;
    let (arguments, first) = (body.arguments(), *body.operations().first()?);
    let has_batch = |argument: &&Value| argument.ty().dimensions().first() == Some(&None);
    let batched: Vec<_> = arguments.iter().filter(has_batch).collect();
    for &&argument in &batched {
        let (ty, users) = (argument.ty(), argument.users());
        let cast = Before(first).op("tensor.cast", &[argument], ty);
        users.into_iter().for_each(|user| user.replace_operand(argument, cast));
        argument.set_type(
            ty.element().tensor_with([Some(batch)].into_iter().chain(ty.dimensions().split_off(1))),
        );
    }
    function.set_signature(&function.returned_types());
    Some(batched.len())
}
