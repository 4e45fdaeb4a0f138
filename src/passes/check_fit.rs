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
    let mut users = Vec::new();
    for launched in launches::all(module)? {
        let footprint = launched.image.footprint();
        if !stored.contains(&launched.holder) {
            stored.push(launched.holder);
            total.weights += footprint.weights;
        }
        users.push((footprint.ram(), launched.launch));
    }
    let on_host = program(module).into_iter().filter(|op| op.name() == "flow.dispatch");
    let too_large = on_host.map(|op| (tensor_bytes(op), op)).filter(|(bytes, _)| *bytes >= DDR.size.into());
    let Some((ram, largest)) = users.into_iter().chain(too_large).max_by_key(|(ram, _)| *ram) else {
        return Ok(());
    };
    match board.lay_out(Footprint { arena: ram, ..total }) {
        Ok(_) => Ok(()),
        Err(error) => Err(largest.location().error(error.to_string())),
    }
}

fn tensor_bytes(dispatch: Operation<'_>) -> u64 {
    let tensors = dispatch.operands().into_iter().chain(dispatch.results());
    tensors.filter_map(|tensor| static_bytes(tensor.ty())).map(u64::from).sum()
}
