//! `coralnpu export`: has the plugin write a model as firmware, and prints what that takes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_firmware::standalone::Summary;
use coralnpu_firmware::{Form, Manifest, name};
use coralnpu_report::placement_table;

use super::Command;
use crate::arguments::{Line, Style, input_file, joined};
use crate::compiler::{self, CompilerFlags};
use crate::error::{Error, Result};
use crate::process::print_out;
use crate::scratch::Scratch;
use crate::source::{Call, Format, SelectionFlags, Source};
use crate::toolchain::Tools;

pub const COMMAND: Command = Command {
    name: "export",
    summary: "Write a model as firmware that needs no IREE",
    declare: Flags::augment_args,
    passes: compiler::PASSES,
    run,
};

/// The firmware is written by the end of this phase, and nothing reads the module.
const STOP_EARLY: [&str; 2] = ["--compile-to=flow", "--emit-mlir-bytecode"];

#[derive(Args)]
#[command(
    about = "Writes a model as firmware that needs no IREE: NAME.h and NAME.c with a driver for a host MCU, NAME.elf for \
             the core alone, NAME.json, CMakeLists.txt and an example. Every layer must run on the NPU, with static \
             shapes."
)]
struct Flags {
    #[arg(value_parser = input_file())]
    file: PathBuf,
    /// The folder to write to
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,
    /// Starts the name of each file and symbol (default: the file's stem)
    #[arg(long)]
    name: Option<OsString>,
    /// For a host MCU to drive, for the core alone, or both where the system allows
    #[arg(long, default_value = Form::NAMES[0].0, value_parser = Form::NAMES.map(|(name, _)| name))]
    form: String,
    /// What to print; json is the contents of NAME.json
    #[arg(long, value_enum, default_value_t)]
    format: Style,
    /// Print each layer's code path
    #[arg(long)]
    layers: bool,
    /// One of several public functions, or a signature of a .tflite model
    #[arg(long, value_name = "NAME")]
    function: Option<OsString>,
    /// For KTIR: compile in a number, or the shape of an array (64x32xf16 or @x.npy)
    #[arg(long, value_name = "NAME=VALUE")]
    arg: Vec<OsString>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    compiler: CompilerFlags,
}

fn run(line: &Line) -> Result<()> {
    let Flags { file, folder, name, form, format, layers, function, arg, selection, compiler } =
        line.parse()?;
    let (mut selection, mut compiler) = (selection.selection()?, compiler.compiler(&line.others, layers));
    selection.sizes.is_padded = true;
    if folder == Path::new("-") {
        return Err(Error::Usage("export needs -o DIR".into()));
    }
    let name = match name {
        Some(name) => name.to_string_lossy().into_owned(),
        None => name::from_stem(&file.file_stem().unwrap_or_default().to_string_lossy()),
    };
    name::check(&name).map_err(|cause| Error::Usage(format!("--name: unknown value {name:?}; {cause}")))?;
    if folder.exists() && !folder.is_dir() {
        return Err(Error::file(folder, "is not a folder"));
    }
    let call = Call { function: function.as_deref(), named: &arg, inputs: &[] };
    let (source, _) = Source::open(&file, &selection)?.specialised(&call)?;
    match source.format {
        Format::Module => {
            return Err(Error::file(file, "is already compiled; export the model that it was made from"));
        }
        Format::Pic => {
            return Err(Error::file(
                file,
                "is an image program, for images of any size; firmware needs static shapes",
            ));
        }
        _ => {}
    }

    let flags = &mut compiler.flags;
    flags.extend([joined("--coralnpu-export-to=", &folder), joined("--coralnpu-export-name=", &name)]);
    flags.extend(function.map(|function| joined("--coralnpu-export-function=", function)));
    flags.default_to(&format!("--coralnpu-export-form={form}"));
    flags.extend(STOP_EARLY);
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let placement = compiler.compile(&source, &Tools::iree()?, scratch, &scratch.join("module.mlirbc"))?;
    let manifest = Manifest::read(&folder, &name)
        .ok_or_else(|| Error::file(&file, "was not exported: the flags skip the plugin's passes"))?;
    if format == Style::Json {
        return print_out(serde_json::to_string_pretty(&manifest).expect("it is plain data") + "\n");
    }
    print_out(placement.map(|it| placement_table(&it)).unwrap_or_default() + &summary(&manifest, &folder))
}

fn summary(manifest: &Manifest, folder: &Path) -> String {
    let Manifest { name, flash_bytes, code_bytes, constants_bytes, arena_bytes, state_bytes, .. } = manifest;
    let ram_bytes = u64::from(*arena_bytes) + u64::from(*state_bytes);
    let mut text = format!(
        "Exported {name} to {}\n\
         flash  {flash_bytes} bytes (constants {constants_bytes}, code {code_bytes})\n\
         RAM    {ram_bytes} bytes (arena {arena_bytes}, state {state_bytes})\n",
        folder.display()
    );
    if let Some(Summary { executable, object, object_arena_bytes }) = manifest.core {
        let [executable, object] = [executable, object].map(|code| {
            format!("{} bytes, {}", code.itcm_bytes, if code.is_resident { "resident" } else { "overlaid" })
        });
        text += &format!("       {name}.o has an arena of {object_arena_bytes}, in which it saves DTCM\n");
        text += &format!("ITCM   {name}.elf {executable}; {name}.o {object}\n");
    }
    text
}
