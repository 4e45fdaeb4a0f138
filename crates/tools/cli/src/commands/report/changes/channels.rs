//! Finds the tensors of a model that must keep one number of channels, so that it can be changed for all of them.
//!
//! Only the time of the changed model is of use. Its new channels repeat the weights of old ones.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use coralnpu_target::rates::TILE_EDGE;

/// An operator, or one end of the model.
pub struct Node {
    pub name: String,
    pub role: Role,
    /// The tensors that are not constant.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its weights make so many channels of any number.
    Mixes(usize),
    /// Its results have the channels of its inputs.
    Keeps,
    /// Its channels cannot change.
    Fixed,
}

pub struct Group {
    pub channels: usize,
    pub tensors: BTreeSet<usize>,
    /// For each node that has one of them, whether it reads one and whether it writes one.
    pub nodes: BTreeMap<usize, [bool; 2]>,
    /// Of those nodes, in order.
    pub names: Vec<String>,
}

impl Node {
    /// The inputs and the results of a model keep their shapes.
    pub fn ends(inputs: Vec<usize>, outputs: Vec<usize>) -> Self {
        Self { name: String::new(), role: Role::Fixed, inputs: outputs, outputs: inputs }
    }
}

/// The nearest multiple of the tile, or the lower of two, unless that is no change or one of more than a third.
pub fn rounded(channels: usize) -> Option<usize> {
    let edge = TILE_EDGE as usize;
    let nearest = (channels + edge / 2 - 1) / edge * edge;
    (1..=channels / 3).contains(&nearest.abs_diff(channels)).then_some(nearest)
}

pub fn groups(nodes: &[Node]) -> Vec<Group> {
    let mut users: HashMap<usize, Vec<usize>> = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        node.inputs
            .iter()
            .chain(&node.outputs)
            .for_each(|&tensor| users.entry(tensor).or_default().push(index));
    }
    let mut seen = BTreeSet::new();
    let mut group = |start: &Node| {
        let (Role::Mixes(channels), &[first]) = (start.role, &start.outputs[..]) else { return None };
        let mut group =
            Group { channels, tensors: BTreeSet::new(), nodes: BTreeMap::new(), names: Vec::new() };
        let (mut pending, mut is_free) = (vec![first], true);
        while let Some(tensor) = pending.pop() {
            if !seen.insert(tensor) {
                continue;
            }
            group.tensors.insert(tensor);
            for &index in &users[&tensor] {
                let (node, [reads, writes]) = (&nodes[index], group.nodes.entry(index).or_default());
                *reads |= node.inputs.contains(&tensor);
                *writes |= node.outputs.contains(&tensor);
                match node.role {
                    Role::Keeps => pending.extend(node.inputs.iter().chain(&node.outputs)),
                    Role::Mixes(own) => is_free &= !*writes || own == channels,
                    Role::Fixed => is_free = false,
                }
            }
        }
        group.names = group.nodes.keys().map(|&index| nodes[index].name.clone()).collect();
        (is_free && !group.nodes.is_empty()).then_some(group)
    };
    nodes.iter().filter_map(&mut group).collect()
}

/// Row-major `values` of `shape`, with `new` in the place of each `old` along `axis`. The shape changes too.
pub fn resize<T: Clone>(
    values: &[T],
    shape: &mut [usize],
    axis: usize,
    [old, new]: [usize; 2],
) -> Option<Vec<T>> {
    let size = shape.get(axis).copied().filter(|size| size.is_multiple_of(old))?;
    let runs = shape[..axis].iter().product::<usize>() * size / old;
    let run =
        values.len().checked_div(runs).filter(|run| run.is_multiple_of(old) && run * runs == values.len())?;
    shape[axis] = size / old * new;
    Some(
        values.chunks(run.max(1)).flat_map(|own| own.iter().cycle().take(run / old * new)).cloned().collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_go_to_a_near_multiple_of_the_tile() {
        let found = [3, 8, 12, 16, 18, 24, 30, 40, 100].map(rounded);
        assert_eq!(found, [None, None, Some(16), None, Some(16), Some(16), Some(32), Some(32), Some(96)]);
    }

    #[test]
    fn an_axis_is_cut_or_repeated_in_each_of_its_runs() {
        let (values, mut shape) = ([1, 2, 3, 4, 5, 6, 7, 8], [2, 4]);
        assert_eq!(resize(&values, &mut shape, 1, [2, 3]).unwrap(), [1, 2, 1, 3, 4, 3, 5, 6, 5, 7, 8, 7]);
        assert_eq!(shape, [2, 6]);
        assert_eq!(resize(&values, &mut [2, 4], 0, [2, 1]).unwrap(), [1, 2, 3, 4]);
        assert_eq!(resize(&values, &mut [2, 4], 1, [3, 4]), None);
    }
}
