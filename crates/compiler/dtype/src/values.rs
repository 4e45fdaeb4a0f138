//! Elements as the little-endian bytes that an array holds. A truth value is 0 or 1.

use std::ops::RangeInclusive;

use half::{bf16, f16};

use crate::Dtype;

impl Dtype {
    /// The least and the greatest value of an integer type. A signless one is read as signed.
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::I1 => Some(0..=1),
            Self::Integer(bits) | Self::Signed(bits) => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Self::Unsigned(bits) => Some(0..=(1 << bits) - 1),
            _ => None,
        }
    }

    /// The value of one element, if this is a float type.
    pub fn float(self, bytes: &[u8]) -> Option<f64> {
        let bits = bits(bytes);
        match self {
            Self::F16 => Some(f16::from_bits(bits as u16).into()),
            Self::Bf16 => Some(bf16::from_bits(bits as u16).into()),
            Self::F32 => Some(f32::from_bits(bits as u32).into()),
            Self::F64 => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The value of one element of any type but a complex one.
    pub fn number(self, bytes: &[u8]) -> f64 {
        match (self, self.float(bytes)) {
            (_, Some(value)) => value,
            (Self::Unsigned(_) | Self::I1, _) => bits(bytes) as f64,
            _ => signed(bytes) as f64,
        }
    }

    /// The bits of the element that is nearest to `value`.
    pub fn nearest(self, value: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::Bf16 => bf16::from_f64(value).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            Self::Complex64 => Self::F32.nearest(value),
            _ => value.round() as i64 as u64,
        }
    }

    /// The bytes of that element.
    pub fn encode(self, value: f64) -> impl Iterator<Item = u8> {
        self.nearest(value).to_le_bytes().into_iter().take(self.bytes())
    }

    /// One element as MLIR reads it back. A float that is not finite is spelled as Rust does.
    pub fn show(self, bytes: &[u8]) -> String {
        match (self, self.float(bytes)) {
            (Self::F64, Some(value)) => format!("{value:?}"),
            (_, Some(value)) => format!("{:?}", value as f32),
            (Self::I1, _) => (bytes[0] != 0).to_string(),
            (Self::Unsigned(_), _) => bits(bytes).to_string(),
            _ => signed(bytes).to_string(),
        }
    }
}

/// Those of one element.
pub fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The same, read as signed.
fn signed(bytes: &[u8]) -> i64 {
    let unused = 64 - 8 * bytes.len();
    (bits(bytes) << unused) as i64 >> unused
}
