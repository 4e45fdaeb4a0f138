//! `coralnpu run`: compiles if need be, and runs `iree-run-module` with the runtime library loaded.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use coralnpu_report::Report;
use coralnpu_stats::{Settings, Sink};

use super::{Command, elf, pic};
use crate::arguments::{Arguments, joined, unknown_value};
use crate::compiler::Compiler;
use crate::data::Fitting;
use crate::data::results::{Presentation, check_count};
use crate::error::{AtPath, Error, Result};
use crate::files::read_file;
use crate::formats::npy;
use crate::layers;
use crate::outputs::Outputs;
use crate::process::{print_err, print_out};
use crate::runner::calls::Calls;
use crate::runner::fit::fit;
use crate::runner::flags::{expand_flagfiles, take_devices, take_settings};
use crate::runner::function::Function;
use crate::runner::{DEVICE_FLAG, checks, explain, values, write_records};
use crate::scratch::Scratch;
use crate::source::{Format, Selection, Source};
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
    help: Some(concat!(include_str!("../help/run.txt"), include_str!("../help/data.txt"))),
    run,
};

fn run(arguments: Arguments) -> Result<()> {
    let mut arguments = expand_flagfiles(&arguments)?;
    system::respell(&mut arguments)?;
    if elf::is_run_by(&arguments) {
        return elf::run(arguments);
    }
    if pic::is_run_by(&arguments) {
        return pic::run(arguments);
    }
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let mut outputs = Outputs::new(scratch);
    let mut settings = take_settings(&mut arguments)?;
    let selection = Selection::take(&mut arguments)?;
    let layers = arguments.switch("--layers");
    let profile = arguments.value("--profile")?.map(PathBuf::from);
    let reports = layers || profile.is_some();
    let mut compiler = Compiler::take(&mut arguments, reports)?;
    let verbose = compiler.verbose;
    let named = crate::ktir::take_arguments(&mut arguments)?;
    let (fitting, presentation) = (Fitting::take(&mut arguments)?, Presentation::take(&mut arguments)?);
    let mut inputs = values::take(&mut arguments, "--input", scratch)?;
    let expected = values::take(&mut arguments, "--expected_output", scratch)?;
    let mut flags = take_devices(&mut arguments)?;
    if flags.is_empty() {
        flags.push(DEVICE_FLAG.into());
    }
    let function = arguments.value("--function")?;
    let destinations = take_outputs(&mut arguments, &mut outputs)?;
    if !presentation.is_plain() && !expected.is_empty() {
        return Err(Error::Usage(
            "--expected_output compares stored values, so --dequantize and --top cannot apply".into(),
        ));
    }
    let (mut modules, file) = take_modules(&mut arguments)?;
    let source =
        crate::ktir::specialise(Source::open(&file, &selection)?, function.as_deref(), named, &mut inputs)?;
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
    flags.extend_from_slice(arguments.words());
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
        let cause = explain(&finished, &inputs).replace(&*module.to_string_lossy(), &file.to_string_lossy());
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
pub fn take_outputs(arguments: &mut Arguments, outputs: &mut Outputs) -> Result<Vec<OsString>> {
    let stage = |value: OsString| match value.as_bytes() {
        [] | [b'-'] => Ok(joined("--output=", &value)),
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
        _ => Err(unknown_value("--output", &value, "@FILE, +FILE or -")),
    };
    arguments.values("--output")?.into_iter().map(stage).collect()
}

/// The modules that the main one depends on, and the main one: the file, or else the last `--module`.
fn take_modules(arguments: &mut Arguments) -> Result<(Vec<PathBuf>, PathBuf)> {
    let mut modules: Vec<_> = arguments.values("--module")?.into_iter().map(PathBuf::from).collect();
    let main = arguments.file()?.or_else(|| modules.pop());
    Ok((modules, main.ok_or_else(|| Error::Usage("run needs a file".into()))?))
}
