//! Loops, branches, and the state that lasts from one call to the next.

use std::fmt::{self, Display, Formatter};

use coralnpu_mlir_text::{Dtype, Type};

use super::constant::Constant;
use super::tensor::written;
use super::{Builder, Fault, Result, Tensor, Value, count};

/// A tensor of the module. It displays as its declaration.
#[derive(Clone)]
pub struct Global {
    number: usize,
    shape: Vec<usize>,
    initial: Constant,
}

impl Global {
    /// `number` tells it from the module's others. `None` unless `initial` is known.
    pub fn new(number: usize, initial: Tensor) -> Option<Self> {
        Some(Self { number, shape: initial.shape(), initial: initial.constant()? })
    }

    pub fn has_type_of(&self, other: &Self) -> bool {
        self.ty() == other.ty()
    }

    /// What it holds before the first call.
    pub fn initial<'b>(&self, builder: &'b Builder) -> Tensor<'b> {
        builder.known(&self.shape, self.initial.clone())
    }

    pub fn load<'b>(&self, builder: &'b Builder) -> Tensor<'b> {
        if count(&self.shape) == 0 {
            return self.initial(builder);
        }
        let (number, ty) = (self.number, self.ty());
        builder.tensor(|out| out.value(&ty, format_args!("util.global.load @state.{number} : {ty}")))
    }

    /// `tensor` in the global's shape. It must have as many elements, and their type.
    pub fn fit<'b>(&self, tensor: Tensor<'b>) -> Tensor<'b> {
        tensor.builder.require(tensor.element() == self.initial.element, Fault::Types);
        tensor.reshape(&self.shape)
    }

    /// IREE cannot compile this inside a loop or a branch.
    pub fn store(&self, tensor: Tensor) {
        if count(&self.shape) > 0 {
            let (number, ty, value) = (self.number, self.ty(), self.fit(tensor).written());
            let op = format_args!("util.global.store {value}, @state.{number} : {ty}");
            tensor.builder.out.borrow_mut().statement(op);
        }
    }

    fn ty(&self) -> Type {
        Type::tensor(&self.shape, self.initial.element)
    }
}

impl Display for Global {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match count(&self.shape) {
            0 => Ok(()),
            _ => writeln!(
                f,
                "util.global private mutable @state.{} = {} : {}",
                self.number,
                self.initial.literal(),
                self.ty()
            ),
        }
    }
}

fn alike(a: &[Tensor], b: &[Tensor]) -> Result<()> {
    match a.iter().map(|it| it.ty()).eq(b.iter().map(|it| it.ty())) {
        true => Ok(()),
        false => {
            Err(Fault::unsupported("the shapes or types of its results depend on the path that it takes"))
        }
    }
}

impl Builder {
    /// Runs `body` `count` times. It takes the number of its turn, and what the turn before returned.
    pub fn repeat<'b, const N: usize>(
        &'b self,
        count: usize,
        first: [Tensor<'b>; N],
        body: impl FnOnce(Value<'b>, [Tensor<'b>; N]) -> Result<[Tensor<'b>; N]>,
    ) -> Result<[Tensor<'b>; N]> {
        let array = |all: &[Tensor<'b>]| std::array::from_fn(|index| all[index]);
        Ok(array(&self.repeat_all(count, &first, |turn, carried| body(turn, array(carried)).map(Vec::from))?))
    }

    /// The same for any number of tensors.
    pub fn repeat_all<'b>(
        &'b self,
        count: usize,
        first: &[Tensor<'b>],
        body: impl FnOnce(Value<'b>, &[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        match count {
            0 => return Ok(first.to_vec()),
            1 => return body(self.integer(Dtype::Index, 0), first),
            _ => {}
        }
        let bounds = [0, count as i64, 1].map(|bound| self.integer(Dtype::Index, bound).written());
        let turn = self.scalar_argument(Dtype::Index);
        let carried: Vec<_> = first.iter().map(|it| self.argument(&it.shape(), it.element())).collect();
        let opened = self.open();
        let next = body(turn, &carried).inspect_err(|_| self.out.borrow_mut().rewind(opened))?;
        self.require(alike(first, &next).is_ok(), Fault::Shapes);
        let body = self.close(opened, &[], "scf.yield", &written(&next));
        let (first, arguments) = (written(first), [vec![turn.written()], written(&carried)].concat());
        let results = self.out.borrow_mut().for_loop(&bounds, &first, &arguments, &body);
        Ok(self.keep_all(results))
    }

    /// Runs `body` for as long as `condition` gives a tensor of one truth value that is set.
    pub fn repeat_while<'b>(
        &'b self,
        first: &[Tensor<'b>],
        condition: impl FnOnce(&[Tensor<'b>]) -> Result<Tensor<'b>>,
        body: impl FnOnce(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let test = |carried: &[Tensor<'b>]| Ok((Some(condition(carried)?.truth()), carried.to_vec()));
        let step = |carried: &[Tensor<'b>]| {
            body(carried).and_then(|next| alike(first, &next).map(|()| (None, next)))
        };
        let op = self.op("scf.while", first).region(first, "scf.condition", test)?;
        Ok(op.region(first, "scf.yield", step)?.results_like(first))
    }

    /// The results of `branch`, for the one truth value of `condition`.
    pub fn branch<'b>(
        &'b self,
        condition: Tensor<'b>,
        branch: impl Fn(bool) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (truth, mut results) = (condition.truth(), Vec::new());
        let op = self.op("scf.if", &[]).scalars(&[truth]).region(&[], "scf.yield", |_| {
            results = branch(true)?;
            Ok((None, results.clone()))
        })?;
        let otherwise =
            |_: &[Tensor]| branch(false).and_then(|other| alike(&results, &other).map(|()| (None, other)));
        Ok(op.region(&[], "scf.yield", otherwise)?.results_like(&results))
    }
}

impl<'b> Tensor<'b> {
    /// Row `turn` of a matrix, as a matrix. IREE takes it, so a kernel that reads it has no run-time offset.
    pub fn row(self, turn: Value<'b>) -> Self {
        let shape = [1, self.shape().last().copied().unwrap_or(0)];
        if let Some(index) = turn.as_integer() {
            return self.pick(0, index as usize).reshape(&shape);
        }
        let [zero, one, width] = [0, shape[0], shape[1]].map(|size| turn.constant(size as i64));
        let op = self.builder.op("flow.tensor.slice", &[self]).scalars(&[turn, zero, one, width]);
        op.segments(&[1, 0, 2, 2, 0]).result(&shape, self.element())
    }

    /// This matrix, with `row` at `turn`.
    pub fn with_row(self, turn: Value<'b>, row: Self) -> Self {
        if row.shape() == self.shape() {
            return row;
        }
        let op = self.builder.op("flow.tensor.update", &[self]).scalars(&[turn, turn.constant(0)]);
        op.tensors(&[row]).segments(&[1, 0, 2, 1, 0]).results_like(&[self])[0]
    }

    fn truth(self) -> Value<'b> {
        self.builder.require(self.element() == Dtype::I1, Fault::Types);
        self.reshape(&[]).at(&[])
    }
}
