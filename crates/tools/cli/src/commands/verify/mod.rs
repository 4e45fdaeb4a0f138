//! `coralnpu verify`: runs a model on the NPU and on a reference, and finds the first layer that differs.

pub mod bench;
mod compare;
mod drift;
mod inputs;
mod mlir;
pub mod npu;
mod onnx;
pub mod reference;
mod tflite;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use coralnpu_report::printable;

use self::bench::Bench;
use self::compare::Difference;
use self::drift::Drift;
use self::npu::{Compiled, Npu, NpuFlags, Share};
use self::reference::Reference;
use super::Command;
use crate::arguments::{Line, input_file, number};
use crate::compiler;
use crate::data::FittingFlags;
use crate::error::{Error, Result};
use crate::process::print_out;
use crate::runner::fit::fit;
use crate::runner::function::Function;
use crate::runner::stream::Streams;
use crate::runner::values;
use crate::scratch::Scratch;
use crate::seeded::{self, Input};
use crate::source::{Format, SelectionFlags, Source};
use crate::tensor::Tensor;
use crate::toolchain::Tools;

const DEFAULT_CASES: u8 = 3;
/// Of a model with state, whose faults may show only once its buffers have filled.
const DEFAULT_CALLS: u8 = 20;

pub const COMMAND: Command = Command {
    name: "verify",
    summary: "Compare a model's results on the NPU with an independent reference",
    declare: Flags::augment_args,
    passes: compiler::PASSES,
    run,
};

const NOTES: &str = "\
The reference is tflite-micro for .tflite (LiteRT where that cannot run the model), onnxruntime for .onnx, and stock IREE \
on the CPU for MLIR. The model is compiled as `coralnpu compile` would. If it has state, the cases are successive calls, \
and each side keeps its state between them.

By default integers must be equal. A float32 may differ by 1e-4, an f16 by 4e-3 and a bf16 by 3e-2, times the largest \
magnitude in its tensor if that is above 1. Against LiteRT or onnxruntime, a quantised or dequantised result may differ by \
one step. A quantised .onnx model that differs by more still passes if each of its layers is within one step on the same \
inputs.

With --coralnpu-roofline-speedup-threshold=1, small layers stay on the host.";

#[derive(Args)]
#[command(
    about = "Runs a model on the NPU and on an independent reference, and prints the largest difference. If that is too \
             large, names the first layer that differs and exits with status 1.",
    after_help = NOTES
)]
struct Flags {
    #[arg(value_parser = input_file())]
    model: PathBuf,
    /// An argument, as for `coralnpu run`; repeat for each. Arrays with one more leading dimension hold several
    /// cases. Without it, inputs are random
    #[arg(long, value_name = "VALUE")]
    input: Vec<OsString>,
    /// The seed of the random inputs
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = number("a whole number", |_: &u64| true))]
    seed: u64,
    /// How many cases of them (default 3, or 20 calls of a model with state)
    #[arg(long, value_name = "N", value_parser = number("1 to 255", |&count: &u8| count > 0))]
    samples: Option<u8>,
    /// The largest difference that is allowed, in place of the defaults below
    #[arg(long, value_name = "X", value_parser = number("a number of at least 0", |&it: &f64| it >= 0.0))]
    tolerance: Option<f64>,
    /// Print the largest difference of every layer
    #[arg(long)]
    layers: bool,
    #[command(flatten)]
    npu: NpuFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    fitting: FittingFlags,
}

/// A model in one of the formats that have a reference.
pub trait Subject: Sync {
    fn inputs(&self) -> Result<Vec<Input>>;
    /// Whether it has state of which its compiled function does not tell.
    fn has_state(&self) -> bool {
        false
    }
    fn result_names(&self) -> Vec<String>;
    /// The tensors between the operators, in the order in which they are computed.
    fn layers(&self) -> Vec<Layer>;
    /// The layers whose results two right implementations may round differently. If there are any, a sample of
    /// [`Self::reference`] may have a value for each result after its inputs, which later layers then take in its place.
    fn rounded_layers(&self) -> Vec<usize> {
        Vec::new()
    }
    /// The model, with the results of these layers after its own.
    fn exposing(&self, layers: &[usize]) -> Result<Source>;
    /// Runs `source`, which is the model or what [`Self::exposing`] made of it.
    fn reference(&self, source: &Source, bench: &Bench) -> Result<Reference>;
}

