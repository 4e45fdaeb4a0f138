//! Fuzzes the ONNX reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    coralnpu_fuzz::onnx(bytes);
});
