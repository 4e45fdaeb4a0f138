//! `coralnpu ktir`: runs a tile kernel, writes its arrays, and prints its latency estimate.

mod npu;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_ktir::ir::Function;
use coralnpu_ktir::latency::{Hardware, Pipeline, Report};
use coralnpu_ktir::read::read;
use coralnpu_ktir::run::{self, Argument, Array, Options, Outcome};
use serde_json::Value;

use self::npu::Npu;
use super::Command;
use crate::arguments::Arguments;
use crate::error::{AtPath, Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};
use crate::formats::npy;
use crate::ktir::{self, Given};
use crate::outputs::Outputs;
use crate::process::{print_err, print_out, with_progress};
use crate::scratch::Scratch;

pub const COMMAND: Command = Command {
    name: "ktir",
    summary: "Run a KTIR tile kernel, and estimate its latency on IBM's Spyre",
    help: Some(include_str!("../../help/ktir.txt")),
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    let name = arguments.value("--function")?;
    let folder = arguments.value("--out-dir")?.map(PathBuf::from);
    let as_json = arguments.choice("--latency", &[("text", false), ("json", true)])?;
    let pipelines = [
        ("serial", Pipeline::Serial),
        ("overlapped", Pipeline::Overlapped),
        ("overlapped_3way", Pipeline::Overlapped3Way),
    ];
    let pipeline = arguments.choice("--pipeline", &pipelines)?;
    let (options, only_verifies) = (take_options(&mut arguments)?, arguments.switch("--verify-only"));
    let on_npu = arguments.choice("--engine", &[("interpreter", false), ("npu", true)])?;
    let npu = on_npu.then(|| Npu::take(&mut arguments)).transpose()?;
    let named = ktir::take_arguments(&mut arguments)?;
    let file = arguments.file()?.ok_or_else(|| Error::Usage("ktir needs a file".into()))?;
    if let Some(flag) = arguments.words().first() {
        let hint = if on_npu { "" } else { " of the interpreter" };
        return Err(Error::Usage(format!("ktir: {} is not a flag{hint}", flag.display())));
    }

    let source = read_text(&file, MAX_TEXT_BYTES)?;
    let module = read(&source).map_err(|cause| Error::located(&file, cause))?;
    if only_verifies {
        return Ok(());
    }
    let mut function = ktir::choose(&file, module, name.as_deref())?;
    let mut given = run::in_order(&function, named).map_err(|cause| Error::located(&file, cause))?;
    ktir::bind(&file, &mut function, &given)?;
    if let Some(folder) = folder.as_ref().filter(|folder| folder.exists() && !folder.is_dir()) {
        return Err(Error::file(folder, "is not a folder"));
    }

    // The interpreter runs for either engine, as it gives the estimate and finds the kernel's faults.
    let scratch = Scratch::new()?;
    let job = npu.map(|npu| npu.prepare(&file, &mut function, &given, scratch.path())).transpose()?;
    let outcome = with_progress("Interpreting", || interpret(&file, &function, &mut given, &options))?;
    for warning in &outcome.warnings {
        print_err(format!("coralnpu: warning: {}:{warning}\n", file.display()));
    }
    let layers = job.map(|job| job.run(&mut given)).transpose()?.flatten();
    if let Some(folder) = folder {
        write_arrays(&function, &given, &folder, scratch.path())?;
    }

    let report = Report::new(&options.hardware, &outcome.counters, pipeline);
    if as_json {
        print_err(layers.unwrap_or_default());
        print_out(serde_json::to_string_pretty(&report).expect("a report is plain data") + "\n")
    } else {
        print_out(
            report.to_string()
                + &layers.map(|table| format!("\nOn the Coral NPU\n{table}")).unwrap_or_default(),
        )
    }
}

fn take_options(arguments: &mut Arguments) -> Result<Options> {
    Ok(Options {
        hardware: hardware(&arguments.values("--hardware")?)
            .map_err(|cause| Error::Usage(format!("--hardware: {cause}")))?,
        threads: arguments.number("--threads", "a positive number", |&threads| threads > 0)?.unwrap_or(0),
        trace: arguments.switch("--trace"),
        allow_races: arguments.switch("--allow-races"),
    })
}

fn hardware(settings: &[OsString]) -> std::result::Result<Hardware, String> {
    let parameter = |setting: &OsString| {
        let pair = setting.to_str().and_then(|text| text.split_once('='));
        let pair = pair.and_then(|(name, value)| {
            Some((
                name.to_owned(),
                value.parse().ok().or_else(|| serde_json::Number::from_f64(value.parse().ok()?))?,
            ))
        });
        pair.map(|(name, number)| (name, Value::Number(number)))
            .ok_or_else(|| format!("expected NAME=NUMBER, and got {setting:?}"))
    };
    let parameters = settings.iter().map(parameter).collect::<std::result::Result<_, _>>()?;
    let hardware: Hardware =
        serde_json::from_value(Value::Object(parameters)).map_err(|cause| cause.to_string())?;
    hardware.validate().map(|()| hardware)
}

fn interpret(
    file: &Path,
    function: &Function,
    given: &mut [Option<Given>],
    options: &Options,
) -> Result<Outcome> {
    let mut arguments = Vec::new();
    for (parameter, given) in function.arguments().zip(given) {
        arguments.push(match given {
            None => None,
            Some(Given::Number(number)) => Some(Argument::Scalar(*number)),
            Some(Given::Array(ty, array)) => {
                Some(Argument::Array(Array { element: ty.element, bytes: &mut array.data }))
            }
            Some(Given::Shape(_)) => {
                return Err(Error::Usage(format!(
                    "--arg={}: a run needs the array itself, as @FILE.npy",
                    parameter.name
                )));
            }
        });
    }
    run::run(function, arguments, options).map_err(|cause| Error::located(file, cause))
}

fn write_arrays(function: &Function, given: &[Option<Given>], folder: &Path, scratch: &Path) -> Result<()> {
    fs::create_dir_all(folder).at(folder)?;
    let mut outputs = Outputs::new(scratch);
    for (parameter, given) in function.arguments().zip(given) {
        if let Some(Given::Array(_, array)) = given {
            let path = folder.join(format!("{}.npy", parameter.name));
            fs::write(outputs.stage(&path, false)?, npy::write(array)).at(&path)?;
        }
    }
    outputs.commit()
}
