//! The operators that cannot be imported, as the user is told of them.

use std::collections::HashMap;
use std::fmt;

use coralnpu_tflite::{Operator, Subgraph};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    name: String,
    place: String,
    cause: String,
}

#[derive(Debug, thiserror::Error)]
pub struct Refusals(pub Vec<Refusal>);

impl Refusal {
    /// `operator` is number `index` of `graph`, which is subgraph `number`.
    pub fn new(graph: &Subgraph, number: usize, index: usize, operator: &Operator, cause: String) -> Self {
        let mut place = format!("operator {index}");
        if number > 0 {
            place += &format!(" of subgraph {number}");
        }
        if let Some(result) = graph.output(operator, 0) {
            // TensorFlow joins the names of fused operations with semicolons.
            let layer = result.name.split(';').find(|name| !name.is_empty());
            place += &layer.map_or(String::new(), |layer| format!(", layer {layer:?}"));
            place += &format!(", {}", result.element);
        }
        Self { name: operator.name().escape_debug().to_string(), place, cause }
    }
}

impl fmt::Display for Refusals {
    /// Operators that are refused alike are told once, with their number.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kinds: Vec<(&Refusal, usize)> = Vec::new();
        let mut places = HashMap::new();
        for refusal in &self.0 {
            let place = *places.entry((&refusal.name, &refusal.cause)).or_insert(kinds.len());
            match kinds.get_mut(place) {
                Some((_, others)) => *others += 1,
                None => kinds.push((refusal, 0)),
            }
        }
        let told = kinds.iter().map(|(Refusal { name, place, cause }, others)| match others {
            0 => format!("{name} ({place}): {cause}"),
            _ => format!("{name} ({place}; and {others} more): {cause}"),
        });
        write!(formatter, "has operators that cannot be imported: {}", told.collect::<Vec<_>>().join("; "))
    }
}
