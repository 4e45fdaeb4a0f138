//! `coralnpu run`: compiles if need be, and runs `iree-run-module` with the runtime library loaded.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_report::Report;
use coralnpu_stats::{Settings, Sink};

use super::{Command, elf, pic};
use crate::arguments::{Line, Passes, input_file, joined, unknown_value};
use crate::compiler::{self, Compiler, CompilerFlags, ProgramFlags};
use crate::data::FittingFlags;
use crate::data::results::{PresentationFlags, check_count};
use crate::error::{AtPath, Error, Result};
use crate::files::read_file;
use crate::formats::npy;
use crate::layers;
use crate::outputs::Outputs;
use crate::process::{print_err, print_out};
use crate::runner::calls::Calls;
use crate::runner::fit::fit;
use crate::runner::flags::{SimulatorFlags, StatisticsFlags, host_devices};
use crate::runner::function::Function;
use crate::runner::{DEVICE_FLAG, checks, explain, values, write_records};
use crate::scratch::Scratch;
use crate::source::{Call, Format, SelectionFlags, Source};
use crate::system;
use crate::toolchain::Tools;

/// Extensions that promise a format. IREE would write raw bytes under them.
const OTHER_FORMATS: [&str; 18] = [
    "npz",
    "csv",
    "tsv",
    "txt",
    "json",
    "png",
    "jpg",
    "jpeg",
    "wav",
    "pt",
    "pth",
    "pkl",
    "pb",
    "h5",
    "mat",
    "safetensors",
    "zip",
    "gz",
];

pub const COMMAND: Command = Command {
    name: "run",
    summary: "Run a module, or compile a model and run it",
    declare: Flags::augment_args,
    passes: Passes::Flags,
    run,
};

const NOTES: &str = "\
An input file may be a PNG or JPEG picture, a WAV sound, or a .npy or .npz array. Floats are quantised for a quantised \
model, and integers are its stored values.

An ELF file, such as an export's NAME.elf, is loaded once and started for each call. It takes the flags of inputs and \
results, --system and the simulator's flags, with --simulator=builtin or spike.

A .pic program, or its module, does its own input and output, and its exit status is the command's. It takes --layers, \
--profile, --system, --device and the simulator's flags. A source's image ops go to the NPU only with --device=coralnpu.";

#[derive(Args)]
#[command(
    about = "Runs a .vmfb or ELF file, or compiles a model as `coralnpu compile` would and runs it. Flags that are not \
             listed go to iree-run-module.",
    after_help = NOTES
)]
pub(super) struct Flags {
    #[arg(value_parser = input_file())]
    file: Option<PathBuf>,
    /// One of several public functions, or a signature of a .tflite model
    #[arg(long, value_name = "NAME")]
    function: Option<OsString>,
    /// An argument: @FILE, or as in "2x2xf32=1 2 3 4"; repeat for each. An array with one more leading axis holds
    /// successive calls, whose results are stacked
    #[arg(long, value_name = "VALUE")]
    pub input: Vec<OsString>,
    /// Write a result instead of printing it; repeat for each
    #[arg(long, value_name = "@y.npy")]
    pub output: Vec<OsString>,
    /// Compare a result, and fail if it differs
    #[arg(long = "expected_output", value_name = "VALUE")]
    expected_output: Vec<OsString>,
    /// Print where each layer ran, its code path and its cost
    #[arg(long)]
    pub layers: bool,
    /// Write a trace for Perfetto, with tracks for the host, the core and DMA, or with each op of a .pic program
    #[arg(long, value_name = "trace.json")]
    pub profile: Option<PathBuf>,
    /// coralnpu (default), or a host device to launch from, such as local-task
    #[arg(long, value_name = "NAME")]
    pub device: Vec<OsString>,
    /// A module that FILE depends on. Without FILE, the last one is run
    #[arg(long, value_name = "FILE")]
    module: Vec<PathBuf>,
    /// For KTIR: compile in a number, or the shape of an array (64x32xf16 or @x.npy)
    #[arg(long, value_name = "NAME=VALUE")]
    arg: Vec<OsString>,
    #[command(flatten)]
    pub presentation: PresentationFlags,
    #[command(flatten)]
    pub fitting: FittingFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    pub compiler: CompilerFlags,
    #[command(flatten)]
    pub simulator: SimulatorFlags,
    #[command(flatten)]
    pub statistics: StatisticsFlags,
    #[command(flatten)]
    pub program: ProgramFlags,
    /// Where show_image writes 0.png, 1.png, ... (default: shown)
    #[arg(long, value_name = "DIR", help_heading = "A .pic program")]
    pub show_dir: Option<PathBuf>,
}

