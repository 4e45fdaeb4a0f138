//! The builder of one layer's function. Its values are handles that reach it, so that rules can use operators on them.

mod linalg;
mod op;
mod scalar;
mod tensor;

use std::cell::RefCell;

use coralnpu_mlir_text::syntax::quoted;
use coralnpu_mlir_text::{self as text, Region, Type};
pub use coralnpu_mlir_text::{Scalar, Subscript};

pub use self::linalg::Indexed;
pub use self::scalar::Compare;

#[derive(Clone, Copy)]
pub struct Value<'b> {
    builder: &'b Builder,
    number: usize,
}

pub struct Builder {
    out: RefCell<text::Builder>,
    values: RefCell<Vec<text::Value>>,
}

impl Builder {
    /// Every operation has the name of the `layer` for its location.
    pub fn new(layer: &str) -> Self {
        let mut out = text::Builder::default();
        out.locate(quoted(layer));
        Self { out: out.into(), values: RefCell::default() }
    }

    /// A value for [`Self::function`] to take.
    pub fn argument(&self, shape: &[usize], element: Scalar) -> Value<'_> {
        self.write(|out| out.argument(Type::tensor(shape, element)))
    }

    /// All that was built, as a private function.
    pub fn function(&self, name: &str, arguments: &[Value], result: Value) -> String {
        self.out.borrow_mut().function(
            format_args!("private @{name}"),
            &written(arguments),
            &[result.written()],
        )
    }

    /// Runs `body` `count` times. It takes the number of its turn, and what the turn before returned.
    pub fn repeat<'b, const N: usize>(
        &'b self,
        count: usize,
        first: [Value<'b>; N],
        body: impl FnOnce(Value<'b>, [Value<'b>; N]) -> [Value<'b>; N],
    ) -> [Value<'b>; N] {
        let bounds = [0, count as i64, 1].map(|bound| self.integer(Scalar::Index, bound).written());
        let turn = self.element(Scalar::Index);
        let carried = first.map(|it| self.argument(&it.shape(), it.element()));
        let opened = self.out.borrow_mut().open();
        let next = body(turn, carried);
        let body = self.close(opened, &[], "scf.yield", &next);
        let arguments = written(&[&[turn], &carried[..]].concat());
        self.keep_all(self.out.borrow_mut().for_loop(&bounds, &written(&first), &arguments, &body))
    }

    /// A scalar argument of a block.
    fn element(&self, element: Scalar) -> Value<'_> {
        self.write(|out| out.argument(Type::scalar(element)))
    }

    fn close(&self, opened: text::Mark, arguments: &[Value], terminator: &str, yields: &[Value]) -> Region {
        self.out.borrow_mut().close(opened, &written(arguments), terminator, &written(yields))
    }

    /// Adds an op, and gives a handle of its result.
    fn write(&self, op: impl FnOnce(&mut text::Builder) -> text::Value) -> Value<'_> {
        self.keep(op(&mut self.out.borrow_mut()))
    }

    fn keep(&self, value: text::Value) -> Value<'_> {
        let mut values = self.values.borrow_mut();
        values.push(value);
        Value { builder: self, number: values.len() - 1 }
    }

    fn keep_all<const N: usize>(&self, values: Vec<text::Value>) -> [Value<'_>; N] {
        std::array::from_fn(|index| self.keep(values[index].clone()))
    }
}

fn written(values: &[Value]) -> Vec<text::Value> {
    values.iter().map(|value| value.written()).collect()
}

impl Value<'_> {
    /// What the handle stands for.
    fn written(self) -> text::Value {
        self.builder.values.borrow()[self.number].clone()
    }

    pub fn element(self) -> Scalar {
        self.written().element()
    }

    pub fn shape(self) -> Vec<usize> {
        self.written().shape().to_vec()
    }
}
