//! Natural loops: the cycles that can be entered only through their header.

use std::collections::BTreeSet;

use super::graph::Graph;

pub struct NaturalLoop {
    pub header: usize,
    /// With the header, and the blocks of inner loops.
    pub blocks: BTreeSet<usize>,
}

/// In the order of their headers. Edges back to one header make one loop.
pub fn find(graph: &Graph) -> Vec<NaturalLoop> {
    let predecessors = graph.predecessors();
    let dominators = Dominators::new(graph, &predecessors);
    let closed_at = |header: usize| {
        let mut pending = predecessors[header].clone();
        pending.retain(|&latch| dominators.common(latch, header) == header);
        if pending.is_empty() {
            return None;
        }
        let mut blocks = BTreeSet::from([header]);
        while let Some(block) = pending.pop() {
            if blocks.insert(block) {
                pending.extend(&predecessors[block]);
            }
        }
        Some(NaturalLoop { header, blocks })
    };
    (0..graph.blocks.len()).filter_map(closed_at).collect()
}

/// The dominator tree, by the iterative method of Cooper, Harvey and Kennedy.
struct Dominators {
    /// Each block's position in reverse postorder.
    ranks: Vec<usize>,
    parents: Vec<Option<usize>>,
}

impl Dominators {
    fn new(graph: &Graph, predecessors: &[Vec<usize>]) -> Self {
        let order = graph.reverse_postorder();
        let mut tree = Self { ranks: vec![0; order.len()], parents: vec![None; order.len()] };
        order.iter().enumerate().for_each(|(rank, &block)| tree.ranks[block] = rank);
        tree.parents[graph.entry] = Some(graph.entry);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &order[1..] {
                let placed = predecessors[block].iter().copied().filter(|&it| tree.parents[it].is_some());
                let parent = placed.reduce(|a, b| tree.common(a, b));
                changed |= std::mem::replace(&mut tree.parents[block], parent) != parent;
            }
        }
        tree
    }

    /// The nearest block that dominates both.
    fn common(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            let later = if self.ranks[a] > self.ranks[b] { &mut a } else { &mut b };
            *later = self.parents[*later].expect("a block's dominators are placed before it");
        }
        a
    }
}
