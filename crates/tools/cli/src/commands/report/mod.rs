//! `coralnpu report`: shows what each layer of a model costs and what to change, or compares models and systems.

mod changes;
mod measure;
mod seeded;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_report::{Comparison, Entry, Report};
use rayon::prelude::*;

use self::measure::Trial;
use super::Command;
use crate::arguments::{Line, Style, ToolFlags, input_file, joined};
use crate::compiler::{self, Compiler, CompilerFlags};
use crate::data::FittingFlags;
use crate::error::{AtPath, Error, Result};
use crate::outputs::Outputs;
use crate::process::{print_out, with_bar};
use crate::runner::flags::{SimulatorFlags, StatisticsFlags};
use crate::runner::values;
use crate::scratch::Scratch;
use crate::source::{Format, Selection, SelectionFlags, Source};
use crate::system;
use crate::toolchain::Tools;

const KERNELS_FLAG: &str = "--coralnpu-dump-kernels-to";

/// How the flags start that make a compile write files, which a second compile would write over.
const WRITING_FLAGS: [&str; 5] =
    ["--coralnpu-dump-", "--coralnpu-export-", "--coralnpu-keep-", "--iree-hal-dump-", "--remarks-output"];

pub const COMMAND: Command = Command {
    name: "report",
    summary: "Show what each layer costs and what to change, or compare models and systems",
    declare: Flags::augment_args,
    passes: compiler::PASSES,
    run,
};

#[derive(Args)]
#[command(
    about = "Compiles a model as `coralnpu compile` would and runs it once. Prints its time, flash and RAM, its costliest \
             layers, the changes that would save cycles, and each layer's operators, cycles, bound and memory. With \
             several models or several --system flags, compares each model on each system.",
    after_help = "With --coralnpu-roofline-speedup-threshold=1, what a roofline model finds faster on the host stays there."
)]
struct Flags {
    #[arg(value_name = "FILE", required = true, value_parser = input_file())]
    files: Vec<PathBuf>,
    /// Also write a page with charts and each kernel's code, or JSON for a .json; may be repeated
    #[arg(short = 'o', value_name = "report.html")]
    destinations: Vec<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Style,
    /// Try no changes. Each of the three to seven costs a compile and a run
    #[arg(long)]
    no_advice: bool,
    /// An argument, as for `coralnpu run`; repeat for each. Default: seeded random values
    #[arg(long, value_name = "VALUE")]
    input: Vec<OsString>,
    /// One of several public functions, or a signature of a .tflite model
    #[arg(long, value_name = "NAME")]
    function: Option<OsString>,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    compiler: CompilerFlags,
    #[command(flatten)]
    simulator: SimulatorFlags,
    #[command(flatten)]
    fitting: FittingFlags,
}

enum Found {
    /// With the folder of its kernels.
    One(Box<Report>, PathBuf),
    Several(Comparison),
}

