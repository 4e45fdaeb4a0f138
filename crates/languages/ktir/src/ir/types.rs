//! The types of values.

use std::fmt;

use super::IntegerSet;
use crate::float;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    I1,
    I8,
    I16,
    I32,
    I64,
    Index,
    F16,
    Bf16,
    F32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Scalar(Element),
    Tensor(Vec<usize>, Element),
    /// A `memref`; `None` is a dynamic extent.
    View(Vec<Option<usize>>, Element),
    Tile(Vec<usize>),
    /// The type of the partial result, and the set of groups.
    Future(Box<Type>, IntegerSet),
}

impl Element {
    pub const ALL: [Self; 9] =
        [Self::I1, Self::I8, Self::I16, Self::I32, Self::I64, Self::Index, Self::F16, Self::Bf16, Self::F32];

    pub fn name(self) -> &'static str {
        ["i1", "i8", "i16", "i32", "i64", "index", "f16", "bf16", "f32"][self as usize]
    }

    /// Memory has no signs, so `si8` and `ui8` are both `i8`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix(['s', 'u']).filter(|rest| rest.starts_with('i')).unwrap_or(name);
        Self::ALL.into_iter().find(|element| element.name() == name)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32)
    }

    /// The width of its arithmetic.
    pub fn bits(self) -> u32 {
        [1, 8, 16, 32, 64, 64, 16, 16, 32][self as usize]
    }

    /// The type that holds it in memory, where an `index` has 32 bits.
    pub fn stored(self) -> Self {
        if self == Self::Index { Self::I32 } else { self }
    }

    pub fn bytes(self) -> usize {
        self.stored().bits().div_ceil(8) as usize
    }

    /// Integers are held sign-extended, so `true` is -1.
    #[inline]
    pub fn wrap(self, value: i64) -> i64 {
        let spare = 64 - self.bits();
        value << spare >> spare
    }

    #[inline]
    pub fn unsigned(self, value: i64) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits())
    }

    /// Whether `value` is one of its signed or unsigned values.
    pub fn holds(self, value: i128) -> bool {
        (-(1 << (self.bits() - 1))..1 << self.bits()).contains(&value)
    }

    pub fn float_of_bits(self, bits: u64) -> f32 {
        match self {
            Self::F16 => float::from_f16(bits as u16),
            Self::Bf16 => f32::from_bits((bits as u32) << 16),
            _ => f32::from_bits(bits as u32),
        }
    }

    pub fn bits_of_float(self, value: f32) -> u64 {
        match self {
            Self::F16 => float::to_f16(value).into(),
            Self::Bf16 => (value.to_bits() >> 16).into(),
            _ => value.to_bits().into(),
        }
    }
}

impl coralnpu_mlir_text::Element for Element {
    const I1: Self = Self::I1;
    const INDEX: Self = Self::Index;

    fn is_float(self) -> bool {
        Self::is_float(self)
    }
}

impl Type {
    pub const INDEX: Self = Self::Scalar(Element::Index);

    pub fn element(&self) -> Element {
        match self {
            Self::Scalar(element) | Self::Tensor(_, element) | Self::View(_, element) => *element,
            Self::Tile(_) => Element::Index,
            Self::Future(partial, _) => partial.element(),
        }
    }

    /// Empty for all but tensors and tiles.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Tensor(shape, _) | Self::Tile(shape) => shape,
            _ => &[],
        }
    }

    pub fn rank(&self) -> usize {
        if let Self::View(extents, _) = self { extents.len() } else { self.shape().len() }
    }

    pub fn elements(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn is_tensor(&self) -> bool {
        matches!(self, Self::Tensor(..))
    }

    /// Whether it is a scalar or a tensor.
    pub fn is_data(&self) -> bool {
        matches!(self, Self::Scalar(_) | Self::Tensor(..))
    }

    pub fn is_view(&self) -> bool {
        matches!(self, Self::View(..))
    }

    /// The same scalar or tensor, of other elements.
    pub fn with_element(&self, element: Element) -> Self {
        if self.is_tensor() { Self::Tensor(self.shape().to_vec(), element) } else { Self::Scalar(element) }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape: String = self.shape().iter().map(|extent| format!("{extent}x")).collect();
        match self {
            Self::Scalar(element) => element.fmt(out),
            Self::Tensor(_, element) => write!(out, "tensor<{shape}{element}>"),
            Self::View(extents, element) => {
                let extent = |it: &Option<usize>| it.map_or("?x".into(), |extent| format!("{extent}x"));
                write!(out, "memref<{}{element}>", extents.iter().map(extent).collect::<String>())
            }
            Self::Tile(_) => write!(out, "!ktdp.access_tile<{shape}index>"),
            Self::Future(partial, groups) => write!(out, "!ktdp.tile_future<{partial}, groups = {groups}>"),
        }
    }
}
