//! The value of a tensor that the file has data for.

use std::borrow::Cow;

use coralnpu_layers::{Builder, Dtype, Fault, Result, Tensor};

use super::Declared;
use crate::Element;

pub fn read<'b>(builder: &'b Builder, tensor: Declared<'b>) -> Result<Tensor<'b>> {
    let name = tensor.short_name();
    if tensor.has_other_quantization {
        return Err(Fault::unsupported(format!("{name:?} is quantised in blocks")));
    }
    let (scalar, count) = (tensor.scalar()?, tensor.elements());
    builder.zeros(&tensor.shape, scalar);
    builder.spend(if tensor.sparsity.is_some() { count.saturating_mul(24) } else { count });
    builder.check()?;
    let (bytes, stored): (Cow<[u8]>, _) = match tensor.element {
        Element::I2 => (unpacked(&tensor.0.data, 2).into(), scalar),
        Element::I4 => (unpacked(&tensor.0.data, 4).into(), scalar),
        Element::BOOL => (tensor.data.iter().map(|&byte| u8::from(byte != 0)).collect(), scalar),
        Element::BF16 => {
            (tensor.data.as_chunks().0.iter().flat_map(|&[low, high]| [0, 0, low, high]).collect(), scalar)
        }
        Element::F16 => (tensor.0.data[..].into(), Dtype::F16),
        Element::U64 | Element::COMPLEX => (tensor.0.data[..].into(), Dtype::I64),
        _ => (tensor.0.data[..].into(), scalar),
    };
    let size = stored.bytes();
    let dense = match &tensor.sparsity {
        None => bytes.get(..count * size).map(Cow::from),
        Some(sparsity) => {
            sparsity.positions(&tensor.shape).filter(|it| it.len() * size <= bytes.len()).map(|positions| {
                let mut dense = vec![0; count * size];
                for (position, element) in positions.into_iter().zip(bytes.chunks(size)) {
                    dense[position * size..][..size].copy_from_slice(element);
                }
                dense.into()
            })
        }
    };
    let dense =
        dense.ok_or_else(|| Fault::invalid(format!("the data of {name:?} does not fit its shape")))?;
    tensor.hold(builder.constant(&tensor.shape, stored, &dense))
}

/// A byte for each signed field of `bits`, the lowest first.
fn unpacked(packed: &[u8], bits: u32) -> Vec<u8> {
    let fields = |&byte: &u8| {
        (1..=8 / bits).map(move |field| ((byte << (8 - field * bits)) as i8 >> (8 - bits)) as u8)
    };
    packed.iter().flat_map(fields).collect()
}
