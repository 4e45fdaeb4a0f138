//! The ops that run on the host: conditions, and copies at offsets that only a run knows.

use coralnpu_ktir::ir::Dtype;
use coralnpu_ktir::tensor::Tensor;
use coralnpu_mlir_text::syntax::{commas, types};
use coralnpu_mlir_text::{DYNAMIC, Region, Type};

use crate::builder::{Builder, Ssa};
use crate::window::Flat;

/// A type as `flow` ops write it, with its dynamic extents.
fn sized(ty: &Type, extents: &[Ssa]) -> String {
    if extents.is_empty() { ty.to_string() } else { format!("{ty}{{{}}}", commas(extents)) }
}

impl Flat {
    fn sized_type(&self) -> String {
        sized(self.tensor.ty(), self.length.as_slice())
    }
}

impl Builder<'_> {
    /// The branches yield values of the types of `like`.
    pub fn conditional(
        &mut self,
        condition: &Ssa,
        like: &[Ssa],
        [then, otherwise]: &[Region; 2],
    ) -> Vec<Ssa> {
        let op = format_args!("scf.if {condition} -> ({}) {then} else {otherwise}", types(like));
        self.values(like.iter().map(Ssa::ty), op)
    }

    fn extents(&mut self, tensor: &Ssa) -> Vec<Ssa> {
        let extent = |axis| {
            let axis = self.integer(axis as i64, Dtype::Index);
            self.value(axis.ty(), format_args!("tensor.dim {tensor}, {axis} : {}", tensor.ty()))
        };
        (0..tensor.shape().len()).map(extent).collect()
    }

    /// An argument with one dimension. If one of its extents is dynamic, all are.
    pub fn flatten_argument(&mut self, argument: &Ssa) -> Flat {
        if !argument.shape().contains(&DYNAMIC) {
            return Flat::of(self.reshape(argument, &[argument.shape().iter().product()]));
        }
        let extents = self.extents(argument);
        let multiply = |length: Ssa, extent| self.elementwise("arith.muli", &[&length, extent]);
        let length = extents[1..].iter().fold(extents[0].clone(), multiply);
        let (from, ty) = (sized(argument.ty(), &extents), argument.resized(&[DYNAMIC]));
        let tensor =
            self.value(&ty, format_args!("flow.tensor.reshape {argument} : {from} -> {ty}{{{length}}}"));
        Flat { tensor, length: Some(length) }
    }

    /// Undoes [`Self::flatten_argument`].
    pub fn shape_like(&mut self, flat: &Flat, argument: &Ssa) -> Ssa {
        if flat.length.is_none() {
            return self.reshape(&flat.tensor, argument.shape());
        }
        let (from, to) = (flat.sized_type(), sized(argument.ty(), &self.extents(argument)));
        self.value(argument.ty(), format_args!("flow.tensor.reshape {} : {from} -> {to}", flat.tensor))
    }

    pub fn zeros(&mut self, length: usize, element: Dtype) -> Ssa {
        let (zero, ty) = (self.scalar(&Tensor::zero(element), element), Type::tensor(&[length], element));
        self.value(&ty, format_args!("flow.tensor.splat {zero} : {ty}"))
    }

    pub fn copy_out(&mut self, whole: &Flat, start: &Ssa, length: &Ssa) -> Flat {
        let (source, from, ty) = (&whole.tensor, whole.sized_type(), whole.tensor.resized(&[DYNAMIC]));
        let op =
            format_args!("flow.tensor.slice {source}[{start} for {length}] : {from} -> {ty}{{{length}}}");
        Flat { tensor: self.value(&ty, op), length: Some(length.clone()) }
    }

    pub fn copy_in(&mut self, part: &Flat, whole: &Flat, start: &Ssa) -> Flat {
        let (source, target) = (&part.tensor, &whole.tensor);
        let (from, to) = (part.sized_type(), whole.sized_type());
        let op = format_args!("flow.tensor.update {source}, {target}[{start}] : {from} -> {target} as {to}");
        Flat { tensor: self.value(target.ty(), op), length: whole.length.clone() }
    }
}
