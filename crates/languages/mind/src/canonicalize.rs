//! The canonical form: no aliases, nothing dead, ordered sums and products, and folded integer scalars.

use crate::ir::{Arithmetic, Instruction, Module, Number, Op, ValueId};

impl Module<'_> {
    /// Keeps the ids, and the unused inputs. Doing it again changes nothing.
    pub fn canonicalize(mut self) -> Self {
        for value in 0..self.instructions.len() {
            let (earlier, rest) = self.instructions.split_at_mut(value);
            let instruction = &mut rest[0];
            instruction.operands.iter_mut().for_each(|operand| *operand = behind_alias(earlier, *operand));
            if matches!(instruction.op, Op::Binary(Arithmetic::Add | Arithmetic::Mul)) {
                instruction.operands.sort_unstable();
            }
            if let Some(folded) = fold(earlier, instruction) {
                (instruction.op, instruction.operands) =
                    (Op::Constant(vec![Number::Int(folded)]), Vec::new());
            }
        }
        self.outputs.iter_mut().for_each(|output| *output = behind_alias(&self.instructions, *output));
        self.without_dead_values()
    }

    fn without_dead_values(self) -> Self {
        let mut live: Vec<bool> = self.instructions.iter().map(|it| matches!(it.op, Op::Input(_))).collect();
        self.outputs.iter().for_each(|&output| live[output] = true);
        for (value, instruction) in self.instructions.iter().enumerate().rev() {
            if live[value] {
                instruction.operands.iter().for_each(|&operand| live[operand] = true);
            }
        }
        let (mut instructions, mut moved_to) = (Vec::new(), Vec::new());
        for (mut instruction, live) in self.instructions.into_iter().zip(live) {
            moved_to.push(ValueId(instructions.len()));
            if live {
                instruction.operands.iter_mut().for_each(|operand| *operand = moved_to[*operand]);
                instructions.push(instruction);
            }
        }
        Self { instructions, outputs: self.outputs.into_iter().map(|output| moved_to[output]).collect() }
    }
}

/// The aliases among `instructions` already name what is not one.
fn behind_alias(instructions: &[Instruction], value: ValueId) -> ValueId {
    if instructions[value].op == Op::Alias { instructions[value].operands[0] } else { value }
}

/// What overflows or divides by zero is left to run.
fn fold(earlier: &[Instruction], instruction: &Instruction) -> Option<i64> {
    let Op::Binary(arithmetic) = instruction.op else { return None };
    let scalar = |operand: usize| match &earlier[instruction.operands[operand]] {
        Instruction { op: Op::Constant(numbers), ty, .. } if ty.rank() == 0 => match numbers[0] {
            Number::Int(value) => Some(value),
            Number::Float(_) => None,
        },
        _ => None,
    };
    let (a, b) = (scalar(0)?, scalar(1)?);
    let result = match arithmetic {
        Arithmetic::Add => a.checked_add(b),
        Arithmetic::Sub => a.checked_sub(b),
        Arithmetic::Mul => a.checked_mul(b),
        Arithmetic::Div => a.checked_div(b),
    };
    result.filter(|&value| instruction.ty.dtype.wrap(value) == value)
}
