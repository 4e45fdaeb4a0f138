//! `coralnpu prepare`: saves the tensors that a model would be given for pictures, sounds or floats.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use super::Command;
use super::run::stage_outputs;
use crate::arguments::{Line, input_file};
use crate::compiler::{self, CompilerFlags};
use crate::data::results::Presentation;
use crate::data::{FittingFlags, Port};
use crate::error::{Error, Result};
use crate::outputs::Outputs;
use crate::runner::fit::fit;
use crate::runner::function::Function;
use crate::runner::values::{self, Value};
use crate::scratch::Scratch;
use crate::source::{Format, SelectionFlags, Source};
use crate::toolchain::Tools;

pub const COMMAND: Command = Command {
    name: "prepare",
    summary: "Save a picture, a sound or floats as the stored values that a model takes",
    declare: Flags::augment_args,
    passes: compiler::PASSES,
    run,
};

#[derive(Args)]
#[command(
    about = "Saves what `coralnpu run` would give a model or a .vmfb module, for a test of your firmware or for other \
             tools."
)]
struct Flags {
    #[arg(value_parser = input_file())]
    model: PathBuf,
    /// A PNG or JPEG picture, a WAV sound, or a .npy or .npz array; repeat for each input
    #[arg(long, value_name = "@FILE")]
    input: Vec<OsString>,
    /// Where its stored values go; x.bin gives raw bytes. Without it, they are printed
    #[arg(long, value_name = "@x.npy")]
    output: Vec<OsString>,
    /// One of several public functions, or a signature of a .tflite model
    #[arg(long, value_name = "NAME")]
    function: Option<OsString>,
    #[command(flatten)]
    fitting: FittingFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    compiler: CompilerFlags,
}

fn run(line: &Line) -> Result<()> {
    let Flags { model: file, input, output, function, fitting, selection, compiler } = line.parse()?;
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut outputs = Outputs::new(scratch);
    let (selection, fitting) = (selection.selection()?, fitting.fitting()?);
    let compiler = compiler.compiler(&line.others, false);
    let (given, destinations) =
        (values::read(&input, "--input", scratch)?, stage_outputs(&output, &mut outputs)?);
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
