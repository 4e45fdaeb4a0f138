//! Reads an ONNX file: its nodes, types and shapes. Files of external weights are not opened.

use std::collections::HashSet;

use prost::Message;
use prost::bytes::Buf;

use crate::limits::{self, MAX_PARTS};
use crate::proto::*;

/// ONNX's number for 64-bit integers.
const INT64: i32 = 7;

/// A dimension whose size is not known.
pub type Size = Option<u64>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is damaged, or is not an ONNX model: {0}")]
    Damaged(String),
    #[error("is damaged, or is not an ONNX model: it has no {0}")]
    Lacks(&'static str),
    #[error("has more than the limit of {MAX_PARTS} nodes, names and other parts")]
    TooManyParts,
}

impl From<prost::DecodeError> for Error {
    /// The decoder lists every field on the way to the fault, and ends with the cause.
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string().rsplit(": ").next().unwrap_or_default().to_owned())
    }
}

/// Whether `bytes` start as every exporter starts a model: with a small IR version, and then another field.
pub fn has_magic(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 1..=0x3f, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..])
}

/// The file with more results after its own, which have no types.
pub fn with_outputs(file: &[u8], names: impl Iterator<Item = String>) -> Vec<u8> {
    let output = names.map(|name| Value { name, r#type: None }).collect();
    // A reader merges messages that follow each other.
    let more = Model { graph: Some(Graph { output, ..Graph::default() }), ..Model::default() };
    [file, &more.encode_to_vec()].concat()
}

impl Model {
    /// Reads a file's contents. From [`Bytes`] no weight is copied; from a slice, each is copied once.
    ///
    /// Messages may nest 100 deep, which is 32 bodies inside one another.
    pub fn read(bytes: impl Buf) -> Result<Self, Error> {
        limits::check(bytes.chunk())?;
        let model = Self::decode(bytes)?;
        match &model.graph {
            None => Err(Error::Lacks("graph")),
            // The operator sets follow the graph, so a file that is cut there has none.
            Some(_) if model.ir_version >= 3 && model.opset_import.is_empty() => {
                Err(Error::Lacks("operator set"))
            }
            Some(_) => Ok(model),
        }
    }

    pub fn main_graph(&self) -> &Graph {
        static EMPTY: Graph = Graph {
            node: Vec::new(),
            name: String::new(),
            initializer: Vec::new(),
            input: Vec::new(),
            output: Vec::new(),
            value_info: Vec::new(),
        };
        self.graph.as_ref().unwrap_or(&EMPTY)
    }

    /// The version of the standard operators.
    pub fn opset(&self) -> Option<i64> {
        self.opset_import.iter().find(|set| is_default_domain(&set.domain)).map(|set| set.version)
    }
}

fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Graph {
    /// The inputs that a caller supplies. Old models list their weights as inputs too.
    pub fn arguments(&self) -> impl Iterator<Item = &Value> {
        let weights: HashSet<_> = self.initializer.iter().map(|weight| &weight.name).collect();
        self.input.iter().filter(move |input| !weights.contains(&input.name))
    }

    /// Every node in order, each followed by those of its bodies.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let with_bodies = |node| [node].into_iter().chain(Node::bodies(node).flat_map(Self::all_nodes));
        self.node.iter().flat_map(with_bodies).collect()
    }

    /// Itself, and all the bodies in it.
    pub(crate) fn with_bodies(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.all_nodes().into_iter().flat_map(Node::bodies)).collect()
    }
}

impl Function {
    /// What the parts that are read take in a file.
    pub fn bytes(&self) -> usize {
        self.encoded_len()
    }
}

impl Node {
    pub fn is_standard(&self) -> bool {
        is_default_domain(&self.domain)
    }

    /// The operator: `Conv`, or `domain::op` outside the default domain.
    pub fn operator(&self) -> String {
        if self.is_standard() { self.op_type.clone() } else { format!("{}::{}", self.domain, self.op_type) }
    }

