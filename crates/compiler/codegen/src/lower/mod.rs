//! Turns a model into loop nests over buffers.

mod dispatch;
mod forward;
mod layer;
mod padding;
mod planar;
mod reshape;
mod softmax;
mod storage;
mod structured;
mod sums;
mod view;

use std::collections::BTreeMap;

use coralnpu_graph::{Model, Step};
use coralnpu_target::{Target, VLEN_BYTES};

use crate::error::{Cause, Unsupported};
use crate::flow::{BufferId, Flow, Item};
use crate::legalize::legalize;
use crate::nest::Nest;

pub use reshape::collapsed;
use storage::{Contents, Storage};

const TOO_MANY_LOOPS: Unsupported = Unsupported("more than ten loops");

/// The steps that are left to general kernels, and why.
pub type Refusals = BTreeMap<usize, Cause>;

/// Adds to `refusals` the layers that tuned code cannot express.
pub fn lower(model: &Model, target: &Target, refusals: &mut Refusals) -> Flow {
    loop {
        let (mut flow, written_once) = lower_steps(model, target, refusals);
        forward::forward_copies(&mut flow, written_once, target);
        sums::fold(&mut flow, target.features);
        let known = refusals.len();
        for item in &mut flow.items {
            let Item::Nest(nest) = item else { continue };
            match legalized(nest, model.fast_math, target) {
                Ok(legal) => **nest = legal,
                Err(what) => {
                    assert!(model.steps[nest.step].layer().is_some(), "a copy is always legal");
                    refusals.entry(nest.step).or_insert(Cause::Unsupported(what));
                }
            }
        }
        if refusals.len() == known {
            return flow;
        }
    }
}

/// Also gives the buffers in which no byte is written twice.
fn lower_steps(model: &Model, target: &Target, refusals: &mut Refusals) -> (Flow, Vec<BufferId>) {
    let mut storage = Storage::new(model);
    for (index, step) in model.steps.iter().enumerate() {
        storage.step = index;
        match step {
            Step::Layer { dispatch, operands, .. } => {
                if !refusals.contains_key(&index) {
                    let outcome = match dispatch {
                        None => Err(Cause::NotRead),
                        Some(_) if !has_vectors(target) => {
                            Err(Cause::Unsupported(Unsupported("cores without 128-bit vectors")))
                        }
                        Some(dispatch) => {
                            layer::tuned(&mut storage, dispatch, operands).map_err(Cause::Unsupported)
                        }
                    };
                    refusals.extend(outcome.err().map(|cause| (index, cause)));
                }
                if refusals.contains_key(&index) {
                    layer::general(&mut storage, operands);
                }
            }
            Step::Slice { source, offset, result } => storage.slice(*source, offset, *result),
            Step::Update { target, part, offset, result } => storage.update(*target, *part, offset, *result),
            Step::Repeat { count, first, current } => storage.begin_repeat(*count, first, current),
            Step::End { next, results } => storage.end_repeat(next, results),
        }
        storage.store_ready_states();
    }
    storage.finish()
}

pub fn lengthen_vectors(flow: &mut Flow, target: &Target) {
    for (position, nesting) in flow.nestings().into_iter().enumerate() {
        if let Some(nest) = flow.items[position].nest() {
            let mut nest = reshape::collapsed(nest.clone());
            // A vector of several pixels would hide where a length ends.
            if flow.lengths.is_empty() {
                nest = reshape::widened(reshape::banded(nest, target.features), nesting.runs);
            }
            let nest = planar::with_weights_along_rows(flow, &nest, target.features).unwrap_or(nest);
            flow.items[position] = Item::Nest(nest.into());
        }
    }
}

pub fn has_vectors(target: &Target) -> bool {
    target.features.zve32x && target.features.vlen == 8 * VLEN_BYTES
}

fn legalized(nest: &Nest, fast_math: bool, target: &Target) -> Result<Nest, Unsupported> {
    let nest = legalize(nest, fast_math, target.features)?;
    if !target.features.zve32f && nest.uses_floats() {
        return Err(Unsupported("floats on a core without zve32f"));
    }
    Ok(nest)
}
