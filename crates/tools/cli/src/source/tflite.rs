//! TFLite models. Arm's importer turns them into TOSA, but for the operators that we lower ourselves.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use coralnpu_tflite::Model;
use coralnpu_tflite_import::{Prepared, Refusal, Refusals, prepare};

use super::{Format, Handler, Kind, Source, Workspace};
use crate::compiler::CPU_FLAGS;
use crate::diagnostics::compiler_cause;
use crate::error::{AtPath, Result};
use crate::mlir::generic;
use crate::process::{Finished, capture, print_err};
use crate::scratch::write_copy;
use crate::toolchain::tflite_importer;

pub(super) static HANDLER: Handler = Handler {
    format: Format::Tflite,
    extension: "tflite",
    kind: Kind::Binary {
        description: "a TFLite model",
        has_magic: coralnpu_tflite::has_magic,
        takes_batch: true,
        check: |source| read(source)?.fix_batch(source.batch).map_err(|cause| source.error(cause)),
        import: Some(import),
        blame: Some(blame),
    },
};

const UNKNOWN: &str = "the importer does not have it for these types and options";

/// The flags with which the host only converts its input.
const CONVERT: &[&str] = &["--compile-to=input"];

/// Why an import failed.
struct Failure {
    cause: String,
    /// The TFLite operations that the importer left in place, each with its location.
    leftovers: Vec<(String, String)>,
}

fn read(source: &Source) -> Result<Model<'_>> {
    Model::read(&source.bytes).map_err(|cause| source.error(cause))
}

fn import(source: &Source, workspace: &Workspace) -> Result<PathBuf> {
    let model = read(source)?;
    let failure = match attempt(source, model.clone(), workspace)? {
        Ok(imported) => return Ok(imported),
        Err(failure) => failure,
    };
    let mut refusals = leftovers(&model, &failure);
    if refusals.is_empty() {
        refusals.extend(first_refusal(source, workspace, CONVERT, None)?);
    }
    Err(match refusals[..] {
        [] => source.error(format!("cannot be imported: {}", failure.cause)),
        _ => source.error(Refusals(refusals)),
    })
}

/// The importer also makes TOSA that is not valid, which only the host finds. Its locations name no operator.
fn blame(source: &Source, workspace: &Workspace, cause: &str) -> Option<String> {
    let message = without_location(cause);
    if message == cause && !cause.contains("'tosa.") && !cause.contains("signal") {
        return None;
    }
    let first = |flags, cause| first_refusal(source, workspace, flags, cause).ok()?;
    let refusal = first(CONVERT, None).or_else(|| first(&CPU_FLAGS, Some(message)));
    Some(refusal.map_or_else(|| message.to_owned(), |it| Refusals(vec![it]).to_string()))
}

/// A location in the files that were made for the tools would tell the user nothing.
fn without_location(cause: &str) -> &str {
    let named = || cause.strip_prefix("loc(")?.split_once("): ");
    cause.split_once(":0:0)): ").or(cause.split_once(":0:0: ")).or_else(named).map_or(cause, |it| it.1)
}

fn attempt(
    source: &Source,
    model: Model,
    workspace: &Workspace,
) -> Result<std::result::Result<PathBuf, Failure>> {
    let &Workspace { host, scratch, verbose } = workspace;
    let Prepared { file, functions } = prepare(model, source.batch).map_err(|cause| source.error(cause))?;
    let (copy, imported) = (write_copy(&source.path, file, scratch)?, scratch.join("imported.mlirbc"));
    let mut importer = tflite_importer(host)?;
    // Debug information carries the names of the layers.
    importer
        .current_dir(copy.parent().unwrap_or(scratch))
        .arg(Path::new(".").join(copy.file_name().unwrap_or_default()))
        .args(["--bytecode", "--emit-debug-info", "-o"])
        .arg(&imported);
    let finished = capture(&mut importer, "Importing", verbose)?;
    if verbose {
        print_err(&finished.stderr);
    }
    if !finished.status.success() {
        return Ok(Err(Failure::of(&finished)));
    }
    // It succeeds even if it leaves TFLite operations in place, and those can crash the host. Bytecode names the
    // dialects it uses in a table of C strings.
    let has_leftovers = fs::read(&imported).at(&imported)?.windows(5).any(|bytes| bytes == b"\0tfl\0");
    if functions.is_empty() && !has_leftovers {
        return Ok(Ok(imported));
    }
    let mut print = host.command("iree-opt");
    let finished = capture(
        print.arg(&imported).arg("--allow-unregistered-dialect").args(generic::FLAGS),
        "Importing",
        verbose,
    )?;
    if !finished.status.success() && !has_leftovers {
        return Ok(Err(Failure::of(&finished)));
    }
    let text = String::from_utf8_lossy(&finished.stdout);
    if has_leftovers {
        let operations = generic::functions(&text).into_iter().flat_map(|function| function.body());
        let leftovers =
            operations.filter_map(|it| Some((it.name.strip_prefix("tfl.")?.to_owned(), it.layer()?)));
        return Ok(Err(Failure { cause: UNKNOWN.into(), leftovers: leftovers.collect() }));
    }
    let linked = scratch.join("imported.mlir");
    fs::write(&linked, functions.link(&text)).at(&linked)?;
    Ok(Ok(linked))
}

