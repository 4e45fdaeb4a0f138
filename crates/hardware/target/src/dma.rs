//! The programming interface of the reference SoC's DMA engine, at [`DMA_REGISTERS`](crate::DMA_REGISTERS).

// Registers, by offset.
pub const CONTROL: u32 = 0x00;
pub const STATUS: u32 = 0x04;
pub const FIRST_DESCRIPTOR: u32 = 0x08;
pub const CURRENT_DESCRIPTOR: u32 = 0x0c;

// Bits of CONTROL.
pub const ENABLE: u32 = 1;
pub const START: u32 = 2;
pub const ABORT: u32 = 4;

// Values of STATUS. An error's code is in bits 7:4.
pub const BUSY: u32 = 1;
pub const DONE: u32 = 2;
pub const ERROR: u32 = 4;
pub const DESCRIPTOR_FAILED: u32 = 1 << 4 | ERROR;
pub const POLL_FAILED: u32 = 2 << 4 | ERROR;
pub const READ_FAILED: u32 = 3 << 4 | ERROR;
pub const WRITE_FAILED: u32 = 4 << 4 | ERROR;
pub const ABORTED: u32 = 5 << 4 | ERROR;

/// The size of a descriptor, and its alignment.
pub const DESCRIPTOR_BYTES: u32 = 32;
