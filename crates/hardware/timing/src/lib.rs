//! A model of the Coral NPU's pipeline. It needs no data values, so a planner can use it too.
//!
//! Instructions are given in program order. For each, the model works out the cycle in which it passes
//! each stage, from the cycles at which earlier ones free the registers, queues and units that it needs.
//!
//! ```
//! use coralnpu_isa::{Inst, Lmul, Sew, VReg, VType, XReg};
//! use coralnpu_target::{Board, Place};
//! use coralnpu_timing::{Config, Facts, Op, Pipeline};
//!
//! let config = Config { vtype: VType::new(Sew::E8, Lmul::M8), vl: 128 };
//! let load = Op::new(Inst::vle(Sew::E8, VReg::new(8), XReg::A0), config);
//! let mut pipeline = Pipeline::new(&Board::default());
//! pipeline.issue(&load, Facts { pc: 0, rows: 8, place: Place::Arena, ..Facts::default() });
//! let one = pipeline.cycles();
//! pipeline.issue(&load, Facts { pc: 4, rows: 8, place: Place::Arena, ..Facts::default() });
//! assert_eq!(pipeline.cycles() - one, 8 * (10 + 2) + 2);
//! ```

#![forbid(unsafe_code)]

mod backend;
mod cache;
mod dma;
mod fetch;
mod lsu;
mod op;
mod pipeline;
mod resource;
mod uop;

pub use cache::{CachedPipeline, OpId};
pub use dma::DmaClock;
pub use op::{Config, Facts, Op};
pub use pipeline::Pipeline;

/// A point in time, counted from the first dispatch.
type Cycle = u64;
