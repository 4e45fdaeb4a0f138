//! Lowers one layer: to nests, or to a general kernel with its operands in plain buffers.

use coralnpu_graph::{Dispatch, LayerOperand, TensorId, Value, ValueOp};

use super::dispatch::DispatchLowering;
use super::view::View;
use super::{Contents, Storage, padding, softmax};
use crate::error::Unsupported;
use crate::expr::Memory;
use crate::flow::{BufferId, Does, Item, Place};

/// Addresses and offsets are 32-bit, and DDR holds 1 GiB.
const MAX_TENSOR_BYTES: usize = 1 << 29;

/// Leaves room to count the cycles of a nest in 64 bits.
const MAX_ITERATIONS: usize = 1 << 48;

/// Expressions are followed recursively, and more than this would hardly fit ITCM.
const MAX_OPERATIONS: usize = 1500;

/// On failure it has added no item.
pub fn tuned(
    storage: &mut Storage,
    dispatch: &Dispatch,
    operands: &[LayerOperand],
) -> Result<(), Unsupported> {
    let dispatch = softmax::expand(dispatch);
    check_sizes(&dispatch)?;
    let first = storage.flow.items.len();
    let results =
        add_nests(storage, &dispatch, operands).inspect_err(|_| storage.flow.items.truncate(first))?;
    operands
        .iter()
        .filter_map(|it| it.after)
        .zip(results)
        .for_each(|(tensor, buffer)| storage.hold(tensor, buffer));
    Ok(())
}

/// Gives the buffer of each result.
fn add_nests(
    storage: &mut Storage,
    dispatch: &Dispatch,
    operands: &[LayerOperand],
) -> Result<Vec<BufferId>, Unsupported> {
    let before: Vec<Contents> = (operands.iter().zip(&dispatch.bindings))
        .map(|(operand, ty)| operand.before.map_or(Contents::Undefined, |it| storage.seen_as(it, ty.element)))
        .collect();
    let (mut results, mut stores) = (Vec::new(), Vec::new());
    for (binding, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.after.is_some()) {
        let ty = &dispatch.bindings[binding];
        let mut buffer = storage.flow.buffer(ty.bytes(), Place::Free);
        let own: Vec<_> = dispatch.stores.iter().filter(|store| store.binding == binding).collect();
        let only = own.first().filter(|_| own.len() == 1);
        match (&before[binding], only) {
            (Contents::Splat(splat), Some(store)) => {
                let borders = padding::borders(storage.step, buffer, ty, &store.slice, splat.bits)?;
                borders.into_iter().for_each(|nest| storage.flow.push(nest));
                storage.written_once.push(buffer);
            }
            (_, Some(store)) if store.slice.sizes == ty.shape => storage.written_once.push(buffer),
            // For the parts that the stores leave alone.
            (Contents::Stored(_), _) if !dispatch.loads(binding) => {
                let before = operand.before.expect("it has contents");
                buffer = storage.writable(before, &read_besides(operands, binding));
            }
            (before, _) => storage.copy(before, buffer),
        }
        let whole = View::dense(Memory::Buffer(buffer), ty);
        for store in &own {
            let shape = &dispatch.values[store.value].ty.shape;
            stores.push((store.value, whole.sliced(&store.slice, shape)?, only.is_some()));
        }
        results.push(buffer);
    }
    // Where no store overwrites another, later values can read earlier ones where they were stored.
    if stores.iter().all(|(.., lasts)| *lasts) {
        stores.sort_by_key(|(value, ..)| *value);
    }
    let mut lowering = DispatchLowering::new(&mut storage.flow, storage.step, dispatch, before);
    stores.into_iter().try_for_each(|(value, view, lasts)| lowering.store(value, view, lasts))?;
    Ok(results)
}

pub fn general(storage: &mut Storage, operands: &[LayerOperand]) {
    let mut buffers = Vec::new();
    for (index, operand) in operands.iter().enumerate() {
        let also_read = read_besides(operands, index);
        buffers.push(match (operand.before, operand.after) {
            (Some(before), None) => (storage.in_memory(before), Does::Read),
            (Some(before), Some(_)) => (storage.writable(before, &also_read), Does::Write),
            (None, after) => (storage.buffer_like(after.expect("a binding is read or written")), Does::Write),
        });
    }
    for (operand, &(buffer, _)) in operands.iter().zip(&buffers) {
        operand.after.iter().for_each(|&after| storage.hold(after, buffer));
    }
    storage.flow.items.push(Item::General { step: storage.step, operands: buffers });
}

fn read_besides(operands: &[LayerOperand], binding: usize) -> Vec<TensorId> {
    let others = operands.iter().enumerate().filter(|(other, _)| *other != binding);
    others.filter_map(|(_, other)| other.before).collect()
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
