//! Makes a gather from a slice read the whole tensor, at indices that the slice has moved.
//!
//! IREE's code generator vectorises a gather as if its source were dense, which a slice is not.

use coralnpu_graph::Binary;
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation, Value};

use super::{Pass, PassResult};
use crate::options::Options;
use crate::read::dispatch::LOAD;
use crate::read::site::dispatched_functions;
use crate::scalars::Before;
use crate::tensors::{Dim, dynamic, tensor_type};

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-unslice-gathers",
        description: "Makes gathers from slices read the whole tensor, for IREE's code generator",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    dispatched_functions(module).into_iter().for_each(|function| unslice(module, function));
    Ok(())
}

pub fn unslice<'m>(module: &'m Module<'_>, function: Operation<'m>) {
    for extract in function.walk().into_iter().filter(|op| op.name() == "tensor.extract") {
        while let Some(slice) = extract.operands()[0].producer().and_then(Slice::read) {
            let indices = slice.indices_in_whole(extract);
            extract.set_operands(&[&[slice.whole()], &indices[..]].concat());
            if slice.op.is_unused() {
                module.erase(slice.op);
            }
        }
    }
}

/// A `tensor.extract_slice`, or a load of part of a binding.
struct Slice<'m> {
    op: Operation<'m>,
    offsets: Vec<Dim<'m>>,
    sizes: Vec<Dim<'m>>,
    strides: Vec<Dim<'m>>,
    /// The shape of the binding, for a load.
    binding: Option<Vec<Dim<'m>>>,
}

impl<'m> Slice<'m> {
    fn read(op: Operation<'m>) -> Option<Self> {
        let (binding, first_group) = match op.name() {
            LOAD => (Some(binding_shape(op)?), 2),
            "tensor.extract_slice" => (None, 1),
            _ => return None,
        };
        let list = |name, group: usize| {
            let entries = op.attribute(name)?.as_integers()?.into_iter();
            merged(entries.map(|it| (it != i64::MIN).then_some(it)), op.operand_group(first_group + group))
        };
        let (offsets, sizes) = (list("static_offsets", 0)?, list("static_sizes", 1)?);
        let strides = list("static_strides", 2)?;
        let is_whole = binding.as_ref() == Some(&sizes)
            && offsets.iter().all(|&it| it == Dim::Static(0))
            && strides.iter().all(|&it| it == Dim::Static(1));
        (!is_whole).then_some(Self { op, offsets, sizes, strides, binding })
    }

    fn whole(&self) -> Value<'m> {
        let (before, source) = (Before(self.op), self.op.operands()[0]);
        let Some(shape) = &self.binding else { return source };
        let (sizes, all) = (dynamic(shape), |entry| before.statics(&vec![Dim::Static(entry); shape.len()]));
        let load = (before.start(LOAD))
            .operand_groups(&[&[source], &sizes, &[], &sizes, &[]])
            .attribute("static_offsets", all(0))
            .attribute("static_sizes", before.statics(shape))
            .attribute("static_strides", all(1));
        before.finish(load, tensor_type(self.op.result().ty().element(), shape))
    }

    fn indices_in_whole(&self, extract: Operation<'m>) -> Vec<Value<'m>> {
        let (before, operands) = (Before(extract), extract.operands());
        let value = |dim| match dim {
            Dim::Static(number) => before.number(number, before.context().index_type()),
            Dim::Dynamic(value) => value,
        };
        let mut kept = operands[1..].iter().zip(operands[0].ty().dimensions()).peekable();
        let index = |axis: usize| {
            // The slice's type may leave out axes of size 1.
            let is_kept =
                |(_, size): &(_, Option<usize>)| self.sizes[axis] != Dim::Static(1) || *size == Some(1);
            let Some((&index, _)) = kept.next_if(is_kept) else { return value(self.offsets[axis]) };
            let step = before.binary(Binary::MulI, index, value(self.strides[axis]));
            before.binary(Binary::AddI, step, value(self.offsets[axis]))
        };
        (0..self.sizes.len()).map(index).collect()
    }
}

/// The C API cannot look into a `!iree_tensor_ext.dispatch.tensor<readonly:tensor<...>>`.
fn binding_shape(load: Operation<'_>) -> Option<Vec<Dim<'_>>> {
    let text = load.operands()[0].ty().to_string();
    let tensor = load.context().parse_type(text.split_once(':')?.1.strip_suffix('>')?)?;
    let sizes = (tensor.is_tensor() && !tensor.has_encoding()).then(|| tensor.dimensions())?;
    merged(sizes.into_iter().map(|size| size.map(|size| size as i64)), load.operand_group(1))
}

/// Fills the gaps of `entries` from `operands`.
fn merged<'m>(entries: impl Iterator<Item = Option<i64>>, operands: Vec<Value<'m>>) -> Option<Vec<Dim<'m>>> {
    let mut operands = operands.into_iter();
    entries.map(|entry| entry.map(Dim::Static).or_else(|| operands.next().map(Dim::Dynamic))).collect()
}
