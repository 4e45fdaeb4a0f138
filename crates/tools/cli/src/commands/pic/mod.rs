//! `coralnpu run` of a `.pic` program, from its source or from a compiled module. It does its own input and output.

mod worker;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use coralnpu_pic::program::{self, Op};
use coralnpu_pic_run::{Profile, World};
use coralnpu_report::Report;
use coralnpu_stats::{Format, Settings, Sink};

use self::worker::Worker;
use super::run::Flags;
use crate::arguments::{Line, flags_of};
use crate::compiler::{self, ALL_ON_NPU, Compiler, CompilerFlags, ProgramFlags};
use crate::error::{AtPath, Error, Result};
use crate::formats::reflection;
use crate::outputs::Outputs;
use crate::process::print_out;
use crate::runner::flags::{SimulatorFlags, StatisticsFlags, host_devices, is_npu};
use crate::runner::{DEVICE_FLAG, write_records};
use crate::scratch::Scratch;
use crate::source::pic::{self, located};
use crate::source::{Selection, Source, Translation};
use crate::system;
use crate::toolchain::Tools;

const DEFAULT_SHOW_FOLDER: &str = "shown";

pub fn is_program(path: &Path) -> bool {
    is_source(path) || reflection::attribute(path, program::ATTRIBUTE).is_some()
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pic"))
}

/// How to compile and how to run. It refuses the flags that do not apply to `file`.
fn configure(file: &Path, flags: &Flags, line: &Line) -> Result<(Compiler, Settings)> {
    let mut passed = line.others.clone();
    let mut compiler = flags.compiler.compiler(&passed.split_off(&compiler::PREFIXES), flags.layers);
    let mut settings = flags.simulator.settings(&flags.statistics, &compiler.flags)?;
    let applying = [
        flags_of::<SimulatorFlags>(),
        flags_of::<StatisticsFlags>(),
        flags_of::<CompilerFlags>(),
        flags_of::<ProgramFlags>(),
        ["--layers", "--profile", "--device", "--module", "--show-dir"].map(String::from).into(),
    ];
    if let Some(flag) = line.first_flag_outside(&applying.concat()).or(passed.words().first()) {
        return Err(Error::Usage(format!("{} does not apply to a .pic program", flag.display())));
    }
    if !is_source(file) {
        system::take_for_runtime(&mut compiler.flags, &mut settings.system)?;
        let passed = compiler.flags.words().first().map(|flag| flag.display().to_string());
        if let Some(flag) = passed.or(flags.program.first()) {
            return Err(Error::file(file, format!("is already compiled, so {flag} cannot apply")));
        }
    }
    compiler.suit(&settings)?;
    if flags.device.iter().any(|device| is_npu(device)) {
        compiler.flags.default_to(ALL_ON_NPU);
    }
    // The module does not outlive this run, so it need not run anywhere else.
    compiler.target_this_host();
    Ok((compiler, settings))
}

pub fn run(file: PathBuf, flags: &Flags, line: &Line) -> Result<()> {
    let (compiler, settings) = configure(&file, flags, line)?;
    let device = host_devices(&flags.device).pop().unwrap_or(DEVICE_FLAG.into());
    let device = device.to_string_lossy().trim_start_matches("--device=").to_owned();
    let show_folder = flags.show_dir.clone().unwrap_or(DEFAULT_SHOW_FOLDER.into());
    let translation =
        Translation { is_exported: false, ..flags.program.translation(flags.profile.is_some()) };
    let source = Source::open(&file, &Selection { translation, ..Selection::default() })?;
    let source = Some(source).filter(Source::has_translations);
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut outputs = Outputs::new(scratch);
    let trace = flags.profile.as_ref().map(|path| outputs.stage_result(path, &file)).transpose()?;
    let sink = Sink::open(&settings)?;

    let counts = compiler.layers || trace.is_some() || settings.format != Format::None;
    let format = if counts { Format::Json } else { Format::None };
    let iree = Tools::iree()?;
    let mut worker = Worker::start(&iree, &Settings { format, ..settings.clone() }, scratch)?;
    let module = if source.is_some() { scratch.join("module.vmfb") } else { file.clone() };
    let placement = source
        .as_ref()
        .map(|source| compiler.compile_best(source, &iree, scratch, &module))
        .transpose()?
        .flatten();
    let program = stored_program(&module).map_err(|cause| Error::file(&file, cause))?;
    if program.ops().any(|op| matches!(op, Op::LoadImage)) {
        worker.load(&module, &device).map_err(|cause| Error::file(&file, cause))?;
    }

    let mut profile = Profile::default();
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let world = World {
        engine: &mut worker,
        input: &mut input,
        output: &mut output,
        show_folder: &show_folder,
        profile: trace.is_some().then_some(&mut profile),
    };
    let outcome = coralnpu_pic_run::run(&program, world);
    let flushed = output
        .flush()
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });

    // The trace and the statistics tell of a failed run too.
    if let Some(trace) = trace {
        fs::write(&trace, profile.to_json()).at(&trace)?;
    }
    outputs.commit()?;
    let records = std::mem::take(&mut worker.records);
    if outcome.is_ok() || !records.is_empty() {
        write_records(sink, &records, &settings)?;
    }
    let status = outcome.map_err(|error| match &source {
        Some(source) => pic::error(source, &error),
        None => Error::file(&file, located(Path::new(&program.file), &error)),
    })?;
    flushed.at("standard output")?;
    if compiler.layers {
        let placement = placement.unwrap_or_default();
        print_out(Report::new(program.file, placement, records).cost_table())?;
    }
    // As in C, the status is the low byte.
    match status as i64 as u8 {
        0 => Ok(()),
        status => Err(Error::Exit(status)),
    }
}

fn stored_program(module: &Path) -> std::result::Result<program::Program, String> {
    let json = reflection::attribute(module, program::ATTRIBUTE).ok_or("is not a .pic program")?;
    program::Program::from_json(&json).map_err(|cause| cause.to_string())
}
