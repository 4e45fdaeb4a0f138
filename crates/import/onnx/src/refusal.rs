//! A node that cannot be imported, as the user is told of it.

use std::fmt;

use coralnpu_layers::Fault;

use crate::{Graph, Node};

#[derive(Clone, Debug)]
pub struct Refusal {
    /// As in `Conv (node 3, layer "stem")`.
    pub node: String,
    pub(crate) fault: Fault,
    /// Whether IREE's importer should not have the node either.
    pub(crate) is_final: bool,
    /// What it takes from the nodes before it.
    before: Vec<String>,
}

/// Whether the model breaks a rule of ONNX.
fn is_damage(fault: &Fault) -> bool {
    matches!(fault, Fault::Shapes | Fault::Types | Fault::Invalid(_))
}

impl Refusal {
    /// Nodes are counted in the order of [`Graph::all_nodes`].
    pub fn new(graph: &Graph, node: &Node, cause: impl Into<String>) -> Self {
        Self::of(graph, node, Fault::unsupported(cause))
    }

    pub(crate) fn of(graph: &Graph, node: &Node, fault: Fault) -> Self {
        let index = graph.all_nodes().iter().position(|&it| std::ptr::eq(it, node));
        let place = index.map_or("in a function".into(), |it| format!("node {it}"));
        let is_computed = |name: &&String| {
            let computes = |it: &Node| it.op_type != "Constant" && it.output.contains(name);
            !name.is_empty() && graph.node.iter().any(computes)
        };
        Self {
            node: format!("{} ({place}, layer {:?})", node.operator().escape_debug(), node.layer_name()),
            is_final: is_damage(&fault) || crate::guard::is_past_limits(node),
            fault,
            before: node
                .input
                .iter()
                .take(8)
                .filter(is_computed)
                .map(|it| it.escape_debug().to_string())
                .collect(),
        }
    }

    pub fn cause(&self) -> String {
        format!("{}: {}", self.node, self.fault)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "has operators that cannot be imported: {}. ", self.cause())?;
        match &self.before[..] {
            _ if self.fault == Fault::Shapes => {
                f.write_str("Check --batch and --dim, or export the model again")
            }
            _ if is_damage(&self.fault) => f.write_str("Export the model again"),
            [] => f.write_str("Change the model there"),
            before => write!(
                f,
                "Change the model there, or end it before with --output-tensors={}",
                before.join(",")
            ),
        }
    }
}

impl std::error::Error for Refusal {}
