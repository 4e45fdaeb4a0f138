//! The contents of storage that nothing has written: the same on every run, and never a useful value.

/// Fills `bytes` with a fixed pattern that has no zero byte.
pub fn fill_dirty(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for (index, word) in words.iter_mut().enumerate() {
        *word = dirty_word(index).to_le_bytes();
    }
    rest.fill(0xa5);
}

/// As an address, the word lies outside the map; as an instruction, it is illegal.
pub fn dirty_word(index: usize) -> u32 {
    ((index as u32).wrapping_add(1).wrapping_mul(0x9e37_79b9) | 0xc001_0101) & !2
}
