//! How MLIR spells lists, literals and types. Each piece is written only when it is displayed.

use std::fmt::{Display, Write, from_fn};

use crate::{DYNAMIC, Value};

/// The items, with commas between them.
pub fn commas(items: impl IntoIterator<Item: Display, IntoIter: Clone>) -> impl Display {
    let items = items.into_iter();
    from_fn(move |f| {
        items.clone().enumerate().try_for_each(|(index, item)| {
            if index > 0 {
                f.write_str(", ")?;
            }
            item.fmt(f)
        })
    })
}

/// A string literal.
pub fn quoted(text: &str) -> impl Display {
    from_fn(move |f| {
        f.write_char('"')?;
        text.bytes().try_for_each(|byte| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => f.write_char(byte.into()),
            _ => write!(f, "\\{byte:02X}"),
        })?;
        f.write_char('"')
    })
}

/// The elements of a constant tensor, from their little-endian bytes.
pub fn dense_bytes(bytes: impl IntoIterator<Item = u8>) -> String {
    let digits = |byte: u8| [byte >> 4, byte & 15].map(|it| char::from(b"0123456789ABCDEF"[usize::from(it)]));
    format!("dense<\"0x{}\">", bytes.into_iter().flat_map(digits).collect::<String>())
}

pub fn tensor_type(shape: &[usize], element: impl Display) -> impl Display {
    from_fn(move |f| {
        f.write_str("tensor<")?;
        shape.iter().try_for_each(|&extent| match extent {
            DYNAMIC => f.write_str("?x"),
            _ => extent.fmt(f).and_then(|()| f.write_str("x")),
        })?;
        element.fmt(f).and_then(|()| f.write_str(">"))
    })
}

/// The head of `linalg.generic`: a map for each operand, and whether each loop is a reduction.
pub fn generic_attributes(
    maps: impl IntoIterator<Item: Display, IntoIter: Clone>,
    reduces: impl Iterator<Item = bool> + Clone,
) -> impl Display {
    let kinds = reduces.map(|reduces| if reduces { "\"reduction\"" } else { "\"parallel\"" });
    let (maps, kinds) = (commas(maps), commas(kinds));
    from_fn(move |f| write!(f, "{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"))
}

/// `A, B`
pub fn types<'v>(values: impl IntoIterator<Item = &'v Value, IntoIter: Clone>) -> impl Display {
    commas(values.into_iter().map(Value::ty))
}

/// `%a, %b : A, B`, or nothing if there are no values.
pub fn typed<'v>(values: impl IntoIterator<Item = &'v Value, IntoIter: Clone>) -> impl Display {
    let values = values.into_iter();
    from_fn(move |f| match values.clone().next() {
        Some(_) => write!(f, "{} : {}", commas(values.clone()), types(values.clone())),
        None => Ok(()),
    })
}

/// `%a: A, %b: B`
pub fn parameters(values: &[Value]) -> impl Display {
    commas(values.iter().map(|value| from_fn(move |f| write!(f, "{value}: {}", value.ty()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_escapes_all_but_plain_ascii() {
        assert_eq!(quoted("a \"\\\né").to_string(), r#""a \22\5C\0A\C3\A9""#);
    }

    #[test]
    fn a_tensor_may_have_no_extents_or_dynamic_ones() {
        assert_eq!(tensor_type(&[], "f32").to_string(), "tensor<f32>");
        assert_eq!(tensor_type(&[DYNAMIC, 4], "i8").to_string(), "tensor<?x4xi8>");
    }
}
