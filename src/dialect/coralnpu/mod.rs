//! The `coralnpu` dialect, which `tablegen/CoralNPU.td` declares, and the building of a whole launch.

mod constraints;
mod ops;

use coralnpu_mlir::{Dtype, Module, Operation, Type, Value};
pub use ops::{BIND, DIALECT, KERNEL, LAUNCH, VIEW};

use crate::record::Record;
use crate::scalars::Before;

/// The most bindings of a launch. With the image, that is as many as IREE's runtime passes to a dispatch.
pub const MAX_BINDINGS: usize = 31;

/// One call of an image.
pub struct Launch<'a, 'm> {
    pub image: &'a [u8],
    /// Tensors and scalars.
    pub inputs: &'a [Value<'m>],
    pub outputs: &'a [Type<'m>],
    /// The dynamic dimensions of the inputs, then those of the outputs.
    pub sizes: &'a [Value<'m>],
    /// For each output, the input that it starts as.
    pub tied_inputs: &'a [Option<usize>],
    /// The dispatches that it stands for. Only a whole function of copies has none.
    pub records: &'a [Record],
}

impl<'m> Launch<'_, 'm> {
    /// Adds the kernel to the module and its launch before `anchor`. Gives the output tensors.
    pub fn insert_before(&self, module: &'m Module<'_>, anchor: Operation<'m>) -> Vec<Value<'m>> {
        let (context, location) = (module.context(), anchor.location());
        let function = anchor
            .ancestors()
            .find(|op| op.parent() == Some(module.operation()))
            .expect("the anchor is in a function of the module");
        let own = self.records.first().map(|record| record.id.0.to_string()).or(function.symbol_name());
        let name = format!("__coralnpu_kernel_{}", own.unwrap_or_default());
        ops::kernel(location, context.string(&name), context.bytes(self.image)).insert_before(function);

        let buffer = context.parse_type("!coralnpu.buffer").expect("the dialect is loaded");
        let mut sizes = self.sizes.iter().copied();
        let mut sizes_of = |ty: Type| sizes.by_ref().take(ty.dynamic_dimensions()).collect::<Vec<_>>();
        let bind = |&input: &Value<'m>| {
            ops::bind(location, as_tensor(input, anchor), &sizes_of(input.ty()), buffer)
                .insert_before(anchor)
                .result()
        };
        let inputs: Vec<_> = self.inputs.iter().map(bind).collect();
        let ties: Vec<_> = self.tied_inputs.iter().map(|tie| tie.map_or(-1, |input| input as i64)).collect();
        let outputs = vec![buffer; self.outputs.len()];
        let launch =
            ops::launch(location, &inputs, &outputs, context.symbol(&name, None), context.i64_array(&ties))
                .insert_before(anchor);
        Record::write_all(launch, self.records);

        let view =
            |(output, &ty)| ops::view(location, output, &sizes_of(ty), ty).insert_before(anchor).result();
        launch.results().into_iter().zip(self.outputs).map(view).collect()
    }
}

/// A launch has only bindings, so a scalar goes in a tensor of one element.
fn as_tensor<'m>(mut value: Value<'m>, anchor: Operation<'m>) -> Value<'m> {
    let before = Before(anchor);
    if value.ty().is_tensor() {
        return value;
    }
    if value.ty().scalar() == Some(Dtype::Index) {
        value = before.op("arith.index_cast", &[value], anchor.context().integer_type(32));
    }
    // IREE would merge equal splats, and it cannot schedule one that is used both inside a branch and outside.
    let own = before.barrier(value);
    before.op("flow.tensor.splat", &[own], value.ty().tensor_of(&[1]))
}
