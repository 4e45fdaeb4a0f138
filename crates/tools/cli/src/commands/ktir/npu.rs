//! `--engine=npu`: compiles the kernel for the given arguments, and runs it as `coralnpu run` would.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_ktir::ir::{Binding, Function};
use coralnpu_ktir::print::print;
use coralnpu_ktir::tensor::Tensor;
use coralnpu_ktir_lower::{Parameter, signature};
use coralnpu_report::Report;
use coralnpu_stats::{Format, Settings, Sink};

use crate::arguments::{Line, joined};
use crate::compiler::{Compiler, CompilerFlags};
use crate::error::{AtPath, Error, Result};
use crate::layers::read_records;
use crate::process::print_err;
use crate::runner::flags::{SimulatorFlags, StatisticsFlags, passable};
use crate::runner::{DEVICE_FLAG, explain, invoke, write_records};
use crate::source::Source;
use crate::source::ktir::Given;
use crate::toolchain::Tools;

pub struct Npu {
    compiler: Compiler,
    settings: Settings,
}

/// A kernel, with its arrays as they were before any run.
pub struct Job {
    npu: Npu,
    source: Source,
    scratch: PathBuf,
    flags: Vec<OsString>,
    /// The argument of each result, and its file.
    results: Vec<(usize, PathBuf)>,
}

#[derive(Args)]
pub struct NpuFlags {
    /// Print where each layer ran, its code path and its cost
    #[arg(long)]
    layers: bool,
    #[command(flatten)]
    compiler: CompilerFlags,
    #[command(flatten)]
    simulator: SimulatorFlags,
    #[command(flatten)]
    statistics: StatisticsFlags,
}

impl Npu {
    pub fn new(flags: &NpuFlags, line: &Line) -> Result<Self> {
        let mut compiler = flags.compiler.compiler(&line.others, flags.layers);
        let settings = flags.simulator.settings(&flags.statistics, &compiler.flags)?;
        compiler.suit(&settings)?;
        Ok(Self { compiler, settings })
    }

    pub fn prepare(
        self,
        file: &Path,
        function: &mut Function,
        given: &[Option<Given>],
        scratch: &Path,
    ) -> Result<Job> {
        // The interpreter refuses to go on if one that is left out is used.
        for (binding, &argument) in function.bindings.iter_mut().zip(&function.body.arguments) {
            let parameter = &function.values[argument];
            if parameter.uses == 0 {
                *binding = Some(Binding::Scalar(Tensor::zero(parameter.ty.element())));
            }
        }
        let parameters = signature(function).map_err(|cause| Error::located(file, cause))?;
        let (mut flags, mut results) = (vec![DEVICE_FLAG.into()], Vec::new());
        for (index, (parameter, given)) in parameters.iter().zip(given).enumerate() {
            let (Parameter::Array { is_written, .. }, Some(Given::Array(ty, array))) = (parameter, given)
            else {
                continue;
            };
            let [input, result] = ["input", "result"].map(|stem| scratch.join(format!("{stem}{index}.bin")));
            fs::write(&input, &array.data).at(&input)?;
            let extents: String = ty.shape.iter().map(|extent| format!("{extent}x")).collect();
            flags.push(joined(format!("--input={extents}{}=@", ty.element), input));
            if *is_written {
                flags.push(joined("--output=@", &result));
                results.push((index, result));
            }
        }
        let source = Source::of_mlir(file, print(function, &file.to_string_lossy()));
        Ok(Job { npu: self, source, scratch: scratch.to_owned(), flags, results })
    }
}

impl Job {
    /// Replaces the arrays that the kernel writes. Gives the table of `--layers`, if that was asked for.
    pub fn run(self, given: &mut [Option<Given>]) -> Result<Option<String>> {
        let Self { npu: Npu { compiler, settings }, source, scratch, flags, results } = self;
        let (sink, iree, verbose) = (Sink::open(&settings)?, Tools::iree()?, compiler.verbose);
        let (module, records) = (scratch.join("module.vmfb"), scratch.join("statistics.jsonl"));
        let placement = compiler.compile(&source, &iree, &scratch, &module)?;
        let format =
            if placement.is_some() || settings.format != Format::None { Format::Json } else { Format::None };
        let child = Settings { file: records.clone().into(), format, ..settings.clone() };
        let finished = invoke(&iree, [&module], &passable(flags, &scratch)?, &child, verbose)?;
        if !finished.status.success() {
            return Err(Error::file(&source.path, explain(&finished, &[])));
        }
        print_err(&finished.stderr);
        let records = read_records(&records)?;
        write_records(sink, &records, &settings)?;
        for (index, path) in results {
            if let Some(Given::Array(_, array)) = &mut given[index] {
                array.data = fs::read(&path).at(&path)?;
            }
        }
        let name = source.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(placement.map(|placement| Report::new(name, placement, records).cost_table()))
    }
}
