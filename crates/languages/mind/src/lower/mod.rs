//! Lowers a module to one function of `linalg` and `tensor` operations, in the order of its instructions.

mod scalar;
mod tensor;

use coralnpu_mlir_text::{Builder, Type, Value};

use crate::ir::{Instruction, Module, Number, Op};
use crate::print::Nested;

impl Module<'_> {
    /// Equal modules give the same bytes.
    pub fn to_mlir(&self) -> String {
        let mut out = Builder::default();
        let (mut values, mut arguments) = (Vec::with_capacity(self.instructions.len()), Vec::new());
        for instruction in &self.instructions {
            // The location makes the id the layer's name in reports.
            out.locate(format_args!("\"%{}\"", instruction.id));
            let value = lower(&mut out, instruction, &values);
            if let Op::Input(_) = instruction.op {
                arguments.push(value.clone());
            }
            values.push(value);
        }
        let results: Vec<_> = self.outputs.iter().map(|&output| values[output].clone()).collect();
        out.locate("\"main\"");
        out.function("@main", &arguments, &results)
    }
}

/// Whether all its bits are, which those of -0.0 are not.
fn is_zero(number: &Number) -> bool {
    match *number {
        Number::Int(value) => value == 0,
        Number::Float(value) => value.to_bits() == 0,
    }
}

/// `values` has the result of each earlier instruction.
fn lower(out: &mut Builder, Instruction { op, operands, ty, .. }: &Instruction, values: &[Value]) -> Value {
    let operand = |index: usize| &values[operands[index]];
    let (shape, element) = (&ty.shape[..], ty.dtype);
    match op {
        Op::Input(_) => out.argument(Type::tensor(shape, element)),
        Op::Constant(numbers) if ty.rank() > 0 && numbers.iter().all(is_zero) => {
            tensor::zeros(out, shape, element)
        }
        Op::Constant(numbers) => {
            let numbers = Nested { numbers, shape, dtype: ty.dtype };
            out.constant(format_args!("dense<{numbers}>"), &Type::tensor(shape, element))
        }
        Op::Binary(op) => tensor::map(out, &[operand(0), operand(1)], shape, |out, x| {
            scalar::arithmetic(out, *op, &x[0], &x[1])
        }),
        Op::Unary(function) => {
            tensor::map(out, &[operand(0)], shape, |out, x| scalar::function(out, *function, &x[0]))
        }
        Op::Reduce { axes, mean } => tensor::reduce(out, operand(0), axes, *mean, shape),
        Op::Transpose(order) if !order.is_sorted() => tensor::transpose(out, operand(0), order, shape),
        Op::Index(indices) if !indices.is_empty() => {
            let ones = vec![1; indices.len()];
            out.extract_slice(operand(0), [indices, &ones, &ones], shape)
        }
        Op::Slice(ranges) if shape != operand(0).shape() => {
            let (offsets, steps): (Vec<_>, Vec<_>) = ranges.iter().map(|it| (it.start, it.step)).unzip();
            out.extract_slice(operand(0), [&offsets, shape, &steps], shape)
        }
        Op::Alias | Op::Reshape | Op::Transpose(_) | Op::Index(_) | Op::Slice(_) => {
            out.reshape(operand(0), shape)
        }
        Op::Gather => tensor::gather(out, operand(0), operand(1), shape),
        Op::Dot | Op::MatMul => tensor::matmul(out, operand(0), operand(1), shape),
        Op::Conv2d { strides, padding } => {
            tensor::convolve(out, [operand(0), operand(1)], *strides, *padding, shape)
        }
    }
}
