//! A model's subgraphs and operators.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::{Options, Tensor};

static BUILTINS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("builtins.txt").split_whitespace().collect());

/// The names of TFLite's builtin operators, in the order of their codes.
pub fn builtin_names() -> &'static [&'static str] {
    &BUILTINS
}

/// The position of a table in the file that was read. Writing refers to it there, whatever it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored(pub usize);

#[derive(Clone, Debug)]
pub struct Model<'a> {
    /// Never empty. The first is the main one.
    pub subgraphs: Vec<Subgraph<'a>>,
    pub(crate) file: &'a [u8],
    pub(crate) signatures: Vec<Stored>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subgraph<'a> {
    pub name: String,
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
    pub(crate) version: i32,
    pub(crate) options: Options,
    /// The type and the table in each of the format's two unions of options.
    pub(crate) stored_options: [Option<(u8, Stored)>; 2],
    pub(crate) custom_options: Vec<u8>,
    /// Whether the stored options are to be written without their fused activation.
    pub(crate) drops_activation: bool,
}

impl<'a> Model<'a> {
    pub fn main(&self) -> &Subgraph<'a> {
        &self.subgraphs[0]
    }

    /// Replaces the main subgraph's results. The signatures, which name the old ones, go.
    pub fn set_outputs(&mut self, outputs: Vec<usize>) {
        self.subgraphs[0].outputs = outputs;
        self.signatures.clear();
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
        self.output(operator, 0).map_or("", |tensor| &tensor.name)
    }

    /// Adds a tensor, and returns its index.
    pub fn add(&mut self, tensor: Tensor<'a>) -> usize {
        self.tensors.push(tensor);
        self.tensors.len() - 1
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
            version: 1,
            options: Options::default(),
            stored_options: [None; 2],
            custom_options: Vec::new(),
            drops_activation: false,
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

    /// Removes the fused activation of a convolution, a pool, a dense layer or arithmetic.
    pub fn drop_activation(&mut self) {
        (self.options.activation, self.drops_activation) = (crate::Activation::None, true);
    }

    pub fn options(&self) -> &Options {
        &self.options
    }
}
