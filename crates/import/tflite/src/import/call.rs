//! One operator as its lowering sees it: checked operands, options and state.

use coralnpu_layers::fixed::Affine;
use coralnpu_layers::{Builder, Dtype, Fault, MAX_RANK, Result, Tensor};

use super::graph::Context;
use super::held::{as_indices, widened};
use super::{Declared, Key, Slot};
use crate::{Activation, Element, Operator, Options};

/// Of a list of axes, sizes or amounts.
const MAX_LIST: usize = 1 << 16;

#[derive(Clone)]
pub struct Call<'b> {
    pub builder: &'b Builder,
    pub context: &'b Context<'b>,
    pub operator: &'b Operator,
    pub options: &'b Options,
    /// While an operator that only moves elements works on one part of a paired type, which.
    part: Option<usize>,
    subgraph: usize,
    index: usize,
    slots: Vec<Option<Slot<'b>>>,
    /// The operator just before it.
    previous: Option<Box<Self>>,
}

#[derive(Clone, Copy)]
pub struct OperatorInput<'b> {
    pub tensor: Declared<'b>,
    pub value: Tensor<'b>,
}

/// What an operand's elements are to arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Float,
    Quantized(Affine),
    Integer,
    Truth,
}

impl<'b> Call<'b> {
    pub(super) fn new(
        context: &'b Context<'b>,
        subgraph: usize,
        index: usize,
        slots: Vec<Option<Slot<'b>>>,
    ) -> Self {
        let operator = &context.model.subgraphs[subgraph].operators[index];
        Self {
            builder: context.builder,
            context,
            operator,
            options: &operator.options,
            part: None,
            subgraph,
            index,
            slots,
            previous: None,
        }
    }

    pub(super) fn after(&self, previous: Option<Self>) -> Self {
        Self { previous: previous.map(Box::new), ..self.clone() }
    }

    /// The operator just before it, if that made an input.
    pub fn producer(&self, position: usize) -> Option<&Self> {
        let input = self.tensor_index(position).ok()?;
        self.previous.as_deref().filter(|it| it.operator.outputs == [input])
    }

    /// The same call, for one part of each input of a paired type.
    pub fn for_part(&self, part: usize) -> Self {
        Self { part: Some(part), ..self.clone() }
    }

    pub fn has(&self, position: usize) -> bool {
        matches!(self.slots.get(position), Some(Some(_)))
    }

