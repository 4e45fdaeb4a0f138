//! Any operation on tensors, in MLIR's generic form. It serves the dialects that have no builder of their own.

use std::fmt::Display;

use coralnpu_mlir_text::syntax::{commas, types};
use coralnpu_mlir_text::{self as text, Dtype, Type};

use super::tensor::written;
use super::{Builder, Result, Tensor, Value};

/// An operation, until [`Op::results`] writes it. Nothing checks it before IREE does.
#[must_use]
pub struct Op<'b> {
    builder: &'b Builder,
    name: &'static str,
    operands: Vec<text::Value>,
    properties: Vec<String>,
    mark: Option<&'static str>,
    regions: Vec<text::Region>,
}

impl Builder {
    pub fn op<'b>(&'b self, name: &'static str, operands: &[Tensor<'b>]) -> Op<'b> {
        Op {
            builder: self,
            name,
            operands: written(operands),
            properties: Vec::new(),
            mark: None,
            regions: Vec::new(),
        }
    }
}

impl<'b> Op<'b> {
    pub fn tensors(mut self, tensors: &[Tensor]) -> Self {
        self.operands.extend(written(tensors));
        self
    }

    pub fn scalars(mut self, values: &[Value]) -> Self {
        self.operands.extend(values.iter().map(|value| value.written()));
        self
    }

    pub fn with(mut self, property: &str, value: impl Display) -> Self {
        self.properties.push(format!("{property} = {value}"));
        self
    }

    /// Adds an attribute without a value, which is not the operation's own.
    pub fn marked(self, mark: &'static str) -> Self {
        Self { mark: Some(mark), ..self }
    }

    /// How many of the operands each group has.
    pub fn segments(self, sizes: &[usize]) -> Self {
        self.with("operandSegmentSizes", format!("array<i32: {}>", commas(sizes)))
    }

    /// Adds a region from scalars of the types `elements` to one.
    pub fn scalar_region(
        mut self,
        elements: &[Dtype],
        terminator: &str,
        body: impl FnOnce(&[Value<'b>]) -> Value<'b>,
    ) -> Self {
        let values: Vec<_> = elements.iter().map(|&element| self.builder.scalar_argument(element)).collect();
        let (arguments, opened): (Vec<_>, _) =
            (values.iter().map(|it| it.written()).collect(), self.builder.open());
        let result = body(&values).written();
        self.regions.push(self.builder.close(opened, &arguments, terminator, &[result]));
        self
    }

    /// Adds a region that takes tensors of the types of `like`. Its terminator takes a scalar, if `body` gives one,
    /// and then the tensors.
    pub fn region(
        mut self,
        like: &[Tensor<'b>],
        terminator: &str,
        body: impl FnOnce(&[Tensor<'b>]) -> Result<(Option<Value<'b>>, Vec<Tensor<'b>>)>,
    ) -> Result<Self> {
        let builder = self.builder;
        let arguments: Vec<_> = like.iter().map(|it| builder.argument(&it.shape(), it.element())).collect();
        let opened = builder.open();
        let (scalar, tensors) = body(&arguments).inspect_err(|_| builder.out.borrow_mut().rewind(opened))?;
        let terminator = scalar.map_or(terminator.to_owned(), |it| format!("{terminator}({})", it.written()));
        self.regions.push(builder.close(opened, &written(&arguments), &terminator, &written(&tensors)));
        Ok(self)
    }

    pub fn result(self, shape: &[usize], element: Dtype) -> Tensor<'b> {
        self.results(&[(shape.to_vec(), element)])[0]
    }

    /// With results of the types of `like`.
    pub fn results_like(self, like: &[Tensor]) -> Vec<Tensor<'b>> {
        self.results(&like.iter().map(|it| (it.shape(), it.element())).collect::<Vec<_>>())
    }

    pub fn results(self, results: &[(Vec<usize>, Dtype)]) -> Vec<Tensor<'b>> {
        let Self { builder, name, operands, properties, mark, regions } = self;
        let mark = mark.map(|it| format!(" {{{it}}}")).unwrap_or_default();
        results.iter().for_each(|(shape, _)| _ = builder.allows(shape));
        let results: Vec<_> = results.iter().map(|(shape, element)| Type::tensor(shape, *element)).collect();
        let properties =
            if properties.is_empty() { String::new() } else { format!(" <{{{}}}>", commas(&properties)) };
        let regions = if regions.is_empty() { String::new() } else { format!(" ({})", commas(&regions)) };
        let signature = format!("({}) -> ({})", types(&operands), commas(&results));
        let op = format_args!("\"{name}\"({}){properties}{regions}{mark} : {signature}", commas(&operands));
        let written = builder.out.borrow_mut().values(&results, op);
        builder.keep_all(written)
    }
}
