//! Lowers each kind of op.

use coralnpu_ktir::ir::{Block, Kind, Op, Slice, Type, ValueId, resolve};

use crate::address::{Address, Tile, View};
use crate::compute::MAX_TABLE;
use crate::value::{Held, Label, Name, Value, dimension, dimensions, extents, strides, union, volume};
use crate::window::Flat;
use crate::{FUEL, Lowering, Result, Slot, Stop};

/// Each operand of `tensor.from_elements` takes a mask as long as the whole tensor.
const MAX_JOINED: usize = 1024;

impl<'k> Lowering<'k> {
    /// Lowers the ops of a block, except those that give one of the values `skipped`.
    pub fn ops(&mut self, block: &'k Block, skipped: &[ValueId]) -> Result<()> {
        let outer = self.out.position();
        for op in block.ops.iter().filter(|op| !op.results.iter().any(|result| skipped.contains(result))) {
            self.out.move_to(op.position);
            let Some(fuel) = self.fuel.checked_sub(1) else {
                return self.refuse(format!("the kernel expands to more than {FUEL} ops"));
            };
            self.fuel = fuel;
            for (&result, slot) in op.results.iter().zip(self.results(op)?) {
                self.slots[result] = slot;
            }
        }
        self.out.move_to(outer);
        Ok(())
    }

    pub fn bind(&mut self, names: &[ValueId], values: impl IntoIterator<Item = Value>) {
        names.iter().zip(values).for_each(|(&name, value)| self.slots[name] = Slot::Data(value));
    }

    /// Lowers a whole block, and gives what it yields.
    pub fn block(&mut self, block: &'k Block, arguments: Vec<Value>) -> Result<Vec<Value>> {
        self.bind(&block.arguments, arguments);
        self.ops(block, &[])?;
        self.all_data(&block.yields)
    }

    fn view(&self, value: ValueId) -> Result<View> {
        let Slot::View(view) = &self.slots[value] else {
            return self.refuse("a view is passed through a loop");
        };
        Ok(view.clone())
    }

