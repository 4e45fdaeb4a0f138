//! Axes, masks and conditions, and what goes in and out of IREE's regions.

use coralnpu_ktir::ir::{Block, Op, Type, ValueId};

use crate::builder::Ssa;
use crate::dependence::are_independent;
use crate::value::{Held, Label, Name, Value, dimensions};
use crate::{Lowering, Result, Stop};

impl<'k> Lowering<'k> {
    pub fn new_axis(&mut self, extent: usize) -> Label {
        self.axes_made += 1;
        Label { name: Name::Axis(self.axes_made), extent }
    }

    /// Gives `None`, and leaves no trace, if `lower` needs the order of the points.
    pub fn attempt<T>(&mut self, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let (mark, position, accesses, axes) =
            (self.out.mark(), self.out.position(), self.accesses.len(), self.axes.len());
        let (arrays, mask) = (self.arrays.clone(), self.mask.clone());
        match lower(self) {
            Err(Stop::NeedsOrder) => {
                self.out.rewind(mark);
                self.out.move_to(position);
                self.accesses.truncate(accesses);
                self.axes.truncate(axes);
                (self.arrays, self.mask) = (arrays, mask);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Lowers something for all points of one more axis at once.
    pub fn along<T>(&mut self, axis: Label, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let first = self.accesses.len();
        self.axes.push(axis);
        let result = lower(self)?;
        let is_sound = are_independent(&self.axes, &self.accesses[first..]);
        self.axes.pop();
        if is_sound { Ok(result) } else { Err(Stop::NeedsOrder) }
    }

    /// Lowers something for the points at which `condition` holds.
    pub fn masked<T>(&mut self, condition: &Value, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.mask.clone();
        self.mask = self.op("arith.andi", &[&outer, condition])?;
        let result = lower(self);
        self.mask = outer;
        result
    }

    pub fn select_all(&mut self, condition: &Value, a: &[Value], b: &[Value]) -> Result<Vec<Value>> {
        a.iter().zip(b).map(|(a, b)| self.op("arith.select", &[condition, a, b])).collect()
    }

    pub fn conditional(&mut self, op: &Op, branches: &'k [Block; 2]) -> Result<Vec<Value>> {
        let condition = self.data(op.operands[0])?;
        if condition.as_constant().is_some() {
            return self.block(&branches[usize::from(condition.is_zero())], Vec::new());
        }
        if !self.axes.is_empty() {
            let opposite = self.op("arith.xori", &[&condition, &Value::truth()])?;
            let then = self.masked(&condition, |this| this.block(&branches[0], Vec::new()))?;
            let otherwise = self.masked(&opposite, |this| this.block(&branches[1], Vec::new()))?;
            return self.select_all(&condition, &then, &otherwise);
        }
        let (condition, arrays, before) =
            (self.on_host(&condition), self.written(branches), self.arrays.clone());
        let mut branch = |block| {
            let (opened, values) = (self.out.open(), self.block(block, Vec::new())?);
            let yields = self.pack(&values, &op.results, &arrays)?;
            self.arrays = before.clone();
            Ok((self.out.close(opened, &[], "scf.yield", &yields), yields))
        };
        let ((then, _), (otherwise, yields)) = (branch(&branches[0])?, branch(&branches[1])?);
        let results = self.out.conditional(&condition, &yields, &[then, otherwise]);
        Ok(self.unpack(&results, &op.results, &arrays))
    }

    /// Values of the types of `names`, then the arrays, as a region of IREE takes them. No axis is open.
    pub fn pack(&mut self, values: &[Value], names: &[ValueId], arrays: &[usize]) -> Result<Vec<Ssa>> {
        let mut packed = Vec::new();
        for (value, &name) in values.iter().zip(names) {
            packed.push(match self.function.ty(name) {
                Type::Scalar(element) if !element.is_float() => self.on_host(value),
                ty => self.tensor(value, &dimensions(ty.shape()))?,
            });
        }
        packed.extend(arrays.iter().filter_map(|&array| Some(self.arrays[array].as_ref()?.tensor.clone())));
        Ok(packed)
    }

    pub fn unpack(&mut self, packed: &[Ssa], names: &[ValueId], arrays: &[usize]) -> Vec<Value> {
        for (&array, tensor) in arrays.iter().zip(&packed[names.len()..]) {
            self.arrays[array].iter_mut().for_each(|flat| flat.tensor = tensor.clone());
        }
        let value = |(packed, &name): (&Ssa, &ValueId)| {
            let ty = self.function.ty(name);
            Value {
                held: Held::Computed(packed.clone()),
                labels: dimensions(ty.shape()),
                element: ty.element(),
            }
        };
        packed.iter().zip(names).map(value).collect()
    }
}
