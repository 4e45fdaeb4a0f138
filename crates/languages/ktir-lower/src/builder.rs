//! Adds to the shared builder of MLIR what a kernel needs: its places, its constants and its table of ops.

use std::ops::{Deref, DerefMut};

use coralnpu_ktir::Position;
use coralnpu_ktir::ir::{self, Dtype};
use coralnpu_ktir::ops::Scalar;
use coralnpu_ktir::print;
use coralnpu_ktir::tensor::Tensor;
use coralnpu_mlir_text::syntax::{commas, quoted, typed};
use coralnpu_mlir_text::{Indexed, Type};

pub type Ssa = coralnpu_mlir_text::Value;

pub struct Builder<'k> {
    text: coralnpu_mlir_text::Builder,
    file: &'k str,
    position: Position,
}

impl Deref for Builder<'_> {
    type Target = coralnpu_mlir_text::Builder;

    fn deref(&self) -> &Self::Target {
        &self.text
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.text
    }
}

impl<'k> Builder<'k> {
    pub fn new(file: &'k str, position: Position) -> Self {
        let mut builder = Self { text: Default::default(), file, position };
        builder.move_to(position);
        builder
    }

    /// The place of the ops that are added.
    pub fn position(&self) -> Position {
        self.position
    }

    pub fn move_to(&mut self, position: Position) {
        self.position = position;
        self.text.locate(format_args!("{}:{position}", quoted(self.file)));
    }

    pub fn scalar(&mut self, value: &Tensor, element: Dtype) -> Ssa {
        let attribute = print::constant(value, &ir::Type::Scalar(element));
        self.value(&Type::scalar(element), format_args!("arith.constant {attribute}"))
    }

    pub fn integer(&mut self, value: i64, element: Dtype) -> Ssa {
        self.scalar(&Tensor::integer(value), element)
    }

    pub fn table(&mut self, table: &Tensor, element: Dtype) -> Ssa {
        let attribute = print::constant(table, &ir::Type::Tensor(table.shape.clone(), element));
        self.value(&Type::tensor(&table.shape, element), format_args!("arith.constant {attribute}"))
    }

    /// A tensor that has the scalar `value` everywhere.
    pub fn splat(&mut self, value: &Tensor, shape: &[usize], element: Dtype) -> Ssa {
        let scalar = self.scalar(value, element);
        self.fill(&scalar, shape)
    }

    /// Any elementwise op of the kernel's, on scalars.
    pub fn apply(&mut self, scalar: Scalar, operands: &[&Ssa], element: Dtype) -> Ssa {
        let [first, last] =
            [operands[0], operands[operands.len() - 1]].map(|it| ir::Type::Scalar(it.element()));
        let scalar = scalar.between(last.element(), element);
        let op = scalar.text(commas(operands), [&first, &last, &ir::Type::Scalar(element)]);
        self.value(&Type::scalar(element), format_args!("{op}"))
    }

    /// Converts between two floats, or between two signed integers.
    pub fn convert(&mut self, value: &Ssa, to: Dtype) -> Ssa {
        let name = match value.element() {
            from if from.is_float() => Scalar::named("arith.convertf").between(from, to).name(),
            from if from == Dtype::Index || to == Dtype::Index => "arith.index_cast",
            from if from.bits() < to.bits() => "arith.extsi",
            _ => "arith.trunci",
        };
        self.cast(name, value, to)
    }

    /// Keeps IREE from fusing or folding the op that makes `tensor` into its users.
    pub fn barrier(&mut self, tensor: &Ssa) -> Ssa {
        self.value(tensor.ty(), format_args!("util.optimization_barrier {}", typed([tensor])))
    }

    /// Sees a flat tensor of `i64` as twice as many `i32`.
    pub fn halves(&mut self, tensor: &Ssa) -> Ssa {
        let ty = Type::tensor(&[2 * tensor.shape()[0]], Dtype::I32);
        self.value(&ty, format_args!("flow.tensor.bitcast {} -> {ty}", typed([tensor])))
    }

    /// A `linalg.generic`. `body` takes an element of each input, then of each output.
    pub fn nest(
        &mut self,
        loops: usize,
        inputs: &[Indexed],
        outputs: &[Indexed],
        body: impl FnOnce(&mut Self, &[Ssa]) -> Vec<Ssa>,
    ) -> Vec<Ssa> {
        let (elements, opened) = (self.elements(inputs, outputs), self.open());
        let yields = body(self, &elements);
        let body = self.close(opened, &elements, "linalg.yield", &yields);
        self.generic(loops, inputs, outputs, &body)
    }

    pub fn slice(&mut self, tensor: &Ssa, offsets: &[usize], sizes: &[usize]) -> Ssa {
        if tensor.shape() == sizes {
            return tensor.clone();
        }
        self.extract_slice(tensor, [offsets, sizes, &vec![1; sizes.len()]], sizes)
    }

    pub fn insert(&mut self, part: &Ssa, whole: &Ssa, offsets: &[usize]) -> Ssa {
        if part.shape() == whole.shape() {
            return part.clone();
        }
        let (from, ty) = (part.ty(), whole.ty());
        let place = format!("{offsets:?} {:?} {:?}", part.shape(), vec![1; offsets.len()]);
        self.value(ty, format_args!("tensor.insert_slice {part} into {whole}{place} : {from} into {ty}"))
    }

    /// Writes each of `values` at its index in `whole`, in order. All three have one dimension.
    pub fn scatter(&mut self, values: &Ssa, indices: &Ssa, whole: &Ssa) -> Ssa {
        const OP: &str = "iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)";
        let (pair, opened) = ([0, 1].map(|_| self.argument(Type::scalar(whole.element()))), self.open());
        let body = self.close(opened, &pair, "iree_linalg_ext.yield", &pair[..1]);
        let (inputs, ty) = (typed([values, indices]), whole.ty());
        self.value(ty, format_args!("{OP} ins({inputs}) outs({whole} : {ty}) {body} -> {ty}"))
    }
}
