//! Any operation, in MLIR's generic form. It serves the dialects of TOSA and of the host.

use std::fmt::Display;

use coralnpu_mlir_text::syntax::{commas, tensor_type};
use coralnpu_mlir_text::{Region, Type};

use super::{Builder, Scalar, Value};

/// An operation, until [`Op::results`] writes it.
#[must_use]
pub struct Op<'b> {
    builder: &'b Builder,
    name: &'static str,
    /// The name and the type of each.
    operands: Vec<(String, String)>,
    properties: Vec<String>,
    region: String,
}

impl Builder {
    pub(super) fn op<'b>(&'b self, name: &'static str, operands: &[Value<'b>]) -> Op<'b> {
        let op =
            Op { builder: self, name, operands: Vec::new(), properties: Vec::new(), region: String::new() };
        operands.iter().copied().fold(op, Op::operand)
    }
}

impl<'b> Op<'b> {
    pub fn operand(mut self, value: Value) -> Self {
        let value = value.written();
        self.operands.push((value.to_string(), value.ty().to_string()));
        self
    }

    /// Adds an operand that is one of TOSA's lists of sizes.
    pub fn sizes(mut self, sizes: &[usize]) -> Self {
        let items = if sizes.is_empty() { String::new() } else { format!("{sizes:?}") };
        let values = format!("dense<{items}> : {}", tensor_type(&[sizes.len()], Scalar::Index));
        let ty = format!("!tosa.shape<{}>", sizes.len());
        let op = format_args!("\"tosa.const_shape\"() <{{values = {values}}}> : () -> {ty}");
        self.operands.push((self.builder.out.borrow_mut().untyped(op).to_string(), ty));
        self
    }

    pub fn with(mut self, property: &str, value: impl Display) -> Self {
        self.properties.push(format!("{property} = {value}"));
        self
    }

    /// How many of the operands each group has.
    pub fn segments(self, sizes: &[usize]) -> Self {
        self.with("operandSegmentSizes", format!("array<i32: {}>", commas(sizes)))
    }

    pub fn region(self, region: &Region) -> Self {
        Self { region: format!(" ({region})"), ..self }
    }

    pub fn result(self, ty: Type) -> Value<'b> {
        self.results([ty])[0]
    }

    pub fn results<const N: usize>(self, types: [Type; N]) -> [Value<'b>; N] {
        let Self { builder, name, operands, properties, region } = self;
        let properties =
            if properties.is_empty() { String::new() } else { format!(" <{{{}}}>", commas(&properties)) };
        let signature = format!("({}) -> ({})", commas(operands.iter().map(|it| &it.1)), commas(&types));
        let operands = commas(operands.iter().map(|it| &it.0));
        let op = format_args!("\"{name}\"({operands}){properties}{region} : {signature}");
        builder.keep_all(builder.out.borrow_mut().values(&types, op))
    }
}
