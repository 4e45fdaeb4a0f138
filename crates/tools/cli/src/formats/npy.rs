//! Reads NumPy files. The host's own reader takes no column-major, big-endian or bf16 array, and types
//! integers so that they never equal a result.

use super::{u16_at, u32_at};

pub const MAGIC: &[u8] = b"\x93NUMPY";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is damaged, or is not a NumPy file: there is no array header at byte {0}")]
    Header(usize),
    #[error("is an archive, such as numpy.savez writes; save each array to a .npy file with numpy.save")]
    Archive,
    #[error("holds elements of type {0:?}, which a module cannot take")]
    ElementType(String),
    #[error("is cut short: its array needs {needed} bytes and {present} are present")]
    Truncated { needed: usize, present: usize },
}

/// An array, row-major and little-endian.
#[derive(Debug, PartialEq, Eq)]
pub struct Array {
    /// The shape and element type as the host spells them: `2x3xi16`.
    pub host_type: String,
    pub data: Vec<u8>,
}

struct Header {
    /// As in `<f4`: byte order, kind and size.
    element: String,
    column_major: bool,
    shape: Vec<usize>,
    bytes: usize,
}

/// The arrays of a file, which may hold several.
pub fn read(bytes: &[u8]) -> Result<Vec<Array>, Error> {
    if bytes.starts_with(b"PK") {
        return Err(Error::Archive);
    }
    let mut arrays = Vec::new();
    let mut offset = 0;
    while offset < bytes.len() {
        let header = Header::parse(&bytes[offset..]).ok_or(Error::Header(offset))?;
        let (element, size) =
            header.host_element().ok_or_else(|| Error::ElementType(header.element.clone()))?;
        let needed = header.shape.iter().fold(size, |bytes, &extent| bytes.saturating_mul(extent));
        let rest = &bytes[offset + header.bytes..];
        let data = rest.get(..needed).ok_or(Error::Truncated { needed, present: rest.len() })?;
        let mut data = if header.column_major { row_major(data, &header.shape, size) } else { data.to_vec() };
        if header.element.starts_with('>') {
            let numbers = if element.starts_with('c') { 2 } else { 1 };
            data.chunks_mut(size / numbers).for_each(<[u8]>::reverse);
        }
        let extents: String = header.shape.iter().map(|extent| format!("{extent}x")).collect();
        arrays.push(Array { host_type: extents + &element, data });
        offset += header.bytes + needed;
    }
    Ok(arrays)
}

/// A file of one array, whose elements are integers, floats, complex numbers or truth values.
pub fn write(array: &Array) -> Vec<u8> {
    let (shape, element) = array.host_type.rsplit_once('x').unwrap_or(("", &array.host_type));
    let bits: usize = element.trim_start_matches(char::is_alphabetic).parse().unwrap_or_default();
    let kind = match element {
        "i1" => "b",
        "bf16" => "V",
        _ => &element[..1],
    };
    let extents: String = shape.split_terminator('x').map(|extent| format!("{extent},")).collect();
    let header =
        format!("{{'descr': '<{kind}{}', 'fortran_order': False, 'shape': ({extents}), }}", bits.div_ceil(8));
    // The data starts at a multiple of 64 bytes.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    let header = format!("{header:<0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), &array.data].concat()
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (start, length) = match bytes.strip_prefix(MAGIC)?.first()? {
            1 => (10, u16_at(bytes, 8)?),
            2 | 3 => (12, u32_at(bytes, 8)?),
            _ => return None,
        };
        let text = str::from_utf8(bytes.get(start..start + length)?).ok()?.replace(' ', "").replace('"', "'");
        let between = |open: &str, close: &[char]| Some(text.split_once(open)?.1.split_once(close)?.0);
        let extents = between("'shape':(", &[')'])?.split_terminator(',');
        Some(Self {
            element: between("'descr':", &[',', '}'])?.trim_matches('\'').to_owned(),
            column_major: between("'fortran_order':", &[',', '}'])? == "True",
            shape: extents.map(|extent| extent.parse().ok()).collect::<Option<_>>()?,
            bytes: start + length,
        })
    }

    /// The host's name for the element type, and its bytes.
    fn host_element(&self) -> Option<(String, usize)> {
        let size: usize = self.element.get(2..)?.parse().ok()?;
        let name = match (self.element.get(1..2)?, size) {
            ("b", 1) => "i1".into(),
            ("i", 1 | 2 | 4 | 8) => format!("i{}", 8 * size),
            ("u", 1 | 2 | 4 | 8) => format!("ui{}", 8 * size),
            ("f", 2 | 4 | 8) => format!("f{}", 8 * size),
            ("c", 8 | 16) => format!("cf{}", 8 * size),
            // NumPy has no code for `ml_dtypes.bfloat16`, and saves it as two plain bytes.
            ("V", 2) => "bf16".into(),
            _ => return None,
        };
        Some((name, size))
    }
}

fn row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let element = |index: usize| {
        // The last axis is the fastest in the result and the slowest in `data`.
        let step = |(rest, source): (usize, usize), &extent| (rest / extent, source * extent + rest % extent);
        let (_, source) = shape.iter().rev().fold((index, 0), step);
        &data[source * size..][..size]
    };
    (0..data.len() / size).flat_map(element).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), data].concat()
    }

    fn sample() -> Vec<u8> {
        file(
            "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
            &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6],
        )
    }

    #[test]
    fn arrays_become_row_major_and_little_endian() {
        let arrays = read(&sample().repeat(2)).unwrap();
        assert_eq!(arrays.len(), 2);
        assert_eq!(arrays[1].host_type, "2x3xi16");
        assert_eq!(arrays[1].data, [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0]);
    }

    #[test]
    fn what_is_written_is_read_back() {
        for host_type in ["2x1xi16", "4xi1", "2xbf16", "f32", "1x4xui8"] {
            let array = Array { host_type: host_type.into(), data: vec![1, 0, 0, 1] };
            assert_eq!(read(&write(&array)).unwrap(), [array]);
        }
    }

    #[test]
    fn every_truncation_is_refused() {
        for length in 1..sample().len() {
            assert!(read(&sample()[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn damaged_files_are_refused_or_give_no_more_data_than_they_hold() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let mut bytes = sample();
            let offset = rng.usize(..bytes.len());
            bytes[offset] = rng.u8(..);
            for array in read(&bytes).unwrap_or_default() {
                assert!(array.data.len() <= 12, "{array:?}");
            }
        }
    }
}
