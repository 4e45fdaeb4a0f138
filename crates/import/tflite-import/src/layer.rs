//! One operator as a rule sees it: checked operands, and the builder of its function.

use std::cell::RefCell;

use coralnpu_tflite::{Activation, Element, Operator, Options, Subgraph, Tensor};

use crate::ir::{Builder, Scalar, Value};
use crate::shapes::Shapes;

/// The cause of a refusal.
pub type Result<T> = std::result::Result<T, String>;

pub struct Layer<'b> {
    pub builder: &'b Builder,
    pub name: &'static str,
    pub options: &'b Options,
    pub result: Operand<'b>,
    inputs: Vec<Option<Operand<'b>>>,
    arguments: RefCell<Vec<(usize, Value<'b>)>>,
}

#[derive(Clone, Copy)]
pub struct Operand<'b> {
    index: usize,
    pub tensor: &'b Tensor<'b>,
    /// No size is zero.
    pub shape: &'b [usize],
}

/// The quantisation of a whole tensor. The importer stores uint8 as int8, and so does this.
#[derive(Clone, Copy, PartialEq)]
pub struct Affine {
    pub scale: f32,
    pub zero_point: i64,
    pub stored: Scalar,
}

impl<'b> Layer<'b> {
    /// `None` unless this is a builtin operator with one result and known shapes.
    pub fn new(
        builder: &'b Builder,
        graph: &'b Subgraph,
        operator: &'b Operator,
        shapes: &'b Shapes,
    ) -> Option<Self> {
        let operand = |index: usize| {
            Some(Operand { index, tensor: &graph.tensors[index], shape: shapes[index].as_deref()? })
        };
        let inputs = operator.inputs.iter().map(|input| input.map_or(Some(None), |it| operand(it).map(Some)));
        let &[output] = &operator.outputs[..] else { return None };
        Some(Self {
            builder,
            name: operator.builtin()?,
            options: operator.options(),
            result: operand(output)?,
            inputs: inputs.collect::<Option<_>>()?,
            arguments: RefCell::default(),
        })
    }

