//! Fuzzes the TFLite reader and import.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    coralnpu_fuzz::tflite(bytes);
});
