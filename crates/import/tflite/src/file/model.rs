//! A model's subgraphs and operators.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::{Metadata, Options, Tensor};

/// Each op of the text repeats its layer's name.
const MAX_NAME_CHARS: usize = 256;

static BUILTINS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("builtins.txt").split_whitespace().collect());

/// The names of TFLite's builtin operators, in the order of their codes.
pub fn builtin_names() -> &'static [&'static str] {
    &BUILTINS
}

#[derive(Clone, Debug)]
pub struct Model<'a> {
    /// Never empty. The first is the main one.
    pub subgraphs: Vec<Subgraph<'a>>,
    pub signatures: Vec<Signature>,
    pub metadata: Metadata,
    pub file_bytes: usize,
}

/// A way to call a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub key: String,
    pub subgraph: usize,
    /// The names that it gives to inputs and to results, with their tensors.
    pub inputs: Vec<(String, usize)>,
    pub outputs: Vec<(String, usize)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subgraph<'a> {
    pub tensors: Vec<Tensor<'a>>,
    /// Indices of `tensors`, here and in the operators.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// In the order in which they run.
    pub operators: Vec<Operator>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    Builtin(u32),
    Custom(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    pub code: Code,
    /// `None` is an optional input that is left out.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Options,
    /// A FlexBuffer, by convention.
    pub custom_options: Vec<u8>,
}

impl<'a> Model<'a> {
    pub fn main(&self) -> &Subgraph<'a> {
        &self.subgraphs[0]
    }
}

impl<'a> Subgraph<'a> {
    /// The operator's input at `position`, unless it is left out.
    pub fn input(&self, operator: &Operator, position: usize) -> Option<&Tensor<'a>> {
        self.tensors.get((*operator.inputs.get(position)?)?)
    }

    pub fn output(&self, operator: &Operator, position: usize) -> Option<&Tensor<'a>> {
        self.tensors.get(*operator.outputs.get(position)?)
    }

    /// The name under which the operator shows as a layer: that of its first result.
    pub fn layer_name(&self, operator: &Operator) -> &str {
        self.output(operator, 0).map_or("", Tensor::short_name)
    }

    /// The same as compiled code has it, where it is neither empty nor very long.
    pub fn layer_title(&self, index: usize) -> String {
        match self.layer_name(&self.operators[index]) {
            "" => format!("{} {index}", self.operators[index].builtin().unwrap_or("CUSTOM")),
            name => name.chars().take(MAX_NAME_CHARS).collect(),
        }
    }
}

impl Code {
    /// The builtin operator called `name`, or else a custom one.
    pub fn named(name: &str) -> Self {
        let code = BUILTINS.iter().position(|builtin| *builtin == name);
        code.map_or_else(|| Self::Custom(name.to_owned()), |code| Self::Builtin(code as u32))
    }
}

impl Operator {
    /// An operator without options.
    pub fn new(code: Code, inputs: &[usize], outputs: &[usize]) -> Self {
        Self {
            code,
            inputs: inputs.iter().copied().map(Some).collect(),
            outputs: outputs.to_vec(),
            options: Options::default(),
            custom_options: Vec::new(),
        }
    }

    /// As in `CONV_2D`. `None` for a custom operator, and for a builtin one that is newer than our list.
    pub fn builtin(&self) -> Option<&'static str> {
        match self.code {
            Code::Builtin(code) => BUILTINS.get(code as usize).copied(),
            Code::Custom(_) => None,
        }
    }

    /// The builtin name or the custom code. A builtin operator that is newer than our list is `BUILTIN_N`.
    pub fn name(&self) -> Cow<'_, str> {
        match &self.code {
            Code::Builtin(code) => self.builtin().map_or_else(|| format!("BUILTIN_{code}").into(), Cow::from),
            Code::Custom(name) => name.into(),
        }
    }
}
