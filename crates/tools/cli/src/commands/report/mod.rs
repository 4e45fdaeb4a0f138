//! `coralnpu report`: compiles a model, runs it once, and shows what each layer cost.

mod arguments;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_report::Report;
use coralnpu_stats::Settings;

use super::{Command, take_json};
use crate::arguments::{Arguments, joined};
use crate::compiler::Compiler;
use crate::data::Fitting;
use crate::error::{AtPath, Error, Result};
use crate::layers;
use crate::outputs::Outputs;
use crate::process::print_out;
use crate::runner::calls::Calls;
use crate::runner::fit::fit;
use crate::runner::flags::take_settings;
use crate::runner::function::Function;
use crate::runner::{DEVICE_FLAG, explain, values};
use crate::scratch::Scratch;
use crate::source::{Format, Selection, Source};
use crate::toolchain::Tools;

const KERNELS_FLAG: &str = "--coralnpu-dump-kernels-to";

pub const COMMAND: Command = Command {
    name: "report",
    summary: "Show each layer's device, cycles and memory, as a table or a page",
    help: Some(concat!(include_str!("../../help/report.txt"), include_str!("../../help/data.txt"))),
    run,
};

fn run(mut arguments: Arguments) -> Result<()> {
    let scratch = Scratch::new()?;
    let scratch = scratch.path();
    let (json, output) = (take_json(&mut arguments)?, arguments.value("-o")?.map(PathBuf::from));
    let statistics = arguments.split_off(&["--coralnpu_stats_"]);
    let settings = take_settings(&mut arguments)?;
    let (selection, function) = (Selection::take(&mut arguments)?, arguments.value("--function")?);
    let kernels = arguments.value(KERNELS_FLAG)?.map_or(scratch.join("kernels"), PathBuf::from);
    let fitting = Fitting::take(&mut arguments)?;
    let given = values::take(&mut arguments, "--input", scratch)?;
    let mut compiler = Compiler::take(&mut arguments, true)?;
    compiler.suit(&settings)?;
    compiler.flags.extend([joined(format!("{KERNELS_FLAG}="), &kernels)]);
    let file = arguments.file()?.ok_or_else(|| Error::Usage("report needs a file".into()))?;
    if let Some(flag) = statistics.words().iter().chain(arguments.words()).next() {
        return Err(Error::Usage(format!("report does not take {}", flag.display())));
    }
    let source = Source::open(&file, &selection)?;
    if source.format == Format::Module {
        return Err(Error::file(
            file,
            "is already compiled; report needs the model, and `run --layers` does not",
        ));
    }
    let mut outputs = Outputs::new(scratch);
    let stage = |output: &PathBuf| outputs.stage_result(output, &file);
    let staged = output.as_ref().filter(|output| output.as_os_str() != "-").map(stage).transpose()?;

    let (host, module) = (Tools::host()?, scratch.join("module.vmfb"));
    let mut placement = compiler.compile(&source, &host, scratch, &module)?.unwrap_or_default();
    let function = Function::choose(&module, &file, function.as_deref())?;
    placement.keep_function(&function.name);
    let inputs = match placement.functions.iter().find(|it| it.name == function.name) {
        Some(entry) if given.is_empty() => arguments::seeded(&file, entry, scratch)?,
        _ => fit(&given, &function.inputs(), &fitting, scratch)?,
    };

    let records = scratch.join("statistics.jsonl");
    let format = coralnpu_stats::Format::Json;
    let settings = Settings { format, file: records.clone().into(), collect_dma: true, ..settings };
    let calls = Calls {
        host: &host,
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
        let cause = explain(&finished, &inputs).replace(&*module.to_string_lossy(), &file.to_string_lossy());
        return Err(Error::file(file, cause));
    }

    let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let report = Report::new(name, placement, layers::read_records(&records)?);
    match staged {
        Some(staged) if staged.extension().is_some_and(|it| it == "json") => {
            write(&staged, report.to_json())?
        }
        Some(staged) => write(&staged, page(&report, &kernels)?)?,
        None if output.is_some() && !json => return print_out(page(&report, &kernels)?),
        None => {}
    }
    outputs.commit()?;
    print_out(if json { report.to_json() } else { report.to_text() })
}

fn page(report: &Report, kernels: &Path) -> Result<String> {
    let read = |stem: &str| {
        let path = kernels.join(format!("{stem}.s"));
        Ok((stem.to_owned(), fs::read_to_string(&path).at(&path)?))
    };
    Ok(report.to_page(&report.kernel_files().map(read).collect::<Result<HashMap<_, _>>>()?))
}

fn write(path: &Path, text: String) -> Result<()> {
    fs::write(path, text).at(path)
}
