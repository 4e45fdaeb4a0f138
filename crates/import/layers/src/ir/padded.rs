//! Dimensions whose length is known only at run time, up to a bound.
//!
//! The function that computes is static: its tensors are padded, and it takes each length as one more argument. A
//! function with dynamic shapes around it checks the lengths, pads the arguments and cuts the results.

use coralnpu_mlir_text::syntax::{commas, quoted, tensor_type, types};
use coralnpu_mlir_text::{self as text, DYNAMIC, Dtype, Type};

use super::tensor::written;
use super::{Builder, Seen, Tensor, attributes};

/// The length of the dimension with this number, plus `extra`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Length {
    pub dimension: usize,
    pub extra: i64,
}

/// For each axis that is padded, a length and the factor with which that gives its size.
pub type Sizes = Vec<Option<(Length, usize)>>;

pub struct Dimension<'b> {
    pub name: String,
    pub most: usize,
    /// The argument that has its length, as an i32.
    pub length: Tensor<'b>,
}

/// An argument or a result.
pub struct Port<'b> {
    pub padded: Tensor<'b>,
    pub seen: Seen,
    pub sizes: Sizes,
}

impl Port<'_> {
    fn shape(&self) -> Vec<usize> {
        self.padded
            .shape()
            .into_iter()
            .zip(&self.sizes)
            .map(|(size, it)| it.map_or(size, |_| DYNAMIC))
            .collect()
    }

    fn declared(&self) -> String {
        self.seen.declared(&self.shape(), self.padded.element())
    }

    /// The part of the padded tensor that has the `sizes` that are not static.
    fn part(&self, mut sizes: impl FnMut(usize, (Length, usize)) -> text::Value) -> String {
        let all: Vec<String> = (self.padded.shape().into_iter().zip(&self.sizes).enumerate())
            .map(|(axis, (size, it))| it.map_or(size.to_string(), |it| sizes(axis, it).to_string()))
            .collect();
        let [zeros, ones] = [0, 1].map(|it| commas(vec![it; all.len()]).to_string());
        format!("[{zeros}] [{}] [{ones}]", commas(&all))
    }
}

impl<'b> Tensor<'b> {
    /// Tells the plugin that each element of this vector is the length of a dimension that has room for as many.
    pub fn as_length(self) -> Self {
        self.marked("coralnpu.length")
    }

    /// Tells the plugin that nothing uses the padding of this result.
    pub fn with_unused_padding(self) -> Self {
        self.marked("coralnpu.padded")
    }

    fn marked(self, mark: &'static str) -> Self {
        self.builder.op("util.optimization_barrier", &[self]).marked(mark).results_like(&[self])[0]
    }
}

impl Builder {
    /// All that was built since the last function, and the function around it. The lengths of each pair must be `equal`.
    pub fn padding_function(
        &self,
        name: &str,
        [arguments, results]: [&[Port]; 2],
        dimensions: &[Dimension],
        equal: &[[Length; 2]],
        reflection: &[(&str, String)],
    ) -> String {
        let inner = quoted(&format!("{name}.padded")).to_string();
        let taken: Vec<_> =
            arguments.iter().map(|it| it.padded).chain(dimensions.iter().map(|it| it.length)).collect();
        let given: Vec<_> = results.iter().map(|it| it.padded).collect();
        let (parameters, result_types) = (written(&taken), Vec::from_iter(given.iter().map(|it| it.ty())));
        let head = format!(
            "private @{inner}({}) -> ({})",
            text::syntax::parameters(&parameters),
            commas(&result_types)
        );
        let computing = self.finish(head, &given);

        let mut outer =
            Outer { out: text::Builder::default(), dimensions, lengths: vec![None; dimensions.len()] };
        outer.out.locate(quoted(name));
        let values: Vec<_> = arguments
            .iter()
            .map(|it| outer.out.argument(Type::tensor(&it.shape(), it.padded.element())))
            .collect();
        let parts: Vec<_> =
            arguments.iter().zip(&values).map(|(port, value)| outer.measured(port, value)).collect();
        equal.iter().for_each(|&pair| outer.require_equal(pair));
        let mut operands: Vec<_> = arguments
            .iter()
            .zip(&values)
            .zip(parts)
            .map(|((port, value), part)| outer.padded(port, value, &part))
            .collect();
        operands.extend((0..dimensions.len()).map(|it| outer.length_argument(it)));
        let call = format_args!(
            "func.call @{inner}({}) : ({}) -> ({})",
            commas(&operands),
            types(&operands),
            commas(&result_types)
        );
        let padded = outer.out.values(&result_types, call);
        let cut: Vec<_> = results.iter().zip(padded).map(|(port, value)| outer.cut(port, value)).collect();
        let head = format!(
            "@{}({}) -> ({}) {}",
            quoted(name),
            commas(values.iter().zip(arguments).map(|(value, port)| format!("{value}: {}", port.declared()))),
            commas(results.iter().map(Port::declared)),
            attributes(reflection)
        );
        outer.out.function_with(head, &cut) + &computing
    }
}

