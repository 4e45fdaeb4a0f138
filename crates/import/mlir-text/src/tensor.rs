//! The ops that make, compute and rearrange whole tensors.

use std::fmt::{self, Display, Formatter, from_fn};

use crate::syntax::{commas, generic_attributes, typed, types};
use crate::{Builder, Dtype, Region, Type, Value};

/// The index along one dimension of an operand: one loop or the sum of two, each with a factor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Subscript((usize, usize), Option<(usize, usize)>);

/// An operand of a `linalg.generic`, and how the loops index it.
pub type Indexed<'v> = (&'v Value, Vec<Subscript>);

impl Subscript {
    /// Dimensions that each follow one loop.
    pub fn loops(loops: impl IntoIterator<Item = usize>) -> Vec<Self> {
        loops.into_iter().map(|number| Self::strided(number, 1)).collect()
    }

    /// Every `step`th index along a loop.
    pub fn strided(number: usize, step: usize) -> Self {
        Self((number, step), None)
    }

    /// Each pair is a loop and its factor.
    pub fn sum([first, second]: [(usize, usize); 2]) -> Self {
        Self(first, Some(second))
    }

    /// Each loop with its factor.
    pub fn terms(self) -> impl Iterator<Item = (usize, usize)> {
        [self.0].into_iter().chain(self.1)
    }
}

impl Display for Subscript {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self((number, 1), None) => f.write_str("d").and_then(|()| number.fmt(f)),
            Self((number, step), None) => write!(f, "d{number} * {step}"),
            Self(first, Some(second)) => write!(f, "{} + {}", Self(first, None), Self(second, None)),
        }
    }
}

fn affine_map(loops: usize, subscripts: &[Subscript]) -> impl Display {
    let all = commas((0..loops).map(|number| Subscript::strided(number, 1)));
    from_fn(move |f| write!(f, "affine_map<({all}) -> ({})>", commas(subscripts)))
}

impl Builder {
    pub fn empty(&mut self, shape: &[usize], element: Dtype) -> Value {
        let ty = Type::tensor(shape, element);
        self.value(&ty, format_args!("tensor.empty() : {ty}"))
    }

    /// A tensor that has `scalar` everywhere.
    pub fn fill(&mut self, scalar: &Value, shape: &[usize]) -> Value {
        let empty = self.empty(shape, scalar.element());
        self.named("linalg.fill", &[scalar], &empty)
    }

    /// A named op of `linalg`, with any attributes after its name.
    pub fn named(&mut self, op: impl Display, inputs: &[&Value], start: &Value) -> Value {
        let (inputs, ty) = (typed(inputs.iter().copied()), start.ty());
        self.value(ty, format_args!("{op} ins({inputs}) outs({start} : {ty}) -> {ty}"))
    }

    /// The arguments for the body of a `linalg.generic`: an element of each input, then of each output.
    pub fn elements(&mut self, inputs: &[Indexed], outputs: &[Indexed]) -> Vec<Value> {
        inputs.iter().chain(outputs).map(|(it, _)| self.argument(Type::scalar(it.element()))).collect()
    }

    /// Of the `loops`, those that do not index the outputs are reductions.
    pub fn generic(
        &mut self,
        loops: usize,
        inputs: &[Indexed],
        outputs: &[Indexed],
        body: &Region,
    ) -> Vec<Value> {
        let maps = inputs.iter().chain(outputs).map(|(_, subscripts)| affine_map(loops, subscripts));
        let reduces = (0..loops).map(|number| !outputs[0].1.contains(&Subscript::strided(number, 1)));
        let attributes = generic_attributes(maps, reduces);
        let ins = from_fn(|f| match inputs {
            [] => Ok(()),
            _ => write!(f, "ins({}) ", typed(inputs.iter().map(|operand| operand.0))),
        });
        let outputs = outputs.iter().map(|operand| operand.0);
        let (outs, results) = (typed(outputs.clone()), types(outputs.clone()));
        let op = format_args!("linalg.generic {attributes} {ins}outs({outs}) {body} -> ({results})");
        self.values(outputs.map(Value::ty), op)
    }

    /// The same elements in another shape. It goes by way of one dimension; IREE joins the steps where it can.
    pub fn reshape(&mut self, tensor: &Value, shape: &[usize]) -> Value {
        let from = tensor.shape();
        if from == shape {
            return tensor.clone();
        }
        if from.len() > 1 && shape.len() > 1 {
            let flat = self.reshape(tensor, &[shape.iter().product()]);
            return self.reshape(&flat, shape);
        }
        // The lower rank is 0 or 1, and has a group of the other's dimensions for each of its own.
        let groups = vec![Vec::from_iter(0..from.len().max(shape.len())); from.len().min(shape.len())];
        let (old, new) = (tensor.ty(), tensor.resized(shape));
        if from.len() > shape.len() {
            return self
                .value(&new, format_args!("tensor.collapse_shape {tensor} {groups:?} : {old} into {new}"));
        }
        let op =
            format_args!("tensor.expand_shape {tensor} {groups:?} output_shape {shape:?} : {old} into {new}");
        self.value(&new, op)
    }

    /// `shape` is that of the result: the sizes, perhaps without some that are 1.
    pub fn extract_slice(
        &mut self,
        tensor: &Value,
        [offsets, sizes, steps]: [&[usize]; 3],
        shape: &[usize],
    ) -> Value {
        let (whole, part) = (tensor.ty(), tensor.resized(shape));
        let op =
            format_args!("tensor.extract_slice {tensor}{offsets:?} {sizes:?} {steps:?} : {whole} to {part}");
        self.value(&part, op)
    }
}
