//! The values of a tensor in the file.

use std::borrow::Cow;
use std::path::Path;

use coralnpu_layers::{Builder, Dtype, Fault, MAX_ELEMENTS, Result, count};

use super::{NodeValue, size};
use crate::element::Element;

/// Its little-endian bytes, which should be `length`.
fn bytes<'t>(
    tensor: &'t crate::Tensor,
    element: Element,
    length: usize,
    folder: &Path,
) -> Result<Cow<'t, [u8]>> {
    let width = element.bits().div_ceil(8) as usize;
    let integers = tensor.int32_data.iter().map(|&it| it.into()).chain(tensor.int64_data.iter().copied());
    let words = integers.map(|it: i64| it as u64).chain(tensor.uint64_data.iter().copied());
    let words = words.chain(tensor.float_data.iter().map(|it| it.to_bits().into()));
    let words = words.chain(tensor.double_data.iter().map(|it| it.to_bits()));
    if tensor.is_external() {
        let failed = |cause| Fault::invalid(format!("{:?} cannot be read: {cause}", tensor.location()));
        tensor.read_external(folder, length).map(Cow::from).map_err(failed)
    } else if tensor.raw_data.is_empty() {
        Ok(words.flat_map(|it| it.to_le_bytes().into_iter().take(width)).collect())
    } else {
        Ok(tensor.raw_data[..].into())
    }
}

pub fn read<'b>(builder: &'b Builder, tensor: &crate::Tensor, folder: &Path) -> Result<NodeValue<'b>> {
    let element = Element::numbered(tensor.data_type)?;
    let shape: Vec<_> = tensor.dims.iter().map(|&it| size(it)).collect::<Result<_>>()?;
    if count(&shape) > MAX_ELEMENTS {
        return Err(Fault::LargeTensor(shape));
    }
    let (bits, length) = (element.bits() as usize, (count(&shape) * element.bits() as usize).div_ceil(8));
    let bytes = bytes(tensor, element, length, folder)?;
    if bytes.len() != length {
        let (name, found) = (&tensor.name, bytes.len());
        return Err(Fault::invalid(format!(
            "the constant {name:?} has {found} bytes, and its shape needs {length}"
        )));
    }
    let made = |scalar, bytes: Vec<u8>| builder.constant(&shape, scalar, &bytes);
    let held = match element {
        Element::Bool => made(Dtype::I1, bytes.iter().map(|&it| u8::from(it != 0)).collect()),
        Element::Float(64) => {
            let values = bytes.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it) as f32);
            builder.floats(&shape, &values.collect::<Vec<_>>())
        }
        Element::U8 => made(Dtype::I8, bytes.iter().map(|it| it ^ 0x80).collect()),
        _ if bits < 8 => {
            let highest = |index: usize| bytes[index * bits / 8] << (8 - bits - index * bits % 8);
            let value = |it: u8| {
                if element.is_unsigned() { it >> (8 - bits) } else { (it as i8 >> (8 - bits)) as u8 }
            };
            made(Dtype::I8, (0..count(&shape)).map(highest).map(value).collect())
        }
        _ => element.hold(builder.constant(&shape, element.outer()?, &bytes)),
    };
    Ok(NodeValue::new(held, element))
}
