//! The values of one run of a graph, which also sees those of the graphs around it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use coralnpu_layers::{Builder, Fault, Result};

use super::{Call, NodeValue, constant};
use crate::operators::bounded::{self, Bounded};
use crate::{Graph, Model, Node, operators};

/// Of the nodes that bodies run. Loops in loops multiply them.
const MAX_UNROLLED: usize = 1 << 18;

#[derive(Clone)]
pub enum Slot<'b> {
    Tensor(NodeValue<'b>),
    Sequence(Rc<[NodeValue<'b>]>),
}

impl<'b> From<NodeValue<'b>> for Slot<'b> {
    fn from(operand: NodeValue<'b>) -> Self {
        Self::Tensor(operand)
    }
}

impl<'b> Slot<'b> {
    pub fn operand(self) -> Result<NodeValue<'b>> {
        match self {
            Self::Tensor(operand) => Ok(operand),
            Self::Sequence(_) => Err(Fault::unsupported("it has a sequence in the place of a tensor")),
        }
    }
}

pub struct Scope<'b> {
    pub builder: &'b Builder,
    pub opset: i64,
    folder: &'b Path,
    graph: &'b Graph,
    names: Names<'b>,
    values: RefCell<HashMap<&'b str, Slot<'b>>>,
    outer: Option<Rc<Self>>,
    /// Only the main graph has it.
    bounded: Option<Rc<Bounded<'b>>>,
    unrolled: Rc<Cell<usize>>,
}

impl<'b> Scope<'b> {
    pub fn main(
        builder: &'b Builder,
        model: &'b Model,
        folder: &'b Path,
        bounded: Rc<Bounded<'b>>,
    ) -> Rc<Self> {
        let (graph, opset) = (model.main_graph(), model.opset().unwrap_or(1));
        let (names, values) = (Names::of(graph), RefCell::default());
        Rc::new(Self {
            builder,
            opset,
            folder,
            graph,
            names,
            values,
            outer: None,
            bounded: Some(bounded),
            unrolled: Rc::default(),
        })
    }

    /// The results of a body.
    pub fn call(self: &Rc<Self>, graph: &'b Graph, arguments: Vec<Slot<'b>>) -> Result<Vec<Slot<'b>>> {
        self.unrolled
            .set(self.unrolled.get() + graph.node.len() + graph.initializer.len() + graph.output.len() + 1);
        if self.unrolled.get() > MAX_UNROLLED {
            return Err(Fault::unsupported(format!("its loops unroll to more than {MAX_UNROLLED} nodes")));
        } else if arguments.len() != graph.input.len() {
            return Err(Fault::invalid("its body takes another number of inputs"));
        }
        let values = RefCell::new(graph.input.iter().map(|it| &*it.name).zip(arguments).collect());
        let (outer, unrolled) = (Some(self.clone()), self.unrolled.clone());
        let inner = Rc::new(Self {
            graph,
            names: Names::of(graph),
            values,
            outer,
            bounded: None,
            unrolled,
            ..**self
        });
        inner.run().map_err(|(node, fault)| {
            let (operator, name) = (node.operator(), node.layer_name());
            let cause = format!("it runs {} (layer {name:?}): {fault}", operator.escape_debug());
            // A body may be wrong only for shapes with which it never runs.
            Fault::Unsupported(cause)
        })?;
        graph.output.iter().map(|it| inner.get(&it.name)).collect()
    }

    pub fn define(&self, name: &'b str, value: Slot<'b>) {
        self.values.borrow_mut().insert(name, value);
    }

    pub fn constant(&self, tensor: &crate::Tensor) -> Result<NodeValue<'b>> {
        constant::read(self.builder, tensor, self.folder)
    }

    pub fn get(&self, name: &'b str) -> Result<Slot<'b>> {
        if let Some(value) = self.values.borrow().get(name) {
            return Ok(value.clone());
        }
        match (self.names.constants.get(name), &self.outer) {
            (Some(tensor), _) => {
                self.constant(tensor).map(Slot::from).inspect(|it| self.define(name, it.clone()))
            }
            (None, Some(outer)) if outer.bounded.as_ref().is_some_and(|it| it.has_facts(name)) => {
                Err(bounded::refusal())
            }
            (None, Some(outer)) => outer.get(name),
            (None, None) => Err(Fault::invalid(format!("nothing computes {name:?} before it is needed"))),
        }
    }

    /// The node of this graph that computes a tensor.
    pub fn producer(&self, name: &str) -> Option<&'b Node> {
        self.names.producers.get(name).copied()
    }

    pub fn only_user(&self, name: &str) -> Option<&'b Node> {
        *self.names.only_users.get(name)?
    }

    /// Lowers the nodes that the graph's results need.
    pub fn run(self: &Rc<Self>) -> std::result::Result<(), (&'b Node, Fault)> {
        needed(self.graph).into_iter().try_for_each(|node| self.lower(node).map_err(|fault| (node, fault)))
    }

    fn lower(self: &Rc<Self>, node: &'b Node) -> Result<()> {
        self.builder.start_layer(node.layer_name());
        let input = |name: &'b String| (!name.is_empty()).then(|| self.get(name)).transpose();
        let inputs = node.input.iter().map(input).collect::<Result<_>>()?;
        let call = Call::new(self.clone(), node, inputs);
        let results = self.bounded.as_ref().map_or_else(|| operators::lower(&call), |it| it.lower(&call));
        let results = self.builder.check().and(results)?;
        if let Some(name) = node.output.iter().skip(results.len()).find(|it| !it.is_empty()) {
            return Err(Fault::unsupported(format!("its result {name:?} has no lowering")));
        }
        node.output.iter().zip(results).for_each(|(name, result)| self.define(name, result));
        Ok(())
    }
}

/// What a graph has under the names of its tensors.
struct Names<'b> {
    constants: HashMap<&'b str, &'b crate::Tensor>,
    producers: HashMap<&'b str, &'b Node>,
    /// `None` for a tensor with several uses, and for a result of the graph.
    only_users: HashMap<&'b str, Option<&'b Node>>,
}

impl<'b> Names<'b> {
    fn of(graph: &'b Graph) -> Self {
        let mut only_users: HashMap<_, _> = graph.output.iter().map(|it| (&*it.name, None)).collect();
        let mut producers = HashMap::new();
        for node in &graph.node {
            producers.extend(node.output.iter().map(|name| (&**name, node)));
            for name in &node.input {
                only_users.entry(name).and_modify(|it| *it = None).or_insert(Some(node));
            }
        }
        Self {
            constants: graph.initializer.iter().map(|it| (&*it.name, it)).collect(),
            producers,
            only_users,
        }
    }
}

/// In their order.
fn needed(graph: &Graph) -> Vec<&Node> {
    let mut names: HashSet<_> = graph.output.iter().map(|it| &it.name).collect();
    let mut nodes = Vec::new();
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|it| !it.is_empty() && names.contains(it)) {
            for body in node.bodies().flat_map(Graph::with_bodies) {
                names.extend(
                    body.node.iter().flat_map(|it| &it.input).chain(body.output.iter().map(|it| &it.name)),
                );
            }
            names.extend(&node.input);
            nodes.push(node);
        }
    }
    nodes.reverse();
    nodes
}