    /// The declaration of an input.
    pub fn declared(&self, position: usize) -> Result<Declared<'b>> {
        self.tensor_index(position).map(|index| self.tensor(index))
    }

    /// The declaration of the first result.
    pub fn result(&self) -> Result<Declared<'b>> {
        self.results().next().ok_or_else(|| Fault::invalid("it has no result"))
    }

    pub fn results(&self) -> impl ExactSizeIterator<Item = Declared<'b>> {
        self.operator.outputs.iter().map(|&index| self.tensor(index))
    }

    /// What an input stands for, with a variable read.
    pub fn slot(&self, position: usize) -> Result<Slot<'b>> {
        let tensor = self.declared(position)?;
        match self.slots[position] {
            Some(Slot::Variable) | None => self.state(position, &tensor.shape).map(Slot::Tensor),
            Some(slot) => Ok(slot),
        }
    }

    /// An input as it is held, both parts of a paired type included.
    pub fn held(&self, position: usize) -> Result<Tensor<'b>> {
        match self.slot(position)? {
            Slot::Tensor(value) => Ok(value),
            _ => Err(self.declared(position)?.no_type()),
        }
    }

    /// The same, for an input that must have one of these types.
    pub fn typed(&self, position: usize, elements: &[Element]) -> Result<Tensor<'b>> {
        let tensor = self.declared(position)?;
        if elements.contains(&tensor.element) { self.held(position) } else { Err(tensor.no_type()) }
    }

    pub fn input(&self, position: usize) -> Result<OperatorInput<'b>> {
        let (tensor, value) = (self.declared(position)?, self.held(position)?);
        match (tensor.is_paired(), self.part) {
            (false, _) => Ok(OperatorInput { tensor, value }),
            (true, Some(part)) => Ok(OperatorInput { tensor, value: value.pick(0, part) }),
            (true, None) => Err(tensor.no_type()),
        }
    }

    pub fn optional(&self, position: usize) -> Result<Option<OperatorInput<'b>>> {
        self.has(position).then(|| self.input(position)).transpose()
    }

    pub fn value(&self, position: usize) -> Result<Tensor<'b>> {
        Ok(self.input(position)?.value)
    }

    /// Inputs that must have one type, held alike.
    pub fn alike(&self, positions: impl IntoIterator<Item = usize>) -> Result<Vec<OperatorInput<'b>>> {
        let all: Vec<_> =
            positions.into_iter().map(|position| self.input(position)).collect::<Result<_>>()?;
        if let Some([a, b]) = all.array_windows().find(|[a, b]| a.tensor.element != b.tensor.element) {
            return Err(Fault::unsupported(format!(
                "it mixes {} and {}",
                a.tensor.element, b.tensor.element
            )));
        }
        let is_wide = all.iter().any(|it| it.value.element() == Dtype::I64);
        Ok(all
            .into_iter()
            .map(|it| OperatorInput { value: if is_wide { widened(it.value) } else { it.value }, ..it })
            .collect())
    }

    pub fn pair(&self) -> Result<[OperatorInput<'b>; 2]> {
        self.alike(0..2).map(|all| [all[0], all[1]])
    }

    pub fn all(&self) -> Result<Vec<OperatorInput<'b>>> {
        self.alike(0..self.slots.len().max(1))
    }

    /// An input of indices, as i32.
    pub fn indices(&self, position: usize) -> Result<Tensor<'b>> {
        let input = self.input(position)?;
        match input.tensor.element {
            Element::I8 | Element::I16 | Element::I32 | Element::I64 => Ok(as_indices(input.value)),
            _ => Err(input.tensor.no_type()),
        }
    }

    /// An input that must be a short list of known integers. `what` names it.
    pub fn integers(&self, position: usize, what: &str) -> Result<Vec<i64>> {
        let known =
            Some(self.indices(position)?).filter(|it| it.count() <= MAX_LIST).and_then(Tensor::integers);
        known.ok_or_else(|| Fault::unsupported(format!("its {what} is not known before the model runs")))
    }

    pub fn integer(&self, position: usize, what: &str) -> Result<i64> {
        if let [only] = self.integers(position, what)?[..] { Ok(only) } else { Err(Fault::Shapes) }
    }

    /// The same for integers of at least 0.
    pub fn sizes(&self, position: usize, what: &str) -> Result<Vec<usize>> {
        let size =
            |it: i64| it.try_into().map_err(|_| Fault::invalid(format!("its {what} has the entry {it}")));
        let sizes: Vec<_> = self.integers(position, what)?.into_iter().map(size).collect::<Result<_>>()?;
        if sizes.len() > 2 * MAX_RANK { Err(Fault::Shapes) } else { Ok(sizes) }
    }

    /// The real values between which the fused activation keeps the result.
    pub fn bounds(&self) -> Result<[f32; 2]> {
        match self.options.activation {
            Activation::None => Ok([f32::NEG_INFINITY, f32::INFINITY]),
            Activation::Relu => Ok([0.0, f32::INFINITY]),
            Activation::Relu6 => Ok([0.0, 6.0]),
            Activation::ReluN1To1 => Ok([-1.0, 1.0]),
            _ => Err(Fault::unsupported("its fused activation is not a ReLU")),
        }
    }

    pub fn refuse_activation(&self) -> Result<()> {
        match self.options.activation {
            Activation::None => Ok(()),
            _ => Err(Fault::invalid("it has a fused activation, with which TFLite does not run it either")),
        }
    }

    /// An input that is the operator's state, as a tensor of `shape`. The file has it for one batch only.
    pub fn state(&self, position: usize, shape: &[usize]) -> Result<Tensor<'b>> {
        match self.slots.get(position) {
            Some(Some(Slot::Tensor(value))) => Ok(value.reshape(shape)),
            _ => {
                let (key, initial) =
                    self.context.variable(self.subgraph, self.tensor_index(position)?, shape)?;
                Ok(self.context.load(&key, initial)?.reshape(shape))
            }
        }
    }

    /// Keeps `value` for the next call, if that input is a variable.
    pub fn set_state(&self, position: usize, value: Tensor<'b>) -> Result<()> {
        let (key, initial) =
            self.context.variable(self.subgraph, self.tensor_index(position)?, &value.shape())?;
        if self.slots[position] == Some(Slot::Variable) {
            self.context.store(&key, initial, value)
        } else {
            Ok(())
        }
    }

    /// The name of some state that is this operator's alone.
    pub fn own_state(&self, part: usize) -> Key {
        Key::Operator { subgraph: self.subgraph, index: self.index, part }
    }

    fn tensor_index(&self, position: usize) -> Result<usize> {
        let index = self.operator.inputs.get(position).copied().flatten();
        index.ok_or_else(|| Fault::invalid(format!("its input {position} is missing")))
    }

    fn tensor(&self, index: usize) -> Declared<'b> {
        Declared(&self.context.model.subgraphs[self.subgraph].tensors[index])
    }
}

impl<'b> OperatorInput<'b> {
    pub fn kind(self) -> Result<Kind> {
        Ok(match self.value.element() {
            Dtype::I1 => Kind::Truth,
            _ if self.value.is_float() => Kind::Float,
            _ if self.tensor.is_quantized() => Kind::Quantized(self.tensor.affine()?),
            _ => Kind::Integer,
        })
    }

    /// The value, which must be of floats.
    pub fn floats(self) -> Result<Tensor<'b>> {
        if self.value.is_float() { Ok(self.value) } else { Err(self.tensor.no_type()) }
    }

    /// The same for weights under float activations. The first converters marked their int8 as uint8, with no zero
    /// point, and LiteRT still reads those as int8.
    pub fn real_weights(self) -> Result<Tensor<'b>> {
        let parameters = self.tensor.quantization.as_ref().filter(|_| self.tensor.is(Element::U8));
        match parameters.filter(|it| it.scales.len() == 1 && it.zero_points == [0]).map(|it| it.scales[0]) {
            Some(scale) => Ok(self.value.map(|held| (held ^ -128).to(Dtype::F32) * scale)),
            None => self.reals(),
        }
    }

    /// The real values of floats, or of integers with a scale for the tensor or for each channel.
    pub fn reals(self) -> Result<Tensor<'b>> {
        let Some(parameters) = self.tensor.0.quantization.as_ref().filter(|_| !self.value.is_float()) else {
            return self.floats();
        };
        let (builder, mut shape) =
            (self.value.builder(), vec![1; self.value.rank().saturating_sub(parameters.axis)]);
        shape.first_mut().into_iter().for_each(|channels| *channels = parameters.scales.len());
        let zeros: Vec<_> =
            parameters.zero_points.iter().map(|it| it.saturating_sub(self.tensor.offset())).collect();
        let inputs = [
            self.value,
            builder.integers(&shape, Dtype::I32, &zeros),
            builder.floats(&shape, &parameters.scales),
        ];
        Ok(builder.map(inputs, |[stored, zero, scale]| (stored.to(Dtype::I32) - zero).to(Dtype::F32) * scale))
    }
}
