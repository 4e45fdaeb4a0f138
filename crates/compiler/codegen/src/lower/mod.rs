//! Turns a chain of dispatches into loop nests over buffers.

mod dispatch;
mod forward;
mod padding;
mod reshape;
mod softmax;
mod structured;
mod view;

use coralnpu_graph::{Chain, Dispatch, Element, Source, Step, TensorType, Value, ValueOp};

use crate::error::Unsupported;
use crate::expr::{Access, Memory, Table};
use crate::legalize::legalize;
use crate::loops::{SINGLE, dense_strides};
use crate::nest::{BufferId, Nest, Output, Program};

use dispatch::DispatchLowering;
use view::View;

/// Addresses and offsets are 32-bit, and DDR holds 1 GiB.
const MAX_TENSOR_BYTES: usize = 1 << 29;

/// Leaves room to count the cycles of a nest in 64 bits.
const MAX_ITERATIONS: usize = 1 << 48;

/// Expressions are followed recursively, and more than this would hardly fit ITCM.
const MAX_OPERATIONS: usize = 1500;

const TOO_MANY_LOOPS: Unsupported = Unsupported("more than ten loops");

/// What a tensor holds.
#[derive(Clone, Debug)]
enum Contents {
    Stored(Memory),
    Splat(u64),
    Undefined,
}

/// On failure, gives the step at fault.
pub fn lower(chain: &Chain) -> Result<Program, (usize, Unsupported)> {
    let mut program = Program::default();
    let contents: Vec<Contents> = (chain.tensors.iter())
        .map(|tensor| match &tensor.source {
            Source::Input | Source::Result => Contents::Stored(Memory::Buffer(program.buffer(tensor.bytes))),
            Source::Constant(bytes) => Contents::Stored(Memory::Table(Table::new(bytes.clone()))),
            Source::Splat(bits) => Contents::Splat(*bits),
            Source::Undefined => Contents::Undefined,
        })
        .collect();
    for (binding, &tensor) in chain.inputs.iter().chain(&chain.outputs).enumerate() {
        if let Contents::Stored(Memory::Buffer(id)) = contents[tensor] {
            program.buffers[id].binding = Some(binding);
        }
    }
    let failed = |step| move |what| (step, what);
    let mut written_once = Vec::new();
    for (index, step) in chain.steps.iter().enumerate() {
        lower_step(&mut program, &contents, index, step, &mut written_once).map_err(failed(index))?;
    }
    forward::forward_copies(&mut program, &written_once);
    program.nests = (program.nests.iter())
        .map(|nest| {
            Ok(reshape::widened(reshape::collapsed(
                legalize(nest, chain.fast_math).map_err(failed(nest.step))?,
            )))
        })
        .collect::<Result<_, _>>()?;
    Ok(program)
}

/// Adds to `written_once` the buffers in which the step writes no byte twice.
fn lower_step(
    program: &mut Program,
    contents: &[Contents],
    index: usize,
    step: &Step,
    written_once: &mut Vec<BufferId>,
) -> Result<(), Unsupported> {
    let dispatch = softmax::expand(&step.dispatch);
    check_sizes(&dispatch)?;
    let before: Vec<Contents> = (step.operands.iter())
        .map(|operand| operand.before.map_or(Contents::Undefined, |tensor| contents[tensor].clone()))
        .collect();

    let mut stores = Vec::new();
    for (binding, operand) in step.operands.iter().enumerate() {
        let Some(Contents::Stored(Memory::Buffer(buffer))) = operand.after.map(|tensor| &contents[tensor])
        else {
            continue;
        };
        let ty = &dispatch.bindings[binding];
        let whole = View::dense(Memory::Buffer(*buffer), ty);
        let own: Vec<_> = dispatch.stores.iter().filter(|store| store.binding == binding).collect();
        let only = own.first().filter(|_| own.len() == 1);
        match (&before[binding], only) {
            (Contents::Splat(bits), Some(store)) => {
                program.nests.extend(padding::borders(index, *buffer, ty, &store.slice, *bits)?);
                written_once.push(*buffer);
            }
            (_, Some(store)) if store.slice.sizes == ty.shape => written_once.push(*buffer),
            (before, _) => program.nests.extend(initialise(index, *buffer, ty, before)),
        }
        for store in &own {
            let shape = &dispatch.values[store.value].ty.shape;
            stores.push((store.value, whole.sliced(&store.slice, shape)?, only.is_some()));
        }
    }
    // Where no store overwrites another, later values can read earlier ones where they were stored.
    if stores.iter().all(|(.., lasts)| *lasts) {
        stores.sort_by_key(|(value, ..)| *value);
    }
    let mut lowering = DispatchLowering::new(program, index, &dispatch, before);
    stores.into_iter().try_for_each(|(value, view, lasts)| lowering.store(value, view, lasts))
}

fn check_sizes(dispatch: &Dispatch) -> Result<(), Unsupported> {
    let types = || dispatch.bindings.iter().chain(dispatch.values.iter().map(|value| &value.ty));
    if types().any(|ty| ty.elements() == 0) {
        return Err(Unsupported("empty tensors"));
    }
    if types().any(|ty| ty.bytes() > MAX_TENSOR_BYTES) {
        return Err(Unsupported("tensors of more than 512 MiB"));
    }
    let iterations = |value: &Value| match &value.op {
        ValueOp::Structured { op, .. } => op.loops.iter().map(|it| it.extent).fold(1, usize::saturating_mul),
        _ => 1,
    };
    if dispatch.values.iter().any(|value| iterations(value) > MAX_ITERATIONS) {
        return Err(Unsupported("ops of more than 2^48 iterations"));
    }
    let operations = |value: &Value| match &value.op {
        ValueOp::Structured { op, .. } => 1 + op.body.scalars.len(),
        _ => 1,
    };
    if dispatch.values.iter().map(operations).sum::<usize>() > MAX_OPERATIONS {
        return Err(Unsupported("dispatches of more than 1,500 operations"));
    }
    Ok(())
}

/// Gives a result the contents that its binding had, for the parts that the stores leave alone.
fn initialise(step: usize, buffer: BufferId, ty: &TensorType, before: &Contents) -> Option<Nest> {
    let mut extents = SINGLE;
    let element = if matches!(before, Contents::Splat(_)) { ty.element } else { Element::I8 };
    extents[0] = ty.bytes() / element.bytes();
    let strides = dense_strides(&extents, element.bytes());
    let output = Output { buffer, offset: 0, strides };
    Some(match before {
        Contents::Undefined => return None,
        Contents::Splat(bits) => {
            Nest::map(step, extents, output, |exprs| exprs.constant(element, *bits as i64))
        }
        Contents::Stored(memory) => Nest::map(step, extents, output, |exprs| {
            exprs.load(element, Access { memory: memory.clone(), offset: 0, strides })
        }),
    })
}
