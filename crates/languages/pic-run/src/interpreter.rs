//! Steps through a program's functions. Calls use a stack of its own, so deep recursion is an ordinary error.

use coralnpu_pic::Error;
use coralnpu_pic::number::text;
use coralnpu_pic::program::{Function, Op, Program, Register, Step};

use crate::effects::Effects;
use crate::liveness::{Releases, releases, successors};
use crate::value::{Value, size_text};
use crate::{Outcome, World};

const MAX_CALL_DEPTH: usize = 100_000;

/// Of the calls that wait for another, which then take 400 MB.
const MAX_WAITING_REGISTERS: usize = 1 << 24;

pub const DAMAGED: &str = "the module is damaged: its program is not valid";

struct Prepared<'p> {
    blocks: &'p Function,
    releases: Vec<Releases>,
    registers: usize,
}

struct Frame<'p> {
    function: &'p Prepared<'p>,
    registers: Vec<Option<Value>>,
    block: usize,
    step: usize,
}

/// Gives the number that `main` returns, or 0.
pub fn run(program: &Program, world: World<'_>) -> Result<f64, Error> {
    let damaged = || coralnpu_pic::Position::default().error(DAMAGED);
    let prepare = |function| Prepared::new(function, program.functions.len());
    let functions = program.functions.iter().map(prepare).collect::<Option<Vec<_>>>().ok_or_else(damaged)?;
    let mut effects = Effects::new(world, program);
    let mut frame = Frame::new(functions.first().ok_or_else(damaged)?, Vec::new());
    let (mut callers, mut waiting_registers) = (Vec::new(), 0);
    loop {
        let step = frame.step();
        let inputs = frame.take_inputs().ok_or_else(|| step.at.error(DAMAGED))?;
        match (&step.op, &inputs[..]) {
            (&Op::Jump(target), _) => frame.enter(target, inputs),
            (&Op::Branch(then, otherwise), &[Value::Number(condition)]) => {
                frame.enter(if condition == 0.0 { otherwise } else { then }, Vec::new());
            }
            (Op::Call(_), _) if callers.len() == MAX_CALL_DEPTH => {
                return Err(step
                    .at
                    .error(format!("calls are nested deeper than the limit of {MAX_CALL_DEPTH}")));
            }
            (&Op::Call(callee), _) => {
                waiting_registers += frame.registers.len();
                if waiting_registers > MAX_WAITING_REGISTERS {
                    let what = "the calls that are nested here hold more values";
                    return Err(step.at.error(format!("{what} than the limit of {MAX_WAITING_REGISTERS}")));
                }
                callers.push(std::mem::replace(&mut frame, Frame::new(&functions[callee], inputs)))
            }
            (Op::Return, result) => {
                let Some(caller) = callers.pop() else {
                    return Ok(if let [Value::Number(status)] = *result { status } else { 0.0 });
                };
                frame = caller;
                waiting_registers -= frame.registers.len();
                frame.finish_step(result.first().cloned());
            }
            (op, inputs) => {
                let result = compute(op, inputs).unwrap_or_else(|| effects.perform(step, inputs));
                frame.finish_step(result.map_err(|cause| step.at.error(cause))?);
            }
        }
    }
}

