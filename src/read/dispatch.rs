//! Reads the function of a dispatch into a [`Dispatch`], working back from its stores.

use std::collections::HashMap;
use std::sync::Arc;

use coralnpu_graph::{
    AffineExpr, Dispatch, Indexed, Loop, Slice, Store, Structured, TensorType, ValueId, ValueOp,
};
use coralnpu_mlir::{AffineKind, AffineMap, Attribute, Operation, Value};

use super::constant::{self, Contents};
use super::linalg::Linalg;
use super::site::Site;
use super::{Inexpressible, body, element, tensor_type};

pub const LOAD: &str = "iree_tensor_ext.dispatch.tensor.load";
const STORE: &str = "iree_tensor_ext.dispatch.tensor.store";

pub fn read(site: &Site<'_>) -> Result<Dispatch, Inexpressible> {
    let [block] = site.function.blocks()[..] else { return Err(Inexpressible::Form("it has branches")) };
    let mut reader =
        Reader { dispatch: Dispatch::default(), arguments: block.arguments(), values: HashMap::new() };
    for binding in site.bindings() {
        let ty = binding.ty();
        reader.dispatch.bindings.push(if ty.is_tensor() {
            tensor_type(ty)?
        } else {
            TensorType::new(&[], element(ty)?)
        });
    }
    for op in block.operations() {
        match op.name() {
            STORE => reader.store(op)?,
            LOAD if reader.is_stored_to(op.operands()[0])? => {
                return Err(Inexpressible::Form("it reads what it wrote"));
            }
            "func.return" => {}
            // Any other effect would be lost, since only what the stores use is read.
            _ if op.results().is_empty() || op.name().starts_with("scf.") => {
                return Err(Inexpressible::operation(op));
            }
            _ => {}
        }
    }
    Ok(reader.dispatch)
}

/// Reads a tensor that is computed from constants alone, as a dispatch with no bindings.
pub fn read_constant_expression(tensor: Value<'_>) -> Result<(Dispatch, ValueId), Inexpressible> {
    let mut reader = Reader { dispatch: Dispatch::default(), arguments: Vec::new(), values: HashMap::new() };
    let value = reader.tensor(tensor)?;
    Ok((reader.dispatch, value))
}

pub(super) struct Reader<'m> {
    dispatch: Dispatch,
    arguments: Vec<Value<'m>>,
    values: HashMap<Value<'m>, ValueId>,
}

impl<'m> Reader<'m> {
    fn binding(&self, argument: Value<'m>) -> Result<usize, Inexpressible> {
        self.arguments
            .iter()
            .position(|&other| other == argument)
            .ok_or(Inexpressible::Form("a shape is dynamic"))
    }

    /// A launch binds a scalar argument as a tensor of one element.
    pub(super) fn scalar_argument(&mut self, argument: Value<'m>) -> Result<ValueId, Inexpressible> {
        let binding = self.binding(argument)?;
        Ok(self.dispatch.push(self.dispatch.bindings[binding].clone(), ValueOp::Binding(binding)))
    }

    fn is_stored_to(&self, argument: Value<'m>) -> Result<bool, Inexpressible> {
        let binding = self.binding(argument)?;
        Ok(self.dispatch.stores.iter().any(|store| store.binding == binding))
    }

    fn store(&mut self, op: Operation<'m>) -> Result<(), Inexpressible> {
        let operands = op.operands();
        let binding = self.binding(operands[1])?;
        self.store_value(operands[0], binding, self.slice_of_binding(op, binding)?)
    }

    /// A `tensor.insert_slice`, which two pads in a row leave, is a store of its destination and then of its source.
    fn store_value(&mut self, value: Value<'m>, binding: usize, outer: Slice) -> Result<(), Inexpressible> {
        let keeps_rank = tensor_type(value.ty())?.shape == outer.sizes;
        let Some(insert) = value.produced_by("tensor.insert_slice").filter(|_| keeps_rank) else {
            let value = self.tensor(value)?;
            self.dispatch.stores.push(Store { value, binding, slice: outer });
            return Ok(());
        };
        let mut inner = slice(insert)?;
        for (axis, step) in outer.strides.iter().enumerate() {
            inner.offsets[axis] = outer.offsets[axis] + inner.offsets[axis] * step;
            inner.strides[axis] *= step;
        }
        self.store_value(insert.operands()[1], binding, outer)?;
        self.store_value(insert.operands()[0], binding, inner)
    }

