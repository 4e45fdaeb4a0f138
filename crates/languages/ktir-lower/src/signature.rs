//! What the compiled function takes and gives, and what is refused before any of it is lowered.

use std::collections::HashSet;

use coralnpu_ktir::ir::{Binding, Dtype, Function, Kind, Op, Pointers, Space, Type};
use coralnpu_ktir::tensor::dense_strides;

use crate::refusal;

const MAX_ARRAY_ELEMENTS: usize = 1 << 30;

/// What becomes of one argument of the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A scalar with a binding, which is compiled in and is not passed.
    Constant,
    Scalar,
    /// A tensor, in which `None` is a dynamic extent. It is also a result if it `is_written`.
    Array {
        extents: Vec<Option<usize>>,
        element: Dtype,
        is_written: bool,
    },
}

/// An array with no binding has the shape of its views, if they show all of it, and else their rank.
pub fn signature(function: &Function) -> coralnpu_ktir::Result<Vec<Parameter>> {
    let (pointers, ops) = (Pointers::of(function), function.body.walk());
    // A kernel of the first kinds is told so, whatever else it has.
    let by_name =
        ops.iter().find(|op| matches!(op.kind, Kind::Produce(..) | Kind::Reduce(..) | Kind::Distributed));
    if let Some(op) = by_name {
        let what = if matches!(op.kind, Kind::Distributed) { "distributed views" } else { "inter-tile ops" };
        return Err(refusal(
            op.position,
            format!("{} has no lowering; {what} run only in the interpreter", op.definition.name),
        ));
    }
    for op in &ops {
        let Kind::View(view) = &op.kind else { continue };
        if view.space != Space::Hbm {
            return Err(refusal(op.position, "the view is in LX, which only the interpreter has"));
        } else if pointers.base(op.results[0]).is_none() {
            return Err(refusal(op.position, "the view's address is not an offset from one array argument"));
        }
    }
    let stored = |op: &&Op| pointers.base(*op.operands.get(1).filter(|_| matches!(op.kind, Kind::Store))?);
    let written: HashSet<_> = ops.iter().filter_map(stored).collect();
    let parameter = |(index, views): (usize, Vec<&Op>)| {
        let (argument, is_written) = (function.body.arguments[index], written.contains(&index));
        let (extents, element) = match (&function.bindings[index], views.first()) {
            (Some(Binding::Scalar(_)), _) => return Ok(Parameter::Constant),
            (Some(Binding::Array(shape, element)), _) => {
                (shape.iter().copied().map(Some).collect(), element.stored())
            }
            (None, None) => return Ok(Parameter::Scalar),
            (None, Some(first)) => {
                let ty = function.ty(first.results[0]);
                let size = |op: &&Op| {
                    whole_shape(function, op)
                        .filter(|_| op.operands[0] == argument)
                        .map(|it| it.iter().product::<usize>())
                };
                let shape = whole_shape(function, first)
                    .filter(|_| views.iter().all(|op| size(op).is_some() && size(op) <= size(first)));
                (
                    shape.map_or(vec![None; ty.rank().max(1)], |it| it.into_iter().map(Some).collect()),
                    ty.element().stored(),
                )
            }
        };
        let name = &function.values[argument].name;
        if let Some(op) = views.iter().find(|op| function.ty(op.results[0]).element().stored() != element) {
            return Err(refusal(
                op.position,
                format!("{name} holds {element}, and this view has another type"),
            ));
        }
        match extents.iter().flatten().try_fold(1, |size: usize, &extent| size.checked_mul(extent)) {
            Some(1..=MAX_ARRAY_ELEMENTS) => Ok(Parameter::Array { extents, element, is_written }),
            _ => Err(refusal(function.position, format!("{name} must have between 1 and 2^30 elements"))),
        }
    };
    pointers.views(function).into_iter().enumerate().map(parameter).collect()
}

/// The shape of a view that is static and has no gaps.
fn whole_shape(function: &Function, op: &Op) -> Option<Vec<usize>> {
    let (Kind::View(view), Type::View(extents, _)) = (&op.kind, function.ty(op.results[0])) else {
        return None;
    };
    let shape: Vec<_> = extents.iter().copied().collect::<Option<_>>()?;
    shape
        .iter()
        .try_fold(1, |size: usize, &extent| size.checked_mul(extent.max(1)))
        .filter(|size| size >> 40 == 0)?;
    let agrees =
        |((stride, dense), extent): ((&Option<i64>, i64), &usize)| *extent == 1 || *stride == Some(dense);
    view.strides.iter().zip(dense_strides(&shape)).zip(&shape).all(agrees).then_some(shape)
}
