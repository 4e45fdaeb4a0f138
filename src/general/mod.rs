//! The general path: IREE's own riscv32 code generation, retried with smaller tiles until the kernel fits.

mod attempt;
mod half;
mod job;
mod limits;
mod linker;
mod math;
mod scratch;

use coralnpu_link::TileLimits;
use coralnpu_mlir::IreeError;
pub use job::Job;

use self::attempt::Attempt;
pub use self::linker::Linked;
use crate::options::Options;
use crate::{iree, parallel};

/// What is tried after IREE's own tile sizes.
const SMALLER_TILES: [TileLimits; 6] = [
    TileLimits { vector: 32, workgroup: 4096 },
    TileLimits { vector: 8, workgroup: 1024 },
    TileLimits { vector: 4, workgroup: 256 },
    TileLimits { vector: 1, workgroup: 64 },
    // IREE refuses to distribute an op that also writes outside its loops.
    TileLimits { vector: 4, workgroup: 0 },
    TileLimits { vector: 1, workgroup: 1 },
];

/// Why a dispatch has no general kernel.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("a launch cannot bind {0}")]
    Type(String),
    #[error("it has {0} bindings, and a launch takes {max}", max = crate::dialect::MAX_BINDINGS)]
    TooManyBindings(usize),
    #[error("{0}")]
    Form(&'static str),
    #[error("IREE's riscv32 code generation failed: {0}")]
    Iree(IreeError),
    #[error("its code is far larger than ITCM")]
    FarTooLarge,
    #[error("its code may read past the end of a tensor")]
    LostMask,
    #[error("it calls '{0}', which the NPU's library does not have")]
    MissingRoutine(String),
    #[error("linking failed: {0}")]
    Linker(String),
    #[error("cannot write temporary files to {0}")]
    Scratch(String),
    #[error("its stack takes {bytes} bytes and --coralnpu-stack-size-kb allows {limit}")]
    Stack { bytes: u32, limit: u32 },
    #[error("its temporary buffers take more of the stack than --coralnpu-stack-size-kb allows")]
    StackObjects,
    #[error("it uses {used} vector registers and --coralnpu-num-vector-registers allows {limit}")]
    VectorRegisters { used: u32, limit: u32 },
    #[error(transparent)]
    Kernel(#[from] coralnpu_link::Error),
}

impl Failure {
    /// Whether the cause lies in the user's flags or installation, and not in the dispatch.
    pub fn has_remedy(&self) -> bool {
        matches!(self, Self::Linker(_) | Self::Stack { .. } | Self::StackObjects)
    }
}

/// One result for each job.
pub fn compile(jobs: &[Job], options: &Options) -> Vec<Result<Linked, Failure>> {
    if !jobs.is_empty()
        && let Err(failure) = scratch::check_room()
    {
        return jobs.iter().map(|_| Err(failure.clone())).collect();
    }
    parallel::map(jobs, |job| search(job, options))
}

fn search(job: &Job, options: &Options) -> Result<Linked, Failure> {
    // A session's loaded dialects add patterns to its passes, so one that was shared would make a kernel depend on
    // what its thread compiled before. A kernel is an ordinary executable, whatever the user's execution model is.
    let session = iree::open_session(&["--iree-execution-model=async-internal"]).map_err(Failure::Iree)?;
    // RVV has no instruction for the product of a vector's elements, and LLVM aborts on one with a mask.
    let vectors = options.target.features.zve32x && !job.has_product;
    let mut attempt = Attempt { tiles: None, vectors, masks: true, library: false, last: false };
    let mut smaller = SMALLER_TILES.into_iter();
    // The first kernel that fits ITCM and not the kernels' share of it.
    let mut oversized = None;
    loop {
        let outcome = attempt.run(&session, job, options);
        let ending = outcome.as_ref().map_or_else(Failure::to_string, |_| "it fits".to_owned());
        options.trace(format_args!("{}: {attempt:?}: {ending}", job.name()));
        let failure = match outcome {
            Ok(linked) => match (linked.code_bytes(&options.target), options.target.kernel_bytes()) {
                (bytes, capacity) if bytes <= capacity.into() => return Ok(linked),
                (bytes, capacity) => {
                    oversized.get_or_insert(linked);
                    coralnpu_link::Error::Itcm { bytes, capacity }.into()
                }
            },
            Err(failure) => failure,
        };
        match failure {
            Failure::LostMask => attempt.masks = false,
            Failure::MissingRoutine(_) if !attempt.library => attempt.library = true,
            Failure::Kernel(coralnpu_link::Error::Erratum(_)) if attempt.vectors => attempt.vectors = false,
            Failure::MissingRoutine(_) | Failure::Linker(_) | Failure::Scratch(_) => return Err(failure),
            _ if attempt.last => return oversized.ok_or(failure),
            _ => match smaller.next() {
                Some(tiles) => attempt.tiles = Some(tiles),
                None => (attempt.vectors, attempt.last) = (false, true),
            },
        }
    }
}
