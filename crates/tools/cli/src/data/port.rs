//! An input or a result of a model, and the way between its stored values and the real ones.

use serde::Deserialize;

use crate::tensor::{Dtype, Tensor, TensorType};

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// Its name in a TFLite signature.
    pub key: Option<String>,
    pub ty: TensorType,
    /// The scale and the zero point: a stored `q` stands for `scale * (q - zero_point)`.
    pub quantisation: Option<(f64, f64)>,
    /// Whether a model declares it, and not only a function's type.
    pub is_declared: bool,
    pub metadata: Metadata,
}

/// What the model's own metadata says, as the importer records it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// The means and the deviations of pixels from 0 to 255.
    pub scaling: Option<[Vec<f64>; 2]>,
    pub sample_rate: Option<u32>,
    pub labels: Option<String>,
}

/// A tensor for an input.
pub struct Fitted {
    pub tensor: Tensor,
    /// How many of its values lay more than a step outside what the input holds.
    pub clipped: usize,
}

impl Port {
    /// One of which only the type is known.
    pub fn plain(name: String, ty: TensorType) -> Self {
        Self { name, key: None, ty, quantisation: None, is_declared: false, metadata: Metadata::default() }
    }

    /// The least and the greatest stored value, if they are integers.
    pub fn stored_range(&self) -> Option<[f64; 2]> {
        self.ty.element.range().map(|range| [*range.start() as f64, *range.end() as f64])
    }

    pub fn real(&self, stored: f64) -> f64 {
        self.quantisation.map_or(stored, |(scale, zero_point)| scale * (stored - zero_point))
    }

    /// As in `-1 to 0.992`.
    pub fn real_range(&self) -> Option<String> {
        let short = |value: f64| format!("{value:.2e}").parse().unwrap_or(value);
        let [low, high] = self.stored_range()?.map(|it| short(self.real(it)));
        Some(format!("{low} to {high}"))
    }

    /// Rounds as TFLite's `QUANTIZE` does: the quotient is a float32, and a half goes away from zero.
    pub fn store(&self, shape: Vec<usize>, reals: impl Iterator<Item = f64>) -> Fitted {
        let (element, range) = (self.ty.element, self.stored_range());
        let (mut bytes, mut clipped) = (Vec::new(), 0);
        for real in reals {
            let quantised =
                |(scale, zero): (f64, f64)| f64::from((real as f32 / scale as f32).round()) + zero;
            let mut value = self.quantisation.map_or(real, quantised);
            if let Some([low, high]) = range {
                clipped += usize::from(!(low - 1.0..=high + 1.0).contains(&value));
                value = value.clamp(low, high);
            }
            bytes.extend(element.encode(value));
        }
        Fitted { tensor: Tensor { element, shape, bytes }, clipped }
    }

    /// IREE may have dropped the sign of a result's integers.
    pub fn with_sign(&self, tensor: Tensor) -> Tensor {
        if self.ty.element.bytes() == tensor.element.bytes() {
            Tensor { element: self.ty.element, ..tensor }
        } else {
            tensor
        }
    }

    /// A quantised result as float32. Any other stays as it is.
    pub fn dequantised(&self, tensor: Tensor) -> Tensor {
        if self.quantisation.is_none() {
            return tensor;
        }
        let bytes = tensor.numbers().flat_map(|stored| Dtype::F32.encode(self.real(stored))).collect();
        Tensor { element: Dtype::F32, bytes, ..tensor }
    }

    /// The warning that is due if many of so many `values` were clipped.
    pub fn clipping(&self, clipped: usize, values: usize) -> Option<String> {
        let (name, range) = (&self.name, self.real_range()?);
        (100 * clipped > values).then(|| {
            let percent = 100 * clipped / values;
            format!("{percent}% of the values lie outside {range}, which is all that input {name:?} holds")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_values_survive_the_way_through_real_ones() {
        let mut rng = fastrand::Rng::with_seed(0);
        for element in [Dtype::Integer(8), Dtype::Unsigned(8), Dtype::Integer(16)].repeat(50) {
            let quantisation = Some((f64::from(rng.f32() + 1e-4), f64::from(rng.u8(..128))));
            let port =
                Port { quantisation, ..Port::plain("x".into(), TensorType { element, shape: vec![] }) };
            let bytes = (0..64 * element.bytes()).map(|_| rng.u8(..)).collect();
            let stored = Tensor { element, shape: vec![64], bytes };
            let back = port.store(vec![64], port.dequantised(stored.clone()).numbers());
            assert_eq!((back.tensor, back.clipped), (stored, 0));
            assert_eq!(port.store(vec![3], [1e9, -1e9, 0.0].into_iter()).clipped, 2);
        }
    }
}
