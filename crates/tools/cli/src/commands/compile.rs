//! `coralnpu compile`: makes a module of a model, or prints a stage of a text format.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_report::placement_table;

use super::Command;
use crate::arguments::{Line, Passes, input_file};
use crate::compiler::{CompilerFlags, ProgramFlags};
use crate::error::{AtPath, Error, Result};
use crate::outputs::Outputs;
use crate::process::print_out;
use crate::scratch::Scratch;
use crate::source::{self, Call, Emitted, Format, Selection, SelectionFlags, Source};
use crate::toolchain::Tools;

pub const COMMAND: Command = Command {
    name: "compile",
    summary: "Compile a model to a .vmfb module",
    declare: Flags::augment_args,
    passes: Passes::Flags,
    run,
};

#[derive(Args)]
#[command(
    about = "Compiles a model (.tflite, .onnx), MLIR (.mlir, .mlirbc), MIND Core IR (.ir) or an image program (.pic).",
    override_usage = "coralnpu compile <FILE> -o <OUT.vmfb> [OPTIONS]",
    after_help = "Every supported layer of a model goes to the NPU. With --coralnpu-roofline-speedup-threshold=1, what \
                  a roofline model finds faster on the host stays there."
)]
struct Flags {
    #[arg(value_parser = input_file())]
    file: PathBuf,
    /// Where the module goes; - is standard output
    #[arg(short, value_name = "OUT.vmfb")]
    output: Option<PathBuf>,
    /// Print where each layer goes, its code path and the reason
    #[arg(long)]
    layers: bool,
    /// Print a stage of a front end instead: mlir; for .ir also ir and mlir-as-written; for .pic also pic
    #[arg(long, value_name = "STAGE")]
    emit: Option<String>,
    /// For KTIR: compile in a number, or the shape of an array (64x32xf16 or @x.npy)
    #[arg(long, value_name = "NAME=VALUE")]
    arg: Vec<OsString>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    compiler: CompilerFlags,
    #[command(flatten)]
    program: ProgramFlags,
    /// Keep each op apart, so that `run --profile` times it alone
    #[arg(long, help_heading = "A .pic program")]
    profile: bool,
}

fn run(line: &Line) -> Result<()> {
    let flags: Flags = line.parse()?;
    let (file, translation) = (&flags.file, flags.program.translation(flags.profile));
    let selection = Selection { translation, ..flags.selection.selection()? };
    let mut compiler = flags.compiler.compiler(&line.others, flags.layers);
    compiler.is_stored = true;
    if flags.program.native {
        compiler.target_this_host();
    }
    let output = match flags.output.as_deref() {
        Some(output) => Some(output).filter(|it| *it != Path::new("-")),
        None if flags.emit.is_some() || compiler.flags.mentions("--compile-to") => None,
        None => return Err(Error::Usage("compile needs -o OUT.vmfb".into())),
    };

    if let Some(stage) = &flags.emit {
        return match source::emit(file, stage, translation)? {
            Emitted::Text(text) if output.is_none() => print_out(text),
            Emitted::Text(text) => {
                deliver(file, output, |_, to| fs::write(to, text).at(output.unwrap_or(to)))
            }
            Emitted::AfterPasses(source, passes) => {
                deliver(file, output, |scratch, to| compiler.run_passes(&source, &passes, scratch, to))
            }
        };
    }
    let call = Call { function: None, named: &flags.arg, inputs: &[] };
    let (source, _) = Source::open(file, &selection)?.specialised(&call)?;
    if source.format == Format::Module {
        return Err(Error::file(file, "is already compiled"));
    }
    let for_program = flags.program.first().or(flags.profile.then(|| "--profile".into()));
    if let Some(flag) = for_program.filter(|_| !source.has_translations()) {
        return Err(Error::file(file, format!("is not a .pic program, so {flag} cannot apply")));
    }
    let placement =
        deliver(file, output, |scratch, to| compiler.compile_best(&source, &Tools::iree()?, scratch, to))?;
    placement.map_or(Ok(()), |placement| print_out(placement_table(&placement)))
}

/// Gives `write` a scratch folder and a file to write, which then becomes `output`, or is printed if there is none.
fn deliver<T>(
    input: &Path,
    output: Option<&Path>,
    write: impl FnOnce(&Path, &Path) -> Result<T>,
) -> Result<T> {
    let scratch = Scratch::new()?;
    let mut outputs = Outputs::new(scratch.path());
    let staged = output.map_or(Ok(scratch.path().join("output")), |it| outputs.stage_result(it, input))?;
    let outcome = write(scratch.path(), &staged)?;
    if output.is_none() {
        print_out(fs::read(&staged).at(&staged)?)?;
    }
    outputs.commit().map(|()| outcome)
}