fn run(line: &Line) -> Result<()> {
    let Flags {
        files,
        destinations,
        format,
        no_advice,
        input,
        function,
        selection,
        compiler,
        simulator,
        fitting,
    } = line.parse()?;
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut compiler = compiler.compiler(&line.others, true);
    let settings = simulator.settings(&StatisticsFlags::default(), &compiler.flags)?;
    let (selection, fitting) = (selection.selection()?, fitting.fitting()?);
    let inputs = values::read(&input, "--input", scratch)?;
    let systems = compiler.flags.clone().values(system::COMPILER_FLAG)?;
    systems.iter().filter(|it| !it.is_empty()).try_for_each(|it| coralnpu_system::load(it).map(drop))?;
    let compares = files.len() > 1 || systems.len() > 1;
    let clashing = if compares { compiler.flags.split_off(&WRITING_FLAGS) } else { ToolFlags::default() };
    if let Some(flag) = clashing.words().first() {
        return Err(Error::Usage(format!("a comparison does not take {}", flag.display())));
    }
    let sources: Vec<_> = files.iter().map(|file| open(file, &selection)).collect::<Result<_>>()?;
    let first = &sources[0];
    let (mut outputs, mut staged) = (Outputs::new(scratch), Vec::new());
    for output in destinations.iter().filter(|output| output.as_os_str() != "-") {
        staged.extend(
            files.iter().map(|file| outputs.stage_result(output, file)).collect::<Result<Vec<_>>>()?.pop(),
        );
    }

    let trial = Trial { iree: Tools::iree()?, settings, function, inputs, fitting };
    let found = if compares {
        Found::Several(compare(&trial, &sources, &systems, &compiler)?)
    } else {
        let kernels = compiler.flags.value(KERNELS_FLAG)?.map_or(scratch.join("kernels"), PathBuf::from);
        compiler.flags.extend([joined(format!("{KERNELS_FLAG}="), &kernels)]);
        let mut report = trial.measure(first, &compiler)?;
        // A system from the environment is one that the module was not planned for.
        if !no_advice && report.is_estimated() && trial.settings.system.is_empty() {
            compiler.flags.split_off(&WRITING_FLAGS);
            report.consider(changes::try_all(&trial, first, &compiler, &report)?);
        }
        Found::One(report.into(), kernels)
    };
    for path in &staged {
        let is_json = path.extension().is_some_and(|it| it == "json");
        fs::write(path, if is_json { found.json() } else { found.page()? }).at(path)?;
    }
    outputs.commit()?;
    print_out(match found {
        _ if format == Style::Json => found.json(),
        _ if staged.len() < destinations.len() => found.page()?,
        Found::One(report, _) => report.to_text(),
        Found::Several(comparison) => comparison.to_text(),
    })
}

fn open(file: &Path, selection: &Selection) -> Result<Source> {
    let source = Source::open(file, selection)?;
    if source.format == Format::Module {
        return Err(Error::file(
            file,
            "is already compiled; report needs the model, and `run --layers` does not",
        ));
    }
    Ok(source)
}

/// Each model on each system. One that does not fit has a row that says so.
fn compare(
    trial: &Trial,
    sources: &[Source],
    systems: &[OsString],
    compiler: &Compiler,
) -> Result<Comparison> {
    let default = [OsString::new()];
    let systems = if systems.is_empty() { &default } else { systems };
    let pairs: Vec<_> =
        sources.iter().flat_map(|source| systems.iter().map(move |system| (source, system))).collect();
    let entry = |&(source, system): &(&Source, &OsString)| {
        let mut compiler = compiler.clone();
        compiler.flags.replace(system::COMPILER_FLAG, Some(system).filter(|it| !it.is_empty()))?;
        let report = match trial.measure(source, &compiler) {
            Ok(report) => Ok(report),
            Err(error) => Err(system::lack_of_memory(&error.to_string()).ok_or(error)?),
        };
        // Files of one name are told apart by their folders.
        let is_alone =
            sources.iter().filter(|it| it.path.file_name() == source.path.file_name()).count() == 1;
        let model = source.path.file_name().filter(|_| is_alone).unwrap_or(source.path.as_os_str());
        let target = match system::named_in(&compiler.flags)? {
            None if !trial.settings.system.is_empty() => coralnpu_system::load(&trial.settings.system)?,
            named => named.unwrap_or_default(),
        };
        Ok(Entry {
            model: model.to_string_lossy().into_owned(),
            system: target.board.name.to_string(),
            report,
        })
    };
    let entries: Vec<Result<_>> = with_bar("Comparing", pairs.len(), |bar| {
        pairs.par_iter().map(entry).inspect(|_| bar.inc(1)).collect()
    });
    Ok(Comparison(entries.into_iter().collect::<Result<_>>()?))
}

impl Found {
    fn json(&self) -> String {
        match self {
            Self::One(report, _) => report.to_json(),
            Self::Several(comparison) => comparison.to_json(),
        }
    }

    fn page(&self) -> Result<String> {
        let (report, kernels) = match self {
            Self::One(report, kernels) => (report, kernels),
            Self::Several(comparison) => return Ok(comparison.to_page()),
        };
        let read = |stem: &str| {
            let path = kernels.join(format!("{stem}.s"));
            Ok((stem.to_owned(), fs::read_to_string(&path).at(&path)?))
        };
        Ok(report.to_page(&report.kernel_files().map(read).collect::<Result<HashMap<_, _>>>()?))
    }
}
