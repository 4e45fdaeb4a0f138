//! The vector configuration: element width and register grouping.

use std::fmt;

/// An element width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sew {
    E8,
    E16,
    E32,
}

impl Sew {
    pub const ALL: [Self; 3] = [Self::E8, Self::E16, Self::E32];

    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    pub const fn bits(self) -> u32 {
        8 << self as u32
    }

    /// The width of `1 << log2` bytes.
    pub const fn from_log2(log2: i32) -> Option<Self> {
        match log2 {
            0..3 => Some(Self::ALL[log2 as usize]),
            _ => None,
        }
    }

    pub const fn wider(self) -> Option<Self> {
        Self::from_log2(self as i32 + 1)
    }
}

/// Registers in a group. The value is the base-2 logarithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lmul {
    Mf4 = -2,
    Mf2 = -1,
    M1 = 0,
    M2 = 1,
    M4 = 2,
    M8 = 3,
}

impl Lmul {
    pub const ALL: [Self; 6] = [Self::Mf4, Self::Mf2, Self::M1, Self::M2, Self::M4, Self::M8];

    pub const fn from_log2(log2: i32) -> Option<Self> {
        match log2 {
            -2..4 => Some(Self::ALL[(log2 + 2) as usize]),
            _ => None,
        }
    }

    /// The smallest grouping that holds `bytes`.
    pub fn holding(bytes: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|lmul| lmul.bytes() >= bytes)
    }

    /// Registers that a group occupies; a fraction takes a whole one.
    pub const fn registers(self) -> u32 {
        self.bytes().div_ceil(16)
    }

    pub const fn bytes(self) -> u32 {
        1 << (4 + self as i32)
    }
}

/// The contents of the `vtype` register when `vill` is clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VType {
    pub sew: Sew,
    pub lmul: Lmul,
    pub tail_agnostic: bool,
    pub mask_agnostic: bool,
}

impl VType {
    /// A configuration whose tail and masked-off elements are agnostic.
    pub const fn new(sew: Sew, lmul: Lmul) -> Self {
        Self { sew, lmul, tail_agnostic: true, mask_agnostic: true }
    }

    /// The same configuration, keeping tail and masked-off elements.
    pub const fn undisturbed(self) -> Self {
        Self { tail_agnostic: false, mask_agnostic: false, ..self }
    }

    /// The most elements that an instruction handles.
    #[inline]
    pub const fn vlmax(self) -> u32 {
        self.lmul.bytes() >> self.sew as u32
    }

    /// `| ma 7 | ta 6 | sew 5:3 | lmul 2:0 |`
    #[inline]
    pub const fn bits(self) -> u32 {
        (self.mask_agnostic as u32) << 7
            | (self.tail_agnostic as u32) << 6
            | (self.sew as u32) << 3
            | (self.lmul as i32 & 7) as u32
    }

    /// `None` for the values that set `vill` on this core, whose widest element is 32 bits.
    #[inline]
    pub fn from_bits(bits: u32) -> Option<Self> {
        let sew = Sew::from_log2((bits >> 3 & 7) as i32)?;
        let lmul = Lmul::from_log2((bits as i32) << 29 >> 29)?;
        let vtype = Self { sew, lmul, tail_agnostic: bits & 0x40 != 0, mask_agnostic: bits & 0x80 != 0 };
        (bits < 0x100 && vtype.vlmax() >= 4).then_some(vtype)
    }
}

impl fmt::Display for VType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lmul = ["mf4", "mf2", "m1", "m2", "m4", "m8"][(self.lmul as i32 + 2) as usize];
        let policy = |agnostic| if agnostic { 'a' } else { 'u' };
        let (tail, mask) = (policy(self.tail_agnostic), policy(self.mask_agnostic));
        write!(f, "e{}, {lmul}, t{tail}, m{mask}", self.sew.bits())
    }
}
