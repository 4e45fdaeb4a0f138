//! `coralnpu eval`: a classifier's accuracy on a labelled set, on the NPU and on the reference.

mod answer;
mod chunks;
mod outcome;
mod set;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::ProgressBar;
use rayon::prelude::*;

use self::answer::Answer;
use self::chunks::Chunks;
use self::outcome::{Case, Outcome, Unreadable};
use self::set::Set;
use super::Command;
use super::verify::bench::Bench;
use super::verify::npu::{Compiled, Npu, NpuFlags};
use super::verify::{Subject, subject};
use crate::arguments::{Line, Style, input_file, number};
use crate::compiler;
use crate::data::classes::Labels;
use crate::data::{Fitted, Fitting, FittingFlags, Misfit, Port};
use crate::error::{Error, Result};
use crate::process::{print_err, print_out, with_bar};
use crate::runner::stream::Streams;
use crate::scratch::Scratch;
use crate::source::{Format, SelectionFlags, Source};
use crate::tensor::{Dtype, Tensor, TensorType};
use crate::toolchain::Tools;

/// The inputs that are in memory at one time.
const BATCH_BYTES: usize = 64 << 20;
const MAX_BATCH_CASES: usize = 1 << 16;

/// About how long IREE's runtime and a reference take to start, and how long each should then work.
const NPU_PACE: [Duration; 2] = [Duration::from_millis(10), Duration::from_secs(3)];
const REFERENCE_PACE: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(20)];

pub const COMMAND: Command = Command {
    name: "eval",
    summary: "Count a classifier's right answers on a labelled set, on the NPU and on the reference",
    declare: Flags::augment_args,
    passes: compiler::PASSES,
    run,
};

#[derive(Args)]
#[command(
    about = "Counts how many cases of a labelled set a classifier gets right, on the NPU and on the reference of \
             `coralnpu verify`."
)]
struct Flags {
    #[arg(value_parser = input_file())]
    model: PathBuf,
    /// A folder with a subfolder of files for each class, or an .npz file with the arrays `inputs` and `labels`. A
    /// subfolder has its class's name or number. With neither, the classes are the subfolders in alphabetical order
    #[arg(value_parser = input_file())]
    dataset: PathBuf,
    /// The names of the classes, one a line. Default: those in the model's metadata
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// For a model with one score: the real value above which the class is 1
    #[arg(long, value_name = "X", value_parser = number("a number", |it: &f64| it.is_finite()))]
    threshold: Option<f64>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Style,
    #[command(flatten)]
    npu: NpuFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    fitting: FittingFlags,
}

struct Classifier<'a> {
    source: &'a Source,
    subject: &'a dyn Subject,
    npu: &'a Npu,
    compiled: &'a Compiled,
    /// Without its samples.
    bench: Bench<'a>,
    input: Port,
    outputs: Vec<TensorType>,
}

fn run(line: &Line) -> Result<()> {
    let Flags { model, dataset, labels, threshold, format, npu, selection, fitting } = line.parse()?;
    let (file, data, selection, fitting) = (&model, &dataset, selection.selection()?, fitting.fitting()?);
    let (labels, npu) = (labels.as_deref().map(Labels::read).transpose()?, Npu::new(npu, line)?);
    if fitting.hop.is_some() {
        return Err(Error::Usage("eval does not take --hop".into()));
    }
    let source = Source::open(file, &selection)?;
    if source.format == Format::Module {
        return Err(Error::file(
            file,
            "is already compiled; eval needs the model, to run it on the reference",
        ));
    }
    let mut set = Set::open(data)?;

    let (iree, scratch) = (Tools::iree()?, Scratch::new()?);
    let compiled = npu.compile(&source, &iree)?;
    let subject = subject(&source, &compiled.function, &iree, scratch.path())?;
    // Without state the cases can be successive calls. With it, each starts anew.
    let is_stream = !compiled.function.interface.stateful && !subject.has_state();
    let streams = &Streams::default();
    let bench = Bench { iree: &iree, samples: &[], is_stream, streams, verbose: npu.compiler.verbose };
    let (classifier, outputs) = Classifier::new(&source, &*subject, &npu, &compiled, bench)?;
    let answer = Answer::new(file, &outputs, labels.as_ref(), threshold)?;
    set.label(&answer)?;

    let steps = 2 * set.truth.len();
    let (outcome, warning) =
        with_bar("Evaluating", steps, |bar| classifier.evaluate(&set, &answer, &fitting, bar))?;
    warning
        .iter()
        .for_each(|warning| print_err(format!("coralnpu: warning: {}: {warning}\n", data.display())));
    print_out(if format == Style::Json { outcome.to_json() } else { outcome.to_text() })
}

impl<'a> Classifier<'a> {
    /// With its results.
    fn new(
        source: &'a Source,
        subject: &'a dyn Subject,
        npu: &'a Npu,
        compiled: &'a Compiled,
        bench: Bench<'a>,
    ) -> Result<(Self, Vec<Port>)> {
        let (function, inputs) = (&compiled.function, subject.inputs()?);
        let [only] = &inputs[..] else {
            return Err(Error::file(
                &source.path,
                format!("has {} inputs, and eval needs one", inputs.len()),
            ));
        };
        let recorded = function.inputs().pop().flatten();
        let input = recorded.unwrap_or_else(|| Port::plain(only.name.clone(), only.spec.clone()));
        let ports = match function.outputs() {
            Some(ports) => ports,
            // Only a call shows their types.
            None => {
                let shape: Vec<_> = input.ty.shape.iter().map(|size| size.unwrap_or(1)).collect();
                let zeros =
                    input.store(shape.clone(), std::iter::repeat_n(0.0, shape.iter().product())).tensor;
                let any = vec![
                    TensorType { element: Dtype::F32, shape: Vec::new() };
                    function.convention()[1].len()
                ];
                let results =
                    npu.run(compiled, &any, &Bench { samples: &[vec![zeros]], is_stream: false, ..bench })?;
                results
                    .into_iter()
                    .flatten()
                    .enumerate()
                    .map(|(index, it)| function.result(index, it).0)
                    .collect()
            }
        };
        let outputs = ports.iter().map(|port| port.ty.clone()).collect();
        Ok((Self { source, subject, npu, compiled, bench, input, outputs }, ports))
    }

