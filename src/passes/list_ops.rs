//! Prints the name of every operation that IREE and the plugin register, for `coralnpu list-ops`.

use std::io::{self, Write};

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;

pub static PASS: Pass = Pass {
    name: PassName { argument: "coralnpu-list-ops", description: "Prints every registered operation" },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let mut names = module.context().all_operation_names();
    names.sort_unstable();
    let written = io::stdout().write_all((names.join("\n") + "\n").as_bytes());
    written.map_err(|cause| module.operation().location().error(format!("cannot print the list: {cause}")))
}
