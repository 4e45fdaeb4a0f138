//! Fuzzes the kernel container and its launch.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    coralnpu_fuzz::image(bytes);
});
