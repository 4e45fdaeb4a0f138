//! The dispatches of a program, and the functions that they run.

use std::collections::{HashMap, HashSet};

use coralnpu_mlir::{Attribute, Module, Operation, Type, Value};

use super::byte_size;

/// One `flow.dispatch`.
#[derive(Clone)]
pub struct Site<'m> {
    pub op: Operation<'m>,
    pub executable: String,
    pub export: String,
    /// The `func.func` in the executable. Several sites may share one.
    pub function: Operation<'m>,
}

/// One argument of a dispatch's function.
#[derive(Clone, Copy)]
pub struct Binding<'m> {
    /// The operand, if the dispatch reads one.
    pub before: Option<Value<'m>>,
    /// The result, if the dispatch writes one.
    pub after: Option<Value<'m>>,
}

impl<'m> Binding<'m> {
    pub fn ty(self) -> Type<'m> {
        self.before.or(self.after).expect("a binding is an operand or a result").ty()
    }
}

/// Every operation outside executables, in program order.
pub fn program<'m>(module: &'m Module<'_>) -> Vec<Operation<'m>> {
    let top_level = module.operation().children().into_iter();
    top_level.filter(|op| !op.name().ends_with(".executable")).flat_map(Operation::walk).collect()
}

/// The function of each dispatch, once however many run it.
pub fn dispatched_functions<'m>(module: &'m Module<'_>) -> Vec<Operation<'m>> {
    let mut seen = HashSet::new();
    Site::all(module)
        .into_iter()
        .map(|site| site.function)
        .filter(|&function| seen.insert(function))
        .collect()
}

/// The entry points of a module that IREE has not yet converted.
pub fn public_functions<'m>(module: &'m Module<'_>) -> Vec<Operation<'m>> {
    module
        .operation()
        .children()
        .into_iter()
        .filter(|&op| op.name() == "func.func" && is_public(op))
        .collect()
}

pub fn is_public(symbol: Operation<'_>) -> bool {
    symbol.attribute("sym_visibility").and_then(Attribute::as_string).is_none_or(|it| it == "public")
}

/// For each result of a `flow.dispatch`, the argument that it overwrites.
pub fn tied_arguments(dispatch: Operation<'_>) -> Vec<Option<usize>> {
    let ties = dispatch.attribute("tied_operands").and_then(Attribute::as_array).unwrap_or_default();
    let tie = |result: usize| usize::try_from(ties.get(result)?.as_integer()?).ok();
    (0..dispatch.results().len()).map(tie).collect()
}

impl<'m> Site<'m> {
    /// In program order. Dispatches of executables that are already code for some device are left out.
    pub fn all(module: &'m Module<'_>) -> Vec<Self> {
        let symbols = module.symbols();
        let dispatches = program(module).into_iter().filter(|op| op.name() == "flow.dispatch");
        dispatches.filter_map(|op| Self::resolve(op, &symbols)).collect()
    }

    fn resolve(op: Operation<'m>, symbols: &HashMap<String, Operation<'m>>) -> Option<Self> {
        let [entry_point] = op.attribute("entry_points")?.as_array()?.try_into().ok()?;
        let [executable, export] = entry_point.as_symbol()?.try_into().ok()?;
        let source = symbols.get(&executable).filter(|op| op.name() == "flow.executable")?;
        let named = |parent: Operation<'m>, name: &str| {
            parent.children().into_iter().find(|child| child.symbol_name().as_deref() == Some(name))
        };
        let function = named(*source, &export)?.attribute("function_ref")?.as_flat_symbol()?;
        let function = named(source.child("builtin.module")?, &function)?;
        let site = Self { op, executable, export, function };
        (function.body()?.arguments().len() == site.bindings().len()).then_some(site)
    }

    /// The operands that are passed to the function, tensors and scalars alike.
    pub fn arguments(&self) -> Vec<Value<'m>> {
        self.op.operand_group(1)
    }

    /// The dynamic dimensions of the arguments, then those of the results.
    pub fn dynamic_sizes(&self) -> Vec<Value<'m>> {
        [self.op.operand_group(2), self.op.operand_group(3)].concat()
    }

    /// For each result, the argument that it overwrites.
    pub fn tied_arguments(&self) -> Vec<Option<usize>> {
        tied_arguments(self.op)
    }

    /// The arguments, then the results that are tied to none.
    pub fn bindings(&self) -> Vec<Binding<'m>> {
        let mut bindings: Vec<_> =
            self.arguments().into_iter().map(|it| Binding { before: Some(it), after: None }).collect();
        for (result, tie) in self.op.results().into_iter().zip(self.tied_arguments()) {
            match tie {
                Some(argument) => bindings[argument].after = Some(result),
                None => bindings.push(Binding { before: None, after: Some(result) }),
            }
        }
        bindings
    }

    /// The model's own name for the layer, else its place in the source, else the name of the export.
    pub fn layer(&self) -> String {
        let location = self.op.location();
        // TensorFlow joins the names of fused operations with semicolons.
        let name =
            location.name().and_then(|name| name.split(';').find(|it| !it.is_empty()).map(str::to_owned));
        name.or_else(|| location.position()).unwrap_or_else(|| self.export.clone())
    }
}

pub const IMPORT: &str = "hal.tensor.import";
pub const EXPORT: &str = "hal.tensor.export";
pub const BARRIER: &str = "util.optimization_barrier";

/// The value that `value` is an alias of, or itself.
pub fn before_aliases(mut value: Value<'_>) -> Value<'_> {
    while let Some(alias) = value.producer().filter(|&op| is_alias(op)) {
        value = alias.operands()[0];
    }
    value
}

/// Whether the result of an operation is the bytes of its operand, and both are of static shape.
pub fn is_alias(op: Operation<'_>) -> bool {
    let is_same = |operand: Value| {
        let bytes = byte_size(operand.ty());
        operand.ty().is_tensor() && bytes.is_some() && bytes == byte_size(op.result().ty())
    };
    matches!(op.name(), "flow.tensor.reshape" | "flow.tensor.bitcast" | BARRIER)
        && matches!(op.operands()[..], [operand] if is_same(operand))
}
