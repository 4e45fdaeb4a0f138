//! `coralnpu check-gen`: tests that check themselves, from templates, shapes and element types.

mod generator;
mod instance;
mod iree;
mod manifest;
mod signature;
mod suite;
mod template;
mod write;

use std::fs;
use std::path::{Path, PathBuf};

use self::generator::Generator;
use self::instance::Instance;
use self::iree::Iree;
use self::template::{Recipe, Template};
use super::Command;
use crate::arguments::Arguments;
use crate::error::{AtPath, Error, Result};
use crate::outputs::Outputs;

pub const COMMAND: Command = Command {
    name: "check-gen",
    summary: "Make self-checking tests from a template, or keep a suite of them",
    help: Some(include_str!("../../help/check-gen.txt")),
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    if let Some(manifest) = arguments.value("--suite")? {
        return suite::run(Path::new(&manifest), arguments);
    }
    let usage = |cause: &str| Error::Usage(format!("check-gen {cause}"));
    let folder = PathBuf::from(arguments.value("-o")?.ok_or_else(|| usage("needs -o DIR"))?);
    let instances = arguments.values("--instance")?;
    let instances =
        instances.iter().map(|text| Instance::parse(&text.to_string_lossy()).map_err(Error::Usage));
    let instances = instances.collect::<Result<Vec<_>>>()?;
    let default = arguments.value("--default-gen")?.unwrap_or("random".into());
    let seed = arguments.value("--seed")?.map_or(Some(0), |seed| seed.to_str()?.parse().ok());
    let seed = seed.ok_or_else(|| usage("needs a whole number for --seed"))?;
    if let Some(flag) = arguments.split_off(&["-"]).words().first() {
        return Err(usage(&format!("has no flag {}", flag.display())));
    }
    let (path, generators) = arguments.words().split_first().ok_or_else(|| usage("needs a template"))?;
    if instances.is_empty() {
        return Err(usage("needs an --instance, such as \"(4,8)(4,8)\""));
    }

    let path = Path::new(path);
    let template = Template::read(path)?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let named =
        |name| Generator::named(Path::new(if name == "default" { &default } else { name }), Path::new(""));
    let generators = generators.iter().map(named).collect::<Result<Vec<_>>>()?;
    let default = named(&default)?;
    let mut iree = Iree::new()?;
    let mut tests = Vec::new();
    for instance in &instances {
        let name = format!("{stem}_{}", instance.suffix());
        let recipe = Recipe { name: &name, instance, generators: &generators, default: &default, seed };
        tests.push((folder.join(file_name(&name)), template.make_test(&recipe, &mut iree)?));
    }
    write_all(&tests, iree.scratch())
}

fn file_name(test: &str) -> String {
    format!("{test}_check.mlir")
}

/// Writes all of the files, or none.
fn write_all(files: &[(PathBuf, String)], scratch: &Path) -> Result<()> {
    let mut outputs = Outputs::new(scratch);
    for (path, text) in files {
        path.parent().map_or(Ok(()), |folder| fs::create_dir_all(folder).at(folder))?;
        fs::write(outputs.stage(path, false)?, text).at(path)?;
    }
    outputs.commit()
}
