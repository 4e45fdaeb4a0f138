//! Compiles a model and runs it once, for its report.

use std::ffi::OsString;

use coralnpu_report::Report;
use coralnpu_stats::Settings;

use super::seeded;
use crate::compiler::Compiler;
use crate::data::{Fitting, Port};
use crate::error::{Error, Result};
use crate::layers;
use crate::runner::calls::Calls;
use crate::runner::fit::fit;
use crate::runner::function::Function;
use crate::runner::values::Value;
use crate::runner::{DEVICE_FLAG, explain};
use crate::scratch::Scratch;
use crate::source::Source;
use crate::toolchain::Tools;

/// What is the same for every model, system and change.
pub struct Trial {
    pub iree: Tools,
    pub settings: Settings,
    pub function: Option<OsString>,
    /// If there are none, they are seeded.
    pub inputs: Vec<Value>,
    pub fitting: Fitting,
}

impl Trial {
    pub fn measure(&self, source: &Source, compiler: &Compiler) -> Result<Report> {
        self.measure_with(source, compiler, |_| {})
    }

    /// The same, where `change` alters what the given inputs are fitted to.
    pub fn measure_with(
        &self,
        source: &Source,
        compiler: &Compiler,
        change: impl Fn(&mut Port),
    ) -> Result<Report> {
        let (scratch, file, mut compiler) = (Scratch::new()?, &source.path, compiler.clone());
        let (scratch, iree) = (scratch.path(), &self.iree);
        let module = scratch.join("module.vmfb");
        compiler.suit(&self.settings)?;
        let mut placement = compiler.compile(source, iree, scratch, &module)?.unwrap_or_default();
        let function = Function::choose(&module, file, self.function.as_deref())?;
        placement.keep_function(&function.name);
        let mut ports = function.inputs();
        ports.iter_mut().flatten().for_each(change);
        let given = fit(&self.inputs, &ports, &self.fitting, scratch)?;
        let inputs = match placement.functions.iter().find(|it| it.name == function.name) {
            Some(entry) if given.is_empty() => seeded::arguments(file, entry, scratch)?,
            _ => given,
        };

        let records = scratch.join("statistics.jsonl");
        let format = coralnpu_stats::Format::Json;
        let settings =
            Settings { format, file: records.clone().into(), collect_dma: true, ..self.settings.clone() };
        let calls = Calls {
            iree,
            modules: std::slice::from_ref(&module),
            function: &function,
            inputs: &inputs,
            flags: &[DEVICE_FLAG.into()],
            scratch,
            verbose: compiler.verbose,
        };
        let (finished, count) = calls.run(&settings)?;
        placement.repeat(count);
        if !finished.status.success() {
            let cause =
                explain(&finished, &inputs).replace(&*module.to_string_lossy(), &file.to_string_lossy());
            return Err(Error::file(file, cause));
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Report::new(name, placement, layers::read_records(&records)?).with_operators(&source.operators()))
    }
}
