//! The type of a number, and of a tensor's elements, as MLIR has them.
//!
//! A language that has only some of them refuses the others where it reads a type.
#![forbid(unsafe_code)]

mod values;

use std::fmt;

pub use values::bits;

/// Each number is a width in bits. It displays as MLIR spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dtype {
    /// Signless: each operation says how it reads the sign. One bit is a truth value.
    Integer(u32),
    Signed(u32),
    Unsigned(u32),
    Index,
    /// IEEE's at 16, 32 and 64 bits. MLIR's other floats are known only by their width.
    Float(u32),
    Bf16,
    /// Two of [`Self::F32`]. It displays as IREE's tools spell it.
    Complex64,
    /// Any other type, of which nothing is known. It counts as 64 bits.
    Other,
}

impl Dtype {
    pub const I1: Self = Self::Integer(1);
    pub const I8: Self = Self::Integer(8);
    pub const I16: Self = Self::Integer(16);
    pub const I32: Self = Self::Integer(32);
    pub const I64: Self = Self::Integer(64);
    pub const F16: Self = Self::Float(16);
    pub const F32: Self = Self::Float(32);
    pub const F64: Self = Self::Float(64);

    /// The type that displays as `name`, if it is `i1` or has 8, 16, 32 or 64 bits.
    pub fn named(name: &str) -> Option<Self> {
        let (kind, width) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let bits = || Some(8 << ["8", "16", "32", "64"].iter().position(|&it| it == width)?);
        match (kind, width) {
            ("i", "1") => Some(Self::I1),
            ("i", _) => bits().map(Self::Integer),
            ("si", _) => bits().map(Self::Signed),
            ("ui", _) => bits().map(Self::Unsigned),
            ("index", "") => Some(Self::Index),
            ("f", "16" | "32" | "64") => bits().map(Self::Float),
            ("bf", "16") => Some(Self::Bf16),
            ("cf", "64") => Some(Self::Complex64),
            _ => None,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_) | Self::Bf16)
    }

    /// An `index` has 64, as in MLIR's constants. [`Self::stored`] has its width on the NPU.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Integer(bits) | Self::Signed(bits) | Self::Unsigned(bits) | Self::Float(bits) => bits,
            Self::Bf16 => 16,
            Self::Index | Self::Complex64 | Self::Other => 64,
        }
    }

    /// Rounded up, so a truth value takes a whole byte.
    #[inline]
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The type that holds it on the NPU and in KTIR's memory, where an `index` has 32 bits.
    #[inline]
    pub fn stored(self) -> Self {
        if self == Self::Index { Self::I32 } else { self }
    }

    pub fn signless(self) -> Self {
        if let Self::Signed(bits) | Self::Unsigned(bits) = self { Self::Integer(bits) } else { self }
    }
}

/// These are for integers of 1 to 64 bits, whatever their sign.
impl Dtype {
    /// The least and the greatest value, read as signed.
    pub fn limits(self) -> [i64; 2] {
        [i64::MIN, i64::MAX].map(|limit| limit >> (64 - self.bits()))
    }

    /// The low bits of `value`, read as signed, so that `true` is -1.
    #[inline]
    pub fn wrap(self, value: i64) -> i64 {
        let spare = 64 - self.bits();
        value << spare >> spare
    }

    /// The low bits of `value`, read as unsigned.
    #[inline]
    pub fn unsigned(self, value: i64) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits())
    }

    /// Whether `value` is one of its signed or unsigned values.
    pub fn holds(self, value: i128) -> bool {
        (-(1 << (self.bits() - 1))..1 << self.bits()).contains(&value)
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Index => return f.write_str("index"),
            Self::Other => return f.write_str("a compound type"),
            Self::Integer(_) => "i",
            Self::Signed(_) => "si",
            Self::Unsigned(_) => "ui",
            Self::Float(_) => "f",
            Self::Bf16 => "bf",
            Self::Complex64 => "cf",
        })?;
        self.bits().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_and_a_near_one_does_not() {
        for name in "i1 i8 i16 i32 i64 si8 si64 ui8 ui32 index f16 bf16 f32 f64 cf64".split(' ') {
            assert_eq!(Dtype::named(name).unwrap().to_string(), name);
        }
        for name in ["", "i", "i4", "i08", "si1", "f8", "bf32", "index8", "f32x", "32"] {
            assert_eq!(Dtype::named(name), None, "{name}");
        }
    }

    #[test]
    fn an_index_is_narrower_in_memory() {
        assert_eq!([Dtype::Index, Dtype::Index.stored(), Dtype::I1].map(Dtype::bytes), [8, 4, 1]);
    }

    #[test]
    fn an_integer_is_read_with_either_sign() {
        assert_eq!((Dtype::I8.wrap(200), Dtype::I8.unsigned(-56), Dtype::I1.wrap(1)), (-56, 200, -1));
        assert_eq!([-129, -128, 255, 256].map(|it| Dtype::I8.holds(it)), [false, true, true, false]);
    }
}
