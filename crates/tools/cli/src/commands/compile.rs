//! `coralnpu compile`: makes a module of a model, or prints a stage of a text format.

use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_report::placement_table;

use super::{Command, pic};
use crate::arguments::Arguments;
use crate::compiler::Compiler;
use crate::error::{AtPath, Error, Result};
use crate::outputs::Outputs;
use crate::process::print_out;
use crate::scratch::Scratch;
use crate::source::{self, Format, Selection, Source};
use crate::toolchain::Tools;

pub const COMMAND: Command = Command {
    name: "compile",
    summary: "Compile a model to a .vmfb module",
    help: Some(include_str!("../help/compile.txt")),
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    if pic::is_compiled_by(&arguments) {
        return pic::compile(arguments);
    }
    let output = arguments.value("-o")?;
    let stage = arguments.value("--emit")?;
    let selection = Selection::take(&mut arguments)?;
    let plugin = arguments.value("--plugin")?;
    let (layers, verbose) = (arguments.switch("--layers"), arguments.switch("--verbose"));
    let named = crate::ktir::take_arguments(&mut arguments)?;
    let file = arguments.file()?.ok_or_else(|| Error::Usage("compile needs a file".into()))?;
    if let Some(stage) = stage {
        return emit(&file, &stage.to_string_lossy(), output.filter(|it| it != "-").map(PathBuf::from));
    }
    let output = match output {
        Some(output) => PathBuf::from(output),
        None if arguments.mentions("--compile-to") => "-".into(),
        None => return Err(Error::Usage("compile needs -o OUT.vmfb".into())),
    };
    let source = crate::ktir::specialise(Source::open(&file, &selection)?, None, named, &mut Vec::new())?;
    if source.format == Format::Module {
        return Err(Error::file(file, "is already compiled"));
    }

    let scratch = Scratch::new()?;
    let mut outputs = Outputs::new(scratch.path());
    let staged = if output == Path::new("-") { output } else { outputs.stage_result(&output, &file)? };
    let compiler = Compiler { plugin, flags: arguments, layers, verbose, is_stored: true };
    let placement = compiler.compile(&source, &Tools::iree()?, scratch.path(), &staged)?;
    outputs.commit()?;
    placement.map_or(Ok(()), |placement| print_out(placement_table(&placement)))
}

fn emit(file: &Path, stage: &str, output: Option<PathBuf>) -> Result<()> {
    let text = source::emit(file, stage)?;
    let Some(output) = output else { return print_out(text) };
    let scratch = Scratch::new()?;
    let mut outputs = Outputs::new(scratch.path());
    fs::write(outputs.stage_result(&output, file)?, text).at(&output)?;
    outputs.commit()
}