/// The result of an op that touches nothing outside the registers; `None` for any other.
fn compute(op: &Op, inputs: &[Value]) -> Option<Outcome<Option<Value>>> {
    use Value::{Number, Size};
    let value = match (op, inputs) {
        (&Op::Number(bits), []) => Number(f64::from_bits(bits)),
        (Op::String(text), []) => Value::String(text.as_str().into()),
        (Op::Copy, [value]) => value.clone(),
        (Op::Binary(operator), &[Number(a), Number(b)]) => Number(operator.apply(a, b)),
        (Op::Sqrt, [Number(x)]) => Number(x.sqrt()),
        (Op::Check(limit), &[Number(x)]) => return Some(limit.check(x).map(|x| Some(Number(x)))),
        (Op::Size, [Value::Image(image)]) => Size(image.size),
        (Op::Turn, &[Size([height, width]), Number(degrees)]) => {
            Size(if degrees % 180.0 == 0.0 { [height, width] } else { [width, height] })
        }
        (Op::CheckSizes, [Size(a), Size(b)]) if a == b => return Some(Ok(None)),
        (Op::CheckSizes, &[Size(a), Size(b)]) => {
            return Some(Err(format!(
                "the images must have equal sizes, and are {} and {}",
                size_text(a),
                size_text(b)
            )));
        }
        (Op::CheckCrop, &[Size(size), Number(x), Number(y), Number(width), Number(height)]) => {
            let cropped = [height as usize, width as usize];
            if y + height > size[0] as f64 || x + width > size[1] as f64 {
                let (cropped, x, y, size) = (size_text(cropped), text(x), text(y), size_text(size));
                return Some(Err(format!(
                    "the crop of {cropped} at ({x}, {y}) is outside the image, which is {size}"
                )));
            }
            Size(cropped)
        }
        (Op::Weights(filter), &[Number(parameter)]) => {
            let parameter = match filter.limit().check(parameter) {
                Ok(parameter) => parameter as i32,
                Err(cause) => return Some(Err(cause)),
            };
            Value::Weights {
                values: filter.run_time_weights(parameter).into(),
                is_line: filter.is_separable(),
            }
        }
        _ => return None,
    };
    Some(Ok(Some(value)))
}

impl<'p> Prepared<'p> {
    /// `None` unless every register, block and function that it names exists.
    fn new(blocks: &'p Function, functions: usize) -> Option<Self> {
        let steps = || blocks.iter().flat_map(|block| &block.steps);
        let arguments = || blocks.iter().flat_map(|block| &block.arguments);
        let registers = steps().filter_map(|step| step.output).count() + arguments().count();
        let mut named = steps().flat_map(|step| step.inputs.iter().chain(&step.output)).chain(arguments());
        let ends = |step: &Step| matches!(step.op, Op::Jump(_) | Op::Branch(..) | Op::Return);
        let is_valid = !blocks.is_empty()
            && named.all(|&register| register < registers)
            && steps().all(|step| !matches!(step.op, Op::Call(callee) if callee >= functions))
            && blocks.iter().all(|block| {
                block.steps.split_last().is_some_and(|(last, rest)| ends(last) && !rest.iter().any(ends))
                    && successors(block).iter().all(|&next| next < blocks.len())
            });
        is_valid.then(|| Self { blocks, releases: releases(blocks), registers })
    }
}

impl<'p> Frame<'p> {
    fn new(function: &'p Prepared<'p>, arguments: Vec<Value>) -> Self {
        let mut frame = Self { function, registers: vec![None; function.registers], block: 0, step: 0 };
        frame.enter(0, arguments);
        frame
    }

    fn step(&self) -> &'p Step {
        &self.function.blocks[self.block].steps[self.step]
    }

    fn enter(&mut self, block: usize, arguments: Vec<Value>) {
        (self.block, self.step) = (block, 0);
        for (&register, value) in self.function.blocks[block].arguments.iter().zip(arguments) {
            self.registers[register] = Some(value);
        }
        self.release(&self.function.releases[block].on_entry);
    }

    /// Those that are used for the last time leave their registers, so that a callee can free them.
    fn take_inputs(&mut self) -> Option<Vec<Value>> {
        let inputs = self.step().inputs.iter().map(|&register| self.registers[register].clone()).collect();
        self.release(&self.function.releases[self.block].steps[self.step]);
        inputs
    }

    fn finish_step(&mut self, result: Option<Value>) {
        if let Some(register) = self.step().output {
            self.registers[register] = result;
        }
        self.release(&self.function.releases[self.block].steps[self.step]);
        self.step += 1;
    }

    fn release(&mut self, registers: impl IntoIterator<Item = &'p Register>) {
        registers.into_iter().for_each(|&register| self.registers[register] = None);
    }
}
