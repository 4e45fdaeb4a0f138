//! The Coral NPU's instruction set: `rv32imf_zve32f_zicsr_zifencei_zbb`, bf16, Zvt and `mpause`.
//!
//! Each instruction is one row in `table`. The encoder, the decoder and the disassembler all read it.
//!
//! ```
//! use coralnpu_isa::{Inst, VOp, VReg, XReg};
//!
//! let inst = Inst::vector(VOp::Wmacc, VReg::new(8), VReg::new(4), XReg::A0);
//! assert_eq!(inst.to_string(), "vwmacc.vx v8, a0, v4");
//! assert_eq!(Inst::decode(inst.encode().unwrap()), Some(inst));
//! ```

#![forbid(unsafe_code)]

pub mod csr;
mod decode;
mod display;
mod encode;
mod groups;
mod inst;
mod operand;
mod registers;
mod table;
mod vtype;

pub use display::disassemble;
pub use encode::EncodeError;
pub use groups::{Group, GroupError, Groups};
pub use inst::{Addressing, CsrSource, Inst, MatrixInst, Operand, VectorAccess, VectorInst};
pub use operand::{FReg, Rounding, Tile, VReg, XReg};
pub use registers::{RegisterSet, Registers};
pub use table::matrix::{MatMulOp, TileDim};
pub use table::scalar::{
    AluOp, Condition, CsrOp, FloatCompareOp, FloatFromXOp, FloatOp, FloatToXOp, FloatUnaryOp, FloatWidth,
    FmaOp, LoadOp, StoreOp, SystemOp, UnaryOp,
};
pub use table::vector::{Shape, VOp, VectorToXOp};
pub use vtype::{Lmul, Sew, VType};
