//! The compiler proper: a pure function from a model to its plan and its program.
//!
//! 1. `lower` gives tensors buffers, and turns each layer into loop nests, fusing epilogues and folding copies away.
//! 2. `legalize` folds constants and leaves only what 32-bit lanes can do, and `simplify` drops needless work.
//! 3. `cascade` cuts runs of nests into pieces whose tensors fit DTCM.
//!    `lengths` finds the loops that may stop early.
//! 4. `plan` keeps tensors in DTCM where that pays, packs the others into an arena, and searches each nest's schedule
//!    by the cycle model.
//! 5. `kernel` emits a nest under a schedule, through the typed builder of `asm`.
//! 6. `assemble` makes the kernels, and the commands that run them.

#![forbid(unsafe_code)]

mod asm;
mod assemble;
mod cascade;
mod coding;
mod error;
mod expr;
mod flow;
mod kernel;
mod legalize;
mod lengths;
mod loops;
mod lower;
mod nest;
mod plan;
mod simplify;

use coralnpu_graph::{LayerId, Model};
use coralnpu_image::{Image, Kernel};
use coralnpu_target::Target;

pub use error::{Cause, Unsupported};
pub use plan::Plan;

pub struct Compiled {
    pub plan: Plan,
    pub program: Image,
}

/// Plans `model` for `target`. The same input always gives the same bytes.
///
/// `general` is told which layers have no tuned code and why. It gives a kernel for each, in order, which finds its
/// operands in the address table.
pub fn compile<E>(
    model: &Model,
    target: &Target,
    general: impl FnOnce(&[(LayerId, Cause)]) -> Result<Vec<Kernel>, E>,
) -> Result<Compiled, E> {
    let (mut planner, mut refusals) = (plan::Planner::new(model, target), lower::Refusals::new());
    let plan = loop {
        let known = refusals.len();
        let mut flow = lower::lower(model, target, &mut refusals);
        if lower::has_vectors(target) {
            let dtcm_bytes = plan::usable_dtcm(target).len();
            simplify::simplify(&mut flow, dtcm_bytes);
            lengths::separate(&mut flow);
            cascade::form(&mut flow, target, dtcm_bytes);
        }
        lower::lengthen_vectors(&mut flow, target);
        lengths::bound(&mut flow);
        match planner.plan(&flow) {
            Ok(plan) => break plan,
            Err(steps) => refusals.extend(steps.into_iter().map(|step| (step, Cause::TooLarge))),
        }
        assert!(refusals.len() > known, "a copy always has code");
    };
    let layer = |(step, cause): (usize, Cause)| Some((model.steps[step].layer()?.id, cause));
    let kernels = general(&refusals.into_iter().filter_map(layer).collect::<Vec<_>>())?;
    Ok(Compiled { program: assemble::assemble(&plan, kernels, target), plan })
}
