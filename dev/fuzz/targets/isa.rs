//! Fuzzes the instruction decoder.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    coralnpu_fuzz::isa(bytes);
});
