//! What a model must pass before IREE's importer gets it. That importer ignores what it does not know.
//!
//! A row of the table has these words for its limits:
//!
//! | Word | The node |
//! |---|---|
//! | `unsigned` | May have unsigned integers. IREE takes those as signed in any other |
//! | `floats` | Has floats for its first input |
//! | `inputs=N`, `results=N` | Has no more than that |
//! | `-4`, `-name` | Lacks that input or attribute |
//! | `name=a\|b` | Has one of these values for the attribute, or none |

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::element::Element;
use crate::operators::{self, Lowering};
use crate::{Attribute, Model, Node, Refusal};

fn nodes(model: &Model) -> impl Iterator<Item = &Node> {
    model.main_graph().all_nodes().into_iter().chain(model.functions.iter().flat_map(|it| &it.node))
}

/// Refuses an operator that the table lacks, and that the model does not define itself.
pub fn refuse_unlisted(model: &Model) -> Result<(), Refusal> {
    let own: HashSet<_> = model.functions.iter().map(|it| (&it.domain, &it.name)).collect();
    nodes(model).filter(|node| !own.contains(&(&node.domain, &node.op_type))).try_for_each(|node| {
        operators::find(node).map(drop).map_err(|fault| Refusal::of(model.main_graph(), node, fault))
    })
}

/// Whether the model has functions, its own or ONNX's, or is of an operator set that must be upgraded.
pub fn needs_inlining(model: &Model) -> bool {
    !model.functions.is_empty()
        || !functions(model, false).is_empty()
        || model.opset().is_some_and(|it| it < 7)
}

/// The operators that ONNX's definitions should replace, for IREE's importer or else for ours.
pub fn functions(model: &Model, is_for_iree: bool) -> BTreeSet<&'static str> {
    let lacks = |it: &&operators::Operator| {
        if is_for_iree { it.iree.is_none() } else { matches!(it.lowering, Lowering::Defined) }
    };
    nodes(model).filter_map(|node| operators::find(node).ok()).filter(lacks).map(|it| it.name).collect()
}

fn value(attribute: &Attribute) -> String {
    match attribute {
        Attribute { s, .. } if !s.is_empty() => String::from_utf8_lossy(s).into_owned(),
        Attribute { f, .. } if *f != 0.0 => f.to_string(),
        Attribute { i, .. } => i.to_string(),
    }
}

/// What of a node is past a limit.
fn excess(node: &Node, word: &str, types: &HashMap<&str, Element>) -> Option<String> {
    let named = |names: &[String], first: &str, count: usize| {
        names
            .iter()
            .skip(first.parse().ok()?)
            .take(count)
            .find(|it| !it.is_empty())
            .map(|it| format!("{it:?}"))
    };
    match (word.strip_prefix('-'), word.split_once('=')) {
        (Some(name), _) if node.attribute(name).is_some() => Some(format!("its attribute {name}")),
        (Some(index), _) => named(&node.input, index, 1).map(|it| format!("its input {it}")),
        (_, Some(("inputs", most))) => {
            named(&node.input, most, usize::MAX).map(|it| format!("its input {it}"))
        }
        (_, Some(("results", most))) => {
            named(&node.output, most, usize::MAX).map(|it| format!("its result {it}"))
        }
        (_, Some((name, allowed))) => {
            let given = value(node.attribute(name)?);
            allowed
                .split('|')
                .all(|it| it != given)
                .then(|| format!("its attribute {name}={}", given.escape_debug()))
        }
        _ if word == "floats" => {
            types.get(&**node.input.first()?).filter(|it| !it.is_float()).map(Element::to_string)
        }
        _ => None,
    }
}

/// What of a node IREE's importer is not known to get right.
fn unproven(node: &Node, types: &HashMap<&str, Element>) -> Option<String> {
    let Some((operator, limits)) = operators::find(node).ok().and_then(|it| Some((it, it.iree?))) else {
        return Some("this operator".to_owned());
    };
    let unsigned = node.input.iter().filter_map(|it| types.get(&**it)).find(|it| it.is_unsigned());
    let unsigned = unsigned.filter(|_| !limits.split(' ').any(|it| it == "unsigned")).map(Element::to_string);
    operator
        .unlisted(node)
        .or(unsigned)
        .or_else(|| limits.split(' ').find_map(|word| excess(node, word, types)))
}

/// Whether the node is past the limits of IREE's importer, whatever its types.
pub(crate) fn is_past_limits(node: &Node) -> bool {
    unproven(node, &HashMap::new()).is_some()
}

fn types(model: &Model) -> HashMap<&str, Element> {
    let graphs = model.main_graph().with_bodies();
    let values = graphs.iter().flat_map(|it| it.input.iter().chain(&it.value_info).chain(&it.output));
    let numbers = values.filter_map(|it| Some((&*it.name, it.element_type()?)));
    let numbers =
        numbers.chain(graphs.iter().flat_map(|it| &it.initializer).map(|it| (&*it.name, it.data_type)));
    numbers.filter_map(|(name, it)| Some((name, Element::numbered(it).ok()?))).collect()
}

fn obstacle(node: &Node, types: &HashMap<&str, Element>) -> Option<String> {
    let part = unproven(node, types)?;
    Some(format!(
        "in {} (layer {:?}) it is not proven for {part}",
        node.operator().escape_debug(),
        node.layer_name()
    ))
}

/// Tells of the first node of which IREE's importer is not known to be right. `model` is what that importer would get,
/// with the types of its values.
pub fn guard_iree(model: &Model) -> Option<String> {
    let types = types(model);
    nodes(model).find_map(|node| obstacle(node, &types))
}

/// What shows of that before the model is prepared, which spells out some operators and does a `MaxPool` in floats.
pub fn screen_iree(model: &Model) -> Option<String> {
    let (types, none) = (types(model), HashMap::new());
    let mut staying = nodes(model).filter(|node| operators::find(node).is_ok_and(|it| it.iree.is_some()));
    staying.find_map(|node| obstacle(node, if node.op_type == "MaxPool" { &none } else { &types }))
}
