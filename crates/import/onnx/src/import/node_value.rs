//! A tensor between two operators.
//!
//! ONNX has the channels first, and the layers have them last. So a tensor is kept in the order of dimensions in which
//! it was computed. An operator that does not mind that order keeps it, and only one that does transposes.

use coralnpu_layers::convolution::Phases;
use coralnpu_layers::fixed::Affine;
use coralnpu_layers::{Dtype, Fault, Result, Tensor, Value, broadcast, count, wide};

use super::{Form, Scaled};
use crate::element::Element;

#[derive(Clone)]
pub struct NodeValue<'b> {
    pub element: Element,
    pub form: Form<'b>,
    /// For each of ONNX's dimensions, that of `form`.
    pub order: Vec<usize>,
}

fn inverse(order: &[usize]) -> Vec<usize> {
    let mut axes: Vec<_> = (0..order.len()).collect();
    axes.sort_unstable_by_key(|&axis| order[axis]);
    axes
}

impl<'b> NodeValue<'b> {
    pub fn new(held: Tensor<'b>, element: Element) -> Self {
        let held = if element == Element::I64 { wide::narrowed(held) } else { held };
        Self::of(Form::Plain(held), element)
    }

    pub fn of(form: Form<'b>, element: Element) -> Self {
        Self { element, order: (0..form.shape().len()).collect(), form }
    }

    /// Another tensor of this type.
    pub fn like(&self, held: Tensor<'b>) -> Self {
        Self::new(held, self.element)
    }

    /// Another tensor of this type, whose dimensions are kept in this order.
    pub fn with(&self, form: Form<'b>) -> Self {
        Self { element: self.element, form, order: self.order.clone() }
    }

    pub fn rank(&self) -> usize {
        self.order.len()
    }

    pub fn shape(&self) -> Vec<usize> {
        let kept = self.form.shape();
        self.order.iter().map(|&axis| kept.get(axis).copied().unwrap_or(1)).collect()
    }

    pub fn count(&self) -> usize {
        count(&self.form.shape())
    }

