//! Handles of tensors, and the constants among them.

use coralnpu_mlir_text::{self as text, Dtype, Type};

use super::constant::{Constant, strides};
use super::number::Number;
use super::{Builder, Fault, Result, Value, count};

/// A tensor whose elements are all the same takes no memory, so listing them needs a limit of its own.
const MAX_LISTED_UNIFORM: usize = 1 << 24;

#[derive(Clone, Copy)]
pub struct Tensor<'b> {
    pub(super) builder: &'b Builder,
    pub(super) index: usize,
}

#[derive(Clone)]
pub enum Node {
    /// A tensor with no elements is always one of these.
    Known(Vec<usize>, Constant),
    Written(text::Value),
}

impl Builder {
    /// From little-endian elements.
    pub fn constant(&self, shape: &[usize], element: Dtype, bytes: &[u8]) -> Tensor<'_> {
        let fits =
            self.allows(shape) && self.require(bytes.len() == count(shape) * element.bytes(), Fault::Shapes);
        match fits && self.spend(bytes.len()) {
            true => self.known(shape, Constant::new(element, bytes)),
            false => self.zeros(shape, element),
        }
    }

    pub fn integers(&self, shape: &[usize], element: Dtype, values: &[i64]) -> Tensor<'_> {
        let bytes = values.iter().flat_map(|&value| Number::of(value, element).bytes(element));
        self.constant(shape, element, &bytes.collect::<Vec<_>>())
    }

    pub fn floats(&self, shape: &[usize], values: &[f32]) -> Tensor<'_> {
        self.constant(shape, Dtype::F32, &values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())
    }

    /// A vector of i32.
    pub fn words(&self, values: impl IntoIterator<Item = i64>) -> Tensor<'_> {
        let values = Vec::from_iter(values);
        self.integers(&[values.len()], Dtype::I32, &values)
    }

    /// A tensor that has the known `value` everywhere.
    pub fn filled(&self, shape: &[usize], value: Value) -> Tensor<'_> {
        self.allows(shape);
        self.require(value.known().is_some(), Fault::Types);
        let number = value.known().unwrap_or(Number::of(0, value.element()));
        self.known(shape, Constant::uniform(value.element(), number))
    }

    /// It is also what an operation with a fault gives.
    pub fn zeros(&self, shape: &[usize], element: Dtype) -> Tensor<'_> {
        self.filled(shape, self.integer(element, 0))
    }

    pub(super) fn known(&self, shape: &[usize], constant: Constant) -> Tensor<'_> {
        self.keep(Node::Known(shape.to_vec(), constant))
    }

    /// Adds an op, and gives a handle of its result.
    pub(super) fn tensor(&self, op: impl FnOnce(&mut text::Builder) -> text::Value) -> Tensor<'_> {
        let written = op(&mut self.out.borrow_mut());
        self.keep(Node::Written(written))
    }

    pub(super) fn keep_all(&self, written: Vec<text::Value>) -> Vec<Tensor<'_>> {
        written.into_iter().map(|it| self.keep(Node::Written(it))).collect()
    }

    fn keep(&self, node: Node) -> Tensor<'_> {
        let mut tensors = self.tensors.borrow_mut();
        tensors.push(node);
        Tensor { builder: self, index: tensors.len() - 1 }
    }
}

pub fn written(tensors: &[Tensor]) -> Vec<text::Value> {
    tensors.iter().map(|tensor| tensor.written()).collect()
}

/// Whether two handles are the same one.
impl PartialEq for Tensor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl<'b> Tensor<'b> {
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub fn element(self) -> Dtype {
        self.read(|_, element| element)
    }

    pub fn is_float(self) -> bool {
        self.element().is_float()
    }

    pub fn shape(self) -> Vec<usize> {
        self.read(|shape, _| shape.to_vec())
    }

    pub fn rank(self) -> usize {
        self.read(|shape, _| shape.len())
    }

    pub fn count(self) -> usize {
        self.read(|shape, _| count(shape))
    }

    /// The shape, which must have this rank.
    pub fn dimensions<const N: usize>(self) -> Result<[usize; N]> {
        self.shape().try_into().map_err(|_| Fault::Shapes)
    }

    pub fn is_known(self) -> bool {
        self.constant().is_some()
    }

    /// The element of a known tensor whose elements are all the same.
    pub fn as_uniform(self) -> Option<Value<'b>> {
        Some(self.builder.number(self.element(), self.constant()?.as_uniform()?))
    }

    /// The elements of a known tensor of integers.
    pub fn integers(self) -> Option<Vec<i64>> {
        self.listed(|number| if let Number::Integer(it) = number { Some(it) } else { None })
    }

    pub fn floats(self) -> Option<Vec<f32>> {
        self.listed(|number| if let Number::Float(it) = number { Some(it) } else { None })
    }

    /// In a body, an element of this tensor. The indices must lie inside it.
    pub fn at(self, indices: &[Value<'b>]) -> Value<'b> {
        let (builder, shape, element) = (self.builder, self.shape(), self.element());
        builder.require(indices.iter().all(|index| !index.is_float()), Fault::Types);
        if !builder.require(indices.len() == shape.len() && count(&shape) > 0, Fault::Shapes) {
            return builder.integer(element, 0);
        }
        let term = |((index, &size), stride): ((&Value, &usize), isize)| {
            Some(index.as_integer()?.clamp(0, size as i64 - 1) as usize * stride as usize)
        };
        let offset = indices.iter().zip(&shape).zip(strides(&shape)).map(term).sum::<Option<usize>>();
        match self.constant().and_then(|it| it.as_uniform().or_else(|| Some(it.get(offset?)))) {
            Some(number) => builder.number(element, number),
            None => {
                let (tensor, indices): (_, Vec<_>) =
                    (self.written(), indices.iter().map(|it| it.written()).collect());
                builder.scalar(|out| out.extract(&tensor, &indices))
            }
        }
    }

    pub(super) fn constant(self) -> Option<Constant> {
        match &self.builder.tensors.borrow()[self.index] {
            Node::Known(_, constant) => Some(constant.clone()),
            Node::Written(_) => None,
        }
    }

    pub(super) fn ty(self) -> Type {
        self.read(Type::tensor)
    }

    /// What the handle stands for in the text. A constant is written once, when it is first needed.
    pub(super) fn written(self) -> text::Value {
        let (shape, constant) = match self.builder.tensors.borrow()[self.index].clone() {
            Node::Written(written) => return written,
            Node::Known(shape, constant) => (shape, constant),
        };
        let mut constants = self.builder.constants.borrow_mut();
        let entry = constants.entry((shape, constant)).or_insert_with_key(|(_, constant)| {
            self.builder.out.borrow_mut().hoist(|out| out.constant(constant.literal(), &self.ty()))
        });
        entry.clone()
    }

    fn listed<T>(self, convert: fn(Number) -> Option<T>) -> Option<Vec<T>> {
        let constant =
            self.constant().filter(|it| it.as_uniform().is_none() || self.count() <= MAX_LISTED_UNIFORM)?;
        (0..self.count()).map(|index| convert(constant.get(index))).collect()
    }

    fn read<T>(self, read: impl FnOnce(&[usize], Dtype) -> T) -> T {
        match &self.builder.tensors.borrow()[self.index] {
            Node::Known(shape, constant) => read(shape, constant.element),
            Node::Written(written) => read(written.shape(), written.element()),
        }
    }
}
