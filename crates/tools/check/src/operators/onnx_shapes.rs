//! The shapes of an ONNX graph's values: those that the file states, and those that follow for common operators.

use std::collections::HashMap;

use coralnpu_onnx::{Graph, Node, Size, Tensor};
use coralnpu_placement::macs::product;

/// A longer tensor is data, and not a shape or a list of axes.
const MAX_RANK: usize = 32;

const KEEP_SHAPE: &str = "Abs BatchNormalization Cast Ceil Celu Clip Cos DequantizeLinear Dropout \
    DynamicQuantizeLinear Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Identity \
    InstanceNormalization LRN LayerNormalization LeakyRelu Log LogSoftmax Mish Neg Not PRelu QuantizeLinear \
    Reciprocal Relu Round Selu Sigmoid Sin Softmax Softplus Softsign Sqrt Tanh";
const BROADCAST: &str = "Add And Div Equal Greater Less Max Mean Min Mul Or Pow Sub Sum Where";

type Shape = Vec<Size>;

#[derive(Default)]
struct Scope<'a> {
    shapes: HashMap<&'a str, Shape>,
    constants: HashMap<&'a str, &'a Tensor>,
}

/// The values in sight: those of the current graph, and of the graphs around it.
#[derive(Default)]
pub struct Scopes<'a>(Vec<Scope<'a>>);

impl<'a> Scopes<'a> {
    pub fn enter(&mut self, graph: &'a Graph) {
        let stated = graph.input.iter().chain(&graph.output).chain(&graph.value_info);
        let stated = stated.filter_map(|value| Some((value.name.as_str(), value.shape()?)));
        let constants = graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor));
        let shapes = stated.chain(constants.clone().map(|(name, tensor)| (name, tensor.shape())));
        let shapes = shapes.filter(|(_, shape)| shape.len() <= MAX_RANK).collect();
        self.0.push(Scope { shapes, constants: constants.collect() });
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn shape(&self, name: Option<&String>) -> Option<&[Size]> {
        self.0.iter().rev().find_map(|scope| scope.shapes.get(name?.as_str())).map(Vec::as_slice)
    }

    /// Completes the shape of the node's first result.
    pub fn infer(&mut self, node: &'a Node) {
        let Some(name) = node.output.first().filter(|_| node.is_standard()) else { return };
        let constant =
            node.attribute("value").and_then(|it| it.t.as_ref()).filter(|_| node.op_type == "Constant");
        let inferred = constant.map(Tensor::shape).or_else(|| self.result(node));
        let Some(scope) = self.0.last_mut() else { return };
        scope.constants.extend(constant.map(|tensor| (name.as_str(), tensor)));
        let Some(inferred) = inferred.filter(|shape| shape.len() <= MAX_RANK) else { return };
        let stated = scope.shapes.entry(name).or_insert_with(|| inferred.clone());
        if stated.len() == inferred.len() {
            stated.iter_mut().zip(inferred).for_each(|(size, inferred)| *size = size.or(inferred));
        }
    }

    /// A list that old operator sets give as an attribute, and new ones as the second input.
    fn list(&self, node: &Node, attribute: &str) -> Option<Vec<i64>> {
        let input = || {
            let name = node.input.get(1)?.as_str();
            let tensor = self.0.iter().rev().find_map(|scope| scope.constants.get(name))?;
            (tensor.int64_data.len().max(tensor.raw_data.len() / 8) <= 2 * MAX_RANK)
                .then(|| tensor.integers())?
        };
        node.attribute(attribute)
            .map(|it| it.ints.clone())
            .or_else(input)
            .filter(|it| it.len() <= 2 * MAX_RANK)
    }

    fn result(&self, node: &Node) -> Option<Shape> {
        let input = |index| self.shape(node.input.get(index));
        let integer = |name, default| node.attribute(name).map_or(default, |attribute| attribute.i);
        let (operator, x) = (node.op_type.as_str(), input(0)?);
        let is_among = |names: &str| names.split(' ').any(|name| name == operator);
        let axes =
            |rank| self.list(node, "axes")?.iter().map(|&it| axis(it, rank)).collect::<Option<Vec<_>>>();
        let second = || input(if operator.starts_with("QLinear") { 3 } else { 1 });
        match operator {
            _ if is_among(KEEP_SHAPE) => Some(x.into()),
            _ if is_among(BROADCAST) => (1..node.input.len())
                .try_fold(x.to_vec(), |shape, index| Some(broadcast(&shape, input(index)?))),
            "Conv" | "ConvInteger" | "QLinearConv" => {
                let (channels, kernel) = (*second()?.first()?, second()?.get(2..)?);
                window(node, x, channels, kernel)
            }
            "MaxPool" | "AveragePool" | "LpPool" => {
                let kernel = node.attribute("kernel_shape")?.ints.iter().map(|&size| size.try_into().ok());
                window(node, x, *x.get(1)?, &kernel.collect::<Vec<_>>())
            }
            "GlobalAveragePool" | "GlobalMaxPool" => Some(
                x.iter().enumerate().map(|(index, &size)| if index < 2 { size } else { Some(1) }).collect(),
            ),
            "Gemm" => {
                let (left, right) = (integer("transA", 0) != 0, integer("transB", 0) == 0);
                Some(vec![*x.get(usize::from(left))?, *second()?.get(usize::from(right))?])
            }
            "MatMul" | "MatMulInteger" | "QLinearMatMul" => matmul(x, second()?),
            "Flatten" => {
                let split = integer("axis", 1);
                let (rows, columns) = x.split_at(axis(split, x.len()).unwrap_or(x.len()));
                Some(vec![product(rows), product(columns)])
            }
            "Reshape" => reshape(x, &self.list(node, "shape")?, integer("allowzero", 0) != 0),
            "Transpose" => match node.attribute("perm") {
                Some(order) => order.ints.iter().map(|&index| Some(x[axis(index, x.len())?])).collect(),
                None => Some(x.iter().rev().copied().collect()),
            },
            "Concat" => {
                let (mut shape, along) = (x.to_vec(), axis(integer("axis", 1), x.len())?);
                let mut parts = (0..node.input.len()).map(|index| *input(index)?.get(along)?);
                shape[along] = parts.try_fold(0u64, |sum, size| sum.checked_add(size?));
                Some(shape)
            }
            "Pad" if node.input.get(3).is_none_or(String::is_empty) => {
                let pads = self.list(node, "pads").filter(|pads| pads.len() == 2 * x.len())?;
                let grown = |i: usize| x[i]?.checked_add_signed(pads[i].checked_add(pads[x.len() + i])?);
                Some((0..x.len()).map(grown).collect())
            }
            "Squeeze" => Some(without(x, &axes(x.len())?)),
            "Unsqueeze" => {
                let rank = x.len() + self.list(node, "axes")?.len();
                let (added, mut sizes) = (axes(rank)?, x.iter().copied());
                (0..rank)
                    .map(|index| if added.contains(&index) { Some(Some(1)) } else { sizes.next() })
                    .collect()
            }
            _ if operator.starts_with("Reduce") => {
                let reduced = axes(x.len()).filter(|axes| !axes.is_empty())?;
                let kept =
                    (0..x.len()).map(|index| if reduced.contains(&index) { Some(1) } else { x[index] });
                Some(if integer("keepdims", 1) == 0 { without(x, &reduced) } else { kept.collect() })
            }
            _ => None,
        }
    }
}

