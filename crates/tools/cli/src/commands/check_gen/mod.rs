//! `coralnpu check-gen`: tests that check themselves, from templates, shapes and element types.

mod generator;
mod instance;
mod iree;
mod manifest;
mod signature;
mod suite;
mod template;
mod write;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use self::generator::Generator;
use self::instance::Instance;
use self::iree::Iree;
use self::suite::SuiteFlags;
use self::template::{Recipe, Template};
use super::Command;
use crate::arguments::{Line, Passes, flags_of, number};
use crate::error::{AtPath, Error, Result};
use crate::outputs::Outputs;

pub const COMMAND: Command = Command {
    name: "check-gen",
    summary: "Make self-checking tests from a template, or keep a suite of them",
    declare: Flags::augment_args,
    passes: Passes::Nothing,
    run,
};

#[derive(Args)]
#[command(
    about = "Makes tests that check themselves from a template: a function @main, usually with dynamic shapes. Expected \
             values come from IREE on the CPU. `coralnpu run TEST` runs one.",
    override_usage = "coralnpu check-gen -o DIR --instance \"(4,8)(8,4)\"... [OPTIONS] TEMPLATE [GENERATOR...]\n       \
                      coralnpu check-gen --suite=MANIFEST add|remove|verify|list [--tag=TAG]... [--match=TEXT]",
    after_help = "\
With --suite:
  add     Write the tests that are missing or out of date
  remove  Delete the generated tests that the manifest no longer lists
  verify  Fail if either would change a stored test
  list    Print each test's path and tags"
)]
struct Flags {
    /// The template, and a generator for each argument: random, positive_random, sequential, positive_sequential,
    /// fill (takes a value, then the shape), a .mlir or .vmfb file, or default
    #[arg(value_name = "TEMPLATE")]
    words: Vec<OsString>,
    #[command(flatten)]
    tests: TestFlags,
    #[command(flatten)]
    suite: SuiteFlags,
}

#[derive(Args)]
struct TestFlags {
    /// The folder of the tests
    #[arg(short = 'o', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// One test: a bracketed group for each argument's generator, usually the shape
    #[arg(long, value_name = "GROUPS")]
    instance: Vec<String>,
    /// What `default` and a missing generator stand for
    #[arg(long, value_name = "GEN", default_value = "random")]
    default_gen: OsString,
    /// Of the random generators
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = number("a whole number", |_: &u64| true))]
    seed: u64,
}

fn run(line: &Line) -> Result<()> {
    let Flags { words, tests: TestFlags { folder, instance, default_gen: default, seed }, suite } =
        line.parse()?;
    let usage = |cause: &str| Error::Usage(format!("check-gen {cause}"));
    if let Some(manifest) = &suite.manifest {
        return match line.first_flag_outside(&flags_of::<SuiteFlags>()) {
            Some(flag) => Err(usage(&format!("--suite does not take {}", flag.display()))),
            None => suite::run(manifest, &suite, &words),
        };
    }
    if let Some(flag) = line.own.clone().split_off(&["--tag", "--match", "--regenerate"]).words().first() {
        return Err(usage(&format!("needs --suite for {}", flag.display())));
    }
    let folder = folder.ok_or_else(|| usage("needs -o DIR"))?;
    let instances = instance.iter().map(|text| Instance::parse(text).map_err(Error::Usage));
    let instances = instances.collect::<Result<Vec<_>>>()?;
    let (path, generators) = words.split_first().ok_or_else(|| usage("needs a template"))?;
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
