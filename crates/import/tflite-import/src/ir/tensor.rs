//! Constants, and rearrangements of tensors.

use coralnpu_mlir_text::Type;
use coralnpu_mlir_text::syntax::{commas, dense_bytes};

use super::{Builder, Compare, Scalar, Value};

impl Builder {
    pub fn integers(&self, shape: &[usize], element: Scalar, values: &[i64]) -> Value<'_> {
        let size = element.bits().div_ceil(8) as usize;
        self.dense(shape, element, values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)))
    }

    pub fn floats(&self, shape: &[usize], values: &[f32]) -> Value<'_> {
        self.dense(shape, Scalar::F32, values.iter().flat_map(|value| value.to_le_bytes()))
    }

    fn dense(&self, shape: &[usize], element: Scalar, bytes: impl Iterator<Item = u8>) -> Value<'_> {
        let ty = Type::tensor(shape, element);
        // TOSA has no 64-bit tensors, and takes some operands only from its own constants.
        let (name, property) =
            if element == Scalar::I64 { ("arith.constant", "value") } else { ("tosa.const", "values") };
        self.op(name, &[]).with(property, format_args!("{} : {ty}", dense_bytes(bytes))).result(ty)
    }
}

impl<'b> Value<'b> {
    pub fn reshape(self, shape: &[usize]) -> Self {
        if self.shape() == shape {
            return self;
        }
        self.builder.op("tosa.reshape", &[self]).sizes(shape).result(self.resized(shape))
    }

    /// The same tensor, in memory: the host fuses nothing across it.
    pub fn stored(self) -> Self {
        self.builder.op("util.optimization_barrier", &[self]).result(self.resized(&self.shape()))
    }

    pub fn transpose(self, axes: &[usize]) -> Self {
        let shape: Vec<_> = axes.iter().map(|&axis| self.shape()[axis]).collect();
        let op = self.builder.op("tosa.transpose", &[self]);
        op.with("perms", format!("array<i32: {}>", commas(axes))).result(self.resized(&shape))
    }

    pub fn slice(self, start: &[usize], shape: &[usize]) -> Self {
        self.builder.op("tosa.slice", &[self]).sizes(start).sizes(shape).result(self.resized(shape))
    }

    pub fn reverse(self, axis: usize) -> Self {
        self.builder.op("tosa.reverse", &[self]).with("axis", format!("{axis} : i32")).result(self.ty())
    }

    /// The `count` largest elements of each row of a matrix, and their i32 indices. Of equal ones the first leads.
    pub fn largest(self, count: usize) -> [Self; 2] {
        let (builder, element, shape) = (self.builder, self.element(), [self.shape()[0], count]);
        let least = match element {
            Scalar::F32 => builder.float(f32::NEG_INFINITY),
            _ => builder.integer(element, element.limits()[0]),
        };
        let starts =
            [least, builder.integer(Scalar::I32, i32::MAX.into())].map(|it| builder.filled(&shape, it));
        let (pair, opened) = ([0, 1].map(|_| builder.element(element)), builder.out.borrow_mut().open());
        let leads = pair[0].is(Compare::Greater, pair[1]);
        let region = builder.close(opened, &pair, "iree_linalg_ext.yield", &[leads]);
        let op = builder.op("iree_linalg_ext.topk", &[self, starts[0], starts[1]]);
        op.with("dimension", "1 : i64").region(&region).results(starts.map(Self::ty))
    }

    /// The i32 index of the first largest element along `axis`.
    pub fn arg_max(self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.remove(axis);
        let op = self.builder.op("tosa.argmax", &[self]).with("axis", format!("{axis} : i32"));
        op.result(Type::tensor(&shape, Scalar::I32))
    }

    /// `self` and `other`, whose shapes differ only along `axis`.
    pub fn join(self, other: Self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape[axis] += other.shape()[axis];
        let op = self.builder.op("tosa.concat", &[self, other]);
        op.with("axis", format!("{axis} : i32")).result(self.resized(&shape))
    }

    /// Adds zeros before and after each dimension.
    pub fn pad(self, amounts: &[[usize; 2]]) -> Self {
        let shape: Vec<_> =
            self.shape().iter().zip(amounts).map(|(size, [before, after])| before + size + after).collect();
        if self.shape() == shape {
            return self;
        }
        let op = self.builder.op("tosa.pad", &[self]).sizes(amounts.as_flattened());
        op.operand(self.builder.integers(&[1], self.element(), &[0])).result(self.resized(&shape))
    }

    /// Row `index` of a matrix, as a matrix. The host takes it, so a kernel that reads it has no run-time offset.
    pub fn row(self, index: Self) -> Self {
        let shape = [1, self.shape()[1]];
        let [zero, one, width] = [0, shape[0], shape[1]].map(|size| index.constant(size as i64));
        let op = self.builder.op("flow.tensor.slice", &[self, index, zero, one, width]);
        op.segments(&[1, 0, 2, 2, 0]).result(self.resized(&shape))
    }

    /// This matrix, with `row` at `index`.
    pub fn with_row(self, index: Self, row: Self) -> Self {
        let op = self.builder.op("flow.tensor.update", &[self, index, index.constant(0), row]);
        op.segments(&[1, 0, 2, 1, 0]).result(self.ty())
    }

    fn resized(self, shape: &[usize]) -> Type {
        self.written().resized(shape)
    }

    fn ty(self) -> Type {
        self.written().ty().clone()
    }
}
