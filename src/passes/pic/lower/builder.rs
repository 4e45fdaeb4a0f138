//! What the lowering adds to [`Before`]: arithmetic on sizes that folds, and tensors that remember their shapes.

use std::ops::Deref;

use coralnpu_graph::IntPredicate;
use coralnpu_mlir::{Attribute, Type, Value};

use crate::scalars::Before;
use crate::tensors::{Dim, dynamic, tensor_type};

#[derive(Clone)]
pub struct Tensor<'m> {
    pub value: Value<'m>,
    pub shape: Vec<Dim<'m>>,
}

impl<'m> Tensor<'m> {
    pub fn new(value: Value<'m>, shape: &[Dim<'m>]) -> Self {
        Self { value, shape: shape.to_vec() }
    }

    pub fn element(&self) -> Type<'m> {
        self.value.ty().element()
    }
}

/// Where it has a method of the same name as one of [`Before`], its own takes a [`Dim`] or a [`Tensor`].
#[derive(Clone, Copy)]
pub struct Builder<'m>(pub Before<'m>);

impl<'m> Deref for Builder<'m> {
    type Target = Before<'m>;

    fn deref(&self) -> &Before<'m> {
        &self.0
    }
}

impl<'m> Builder<'m> {
    pub fn binary(self, name: &'static str, a: Value<'m>, b: Value<'m>) -> Value<'m> {
        self.op(name, &[a, b], a.ty())
    }

    pub fn parse(self, attribute: &str) -> Attribute<'m> {
        self.context().parse_attribute(attribute).expect("IREE knows the attribute")
    }

    /// A constant of the little-endian `bytes`.
    pub fn constant(self, element: Type<'m>, shape: &[Dim<'m>], bytes: &[u8]) -> Value<'m> {
        let ty = tensor_type(element, shape);
        self.0.constant(ty.filled_with(bytes).expect("the size is the type's"), ty)
    }

    pub fn integer(self, dim: Dim<'m>, ty: Type<'m>) -> Value<'m> {
        match dim {
            Dim::Static(value) => self.number(value, ty),
            Dim::Dynamic(value) if value.ty() == ty => value,
            Dim::Dynamic(value) => self.op("arith.index_cast", &[value], ty),
        }
    }

    pub fn index(self, dim: Dim<'m>) -> Value<'m> {
        self.integer(dim, self.context().index_type())
    }

    fn fold(self, name: &'static str, compute: fn(i64, i64) -> i64, a: Dim<'m>, b: Dim<'m>) -> Dim<'m> {
        match (a, b) {
            (Dim::Static(a), Dim::Static(b)) => Dim::Static(compute(a, b)),
            _ => Dim::Dynamic(self.binary(name, self.index(a), self.index(b))),
        }
    }

    pub fn add(self, a: Dim<'m>, b: Dim<'m>) -> Dim<'m> {
        if b == Dim::Static(0) { a } else { self.fold("arith.addi", |a, b| a + b, a, b) }
    }

    pub fn sub(self, a: Dim<'m>, b: Dim<'m>) -> Dim<'m> {
        if b == Dim::Static(0) { a } else { self.fold("arith.subi", |a, b| a - b, a, b) }
    }

    pub fn mul(self, a: Dim<'m>, b: Dim<'m>) -> Dim<'m> {
        self.fold("arith.muli", |a, b| a * b, a, b)
    }

    pub fn div(self, a: Dim<'m>, by: i64) -> Dim<'m> {
        self.fold("arith.divsi", |a, b| a / b, a, Dim::Static(by))
    }

    pub fn and(self, a: Dim<'m>, mask: i64) -> Dim<'m> {
        self.fold("arith.andi", |a, b| a & b, a, Dim::Static(mask))
    }

    pub fn min(self, a: Dim<'m>, b: Dim<'m>) -> Dim<'m> {
        self.fold("arith.minsi", i64::min, a, b)
    }

    pub fn max(self, a: Dim<'m>, b: Dim<'m>) -> Dim<'m> {
        self.fold("arith.maxsi", i64::max, a, b)
    }

    pub fn equal(self, a: Dim<'m>, b: Dim<'m>) -> Value<'m> {
        self.compare_integers(IntPredicate::Eq, self.index(a), self.index(b))
    }

    /// Fails the call unless the two are equal.
    pub fn require_equal(self, a: Dim<'m>, b: Dim<'m>, message: &str) {
        if a != b {
            self.assert(self.equal(a, b), message);
        }
    }

    pub fn tensor(self, value: Value<'m>) -> Tensor<'m> {
        Tensor { value, shape: self.shape(value) }
    }

    pub fn splat(self, value: Value<'m>, shape: &[Dim<'m>]) -> Tensor<'m> {
        let operands = [vec![value], dynamic(shape)].concat();
        Tensor::new(self.op("flow.tensor.splat", &operands, tensor_type(value.ty(), shape)), shape)
    }

    /// The same bytes. IREE would move a reshape of the `tensor` dialect past the ops that it is for.
    pub fn view(self, source: &Tensor<'m>, element: Type<'m>, shape: &[Dim<'m>]) -> Tensor<'m> {
        let name = if element == source.element() { "flow.tensor.reshape" } else { "flow.tensor.bitcast" };
        let op =
            self.start(name).operand_groups(&[&[source.value], &dynamic(&source.shape), &dynamic(shape)]);
        Tensor::new(self.finish(op, tensor_type(element, shape)), shape)
    }

    /// Keeps IREE from computing a tensor again inside each op that reads a part of it.
    pub fn barrier(self, source: &Tensor<'m>) -> Tensor<'m> {
        let operands = [vec![self.0.barrier(source.value)], dynamic(&source.shape)].concat();
        Tensor::new(self.op("flow.tensor.tie_shape", &operands, source.value.ty()), &source.shape)
    }

    pub fn pad(self, source: &Tensor<'m>, low: [Dim<'m>; 2], high: [Dim<'m>; 2], fill: i64) -> Tensor<'m> {
        let shape = [0, 1].map(|axis| self.add(self.add(source.shape[axis], low[axis]), high[axis]));
        let fill = self.number(fill, source.element());
        Tensor::new(self.0.pad(source.value, [&low, &high], fill, &shape), &shape)
    }

    /// A `linalg.generic` over the rows `y` and columns `x` of `output`, then over the loops named in `reductions`.
    /// Each input comes with its subscripts. `body` gets an element of each, and last that of the output.
    pub fn generic(
        self,
        inputs: &[(Value<'m>, &str)],
        output: Value<'m>,
        reductions: &[&str],
        body: impl FnOnce(Self, &[Value<'m>]) -> Value<'m>,
    ) -> Value<'m> {
        let loops = [&["y", "x"], reductions].concat();
        let map = |subscripts: &str| {
            let map = self.parse(&format!("affine_map<({}) -> ({subscripts})>", loops.join(", ")));
            map.as_affine_map().expect("it is a map")
        };
        let (values, subscripts): (Vec<_>, Vec<_>) = inputs.iter().copied().unzip();
        let maps: Vec<_> = subscripts.into_iter().chain(["y, x"]).map(map).collect();
        let reduces: Vec<_> = loops.iter().map(|name| reductions.contains(name)).collect();
        self.0.generic(&values, output, &maps, &reduces, |inside, elements| body(Self(inside), elements))
    }
}
