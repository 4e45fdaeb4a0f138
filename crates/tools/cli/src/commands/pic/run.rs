//! Runs a `.pic` program, from its source or from a compiled module.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use coralnpu_pic::program::{self, Op};
use coralnpu_pic_run::{Profile, World};
use coralnpu_report::Report;
use coralnpu_stats::{Format, Settings, Sink};

use super::compile::Build;
use super::is_source;
use super::worker::Worker;
use crate::arguments::Arguments;
use crate::compiler;
use crate::compiler::ALL_ON_NPU;
use crate::error::{AtPath, Error, Result};
use crate::formats::reflection;
use crate::outputs::Outputs;
use crate::process::print_out;
use crate::runner::flags::{is_npu, take_devices, take_settings};
use crate::runner::{DEVICE_FLAG, write_records};
use crate::scratch::Scratch;
use crate::source::pic::{Program, located};
use crate::source::{Selection, Source};
use crate::system;
use crate::toolchain::Tools;

const DEFAULT_SHOW_FOLDER: &str = "shown";

/// The command line.
struct Request {
    file: PathBuf,
    build: Build,
    settings: Settings,
    device: String,
    show_folder: PathBuf,
    trace: Option<PathBuf>,
}

impl Request {
    fn parse(mut arguments: Arguments) -> Result<Self> {
        let mut settings = take_settings(&mut arguments)?;
        let show_folder = arguments.value("--show-dir")?.unwrap_or(DEFAULT_SHOW_FOLDER.into()).into();
        let trace = arguments.value("--profile")?.map(PathBuf::from);
        let names_npu = arguments.clone().values("--device")?.iter().any(|it| is_npu(it));
        let device = take_devices(&mut arguments)?.pop().unwrap_or(DEVICE_FLAG.into());
        let device = device.to_string_lossy().trim_start_matches("--device=").to_owned();
        let module = arguments.value("--module")?.map(PathBuf::from);
        let mut for_compiler = arguments
            .clone()
            .split_off(&[&compiler::PREFIXES[..], &["-O", "--opt-level", "--native"]].concat());
        let mut build = Build::take(&mut arguments)?;
        build.compiler.suit(&settings)?;
        if names_npu {
            build.compiler.flags.default_to(ALL_ON_NPU);
        }
        build.options.profile = trace.is_some();
        // The module does not outlive this run, so it need not run anywhere else.
        build.is_native = true;
        let file = arguments.file()?.or(module).ok_or_else(|| Error::Usage("run needs a file".into()))?;
        if let Some(flag) = arguments.words().first() {
            return Err(Error::Usage(format!("{} does not apply to a .pic program", flag.display())));
        }
        if !is_source(&file) {
            system::take_for_runtime(&mut for_compiler, &mut settings.system)?;
        }
        if let Some(flag) = for_compiler.words().first().filter(|_| !is_source(&file)) {
            return Err(Error::file(
                file,
                format!("is already compiled, so {} cannot apply", flag.display()),
            ));
        }
        Ok(Self { file, build, settings, device, show_folder, trace })
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Request { file, build, settings, device, show_folder, trace } = Request::parse(arguments)?;
    let source = if is_source(&file) {
        Some(Program::read(&file)?)
    } else {
        Source::open(&file, &Selection::default()).map(|_| None)?
    };
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut outputs = Outputs::new(scratch);
    let trace = trace.map(|path| outputs.stage_result(&path, &file)).transpose()?;
    let sink = Sink::open(&settings)?;

    let counts = build.compiler.layers || trace.is_some() || settings.format != Format::None;
    let format = if counts { Format::Json } else { Format::None };
    let mut worker = Worker::start(&Tools::iree()?, &Settings { format, ..settings.clone() }, scratch)?;
    let module = if source.is_some() { scratch.join("module.vmfb") } else { file.clone() };
    let placement =
        source.as_ref().map(|source| build.module(source, scratch, &module)).transpose()?.flatten();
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
        Some(source) => source.error(&error),
        None => Error::file(&file, located(Path::new(&program.file), &error)),
    })?;
    flushed.at("standard output")?;
    if build.compiler.layers {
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
