//! Writes the affinity profile, once IREE has decided which fills and copies become commands.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::reports::affinity;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-profile-affinity",
        description: "Adds fills and copies to the affinity profile that --coralnpu-report began, and writes it",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    options.reports.affinity.iter().for_each(|request| affinity::finish(module, request));
    Ok(())
}
