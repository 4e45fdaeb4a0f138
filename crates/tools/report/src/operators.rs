//! The model's own operators, and which of them a dispatch holds.

use std::collections::HashMap;

use coralnpu_graph::facts::Contents;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Operator {
    /// As in `CONV_2D`.
    pub kind: String,
    /// The name under which it shows as a layer.
    pub name: String,
    /// The types of its tensors, as in `1x8x8x16xi8`, where the file has them. Constants are left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

/// A model's operators in order.
pub struct Operators<'a> {
    all: &'a [Operator],
    positions: HashMap<&'a str, usize>,
}

impl<'a> Operators<'a> {
    pub fn new(all: &'a [Operator]) -> Self {
        Self { all, positions: all.iter().enumerate().rev().map(|(at, it)| (&*it.name, at)).collect() }
    }

    /// Those of the dispatch that is named after `layer`.
    pub fn fused(&self, layer: &str, contents: Option<&Contents>) -> Vec<Operator> {
        let Some(&own) = self.positions.get(layer) else { return Vec::new() };
        let mut found = vec![own];
        if let Some((contents, &first)) = contents.and_then(|it| Some((it, self.positions.get(&*it.first)?)))
        {
            // A dispatch that shares the code of an earlier one has the same operators, as far from its own.
            let moved = |&at: &usize| {
                let moved = (at + own).checked_sub(first)?;
                (self.all.get(moved)?.kind == self.all[at].kind).then_some(moved)
            };
            found.extend(
                contents.names.iter().filter_map(|name| self.positions.get(&**name)).filter_map(moved),
            );
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|at| self.all[at].clone()).collect()
    }
}
