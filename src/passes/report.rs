//! Writes the placement report, the kernels' files and Google's reports, where the flags ask for them.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::reports::{affinity, artifacts, executables, kernels, placement};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-report",
        description: "Writes the reports on placement and kernels, and the kernels' ELF files and disassembly",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    if let Some(destination) = &options.placement {
        placement::write(module, destination, options)?;
    }
    let kept = options.linking.keep_artifacts.then(|| artifacts::take_directory(module)).transpose()?;
    for path in options.kernels_directory.iter().chain(&kept) {
        kernels::write(module, path, &options.linking)?;
    }
    if options.reports.affinity.is_some() {
        affinity::begin(module);
    }
    executables::write(module, options)
}
