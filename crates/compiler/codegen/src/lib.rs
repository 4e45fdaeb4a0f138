//! Tuned code for the Coral NPU: a pure function from a chain of dispatches to a kernel image.
//!
//! 1. `lower` turns each dispatch into loop nests, fusing epilogues and folding padding away.
//! 2. `legalize` folds constants and leaves only what 32-bit lanes can do.
//! 3. `plan` keeps tensors in DTCM where that pays, and searches each nest's schedule by the cycle model.
//! 4. `kernel` emits a nest under a schedule, through the typed builder of `asm`.
//! 5. `assemble` joins the nests of each step into a kernel.

#![forbid(unsafe_code)]

mod asm;
mod assemble;
mod error;
mod expr;
mod kernel;
mod legalize;
mod loops;
mod lower;
mod nest;
mod plan;

use coralnpu_graph::Chain;
use coralnpu_image::Image;
use coralnpu_target::{Target, VLEN_BYTES};

pub use error::{Cause, Error, Unsupported};
use nest::Program;

/// The longest chain worth compiling whole. A cut costs one trip of the activations through external memory.
pub const MAX_STEPS: usize = 512;

/// Whether tuned code can express every step of `chain` on `target`. Much quicker than [`compile`].
pub fn check(chain: &Chain, target: &Target) -> Result<(), Unsupported> {
    lower_for(chain, target).map(drop).map_err(|(_, what)| what)
}

/// The image that runs `chain` on `target`. The same input always gives the same bytes.
///
/// Some of the work is quadratic in the number of steps, which is of no matter up to [`MAX_STEPS`].
pub fn compile(chain: &Chain, target: &Target) -> Result<Image, Error> {
    let program =
        lower_for(chain, target).map_err(|(step, what)| Error { step, cause: Cause::Unsupported(what) })?;
    let planned = plan::plan(&program, chain.inputs.len() + chain.outputs.len(), target)?;
    assemble::assemble(chain, &program, planned, target)
}

/// On failure, gives the step at fault.
fn lower_for(chain: &Chain, target: &Target) -> Result<Program, (usize, Unsupported)> {
    let program = lower::lower(chain)?;
    let features = target.features;
    for nest in &program.nests {
        if !features.zve32x || features.vlen != 8 * VLEN_BYTES {
            return Err((nest.step, Unsupported("cores without 128-bit vectors")));
        }
        if !features.zve32f && nest.uses_floats() {
            return Err((nest.step, Unsupported("floats on a core without zve32f")));
        }
    }
    Ok(program)
}
