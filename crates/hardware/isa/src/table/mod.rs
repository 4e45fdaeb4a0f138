//! The instruction table: one row for each operation, with its mnemonic and its fixed bits.

/// Declares the operations of one format: `Variant "mnemonic" fixed_bits`.
macro_rules! operations {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $mnemonic:literal $bits:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn mnemonic(self) -> &'static str {
                match self {
                    $(Self::$variant => $mnemonic,)*
                }
            }

            /// The instruction word with every operand zero.
            pub(crate) const fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }

            /// The operation whose fixed bits are `bits`.
            pub(crate) const fn find(bits: u32) -> Option<Self> {
                match bits {
                    $($bits => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

pub mod matrix;
pub mod scalar;
pub mod vector;

// The fields of an instruction word:
// | funct7 31:25 | rs2 24:20 | rs1 19:15 | funct3 14:12 | rd 11:7 | opcode 6:0 |
pub const OPCODE: u32 = 0x7f;
pub const RD: u32 = 0x1f << 7;
pub const FUNCT3: u32 = 7 << 12;
pub const RS1: u32 = 0x1f << 15;
pub const RS2: u32 = 0x1f << 20;
