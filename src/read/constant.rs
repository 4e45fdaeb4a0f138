//! Values that are known at compile time.

use std::sync::Arc;

use coralnpu_mlir::{Attribute, Dtype, Elements, Value};

/// The contents of a constant tensor, as the NPU stores them.
#[derive(Clone)]
pub enum Contents {
    Splat(u64),
    Dense(Arc<[u8]>),
}

pub fn attribute_of(value: Value<'_>) -> Option<Attribute<'_>> {
    value
        .producer()
        .filter(|op| matches!(op.name(), "arith.constant" | "flow.tensor.constant"))?
        .attribute("value")
}

/// The bits of a constant scalar, zero-extended.
pub fn scalar(value: Value<'_>) -> Option<u64> {
    attribute_of(value)?.scalar_bits()
}

/// A constant float or integer.
pub fn number(value: Value<'_>) -> Option<f64> {
    let attribute = attribute_of(value)?;
    attribute.as_float().or_else(|| attribute.as_integer().map(|whole| whole as f64))
}

pub fn contents(attribute: Attribute<'_>) -> Option<Contents> {
    Some(match attribute.as_elements()? {
        Elements::Splat(_) => Contents::Splat(attribute.splat_bits()?),
        Elements::Dense(bytes) if attribute.elements_type()?.element().scalar() == Some(Dtype::Index) => {
            Contents::Dense(bytes.chunks(8).flat_map(|index| &index[..4]).copied().collect())
        }
        Elements::Dense(bytes) => Contents::Dense(bytes.into()),
    })
}
