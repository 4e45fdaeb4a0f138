//! The register-allocation report and the metrics, of which each executable has its own.

use coralnpu_image::Kernel;
use coralnpu_inspect::report::Format;
use coralnpu_inspect::report::metrics::Metrics;
use coralnpu_inspect::report::registers::Report;
use coralnpu_mlir::{Diagnostic, Module};
use regex::bytes::{Regex, RegexBuilder};

use super::source::{Source, Sources};
use super::{LINKED, file_stem, send_each};
use crate::options::{Options, Request};
use crate::passes::PassResult;
use crate::read::launches;

struct Executable<'m> {
    name: String,
    /// The start of its files' names, which no other executable has.
    stem: String,
    /// Layers that share an executable each have a kernel here, unless their code is the same.
    kernels: Vec<(Kernel, Option<Source<'m>>)>,
}

pub fn write<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let reports = &options.reports;
    if reports.registers.is_none() && reports.metrics.is_none() {
        return Ok(());
    }
    let executables = executables(module, options)?;
    if let Some(request) = &reports.registers {
        write_registers(module, &executables, request, options)?;
    }
    if let Some(request) = &reports.metrics {
        write_metrics(module, &executables, request, options)?;
    }
    Ok(())
}

/// In the order of their first kernels.
fn executables<'m>(module: &'m Module<'_>, options: &Options) -> Result<Vec<Executable<'m>>, Diagnostic<'m>> {
    let (sources, mut executables) = (Sources::new(module), Vec::<Executable>::new());
    for kernel in launches::all(module)?.into_iter().flat_map(|it| it.image.kernels) {
        let name = if options.linking.together { LINKED } else { &kernel.executable };
        let index = executables.iter().position(|it| it.name == name).unwrap_or_else(|| {
            let mut stem = file_stem(name);
            if executables.iter().any(|it| it.stem == stem) {
                stem += &format!("-{}", executables.len());
            }
            executables.push(Executable { name: name.to_owned(), stem, kernels: Vec::new() });
            executables.len() - 1
        });
        let kernels = &mut executables[index].kernels;
        if !kernels.iter().any(|(other, _)| other.name == kernel.name && other.segments == kernel.segments) {
            let source = sources.find(&kernel.executable, &kernel.name);
            kernels.push((kernel, source));
        }
    }
    Ok(executables)
}

fn write_registers<'m>(
    module: &'m Module<'_>,
    executables: &[Executable<'m>],
    Request { format, destination }: &Request<Format>,
    options: &Options,
) -> PassResult<'m> {
    let filter = filter(module, &options.reports.register_filter);
    let is_wanted = |kernel: &Kernel| filter.as_ref().is_none_or(|it| it.is_match(kernel.name.as_bytes()));
    // Kernels of copies have no executable in the program, so they have a report only if the filter asks for it.
    let has_report = |it: &&Executable| it.kernels.iter().any(|(it, _)| it.id.is_some() || is_wanted(it));
    let file = |executable: &Executable| {
        let mut report = Report::default();
        for (kernel, source) in &executable.kernels {
            if is_wanted(kernel) {
                let location = source.and_then(Source::location).unwrap_or_default();
                report.add(kernel, &location, options.target.features.vlen);
            }
        }
        (format!("{}_regalloc.{}", executable.stem, format.extension()), format.render(&report).into_bytes())
    };
    let files: Vec<_> = executables.iter().filter(has_report).map(file).collect();
    send_each(module, "the register report", &files, destination)
}

/// What matches whole names. An empty pattern filters nothing, and nor does an invalid one, which gets a warning.
fn filter(module: &Module<'_>, pattern: &str) -> Option<Regex> {
    if pattern.is_empty() {
        return None;
    }
    let build = |pattern: &str| RegexBuilder::new(pattern).unicode(false).build();
    // It is first tried alone, since `a)(b` would be valid in parentheses.
    let whole = build(pattern).and_then(|_| build(&format!("^(?:{pattern})$")));
    let warn = |error: regex::Error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        module.context().unknown_location().emit_warning(&format!(
            "invalid regex '{pattern}' for --coralnpu-dump-register-allocation-report-filter ({cause}); \
             every kernel is reported"
        ));
    };
    whole.map_err(warn).ok()
}

fn write_metrics<'m>(
    module: &'m Module<'_>,
    executables: &[Executable<'m>],
    Request { format, destination }: &Request<Format>,
    options: &Options,
) -> PassResult<'m> {
    let file = |executable: &Executable| {
        let mut metrics = Metrics::new(&executable.name, &options.target, &options.abi);
        for (kernel, source) in &executable.kernels {
            let (bindings, all) = source.map_or((0, 0), |it| (it.bindings().len(), it.parameters().len()));
            metrics.add(kernel, bindings, all - bindings);
        }
        (format!("{}.metrics.{}", executable.stem, format.extension()), format.render(&metrics).into_bytes())
    };
    send_each(module, "the metrics", &executables.iter().map(file).collect::<Vec<_>>(), destination)
}
