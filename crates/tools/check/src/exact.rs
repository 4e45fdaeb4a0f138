//! `--exact`: compiles for each target in turn, and chooses the one to report.

use coralnpu_placement::record::{Placed, Placement, Verdict};

use crate::coverage::Share;
use crate::fit::{Compilation, Fit, Limits};
use crate::targets::Target;
use crate::words::listed;

/// Why a compile gave no answer.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The importer or the compiler does not take the model.
    Refused(String),
    /// A tool is missing, or nothing was left to place. That says nothing against the model.
    Inconclusive(String),
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub placement: Placement,
    pub share: Share,
    pub fit: Fit,
}

pub struct Choice {
    pub target: &'static Target,
    /// `None` if the target's compile failed.
    pub compiled: Option<Compiled>,
    pub notes: Vec<String>,
    /// Why no target has room, if that is certain for all.
    pub no_fit: Option<String>,
}

impl Compiled {
    fn new(compilation: Compilation, limits: &Limits) -> Result<Self, String> {
        let share =
            Share::of(&compilation.placement).ok_or("the compiled program has no dispatch to place")?;
        Ok(Self { share, fit: Fit::of(&compilation, limits), placement: compilation.placement })
    }

    fn objection(&self) -> Option<String> {
        let idle = || (self.share.counts().0 == 0).then(|| "nothing was placed on the NPU".into());
        self.fit.failure().or_else(idle)
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = vec![format!(
            "Compiled with a speed-up threshold of {}. Placement is counted in dispatches, the compiler's \
             unit, which may be several operators or part of one. The status of each op is the static screen's.",
            self.placement.threshold
        )];
        let on_host = || self.placement.dispatches.iter().filter(|placed| !placed.is_on_npu());
        let mut verdicts: Vec<_> = on_host().map(Placed::verdict_in_words).collect();
        verdicts.sort_unstable();
        verdicts.dedup();
        for verdict in verdicts {
            let group: Vec<_> = on_host().filter(|placed| placed.verdict_in_words() == verdict).collect();
            let detail = match group[0].verdict {
                Verdict::NotWorthIt => {
                    "They are supported, and go to the NPU without --coralnpu-roofline-speedup-threshold"
                        .into()
                }
                _ => format!("The first: {}", group[0].reason),
            };
            let (count, layers) = (group.len(), listed(group.iter().map(|placed| placed.layer.as_str())));
            notes.push(format!("On the host, {verdict} ({count} of the dispatches): {layers}. {detail}."));
        }
        notes
    }
}

/// Reports the first target that compiles, fits and uses the NPU, or else the first. The error is the cause, if the
/// model is refused for every target.
pub fn choose(
    targets: &[&'static Target],
    limits: &Limits,
    mut compile: impl FnMut(&Target) -> Result<Compilation, Failure>,
) -> Result<Choice, String> {
    let mut refusals = Vec::new();
    let mut passed_over = Vec::new();
    let mut notes = Vec::new();
    for &target in targets {
        let outcome = match compile(target) {
            Ok(compilation) => Compiled::new(compilation, limits),
            Err(Failure::Inconclusive(cause)) => Err(cause),
            Err(Failure::Refused(cause)) => {
                notes.push(format!("[target {}] Passed over: {cause}.", target.name));
                refusals.push(cause);
                continue;
            }
        };
        let objection = match outcome.as_ref().map(Compiled::objection) {
            Ok(None) => return Ok(Choice { target, compiled: outcome.ok(), notes, no_fit: None }),
            Ok(Some(objection)) => Some(format!("Passed over: {objection}")).filter(|_| targets.len() > 1),
            Err(cause) => Some(format!("The --exact compile failed, and proves nothing: {cause}")),
        };
        notes.extend(objection.map(|objection| format!("[target {}] {objection}.", target.name)));
        passed_over.push((target, outcome.ok()));
    }
    if passed_over.is_empty() {
        return Err(refusals.swap_remove(0));
    }
    let failure = |(target, compiled): &(&Target, Option<Compiled>)| {
        Some(format!("[target {}] {}", target.name, compiled.as_ref()?.fit.failure()?))
    };
    let no_fit = passed_over.iter().map(failure).collect::<Option<Vec<_>>>().map(|all| all.join("; "));
    let (target, compiled) = passed_over.swap_remove(0);
    if targets.len() > 1 {
        notes.push(format!("Every target was passed over, so the result for {} stands.", target.name));
    }
    Ok(Choice { target, compiled, notes, no_fit })
}
