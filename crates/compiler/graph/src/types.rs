//! Element and tensor types.

/// The type of a scalar. Integers are signless, as in MLIR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    I1,
    I8,
    I16,
    /// Also MLIR's `index`, which is 32 bits wide on the core.
    I32,
    I64,
    F16,
    Bf16,
    F32,
}

impl Element {
    pub fn bits(self) -> u32 {
        match self {
            Self::I1 => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 | Self::Bf16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 => 64,
        }
    }

    /// Size in memory; an `i1` takes a whole byte.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32)
    }
}

/// A dense, row-major tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorType {
    pub shape: Vec<usize>,
    pub element: Element,
}

impl TensorType {
    pub fn new(shape: &[usize], element: Element) -> Self {
        Self { shape: shape.to_vec(), element }
    }

    /// Saturates, as [`Self::bytes`] does, so that an absurd shape cannot pass for a small one.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.element.bytes())
    }
}
