//! The operators that cannot be imported, as the user is told of them.

use std::fmt;
use std::num::NonZeroU16;

use coralnpu_layers::Fault;

use crate::{Model, Subgraph};

/// How many kinds of refusal are spelled out.
const MAX_TOLD: usize = 12;

#[derive(Clone, Debug)]
pub struct Refusal {
    /// As in `CONV_2D`.
    pub operator: String,
    /// Its position in its subgraph.
    pub index: usize,
    place: String,
    fault: Fault,
}

/// Operators that are refused alike are told once, with their number.
#[derive(Debug, thiserror::Error)]
pub struct Refusals {
    kinds: Vec<(Refusal, usize)>,
    untold: usize,
    /// What the first one takes from the operators before it.
    before: Vec<String>,
    batch: Option<NonZeroU16>,
}

impl Refusal {
    pub(super) fn new(model: &Model, subgraph: usize, index: usize, fault: Fault) -> Self {
        let (graph, mut place) = (&model.subgraphs[subgraph], format!("operator {index}"));
        let operator = &graph.operators[index];
        if subgraph > 0 {
            place += &format!(" of subgraph {subgraph}");
        }
        if let Some(result) = graph.output(operator, 0) {
            if !result.short_name().is_empty() {
                place += &format!(", layer {:?}", result.short_name());
            }
            place += &format!(", {}", result.element);
        }
        Self { operator: operator.name().escape_debug().to_string(), index, place, fault }
    }

    /// As the fault of the operator that calls its subgraph.
    pub(super) fn into_fault(self) -> Fault {
        let cause = format!("it calls {} ({}): {}", self.operator, self.place, self.fault);
        if self.is_damage() { Fault::Invalid(cause) } else { Fault::Unsupported(cause) }
    }

    fn is_damage(&self) -> bool {
        matches!(self.fault, Fault::Shapes | Fault::Invalid(_))
    }
}

impl Refusals {
    pub(super) fn new(batch: Option<NonZeroU16>) -> Self {
        Self { kinds: Vec::new(), untold: 0, before: Vec::new(), batch }
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// One of each kind.
    pub fn iter(&self) -> impl Iterator<Item = &Refusal> {
        self.kinds.iter().map(|(refusal, _)| refusal)
    }

    /// `main` is the operator's subgraph, if that is the one whose tensors can be named.
    pub(super) fn add(&mut self, refusal: Refusal, main: Option<&Subgraph>) {
        if let Some(graph) = main.filter(|_| self.is_empty()) {
            let is_computed = |tensor: &usize| {
                graph.operators[..refusal.index].iter().any(|it| it.outputs.contains(tensor))
            };
            let inputs = graph.operators[refusal.index].inputs.iter().flatten().copied().take(MAX_TOLD);
            self.before = inputs.filter(is_computed).map(|it| graph.word_for(it)).collect();
        }
        let alike = self
            .kinds
            .iter()
            .position(|(it, _)| it.operator == refusal.operator && it.fault == refusal.fault);
        match alike {
            Some(kind) => self.kinds[kind].1 += 1,
            None if self.kinds.len() < MAX_TOLD => self.kinds.push((refusal, 0)),
            None => self.untold += 1,
        }
    }
}

impl fmt::Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let told = self.kinds.iter().map(|(Refusal { operator, place, fault, .. }, others)| match others {
            0 => format!("{operator} ({place}): {fault}"),
            _ => format!("{operator} ({place}; and {others} more): {fault}"),
        });
        write!(f, "has operators that cannot be imported: {}", told.collect::<Vec<_>>().join("; "))?;
        if self.untold > 0 {
            write!(f, "; and {} others", self.untold)?;
        }
        match self.iter().next() {
            Some(first) if first.fault == Fault::Shapes && self.batch.is_some() => {
                f.write_str(". Leave out --batch, or convert the model with that batch")
            }
            Some(first) if first.is_damage() => f.write_str(". Convert the model again"),
            Some(first) if !self.before.is_empty() => write!(
                f,
                ". Change the model there, or end it before {} with --output-tensors={}",
                first.operator,
                self.before.join(",")
            ),
            Some(first) if first.fault.to_string().contains(crate::operators::FOREIGN) => Ok(()),
            _ => f.write_str(". Change the model there"),
        }
    }
}
