//! Registers and other operands, each its own type so that a wrong one does not compile.

use std::fmt;

macro_rules! register {
    ($(#[$doc:meta])* $name:ident, $count:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u8);

        impl $name {
            #[doc = concat!("# Panics\nIf `number` is ", $count, " or more.")]
            pub const fn new(number: u8) -> Self {
                assert!(number < $count, "no such register");
                Self(number)
            }

            /// The register's number. The remainder lets callers index an array with no bounds check.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize % $count
            }

            /// The register named by the field of `word` that starts at bit `shift`.
            pub(crate) const fn at(word: u32, shift: u32) -> Self {
                Self((word >> shift) as u8 % $count)
            }

            pub(crate) const fn bits(self) -> u32 {
                self.0 as u32
            }
        }
    };
}

register!(/** An integer register. */ XReg, 32);
register!(/** A float register. */ FReg, 32);
register!(/** A vector register, or the first of a group. */ VReg, 32);
register!(/** A matrix tile. Those of 32-bit elements are 0, 4, 8 and 12. */ Tile, 16);

macro_rules! integer_names {
    ($($name:ident $number:literal)*) => {
        impl XReg {
            $(pub const $name: Self = Self($number);)*
        }

        const X_NAMES: [&str; 32] = [$(stringify!($name)),*];
    };
}

integer_names! {
    ZERO 0 RA 1 SP 2 GP 3 TP 4 T0 5 T1 6 T2 7 S0 8 S1 9 A0 10 A1 11 A2 12 A3 13 A4 14 A5 15
    A6 16 A7 17 S2 18 S3 19 S4 20 S5 21 S6 22 S7 23 S8 24 S9 25 S10 26 S11 27 T3 28 T4 29 T5 30 T6 31
}

impl VReg {
    /// The mask register.
    pub const V0: Self = Self(0);
}

impl fmt::Display for XReg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&X_NAMES[self.index()].to_ascii_lowercase())
    }
}

impl fmt::Display for FReg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            n @ 0..8 => write!(f, "ft{n}"),
            n @ 8..10 => write!(f, "fs{}", n - 8),
            n @ 10..18 => write!(f, "fa{}", n - 10),
            n @ 18..28 => write!(f, "fs{}", n - 16),
            n => write!(f, "ft{}", n - 20),
        }
    }
}

impl fmt::Display for VReg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mt{}", self.0)
    }
}

/// A float rounding mode, numbered as in `frm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven = 0,
    TowardZero = 1,
    Down = 2,
    Up = 3,
    NearestAway = 4,
    /// Whatever `frm` holds. Also the value for instructions that do not round.
    Dynamic = 7,
}

impl Rounding {
    pub const fn from_bits(bits: u32) -> Option<Self> {
        Some(match bits {
            0 => Self::NearestEven,
            1 => Self::TowardZero,
            2 => Self::Down,
            3 => Self::Up,
            4 => Self::NearestAway,
            7 => Self::Dynamic,
            _ => return None,
        })
    }
}
