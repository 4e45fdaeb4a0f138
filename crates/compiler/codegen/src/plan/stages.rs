//! Joins the planned nests into kernels: one for each layer, which takes in the copies beside it.

use coralnpu_graph::Layer;

use super::value::{Part, Stage, Tuned};

/// `parts` are consecutive nests, each with its layer unless it is a copy. A kernel holds so many `instructions`.
///
/// A copy joins the layer after it, or the last layer if none follows. Nests that do not fit together are split.
pub fn kernels(parts: Vec<(Option<&Layer>, Part)>, instructions: usize) -> impl Iterator<Item = Stage> {
    let mut owner = parts.iter().rev().find_map(|(layer, _)| *layer);
    let mut owners: Vec<_> = parts
        .iter()
        .rev()
        .map(|(layer, _)| {
            owner = layer.or(owner);
            owner
        })
        .collect();
    let mut kernels: Vec<Tuned> = Vec::new();
    for (_, part) in parts {
        let layer = owners.pop().flatten();
        let has_room = |kernel: &&mut Tuned| {
            kernel.layer.as_ref().map(|it| it.id) == layer.map(|it| it.id)
                && kernel.instructions() + part.instructions.len() <= instructions
        };
        match kernels.last_mut().filter(has_room) {
            Some(kernel) => kernel.parts.push(part),
            None => kernels.push(Tuned { layer: layer.cloned(), parts: vec![part] }),
        }
    }
    kernels.into_iter().map(Stage::Tuned)
}
