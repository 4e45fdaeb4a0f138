//! What each kind of op does, except those that direct the core.

use std::sync::Arc;

use super::access::Access;
use super::core::{Core, Value};
use super::matmul::matmul;
use super::memory::Port;
use super::view::{BoundTile, View, dot};
use crate::Result;
use crate::ir::{Kind, Op, Slice, Type};
use crate::latency::{Traffic, Work};
use crate::ops::Scalar;
use crate::tensor::{Data, Tensor, dense_strides};

fn integers(values: &[Value]) -> Vec<i64> {
    values.iter().map(Value::integer).collect()
}

impl<'k> Core<'k> {
    pub fn execute(&mut self, port: &mut Port, op: &'k Op, operands: &[Value<'k>]) -> Result<()> {
        let function = self.function;
        let ty = op.results.first().map_or(&Type::INDEX, |&result| function.ty(result));
        let (shape, element, tensor) = (ty.shape(), ty.element(), |index: usize| operands[index].tensor());
        let (mut work, mut reused) = (None, None);
        let result = match &op.kind {
            Kind::Constant(value) => return self.finish(op, [Value::Data(value.broadcast(shape), None)], 0),
            Kind::Elementwise(scalar) => self.elementwise(op, *scalar, operands)?,
            Kind::Empty => Tensor::zero(element).broadcast(shape),
            Kind::Splat => tensor(0).broadcast(shape),
            Kind::Reshape => tensor(0).reshaped(shape),
            Kind::FromElements => {
                let parts: Vec<_> = operands.iter().map(|it| &it.tensor().data).collect();
                Tensor { shape: shape.to_vec(), data: Data::joined(element, &parts) }
            }
            Kind::Extract => {
                let offsets = self.offsets(op, tensor(0), &operands[1..])?;
                tensor(0).gathered(&offsets.shape, offsets.data.integers())
            }
            Kind::Insert => {
                let offset = self.offsets(op, tensor(1), &operands[2..])?.data.integers()[0];
                tensor(1).overwritten(&tensor(0).data, offset, &[], &[])
            }
            Kind::ExtractSlice(slice) => {
                let (start, sizes, strides) = self.window(op, slice, tensor(0), &operands[1..])?;
                tensor(0).strided(start, &sizes, &strides).reshaped(shape)
            }
            Kind::InsertSlice { slice, in_place } => {
                let (start, sizes, strides) = self.window(op, slice, tensor(1), &operands[2..])?;
                reused = in_place.then_some(&operands[1]);
                tensor(1).overwritten(&tensor(0).data, start, &sizes, &strides)
            }
            Kind::LoopIndex { dimension, dense } => {
                let (mut along, (first, length)) = (vec![1; self.loops.len()], self.loops[*dimension]);
                along[*dimension] = length;
                let indices = Tensor::of_integers(&along, (first..).take(length).collect());
                if *dense {
                    indices.broadcast(&Vec::from_iter(self.loops.iter().map(|it| it.1)))
                } else {
                    indices
                }
            }
            Kind::Matmul => {
                work = Some(Work::Products(ty.elements() * tensor(0).shape[shape.len() - 1]));
                reused = Some(&operands[2]);
                matmul(tensor(0), tensor(1), tensor(2), element)
            }
            Kind::Load | Kind::Store => {
                let Some(Value::Tile(tile)) = operands.last() else {
                    unreachable!("the last operand is a tile")
                };
                let mut access = Access { port, core: self.id, op, traffic: Traffic::default() };
                let data = match operands {
                    [_] => access.load(tile, element)?,
                    _ => access
                        .store(tile, function.ty(op.operands[0]).element(), &tensor(0).data)
                        .map(|()| Tensor::integer(0).data)?,
                };
                work = Some(Work::Transfer(access.traffic));
                Tensor { shape: shape.to_vec(), data }
            }
            Kind::Structured(structured) => {
                let results = self.structured(port, op, structured, operands)?;
                let results: Vec<_> = results.into_iter().map(|it| self.fresh(it)).collect();
                return self.finish(op, results, ty.elements());
            }
            _ => {
                let results = self.describe(port, op, ty, operands)?;
                return self.finish(op, results, 0);
            }
        };
        self.meter.charge(op.definition, work.unwrap_or(Work::Elements(result.elements())));
        let value = match reused {
            Some(Value::Data(_, id @ Some(_))) => Value::Data(result, *id),
            _ => self.fresh(result),
        };
        self.bind(op, &op.results, [value])
    }

    fn finish(
        &mut self,
        op: &Op,
        results: impl IntoIterator<Item = Value<'k>>,
        elements: usize,
    ) -> Result<()> {
        self.meter.charge(op.definition, Work::Elements(elements));
        self.bind(op, &op.results, results)
    }

    /// The ops that give no tensor.
    fn describe(
        &mut self,
        port: &mut Port,
        op: &'k Op,
        ty: &Type,
        operands: &[Value<'k>],
    ) -> Result<Vec<Value<'k>>> {
        let view = match &op.kind {
            Kind::CoreId => {
                let [width, height, _] = self.function.grid;
                let place = [self.id % width, self.id / width % height, self.id / (width * height)];
                return Ok(place.map(|it| Value::Data(Tensor::integer(it as i64), None)).into());
            }
            Kind::Tile(tile) => {
                let (views, captured) = operands.split_at(1 + tile.index_views());
                let views = views.iter().map(|it| it.view().clone()).collect();
                return Ok(vec![Value::Tile(Arc::new(BoundTile {
                    op: tile,
                    views,
                    captured: integers(captured),
                }))]);
            }
            Kind::Produce(producers, body) => {
                return self.produce(port, op, producers, body).map(|it| vec![it]);
            }
            Kind::View(view) => Ok(View::new(view, ty.element(), &integers(operands))),
            Kind::Subview(slice) => operands[0].view().subview(slice, ty, &integers(&operands[1..])),
            Kind::Distributed => View::distributed(&operands.iter().map(Value::view).collect::<Vec<_>>()),
            _ => unreachable!("{} is executed elsewhere", op.definition.name),
        };
        Ok(vec![Value::View(view.map_err(|cause| self.fault(op, cause))?)])
    }

    fn elementwise(&self, op: &Op, scalar: Scalar, operands: &[Value]) -> Result<Tensor> {
        let arity = scalar.signature().arity();
        let tensors = [0, 1, 2].map(|index| operands[index.min(arity - 1)].tensor());
        let [from, to] = [op.operands[arity - 1], op.results[0]].map(|it| self.function.ty(it).element());
        scalar.apply(&tensors[..arity], from, to).map_err(|cause| self.fault(op, format!("has a {cause}")))
    }

    /// The flat offsets of `indices`, which in a body are tensors over its loops.
    fn offsets(&self, op: &Op, tensor: &Tensor, indices: &[Value]) -> Result<Tensor> {
        let shape = Tensor::common_shape(indices.iter().map(Value::tensor));
        let mut offsets = vec![0; shape.iter().product()];
        for (indices, &extent) in indices.iter().zip(&tensor.shape) {
            for (offset, &index) in offsets.iter_mut().zip(indices.tensor().broadcast(&shape).data.integers())
            {
                if !(0..extent as i64).contains(&index) {
                    return Err(self.fault(op, format!("has the index {index} for a dimension of {extent}")));
                }
                *offset = *offset * extent as i64 + index;
            }
        }
        Ok(Tensor::of_integers(&shape, offsets))
    }

    /// The start, the shape and the strides of a slice in the elements of `whole`.
    fn window(
        &self,
        op: &Op,
        slice: &Slice,
        whole: &Tensor,
        dynamic: &[Value],
    ) -> Result<(i64, Vec<usize>, Vec<i64>)> {
        let [offsets, sizes, steps] = slice.resolve(|it| it, integers(dynamic));
        for (axis, &extent) in whole.shape.iter().enumerate() {
            let (first, last) =
                (offsets[axis], offsets[axis].saturating_add(steps[axis].saturating_mul(sizes[axis] - 1)));
            if [first, last].iter().any(|index| !(0..extent as i64).contains(index)) {
                return Err(
                    self.fault(op, format!("takes the indices {first} to {last} of a dimension of {extent}"))
                );
            }
        }
        let dense = dense_strides(&whole.shape);
        let strides = steps.iter().zip(&dense).map(|(step, stride)| step.wrapping_mul(*stride)).collect();
        Ok((dot(0, offsets, &dense), sizes.into_iter().map(|size| size as usize).collect(), strides))
    }
}
