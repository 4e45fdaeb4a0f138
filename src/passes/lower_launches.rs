//! Turns each launch into a host dispatch of a stub, which hands the image and the bindings to the runtime library.

use std::collections::HashMap;

use coralnpu_graph::Binary;
use coralnpu_image::LAUNCH_IMPORT;
use coralnpu_math::Builder;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Attribute, Module, Operation, OperationBuilder, Type, Value};

use super::{Pass, PassResult};
use crate::dialect::{KERNEL, LAUNCH};
use crate::options::Options;
use crate::read::launches::tied_inputs;
use crate::read::site::program;
use crate::read::static_bytes;
use crate::scalars::Before;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-lower-launches",
        description: "Turns launches into host dispatches that call the runtime library",
    },
    run,
};

/// A shared stub takes each buffer's length and offset in up to three of the runtime's 64 push constants.
/// IREE folds them into a stub that has only one use.
const MAX_SHARED_BUFFERS: usize = 21;

const UPDATE: &str = "flow.tensor.update";

/// The ops whose result may be in the memory of their first operand.
const SHARES_STORAGE: [&str; 4] = [UPDATE, "flow.tensor.reshape", "flow.tensor.bitcast", "flow.tensor.slice"];

/// Launches of one shape share a stub, which saves IREE compiling one for each.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    /// Buffers that are operands, the image included.
    operands: usize,
    /// For each result, the operand that it overwrites.
    ties: Vec<Option<usize>>,
}

impl Shape {
    fn buffers(&self) -> usize {
        self.operands + self.ties.iter().filter(|tie| tie.is_none()).count()
    }
}

fn run<'m>(module: &'m Module<'_>, _: &Options) -> PassResult<'m> {
    let kernels = module.symbols();
    let mut stubs = HashMap::new();
    for (index, launch) in program(module).into_iter().filter(|op| op.name() == LAUNCH).enumerate() {
        let name =
            launch.attribute("kernel").and_then(Attribute::as_flat_symbol).expect("the launch is valid");
        let kernel = kernels
            .get(&name)
            .ok_or_else(|| launch.location().error("a launch must be in the top-level module"))?;
        // The image goes before the inputs.
        let ties = tied_inputs(launch).into_iter().map(|input| Some(input? + 1)).collect();
        let shape = Shape { operands: 1 + launch.operands().len(), ties };
        let owner = (shape.buffers() > MAX_SHARED_BUFFERS).then_some(index);
        let stub = stubs.entry((shape.clone(), owner)).or_insert_with(|| {
            let name = format!("__coralnpu_stub_{index}");
            module.parse_before(&stub_source(&name, &shape), *kernel).expect("the stub parses");
            name
        });
        lower(module, launch, *kernel, stub, &shape)?;
    }
    for kernel in module.operation().children().into_iter().filter(|op| op.name() == KERNEL) {
        replace_by_global(module, kernel);
    }
    Ok(())
}

fn image_of(kernel: Operation<'_>) -> (Attribute<'_>, Type<'_>) {
    let image = kernel.attribute("image").and_then(|image| Some((image, image.elements_type()?)));
    image.expect("the kernel is valid")
}

fn lower<'m>(
    module: &'m Module<'_>,
    launch: Operation<'m>,
    kernel: Operation<'m>,
    stub: &str,
    shape: &Shape,
) -> PassResult<'m> {
    let (context, location) = (module.context(), launch.location());
    let binds: Vec<_> = launch.operands().into_iter().filter_map(Value::producer).collect();
    let views: Vec<_> = launch.results().into_iter().flat_map(Value::users).collect();
    let results: Vec<_> = views.iter().map(|view| view.result().ty()).collect();

    let image = OperationBuilder::new("util.global.load", location)
        .attribute("global", context.symbol(&kernel.symbol_name().unwrap_or_default(), None))
        .attribute("is_immutable", context.unit())
        .results(&[image_of(kernel).1])
        .insert_before(launch);
    let mut operands = vec![image.result()];
    operands.extend(binds.iter().map(|bind| bind.operands()[0]));

    let inputs = binds.iter().map(|&bind| (bind.operands()[0].ty(), sizes(bind)));
    let untied = views.iter().zip(&shape.ties).filter(|(_, tie)| tie.is_none());
    let outputs = untied.map(|(&view, _)| (view.result().ty(), sizes(view)));
    for (ty, sizes) in [(image.result().ty(), Vec::new())].into_iter().chain(inputs).chain(outputs) {
        let length = byte_length(&Before(launch), ty, &sizes);
        operands.push(length.ok_or_else(|| location.error(format!("a launch cannot bind {ty}")))?);
    }

    let [input_sizes, output_sizes] =
        [&binds, &views].map(|ops| ops.iter().flat_map(|&op| sizes(op)).collect::<Vec<_>>());
    let ties = shape.ties.iter().map(|tie| context.index(tie.map_or(-1, |operand| operand as i64)));
    let dispatch = OperationBuilder::new("flow.dispatch", location)
        .operand_groups(&[&[], &operands, &input_sizes, &output_sizes])
        .results(&results)
        .attribute("entry_points", context.array([context.symbol(stub, Some(stub))]))
        .attribute("tied_operands", context.array(ties))
        .insert_before(launch);
    for (view, mut result) in views.into_iter().zip(dispatch.results()) {
        if may_be_placed_over(view.result(), &operands) {
            result = Before(launch).barrier(result);
        }
        view.result().replace_uses_with(result);
        module.erase(view);
    }
    module.erase(launch);
    binds
        .into_iter()
        .filter(|bind| bind.is_unused() && bind.block().is_some())
        .for_each(|bind| module.erase(bind));
    Ok(())
}

