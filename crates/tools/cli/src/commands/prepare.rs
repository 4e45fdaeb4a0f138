//! `coralnpu prepare`: saves the tensors that a model would be given for pictures, sounds or floats.

use super::Command;
use super::run::take_outputs;
use crate::arguments::Arguments;
use crate::compiler::Compiler;
use crate::data::results::Presentation;
use crate::data::{Fitting, Port};
use crate::error::{Error, Result};
use crate::outputs::Outputs;
use crate::runner::fit::fit;
use crate::runner::function::Function;
use crate::runner::values::{self, Value};
use crate::scratch::Scratch;
use crate::source::{Format, Selection, Source};
use crate::toolchain::Tools;

pub const COMMAND: Command = Command {
    name: "prepare",
    summary: "Save a picture, a sound or floats as the stored values that a model takes",
    help: Some(concat!(include_str!("../help/prepare.txt"), include_str!("../help/data.txt"))),
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut outputs = Outputs::new(scratch);
    let (selection, fitting) = (Selection::take(&mut arguments)?, Fitting::take(&mut arguments)?);
    let (function, compiler) = (arguments.value("--function")?, Compiler::take(&mut arguments, false)?);
    let given = values::take(&mut arguments, "--input", scratch)?;
    let destinations = take_outputs(&mut arguments, &mut outputs)?;
    let file = arguments.file()?.ok_or_else(|| Error::Usage("prepare needs a model".into()))?;
    if let Some(flag) = arguments.words().first() {
        return Err(Error::Usage(format!("prepare does not take {}", flag.display())));
    }
    let (source, iree) = (Source::open(&file, &selection)?, Tools::iree()?);
    let mut module = scratch.join("module.vmfb");
    match source.format {
        Format::Module => module = source.for_iree(&iree, scratch, false)?,
        _ => _ = compiler.compile(&source, &iree, scratch, &module)?,
    }
    let function = Function::choose(&module, &file, function.as_deref())?;
    let values = fit(&given, &function.inputs(), &fitting, scratch)?;
    let counts = [function.convention()[0].len(), values.len(), destinations.len()];
    if counts[1] != counts[0] || ![0, counts[0]].contains(&counts[2]) {
        return Err(Error::file(
            file,
            format!("has {} inputs; give an --input and an --output for each", counts[0]),
        ));
    }
    let checked = |(index, value): (usize, &Value)| {
        let (tensor, parameter) =
            (value.tensor()?, function.parameters.get(index).cloned().unwrap_or_default());
        value.check(index, &parameter)?;
        let ty = parameter.ty.unwrap_or_else(|| tensor.ty());
        let is_shaped = ty.admits(&tensor.shape) || tensor.shape.get(1..).is_some_and(|row| ty.admits(row));
        if !is_shaped
            || ty.element.bytes() != tensor.element.bytes()
            || ty.element.is_float() != tensor.element.is_float()
        {
            return Err(value.error(format!("is {}, and input{index} is {ty}", tensor.type_name())));
        }
        Ok((Port::plain(String::new(), ty), tensor))
    };
    let tensors = values.iter().enumerate().map(checked).collect::<Result<_>>()?;
    Presentation::default().present(&file, tensors, &destinations)?;
    outputs.commit()
}
