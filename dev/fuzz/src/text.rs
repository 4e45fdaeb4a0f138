//! Damages a program by words and lines, which leaves it valid far more often than damaged bytes do.

use fastrand::Rng;

const NUMBERS: [&str; 16] = [
    "0",
    "1",
    "2",
    "3",
    "4",
    "7",
    "8",
    "33",
    "-1",
    "4096",
    "65536",
    "16777216",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775807",
];

/// Other words come from the same text.
pub fn damage(text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut parts: Vec<_> = match rng.u8(..4) {
        0 => text.split_inclusive(|&byte| byte == b'\n').collect(),
        1 => text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect(),
        _ => text.chunk_by(|&a, &b| is_in_word(a) == is_in_word(b)).collect(),
    };
    if parts.is_empty() {
        return Vec::new();
    }
    let at = rng.usize(..parts.len());
    let old = parts[at];
    let alike = parts.iter().filter(|part| class(part) == class(old)).copied().collect::<Vec<_>>();
    let number = rng.choice(NUMBERS).filter(|_| old[0].is_ascii_digit()).map(str::as_bytes);
    let new = number.or(rng.choice(alike)).unwrap_or(old);
    match rng.u8(..8) {
        0 => _ = parts.remove(at),
        1 => parts.insert(at, new),
        // A size or a type has to change everywhere for the program to stay valid.
        2..5 => parts.iter_mut().filter(|part| **part == old).for_each(|part| *part = new),
        _ => parts[at] = new,
    }
    parts.concat()
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"%_.".contains(&byte)
}

/// Tells values, operations, other words and punctuation apart.
fn class(part: &[u8]) -> [bool; 3] {
    [part[0] == b'%', part.contains(&b'.'), is_in_word(part[0])]
}

/// A custom mutator, which leaves half of the work to libFuzzer's own.
#[cfg(feature = "libfuzzer")]
pub fn mutate(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    if rng.bool() {
        return libfuzzer_sys::fuzzer_mutate(buffer, size, max_size);
    }
    let damaged = damage(&buffer[..size], &mut rng);
    let size = damaged.len().min(max_size);
    buffer[..size].copy_from_slice(&damaged[..size]);
    size
}