pub struct Layer {
    /// As in `operator 3, CONV_2D`.
    place: String,
    name: String,
    /// Its position, if it is a result of the model already.
    result: Option<usize>,
}

/// All that stays the same while layers are exposed.
struct Trial<'a> {
    source: &'a Source,
    subject: &'a dyn Subject,
    bench: Bench<'a>,
    npu: Npu,
    tolerance: Option<f64>,
}

struct Outcome {
    reference: Reference,
    share: Share,
    /// Ours, for each case.
    results: Vec<Vec<Tensor>>,
    /// One for each result.
    differences: Vec<Difference>,
}

fn run(line: &Line) -> Result<()> {
    let Flags {
        model: file,
        input,
        seed,
        samples: count,
        tolerance,
        layers: show_layers,
        npu,
        selection,
        fitting,
    } = line.parse()?;
    let (selection, fitting, scratch) = (selection.selection()?, fitting.fitting()?, Scratch::new()?);
    let given = values::read(&input, "--input", scratch.path())?;
    let npu = Npu::new(npu, line)?;
    let source = Source::open(&file, &selection)?;
    if source.format == Format::Module {
        return Err(Error::file(
            file,
            "is already compiled; verify needs the model, to run it on the reference",
        ));
    }

    let iree = Tools::iree()?;
    // The compiler goes first, since it explains best what is wrong with a model.
    let compiled = npu.compile(&source, &iree)?;
    let subject = subject(&source, &compiled.function, &iree, scratch.path())?;
    let given = fit(&given, &compiled.function.inputs(), &fitting, scratch.path())?;
    let inputs = subject.inputs()?;
    let is_stream = compiled.function.interface.stateful || subject.has_state();
    let count = match count {
        _ if is_stream => count.unwrap_or(DEFAULT_CALLS),
        _ if inputs.is_empty() => 1,
        _ => count.unwrap_or(DEFAULT_CASES),
    };
    let (samples, origin) = match given[..] {
        [] => (seeded::cases(&inputs, seed, count, &file)?, format!("random, seed {seed}")),
        _ => (inputs::given(&inputs, &given, &compiled.function)?, "given".into()),
    };
    let streams = &Streams::default();
    let bench = Bench { iree: &iree, samples: &samples, is_stream, streams, verbose: npu.compiler.verbose };
    let counted = match (samples.len(), is_stream) {
        (1, false) => "1 case".into(),
        (count, false) => format!("{count} cases"),
        (1, true) => "1 call of a model with state".into(),
        (count, true) => format!("{count} successive calls of a model with state"),
    };
    let trial = Trial { source: &source, subject: &*subject, bench, npu, tolerance };

    let Outcome { reference, share, results, differences } = trial.outcome(&source, compiled)?;
    let note = reference.note.as_ref().map_or(String::new(), |note| format!(" ({note})"));
    let facts = [
        ("Reference:", format!("{}{note}", reference.name)),
        ("Inputs:", format!("{counted}, {origin}")),
        ("On the NPU:", share.to_string()),
    ];
    print_out(facts.map(|(title, fact)| format!("{title:<13}{}\n", printable(&fact))).concat())?;
    let named = subject.result_names().into_iter().zip(&differences);
    print_out(compare::table(["result"], named.map(|(name, difference)| ([name], difference))))?;
    let wrong = differences.iter().find(|difference| !difference.is_allowed());
    if wrong.is_none() && !show_layers {
        return print_out(verdict(&reference, &share));
    }

    let layers = subject.layers();
    let all: Vec<_> = (0..layers.len()).collect();
    let of_layers = LazyCell::new(|| trial.differences(&layers, &all).map_err(|error| error.to_string()));
    if let Some(Ok(differences)) = show_layers.then(|| &*of_layers) {
        let rows =
            layers.iter().zip(differences).map(|(layer, it)| ([layer.place.clone(), layer.name.clone()], it));
        print_out(compare::table(["layer", "name"], rows))?;
    }
    let of_layers = || of_layers.clone().map_err(Error::Tool);
    let Some(wrong) = wrong else { return of_layers().and_then(|_| print_out(verdict(&reference, &share))) };
    let first = match trial.drift(&layers, &results) {
        Ok(Drift::Rounding(count)) => {
            let name = &reference.name;
            return print_out(format!(
                "\nOK: only rounding has piled up. On the same inputs, each of {count} quantised layers is within one step of {name}\n"
            ));
        }
        Ok(Drift::Fault(layer, difference)) => Ok(Some((layer, difference))),
        Ok(Drift::Unknown) => of_layers().and_then(|differences| trial.first_wrong(&layers, &differences)),
        Err(error) => Err(error),
    };
    let culprit = match first {
        Ok(Some((layer, difference))) => {
            format!("the first layer that differs is {layer}, where {difference}")
        }
        Ok(None) => "no layer differs once its result is exposed".into(),
        Err(error) => format!("its layers cannot be compared: {error}"),
    };
    print_out(format!("\nMISMATCH: {culprit}\n"))?;
    Err(Error::file(file, format!("differs from {}, as {}; {culprit}", reference.name, wrong.summary())))
}

