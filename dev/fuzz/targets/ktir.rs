//! Fuzzes KTIR.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    coralnpu_fuzz::ktir(bytes);
});
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    coralnpu_fuzz::text::mutate(buffer, size, max_size, seed)
});
