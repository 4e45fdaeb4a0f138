//! The address table at the first byte of DTCM: `u32` words `[constants, scratch, binding 0, ...]`.

/// Byte offset of the constants' address.
pub const CONSTANTS_OFFSET: u32 = 0;

/// Byte offset of the scratch buffer's address.
pub const SCRATCH_OFFSET: u32 = 4;

/// Byte offset of the address of binding `index`.
pub const fn binding_offset(index: usize) -> u32 {
    8 + 4 * index as u32
}

/// Bytes of DTCM that the table of a launch takes, in whole 16-byte rows.
pub const fn reserved_bytes(bindings: usize) -> u32 {
    binding_offset(bindings).next_multiple_of(16)
}

/// The table as the runtime writes it.
pub fn encode(constants: u32, scratch: u32, bindings: &[u32]) -> Vec<u8> {
    [constants, scratch].iter().chain(bindings).flat_map(|address| address.to_le_bytes()).collect()
}
