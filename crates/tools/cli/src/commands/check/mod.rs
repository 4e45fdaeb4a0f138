//! `coralnpu check`: screens models, and with `--exact` compiles them. `coralnpu_check` has the logic.

mod request;

use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use clap::Args;
use coralnpu_check::operators::{Format as Listed, Listing, read_mlir, read_onnx, read_tflite};
use coralnpu_check::{Code, Compilation, Envelope, Failure, Finding, Screen, Target, bench};
use coralnpu_report::printable;

use self::request::{Flags, Request};
use super::Command;
use crate::arguments::{Line, Passes};
use crate::compiler::Compiler;
use crate::error::{AtPath, Error, Result};
use crate::formats::text;
use crate::process::{print_err, print_out};
use crate::scratch::Scratch;
use crate::source::mlir::BYTECODE_MAGIC;
use crate::source::{Ending, Format, Source, pytorch_advice, read_source};
use crate::toolchain::{Tools, load_plugin_flag};

pub const COMMAND: Command = Command {
    name: "check",
    summary: "Say which part of a model can go to the NPU, and whether it fits",
    declare: Flags::augment_args,
    passes: Passes::FlagsStarting(&["--coralnpu-", "--iree-"]),
    run,
};

fn run(line: &Line) -> Result<()> {
    // A misuse is reported in the envelope too, so these two cannot wait for the whole line to parse.
    let json = line.own.clone().value("--format")?.is_some_and(|format| format == "json");
    let exact = line.own.mentions("--exact");
    let mut envelope = Envelope::new(exact);
    let (mut repeated_flags, mut system) = (Vec::new(), None);
    match Request::parse(line) {
        Ok(request) => {
            check_all(&request, exact, &mut envelope);
            (repeated_flags, system) = (request.repeated_flags, request.system);
        }
        Err(error) => envelope.raise(Code::Usage, line.with_suggestion(error)),
    }
    if json {
        print_out(envelope.to_json())?;
    } else {
        print_out(envelope.to_text(&repeated_flags, system.as_ref().map(|it| it.board.name.as_str())))?;
        for (severity, message) in envelope.issues() {
            print_err(format!("coralnpu: {severity}: {}\n", printable(message)));
        }
    }
    match envelope.exit_status() {
        0 => Ok(()),
        status => Err(Error::Exit(status)),
    }
}

fn check_all(request: &Request, exact: bool, envelope: &mut Envelope) {
    let targets = match Target::resolve(&request.targets) {
        Ok(targets) => request.system.as_ref().map_or(targets, |system| vec![Target::nearest(system)]),
        Err(unknown) => {
            envelope.raise(Code::UnknownTarget, &unknown);
            envelope.sku = unknown.0;
            return;
        }
    };
    envelope.sku = targets[0].name.into();
    let mut points = Vec::new();
    for path in request.point_files.iter().flatten() {
        match request::read_with(path, bench::Point::parse) {
            Ok(point) => points.push(point),
            Err(error) => envelope.raise(Code::BenchPointUnreadable, error),
        }
    }
    let check = |path: &Path| -> Result<Finding> {
        let bytes = read_source(path)?;
        let hash = request.point_files.is_some().then(|| bench::sha256(&bytes));
        let listing = list(path, &bytes, None)?;
        // A model's own importer says whether it is taken, and ends it where the user asks.
        let is_model = matches!(listing, Listing::Read { format: Listed::Tflite | Listed::Onnx, .. });
        let source = (is_model || exact).then(|| Source::new(path, bytes, &request.selection)).transpose()?;
        source.as_ref().map(Source::try_import).transpose()?;
        let listing = match &source {
            Some(source) if !request.selection.outputs.is_empty() => {
                list(path, source.bytes(), source.ending())?
            }
            _ => listing,
        };
        let screen = Screen::new(listing, &request.tables);
        let mut finding = Finding::new(path.to_owned(), targets[0], screen);
        if let Some(source) = source.filter(|_| exact) {
            finding
                .compile(&targets, &request.limits, |target| compile(&source, target, request))
                .map_err(Error::Tool)?;
        }
        hash.inspect(|hash| finding.measure(&points, hash));
        Ok(finding)
    };
    for path in &request.files {
        match panic::catch_unwind(AssertUnwindSafe(|| check(path))) {
            Ok(Ok(finding)) => envelope.add(finding),
            Ok(Err(error)) => envelope.raise(Code::CheckFailed, error),
            Err(_) => {
                envelope.raise(Code::Internal, Error::file(path, "a bug in coralnpu stopped the check"))
            }
        }
    }
}

