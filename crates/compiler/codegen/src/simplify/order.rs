//! Moves a nest out from between two others that could then be one cascade, as the values of attention lie between its
//! scores and their use.

use crate::flow::{Does, Flow, Touch};

/// About as many nests as a cascade has.
const MAX_PASSED: usize = 8;

pub fn close_gaps(flow: &mut Flow) {
    let mut touches: Vec<Vec<Touch>> = flow.items.iter().map(|item| flow.touches(item)).collect();
    for position in 1..flow.items.len().saturating_sub(1) {
        let written = |at: usize| {
            flow.items[at].nest().filter(|it| !it.loads().is_empty()).map(|it| flow.written_by(it).root)
        };
        let (Some(before), Some(own)) = (written(position - 1), written(position)) else { continue };
        let reads = |at: usize, root| touches[at].iter().any(|it| it.root == root && it.does == Does::Read);
        if !(reads(position + 1, before) && reads(position + 1, own))
            || flow.buffers[before].bytes <= flow.buffers[own].bytes
        {
            continue;
        }
        // It goes to before the chain of nests that hand on something larger than its own result.
        let may_pass = |at: usize| {
            let clashes = |a: &Touch| {
                touches[position].iter().any(|b| a.root == b.root && [a.does, b.does].contains(&Does::Write))
            };
            flow.items[at].nest().is_some() && !touches[at].iter().any(clashes)
        };
        let is_large =
            |at: &usize| written(*at).is_some_and(|it| flow.buffers[it].bytes > flow.buffers[own].bytes);
        let chain = (position.saturating_sub(MAX_PASSED)..position).rev().take_while(|&at| may_pass(at));
        if let Some(first) = chain.filter(is_large).last() {
            flow.items[first..=position].rotate_right(1);
            touches[first..=position].rotate_right(1);
        }
    }
}