    pub fn optional(&self, position: usize) -> Option<Operand<'b>> {
        *self.inputs.get(position)?
    }

    pub fn input(&self, position: usize) -> Result<Operand<'b>> {
        self.optional(position).ok_or_else(|| format!("its input {position} is missing"))
    }

    /// The contents of an input: a constant, or an argument of the function.
    pub fn value(&self, position: usize) -> Result<Value<'b>> {
        let input = self.input(position)?;
        let element = input.scalar()?;
        if input.tensor.is_constant() && element == Scalar::F32 {
            return Ok(self.builder.floats(input.shape, &input.reals()?));
        }
        if input.tensor.is_constant() {
            return Ok(self.builder.integers(input.shape, element, &input.integers()?));
        }
        let argument = self.builder.argument(input.shape, element);
        self.arguments.borrow_mut().push((input.index, argument));
        Ok(argument)
    }

    /// The tensors that [`Self::value`] made arguments of.
    pub fn arguments(&self) -> Vec<(usize, Value<'b>)> {
        self.arguments.take()
    }

    /// Computes each element of the result from those of the first `N` inputs, which are broadcast.
    pub fn map<const N: usize>(&self, body: impl FnOnce([Value<'b>; N]) -> Value<'b>) -> Result<Value<'b>> {
        let inputs: Vec<_> = (0..N).map(|position| self.value(position)).collect::<Result<_>>()?;
        if inputs.iter().any(|input| input.shape().len() > self.result.shape.len()) {
            return Err(mismatch());
        }
        Ok(self
            .builder
            .map(&inputs, self.result.shape, |elements| body(std::array::from_fn(|it| elements[it]))))
    }

    /// `result`, if it has the type that the model declares.
    pub fn checked(&self, result: Value<'b>) -> Result<Value<'b>> {
        let matches = result.shape() == self.result.shape && result.element() == self.result.scalar()?;
        if matches { Ok(result) } else { Err(mismatch()) }
    }

    /// The real values between which the fused activation, or the ReLU that the operator is, keeps the result.
    pub fn bounds(&self) -> Result<[f32; 2]> {
        match (self.name, self.options.activation) {
            ("RELU", _) | (_, Activation::Relu) => Ok([0.0, f32::INFINITY]),
            ("RELU6", _) | (_, Activation::Relu6) => Ok([0.0, 6.0]),
            ("RELU_N1_TO_1", _) | (_, Activation::ReluN1To1) => Ok([-1.0, 1.0]),
            ("RELU_0_TO_1", _) => Ok([0.0, 1.0]),
            (_, Activation::None) => Ok([f32::NEG_INFINITY, f32::INFINITY]),
            _ => Err("its fused activation is not a ReLU".into()),
        }
    }

    /// The same as stored values.
    pub fn limits(&self) -> Result<[i64; 2]> {
        let reals = self.bounds()?;
        let result = self.result.affine()?;
        Ok(reals.map(|real| result.clamp((real / result.scale).round())))
    }
}

pub fn mismatch() -> String {
    "the shapes or types of its tensors do not fit together".into()
}

impl Operand<'_> {
    pub fn is(&self, element: Element) -> bool {
        self.tensor.element == element
    }

    pub fn is_quantized(&self) -> bool {
        self.tensor.quantization.is_some()
            && [Element::I8, Element::U8, Element::I16].contains(&self.tensor.element)
    }

    pub fn dimensions<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape.try_into().map_err(|_| mismatch())
    }

    pub fn scalar(&self) -> Result<Scalar> {
        match self.tensor.element {
            Element::F32 => Ok(Scalar::F32),
            Element::BOOL => Ok(Scalar::I1),
            Element::I8 | Element::U8 => Ok(Scalar::I8),
            Element::I16 => Ok(Scalar::I16),
            Element::I32 => Ok(Scalar::I32),
            Element::I64 => Ok(Scalar::I64),
            other => Err(format!("it has a tensor of {other}")),
        }
    }

    pub fn affine(&self) -> Result<Affine> {
        let quantization = self.tensor.quantization.as_ref().filter(|_| self.is_quantized());
        let Some((&[scale], &[zero_point])) = quantization.map(|it| (&it.scales[..], &it.zero_points[..]))
        else {
            return Err(format!("tensor {:?} does not have one scale", self.tensor.name));
        };
        let (stored, zero_point) = (self.scalar()?, zero_point.saturating_sub(self.offset()));
        let [low, high] = stored.limits();
        if !(scale.is_normal() && scale > 0.0 && (low..=high).contains(&zero_point)) {
            return Err(format!("tensor {:?} has an impossible scale or zero point", self.tensor.name));
        }
        Ok(Affine { scale, zero_point, stored })
    }

    pub fn integers(&self) -> Result<Vec<i64>> {
        let values = self.tensor.integers().ok_or_else(|| self.not_constant())?;
        Ok(values.into_iter().map(|value| value - self.offset()).collect())
    }

    pub fn reals(&self) -> Result<Vec<f32>> {
        self.tensor.reals().ok_or_else(|| self.not_constant())
    }

    fn offset(&self) -> i64 {
        if self.is(Element::U8) { 128 } else { 0 }
    }

    fn not_constant(&self) -> String {
        format!("tensor {:?} is not a plain constant of the expected type", self.tensor.name)
    }
}

impl Affine {
    /// The stored value that is `steps` from zero, or the nearest that there is.
    pub fn clamp(self, steps: f32) -> i64 {
        let [low, high] = self.stored.limits();
        (steps as i64).saturating_add(self.zero_point).clamp(low, high)
    }

    /// A stored element as an i32 count of steps from zero.
    pub fn load(self, element: Value) -> Value {
        element.to(Scalar::I32) - self.zero_point
    }

    /// The reverse, saturating.
    pub fn store(self, steps: Value) -> Value {
        self.store_within(steps, self.stored.limits())
    }

    pub fn store_within(self, steps: Value, limits: [i64; 2]) -> Value {
        (steps + self.zero_point).clamp(limits).to(self.stored)
    }
}
