//! Reads the functions of a program into the data that the command's interpreter runs.

use std::collections::HashMap;

use coralnpu_mlir::{Attribute, Diagnostic, Dtype, Module, Operation, Value};
use coralnpu_pic::Position;
use coralnpu_pic::limits::Limit;
use coralnpu_pic::number::{ARITHMETIC, COMPARISONS, Operator};
use coralnpu_pic::program::{self, Argument, Block, Function, ImageFunction, Op, Program, Step};
use coralnpu_pic::weights::Filter;

use super::{CALL, builtin_of};
use crate::dialect::pic::ops::*;
use crate::dialect::pic::{PADDED, TILE, image_op_name, is_image, is_pointwise, margin_of};
use crate::passes::forget_folder::stored_name;

pub struct Reader<'m> {
    symbols: HashMap<String, Operation<'m>>,
    /// The functions of the program that have been called so far.
    called: Vec<Operation<'m>>,
    /// The same for the image functions.
    applied: Vec<Operation<'m>>,
}

impl<'m> Reader<'m> {
    pub fn new(module: &'m Module<'_>) -> Self {
        Self { symbols: module.symbols(), called: Vec::new(), applied: Vec::new() }
    }

    /// `main`, and every function that it comes to call.
    pub fn program(&mut self, main: Operation<'m>) -> Result<Program, Diagnostic<'m>> {
        let file = stored_name(main.location().first_position().unwrap_or_default().file);
        let mut program = Program { version: program::VERSION, file, functions: Vec::new() };
        self.called = vec![main];
        while let Some(&function) = self.called.get(program.functions.len()) {
            program.functions.push(self.function(function)?);
        }
        program.version = program.least_version();
        Ok(program)
    }

    /// Whether the program that was read calls this image function.
    pub fn applies(&self, function: Operation<'m>) -> bool {
        self.applied.contains(&function)
    }

    fn function(&mut self, function: Operation<'m>) -> Result<Function, Diagnostic<'m>> {
        let mut registers = HashMap::new();
        let mut register = |value: Value<'m>| {
            let next = registers.len();
            *registers.entry(value).or_insert(next)
        };
        let blocks = function.blocks();
        let numbers: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let mut stored = Function::new();
        for block in blocks {
            let arguments = block.arguments().into_iter().map(&mut register).collect();
            let mut steps = Vec::new();
            for op in block.operations() {
                let successors: Vec<_> = op.successors().iter().map(|block| numbers[block]).collect();
                let refusal =
                    || op.location().error(format!("'{}' cannot be part of a .pic program", op.name()));
                steps.push(Step {
                    op: self.op(op, &successors).ok_or_else(refusal)?,
                    inputs: op.operands().into_iter().map(&mut register).collect(),
                    output: op.results().first().copied().map(&mut register),
                    at: position_of(op),
                });
            }
            stored.push(Block { arguments, steps });
        }
        Ok(stored)
    }

    fn op(&mut self, op: Operation<'m>, successors: &[usize]) -> Option<Op> {
        let text = |name: &str| op.attribute(name)?.as_string();
        Some(match op.name() {
            "arith.constant" => {
                let value = op.attribute("value")?;
                Op::Number(value.as_float().or(value.as_integer().map(|it| it as f64))?.to_bits())
            }
            "arith.addi" => Op::Binary(Operator::Add),
            "arith.cmpf" => {
                let predicate = usize::try_from(op.attribute("predicate")?.as_integer()? - 1).ok()?;
                Op::Binary(*COMPARISONS.get(predicate)?)
            }
            "arith.uitofp" => Op::Copy,
            "math.sqrt" => Op::Sqrt,
            "cf.br" => Op::Jump(successors[0]),
            "cf.cond_br" if op.operands().len() == 1 => Op::Branch(successors[0], successors[1]),
            "func.return" if op.operands().len() <= 1 => Op::Return,
            CALL => self.call(self.callee(op)?)?,
            LITERAL => Op::String(text("value")?),
            SIZE_OF => Op::Size,
            TURN => Op::Turn,
            WEIGHTS => Op::Weights(Filter::named(&text("filter")?)?),
            CHECK => Op::Check(Limit::named(&text("limit")?)?),
            CHECK_SIZES => Op::CheckSizes,
            CHECK_CROP => Op::CheckCrop,
            LOAD_IMAGE => Op::LoadImage,
            SAVE_IMAGE => Op::SaveImage,
            SHOW_IMAGE => Op::ShowImage,
            PRINT => Op::Print,
            READ_STRING => Op::ReadString,
            READ_NUMBER => Op::ReadNumber,
            BEGIN => Op::Begin(text("event")?),
            END => Op::End,
            name => Op::Binary(ARITHMETIC.into_iter().find(|&(_, it)| it == name)?.0),
        })
    }

    pub fn callee(&self, op: Operation<'m>) -> Option<Operation<'m>> {
        let name = op.attribute("callee")?.as_flat_symbol()?;
        self.symbols.get(&name).copied().filter(|callee| op.name() == CALL && callee.body().is_some())
    }

    fn call(&mut self, callee: Operation<'m>) -> Option<Op> {
        if let Some(index) = self.called.iter().position(|&it| it == callee) {
            return Some(Op::Call(index));
        }
        if !callee.is_public() {
            self.called.push(callee);
            return Some(Op::Call(self.called.len() - 1));
        }
        self.applied.push(callee);
        let tile = callee.attribute(TILE).and_then(Attribute::as_integers);
        Some(Op::Apply(ImageFunction {
            name: callee.symbol_name()?,
            builtins: callee
                .children()
                .into_iter()
                .filter(|&op| image_op_name(op).is_some())
                .map(builtin_of)
                .collect(),
            arguments: callee.body()?.arguments().into_iter().map(argument).collect(),
            tile: tile
                .and_then(|tile| tile.into_iter().map(|it| it as usize).collect::<Vec<_>>().try_into().ok()),
            takes_storage: takes_storage(callee),
        }))
    }
}

pub fn argument(value: Value<'_>) -> Argument {
    match value.ty().scalar() {
        Some(Dtype::F32) => Argument::Float,
        Some(_) => Argument::Integer,
        None if is_image(value) => {
            let window = value.users().into_iter().find(|user| user.attribute(PADDED).is_some());
            Argument::Image(window.and_then(margin_of).unwrap_or_default())
        }
        None => Argument::Weights,
    }
}

/// The runtime clears each buffer that it allocates, which takes a third of a pointwise op's time on a whole image.
/// So the caller brings one that it has finished with. An exported function, which has attributes, keeps its signature.
pub fn takes_storage(function: Operation<'_>) -> bool {
    let first = function.body().and_then(|body| body.arguments().first().map(|it| it.ty()));
    let results = function.children().pop().map(|end| end.operands()).unwrap_or_default();
    let images: Vec<_> = function.children().into_iter().filter(|&op| image_op_name(op).is_some()).collect();
    [TILE, "arg_attrs", "res_attrs"].iter().all(|name| function.attribute(name).is_none())
        && matches!(results[..], [result] if Some(result.ty()) == first)
        && !images.is_empty()
        && images.into_iter().all(is_pointwise)
}

fn position_of(op: Operation<'_>) -> Position {
    let position = op.location().first_position().unwrap_or_default();
    Position { line: position.line as usize, column: position.column as usize }
}
