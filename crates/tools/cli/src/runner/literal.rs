//! Reads the numbers of a value such as `2x2xi8=[1 2][3 4]`, as IREE does but for what it would misread.

use std::ops::RangeInclusive;

use crate::tensor::{Dtype, TensorType};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a number")]
    NotNumber(String),
    #[error("{0:?} is not a whole number")]
    NotWhole(String),
    #[error("{word} is outside the range of {element}, which is {} to {}", range.start(), range.end())]
    Outside { word: String, element: Dtype, range: RangeInclusive<i128> },
    #[error("{0} is too large for {1}")]
    TooLarge(String, Dtype),
    #[error("has {given} values, and {ty} needs {needed}, or one for all")]
    Count { given: usize, needed: usize, ty: String },
}

/// The bytes of the numbers, of which there are none, one, or one for each element.
pub fn parse(text: &str, ty: &TensorType) -> Result<Vec<u8>, Error> {
    let (element, mut bytes) = (ty.element, Vec::new());
    for word in text.split(|c: char| c.is_whitespace() || ",[]".contains(c)).filter(|word| !word.is_empty()) {
        let bits = match element.range() {
            Some(range) => integer(word, element, range)? as u64,
            None => float(word, element)?,
        };
        bytes.extend(&bits.to_le_bytes()[..element.bytes()]);
    }
    let (given, needed) = (bytes.len() / element.bytes(), ty.bytes().unwrap_or(0) / element.bytes());
    if given > 1 && given != needed {
        return Err(Error::Count { given, needed, ty: ty.to_string() });
    }
    Ok(bytes)
}

/// In C's notation, where `0x` starts a hexadecimal number and `0` an octal one.
fn integer(word: &str, element: Dtype, range: RangeInclusive<i128>) -> Result<i128, Error> {
    let magnitude = word.strip_prefix(['-', '+']).unwrap_or(word);
    let (digits, radix) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&magnitude[2..], 16),
        [b'0', b'0'..=b'9', ..] => (magnitude, 8),
        // IREE stops at the point, which is right for a fraction of zeros.
        _ => (
            magnitude
                .split_once('.')
                .filter(|it| it.1.bytes().all(|it| it == b'0'))
                .map_or(magnitude, |it| it.0),
            10,
        ),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(Error::NotWhole(word.into()));
    }
    let value =
        i128::from_str_radix(digits, radix).ok().map(|it| if word.starts_with('-') { -it } else { it });
    value.filter(|value| range.contains(value)).ok_or_else(|| Error::Outside {
        word: word.into(),
        element,
        range,
    })
}

fn float(word: &str, element: Dtype) -> Result<u64, Error> {
    let value: f64 = word.parse().map_err(|_| Error::NotNumber(word.into()))?;
    let bits = element.nearest(value);
    let is_infinite = element.float(&bits.to_le_bytes()).is_some_and(f64::is_infinite);
    if is_infinite && word.contains(|c: char| c.is_ascii_digit()) {
        return Err(Error::TooLarge(word.into(), element));
    }
    Ok(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: &str) -> Result<Vec<u8>, Error> {
        let (ty, numbers) = value.split_once('=').unwrap();
        parse(numbers, &TensorType::parse(ty).unwrap())
    }

    #[test]
    fn numbers_at_the_ends_of_a_type_are_exact() {
        assert_eq!(read("2x2xi8=[-128, +127][0x10 010]").unwrap(), [128, 127, 16, 8]);
        assert_eq!(read("2xui64=18446744073709551615").unwrap(), [255; 8]);
        assert_eq!(read("2xf16=65504 -inf").unwrap(), [0xff, 0x7b, 0, 0xfc]);
        assert_eq!(read("2xi8=3.0").unwrap(), [3]);
    }

    #[test]
    fn what_iree_would_wrap_or_cut_is_refused() {
        let values = "i8=128 i8=-129 ui8=-1 ui8=256 i1=2 i64=9223372036854775808 i8=1.5 i32=1e3 i8=--1 i8=0x f16=65520 \
                      f32=1e39 f64=1e999 f32=1,2 3xf32=1,2 f32=one";
        for value in values.split(' ') {
            assert!(read(value).is_err(), "{value}");
        }
    }
}