/// The contents decide the format. The extension decides whether a file that does not parse is an error.
fn list(path: &Path, bytes: &[u8], ending: Option<&Ending>) -> Result<Listing> {
    let failed = |cause: &dyn ToString| Error::file(path, cause.to_string());
    let mlir = |bytes: &[u8]| {
        read_mlir(&text::decode(bytes).map_err(|cause| failed(&cause))?).map_err(|cause| failed(&cause))
    };
    let not_accepted = |cause: &str| Ok(Listing::NotAccepted(cause.into()));
    let other = || not_accepted("the screen reads TFLite, ONNX and MLIR text, and this is none of them");
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str().unwrap_or_default() {
        _ if coralnpu_tflite::has_magic(bytes) => {
            read_tflite(bytes, ending.map(|it| &it.tensors[..])).map_err(|cause| failed(&cause))
        }
        _ if bytes.starts_with(BYTECODE_MAGIC) => {
            not_accepted("only IREE reads MLIR bytecode; `coralnpu opt FILE -o FILE.mlir` makes text of it")
        }
        "onnx" => read_onnx(bytes.to_vec()).map_err(|cause| failed(&cause)),
        "tflite" | "mlir" if coralnpu_onnx::has_magic(bytes) => {
            read_onnx(bytes.to_vec()).map_err(|cause| failed(&cause))
        }
        "tflite" => Err(failed(&"is damaged, or is not a TFLite model")),
        "mlir" => mlir(bytes),
        _ if coralnpu_onnx::has_magic(bytes) => read_onnx(bytes.to_vec()).or_else(|_| other()),
        // Other languages look much like MLIR, but for its functions.
        _ if text::decode(bytes).is_ok_and(|text| text.contains(".func")) => mlir(bytes).or_else(|_| other()),
        _ => pytorch_advice(path).map_or_else(other, |advice| not_accepted(&format!("this {advice}"))),
    }
}

/// Compiles as `coralnpu compile` would. A flag of the user's replaces the target's.
fn compile(source: &Source, target: &Target, request: &Request) -> std::result::Result<Compilation, Failure> {
    let inconclusive = |error: Error| Failure::Inconclusive(error.to_string());
    if source.format == Format::Module {
        return Err(inconclusive(Error::file(&source.path, "is already compiled")));
    }
    let iree = Tools::iree().map_err(inconclusive)?;
    load_plugin_flag(request.compiler.plugin.as_ref()).map_err(inconclusive)?;
    let mut compiler = Compiler { is_stored: true, ..request.compiler.clone() };
    if request.system.is_none() {
        target.flags().iter().for_each(|flag| compiler.flags.default_to(flag));
    }
    let scratch = Scratch::new().map_err(inconclusive)?;
    let module = scratch.path().join("module.vmfb");
    let placement =
        compiler.compile(source, &iree, scratch.path(), &module).map_err(|error| match error {
            Error::Install { .. } | Error::Usage(_) => inconclusive(error),
            refusal => Failure::Refused(refusal.to_string()),
        })?;
    let module_bytes = fs::metadata(&module).at(&module).map_err(inconclusive)?.len();
    Ok(Compilation { placement: placement.unwrap_or_default(), module_bytes })
}
