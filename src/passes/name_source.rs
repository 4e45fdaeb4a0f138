//! Gives operations the name of the user's file, where the command had IREE read an edited copy of it.

use coralnpu_flags::private;
use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-name-source",
        description: "Moves locations from the command's copy of a file to the original",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    if let Some((copy, original)) = private::read(private::COPY).zip(private::read(private::ORIGINAL)) {
        module.operation().rename_file(&copy, &original);
    }
    Ok(())
}
