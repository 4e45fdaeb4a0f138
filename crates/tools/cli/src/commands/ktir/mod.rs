//! `coralnpu ktir`: runs a tile kernel, writes its arrays, and prints its latency estimate.

mod npu;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use coralnpu_ktir::ir::Function;
use coralnpu_ktir::latency::{Hardware, Pipeline, Report};
use coralnpu_ktir::read::read;
use coralnpu_ktir::run::{self, Argument, Array, Options, Outcome};
use serde_json::Value;

use self::npu::{Npu, NpuFlags};
use super::Command;
use crate::arguments::{Line, Style, choice, flags_of, input_file, number};
use crate::compiler;
use crate::error::{AtPath, Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};
use crate::formats::npy;
use crate::outputs::Outputs;
use crate::process::{print_err, print_out, with_progress};
use crate::scratch::Scratch;
use crate::source::ktir::{self, Given};

pub const COMMAND: Command = Command {
    name: "ktir",
    summary: "Run a KTIR tile kernel, and estimate its latency on IBM's Spyre",
    declare: Flags::augment_args,
    passes: compiler::PASSES,
    run,
};

const PIPELINES: [(&str, Pipeline); 3] = [
    ("serial", Pipeline::Serial),
    ("overlapped", Pipeline::Overlapped),
    ("overlapped_3way", Pipeline::Overlapped3Way),
];

#[derive(Args)]
#[command(
    about = "Runs a KTIR tile kernel, and prints an estimate of its latency on IBM's Spyre (not on the Coral NPU)."
)]
struct Flags {
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    npu: NpuFlags,
}

/// Those of either engine.
#[derive(Args)]
struct KernelFlags {
    #[arg(value_parser = input_file())]
    file: PathBuf,
    /// Needed only if the file has several
    #[arg(long, value_name = "NAME")]
    function: Option<OsString>,
    /// An argument, by its name in the source: @x.npy or a number; repeat for each
    #[arg(long, value_name = "NAME=VALUE")]
    arg: Vec<OsString>,
    /// Write each array, as the kernel left it, to DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// Where the arrays come from. Only npu takes --layers and the flags of the compiler and the simulator
    #[arg(long, value_name = "NAME", default_value = "interpreter")]
    engine: Engine,
    /// How to print the estimate
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    latency: Style,
    /// num_cores, clock_ghz, hbm_bandwidth_tb_s, ring_bandwidth_tb_s, lx_size_mb, simd_elements_per_cycle,
    /// systolic_rows or transcendental_penalty; repeat for each
    #[arg(long, value_name = "NAME=NUMBER")]
    hardware: Vec<OsString>,
    /// How far transfers and computation overlap
    #[arg(long, value_name = "NAME", default_value = "serial", value_parser = choice(PIPELINES))]
    pipeline: Pipeline,
    /// Add the critical core's ops to the report
    #[arg(long)]
    trace: bool,
    /// Only warn when two cores write different values to one address
    #[arg(long)]
    allow_races: bool,
    /// Use at most N threads; no result depends on it
    #[arg(long, value_name = "N", value_parser = number("a positive number", |&threads: &usize| threads > 0))]
    threads: Option<usize>,
    /// Read and verify the file, and run nothing
    #[arg(long)]
    verify_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Engine {
    Interpreter,
    Npu,
}

fn run(line: &Line) -> Result<()> {
    let Flags { kernel: flags, npu } = line.parse()?;
    let KernelFlags { file, function: name, out_dir: folder, pipeline, trace, allow_races, .. } = flags;
    let hardware = hardware(&flags.hardware).map_err(|cause| Error::Usage(format!("--hardware: {cause}")))?;
    let options = Options { hardware, threads: flags.threads.unwrap_or(0), trace, allow_races };
    let npu = (flags.engine == Engine::Npu).then(|| Npu::new(&npu, line)).transpose()?;
    let named = ktir::read_arguments(&flags.arg)?;
    let for_npu = line.first_flag_outside(&flags_of::<KernelFlags>()).or(line.others.words().first());
    if let Some(flag) = for_npu.filter(|_| npu.is_none()) {
        return Err(Error::Usage(format!("ktir: {} is not a flag of the interpreter", flag.display())));
    }

    let source = read_text(&file, MAX_TEXT_BYTES)?;
    let module = read(&source).map_err(|cause| Error::located(&file, cause))?;
    if flags.verify_only {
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
    if flags.latency == Style::Json {
        print_err(layers.unwrap_or_default());
        print_out(serde_json::to_string_pretty(&report).expect("a report is plain data") + "\n")
    } else {
        print_out(
            report.to_string()
                + &layers.map(|table| format!("\nOn the Coral NPU\n{table}")).unwrap_or_default(),
        )
    }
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
