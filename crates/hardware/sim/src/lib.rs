//! A strict simulator of the Coral NPU. It counts instructions and estimates cycles.
//!
//! Memory and registers start dirty, and whatever would trap, hang or go wrong on the core is a [`Fault`].
//!
//! ```
//! use coralnpu_isa::{Inst, XReg};
//! use coralnpu_sim::{External, Machine, Run};
//! use coralnpu_target::{Board, MemoryMap};
//!
//! let code = [Inst::addi(XReg::A0, XReg::ZERO, 1), Inst::MPAUSE];
//! let mut machine = Machine::new(MemoryMap::DEFAULT, Board::default());
//! machine.write_tcm(0, code.map(|inst| inst.encode().unwrap().to_le_bytes()).as_flattened()).unwrap();
//! let run = Run { entry: 0, stack: None, instruction_limit: 100 };
//! assert_eq!(machine.run(&run, &mut External::new()).unwrap().instructions, 1);
//! ```

#![forbid(unsafe_code)]

mod bus;
mod cpu;
mod csr;
mod dirty;
mod dma;
mod errata;
mod external;
mod fault;
mod float;
mod machine;
mod matrix;
mod program;
mod scalar;
mod scalar_float;
mod vector;

pub use dirty::fill_dirty;
pub use dma::DmaInterval;
pub use errata::Erratum;
pub use external::{External, MapError};
pub use fault::{Cause, Fault};
pub use machine::{Counters, Machine, OutsideTcm, Run};