    /// What is held, with ONNX's order of dimensions.
    pub fn tensor(&self) -> Tensor<'b> {
        self.form.tensor().transpose(&self.order)
    }

    /// The same with each int64 as an i64.
    pub fn wide(&self) -> Tensor<'b> {
        if self.element == Element::I64 { wide::widened(self.tensor()) } else { self.tensor() }
    }

    pub fn floats(&self) -> Result<Tensor<'b>> {
        if self.element.is_float() { Ok(self.tensor()) } else { Err(Fault::Types) }
    }

    /// As i32.
    pub fn indices(&self) -> Result<Tensor<'b>> {
        match self.element {
            Element::Signed(_) => Ok(wide::as_indices(self.tensor())),
            _ => Err(Fault::Types),
        }
    }

    /// Dimension `i` of the result is dimension `axes[i]` of this tensor. Nothing is written.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        Self { order: axes.iter().map(|&axis| self.order[axis]).collect(), ..self.clone() }
    }

    /// `[batch, channels, ..spatial]` as `[batch, ..spatial, channels]`.
    pub fn channels_last(&self) -> Result<Self> {
        match self.rank() {
            ..2 => Err(Fault::Shapes),
            rank => Ok(self.permuted(&[0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>())),
        }
    }

    /// The reverse.
    pub fn channels_first(&self) -> Self {
        self.permuted(&[0, self.rank() - 1].into_iter().chain(1..self.rank() - 1).collect::<Vec<_>>())
    }

    /// One item for each of ONNX's dimensions, in the order in which those are kept.
    pub fn as_kept<T: Clone>(&self, items: &[T]) -> Vec<T> {
        inverse(&self.order).into_iter().map(|axis| items[axis].clone()).collect()
    }

    /// What `movement` makes of it, which only copies elements.
    pub fn moved(&self, movement: impl FnOnce(Tensor<'b>) -> Result<Tensor<'b>>) -> Result<Self> {
        Ok(Self::of(self.form.moved(|it| movement(it.transpose(&self.order)))?, self.element))
    }

    /// The same for a movement that takes and gives the dimensions as they are kept.
    pub fn moved_as_kept(&self, movement: impl FnOnce(Tensor<'b>) -> Tensor<'b>) -> Self {
        let Ok(form) = self.form.moved(|it| Ok::<_, std::convert::Infallible>(movement(it)));
        self.with(form)
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if shape == self.shape() { Ok(self.clone()) } else { self.moved(|it| Ok(it.reshape(shape))) }
    }

    /// The same tensor, with new dimensions in front if need be, and kept in `order`.
    pub fn kept_in(&self, order: &[usize]) -> Result<Self> {
        if self.order == order {
            return Ok(self.clone());
        }
        let shape =
            [vec![1; order.len().checked_sub(self.rank()).ok_or(Fault::Shapes)?], self.shape()].concat();
        let turned = self.reshape(&shape)?.permuted(&inverse(order)).moved(Ok)?;
        Ok(Self { order: order.to_vec(), ..turned })
    }

    pub fn scaled(&self) -> Option<&Scaled<'b>> {
        if let Form::Scaled(scaled) = &self.form { Some(scaled) } else { None }
    }

    /// The phases of a transposed convolution as a tensor of their own, if they are not yet interleaved.
    pub fn phased(&self) -> Option<(Self, Phases)> {
        let Form::Phased(blocks, phases) = &self.form else { return None };
        Some((self.with(Form::clone(blocks)), *phases))
    }

    /// The reverse. Its channels are kept last.
    pub fn interleaved(&self, phases: Phases) -> Self {
        self.with(match self.element {
            Element::F32 => Form::Phased(self.form.clone().into(), phases),
            _ => Form::Plain(phases.interleaved(self.form.tensor())),
        })
    }

    /// The int8 behind a quantised tensor, and what it stands for.
    pub fn quantized(&self) -> Option<(Self, Affine)> {
        let scaled = self.scaled()?;
        let affine = scaled.affine().filter(|it| it.stored == Dtype::I8)?;
        Some((Self { element: Element::Signed(8), ..self.with(scaled.stored.clone()) }, affine))
    }

    /// These integers as the floats that are `scale` times as much.
    pub fn times(&self, scale: f64, element: Element) -> Self {
        let builder = self.form.builder();
        let (scale, zero) = (builder.floats(&[], &[scale as f32]), builder.zeros(&[], Dtype::I32));
        Self { element, ..self.with(Scaled::form(self.form.clone(), scale, zero)) }
    }

    /// The order in which to compute with all of `operands`: that of the largest, so that it need not be transposed.
    pub fn common_order(operands: &[&Self]) -> Vec<usize> {
        let rank = operands.iter().map(|it| it.rank()).max().unwrap_or(0);
        let computed = operands.iter().rev().filter(|it| it.rank() == rank && !it.form.is_known());
        let largest = computed.max_by_key(|it| (it.count(), !it.order.is_sorted()));
        largest.map_or_else(|| (0..rank).collect(), |it| it.order.clone())
    }
}

/// `x` as an operand of a result of so many `elements`. IREE would compute a small one again for each.
pub fn once(x: Tensor, elements: usize) -> Tensor {
    const MANY: usize = 1024;
    if elements >= MANY && x.count() * 8 <= elements { x.stored() } else { x }
}

/// Computes each element from what is held of `operands`, which are broadcast.
pub fn map<'b, const N: usize>(
    operands: [&NodeValue<'b>; N],
    element: Element,
    body: impl Fn([Value<'b>; N]) -> Value<'b>,
) -> Result<NodeValue<'b>> {
    map_all(&operands, element, |all| body(std::array::from_fn(|index| all[index])))
}

/// The same for any number of operands but 0.
pub fn map_all<'b>(
    operands: &[&NodeValue<'b>],
    element: Element,
    body: impl Fn(&[Value<'b>]) -> Value<'b>,
) -> Result<NodeValue<'b>> {
    let (builder, order) = (operands[0].form.builder(), NodeValue::common_order(operands));
    broadcast(operands.iter().map(|it| it.shape()))?;
    if let Some((blocks, phases)) = blocks(operands, &order) {
        let body: &dyn Fn(&[Value<'b>]) -> Value<'b> = &body;
        return Ok(map_all(&Vec::from_iter(&blocks), element, body)?.kept_in(&order)?.interleaved(phases));
    }
    if let Some((index, tables)) = tables(operands, &order).filter(|_| element.scalar() != Dtype::I64) {
        let entries = builder.map_to(&tables, &[256], &body);
        if entries.is_known() {
            let layers = chain(operands, builder.layer());
            return Ok(NodeValue { element, form: Form::Table { index, entries, layers }, order });
        }
    }
    let kept = |it: &&NodeValue<'b>| match order.is_sorted() {
        true => Ok(it.tensor()),
        false => Ok(it.kept_in(&order)?.form.tensor()),
    };
    let tensors: Vec<_> = operands.iter().map(kept).collect::<Result<_>>()?;
    let shape = broadcast(tensors.iter().map(|it| it.shape()))?;
    let result =
        builder.map_to(&Vec::from_iter(tensors.iter().map(|&it| once(it, count(&shape)))), &shape, body);
    Ok(NodeValue { order, ..NodeValue::new(result, element) })
}

/// The operands before they are interleaved, if all that is not a single number has the same phases.
fn blocks<'b>(operands: &[&NodeValue<'b>], order: &[usize]) -> Option<(Vec<NodeValue<'b>>, Phases)> {
    let (first, phases) = operands.iter().find_map(|it| it.phased())?;
    let is_alike =
        |(it, own): &(NodeValue, Phases)| *own == phases && it.order == order && it.shape() == first.shape();
    let before = |it: &&NodeValue<'b>| match it.phased() {
        None if it.count() == 1 => it.reshape(&[]).ok(),
        phased => phased.filter(is_alike).map(|it| it.0),
    };
    Some((operands.iter().map(before).collect::<Option<_>>()?, phases))
}

/// The names of the first nodes that made the tables of `operands`, and then `last`.
fn chain(operands: &[&NodeValue], last: String) -> Vec<String> {
    const MOST: usize = 16;
    let mut names = Vec::new();
    for name in operands.iter().flat_map(|it| it.form.layers()).chain([&last]) {
        names.extend((names.len() < MOST && !names.contains(name)).then(|| name.clone()));
    }
    names
}

/// The one quantised tensor of which all that is not a single number is a function, and the entries of each.
fn tables<'b>(operands: &[&NodeValue<'b>], order: &[usize]) -> Option<(Tensor<'b>, Vec<Tensor<'b>>)> {
    let mut common = None;
    let entries = |operand: &&NodeValue<'b>| {
        if operand.count() == 1 && operand.form.is_known() {
            return Some(operand.form.tensor().reshape(&[]));
        }
        let [index, entries] = operand.form.as_table()?;
        (*common.get_or_insert(index) == index && operand.order == order).then_some(entries)
    };
    let all = operands.iter().map(entries).collect::<Option<_>>()?;
    Some((common?, all))
}