    /// The name under which it shows as a layer: its own, or else that of its first result.
    pub fn layer_name(&self) -> &str {
        self.output.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// The graphs of an `If`, `Loop` or `Scan`.
    pub fn bodies(&self) -> impl Iterator<Item = &Graph> {
        self.attribute.iter().flat_map(|attribute| attribute.g.iter().chain(&attribute.graphs))
    }
}

impl Value {
    fn tensor_type(&self) -> Option<&TensorType> {
        self.r#type.as_ref()?.tensor_type.as_ref()
    }

    /// ONNX's number for the element type, if this is a tensor.
    pub fn element_type(&self) -> Option<i32> {
        self.tensor_type().map(|ty| ty.elem_type)
    }

    pub(crate) fn dimensions(&self) -> Option<&[Dimension]> {
        Some(&self.tensor_type()?.shape.as_ref()?.dim)
    }

    /// The shape, if this is a tensor of known rank.
    pub fn shape(&self) -> Option<Vec<Size>> {
        Some(self.dimensions()?.iter().map(|dimension| dimension.dim_value?.try_into().ok()).collect())
    }
}

impl Tensor {
    pub fn is_external(&self) -> bool {
        self.data_location == 1
    }

    pub fn shape(&self) -> Vec<Size> {
        self.dims.iter().map(|&size| size.try_into().ok()).collect()
    }

    /// The values, if they are 64-bit integers inside the file.
    pub fn integers(&self) -> Option<Vec<i64>> {
        let raw = self.raw_data.as_chunks().0.iter().copied().map(i64::from_le_bytes);
        (self.data_type == INT64 && !self.is_external())
            .then(|| self.int64_data.iter().copied().chain(raw).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(operator: &str, domain: &str, body: Option<Graph>) -> Node {
        let attribute = body.map(|body| Attribute { g: Some(body), ..Attribute::default() });
        let (op_type, domain) = (operator.into(), domain.into());
        Node { op_type, domain, attribute: attribute.into_iter().collect(), ..Node::default() }
    }

    fn graph(node: Vec<Node>) -> Graph {
        Graph { node, ..Graph::default() }
    }

    fn file(graph: Graph) -> Vec<u8> {
        let opset_import = vec![OperatorSet { domain: String::new(), version: 13 }];
        Model { ir_version: 8, graph: Some(graph), opset_import, functions: Vec::new() }.encode_to_vec()
    }

    fn example() -> Vec<u8> {
        let body = graph(vec![node("Gelu", "com.microsoft", None)]);
        file(graph(vec![node("If", "", Some(body)), node("Relu", "ai.onnx", None)]))
    }

    #[test]
    fn bodies_follow_their_node_and_other_domains_are_named() {
        let model = Model::read(&example()[..]).unwrap();
        let names: Vec<_> = model.main_graph().all_nodes().iter().map(|node| node.operator()).collect();
        assert_eq!(names, ["If", "com.microsoft::Gelu", "Relu"]);
        assert_eq!(model.opset(), Some(13));
        assert!(has_magic(&example()) && !has_magic(b"func.func"));
    }

    #[test]
    fn a_file_cut_anywhere_is_refused_and_other_damage_does_not_panic() {
        let whole = example();
        for length in 0..whole.len() {
            assert!(Model::read(&whole[..length]).is_err(), "cut at {length}");
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            if let Ok(model) = Model::read(&bytes[..]) {
                assert!(model.main_graph().all_nodes().len() <= whole.len());
            }
        }
    }

    #[test]
    fn bodies_nested_past_the_limit_are_refused() {
        let nested =
            |depth| (0..depth).fold(Graph::default(), |body, _| graph(vec![node("If", "", Some(body))]));
        assert!(Model::read(&file(nested(32))[..]).is_ok());
        assert_eq!(Model::read(&file(nested(40))[..]), Err(Error::Damaged("recursion limit reached".into())));
    }
}