    /// The inner error is why this case alone cannot be used.
    fn load(&self, set: &Set, case: usize, fitting: &Fitting) -> Result<std::result::Result<Fitted, String>> {
        let Port { name, ty, .. } = &self.input;
        let fitted = set.read(case).map_err(Misfit::Other).and_then(|datum| datum.fit(&self.input, fitting));
        let fitted = fitted.and_then(|it| match it.tensor.element {
            element if element == ty.element && ty.admits(&it.tensor.shape) => Ok(it),
            Dtype::Unsigned(8) if ty.admits(&it.tensor.shape) => Err(Misfit::Other(format!(
                "is uint8, and input {name:?} is {ty}; if it holds pixels, give --range"
            ))),
            _ => Err(Misfit::Other(format!("is {}, and input {name:?} is {ty}", it.tensor.type_name()))),
        });
        match fitted {
            Ok(fitted) => Ok(Ok(fitted)),
            Err(Misfit::Other(cause)) => Ok(Err(cause)),
            Err(flags) => Err(set.error(case, flags)),
        }
    }

    /// With the warning about clipped inputs, if one is due.
    fn evaluate(
        &self,
        set: &Set,
        answer: &Answer,
        fitting: &Fitting,
        bar: &ProgressBar,
    ) -> Result<(Outcome, Option<String>)> {
        let mut outcome = Outcome {
            model: self.source.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            on_npu: self.compiled.share.to_string(),
            result: answer.port.name.clone(),
            alphabetical: set.is_alphabetical,
            cores: rayon::current_num_threads(),
            ..Outcome::default()
        };
        let (mut cases, mut clipped, mut values) = (Vec::new(), 0, 0);
        let batch = (BATCH_BYTES / self.input.ty.bytes().unwrap_or(1 << 20).max(1))
            .min(MAX_BATCH_CASES)
            .max(outcome.cores);
        for numbers in Vec::from_iter(0..set.truth.len()).chunks(batch) {
            let loaded: Vec<_> = numbers.par_iter().map(|&case| self.load(set, case, fitting)).collect();
            let (mut kept, mut samples) = (Vec::new(), Vec::new());
            for (&case, loaded) in numbers.iter().zip(loaded) {
                match loaded? {
                    Ok(fitted) => {
                        (clipped, values) =
                            (clipped + fitted.clipped, values + fitted.tensor.elements().len());
                        kept.push(case);
                        samples.push(vec![fitted.tensor]);
                    }
                    Err(cause) => {
                        outcome.unreadable.push(Unreadable { case: set.name(case), cause });
                        bar.inc(2);
                    }
                }
            }
            let [ours, theirs] = self.run_both(&samples, bar, &mut outcome)?;
            for ((case, ours), theirs) in kept.into_iter().zip(ours).zip(theirs) {
                outcome.unequal +=
                    usize::from(!ours.iter().map(|it| &it.bytes).eq(theirs.iter().map(|it| &it.bytes)));
                let (npu, reference) = (answer.of(&ours), answer.of(&theirs));
                cases.push(Case { case: set.name(case), label: set.truth[case], npu, reference });
            }
        }
        if cases.is_empty() {
            return Err(set.error(0, format!("{}; no case can be used", outcome.unreadable[0].cause)));
        }
        let name = |class: usize| answer.labels.get(class).or(set.names.get(&class)).cloned();
        Ok((outcome.counting(&cases, name), self.input.clipping(clipped, values)))
    }

    /// The results of each sample on the NPU, and on the reference.
    fn run_both(
        &self,
        samples: &[Vec<Tensor>],
        bar: &ProgressBar,
        outcome: &mut Outcome,
    ) -> Result<[Vec<Vec<Tensor>>; 2]> {
        let (macs, name) = (self.compiled.share.macs(), OnceLock::new());
        let chunks = |[start, duration]: [Duration; 2]| Chunks { start, duration, macs };
        // The reference goes first, since it is the likelier to refuse a model. The loop of calls is compiled meanwhile.
        let theirs = std::thread::scope(|scope| {
            if let Some(samples) = samples.get(..2).filter(|_| self.bench.is_stream) {
                scope.spawn(|| {
                    Bench { samples, ..self.bench }.stream(&self.compiled.function, &Scratch::new()?)
                });
            }
            chunks(REFERENCE_PACE).map(samples, bar, |samples| {
                let reference = self.subject.reference(self.source, &Bench { samples, ..self.bench })?;
                name.get_or_init(|| reference.name);
                Ok(reference.results)
            })
        })?;
        outcome.reference = name.into_inner().unwrap_or(std::mem::take(&mut outcome.reference));
        let start = Instant::now();
        let ours = chunks(NPU_PACE).map(samples, bar, |samples| {
            self.npu.run(self.compiled, &self.outputs, &Bench { samples, ..self.bench })
        })?;
        outcome.npu_seconds += start.elapsed().as_secs_f64();
        Ok([ours, theirs])
    }
}
