//! The `Signal` operators of tflite-micro, from which its audio front end is made. Its FFTs are in `fourier`.
//!
//! They are plain integer arithmetic with no scales. Where tflite-micro leaves elements of a result unwritten, they
//! keep what they had after the call before, and start as 0.

pub mod filter_bank;
pub mod frame;
pub mod gain;
pub mod stream;

use coralnpu_layers::{Compare, Dtype, Function, Value};

/// A uint32 as an i64.
fn long(x: Value) -> Value {
    x.unsigned_to(Dtype::I64)
}

/// Compares two uint32.
fn is_below<'b>(a: Value<'b>, b: Value<'b>) -> Value<'b> {
    let sign = i64::from(i32::MIN);
    (a ^ sign).is(Compare::Less, b ^ sign)
}

/// The place of the leading one of a uint32, and the `bits` that follow it. 0 counts as 1.
fn normalized(x: Value, bits: i64) -> [Value; 2] {
    let zeros = (x | 1).apply(Function::LeadingZeros);
    [-zeros + 31, (x << zeros).shr_unsigned(31 - bits) & ((1 << bits) - 1)]
}
