//! Our side of a verification: one compile, and the runs.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use clap::Args;
use coralnpu_report::{Placed, Placement};
use coralnpu_stats::Settings;

use super::bench::Bench;
use crate::arguments::Line;
use crate::compiler::{Compiler, CompilerFlags};
use crate::error::{Error, Result};
use crate::process::{print_err, print_out};
use crate::runner::flags::{SimulatorFlags, StatisticsFlags};
use crate::runner::function::Function;
use crate::runner::{explain, invoke};
use crate::scratch::Scratch;
use crate::source::Source;
use crate::tensor::{Tensor, TensorType};
use crate::toolchain::Tools;

pub struct Npu {
    pub compiler: Compiler,
    function: Option<OsString>,
    settings: Settings,
}

pub struct Compiled {
    _folder: Scratch,
    pub function: Function,
    module: PathBuf,
    pub share: Share,
}

/// How much of a model is on the NPU.
pub struct Share(Placement);

#[derive(Args)]
pub struct NpuFlags {
    /// One of several public functions, or a signature of a .tflite model
    #[arg(long, value_name = "NAME")]
    function: Option<OsString>,
    #[command(flatten)]
    compiler: CompilerFlags,
    #[command(flatten)]
    simulator: SimulatorFlags,
    #[command(flatten)]
    statistics: StatisticsFlags,
}

impl Npu {
    pub fn new(flags: NpuFlags, line: &Line) -> Result<Self> {
        let mut compiler = flags.compiler.compiler(&line.others, true);
        let settings = flags.simulator.settings(&flags.statistics, &compiler.flags)?;
        compiler.suit(&settings)?;
        Ok(Self { compiler, settings, function: flags.function })
    }

    pub fn compile(&self, source: &Source, iree: &Tools) -> Result<Compiled> {
        let folder = Scratch::new()?;
        let module = folder.path().join("module.vmfb");
        let placement =
            self.compiler.compile(source, iree, folder.path(), &module).map_err(|error| match error {
                Error::Usage(_) => {
                    Error::Usage("a comparison needs a compile that has the NPU among its devices".into())
                }
                other => other,
            })?;
        Ok(Compiled {
            _folder: folder,
            function: Function::choose(&module, &source.path, self.function.as_deref())?,
            module,
            share: Share(placement.unwrap_or_default()),
        })
    }

    /// The results of each case, whose types are `specs`.
    pub fn run(&self, compiled: &Compiled, specs: &[TensorType], bench: &Bench) -> Result<Vec<Vec<Tensor>>> {
        bench.run(&compiled.module, &compiled.function, specs, |modules, flags| {
            let finished = invoke(bench.iree, modules, flags, &self.settings, bench.verbose)?;
            if !finished.status.success() {
                return Err(Error::file(&compiled.function.file, explain(&finished, &[])));
            }
            // Statistics may be on either stream.
            print_err(&finished.stderr);
            let lines = finished.stdout.split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !line.starts_with(b"EXEC @")).try_for_each(print_out)
        })
    }
}

impl Share {
    fn on_npu(&self) -> impl Iterator<Item = &Placed> {
        self.0.dispatches.iter().filter(|dispatch| dispatch.is_on_npu())
    }

    /// Those of the whole model.
    pub fn macs(&self) -> u64 {
        self.0.dispatches.iter().filter_map(|dispatch| dispatch.macs).fold(0, u64::saturating_add)
    }

    pub fn is_nothing(&self) -> bool {
        self.on_npu().next().is_none()
    }
}

impl fmt::Display for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} dispatches", self.on_npu().count(), self.0.dispatches.len())?;
        let macs = |dispatch: &Placed| u128::from(dispatch.macs.unwrap_or(0));
        let (ours, all): (u128, u128) =
            (self.on_npu().map(macs).sum(), self.0.dispatches.iter().map(macs).sum());
        match (100 * ours).checked_div(all) {
            Some(percent) => write!(formatter, ", with {percent}% of the multiply-accumulates"),
            None => Ok(()),
        }
    }
}
