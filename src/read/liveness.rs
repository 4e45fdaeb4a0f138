//! Finds the most memory that a program's tensors take at one time, constants left out.

use std::collections::HashMap;

use coralnpu_mlir::{Module, Operation, Value};
use coralnpu_placement::record::PeakBuffers;

use super::byte_size;
use super::launches::tied_inputs;
use super::site::tied_arguments;
use crate::dialect::{BIND, LAUNCH, VIEW};

/// The positions of the first and last operations that need the memory.
struct Buffer {
    bytes: u64,
    live: Option<(usize, usize)>,
}

/// The largest peak of any function. `scratch` gives the memory that an operation needs while it runs.
pub fn peak<'m>(module: &'m Module<'_>, scratch: &dyn Fn(Operation<'m>) -> u64) -> PeakBuffers {
    let mut peak = PeakBuffers::default();
    for function in module.operation().children().into_iter().filter(|op| op.name().ends_with(".func")) {
        let bytes = peak_inside(function, scratch, &mut peak.is_lower_bound);
        peak.bytes = peak.bytes.max(bytes);
    }
    peak
}

fn peak_inside<'m>(parent: Operation<'m>, scratch: &dyn Fn(Operation<'m>) -> u64, unsure: &mut bool) -> u64 {
    let ops = parent.children();
    let mut buffers = Vec::new();
    let mut buffer_of: HashMap<Value<'m>, usize> = HashMap::new();
    let mut held = vec![0u64; ops.len()];
    for (position, &op) in ops.iter().enumerate() {
        held[position] = scratch(op) + peak_inside(op, scratch, unsure);
        for operand in op.walk().into_iter().flat_map(Operation::operands) {
            if let Some(Buffer { live, .. }) = buffer_of.get(&operand).map(|&index| &mut buffers[index]) {
                *live = Some((live.map_or(position, |(first, _)| first), position));
            }
        }
        for (index, result) in op.results().into_iter().enumerate().filter(|_| !is_constant(op)) {
            if let Some(source) = shared_operand(op, index) {
                if let Some(&buffer) = buffer_of.get(&source) {
                    buffer_of.insert(result, buffer);
                }
            } else if let Some(tensor) = tensor_of(result) {
                let bytes = byte_size(tensor.ty());
                *unsure |= bytes.is_none();
                // IREE makes a filled or empty tensor only when something needs it.
                let waits = matches!(op.name(), "flow.tensor.splat" | "flow.tensor.empty");
                buffer_of.insert(result, buffers.len());
                let live = (!waits).then_some((position, position));
                buffers.push(Buffer { bytes: bytes.unwrap_or(0).into(), live });
            }
        }
    }
    for Buffer { bytes, live } in buffers {
        let Some((first, last)) = live else { continue };
        held[first..=last].iter_mut().for_each(|total| *total += bytes);
    }
    held.into_iter().max().unwrap_or(0)
}

fn is_constant(op: Operation<'_>) -> bool {
    op.name().ends_with(".constant")
        || op.name() == "util.global.load" && op.attribute("is_immutable").is_some()
}

/// The operand whose memory the result takes over.
fn shared_operand(op: Operation<'_>, result: usize) -> Option<Value<'_>> {
    match op.name() {
        BIND | VIEW | "flow.tensor.reshape" | "flow.tensor.bitcast" | "flow.tensor.update" => {
            op.operands().first().copied()
        }
        "util.optimization_barrier" => op.operands().get(result).copied(),
        LAUNCH => op.operands().get((*tied_inputs(op).get(result)?)?).copied(),
        "flow.dispatch" => op.operand_group(1).get(tied_arguments(op)[result]?).copied(),
        _ => None,
    }
}

/// The value itself if it is a tensor, or the view of a launch's output.
fn tensor_of(value: Value<'_>) -> Option<Value<'_>> {
    let view = || value.users().into_iter().find(|user| user.name() == VIEW).map(Operation::result);
    value.ty().is_tensor().then_some(value).or_else(view)
}
