//! Refuses a model that the memories of its system cannot hold.

use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation};
use coralnpu_target::{DDR, Footprint};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::site::program;
use crate::read::{launches, static_bytes};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-check-fit",
        description: "Fails if the launches' weights or arena exceed the memories of the system",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let board = options.target.board;
    // Each launch fits DDR, or its layers were left on the host.
    if board.overflow == Some(DDR) {
        return Ok(());
    }
    // The weights of all launches are stored together. Launches take turns in the arena's memory.
    let (mut stored, mut total) = (Vec::new(), Footprint::default());
    for launched in launches::all(module)? {
        let footprint = launched.image.footprint();
        if !stored.contains(&launched.holder) {
            stored.push(launched.holder);
            total.weights += footprint.weights;
        }
        total.arena = total.arena.max(footprint.ram());
    }
    // A layer that is too large for any launch was left on the host for that alone.
    let on_host = program(module).into_iter().filter(|op| op.name() == "flow.dispatch").map(tensor_bytes);
    total.arena = on_host.filter(|&bytes| bytes >= DDR.size.into()).fold(total.arena, u64::max);
    board.lay_out(total).map(drop).map_err(|error| module.operation().location().error(error.to_string()))
}

fn tensor_bytes(dispatch: Operation<'_>) -> u64 {
    let tensors = dispatch.operands().into_iter().chain(dispatch.results());
    tensors.filter_map(|tensor| static_bytes(tensor.ty())).map(u64::from).sum()
}
