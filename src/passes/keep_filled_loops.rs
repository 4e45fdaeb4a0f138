//! Hides from the host a fill that alone gives a reduction loop its extent.
//!
//! The host would fold the fill into the body and then drop the loop, so that a sum of two ones is one.

use coralnpu_mlir::Module;
use coralnpu_mlir::pass::PassName;

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::linalg::Linalg;
use crate::read::site::program;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-keep-filled-loops",
        description: "Stops the host from dropping a reduction loop that reads only a fill",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    for linalg in program(module).into_iter().filter_map(Linalg::new) {
        let is_fill = |position: usize| linalg.op.operands()[position].produced_by("linalg.fill").is_some();
        for index in linalg.loops().filter(|&index| linalg.reduces(index)) {
            let readers: Vec<_> =
                (0..linalg.inputs.len()).filter(|&it| linalg.maps[it].uses(index)).collect();
            if let Some(&first) = readers.first().filter(|_| readers.iter().copied().all(is_fill)) {
                linalg.op.set_operand(first, Before(linalg.op).barrier(linalg.inputs[first]));
            }
        }
    }
    Ok(())
}
