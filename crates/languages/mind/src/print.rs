//! Writes a module in the typed text form, and the numbers that MLIR spells the same way.

use std::fmt::{self, Display, Formatter, from_fn};

use coralnpu_mlir_text::syntax::commas;

use crate::ir::{Dtype, Instruction, Module, Number, Op, Type, ValueId};

/// A number that reads back exactly, even where an `f32` is first read as an `f64`.
pub fn literal(number: Number, dtype: Dtype) -> impl Display {
    from_fn(move |f| match number {
        Number::Int(value) => value.fmt(f),
        Number::Float(value) => {
            let short = (dtype == Dtype::F32).then(|| format!("{:?}", value as f32));
            let exact = |text: &String| text.parse::<f64>().is_ok_and(|wide| f64::from(wide as f32) == value);
            let text = short.filter(exact).unwrap_or_else(|| format!("{value:?}"));
            // MLIR needs the point.
            f.write_str(&if text.contains('.') { text } else { text.replace('e', ".0e") })
        }
    })
}

/// Row-major numbers in lists that nest as `shape`.
pub struct Nested<'a> {
    pub numbers: &'a [Number],
    pub shape: &'a [usize],
    pub dtype: Dtype,
}

impl Display for Nested<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some((&rows, shape)) = self.shape.split_first() else {
            return literal(self.numbers[0], self.dtype).fmt(f);
        };
        let rows = self.numbers.chunks(self.numbers.len() / rows);
        write!(f, "[{}]", commas(rows.map(|numbers| Nested { numbers, shape, dtype: self.dtype })))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor<{}, {:?}>", self.dtype, self.shape)
    }
}

impl Display for Module<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.instructions.iter().try_for_each(|instruction| self.write(instruction, f))?;
        writeln!(f, "outputs: {}", self.names(&self.outputs))
    }
}

impl Module<'_> {
    fn names(&self, values: &[ValueId]) -> impl Display {
        commas(values.iter().map(|&value| format!("%{}", self.instructions[value].id)))
    }

    fn write(
        &self,
        Instruction { id, op, operands, ty }: &Instruction,
        f: &mut Formatter<'_>,
    ) -> fmt::Result {
        let names = self.names(operands);
        write!(f, "%{id} = ")?;
        match op {
            Op::Alias => return writeln!(f, "{names}"),
            Op::Input(name) => write!(f, "Input() {{name: {name}}}"),
            Op::Constant(numbers) => {
                let is_scalar = ty.rank() == 0 && ty.dtype != Dtype::I32;
                let kind = if is_scalar { &ty.dtype.to_string().to_uppercase() } else { "Tensor" };
                write!(f, "Const{kind}({})", Nested { numbers, shape: &ty.shape, dtype: ty.dtype })
            }
            Op::Binary(arithmetic) => write!(f, "BinOp({arithmetic:?}, {names})"),
            Op::Unary(function) => write!(f, "{function:?}({names})"),
            Op::Reduce { axes, mean } => {
                let keep = !axes.is_empty() && ty.rank() == self.instructions[operands[0]].ty.rank();
                write!(f, "{}({names}, {axes:?}, {keep})", if *mean { "Mean" } else { "Sum" })
            }
            Op::Reshape => write!(f, "Reshape({names}, {:?})", ty.shape),
            Op::Transpose(order) => write!(f, "Transpose({names}, {order:?})"),
            Op::Index(indices) => write!(f, "Index({names}, {indices:?})"),
            Op::Slice(ranges) => {
                let ranges = ranges.iter().zip(&ty.shape).map(|(range, length)| {
                    format!("{}:{}:{}", range.start, range.start + (length - 1) * range.step + 1, range.step)
                });
                write!(f, "Slice({names}, [{}])", commas(ranges))
            }
            Op::Gather | Op::Dot | Op::MatMul => write!(f, "{op:?}({names})"),
            Op::Conv2d { strides, padding } => write!(f, "Conv2d({names}, {strides:?}, Custom({padding:?}))"),
        }?;
        writeln!(f, " : {ty}")
    }
}