/// A negative axis counts from the end.
fn axis(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank)
}

fn without(shape: &[Size], axes: &[usize]) -> Shape {
    (0..shape.len()).filter(|index| !axes.contains(index)).map(|index| shape[index]).collect()
}

fn broadcast(a: &[Size], b: &[Size]) -> Shape {
    let from_end = |shape: &[Size], index| shape.iter().rev().nth(index).copied().unwrap_or(Some(1));
    let size = |index| match (from_end(a, index), from_end(b, index)) {
        (Some(1), size) | (size, Some(1)) => size,
        (a, b) => a.or(b),
    };
    (0..a.len().max(b.len())).rev().map(size).collect()
}

fn matmul(left: &[Size], right: &[Size]) -> Option<Shape> {
    match (left, right) {
        ([left @ .., m, _], [right @ .., _, n]) => Some([broadcast(left, right), vec![*m, *n]].concat()),
        ([batch @ .., _], [_]) => Some(batch.into()),
        ([_], [batch @ .., _, n]) => Some([batch, &[*n]].concat()),
        _ => None,
    }
}

fn reshape(x: &[Size], wanted: &[i64], zero_is_a_size: bool) -> Option<Shape> {
    let size = |(index, &size): (usize, &i64)| match size {
        0 if !zero_is_a_size => *x.get(index)?,
        _ => size.try_into().ok(),
    };
    let mut shape: Shape = wanted.iter().enumerate().map(size).collect();
    if let Some(rest) = wanted.iter().position(|&size| size == -1) {
        let others = product(&without(&shape, &[rest]));
        shape[rest] = product(x).zip(others).and_then(|(all, others)| all.checked_div(others));
    }
    Some(shape)
}

/// The result of sliding `kernel` over `x`, which is a batch of channels.
fn window(node: &Node, x: &[Size], channels: Size, kernel: &[Size]) -> Option<Shape> {
    let image = x.get(2..).filter(|image| image.len() == kernel.len())?;
    let setting = |name, index: usize, default| match node.attribute(name) {
        Some(attribute) => u64::try_from(*attribute.ints.get(index)?).ok(),
        None => Some(default),
    };
    let same = node.attribute("auto_pad").is_some_and(|attribute| attribute.s.starts_with(b"SAME"));
    let rounds_up = node.attribute("ceil_mode").is_some_and(|attribute| attribute.i != 0);
    let size = |index: usize| {
        let stride = setting("strides", index, 1).filter(|&stride| stride > 0)?;
        if same {
            return Some(image[index]?.div_ceil(stride));
        }
        let reach = kernel[index]?.checked_sub(1)?.checked_mul(setting("dilations", index, 1)?)?;
        let leading = image[index]?.checked_add(setting("pads", index, 0)?)?;
        let padded = leading.checked_add(setting("pads", image.len() + index, 0)?)?;
        let travel = padded.checked_sub(reach)?.checked_sub(1)?;
        // No window may start in the trailing padding.
        Some(if rounds_up {
            (travel.div_ceil(stride) + 1).min(leading.div_ceil(stride))
        } else {
            travel / stride + 1
        })
    };
    Some([x[0], channels].into_iter().chain((0..image.len()).map(size)).collect())
}
