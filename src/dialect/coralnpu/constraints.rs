//! The checks that `tablegen/CoralNPU.td` names, for the constraints that IRDL cannot state.

use std::collections::HashSet;

use coralnpu_mlir::{Attribute, Operation, Type};

use super::{BIND, KERNEL, LAUNCH, VIEW};

pub fn is_plain_tensor(ty: Type<'_>) -> bool {
    ty.is_tensor() && !ty.has_encoding()
}

pub fn has_sizes(op: Operation<'_>) -> bool {
    let tensor = if op.name() == BIND { op.operands()[0] } else { op.result() };
    op.operands().len() == 1 + tensor.ty().dynamic_dimensions()
}

pub fn is_byte_string(attribute: Attribute<'_>) -> bool {
    attribute.elements_type().is_some_and(|ty| ty.dimensions().len() == 1 && ty.element().to_string() == "i8")
}

pub fn is_flat_symbol(attribute: Attribute<'_>) -> bool {
    attribute.as_flat_symbol().is_some()
}

pub fn is_integer_array(attribute: Attribute<'_>) -> bool {
    attribute.as_integers().is_some()
}

pub fn is_in_module(op: Operation<'_>) -> bool {
    op.parent().is_some_and(|parent| parent.name() == "builtin.module")
}

pub fn names_kernel(launch: Operation<'_>) -> bool {
    let name = launch.attribute("kernel").and_then(Attribute::as_flat_symbol);
    let module = launch.ancestors().find(|op| op.name() == "builtin.module");
    module.is_some_and(|module| {
        module.children().iter().any(|op| op.name() == KERNEL && op.symbol_name() == name)
    })
}

pub fn inputs_are_bound(launch: Operation<'_>) -> bool {
    launch.operands().iter().all(|input| input.produced_by(BIND).is_some())
}

pub fn outputs_are_viewed(launch: Operation<'_>) -> bool {
    launch.results().iter().all(|output| matches!(output.users()[..], [user] if user.name() == VIEW))
}

pub fn ties_are_valid(launch: Operation<'_>) -> bool {
    let ties = launch.attribute("tied_inputs").and_then(Attribute::as_integers).unwrap_or_default();
    let (inputs, mut taken) = (0..launch.operands().len() as i64, HashSet::new());
    ties.len() == launch.results().len()
        && ties.iter().all(|tie| *tie == -1 || inputs.contains(tie) && taken.insert(tie))
}

pub fn buffer_is_launched(view: Operation<'_>) -> bool {
    view.operands()[0].produced_by(LAUNCH).is_some()
}