    fn tile(&self, value: ValueId) -> Result<Tile<'k>> {
        let Slot::Tile(tile) = &self.slots[value] else {
            return self.refuse("a tile is passed through a loop");
        };
        Ok(tile.clone())
    }

    fn results(&mut self, op: &'k Op) -> Result<Vec<Slot<'k>>> {
        let function = self.function;
        let ty = op.results.first().map_or(&Type::INDEX, |&result| function.ty(result));
        let values = match &op.kind {
            Kind::For(body) => self.for_loop(op, body)?,
            Kind::If(branches) => self.conditional(op, branches)?,
            Kind::Structured(structured) => self.structured(op, structured)?,
            Kind::CoreId => self.place.to_vec(),
            Kind::View(view) => {
                let (operands, mut offset) = (self.all_data(&op.operands)?, Address::default());
                self.advance(&mut offset, &operands[0], &Value::index(1))?;
                let mut dynamic =
                    operands.into_iter().skip(1 + view.sizes.iter().filter(|it| it.is_none()).count());
                let array = self.pointers.base(op.results[0]).expect("the signature has checked each view");
                return Ok(vec![Slot::View(View {
                    array,
                    offset,
                    strides: resolve(&view.strides, Value::index, &mut dynamic),
                })]);
            }
            Kind::Subview(slice) => {
                let View { array, mut offset, strides } = self.view(op.operands[0])?;
                let strides = self.sliced(&mut offset, &strides, slice, &op.operands[1..])?;
                let strides = slice
                    .kept(ty)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|axis| strides[axis].clone())
                    .collect();
                return Ok(vec![Slot::View(View { array, offset, strides })]);
            }
            Kind::Tile(tile) => {
                let (views, captured) = op.operands.split_at(1 + tile.index_views());
                let views = views.iter().map(|&view| self.view(view)).collect::<Result<_>>()?;
                return Ok(vec![Slot::Tile(Tile { op: tile, views, captured: self.all_data(captured)? })]);
            }
            Kind::Load => {
                let tile = self.tile(op.operands[0])?;
                let (address, shape) = self.locate(&tile)?;
                let value = Value { element: ty.element(), ..self.load(tile.views[0].array, &address)? };
                vec![self.reshape(&value, &shape, ty.shape())?]
            }
            Kind::Store => {
                let (value, tile) = (self.data(op.operands[0])?, self.tile(op.operands[1])?);
                let (address, shape) = self.locate(&tile)?;
                // In order, the offset of a box is a scalar of the host, and the store a copy.
                if tile.op.origin.is_some() && !address.tensors.is_empty() && !self.axes.is_empty() {
                    return Err(Stop::NeedsOrder);
                }
                let value = self.reshape(&value, function.ty(op.operands[0]).shape(), &shape)?;
                self.store(tile.views[0].array, &address, &value, &dimensions(&shape)).map(|()| Vec::new())?
            }
            _ => vec![self.computed(op, ty)?],
        };
        Ok(values.into_iter().map(Slot::Data).collect())
    }

    /// The ops on tensors and scalars alone.
    fn computed(&mut self, op: &Op, ty: &Type) -> Result<Value> {
        let (function, operands) = (self.function, self.all_data(&op.operands)?);
        let (shape, element, shape_of) =
            (ty.shape(), ty.element(), |index: usize| function.ty(op.operands[index]).shape());
        match &op.kind {
            Kind::Constant(table) => Ok(Value::table(table.clone(), &dimensions(&table.shape), element)),
            Kind::Elementwise(scalar) => self.exactly(op, *scalar, element),
            Kind::Empty => Ok(Value::zero(element)),
            Kind::Splat => {
                self.twins[op.results[0]] = self.twins[op.operands[0]].clone();
                Ok(operands[0].clone())
            }
            Kind::Reshape => self.reshape(&operands[0], shape_of(0), shape),
            Kind::LoopIndex { dimension, .. } => Ok(self.counters[*dimension].clone()),
            Kind::Matmul => {
                let (factors, depth) = self.factors(op)?;
                self.contract(&factors, &depth, &operands[2])
            }
            Kind::FromElements if operands.len() > MAX_JOINED => {
                self.refuse(format!("tensor.from_elements has more than the limit of {MAX_JOINED} elements"))
            }
            Kind::FromElements => {
                let (place, mut flat) =
                    (Value::ramp(dimension(0, operands.len()), 0, 1), operands[0].clone());
                for (index, value) in operands.iter().enumerate().skip(1) {
                    let is_here = self.compare("eq", &place, &Value::index(index as i64))?;
                    flat = self.op("arith.select", &[&is_here, value, &flat])?;
                }
                self.reshape(&flat, &[operands.len()], shape)
            }
            Kind::Insert => {
                let mut is_here = Value::truth();
                for (axis, index) in operands[2..].iter().enumerate() {
                    let matches =
                        self.compare("eq", &Value::ramp(dimension(axis, shape[axis]), 0, 1), index)?;
                    is_here = self.op("arith.andi", &[&is_here, &matches])?;
                }
                self.op("arith.select", &[&is_here, &operands[0], &operands[1]])
            }
            Kind::Extract => self.pick(
                &operands[0],
                |this, address, strides| {
                    operands[1..]
                        .iter()
                        .zip(strides)
                        .try_for_each(|(index, stride)| this.advance(address, index, stride))
                },
                shape_of(0).len(),
            ),
            Kind::ExtractSlice(slice) => {
                let sizes = sizes_of(slice);
                let part = self.pick(
                    &operands[0],
                    |this, address, strides| this.span(address, strides, slice, &op.operands[1..]),
                    sizes.len(),
                )?;
                self.reshape(&part, &sizes, shape)
            }
            Kind::InsertSlice { slice, .. } => {
                let sizes = sizes_of(slice);
                let axes: Vec<_> = operands.iter().map(Value::axes).collect();
                let labels = [union(axes.iter().map(Vec::as_slice)), dimensions(shape)].concat();
                let (mut address, strides) = self.layout(&labels, shape.len())?;
                self.span(&mut address, &strides, slice, &op.operands[2..])?;
                // A point that does not run may have any offset, and would write into the tile of another.
                let (part, whole) =
                    (self.reshape(&operands[0], shape_of(0), &sizes)?, self.flat(&operands[1], &labels)?);
                let is_masked = !self.mask.labels.is_empty() && !op.operands[2..].is_empty();
                if is_masked || !address.tensors.is_empty() && !self.axes.is_empty() {
                    return Err(Stop::NeedsOrder);
                }
                let flat = self.write(&whole, &address, &part, &dimensions(&sizes), &Value::truth())?;
                let tensor = self.out.reshape(&flat.tensor, &extents(&labels));
                Ok(Value { held: Held::Computed(tensor), labels, element })
            }
            _ => self.refuse(format!("{} has no lowering", op.definition.name)),
        }
    }

    /// The factors of a matmul, labelled as its result is, and the label that it sums along.
    pub fn factors(&mut self, op: &Op) -> Result<([Value; 2], Vec<Label>)> {
        let shape = self.function.ty(op.operands[0]).shape();
        let (rank, depth) = (shape.len(), self.new_axis(shape[shape.len() - 1]));
        let [a, b] = [rank - 1, rank - 2].map(|summed| {
            Vec::from_iter(
                (0..rank).map(|axis| if axis == summed { depth.name } else { Name::Dimension(axis) }),
            )
        });
        let factors = [self.data(op.operands[0])?.along(&a), self.data(op.operands[1])?.along(&b)];
        Ok((factors, Vec::from_iter((depth.extent > 1).then_some(depth))))
    }

    fn flat(&mut self, value: &Value, labels: &[Label]) -> Result<Flat> {
        let tensor = self.tensor(value, labels)?;
        Ok(Flat::of(self.out.reshape(&tensor, &[volume(labels)])))
    }

    /// In a dense tensor with these labels, where the tile of each point starts, and the tile's strides.
    fn layout(&mut self, labels: &[Label], rank: usize) -> Result<(Address, Vec<Value>)> {
        let (mut address, mut tile) = (Address::default(), vec![Value::index(0); rank]);
        for (&label, stride) in labels.iter().zip(strides(labels, labels)) {
            match label.name {
                Name::Axis(_) => {
                    self.advance(&mut address, &Value::ramp(label, 0, 1), &Value::index(stride))?
                }
                Name::Dimension(index) => tile[index] = Value::index(stride),
            }
        }
        Ok((address, tile))
    }

    /// Reads a tile of this rank as if it were memory. `subscript` adds to the address, given the strides.
    pub fn pick(
        &mut self,
        tile: &Value,
        subscript: impl FnOnce(&mut Self, &mut Address, &[Value]) -> Result<()>,
        rank: usize,
    ) -> Result<Value> {
        if tile.axes() == tile.labels {
            return Ok(tile.clone());
        }
        let (mut address, strides) = self.layout(&tile.labels, rank)?;
        subscript(self, &mut address, &strides)?;
        let labels = address.labels();
        if let Some(table) = tile
            .as_table()
            .filter(|_| address.tensors.is_empty() && address.host.is_none() && volume(&labels) <= MAX_TABLE)
        {
            let mut offsets = Vec::new();
            address.visit(&labels, &Value::truth(), |_, at| {
                offsets.push(at.clamp(0, table.elements() as i64 - 1))
            });
            return Ok(Value::table(table.gathered(&[offsets.len()], &offsets), &labels, tile.element));
        }
        let flat = self.flat(tile, &tile.labels)?;
        Ok(Value { element: tile.element, ..self.read(&flat, &address)? })
    }

    /// Adds the offsets of a slice to an address, and gives the strides within the slice.
    fn sliced(
        &mut self,
        address: &mut Address,
        strides: &[Value],
        slice: &Slice,
        dynamic: &[ValueId],
    ) -> Result<Vec<Value>> {
        let [offsets, _, steps] = slice.resolve(Value::index, self.all_data(dynamic)?);
        offsets.iter().zip(strides).try_for_each(|(offset, stride)| self.advance(address, offset, stride))?;
        steps.iter().zip(strides).map(|(step, stride)| self.op("arith.muli", &[step, stride])).collect()
    }

    /// Makes an address that of each element of a slice.
    fn span(
        &mut self,
        address: &mut Address,
        strides: &[Value],
        slice: &Slice,
        dynamic: &[ValueId],
    ) -> Result<()> {
        let strides = self.sliced(address, strides, slice, dynamic)?;
        for (axis, (size, stride)) in sizes_of(slice).into_iter().zip(strides).enumerate() {
            self.advance(address, &Value::ramp(dimension(axis, size), 0, 1), &stride)?;
        }
        Ok(())
    }
}

fn sizes_of(slice: &Slice) -> Vec<usize> {
    slice.sizes.iter().flatten().map(|&size| size as usize).collect()
}
