//! The address table at the first byte of DTCM, through which kernels find external memory.
//!
//! It is a list of `u32` words, `[constants, arena, binding 0, ...]`, which commands write. A general kernel takes
//! the words of the bindings for its own operands.

/// Byte offset of the address of binding `index`.
pub const fn binding_offset(index: usize) -> u32 {
    8 + 4 * index as u32
}

/// Bytes of DTCM that a table with so many bindings takes, in whole 16-byte rows.
pub const fn reserved_bytes(bindings: usize) -> u32 {
    binding_offset(bindings).next_multiple_of(16)
}
