//! Reads NumPy files. IREE's own reader takes no column-major, big-endian or bf16 array, and types
//! integers so that they never equal a result.

use npyz::{DType, Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};

use super::{u16_at, u32_at};
use crate::tensor::{Tensor, TensorType};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// A plain array's header has two. The parser takes time that doubles with each one that is nested.
const MAX_BRACKETS: usize = 6;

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
    /// The shape and element type as IREE spells them: `2x3xi16`.
    pub iree_type: String,
    pub data: Vec<u8>,
}

/// The arrays of a file, which may hold several.
pub fn read(bytes: &[u8]) -> Result<Vec<Array>, Error> {
    if bytes.starts_with(b"PK") {
        return Err(Error::Archive);
    }
    let (mut arrays, mut rest) = (Vec::new(), bytes);
    while !rest.is_empty() {
        let damaged = Error::Header(bytes.len() - rest.len());
        let header =
            is_within_limits(rest).and_then(|()| NpyHeader::from_reader(&mut rest).ok()).ok_or(damaged)?;
        let unknown = || Error::ElementType(header.dtype().descr().trim_matches('\'').into());
        let DType::Plain(ty) = header.dtype() else { return Err(unknown()) };
        let (element, size) = iree_element(&ty).ok_or_else(unknown)?;
        let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
        let needed = shape.iter().fold(size, |bytes, &extent| bytes.saturating_mul(extent));
        let data = rest.split_off(..needed).ok_or(Error::Truncated { needed, present: rest.len() })?;
        let mut data =
            if header.order() == Order::Fortran { row_major(data, &shape, size) } else { data.to_vec() };
        if ty.endianness() == Endianness::Big {
            let numbers = if element.starts_with('c') { 2 } else { 1 };
            data.chunks_mut(size / numbers).for_each(<[u8]>::reverse);
        }
        let extents: String = shape.iter().map(|extent| format!("{extent}x")).collect();
        arrays.push(Array { iree_type: extents + &element, data });
    }
    Ok(arrays)
}

/// Every array of a file.
pub fn read_tensors(bytes: &[u8]) -> Result<Vec<Tensor>, Error> {
    let tensor = |Array { iree_type, data }| {
        TensorType::parse_signless(&iree_type)
            .and_then(|ty| ty.tensor(data))
            .ok_or(Error::ElementType(iree_type))
    };
    read(bytes)?.into_iter().map(tensor).collect()
}

/// The first one.
pub fn read_tensor(bytes: &[u8]) -> Result<Tensor, Error> {
    read_tensors(bytes)?.into_iter().next().ok_or(Error::Header(0))
}

/// A file of one array, whose elements are integers, floats, complex numbers or truth values.
pub fn write(array: &Array) -> Vec<u8> {
    let (shape, element) = array.iree_type.rsplit_once('x').unwrap_or(("", &array.iree_type));
    let bits: usize = element.trim_start_matches(char::is_alphabetic).parse().unwrap_or_default();
    let kind = match element {
        "i1" => "b",
        "bf16" => "V",
        _ => &element.trim_start_matches('s')[..1],
    };
    let ty = format!("<{kind}{}", bits.div_ceil(8)).parse().expect("NumPy has each of IREE's types");
    let shape: Vec<u64> = shape.split_terminator('x').filter_map(|extent| extent.parse().ok()).collect();
    let options = WriteOptions::new_header_only().dtype(DType::Plain(ty)).shape(&shape);
    [&options.writer(Vec::new()).write_header_only().expect("it is written to memory")[..], &array.data]
        .concat()
}

/// Whether a header is all there, and quick to parse.
fn is_within_limits(bytes: &[u8]) -> Option<()> {
    let (start, length) = match bytes.strip_prefix(MAGIC)?.first()? {
        1 => (10, u16_at(bytes, 8)?),
        _ => (12, u32_at(bytes, 8).filter(|&length| length <= u16::MAX.into())?),
    };
    let brackets = bytes.get(start..start + length)?.iter().filter(|byte| b"([{".contains(byte));
    (brackets.count() <= MAX_BRACKETS).then_some(())
}

/// IREE's name for the element type, and its bytes.
fn iree_element(ty: &TypeStr) -> Option<(String, usize)> {
    let size = ty.num_bytes()?;
    let name = match (ty.type_char().to_str(), size) {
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
        assert_eq!(arrays[1].iree_type, "2x3xi16");
        assert_eq!(arrays[1].data, [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0]);
    }

    #[test]
    fn what_is_written_is_read_back() {
        for iree_type in ["2x1xi16", "4xi1", "2xbf16", "f32", "1x4xui8"] {
            let array = Array { iree_type: iree_type.into(), data: vec![1, 0, 0, 1] };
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
