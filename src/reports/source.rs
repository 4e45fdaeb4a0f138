//! The function that a dispatch ran before it became a kernel. Its executable stays until after the reports.

use std::collections::HashMap;

use coralnpu_inspect::report::affinity::Size;
use coralnpu_mlir::{Module, Operation, Type};

/// How IREE prints the type of a binding, which has no C API.
const BINDING_PREFIX: &str = "!iree_tensor_ext.dispatch.tensor<";

pub struct Sources<'m>(HashMap<String, Operation<'m>>);

#[derive(Clone, Copy)]
pub struct Source<'m>(Operation<'m>);

impl<'m> Sources<'m> {
    pub fn new(module: &'m Module<'_>) -> Self {
        Self(module.symbols())
    }

    pub fn find(&self, executable: &str, export: &str) -> Option<Source<'m>> {
        let named = |parent: Operation<'m>, name: &str| {
            parent.children().into_iter().find(|child| child.symbol_name().as_deref() == Some(name))
        };
        let executable = *self.0.get(executable)?;
        let function = named(executable, export)?.attribute("function_ref")?.as_flat_symbol()?;
        named(executable.child("builtin.module")?, &function).map(Source)
    }
}

impl<'m> Source<'m> {
    /// `file:line:column`, else the model's name for the layer.
    pub fn location(self) -> Option<String> {
        self.0.location().position().or_else(|| self.0.location().name())
    }

    /// The type of each tensor that it reads or writes.
    pub fn bindings(self) -> Vec<Type<'m>> {
        let tensor = |ty: Type<'m>| {
            let text = ty.to_string();
            let (_access, tensor) = text.strip_prefix(BINDING_PREFIX)?.strip_suffix('>')?.split_once(':')?;
            self.0.context().parse_type(tensor)
        };
        self.parameters().into_iter().filter_map(tensor).collect()
    }

    pub fn parameters(self) -> Vec<Type<'m>> {
        self.0.body().into_iter().flat_map(|body| body.arguments()).map(|argument| argument.ty()).collect()
    }

    /// `None` if a shape is dynamic.
    pub fn size(self) -> Option<Size> {
        let mut size = Size { operations: self.0.walk().len() as u64 - 1, ..Size::default() };
        for tensor in self.bindings() {
            let elements =
                tensor.shape()?.into_iter().map(|extent| extent as u64).fold(1, u64::saturating_mul);
            let bits = tensor.element().scalar().map_or(32, |scalar| scalar.stored().bits());
            size.elements = size.elements.saturating_add(elements);
            size.bytes = size.bytes.saturating_add(elements.saturating_mul(bits.into()).div_ceil(8));
        }
        Some(size)
    }
}