fn run(line: &Line) -> Result<()> {
    let mut given: Flags = line.parse()?;
    let file = given.file.take().or_else(|| given.module.pop());
    let file = file.ok_or_else(|| Error::Usage("run needs a file".into()))?;
    if elf::is_executable(&file) {
        return elf::run(file, &given, line);
    }
    // With `--function`, one image function runs as a model's would.
    if given.function.is_none() && pic::is_program(&file) {
        return pic::run(file, &given, line);
    }
    if let Some(flag) = given.program.first().or(given.show_dir.is_some().then(|| "--show-dir".into())) {
        return Err(Error::file(file, format!("does not run as a .pic program, so {flag} cannot apply")));
    }
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut outputs = Outputs::new(scratch);
    let Flags { function, layers, profile, module: mut modules, .. } = given;
    let reports = layers || profile.is_some();
    let mut passed = line.others.clone();
    let mut compiler = given.compiler.compiler(&passed.split_off(&compiler::PREFIXES), reports);
    let verbose = compiler.verbose;
    let mut settings = given.simulator.settings(&given.statistics, &compiler.flags)?;
    let selection = given.selection.selection()?;
    let (fitting, presentation) = (given.fitting.fitting()?, given.presentation.presentation()?);
    let mut inputs = values::read(&given.input, "--input", scratch)?;
    let expected = values::read(&given.expected_output, "--expected_output", scratch)?;
    let mut flags = host_devices(&given.device);
    if flags.is_empty() {
        flags.push(DEVICE_FLAG.into());
    }
    let destinations = stage_outputs(&given.output, &mut outputs)?;
    if !presentation.is_plain() && !expected.is_empty() {
        return Err(Error::Usage(
            "--expected_output compares stored values, so --dequantize and --top cannot apply".into(),
        ));
    }
    let input_flags: Vec<_> = inputs.iter().map(|input| input.flag.as_os_str()).collect();
    let call = Call { function: function.as_deref(), named: &given.arg, inputs: &input_flags };
    let (source, spent) = Source::open(&file, &selection)?.specialised(&call)?;
    for position in spent.into_iter().rev() {
        inputs.remove(position);
    }
    flags.extend(expected.iter().map(|value| value.flag.clone()));
    let profile = profile.map(|path| outputs.stage_result(&path, &file)).transpose()?;
    if source.format == Format::Module {
        system::take_for_runtime(&mut compiler.flags, &mut settings.system)?;
    }
    let sink = Sink::open(&settings)?;

    let iree = Tools::iree()?;
    let mut again = None;
    let (module, placement) = if source.format != Format::Module {
        let module = scratch.join("module.vmfb");
        compiler.suit(&settings)?;
        again = Some(Compiler { layers: false, verbose: false, ..compiler.clone() });
        let placement = compiler.compile(&source, &iree, scratch, &module)?;
        (module, placement)
    } else if let Some(flag) = compiler.flags.words().first() {
        return Err(Error::file(file, format!("is already compiled, so {} cannot apply", flag.display())));
    } else {
        (source.for_iree(&iree, scratch, verbose)?, None)
    };

    // The library always writes JSON for the command, which then serves both the user's format and --layers.
    let records_file = scratch.join("statistics.jsonl");
    let mut child = Settings { file: records_file.clone().into(), ..settings.clone() };
    child.collect_dma |= profile.is_some();
    if reports || settings.format != coralnpu_stats::Format::None {
        child.format = coralnpu_stats::Format::Json;
    }
    flags.extend_from_slice(passed.words());
    let function = Function::choose(&module, &file, function.as_deref())?;
    let inputs = fit(&inputs, &function.inputs(), &fitting, scratch)?;
    // IREE saves the results that the command is to show.
    let results = (0..function.convention()[1].len()).map(|index| scratch.join(format!("result{index}.npy")));
    let results: Vec<_> = results.collect();
    if presentation.is_plain() {
        flags.extend_from_slice(&destinations);
    } else {
        check_count(&file, results.len(), &destinations)?;
        flags.extend(results.iter().map(|path| joined("--output=@", path)));
    }
    modules.push(module.clone());
    let has_checks = modules.iter().any(|module| checks::are_in(module));
    if has_checks {
        modules.insert(0, checks::provider(&iree, scratch)?);
    }
    let calls = Calls {
        iree: &iree,
        modules: &modules,
        function: &function,
        inputs: &inputs,
        flags: &flags,
        scratch,
        verbose,
    };
    let (mut finished, count) = calls.run(&child)?;
    let verdicts = checks::Verdicts::take(&mut finished.stderr);

    if finished.status.success() || verbose {
        print_err(&finished.stderr);
    }
    // A failed comparison is explained on standard output.
    let mismatch = !expected.is_empty() && finished.status.code() == Some(1) && finished.stderr.is_empty();
    if presentation.is_plain() && (finished.status.success() || mismatch) {
        print_out(&finished.stdout)?;
    }
    if has_checks && finished.status.success() && verdicts.all_hold() {
        print_out(verdicts.summary())?;
    }
    let records = layers::read_records(&records_file)?;
    if finished.status.success() || !records.is_empty() {
        write_records(sink, &records, &settings)?;
    }
    if let Some(error) = verdicts.error(&file) {
        let with_place = again.and_then(|compiler| {
            checks::compile_marked(compiler, &source, &iree, &module).ok()?;
            let (mut rerun, _) =
                calls.run(&Settings { format: coralnpu_stats::Format::None, ..child.clone() }).ok()?;
            checks::Verdicts::take(&mut rerun.stderr).error(&file)
        });
        return Err(with_place.unwrap_or(error));
    }
    if mismatch {
        return Err(Error::file(file, "the results differ from --expected_output"));
    }
    if !finished.status.success() {
        let mut cause =
            explain(&finished, &inputs).replace(&*module.to_string_lossy(), &file.to_string_lossy());
        if cause.contains("outputs specified") {
            check_count(&file, results.len(), &destinations)?;
        } else if cause.contains("input list and function mismatch") {
            let ports = function.inputs().into_iter().flatten();
            cause.extend(ports.map(|it| format!("; give an --input for {:?} ({})", it.name, it.ty)));
        }
        return Err(Error::file(file, outputs.restore_names(cause)));
    }
    if !presentation.is_plain() {
        let read = |(index, path): (usize, &PathBuf)| {
            let tensor = npy::read_tensor(&read_file(path)?).map_err(|cause| Error::file(&file, cause))?;
            Ok(function.result(index, tensor))
        };
        let results = results.iter().enumerate().map(read).collect::<Result<_>>()?;
        presentation.present(&file, results, &destinations)?;
    }
    let mut placement = placement.unwrap_or_default();
    placement.keep_function(&function.name);
    placement.repeat(count);
    let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let report = Report::new(name, placement, records);
    if let Some(path) = profile {
        fs::write(&path, report.to_trace()).at(&path)?;
    }
    outputs.commit()?;
    if layers { print_out(report.cost_table()) } else { Ok(()) }
}

/// The `--output` flags, with each file replaced by its stand-in.
pub fn stage_outputs(values: &[OsString], outputs: &mut Outputs) -> Result<Vec<OsString>> {
    let stage = |value: &OsString| match value.as_bytes() {
        [] | [b'-'] => Ok(joined("--output=", value)),
        [mode @ (b'@' | b'+'), path @ ..] if !path.is_empty() => {
            let path = Path::new(OsStr::from_bytes(path));
            if let Some(format) = OTHER_FORMATS
                .iter()
                .find(|it| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(it)))
            {
                let cause =
                    format!("results cannot be written as .{format}; use .npy, or .bin for raw bytes");
                return Err(Error::file(path, cause));
            }
            let staged = outputs.stage(path, *mode == b'+')?;
            Ok(joined(format!("--output={}", char::from(*mode)), staged))
        }
        _ => Err(unknown_value("--output", value, "@FILE, +FILE or -")),
    };
    values.iter().map(stage).collect()
}