/// `source` as its reference sees it. `function` was compiled from it.
pub fn subject<'a>(
    source: &'a Source,
    function: &Function,
    iree: &'a Tools,
    scratch: &'a Path,
) -> Result<Box<dyn Subject + 'a>> {
    Ok(match source.format {
        Format::Tflite => Box::new(tflite::Tflite::new(source, function)?),
        Format::Onnx => Box::new(onnx::Onnx::new(source)?),
        _ => Box::new(mlir::Mlir::new(source, &function.name, iree, scratch)?),
    })
}

fn verdict(reference: &Reference, share: &Share) -> String {
    let caveat = if share.is_nothing() { ", but nothing ran on the NPU" } else { "" };
    format!("\nOK: the results agree with {}{caveat}\n", reference.name)
}

impl Trial<'_> {
    /// Runs both sides on the model, or on what [`Subject::exposing`] made of it.
    fn outcome(&self, source: &Source, compiled: Compiled) -> Result<Outcome> {
        let reference = self.subject.reference(source, &self.bench)?;
        let specs: Vec<_> = reference.results.iter().take(1).flatten().map(Tensor::ty).collect();
        let results = self.npu.run(&compiled, &specs, &self.bench)?;
        let differences = self.compared(&results, &reference);
        Ok(Outcome { differences, reference, results, share: compiled.share })
    }

    /// The difference of each result.
    fn compared(&self, results: &[Vec<Tensor>], reference: &Reference) -> Vec<Difference> {
        let reals = |case: &[Tensor]| case.iter().cloned().map(Tensor::into_reals).collect::<Vec<_>>();
        let cases = results.iter().zip(&reference.results);
        let cases: Vec<_> = cases.map(|(got, expected)| (reals(got), reals(expected))).collect();
        let differences = reference.steps.iter().enumerate().map(|(index, &step)| {
            let pairs = cases.iter().map(|(got, expected)| (&got[index], &expected[index]));
            Difference::of(pairs, step, self.tolerance, self.bench.noun())
        });
        differences.collect()
    }

    /// The difference of each of the layers `chosen`.
    fn differences(&self, layers: &[Layer], chosen: &[usize]) -> Result<Vec<Difference>> {
        let exposed: Vec<_> =
            chosen.iter().copied().filter(|&index| layers[index].result.is_none()).collect();
        let edited = (!exposed.is_empty()).then(|| self.subject.exposing(&exposed)).transpose()?;
        let source = edited.as_ref().unwrap_or(self.source);
        let differences = self.outcome(source, self.npu.compile(source, self.bench.iree)?)?.differences;
        let mut added = differences.len() - exposed.len()..;
        let positions = chosen.iter().filter_map(|&index| layers[index].result.or_else(|| added.next()));
        Ok(positions.map(|position| differences[position].clone()).collect())
    }

    fn first_wrong<'l>(
        &self,
        layers: &'l [Layer],
        all: &[Difference],
    ) -> Result<Option<(&'l Layer, Difference)>> {
        if let Some((layer, difference)) =
            layers.iter().zip(all).find(|(_, difference)| !difference.is_allowed())
        {
            return Ok(Some((layer, difference.clone())));
        }
        // Exposing every layer undid the fusion that has the fault. One at a time leaves the others as they were.
        let (mut range, mut first) = (0..layers.len(), None);
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            match self.differences(layers, &[middle])?.pop().filter(|difference| !difference.is_allowed()) {
                Some(difference) => (range.end, first) = (middle, Some((&layers[middle], difference))),
                None => range.start = middle + 1,
            }
        }
        Ok(first)
    }
}

impl std::fmt::Display for Layer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name.as_str() {
            "" => formatter.write_str(&self.place),
            name => write!(formatter, "{name:?} ({})", self.place),
        }
    }
}