/// The dynamic dimensions of a bind's or a view's tensor.
fn sizes(op: Operation<'_>) -> Vec<Value<'_>> {
    op.operands().split_off(1)
}

fn byte_length<'m>(before: &Before<'m>, ty: Type<'m>, sizes: &[Value<'m>]) -> Option<Value<'m>> {
    let static_part = before.int(static_bytes(ty)? as i32);
    let words = sizes.iter().map(|&size| before.op("arith.index_cast", &[size], static_part.ty()));
    Some(words.fold(static_part, |bytes, size| before.binary(Binary::MulI, bytes, size)))
}

/// Whether IREE might put `result` in memory that the launch also uses for something else.
///
/// It lets a dispatch write straight into the target of a `flow.tensor.update`, without asking whether the same
/// dispatch reads or writes that target. Only a new tensor that is not among the `operands` is sure to be safe.
fn may_be_placed_over<'m>(result: Value<'m>, operands: &[Value<'m>]) -> bool {
    result.users().into_iter().any(|user| match user.name() {
        UPDATE if user.operands()[1..].contains(&result) => {
            let target = storage(user.operands()[0]);
            let is_new =
                ["flow.tensor.empty", "flow.tensor.splat"].iter().any(|it| target.produced_by(it).is_some());
            !is_new || operands.iter().any(|&operand| storage(operand) == target)
        }
        name => SHARES_STORAGE.contains(&name) && may_be_placed_over(user.result(), operands),
    })
}

/// The first tensor that may have been in the same memory.
fn storage<'m>(tensor: Value<'m>) -> Value<'m> {
    let earlier = |tensor: &Value<'m>| {
        Some(tensor.producer().filter(|op| SHARES_STORAGE.contains(&op.name()))?.operands()[0])
    };
    std::iter::successors(Some(tensor), earlier).last().unwrap_or(tensor)
}

fn replace_by_global<'m>(module: &'m Module<'_>, kernel: Operation<'m>) {
    let (context, (image, ty)) = (module.context(), image_of(kernel));
    OperationBuilder::new("util.global", kernel.location())
        .attribute("sym_name", context.string(&kernel.symbol_name().unwrap_or_default()))
        .attribute("sym_visibility", context.string("private"))
        .attribute("type", ty.to_attribute())
        .attribute("initial_value", image)
        .attribute(
            "inlining_policy",
            context.parse_attribute("#util.inline.never").expect("IREE has the policy"),
        )
        .insert_before(kernel);
    module.erase(kernel);
}

/// IREE passes the buffers that are operands, then the lengths of all, then the buffers that are new results.
fn stub_source(name: &str, shape: &Shape) -> String {
    let count = shape.buffers();
    let each = |buffers: std::ops::Range<usize>, template: &str| {
        buffers.map(|index| template.replace("{i}", &index.to_string())).collect::<String>()
    };
    let parameters = [
        each(0..shape.operands, ", %buffer{i}: !stream.binding"),
        each(0..count, ", %length{i}: i32"),
        each(shape.operands..count, ", %buffer{i}: !stream.binding"),
    ];
    format!(
        include_str!("stub.mlir.in"),
        name = name,
        import = LAUNCH_IMPORT,
        count = count,
        parameters = &parameters.concat()[2..],
        unpack = each(0..count, include_str!("stub_buffer.mlir.in")),
        arguments = each(0..count, ", %base{i}, %offset{i}, %bytes{i}"),
        types = each(0..count, ", memref<i8>, index, index"),
    )
}
