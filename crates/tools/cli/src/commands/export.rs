//! `coralnpu export`: has the plugin write a model as firmware, and prints what that takes.

use std::path::{Path, PathBuf};

use coralnpu_firmware::standalone::Summary;
use coralnpu_firmware::{Form, Manifest, name};
use coralnpu_report::placement_table;

use super::{Command, take_json};
use crate::arguments::{Arguments, joined};
use crate::compiler::Compiler;
use crate::error::{Error, Result};
use crate::process::print_out;
use crate::scratch::Scratch;
use crate::source::{Format, Selection, Source};
use crate::toolchain::Tools;

pub const COMMAND: Command = Command {
    name: "export",
    summary: "Write a model as firmware that needs no IREE",
    help: Some(include_str!("../help/export.txt")),
    run,
};

/// The firmware is written by the end of this phase, and nothing reads the module.
const STOP_EARLY: [&str; 2] = ["--compile-to=flow", "--emit-mlir-bytecode"];

fn run(mut arguments: Arguments) -> Result<()> {
    let folder = arguments.value("-o")?.filter(|it| !it.is_empty() && it != "-").map(PathBuf::from);
    let (name, function) = (arguments.value("--name")?, arguments.value("--function")?);
    let form = arguments.choice("--form", &Form::NAMES.map(|(name, _)| (name, name)))?;
    let mut selection = Selection::take(&mut arguments)?;
    selection.sizes.is_padded = true;
    let named = crate::ktir::take_arguments(&mut arguments)?;
    let (layers, json) = (arguments.switch("--layers"), take_json(&mut arguments)?);
    let mut compiler = Compiler::take(&mut arguments, layers)?;
    let file = arguments.file()?.ok_or_else(|| Error::Usage("export needs a file".into()))?;
    let folder = folder.ok_or_else(|| Error::Usage("export needs -o DIR".into()))?;
    if let Some(word) = arguments.words().first() {
        return Err(Error::Usage(format!("export has no flag {word:?}")));
    }
    let name = match name {
        Some(name) => name.to_string_lossy().into_owned(),
        None => name::from_stem(&file.file_stem().unwrap_or_default().to_string_lossy()),
    };
    name::check(&name).map_err(|cause| Error::Usage(format!("--name: unknown value {name:?}; {cause}")))?;
    if folder.exists() && !folder.is_dir() {
        return Err(Error::file(folder, "is not a folder"));
    }
    let source = Source::open(&file, &selection)?;
    let source = crate::ktir::specialise(source, function.as_deref(), named, &mut Vec::new())?;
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
    if json {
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
    if let Some(Summary { executable, object }) = manifest.core {
        let [executable, object] = [executable, object].map(|code| {
            format!("{} bytes, {}", code.itcm_bytes, if code.is_resident { "resident" } else { "overlaid" })
        });
        text += &format!("ITCM   {name}.elf {executable}; {name}.o {object}\n");
    }
    text
}
