//! The element types that IREE's buffers can have, and what NumPy, ONNX and IREE call them.

use coralnpu_dtype::Dtype;

/// IREE's names for ONNX's element types, from number 1.
const ONNX_ELEMENTS: [&str; 13] =
    ["f32", "ui8", "i8", "ui16", "i16", "i32", "i64", "", "i1", "f16", "f64", "ui32", "ui64"];

/// From the name that IREE's tools use.
pub fn named(name: &str) -> Option<Dtype> {
    Dtype::named(name).filter(|&dtype| dtype != Dtype::Index)
}

/// From NumPy's name. A signed integer becomes a signless one, as it does in an array.
pub fn of_numpy(name: &str) -> Option<Dtype> {
    match name {
        "bool" => Some(Dtype::I1),
        _ => named(&name.replace("int", "i").replace("float", "f").replace("complex", "cf")),
    }
}

pub fn of_onnx(number: i32) -> Option<Dtype> {
    named(ONNX_ELEMENTS.get(usize::try_from(number).ok()?.checked_sub(1)?)?)
}

/// Its `iree_hal_element_type_t`.
pub fn hal_code(dtype: Dtype) -> u32 {
    let kind = match dtype {
        Dtype::I1 => 0x13,
        Dtype::Integer(_) => 0x10,
        Dtype::Signed(_) => 0x11,
        Dtype::Unsigned(_) => 0x12,
        Dtype::Float(_) => 0x21,
        Dtype::Bf16 => 0x22,
        Dtype::Complex64 => 0x23,
        // IREE's opaque kind.
        Dtype::Index | Dtype::Other => 0,
    };
    kind << 24 | (8 * dtype.bytes() as u32)
}

pub fn of_hal_code(code: u32) -> Option<Dtype> {
    let integers =
        [8, 16, 32, 64].map(|bits| [Dtype::Integer(bits), Dtype::Signed(bits), Dtype::Unsigned(bits)]);
    let others = [Dtype::I1, Dtype::F16, Dtype::Bf16, Dtype::F32, Dtype::F64, Dtype::Complex64];
    others.into_iter().chain(integers.into_iter().flatten()).find(|&dtype| hal_code(dtype) == code)
}