impl Failure {
    fn of(finished: &Finished) -> Self {
        let cause = compiler_cause(&finished.stderr).filter(|_| finished.status.code().is_some());
        let cause = cause.map(|it| without_location(&it).to_owned());
        let cause =
            cause.map(|it| if it.starts_with("unregistered operation") { UNKNOWN.into() } else { it });
        Self { cause: cause.unwrap_or_else(|| finished.ending()), leftovers: Vec::new() }
    }
}

/// The operators that the leftovers are, where their names leave no doubt.
fn leftovers(model: &Model, failure: &Failure) -> Vec<Refusal> {
    let graph = model.main();
    let squeezed = |name: &str| name.replace('_', "").to_lowercase();
    let mut named: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, operator) in graph.operators.iter().enumerate() {
        named.entry((squeezed(&operator.name()), graph.layer_name(operator))).or_default().push(index);
    }
    let refusal = |(name, layer): &(String, String)| {
        let [index] = named.get(&(squeezed(name), layer.as_str()))?[..] else { return None };
        let operator = &graph.operators[index];
        Some(Refusal::new(graph, 0, index, operator, UNKNOWN.into()))
    };
    failure.leftovers.iter().filter_map(refusal).collect()
}

/// Finds by bisection the first operator with which the model no longer gets through the host with `flags`.
/// With a `cause`, the whole model must fail for that one.
fn first_refusal(
    source: &Source,
    workspace: &Workspace,
    flags: &[&str],
    cause: Option<&str>,
) -> Result<Option<Refusal>> {
    let model = read(source)?;
    let graph = model.main();
    let workspace = Workspace { verbose: false, ..*workspace };
    let failure_of = |count: usize| -> Result<Option<Failure>> {
        let mut start = model.clone();
        start.subgraphs[0].operators.truncate(count);
        let operators = &graph.operators[..count];
        let used: HashSet<_> = operators.iter().flat_map(|it| it.inputs.iter().flatten()).collect();
        start.set_outputs(
            operators.iter().flat_map(|it| it.outputs.clone()).filter(|it| !used.contains(it)).collect(),
        );
        let imported = match attempt(source, start, &workspace)? {
            Ok(imported) => imported,
            Err(failure) => return Ok(Some(failure)),
        };
        let mut convert = workspace.host.command("iree-compile");
        convert.arg(imported).args(flags).args(["-o", "/dev/null"]);
        let finished = capture(&mut convert, "Importing", false)?;
        Ok((!finished.status.success()).then(|| Failure::of(&finished)))
    };
    let (mut good, mut bad) = (0, graph.operators.len());
    let is_expected = |failure: &Failure| bad > 0 && cause.is_none_or(|cause| cause == failure.cause);
    let Some(mut first) = failure_of(bad)?.filter(is_expected) else { return Ok(None) };
    while bad - good > 1 {
        let count = good.midpoint(bad);
        match failure_of(count)? {
            None => good = count,
            Some(failure) => (bad, first) = (count, failure),
        }
    }
    Ok(Some(Refusal::new(graph, 0, good, &graph.operators[good], first.cause)))
}
