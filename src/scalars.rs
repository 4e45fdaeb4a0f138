//! Builds arithmetic in the IR, for passes and for the functions of `coralnpu_math`. [`crate::tensors`] adds the rest.

use coralnpu_graph::{Binary, Cast, Element, FloatPredicate, IntPredicate, Unary};
use coralnpu_math::Builder;
use coralnpu_mlir::{Attribute, Context, Dtype, Module, Operation, OperationBuilder, Type, Value};

use crate::arith::{BINARY, CASTS, INT_PREDICATES, UNARY, float_predicates, name_of};

/// Puts what it builds just before an operation, at that one's location.
#[derive(Clone, Copy)]
pub struct Before<'m>(pub Operation<'m>);

impl<'m> Before<'m> {
    pub fn context(&self) -> Context<'m> {
        self.0.context()
    }

    /// An operation with one result and no attributes.
    pub fn op(&self, name: &'static str, operands: &[Value<'m>], ty: Type<'m>) -> Value<'m> {
        self.finish(self.start(name).operands(operands), ty)
    }

    /// Begins any other operation, for [`Self::finish`].
    pub fn start(&self, name: &'static str) -> OperationBuilder<'m> {
        OperationBuilder::new(name, self.0.location())
    }

    pub fn finish(&self, builder: OperationBuilder<'m>, ty: Type<'m>) -> Value<'m> {
        builder.results(&[ty]).insert_before(self.0).result()
    }

    pub fn constant(&self, value: Attribute<'m>, ty: Type<'m>) -> Value<'m> {
        self.finish(self.start("arith.constant").attribute("value", value), ty)
    }

    /// An integer of any type, or a whole float.
    pub fn number(&self, value: i64, ty: Type<'m>) -> Value<'m> {
        let attribute = if ty.scalar().is_some_and(Dtype::is_float) {
            self.context().float(value as f64, ty)
        } else {
            self.context().integer(value, ty)
        };
        self.constant(attribute, ty)
    }

    pub fn index(&self, value: usize) -> Value<'m> {
        self.number(value as i64, self.context().index_type())
    }

    /// From an integer to an index or back, unless it has that type already.
    pub fn cast_index(&self, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        if value.ty() == ty { value } else { self.op("arith.index_cast", &[value], ty) }
    }

    /// The same value, which IREE's passes cannot look through.
    pub fn barrier(&self, value: Value<'m>) -> Value<'m> {
        self.op("util.optimization_barrier", &[value], value.ty())
    }

    /// Fails the call with `message` unless the condition holds.
    pub fn assert(&self, condition: Value<'m>, message: &str) {
        let assert = self.start("cf.assert").operands(&[condition]);
        assert.attribute("msg", self.context().string(message)).insert_before(self.0);
    }

    pub fn compare_integers(&self, predicate: IntPredicate, a: Value<'m>, b: Value<'m>) -> Value<'m> {
        self.comparison("arith.cmpi", INT_PREDICATES.iter().position(|&it| it == predicate), [a, b])
    }

    fn comparison(
        &self,
        name: &'static str,
        predicate: Option<usize>,
        operands: [Value<'m>; 2],
    ) -> Value<'m> {
        let context = self.context();
        let predicate = context.i64(predicate.expect("every predicate is listed") as i64);
        self.finish(
            self.start(name).operands(&operands).attribute("predicate", predicate),
            context.integer_type(1),
        )
    }

    /// A float of at most 32 bits, as an `f32`.
    pub fn widened(&self, value: Value<'m>) -> Value<'m> {
        let ty = self.context().f32_type();
        if value.ty() == ty { value } else { self.op("arith.extf", &[value], ty) }
    }

    /// An `f32` as a float of at most 32 bits.
    pub fn rounded(&self, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        if value.ty() == ty { value } else { self.op("arith.truncf", &[value], ty) }
    }
}

/// Replaces each operation in `root` that makes a float of at most 32 bits, if `formula` builds an `f32` for it.
pub fn replace_in_f32<'m>(
    module: &'m Module<'_>,
    root: Operation<'m>,
    formula: impl Fn(Operation<'m>) -> Option<Value<'m>>,
) {
    for op in root.walk() {
        if let [result] = op.results()[..]
            && matches!(result.ty().scalar(), Some(Dtype::F32 | Dtype::F16 | Dtype::Bf16))
            && let Some(wide) = formula(op)
        {
            result.replace_uses_with(Before(op).rounded(wide, result.ty()));
            module.erase(op);
        }
    }
}

impl<'m> Builder for Before<'m> {
    type Value = Value<'m>;

    fn float(&self, value: f32) -> Value<'m> {
        let ty = self.context().f32_type();
        self.constant(self.context().float(value.into(), ty), ty)
    }

    fn int(&self, value: i32) -> Value<'m> {
        self.number(value.into(), self.context().integer_type(32))
    }

    fn cast(&self, op: Cast, to: Element, a: Value<'m>) -> Value<'m> {
        let ty = if to == Element::F32 {
            self.context().f32_type()
        } else {
            self.context().integer_type(to.bits())
        };
        self.op(name_of(&CASTS, op), &[a], ty)
    }

    fn unary(&self, op: Unary, a: Value<'m>) -> Value<'m> {
        self.op(name_of(&UNARY, op), &[a], a.ty())
    }

    fn binary(&self, op: Binary, a: Value<'m>, b: Value<'m>) -> Value<'m> {
        self.op(name_of(&BINARY, op), &[a, b], a.ty())
    }

    fn fma(&self, a: Value<'m>, b: Value<'m>, c: Value<'m>) -> Value<'m> {
        self.op("math.fma", &[a, b, c], a.ty())
    }

    fn compare(&self, predicate: FloatPredicate, a: Value<'m>, b: Value<'m>) -> Value<'m> {
        self.comparison("arith.cmpf", float_predicates().iter().position(|&it| it == predicate), [a, b])
    }

    fn select(&self, condition: Value<'m>, then: Value<'m>, otherwise: Value<'m>) -> Value<'m> {
        self.op("arith.select", &[condition, then, otherwise], then.ty())
    }
}