    pub(super) fn tensor(&mut self, value: Value<'m>) -> Result<ValueId, Inexpressible> {
        if let Some(&id) = self.values.get(&value) {
            return Ok(id);
        }
        let op = value.producer().ok_or(Inexpressible::Form("it takes a tensor by value"))?;
        let ty = tensor_type(value.ty())?;
        let source = || op.operands()[0];
        let made = match op.name() {
            LOAD => self.load(op, &ty)?,
            "arith.constant" => match constant::attribute_of(value).and_then(constant::contents) {
                Some(Contents::Splat(bits)) => ValueOp::Splat(bits),
                Some(Contents::Dense(bytes)) => ValueOp::Constant(bytes),
                None => return Err(Inexpressible::Form("a constant has no contents")),
            },
            "tensor.empty" => ValueOp::Undefined,
            "tensor.expand_shape" | "tensor.collapse_shape" | "tensor.cast" => {
                ValueOp::Reshape(self.tensor(source())?)
            }
            "tensor.extract_slice" => ValueOp::Slice(self.tensor(source())?, slice(op)?),
            "linalg.softmax" => {
                let dimension = op.attribute("dimension").and_then(Attribute::as_integer);
                let dimension = dimension.ok_or_else(|| Inexpressible::operation(op))? as usize;
                ValueOp::Softmax { input: self.tensor(source())?, dimension }
            }
            "linalg.fill"
                if source().ty() == value.ty().element() && constant::scalar(source()).is_some() =>
            {
                ValueOp::Splat(constant::scalar(source()).unwrap_or_default())
            }
            _ => {
                self.structured(&Linalg::new(op).ok_or_else(|| Inexpressible::operation(op))?)?;
                return Ok(self.values[&value]);
            }
        };
        let id = self.dispatch.push(ty, made);
        self.values.insert(value, id);
        Ok(id)
    }

    fn load(&mut self, op: Operation<'m>, ty: &TensorType) -> Result<ValueOp, Inexpressible> {
        let binding = self.binding(op.operands()[0])?;
        let (whole, slice) = (self.dispatch.bindings[binding].clone(), self.slice_of_binding(op, binding)?);
        if whole == *ty && slice == Slice::whole(&whole.shape) {
            return Ok(ValueOp::Binding(binding));
        }
        Ok(ValueOp::Slice(self.dispatch.push(whole, ValueOp::Binding(binding)), slice))
    }

    fn slice_of_binding(&self, op: Operation<'m>, binding: usize) -> Result<Slice, Inexpressible> {
        let (slice, shape) = (slice(op)?, &self.dispatch.bindings[binding].shape);
        let inside = |axis: usize| {
            let reach =
                slice.sizes[axis].checked_sub(1).map(|steps| steps.saturating_mul(slice.strides[axis]));
            reach.is_some_and(|reach| reach.saturating_add(slice.offsets[axis]) < shape[axis])
        };
        if slice.sizes.len() != shape.len() || !(0..shape.len()).all(inside) {
            return Err(Inexpressible::Form("a slice does not lie inside its binding"));
        }
        Ok(slice)
    }

    /// Reads the op once for all its results. Scalar inputs become part of the body.
    fn structured(&mut self, linalg: &Linalg<'m>) -> Result<(), Inexpressible> {
        let to_loop = |index| Some(Loop { extent: linalg.extent(index)?, reduces: linalg.reduces(index) });
        let loops = linalg
            .loops()
            .map(to_loop)
            .collect::<Option<_>>()
            .ok_or(Inexpressible::Form("a shape is dynamic"))?;
        let mut inputs = Vec::new();
        for (&operand, &map) in
            linalg.op.operands().iter().zip(&linalg.maps).filter(|(it, _)| it.ty().is_tensor())
        {
            inputs.push(Indexed { value: self.tensor(operand)?, map: linear_map(map)? });
        }
        let outputs = inputs.split_off(inputs.len() - linalg.outputs.len());
        let op = Arc::new(Structured { loops, inputs, outputs, body: body::read(linalg, self)? });
        for (result, value) in linalg.op.results().into_iter().enumerate() {
            let id =
                self.dispatch.push(tensor_type(value.ty())?, ValueOp::Structured { op: op.clone(), result });
            self.values.insert(value, id);
        }
        Ok(())
    }
}

fn slice(op: Operation<'_>) -> Result<Slice, Inexpressible> {
    // A dynamic entry is negative.
    let list = |name| {
        op.attribute(name)?
            .as_integers()?
            .into_iter()
            .map(|it| usize::try_from(it).ok())
            .collect::<Option<_>>()
    };
    let read = || {
        Some(Slice {
            offsets: list("static_offsets")?,
            sizes: list("static_sizes")?,
            strides: list("static_strides")?,
        })
    };
    read().ok_or(Inexpressible::Form("a slice is dynamic or runs backwards"))
}

pub fn linear_map(map: AffineMap<'_>) -> Result<Vec<AffineExpr>, Inexpressible> {
    let linear = |expr| {
        let mut sum = AffineExpr { constant: 0, coefficients: vec![0; map.dimensions()] };
        add_term(&mut sum, expr, 1).map(|()| sum)
    };
    let exprs: Option<_> = map.results().into_iter().map(linear).collect();
    exprs.ok_or(Inexpressible::Form("an indexing map is not linear"))
}

fn add_term(sum: &mut AffineExpr, expr: coralnpu_mlir::AffineExpr<'_>, scale: i64) -> Option<()> {
    match expr.kind() {
        AffineKind::Dimension(index) => {
            sum.coefficients[index] = sum.coefficients[index].checked_add(scale)?
        }
        AffineKind::Constant(value) => sum.constant = sum.constant.checked_add(value.checked_mul(scale)?)?,
        AffineKind::Add(left, right) => add_term(sum, left, scale).and(add_term(sum, right, scale))?,
        // IREE keeps a constant factor on the right.
        AffineKind::Mul(left, right) => match right.kind() {
            AffineKind::Constant(factor) => add_term(sum, left, scale.checked_mul(factor)?)?,
            _ => return None,
        },
        AffineKind::Symbol(_) | AffineKind::Division => return None,
    }
    Some(())
}
