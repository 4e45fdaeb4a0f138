//! One node, with its inputs and attributes as its lowering reads them.

use std::rc::Rc;

use coralnpu_layers::{Builder, Dtype, Fault, MAX_ELEMENTS, Result, Tensor};

use super::scope::Scope;
use super::{NodeValue, Slot};
use crate::element::Element;
use crate::{Graph, Node};

pub struct Call<'b> {
    pub builder: &'b Builder,
    pub node: &'b Node,
    pub opset: i64,
    pub slots: Vec<Option<Slot<'b>>>,
    scope: Rc<Scope<'b>>,
}

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let counted = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    counted
        .filter(|&it| it < rank)
        .ok_or_else(|| Fault::invalid(format!("it has the axis {axis} for {rank} dimensions")))
}

pub fn size(size: i64) -> Result<usize> {
    let valid = usize::try_from(size).ok().filter(|&it| it <= MAX_ELEMENTS);
    valid.ok_or_else(|| Fault::invalid(format!("it has {size} for a size, which is 0 to {MAX_ELEMENTS}")))
}

impl<'b> Call<'b> {
    pub(super) fn new(scope: Rc<Scope<'b>>, node: &'b Node, slots: Vec<Option<Slot<'b>>>) -> Self {
        Self { builder: scope.builder, node, opset: scope.opset, slots, scope }
    }

    /// The same node with other inputs.
    pub fn with_inputs(&self, inputs: impl IntoIterator<Item = Option<NodeValue<'b>>>) -> Self {
        Self::new(self.scope.clone(), self.node, inputs.into_iter().map(|it| it.map(Slot::from)).collect())
    }

    pub fn optional(&self, index: usize) -> Option<&NodeValue<'b>> {
        if let Slot::Tensor(operand) = self.slots.get(index)?.as_ref()? { Some(operand) } else { None }
    }

    pub fn input(&self, index: usize) -> Result<&NodeValue<'b>> {
        self.optional(index).ok_or_else(|| Fault::invalid(format!("it lacks a tensor for its input {index}")))
    }

    /// All inputs, which are of one type. There is at least one.
    pub fn alike(&self) -> Result<Vec<&NodeValue<'b>>> {
        let element = self.input(0)?.element;
        let inputs: Vec<_> = (0..self.slots.len()).map(|index| self.input(index)).collect::<Result<_>>()?;
        if inputs.iter().all(|it| it.element == element) { Ok(inputs) } else { Err(Fault::Types) }
    }

    pub fn pair(&self) -> Result<[&NodeValue<'b>; 2]> {
        let pair = [self.input(0)?, self.input(1)?];
        if pair[0].element == pair[1].element { Ok(pair) } else { Err(Fault::Types) }
    }

    /// An input that decides the shape of a result.
    fn known(&self, index: usize) -> Result<&NodeValue<'b>> {
        let (input, name) = (self.input(index)?, self.node.input.get(index).map_or("", |it| it));
        if input.form.is_known() {
            Ok(input)
        } else {
            Err(Fault::unsupported(format!("its input {name:?} is not constant")))
        }
    }

    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        let input = self.known(index)?;
        input.tensor().map(|it| input.element.number(it).to(Dtype::I64)).integers().ok_or(Fault::Shapes)
    }

    pub fn integer(&self, index: usize) -> Result<i64> {
        if let [integer] = self.integers(index)?[..] { Ok(integer) } else { Err(Fault::Shapes) }
    }

    pub fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        self.integers(index)?.into_iter().map(size).collect()
    }

    pub fn reals(&self, index: usize) -> Result<Vec<f32>> {
        self.known(index)?.floats()?.floats().ok_or(Fault::Shapes)
    }

    /// Integers that older operator sets have as an attribute, and newer ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Result<Option<Vec<i64>>> {
        match self.optional(index) {
            Some(_) => self.integers(index).map(Some),
            None => Ok(self.ints(name).map(Vec::from)),
        }
    }

    /// The node of the same graph that computes an input.
    pub fn producer(&self, index: usize) -> Option<&'b Node> {
        self.scope.producer(self.node.input.get(index)?)
    }

    /// The node that takes the first result, if nothing else in the same graph does.
    pub fn only_user(&self) -> Option<&'b Node> {
        self.scope.only_user(self.node.output.first()?)
    }

    /// Whether the model names this result.
    pub fn wants(&self, result: usize) -> bool {
        self.node.output.get(result).is_some_and(|it| !it.is_empty())
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.node.attribute(name).map(|it| it.i)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name).map_or(default, |it| it != 0)
    }

    /// An attribute that must be there, and above 0.
    pub fn positive(&self, name: &str) -> Result<usize> {
        size(
            self.int(name)
                .filter(|&it| it > 0)
                .ok_or_else(|| Fault::invalid(format!("it needs a {name} above 0")))?,
        )
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.node.attribute(name).map_or(default, |it| it.f)
    }

    pub fn ints(&self, name: &str) -> Option<&'b [i64]> {
        self.node.attribute(name).map(|it| &it.ints[..])
    }

    /// An attribute with a size for each of `length` things.
    pub fn each(&self, name: &str, length: usize, default: usize) -> Result<Vec<usize>> {
        match self.ints(name).filter(|it| !it.is_empty()) {
            None => Ok(vec![default; length]),
            Some(all) if all.len() == length => all.iter().map(|&it| size(it)).collect(),
            Some(all) => Err(Fault::invalid(format!("it has {} {name}, and needs {length}", all.len()))),
        }
    }

    /// An attribute that is one of `words`, of which the first is the default.
    pub fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let Some(given) = self.node.attribute(name).filter(|it| !it.s.is_empty()) else {
            return Ok(words[0]);
        };
        let cause =
            || format!("its {name} is {:?}, and not one of {words:?}", String::from_utf8_lossy(&given.s));
        words.iter().copied().find(|it| it.as_bytes() == given.s).ok_or_else(|| Fault::invalid(cause()))
    }

    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis(self.int("axis").unwrap_or(default), rank)
    }

    /// An attribute that names a type, unless it is left open.
    pub fn element(&self, name: &str) -> Result<Option<Element>> {
        self.int(name).filter(|&it| it != 0).map(Element::numbered).transpose()
    }

    pub fn constant(&self, name: &str) -> Result<Option<NodeValue<'b>>> {
        self.node.attribute(name).and_then(|it| it.t.as_ref()).map(|it| self.scope.constant(it)).transpose()
    }

    pub fn body(&self, name: &str) -> Result<&'b Graph> {
        self.node
            .attribute(name)
            .and_then(|it| it.g.as_ref())
            .ok_or_else(|| Fault::invalid(format!("it lacks its {name}")))
    }

    pub fn run(&self, body: &'b Graph, arguments: Vec<Slot<'b>>) -> Result<Vec<Slot<'b>>> {
        let results = self.scope.call(body, arguments);
        self.builder.start_layer(self.node.layer_name());
        results
    }

    /// A known vector of int64.
    pub fn vector(&self, values: &[i64]) -> NodeValue<'b> {
        NodeValue::new(self.builder.integers(&[values.len()], Dtype::I64, values), Element::I64)
    }

    /// A tensor of f32 that has `value` everywhere.
    pub fn filled(&self, shape: &[usize], value: f32) -> Tensor<'b> {
        self.builder.filled(shape, self.builder.float(value))
    }
}