struct Outer<'a, 'b> {
    out: text::Builder,
    dimensions: &'a [Dimension<'b>],
    /// Each is there once an argument has had its dimension.
    lengths: Vec<Option<text::Value>>,
}

impl Outer<'_, '_> {
    fn index(&mut self, value: i64) -> text::Value {
        self.out.constant(value, &Type::scalar(Dtype::Index))
    }

    fn require(&mut self, predicate: &str, a: &text::Value, b: &text::Value, message: &str) {
        let holds = self.out.compare(predicate, a, b);
        self.out.statement(format_args!("cf.assert {holds}, {}", quoted(message)));
    }

    fn value_of(&mut self, Length { dimension, extra }: Length) -> text::Value {
        let (length, extra) =
            (self.lengths[dimension].clone().expect("an argument has each dimension"), self.index(extra));
        self.out.elementwise("arith.addi", &[&length, &extra])
    }

    fn require_equal(&mut self, pair: [Length; 2]) {
        let [a, b] = pair.map(|it| self.value_of(it));
        let [left, right] = pair.map(|it| &self.dimensions[it.dimension].name);
        let more = pair[1].extra - pair[0].extra;
        self.require(
            "eq",
            &a,
            &b,
            &format!("the dimension {left:?} must be as long as {right:?}, plus {more}"),
        );
    }

    /// Takes the lengths of an argument, and gives its part of the padded tensor.
    fn measured(&mut self, port: &Port, value: &text::Value) -> String {
        port.part(|axis, (Length { dimension, .. }, _)| {
            let (axis, Dimension { name, most, .. }) = (self.index(axis as i64), &self.dimensions[dimension]);
            let size = self.out.value(axis.ty(), format_args!("tensor.dim {value}, {axis} : {}", value.ty()));
            if let Some(known) = self.lengths[dimension].clone() {
                self.require("eq", &size, &known, &format!("the inputs differ in the dimension {name:?}"));
            }
            let message = format!("the dimension {name:?} must have a length of 1 to {most}");
            let [least, most] = [1, *most as i64].map(|it| self.index(it));
            self.require("uge", &size, &least, &message);
            self.require("ule", &size, &most, &message);
            self.lengths[dimension] = Some(size.clone());
            size
        })
    }

    fn padded(&mut self, port: &Port, value: &text::Value, part: &str) -> text::Value {
        if value.ty() == &port.padded.ty() {
            return value.clone();
        }
        let room = self.out.empty(&port.padded.shape(), value.element());
        let (from, to) = (value.ty(), room.ty());
        let padded = self
            .out
            .value(to, format_args!("tensor.insert_slice {value} into {room}{part} : {from} into {to}"));
        self.out.value(to, format_args!("util.optimization_barrier {padded} : {to}"))
    }

    fn length_argument(&mut self, dimension: usize) -> text::Value {
        let length = self.value_of(Length { dimension, extra: 0 });
        let (word, ty) =
            (self.out.cast("arith.index_cast", &length, Dtype::I32), self.dimensions[dimension].length.ty());
        self.out.value(&ty, format_args!("flow.tensor.splat {word} : {ty}"))
    }

    fn cut(&mut self, port: &Port, padded: text::Value) -> text::Value {
        if port.sizes.iter().all(Option::is_none) {
            return padded;
        }
        let part = port.part(|_, (length, factor)| {
            let (length, factor) = (self.value_of(length), self.index(factor as i64));
            self.out.elementwise("arith.muli", &[&length, &factor])
        });
        let (shape, element) = (port.shape(), padded.element());
        let op = format_args!(
            "tensor.extract_slice {padded}{part} : {} to {}",
            padded.ty(),
            tensor_type(&shape, element)
        );
        self.out.value(&Type::tensor(&shape, element), op)
    }
}
