//! Our side of a verification: one compile, and a run for each case.

use std::fmt;
use std::path::PathBuf;

use coralnpu_report::{Placed, Placement};
use coralnpu_stats::Settings;

use super::reference::{Bench, Reference, ResultFiles};
use crate::arguments::{Arguments, joined};
use crate::compiler::Compiler;
use crate::error::{Error, Result};
use crate::process::{print_err, print_out};
use crate::runner::flags::take_settings;
use crate::runner::{DEVICE_FLAG, explain, invoke};
use crate::scratch::Scratch;
use crate::source::Source;
use crate::tensor::Tensor;

pub struct Npu {
    pub compiler: Compiler,
    settings: Settings,
}

pub struct Compiled {
    folder: Scratch,
    model: PathBuf,
    module: PathBuf,
    pub share: Share,
}

/// How much of a model is on the NPU.
pub struct Share(Placement);

impl Npu {
    pub fn take(arguments: &mut Arguments) -> Result<Self> {
        let settings = take_settings(arguments)?;
        let mut compiler = Compiler::take(arguments, true)?;
        compiler.suit(settings.simulator);
        // The usual threshold keeps most small layers on the host, and then little of the NPU would be verified.
        compiler.place_all_on_npu();
        Ok(Self { compiler, settings })
    }

    pub fn compile(&self, source: &Source, bench: &Bench) -> Result<Compiled> {
        let folder = Scratch::new()?;
        let module = folder.path().join("module.vmfb");
        let placement = self.compiler.compile(source, bench.host, folder.path(), &module).map_err(
            |error| match error {
                Error::Usage(_) => {
                    Error::Usage("verify needs a compile that has the NPU among its devices".into())
                }
                other => other,
            },
        )?;
        Ok(Compiled {
            folder,
            model: source.path.clone(),
            module,
            share: Share(placement.unwrap_or_default()),
        })
    }

    /// The results of each case.
    pub fn run(&self, compiled: &Compiled, reference: &Reference, bench: &Bench) -> Result<Vec<Vec<Tensor>>> {
        let cases = bench.samples.iter().zip(&reference.results).map(|(sample, expected)| {
            let files = ResultFiles::new(expected.iter().map(Tensor::ty), compiled.folder.path());
            let mut flags: Vec<_> = sample.flags().chain(files.flags()).chain([DEVICE_FLAG.into()]).collect();
            flags.extend(bench.function.map(|name| joined("--function=", name)));
            let finished = invoke(bench.host, [&compiled.module], &flags, &self.settings, bench.verbose)?;
            if !finished.status.success() {
                return Err(Error::file(&compiled.model, explain(&finished, &[])));
            }
            // Statistics may be on either stream.
            print_err(&finished.stderr);
            let lines = finished.stdout.split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !line.starts_with(b"EXEC @")).try_for_each(print_out)?;
            files.read()
        });
        cases.collect()
    }
}

impl Share {
    fn on_npu(&self) -> impl Iterator<Item = &Placed> {
        self.0.dispatches.iter().filter(|dispatch| dispatch.is_on_npu())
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
