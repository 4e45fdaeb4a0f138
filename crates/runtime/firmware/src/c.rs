//! The pieces of C that are made from values: literals, arrays and filled templates.

use std::fmt::{Display, Write};

/// C99 promises string literals of 4,095 characters.
const MAX_STRING_BYTES: usize = 1000;

/// Replaces each `@key@` of the template. What is put in is not searched again.
pub fn fill(template: &str, values: &[(&str, &dyn Display)]) -> String {
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => piece.to_owned(),
        _ => values.iter().find(|(key, _)| *key == piece).expect("each key has a value").1.to_string(),
    };
    template.split('@').enumerate().map(piece).collect()
}

/// A literal in which no text can end a comment, make a trigraph or break a line.
pub fn string(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | b'?' | b'*' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).to_string(),
    };
    format!("\"{}\"", text.bytes().take(MAX_STRING_BYTES).map(escape).collect::<String>())
}

/// The lines of an initialiser whose elements are little-endian words of `width` bytes. It is never empty.
pub fn words(bytes: &[u8], width: usize) -> String {
    let mut text = String::with_capacity(3 * bytes.len());
    for line in if bytes.is_empty() { &[0] } else { bytes }.chunks(width * (76 / (2 * width + 3))) {
        text += "    ";
        for word in line.chunks(width) {
            let value = word.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
            _ = write!(text, "{value:#x},");
        }
        text += "\n";
    }
    text
}

/// The C type that holds an element of NumPy's `dtype`, or a part of one, and its bytes.
pub fn element(dtype: &str) -> (&'static str, u32) {
    match dtype {
        "int8" => ("int8_t", 1),
        "int16" => ("int16_t", 2),
        "int32" => ("int32_t", 4),
        "int64" => ("int64_t", 8),
        "uint16" | "float16" | "bfloat16" => ("uint16_t", 2),
        "uint32" => ("uint32_t", 4),
        "uint64" => ("uint64_t", 8),
        "float32" | "complex64" => ("float", 4),
        "float64" | "complex128" => ("double", 8),
        _ => ("uint8_t", 1),
    }
}
